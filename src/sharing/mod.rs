//! Sharing results through a remote. A stage's records travel as one bundle, on the shelf of its recipe.
//!
//! A recipe needs no data, so all stages are asked for at once before a run. A bundle's label has the digests that the
//! stage's lock block has, so of several machines' results the one that was committed can be told.

mod push;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use foldwise_api::Digest;
use foldwise_cache::{Bundle, Listed, Lookup, Record, Remote};
pub use push::push;
use serde::Deserialize;

use crate::lock::{Block, Lock, Measured};
use crate::results::{Facts, Forecast, digest_of_stage};
use crate::spec::{NodeId, Pipeline};
use crate::{Project, Results};

/// A shelf has a bundle for each version of the data and each way of rounding. This many are looked at.
const MOST_BUNDLES: usize = 4;

/// Lets the cache answer with the remote's records for these stages, which are closed under parents. The remote is not
/// asked if the cache has them all as the lock file names them.
pub fn consult(pipeline: &Pipeline, project: &Project, stages: &[NodeId]) {
    let Some(remote) = project.cache.remote() else { return };
    let (results, lock) = (Results::new(pipeline, &project.cache), Lock::read(&project.lock).unwrap_or_default());
    results.survey(stages);
    let (complete, missing): (Vec<NodeId>, Vec<NodeId>) = stages.iter().partition(|&&stage| results.is_complete(stage));
    let is_rounded_otherwise = |&stage: &NodeId| {
        lock.blocks.get(&pipeline.nodes[stage].name).is_some_and(|locked| {
            let own = Block::of(&results, stage);
            own.identity() == locked.identity() && own.measured.digest != locked.measured.digest
        })
    };
    take_offers(remote, pipeline, &lock, if complete.iter().any(is_rounded_otherwise) { stages } else { &missing });
}

/// Gives the keys of the records that the lock file names.
fn take_offers(remote: &Remote, pipeline: &Pipeline, lock: &Lock, stages: &[NodeId]) -> Vec<Digest> {
    // An edited stage's committed results are asked for too: they may have its inner folds, or some of its repeats.
    // Models come before their preprocessing, so that they bring the very steps that they were fitted on.
    let mut shelves: Vec<(Digest, Option<&Block>)> = Vec::new();
    for node in stages.iter().rev().map(|&stage| &pipeline.nodes[stage]) {
        let locked = lock.blocks.get(&node.name);
        shelves.extend(locked.map(|block| (block.definition.recipe, locked)));
        shelves
            .extend(locked.is_none_or(|block| block.definition.recipe != node.recipe).then_some((node.recipe, None)));
    }
    let locked_data: BTreeSet<String> = lock.blocks.values().map(|it| format!("{:.16}", it.measured.data)).collect();
    let listings = remote.shelves(&Vec::from_iter(shelves.iter().map(|(recipe, _)| *recipe)));
    let mut chosen: Vec<(&Listed, Option<&Block>)> = Vec::new();
    for (listing, (_, locked)) in listings.iter().zip(shelves) {
        let named_by = |listed: &Listed| locked.filter(|block| label(&block.measured) == listed.label);
        let is_of_locked_data =
            |listed: &Listed| listed.label.split('-').next().is_some_and(|it| locked_data.contains(it));
        let mut ranked: Vec<_> = listing.iter().map(|listed| (listed, named_by(listed))).collect();
        ranked.sort_by_key(|(listed, block)| (block.is_none(), !is_of_locked_data(listed)));
        chosen.extend(ranked.into_iter().take(MOST_BUNDLES));
    }
    chosen.sort_by_key(|(_, block)| block.is_none());

    let mut locked_keys = Vec::new();
    let bundles = remote.bundles(&Vec::from_iter(chosen.iter().map(|(listed, _)| *listed)));
    for (bundle, block) in bundles.iter().zip(chosen).filter_map(|(bundle, (_, block))| Some((bundle.as_ref()?, block)))
    {
        // A `load` stage's block has the digest of the data, and not of its tables.
        let pinned = block.filter(|block| !block.definition.from.is_empty());
        if pinned.is_some_and(|block| !is_as_locked(bundle, &block.measured)) {
            remote.refuse("records that are not the lock file's, as they claim");
            continue;
        }
        remote.offer(bundle, pinned.is_some());
        locked_keys.extend(bundle.all().map(|record| record.key).filter(|_| block.is_some()));
    }
    locked_keys
}

fn label(measured: &Measured) -> String {
    format!("{:.16}-{:.16}", measured.data, measured.digest)
}

fn is_as_locked(bundle: &Bundle, locked: &Measured) -> bool {
    let mut metrics = BTreeMap::<_, Vec<_>>::new();
    for facts in bundle.records.iter().filter_map(|record| Facts::deserialize(&record.facts).ok()) {
        facts.metrics.into_iter().for_each(|(metric, value)| metrics.entry(metric).or_default().push(value));
    }
    bundle.records.iter().all(|record| record.stands_for.is_none())
        && digest_of_stage(bundle.records.iter().map(Record::digest)) == locked.digest
        && locked.metrics.iter().all(|(metric, values)| metrics.get(metric) == Some(values))
}

pub struct Pulled {
    /// Whether the data is here. Without it, only what the lock file names can be told.
    pub has_data: bool,
    /// Stages that neither the cache nor the remote has.
    pub missing: Vec<NodeId>,
    /// Tables that were left out of the remote, and are not here.
    pub left_out: usize,
}

/// Fetches every record and table of these stages, so that nothing needs the remote later.
pub fn pull(pipeline: &Pipeline, project: &Project, stages: &[NodeId]) -> Result<Pulled> {
    let (cache, lock) = (&project.cache, Lock::read(&project.lock)?);
    let remote = cache.remote().context("no remote is set")?;
    cache.create()?;
    let _sharing = cache.share()?;
    let locked_keys = take_offers(remote, pipeline, &lock, stages);
    remote.check()?;

    let results = Results::new(pipeline, cache);
    let forecasts = results.survey(stages);
    let has_data = !forecasts.values().any(|forecast| matches!(forecast, Forecast::Fails(_)));
    let mut keys: BTreeSet<Digest> = locked_keys.into_iter().filter(|_| !has_data).collect();
    for record in forecasts.keys().filter_map(|&task| results.record(task)) {
        keys.extend(record.facts.parts.iter().chain([&record.key]));
    }
    let records: Vec<_> = keys.iter().filter_map(|key| found(project, key)).collect();
    let absent = records.iter().flat_map(|record| &record.tables).filter(|table| !cache.has_table(table));
    let (left_out, shared): (Vec<_>, Vec<_>) = absent.partition(|table| table.is_left_out);
    // What is damaged has been warned of, and is counted by the remote.
    cache.fetch(shared).ok();
    remote.check()?;
    let missing = stages.iter().copied().filter(|&stage| has_data && !results.is_complete(stage)).collect();
    Ok(Pulled { has_data, missing, left_out: left_out.len() })
}

fn found(project: &Project, key: &Digest) -> Option<Record<Facts>> {
    match project.cache.lookup(key) {
        Lookup::Hit(record) | Lookup::Unfetchable(record) => Some(record),
        Lookup::Absent | Lookup::Damaged => None,
    }
}
