//! The results of a plan's tasks: finding them in the cache, computing them, and reading them back.

mod assignment;
mod borrowed;
mod cohorts;
mod content;
mod execute;
mod facts;
mod files;
mod held_out;
mod keys;
mod memo;
mod predictions;
mod replay;
mod row_digests;
mod sample;
mod search;
mod study;
pub mod tables;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
pub use facts::{DataFacts, Facts, FoldFacts};
pub use files::read_files;
use foldwise_api::{Dataset, Digest, Hasher, SourceFile, Stage};
use foldwise_cache::{Cache, Lookup, Record};
use memo::Memo;
pub(crate) use predictions::check_answers;
pub use sample::Sample;

use crate::plan::{Place, Plan, TaskId, Work};
use crate::spec::{Node, NodeId, Pipeline};

/// Filled in as tasks finish, and shared by the threads of a run.
pub struct Results<'a> {
    pub plan: Plan<'a>,
    cache: Cache,
    done: Vec<OnceLock<Done>>,
    /// Each `load` stage's files, from when they are hashed until they are parsed.
    files: Mutex<HashMap<NodeId, Vec<SourceFile>>>,
    /// By `load` stage.
    datasets: Vec<OnceLock<Arc<Dataset>>>,
    memo: Memo,
    /// See [`crate::Accelerator::only_for`].
    accelerated_kind: Option<&'static str>,
}

struct Done {
    record: Record<Facts>,
    digest: Digest,
}

/// Why the cache does not answer for a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Miss {
    Absent,
    Damaged,
    Forced,
    /// Its record is from a remote that it was pushed to without a table.
    LeftOut,
    /// Its record is from a remote, and a table that something has needed cannot be had.
    Unfetchable,
}

/// What a run would do with a task.
#[derive(Debug)]
pub(crate) enum Forecast {
    Cached,
    Runs(Miss),
    /// An input has yet to run. If its result is one seen before, this task may be cached after all.
    MayRun,
    /// The data cannot be read.
    Fails(anyhow::Error),
}

impl<'a> Results<'a> {
    pub fn new(pipeline: &'a Pipeline, cache: &Cache) -> Self {
        let plan = Plan::new(pipeline);
        Self {
            done: (0..plan.len()).map(|_| OnceLock::new()).collect(),
            datasets: vec![OnceLock::new(); pipeline.nodes.len()],
            plan,
            cache: cache.clone(),
            files: Mutex::default(),
            memo: Memo::default(),
            accelerated_kind: None,
        }
    }

