//! Checking the whole cache, and making it smaller.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use foldwise_table::Digest;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::sealed::unseal;
use crate::{Cache, Record};

#[derive(Debug, Default)]
pub struct Verified {
    pub records: usize,
    pub objects: usize,
    /// Each damaged file, with what is wrong with it.
    pub damaged: Vec<(PathBuf, &'static str)>,
}

/// With neither limit, everything that is not kept goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The least recently used records go until the cache is no larger than this.
    pub max_bytes: Option<u64>,
    /// Records that have not been used for this long go.
    pub max_age: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Collected {
    pub removed_records: usize,
    pub removed_bytes: u64,
    pub kept_records: usize,
    pub kept_bytes: u64,
}

struct Entry {
    name: Digest,
    path: PathBuf,
    bytes: u64,
    modified: SystemTime,
}

impl Entry {
    fn record(&self) -> Option<Record<IgnoredAny>> {
        unseal::<Record<IgnoredAny>>(&fs::read(&self.path).ok()?).filter(|record| record.key == self.name)
    }
}

impl Cache {
    /// Hashes every file. Changes nothing.
    pub fn verify(&self) -> Result<Verified> {
        // Records are listed first: a run beside this one stores a record's tables before the record.
        let (records, objects) = (self.entries("records")?, self.entries("objects")?);
        let mut damaged = Vec::new();
        for entry in objects.iter().filter(|entry| self.sound_file(&entry.name).is_none()) {
            damaged.push((entry.path.clone(), "the table does not match its hash"));
        }
        let present: HashSet<Digest> = objects.iter().map(|entry| entry.name).collect();
        for entry in &records {
            match entry.record() {
                None => damaged.push((entry.path.clone(), "the record does not match its hash")),
                Some(record) if record.is_borrowed => {}
                Some(record) if record.tables.iter().all(|table| present.contains(&table.object)) => {}
                Some(_) => damaged.push((entry.path.clone(), "a table of the record is gone")),
            }
        }
        for entry in self.entries("runs")?.iter().filter(|entry| self.document::<IgnoredAny>(&entry.name).is_none()) {
            damaged.push((entry.path.clone(), "the list of a run's results does not match its hash"));
        }
        Ok(Verified { records: records.len(), objects: objects.len(), damaged })
    }

    /// Removes damaged files and the records that depend on them. Hold [`Self::own`].
    pub fn repair(&self) -> Result<()> {
        // Removing a table damages its records, which the second round finds.
        (0..2).try_for_each(|_| self.verify()?.damaged.iter().try_for_each(|(path, _)| remove(path)))
    }

    /// Every sound document, with its id.
    pub fn documents<T: DeserializeOwned>(&self) -> Result<Vec<(Digest, T)>> {
        Ok(self.entries("runs")?.iter().filter_map(|entry| Some((entry.name, self.document(&entry.name)?))).collect())
    }

    pub fn remove_document(&self, id: &Digest) -> Result<()> {
        remove(&self.document_path(id))
    }

    /// Removes records that are past the limits and not in `keep`, tables that no record names, and what killed runs
    /// left behind. Hold [`Self::own`].
    pub fn collect(&self, keep: &HashSet<Digest>, limits: Limits, dry_run: bool) -> Result<Collected> {
        let objects = self.entries("objects")?;
        let mut records = self.entries("records")?;
        // What is kept comes first, and then the most recently used.
        records.sort_by_key(|entry| (!keep.contains(&entry.name), std::cmp::Reverse(entry.modified), entry.name));

        let mut unclaimed: HashMap<Digest, &Entry> = objects.iter().map(|entry| (entry.name, entry)).collect();
        let mut collected = Collected::default();
        let mut doomed: Vec<(PathBuf, u64)> = Vec::new();
        let mut full = limits.max_bytes.is_none() && limits.max_age.is_none();
        for entry in &records {
            let tables: Option<HashSet<Digest>> =
                entry.record().map(|record| record.tables.iter().map(|table| table.object).collect());
            let own_tables = tables.iter().flatten().filter_map(|object| unclaimed.get(object));
            let bytes = entry.bytes + own_tables.map(|object| object.bytes).sum::<u64>();
            let too_old = limits.max_age.is_some_and(|limit| entry.modified.elapsed().is_ok_and(|age| age >= limit));
            full |= limits.max_bytes.is_some_and(|limit| collected.kept_bytes + bytes > limit);
            match tables {
                Some(tables) if keep.contains(&entry.name) || !(full || too_old) => {
                    tables.iter().for_each(|object| _ = unclaimed.remove(object));
                    collected.kept_records += 1;
                    collected.kept_bytes += bytes;
                }
                _ => doomed.push((entry.path.clone(), entry.bytes)),
            }
        }
        collected.removed_records = doomed.len();
        // After the records, so that an interruption never leaves a record without its tables.
        doomed.extend(unclaimed.values().map(|entry| (entry.path.clone(), entry.bytes)));
        let jobs: Vec<PathBuf> = list(&self.jobs_folder())?.into_iter().filter(|path| path.is_dir()).collect();
        let scratch = ["incoming", "claims", "wanted"].map(|folder| self.root().join(folder));
        for leftover in scratch.iter().chain(&jobs).map(|folder| list(folder)).collect::<Result<Vec<_>>>()?.concat() {
            let bytes = fs::metadata(&leftover).map_or(0, |file| file.len());
            doomed.push((leftover, bytes));
        }
        collected.removed_bytes = doomed.iter().map(|(_, bytes)| bytes).sum();
        if !dry_run {
            doomed.iter().try_for_each(|(path, _)| remove(path))?;
            jobs.iter().for_each(|folder| _ = fs::remove_dir(folder));
        }
        Ok(collected)
    }

    /// The files of a folder that are named by a digest. Anything else is not ours.
    fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let entry = |path: PathBuf| {
            let (name, file) = (path.file_stem()?.to_str()?.parse().ok()?, fs::metadata(&path).ok()?);
            Some(Entry { name, bytes: file.len(), modified: file.modified().ok()?, path })
        };
        let mut entries = Vec::new();
        for shard in list(&self.root().join(folder))?.iter().filter(|shard| shard.is_dir()) {
            entries.extend(list(shard)?.into_iter().filter_map(entry));
        }
        entries.sort_by_key(|entry| entry.name);
        Ok(entries)
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", folder.display())),
    }
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}
