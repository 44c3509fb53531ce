//! What `cache push` sends, and what stays where it is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use foldwise_api::{Digest, Stage};
use foldwise_cache::{Bundle, Cache, Pushed, Record, Shipment, StoredTable};
use serde_json::Value as Json;

use super::{found, label};
use crate::lock::{Block, steps_of};
use crate::results::Facts;
use crate::spec::{NodeId, Pipeline};
use crate::{Project, Results};

/// Stages name categories in no other column.
const LEVEL: &str = "level";

pub struct Share {
    pub stage: NodeId,
    /// Whether the remote lacked its records. Nothing if the stage has no results to push.
    pub is_new: Option<bool>,
    /// The names of its tables that were left out.
    pub left_out: BTreeSet<String>,
}

/// Sends those of the stages that are complete for the pipeline as it stands.
pub fn push(
    pipeline: &Pipeline,
    project: &Project,
    stages: &[NodeId],
    include_rows: bool,
    again: bool,
) -> Result<(Vec<Share>, Pushed)> {
    let cache = &project.cache;
    let _sharing = cache.exists().then(|| cache.share()).transpose()?;
    let results = Results::new(pipeline, cache);
    results.fetch_all(stages)?;
    let mut own: HashMap<NodeId, Vec<Record<Json>>> = HashMap::new();
    let (mut shares, mut shipments) = (Vec::new(), Vec::new());
    for &stage in stages {
        let (node, mut left_out) = (&pipeline.nodes[stage], BTreeSet::new());
        if results.is_complete(stage) {
            // Medians, extremes and levels are cells of the table, and are quickly fitted again.
            let quotes_cells = matches!(node.stage, Stage::Source(_) | Stage::Transform(_));
            let mut prepare = |mut record: Record<Facts>| {
                for table in &mut record.tables {
                    table.is_left_out = !include_rows && (quotes_cells || holds_cells(cache, table));
                    table.is_borrowed &= !include_rows;
                    left_out.extend(table.is_left_out.then(|| table.name.clone()));
                }
                serde_json::to_value(&record.facts).map(|facts| record.with_facts(facts))
            };
            let tasks: Vec<_> = results.plan.tasks_of(stage).filter_map(|task| results.record(task)).collect();
            let parts = parts_of(project, &tasks).into_values();
            let mut companions = parts.map(&mut prepare).collect::<Result<Vec<_>, _>>()?;
            let records = tasks.into_iter().cloned().map(prepare).collect::<Result<Vec<_>, _>>()?;
            companions.extend(steps_of(pipeline, stage).filter_map(|step| own.get(&step)).flatten().cloned());
            own.insert(stage, records.clone());
            let label = label(&Block::of(&results, stage).measured);
            shipments.push(Shipment { shelf: node.recipe, label, bundle: Bundle { records, companions } });
        }
        shares.push(Share { stage, is_new: None, left_out });
    }
    let pushed = cache.push(&mut shipments, again)?;
    let complete = shares.iter_mut().filter(|share| own.contains_key(&share.stage));
    complete.zip(&pushed.sent).for_each(|(share, &is_new)| share.is_new = Some(is_new));
    Ok((shares, pushed))
}

/// The results that these tasks used besides their inputs'. A borrowed record cannot vouch for one of this machine's.
fn parts_of(project: &Project, tasks: &[&Record<Facts>]) -> BTreeMap<Digest, Record<Facts>> {
    let named: BTreeSet<_> =
        tasks.iter().flat_map(|it| it.facts.parts.iter().map(|&key| (key, it.is_borrowed))).collect();
    let part = |(key, is_hearsay): (Digest, bool)| {
        Some((key, found(project, &key).filter(|it| it.is_borrowed || !is_hearsay)?))
    };
    named.into_iter().filter_map(part).collect()
}

/// Whether a table has patients' values or names their categories. One that cannot be read is taken to.
fn holds_cells(cache: &Cache, table: &StoredTable) -> bool {
    let names_levels = || {
        anyhow::Ok(
            cache.column_names(table)?.iter().any(|name| name == LEVEL)
                && cache.read_table(table)?.text(LEVEL).is_ok_and(|levels| !levels.distinct().is_empty()),
        )
    };
    // One that is not here cannot be sent, so the remote keeps what it has.
    table.holds_rows || if cache.has_table(table) { names_levels().unwrap_or(true) } else { table.is_left_out }
}