    pub(crate) fn on(self, accelerators: &[crate::Accelerator]) -> Self {
        Self { accelerated_kind: accelerators.iter().find_map(|it| it.only_for), ..self }
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Takes the task's result from the cache, or says why it cannot. Runs and forecasts both decide here.
    pub(crate) fn fetch(&self, task: TaskId, key: &Digest) -> Result<(), Miss> {
        match self.cache.lookup(key) {
            Lookup::Hit(record) => {
                if record.is_borrowed {
                    self.accept(task, &record)?;
                } else if !self.suits(task, &record.facts) {
                    return Err(Miss::Damaged);
                }
                self.finish(task, record);
                Ok(())
            }
            Lookup::Unfetchable(_) => Err(Miss::Unfetchable),
            Lookup::Absent => Err(Miss::Absent),
            Lookup::Damaged => Err(Miss::Damaged),
        }
    }

    /// As [`Self::fetch`], for a result that another machine may just have stored.
    pub(crate) fn fetch_anew(&self, task: TaskId, key: &Digest) -> Result<(), Miss> {
        self.cache.refresh(key);
        self.fetch(task, key)
    }

    /// Keeps no more than this of what could be read or replayed again.
    pub(crate) fn limit_memo(&self, bytes: u64) {
        self.memo.limit(bytes.try_into().unwrap_or(usize::MAX));
    }

    fn finish(&self, task: TaskId, record: Record<Facts>) {
        self.done[task].get_or_init(|| Done { digest: record.digest(), record });
        if self.node(self.plan.task(task).node).parents.is_empty() {
            self.take_files(self.plan.task(task).node);
        }
    }

    /// Fetches all that the cache has of these stages, which are closed under parents. Computes and downloads nothing.
    pub(crate) fn survey(&self, stages: &[NodeId]) -> HashMap<TaskId, Forecast> {
        let forecast = |task: TaskId| match self.record(task) {
            Some(_) => Forecast::Cached,
            None if self.plan.inputs(task).any(|input| self.record(input).is_none()) => Forecast::MayRun,
            None => match self.key(task, false) {
                Ok(key) => self.fetch(task, &key).map_or_else(|it| self.foresee(task, &key, it), |()| Forecast::Cached),
                Err(error) => Forecast::Fails(error),
            },
        };
        stages.iter().flat_map(|&stage| self.plan.tasks_of(stage)).map(|task| (task, forecast(task))).collect()
    }

    /// [`Self::survey`], for those who need only the results. It fails if the data cannot be read.
    pub(crate) fn fetch_all(&self, stages: &[NodeId]) -> Result<()> {
        let failure = |forecast| if let Forecast::Fails(error) = forecast { Err(error) } else { Ok(()) };
        self.survey(stages).into_values().try_for_each(failure)
    }

    pub(crate) fn record(&self, task: TaskId) -> Option<&Record<Facts>> {
        self.done[task].get().map(|done| &done.record)
    }

    pub fn is_complete(&self, stage: NodeId) -> bool {
        self.plan.tasks_of(stage).all(|task| self.record(task).is_some())
    }

    /// The digest of a finished task's tables.
    pub fn digest(&self, task: TaskId) -> Digest {
        self.finished(task).digest
    }

    /// The digest of a complete stage's tables, over all its folds.
    pub fn stage_digest(&self, stage: NodeId) -> Digest {
        digest_of_stage(self.plan.tasks_of(stage).map(|task| self.digest(task)))
    }

    fn finished(&self, task: TaskId) -> &Done {
        self.done[task].get().expect("a task's inputs are finished before it is looked at")
    }

    pub(crate) fn facts(&self, task: TaskId) -> &Facts {
        &self.finished(task).record.facts
    }

    /// Whether the task takes an accelerator when the run has one. A combination does if it fits networks on inner
    /// folds, which is known once its split is finished.
    pub fn uses_accelerator(&self, task: TaskId) -> bool {
        let (id, work) = (self.plan.task(task).node, self.plan.task(task).work);
        match (work, &self.node(id).stage) {
            _ if self.accelerated_kind.is_some_and(|kind| self.may_accelerate_another(kind, task)) => false,
            (Work::Fit(place), Stage::Combine(combiner)) if self.node(id).refit.uses_accelerator => {
                self.record(self.plan.fit(self.split_of(id), place)).is_some()
                    && !self.fold_facts(id, place).is_validation_enough(combiner.held_out())
            }
            _ => self.plan.runs_a_network(task),
        }
    }

    /// Whether the task may hand its device to a model of another kind.
    fn may_accelerate_another(&self, kind: &str, task: TaskId) -> bool {
        let (id, work) = (self.plan.task(task).node, self.plan.task(task).work);
        let stages = match (work, &self.node(id).stage) {
            (Work::Explain { model, .. }, _) => self.plan.pipeline.with_ancestors(&[model]),
            (_, Stage::Search(_) | Stage::Combine(_)) => self.plan.pipeline.with_ancestors(&[id]),
            _ => vec![id],
        };
        let mut stages = stages.into_iter().map(|id| self.node(id));
        stages.any(|node| node.kind.name != kind && node.uses_accelerator())
    }

    /// Of the table that a stage comes from.
    pub(crate) fn data_facts(&self, stage: NodeId) -> &DataFacts {
        let load = self.plan.tasks_of(self.plan.pipeline.source_of(stage)).start;
        self.facts(load).data.as_ref().expect("a `load` task records its data")
    }

    pub(crate) fn fold_facts(&self, stage: NodeId, place: Place) -> &FoldFacts {
        &self.facts(self.plan.fit(self.split_of(stage), place)).folds[place.fold as usize]
    }

    fn node(&self, id: NodeId) -> &'a Node {
        &self.plan.pipeline.nodes[id]
    }

    fn split_of(&self, stage: NodeId) -> NodeId {
        self.node(stage).split.expect("validation puts a split above every stage that has folds")
    }
}

/// From its tasks' digests, in the order of the plan.
pub(crate) fn digest_of_stage(tasks: impl Iterator<Item = Digest>) -> Digest {
    tasks.fold(&mut Hasher::new("results"), |hasher, task| hasher.digest(&task)).finish()
}
