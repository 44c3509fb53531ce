//! The lock file: a study's results, in a form that is committed, merged and compared.

mod block;
mod change;
mod check;
mod file;
mod update;

use std::collections::{BTreeMap, BTreeSet};

pub use block::{Block, Definition, Measured};
pub use change::{Change, list_changes};
pub use check::stale;
use foldwise_api::Stage;
pub use update::{replace, update};

use crate::spec::{Node, NodeId, Pipeline};

#[derive(Clone, Debug, Default)]
pub struct Lock {
    pub blocks: BTreeMap<String, Block>,
    /// Stages whose lines contradict each other or are incomplete, as after a merge of two edits of one stage.
    pub broken: BTreeSet<String>,
    /// Whether there are lines of no stage, such as git's conflict markers.
    pub has_stray_lines: bool,
    /// The file as it was read.
    pub text: Option<String>,
}

/// Summaries have none: they would change on every branch.
pub fn has_block(node: &Node) -> bool {
    node.is_model() || matches!(node.stage, Stage::Source(_) | Stage::Split(_))
}

/// The stages that lead to a model and have no block of their own, nearest first. Other stages have none.
pub fn steps_of(pipeline: &Pipeline, stage: NodeId) -> impl Iterator<Item = NodeId> {
    let above = pipeline.lineage(stage).into_iter().rev().skip(1);
    above.take_while(move |&id| pipeline.nodes[stage].is_model() && !has_block(&pipeline.nodes[id]))
}
