//! Brings the lock file up to date after a run, changing as little as it can.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Block, Lock, has_block};
use crate::ledger::Ledger;
use crate::spec::{NodeId, Pipeline};
use crate::{Project, git};

/// `before` is the lock as it was when the run began. Hold the cache's turn.
pub fn update(before: Lock, run: &Ledger, pipeline: &Pipeline, project: &Project, forced: &[NodeId]) -> Result<()> {
    let is_unchanged = fs::read_to_string(&project.lock).ok() == before.text;
    let mut lock = if is_unchanged { before } else { Lock::read(&project.lock)? };
    let mut differs = lock.has_stray_lines || !lock.broken.is_empty();
    for (id, node) in pipeline.nodes.iter().enumerate().filter(|(_, node)| has_block(node)) {
        let Some(fresh) = run.stages.get(&node.name).map(|entry| &entry.block) else { continue };
        let is_forced = !forced.is_empty() && pipeline.with_ancestors(&[id]).iter().any(|above| forced.contains(above));
        let old = lock.blocks.get(&node.name);
        // Another machine may have rounded differently, which is no reason to change what is committed.
        let is_current = |old: &&Block| old.identity() == fresh.identity() && old.has_same_fields(fresh) && !is_forced;
        let measured = &old.filter(is_current).unwrap_or(fresh).measured;
        if old.is_none_or(|old| (&old.definition, &old.measured) != (&fresh.definition, measured)) {
            let block = Block { definition: fresh.definition.clone(), measured: measured.clone() };
            lock.blocks.insert(node.name.clone(), block);
            differs = true;
        }
    }
    if run.is_complete {
        let blocks = lock.blocks.len();
        lock.blocks.retain(|name, _| run.stages.get(name).is_some_and(|entry| entry.is_locked));
        differs |= lock.blocks.len() < blocks;
    }
    if differs {
        if git::root(&project.folder).is_some() {
            let_git_keep_both_sides(&project.lock)?;
        }
        replace(&project.lock, lock.render()?.as_bytes())?;
    }
    Ok(())
}

impl Block {
    /// False if lines were lost, or if one of the two has a metric that the other's foldwise lacked.
    fn has_same_fields(&self, other: &Self) -> bool {
        let (this, other) = (&self.measured, &other.measured);
        other.metrics.keys().all(|metric| this.metrics.contains_key(metric))
            && (&this.rows, &this.folds, this.repeats, this.positive)
                == (&other.rows, &other.folds, other.repeats, other.positive)
    }
}

/// Two branches may add blocks at the same place, which git calls a conflict unless it is told to keep both.
fn let_git_keep_both_sides(lock: &Path) -> Result<()> {
    let path = lock.with_file_name(".gitattributes");
    let name = lock.file_name().unwrap_or_default().to_string_lossy();
    let pattern = format!("/{} ", name.replace(|it: char| it.is_whitespace() || "*[]\\\"".contains(it), "?"));
    let mut attributes = if path.exists() {
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?
    } else {
        Vec::new()
    };
    if String::from_utf8_lossy(&attributes).lines().any(|line| line.starts_with(&pattern)) {
        return Ok(());
    }
    if attributes.last().is_some_and(|&last| last != b'\n') {
        attributes.push(b'\n');
    }
    attributes.extend(format!("{pattern}merge=union\n").bytes());
    replace(&path, &attributes)
}

/// The old content stays until the new is whole on disk.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    // Not a random name: the next run overwrites what a killed one left.
    let draft = path.with_added_extension("tmp");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft)).with_context(|| format!("cannot write {}", path.display()))
}
