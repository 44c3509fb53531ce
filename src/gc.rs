//! Decides what clean-up must keep: named runs, and whatever a lock file refers to.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use foldwise_api::Digest;
use foldwise_cache::{Cache, Collected, Limits};

use crate::ledger::Ledger;
use crate::lock::{Block, Lock};
use crate::{Usage, git};

/// `here` is the absolute path that the command was given in. `forget` names runs to keep no longer. Hold
/// [`Cache::own`].
pub fn collect(cache: &Cache, here: &Path, limits: Limits, forget: &[String], dry_run: bool) -> Result<Collected> {
    let mut ledgers: Vec<(Digest, Ledger)> = cache.documents()?;
    let name_of = |(id, ledger): &(Digest, Ledger)| ledger.name.clone().filter(|_| ledger.is_named_as(id));
    if let Some(name) = forget.iter().find(|name| !ledgers.iter().any(|it| name_of(it).as_ref() == Some(name))) {
        bail!(Usage(format!("there is no run named `{name}`")));
    }
    let locked = locked_results(here, &ledgers)?;
    // Named and latest runs come first, so that a ledger which adds nothing to them can go.
    ledgers.sort_by_key(|(id, ledger)| !ledger.is_named_as(id) && !ledger.is_latest_as(id));
    let mut keep = HashSet::new();
    let mut idle = Vec::new();
    for entry @ (id, ledger) in &ledgers {
        let name = name_of(entry);
        if name.as_ref().is_some_and(|name| forget.contains(name)) {
            idle.push(id);
            continue;
        }
        let kept_before = keep.len();
        let stages = if name.is_some() {
            ledger.stages.keys().collect()
        } else {
            locked_stages(ledger, &locked, ledger.is_latest_as(id))
        };
        keep.extend(stages.into_iter().flat_map(|stage| ledger.stages[stage].keys()));
        idle.extend((keep.len() == kept_before && name.is_none() && !ledger.is_latest_as(id)).then_some(id));
    }
    // Records go before the ledgers that list them are touched, so an interruption never loses a pin.
    let collected = cache.collect(&keep, limits, dry_run)?;
    idle.into_iter().filter(|_| !dry_run).try_for_each(|id| cache.remove_document(id))?;
    Ok(collected)
}

type Identity = (Digest, Digest, Option<Digest>);

/// Every block of every lock file, in this project and in all others that have used the cache.
fn locked_results(here: &Path, ledgers: &[(Digest, Ledger)]) -> Result<HashSet<Identity>> {
    let folders: BTreeSet<&Path> =
        ledgers.iter().filter_map(|(_, ledger)| ledger.lock.parent()).chain([here]).collect();
    let mut texts = Vec::new();
    for root in folders.iter().filter_map(|folder| git::root(folder)).collect::<BTreeSet<_>>() {
        texts.extend(git::files_everywhere(root, ".lock").context("cannot tell what the lock files in git refer to")?);
    }
    let files =
        folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten().map(|file| file.path());
    texts.extend(
        files
            .filter(|path| path.extension().is_some_and(|it| it == "lock"))
            .filter_map(|path| fs::read_to_string(path).ok()),
    );
    let mut locked = HashSet::new();
    for text in texts.into_iter().filter(|text| Lock::is_ours(text)) {
        locked.extend(
            Lock::parse(text).context("cannot tell what a lock file refers to")?.blocks.values().map(Block::identity),
        );
    }
    Ok(locked)
}

/// The ledger's stages that a lock refers to, and all above them. If they are all of a pipeline's latest models, its
/// summaries are kept too, so that a run after clean-up has nothing to do.
fn locked_stages<'a>(ledger: &'a Ledger, locked: &HashSet<Identity>, is_latest: bool) -> BTreeSet<&'a String> {
    let with_block = || ledger.stages.iter().filter(|(_, entry)| entry.is_locked);
    let mut unvisited: Vec<&String> =
        with_block().filter(|(_, it)| locked.contains(&it.block.identity())).map(|(name, _)| name).collect();
    if is_latest && unvisited.len() == with_block().count() {
        return ledger.stages.keys().collect();
    }
    let mut stages = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        if let Some(entry) = ledger.stages.get(name).filter(|_| !stages.contains(name)) {
            stages.insert(name);
            unvisited.extend(&entry.block.definition.from);
        }
    }
    stages
}
