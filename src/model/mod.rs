//! A model to keep: one value, and one file, that turns a table's new rows into predictions.
//!
//! It needs neither the pipeline, the cache nor the training table. `examples/keep_a_model.rs` shows the whole way.

mod archive;
mod background;
mod export;
mod file;
mod folds;
mod score;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use foldwise_api::{Attributions, Chain, Classes, Conform, Device, Digest, Frame, Probabilities, Transform};
pub use foldwise_data::{DateOrder, Decimal, Field, Form, Input, Layout, Range, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::export::Scope;
pub use self::score::{Request, Scored};
use crate::fitted::Fitted;

/// Its predictions run a program, which a model file must never do to whoever opens it.
const RUNS_A_PROGRAM: &str = "command";

/// Preprocessing, model and calibration, with the rules by which the training table was read.
pub struct Model {
    pub provenance: Provenance,
    /// Change its layout to read a file that is written otherwise than the training table was.
    pub form: Form,
    classes: Classes,
    /// One, or one for each fold.
    members: Vec<Fitted>,
    /// The columns and levels that any member knows.
    conform: Conform,
    chain: Chain,
    /// Made-up rows that stand in for unknown values in Kernel SHAP.
    background: Frame,
}

/// Where a model comes from. It holds no time and no path, so exporting twice gives the same file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The release that fitted it.
    pub foldwise: String,
    pub pipeline: String,
    pub stage: String,
    /// As in the lock file.
    pub recipe: Digest,
    pub data: Digest,
    /// What was checked out, if the pipeline is in git.
    pub commit: Option<String>,
    pub scope: Scope,
    /// The table's rows in each class.
    pub class_rows: Vec<usize>,
    /// Per member.
    pub training_rows: Vec<usize>,
    pub validation_rows: Vec<usize>,
    /// The stage's mean scores in cross-validation.
    pub scores: BTreeMap<String, Option<f64>>,
    /// The kind and settings of the stage and of each above it, by name.
    pub stages: BTreeMap<String, Json>,
}

impl Model {
    fn new(
        provenance: Provenance,
        form: Form,
        classes: Classes,
        members: Vec<Fitted>,
        background: &Frame,
    ) -> Result<Self> {
        let conform = folds::joint_conform(&members)?;
        let mut chains = members.iter().map(|member| member.chain(Device::Cpu)).collect::<Result<Vec<_>>>()?;
        let chain = match chains.pop_if(|_| members.len() == 1) {
            Some(only) => only,
            None => folds::averaged(&conform, chains),
        };
        let background = conform.apply(background)?;
        ensure!(background.rows() > 0, "it has no background rows");
        Ok(Self { provenance, form, classes, members, conform, chain, background })
    }

    /// In the order of the probabilities.
    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    /// For rows that already have their types. Columns are found by name, and so are levels.
    pub fn predict(&self, rows: &Frame) -> Result<Probabilities> {
        ensure!(rows.features.iter().all(|it| it.rows() == rows.rows()), "the columns differ in length");
        let probabilities = self.chain.predict(rows)?;
        crate::results::check_answers(&probabilities, self.classes.names.len(), rows.rows())?;
        Ok(probabilities)
    }

    /// The features that [`Self::explain`] gives values for.
    pub fn features(&self) -> Result<Vec<String>> {
        Ok(self.chain.prepare(&self.background)?.features.into_iter().map(|feature| feature.name).collect())
    }

    /// Shapley values: exact for trees, and otherwise Kernel SHAP. A row's do not depend on the other rows.
    pub fn explain(&self, rows: &Frame) -> Result<Attributions> {
        self.predict(rows).and_then(|_| self.shapley_values(rows))
    }

    /// For rows that [`Self::predict`] has taken.
    fn shapley_values(&self, rows: &Frame) -> Result<Attributions> {
        foldwise_analysis::explain::shapley_values(&self.chain, rows, &self.background)
    }

    /// The steps that keep feature values of individual training rows.
    pub fn steps_with_rows(&self) -> Vec<&str> {
        let steps = self.members.iter().flat_map(|member| &member.steps);
        let holding = steps.filter(|step| step.artifact.tables.iter().any(|(_, table)| table.holds_rows()));
        std::collections::BTreeSet::from_iter(holding.map(|step| step.name.as_str())).into_iter().collect()
    }

    /// Each `threshold` stage's class and the probability from which it is the answer: one per fold, for the folds' mean.
    pub fn thresholds(&self) -> Vec<(&str, f64)> {
        let steps = self.members.iter().flat_map(|member| &member.steps).filter(|step| step.kind.name == "threshold");
        let tables = steps.filter_map(|step| step.artifact.table("threshold").ok());
        tables
            .filter_map(|it| Some((it.text("class").ok()?.iter().next()??, *it.floats("threshold").ok()?.first()?)))
            .collect()
    }

    /// What the fits had to say, each once. A model that was opened from a file has none.
    pub fn notes(&self) -> Vec<String> {
        let steps = self.members.iter().flat_map(|member| &member.steps);
        let notes = steps.flat_map(|step| step.artifact.notes.iter().map(|note| format!("{}: {note}", step.name)));
        std::collections::BTreeSet::from_iter(notes).into_iter().collect()
    }
}
