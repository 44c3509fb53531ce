//! What the cache remembers of a run: each finished stage as the lock file would have it, and its tasks' keys.
//!
//! Keys depend on how this machine rounds, so lock files cannot hold them. Ledgers lead from a lock's blocks to this
//! cache's records, and say what a pipeline was when it last ran here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use foldwise_api::{Digest, Hasher};
use foldwise_cache::Lookup;
use serde::{Deserialize, Serialize};

use crate::lock::{self, Block, Lock};
use crate::results::tables::Part;
use crate::{Project, Results};

#[derive(Clone, Serialize, Deserialize)]
pub struct Ledger {
    /// The pipeline's lock file, as an absolute path. It leads clean-up to the projects that share a cache.
    pub lock: PathBuf,
    /// [`Project::id`].
    pub pipeline: String,
    pub name: Option<String>,
    /// Whether every stage of the pipeline finished.
    pub is_complete: bool,
    pub stages: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub block: Block,
    /// Whether stages of its role have a block in the lock file.
    pub is_locked: bool,
    /// The repeat, fold and key of each task whose tables `show` prints.
    pub shown: Vec<(Option<u32>, Option<u32>, Digest)>,
    pub other_keys: Vec<Digest>,
}

impl Ledger {
    pub fn of(results: &Results, project: &Project, name: Option<String>) -> Self {
        let nodes = &results.plan.pipeline.nodes;
        let key = |task| results.record(task).map(|record| record.key);
        let entry = |stage| {
            let place = |task| results.plan.task(task).work.repeat_and_fold();
            let hidden = results.plan.tasks_of(stage).filter(|&task| !results.plan.task(task).work.is_shown());
            let parts = results.plan.tasks_of(stage).flat_map(|task| &results.facts(task).parts);
            Entry {
                block: Block::of(results, stage),
                is_locked: lock::has_block(&nodes[stage]),
                other_keys: hidden.filter_map(key).chain(parts.copied()).collect::<BTreeSet<_>>().into_iter().collect(),
                shown: results
                    .shown_tasks(stage)
                    .filter_map(|task| Some((place(task).0, place(task).1, key(task)?)))
                    .collect(),
            }
        };
        let complete = (0..nodes.len()).filter(|&stage| results.is_complete(stage));
        let stages: BTreeMap<_, _> = complete.map(|stage| (nodes[stage].name.clone(), entry(stage))).collect();
        let lock = project.folder.join(project.lock.file_name().unwrap_or_default());
        Self {
            lock: lock.to_string_lossy().into_owned().into(),
            pipeline: project.id.clone(),
            name,
            is_complete: stages.len() == nodes.len(),
            stages,
        }
    }

    /// The pipeline's stages as each last finished here without `--set`.
    pub fn latest(project: &Project) -> Option<Self> {
        project.cache.document(&latest_id(&project.id))
    }

    pub fn named(project: &Project, name: &str) -> Option<Self> {
        project.cache.document(&named_id(&project.id, name))
    }

    /// The names of the pipeline's kept runs.
    pub fn names(project: &Project) -> Result<Vec<String>> {
        let is_named = |(id, ledger): &(Digest, Self)| ledger.pipeline == project.id && ledger.is_named_as(id);
        Ok(project.cache.documents()?.into_iter().filter(is_named).filter_map(|(_, ledger)| ledger.name).collect())
    }

    /// Whether `id` is where this ledger is kept by its name.
    pub fn is_named_as(&self, id: &Digest) -> bool {
        self.name.as_ref().is_some_and(|name| named_id(&self.pipeline, name) == *id)
    }

    pub fn is_latest_as(&self, id: &Digest) -> bool {
        latest_id(&self.pipeline) == *id
    }

    /// `is_plain` says that the run had no `--set`, so that a lock file may come to refer to it.
    pub fn store(&self, project: &Project, is_plain: bool) -> Result<()> {
        let mut ids: Vec<Digest> = self.name.iter().map(|name| named_id(&project.id, name)).collect();
        if is_plain {
            let mut by_content = Hasher::new("run");
            by_content.text(&self.lock.to_string_lossy());
            for entry in self.stages.values() {
                entry.keys().fold(by_content.digest(&entry.block.definition.recipe), |id, key| id.digest(&key));
            }
            ids.push(by_content.finish());
            let to_keep = if self.is_complete { None } else { Self::latest(project) };
            match to_keep {
                None => ids.push(latest_id(&project.id)),
                Some(mut latest) => {
                    latest.stages.extend(self.stages.clone());
                    project
                        .cache
                        .put_document(&[latest_id(&project.id)], &Self { stages: latest.stages, ..self.clone() })?;
                }
            }
        }
        project.cache.put_document(&ids, self)
    }

    pub fn to_lock(&self) -> Lock {
        let locked = self.stages.iter().filter(|(_, entry)| entry.is_locked);
        Lock { blocks: locked.map(|(name, entry)| (name.clone(), entry.block.clone())).collect(), ..Lock::default() }
    }
}

impl Entry {
    pub fn keys(&self) -> impl Iterator<Item = Digest> {
        self.shown.iter().map(|(_, _, key)| *key).chain(self.other_keys.iter().copied())
    }

    pub fn parts(&self, project: &Project) -> Result<Vec<Part>> {
        let part = |&(repeat, fold, key): &(_, _, Digest)| match project.cache.lookup(&key) {
            Lookup::Hit(record) => Ok(Part { repeat, fold, record }),
            _ => bail!("the cache no longer has all of this run: run it again"),
        };
        self.shown.iter().map(part).collect()
    }
}

fn latest_id(pipeline: &str) -> Digest {
    Hasher::new("latest run").text(pipeline).finish()
}

fn named_id(pipeline: &str, name: &str) -> Digest {
    Hasher::new("named run").text(pipeline).text(name).finish()
}
