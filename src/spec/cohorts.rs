//! The `load` stages on which a stage that gathers models has them tried.

use foldwise_api::{Hasher, Problem, Stage};

use super::diagnostics::Diagnostics;
use super::{Node, NodeId, lineage};

/// The setting that names them.
pub const SETTING: &str = "external";

pub fn are_named_by(stage: &Stage) -> bool {
    matches!(stage, Stage::Summary(summary) if !summary.cohorts().stages.is_empty())
}

/// Makes them the node's last parents, so that they run before it and are in its recipe.
pub fn attach(node: &mut Node, mut cohorts: Vec<NodeId>, nodes: &[Node], diagnostics: &mut Diagnostics) {
    cohorts.sort_by_key(|&id| &nodes[id].name);
    cohorts.dedup();
    for id in cohorts {
        let name = &nodes[id].name;
        let help = "name a second `load` stage, whose table has other patients";
        let message = if nodes[id].kind.name != "load" {
            format!("`{name}` is no `load` stage")
        } else if let Some(&model) = node.models.iter().find(|&&model| lineage(model, nodes)[0] == id) {
            format!("`{name}` is the table that `{}` is fitted on, so it is not external", nodes[model].name)
        } else {
            node.recipe = Hasher::new("cohort").digest(&node.recipe).digest(&nodes[id].recipe).finish();
            node.parents.push(id);
            node.cohorts.push(id);
            continue;
        };
        diagnostics.push(node.locate(Problem::error(SETTING, message, help)));
    }
}
