//! Whether a lock file's results are those of the pipeline as it stands.

use std::collections::HashMap;

use super::{Definition, Lock, Measured, has_block, list_changes};
use crate::results::DataFacts;
use crate::spec::{NodeId, Pipeline};

/// Each stage whose block is stale, with the reason. `data` has the `load` stages whose tables are at hand; blocks under
/// the others need only agree with each other.
pub fn stale(lock: &Lock, pipeline: &Pipeline, data: &HashMap<NodeId, DataFacts>) -> Vec<(String, String)> {
    let measured = |stage: NodeId| lock.blocks.get(&pipeline.nodes[stage].name).map(|block| &block.measured);
    let reason = |stage: NodeId| {
        let node = &pipeline.nodes[stage];
        let Some(block) = lock.blocks.get(&node.name) else {
            let is_broken = lock.broken.contains(&node.name);
            return Some(if is_broken { "its lines in the lock conflict" } else { "it is not in the lock" }.into());
        };
        if block.definition.recipe != node.recipe {
            let changes = block.definition.changes_to(&Definition::of(pipeline, stage));
            return Some(if changes.is_empty() { "a stage above it changed".into() } else { list_changes(&changes) });
        }
        let (locked, demanded) = (&block.definition.sha256, node.checksums());
        if !locked.is_empty() && !demanded.is_empty() && *locked != demanded {
            return Some("sha256 changed".into());
        }
        let source = pipeline.source_of(stage);
        let expected = match data.get(&source) {
            Some(data) => (data.digest, Measured::group_of(pipeline, stage, data)),
            None => (measured(source)?.data, node.split.and_then(measured).unwrap_or(&block.measured).group),
        };
        (expected != (block.measured.data, block.measured.group)).then(|| "the data changed".into())
    };
    let locked: Vec<NodeId> = (0..pipeline.nodes.len()).filter(|&stage| has_block(&pipeline.nodes[stage])).collect();
    let mut stale: Vec<_> =
        locked.iter().filter_map(|&stage| Some((pipeline.nodes[stage].name.clone(), reason(stage)?))).collect();
    let names: std::collections::HashSet<&String> = locked.iter().map(|&stage| &pipeline.nodes[stage].name).collect();
    let removed = lock.blocks.keys().chain(&lock.broken).filter(|name| !names.contains(name));
    stale.extend(removed.map(|name| (name.clone(), "it is no longer in the pipeline".into())));
    stale.extend(
        lock.has_stray_lines.then(|| ("the lock".into(), "it has conflict markers or other stray lines".into())),
    );
    stale
}
