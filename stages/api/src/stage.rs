//! The roles that a stage can have.
//!
//! Fitting returns an [`Artifact`], and what is applied to rows is always restored from one, so a cached result cannot
//! behave differently from a fresh one. `restore` and `apply` read the artifact and never the stage's settings: the
//! digest that a stage passes on covers only the artifact.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::{
    Artifact, Combiner, Dataset, Device, Explainer, FitData, Fold, Folds, Frame, Probabilities, Problem, Rows,
    Searcher, Summariser, Task,
};

pub enum Stage {
    Source(Box<dyn Source>),
    Split(Box<dyn Splitter>),
    Transform(Box<dyn Transformer>),
    Resample(Box<dyn Resampler>),
    Model(Box<dyn Learner>),
    Search(Box<dyn Searcher>),
    Combine(Box<dyn Combiner>),
    Explain(Box<dyn Explainer>),
    Summary(Box<dyn Summariser>),
}

impl Stage {
    /// Whether it predicts.
    pub fn is_model(&self) -> bool {
        matches!(self, Self::Model(_) | Self::Search(_) | Self::Combine(_))
    }

    /// Each column of the table that a stage below `load` names, with the setting that names it.
    pub fn columns(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Split(splitter) => splitter.columns(),
            Self::Summary(summary) => summary.columns(),
            _ => Vec::new(),
        }
    }
}

/// A file as it was when its digest was taken.
pub struct SourceFile {
    /// For messages only.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

pub trait Source: Send + Sync {
    /// The files to read, given the folder of the pipeline file. With `download` false the network is not used. A file
    /// that cannot be had is an error that says where to get it.
    fn locate(&self, folder: &Path, download: bool) -> Result<Vec<PathBuf>>;

    /// Checks the files against any checksums in the settings. Called on every run, since these are not keyed.
    fn verify(&self, files: &[SourceFile]) -> Result<()>;

    /// The objections that need the files: columns that the settings name and the table lacks. Also gives the names of
    /// all the table's columns.
    fn check_columns(&self, files: &[SourceFile]) -> Result<(Vec<String>, Vec<Problem>)>;

    /// Reads the table. `group_columns` are to fill [`Dataset::groups`], even if they are dropped.
    fn read(&self, files: Vec<SourceFile>, group_columns: &[String]) -> Result<Artifact>;

    fn restore(&self, artifact: Artifact) -> Result<Dataset>;
}

pub trait Splitter: Send + Sync {
    /// Folds per repeat.
    fn folds(&self) -> usize;

    /// A seed per repeat, or none for one repeat with the pipeline's seed. The setting must be unkeyed: each repeat's
    /// key has its own seed, so that adding a seed keeps the other repeats.
    fn seeds(&self) -> &[u64];

    fn has_validation(&self) -> bool;

    /// Every column that `split` reads from [`Dataset::groups`], after the setting that names it. None is a feature
    /// below this split.
    fn columns(&self) -> Vec<(&'static str, &str)>;

    /// `data` already lacks those columns as features.
    fn split(&self, data: &Dataset, task: &Task) -> Result<Folds>;

    /// Up to `folds` folds of a fold's training `rows`, cut by the same rules. `groups` is [`Folds::groups`].
    fn inner_folds(&self, data: &Dataset, groups: &[u32], rows: &[u32], folds: usize, task: &Task)
    -> Result<Vec<Fold>>;

    /// A fold that tests nothing, and has the usual share of validation rows.
    fn whole_fold(&self, data: &Dataset, groups: &[u32], task: &Task) -> Result<Fold>;
}

/// Learns a change of features that is applied to training, validation and test rows alike.
pub trait Transformer: Send + Sync {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact>;

    fn restore(&self, artifact: &Artifact) -> Result<Arc<dyn Transform>>;
}

/// Works row by row and column by column: an output feature depends only on the input feature of the same name.
pub trait Transform: Send + Sync {
    fn apply(&self, frame: &Frame) -> Result<Frame>;
}

/// Adds or removes training rows.
pub trait Resampler: Send + Sync {
    /// Records how to make the new rows, not the rows themselves.
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact>;

    /// `train` is the training rows that `fit` was given.
    fn apply(&self, artifact: &Artifact, train: &Rows) -> Result<Rows>;
}

pub trait Learner: Send + Sync {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact>;

    /// Fits several folds under one lease of an accelerator. A fold's result must not depend on its companions.
    fn fit_together(&self, folds: &[(&FitData, Task)]) -> Vec<Result<Artifact>> {
        folds.iter().map(|(data, task)| self.fit(data, task)).collect()
    }

    fn restore(&self, artifact: &Artifact, device: Device) -> Result<Arc<dyn Predictor>>;

    /// The setting that makes this stage need validation rows, if any does.
    fn needs_validation(&self) -> Option<&'static str> {
        None
    }

    /// Whether the fit is better for validation rows, so that an export should keep some back too.
    fn uses_validation(&self) -> bool {
        self.needs_validation().is_some()
    }

    /// Whether fitting and explaining take an accelerator when the run has one.
    fn uses_accelerator(&self) -> bool {
        false
    }

    /// Files whose content decides the results, relative to the pipeline file.
    fn files(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Is told the folder of the pipeline file, before anything is fitted or restored.
    fn work_in(&mut self, _folder: &Path) {}

    /// Whether other stages can take their rows from this one. If so its artifact has a table `kept`, whose only
    /// column `feature` lists the columns that flow on: at least one.
    fn selects_columns(&self) -> bool {
        false
    }
}

pub trait Predictor: Send + Sync {
    /// `frame` has the features that the fit was given. A row's answer does not depend on the other rows.
    fn predict(&self, frame: &Frame) -> Result<Probabilities>;

    /// Whether the fit weighted classes unequally, which shifts their priors as resampling does.
    fn weights_classes(&self) -> bool {
        false
    }

    /// Exact Shapley values, from a model whose structure gives them.
    fn shapley_values(&self, _frame: &Frame) -> Option<Result<Attributions>> {
        None
    }
}

/// Shapley values, with each of the frame's features as one player.
#[derive(Clone, Debug)]
pub struct Attributions {
    /// Indexed by row, then class, then feature.
    pub values: Vec<f64>,
    /// Per class, the output with no feature known.
    pub baseline: Vec<f64>,
    /// Whether the values add up to logits rather than to probabilities.
    pub are_logits: bool,
}
