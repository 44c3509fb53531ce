//! What a foldwise stage implements, and the data that it is given.
//!
//! A kind of stage is a parameter type that implements [`Parameters`] and one of the traits in [`Stage`]. It knows
//! nothing of the cache, the scheduler or the terminal: it is handed rows and returns an [`Artifact`].

mod chain;
pub mod cholesky;
mod frame;
mod held_out;
mod parameters;
mod probabilities;
mod rows;
mod stage;
mod study;
pub mod sums;
mod task;

pub use chain::{Chain, Conform, ConformedColumn, Select};
pub use foldwise_table::{Artifact, Cell, Column, Digest, Hasher, NULL_INDEX, Table, Text};
pub use frame::{Feature, Frame, Indicator, MISSING, Matrix, UNSEEN, Values};
pub use held_out::{Candidate, Combiner, HeldOut, HeldOutRequest, HeldOutRows, Judge, Member, Searcher};
pub use parameters::{Kind, OneOrMany, Parameters, Placement, Problem, Upstream, closest};
pub use probabilities::Probabilities;
pub use rows::{Classes, Dataset, FitData, Fold, Folds, Rows};
pub use stage::{
    Attributions, Learner, Predictor, Resampler, Source, SourceFile, Splitter, Stage, Transform, Transformer,
};
pub use study::{
    Cohorts, ExplainedFold, Explainer, FittedFold, StageInfo, Study, Summariser, TestedCohort, TestedFold, TestedModel,
};
pub use task::{Device, Random, Task, mix};

/// "1 row", "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
