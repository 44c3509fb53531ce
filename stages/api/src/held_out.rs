//! Stages that learn from a model's answers for rows that it was not fitted on. None of these rows is a test row.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Artifact, Classes, Kind, Predictor, Probabilities, Problem, Task};

/// Which predictions to learn from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HeldOutRows {
    /// Those of the validation rows if each class has enough of them, and otherwise those of inner folds.
    #[default]
    Auto,
    /// Those of the validation rows, however few.
    Validation,
    /// Those of inner folds of the training rows, for each of which the whole chain is fitted again.
    Inner,
}

/// What a [`Combiner`] asks the engine for.
#[derive(Clone, Copy, Debug)]
pub struct HeldOutRequest {
    pub rows: HeldOutRows,
    pub inner_folds: usize,
    /// How many validation rows of each class [`HeldOutRows::Auto`] takes for enough.
    pub enough_per_class: usize,
}

/// A model's answers for rows that it was not fitted on, with their labels.
#[derive(Clone, Debug)]
pub struct HeldOut {
    pub labels: Vec<u32>,
    pub probabilities: Probabilities,
}

/// One of the models that a [`Combiner`] takes as `from`. All have answered for the same rows.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub held_out: HeldOut,
    /// Whether resampling or class weights have shifted its priors.
    pub is_rebalanced: bool,
}

/// Makes a model out of other models' answers: a calibration, an operating point or an ensemble.
pub trait Combiner: Send + Sync {
    fn held_out(&self) -> HeldOutRequest;

    /// `members` is never empty, and neither are its rows.
    fn fit(&self, members: &[Member], classes: &Classes, task: &Task) -> Result<Artifact>;

    /// `members` are in the order that `fit` had, and all take the same frame.
    fn restore(&self, artifact: &Artifact, members: Vec<Arc<dyn Predictor>>) -> Result<Arc<dyn Predictor>>;

    /// Whether `from` may be a list. If so the members' names are in the stage's keys.
    fn takes_several(&self) -> bool {
        false
    }

    /// Whether the split above must have validation rows.
    fn needs_validation(&self) -> bool {
        self.held_out().rows == HeldOutRows::Validation
    }

    /// Whether `fit` is told the positive class, which then is in its keys.
    fn reads_positive(&self) -> bool {
        false
    }
}

/// A variation of the model that a [`Searcher`] takes as `from`.
#[derive(Clone, Copy, Debug)]
pub enum Candidate<'a> {
    /// The model with the settings at this place in [`Searcher::trials`].
    Trial(usize),
    /// The model on these columns alone.
    Columns(&'a [String]),
}

/// The model that a [`Searcher`] takes as `from`, on one fold's training rows.
pub trait Judge: Sync {
    fn classes(&self) -> &Classes;

    /// The names of the columns that reach the model.
    fn columns(&self) -> Result<Vec<String>>;

    /// What [`Searcher::trials`] gave.
    fn trials(&self) -> &[Value];

    /// The candidate's answers on inner folds of the real training rows, with the chain above it fitted again in each.
    fn held_out(&self, candidate: Candidate) -> Result<HeldOut>;

    /// The candidate fitted on all the fold's training rows.
    fn fit(&self, candidate: Candidate) -> Result<Artifact>;
}

/// Chooses a model's settings or columns on inner folds, and is then that model.
pub trait Searcher: Send + Sync {
    fn inner_folds(&self) -> usize;

    /// The changes to the model's `settings` that are worth a cached task each, as one mapping per trial.
    fn trials(&self, _model: &Kind, _settings: &Value) -> Result<Vec<Value>, Problem> {
        Ok(Vec::new())
    }

    /// What [`Judge::fit`] gave for the best candidate, with the search's own tables.
    fn fit(&self, judge: &dyn Judge, task: &Task) -> Result<Artifact>;

    /// The trial that `fit` chose, if it chose one.
    fn chosen(&self, _artifact: &Artifact) -> Result<Option<usize>> {
        Ok(None)
    }

    /// `model` is the judge, restored from the same artifact.
    fn restore(&self, _artifact: &Artifact, model: Arc<dyn Predictor>) -> Result<Arc<dyn Predictor>> {
        Ok(model)
    }

    /// See [`crate::Learner::selects_columns`].
    fn selects_columns(&self) -> bool {
        false
    }

    /// See [`Combiner::reads_positive`].
    fn reads_positive(&self) -> bool;
}
