//! What stages that look at test rows are given. These come after fitting, and nothing is fitted on their results.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use crate::{Artifact, Chain, Dataset, Digest, Probabilities, Rows, Table, Task};

/// One fold's fitted model, with the rows as they were loaded.
pub struct FittedFold<'a> {
    pub chain: &'a Chain,
    /// The kind and the artifact of each fitted stage, from the split down to the model.
    pub fitted: &'a [(&'static str, Arc<Artifact>)],
    pub classes: &'a crate::Classes,
    /// Real training rows.
    pub train: &'a Rows,
    pub test: &'a Rows,
    /// Each test row's place in the source.
    pub test_source_rows: &'a [u32],
}

/// What [`Explainer::explain`] returned for one fold.
pub struct ExplainedFold<'a> {
    pub model: &'a str,
    pub repeat: u32,
    pub fold: u32,
    pub artifact: Arc<Artifact>,
}

pub trait Explainer: Send + Sync {
    fn explain(&self, fold: &FittedFold, task: &Task) -> Result<Artifact>;

    /// `folds` is ordered by model, repeat and fold.
    fn gather(&self, folds: &[ExplainedFold]) -> Result<Artifact>;
}

/// A model's predictions on the test rows of every fold.
#[derive(Clone)]
pub struct TestedModel {
    pub name: String,
    pub data: Arc<Dataset>,
    /// Ordered by repeat and fold.
    pub folds: Vec<TestedFold>,
    /// [`crate::Folds::groups`], which every repeat shares.
    pub groups: Arc<Vec<u32>>,
}

#[derive(Clone)]
pub struct TestedFold {
    pub repeat: u32,
    pub fold: u32,
    /// The test rows, as ascending places in [`Dataset::rows`].
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub probabilities: Probabilities,
    /// Real rows that were not tested: training and validation.
    pub fit_rows: usize,
    /// Equal for two folds exactly when they test the same source rows with the same labels.
    pub identity: Digest,
}

/// Other tables on which a stage that gathers models wants them tried.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cohorts<'a> {
    /// The names of `load` stages.
    pub stages: &'a [String],
    /// The columns that name patients, if the user said which.
    pub identifiers: Option<&'a [String]>,
    /// Whether a row with a training row's features may be another patient's.
    pub allows_identical_rows: bool,
}

/// The predictions of a model that was fitted on all rows, for a cohort that shares no patient with those.
#[derive(Clone, Debug)]
pub struct TestedCohort {
    pub model: String,
    pub cohort: String,
    /// The model's.
    pub classes: crate::Classes,
    pub labels: Vec<u32>,
    pub probabilities: Probabilities,
    /// A number per row, equal for the rows of one patient.
    pub patients: Vec<u32>,
    /// See [`Artifact::notes`].
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct StageInfo {
    pub name: String,
    pub kind: &'static str,
    pub from: Vec<String>,
    /// With defaults filled in.
    pub settings: Value,
    /// Of the stage's results, over all its folds.
    pub digest: Digest,
    pub notes: Vec<String>,
}

/// The results above a stage that gathers folds.
pub trait Study {
    /// The models that the stage's `from` names or leads to, ordered by name.
    fn models(&self) -> Result<Vec<TestedModel>>;

    /// Each of [`Self::models`] on each of [`Summariser::cohorts`].
    fn cohorts(&self) -> Result<Vec<TestedCohort>> {
        Ok(Vec::new())
    }

    /// The pipeline's name. Empty unless [`Summariser::reads_everything`].
    fn name(&self) -> &str;

    /// Every stage above this one, parents first. Empty unless [`Summariser::reads_everything`].
    fn stages(&self) -> &[StageInfo];

    /// A table of one of [`Self::stages`] as `show` prints it, or nothing if the stage has no such table. A stage that
    /// runs fold by fold has its folds stacked, with `repeat` and `fold` columns.
    fn table(&self, stage: &str, table: &str) -> Result<Option<Table>>;
}

/// Predictions alone, for scoring and testing them without the engine.
impl Study for Vec<TestedModel> {
    fn models(&self) -> Result<Vec<TestedModel>> {
        Ok(self.clone())
    }

    fn name(&self) -> &str {
        ""
    }

    fn stages(&self) -> &[StageInfo] {
        &[]
    }

    fn table(&self, _stage: &str, _table: &str) -> Result<Option<Table>> {
        Ok(None)
    }
}

/// A stage that gathers folds.
pub trait Summariser: Send + Sync {
    /// A table named `files`, with text columns `path` and `content`, is also written out under `results/`.
    fn summarise(&self, study: &dyn Study, task: &Task) -> Result<Artifact>;

    /// The kinds that `from` may name. None means that it names models.
    fn gathers_kinds(&self) -> &'static [&'static str] {
        &[]
    }

    /// See [`crate::Stage::columns`].
    fn columns(&self) -> Vec<(&'static str, &str)> {
        Vec::new()
    }

    fn cohorts(&self) -> Cohorts<'_> {
        Cohorts::default()
    }

    /// Whether the stage reads more than predictions, so that its key must cover every stage above it.
    fn reads_everything(&self) -> bool {
        false
    }
}
