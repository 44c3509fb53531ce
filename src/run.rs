//! A whole run: computes what is missing, then records it in the cache, the lock file and `results/`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use foldwise_cache::{Damaged, FileLock};

use crate::ledger::Ledger;
use crate::lock::Lock;
use crate::plan::TaskId;
use crate::reasons::Reasons;
use crate::schedule::{self, Accelerator, Observer, Outcome, Request, Status};
use crate::slurm::Cluster;
use crate::spec::{NodeId, Pipeline, is_folder_name};
use crate::{Project, Results, Usage, lock, publish, sharing};

/// Each pass repairs at least one step of a chain, so only a disk that keeps damaging files gets this far.
pub const MOST_PASSES: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The stages to run, with all above them. None means all.
    pub stages: Vec<String>,
    /// Stages to compute even if they are cached.
    pub force: Vec<String>,
    /// All cores by default.
    pub jobs: Option<NonZeroUsize>,
    /// The bytes that the running tasks' estimates must fit in. By default, what the machine or the cgroup has.
    pub memory: Option<u64>,
    /// Runs the folds' tasks. `jobs`, `memory` and `accelerators` are then what each of its jobs asks for.
    pub cluster: Option<Arc<Cluster>>,
    /// With none, every task runs on the CPU.
    pub accelerators: Vec<Accelerator>,
    /// Keeps the run under this name.
    pub name: Option<String>,
}

pub struct Run<'a> {
    pub results: Results<'a>,
    /// The stages that were asked for, parents first.
    pub stages: Vec<NodeId>,
    /// In the order of the plan.
    pub outcomes: Vec<(TaskId, Outcome)>,
    /// The run's report or else its folder under `results/`, or why the run could not be recorded.
    pub recorded: Result<PathBuf>,
    /// Keeps clean-up away for as long as the results can be read.
    _sharing: FileLock,
}

impl Run<'_> {
    pub fn count(&self, status: Status) -> usize {
        self.outcomes.iter().filter(|(_, outcome)| outcome.status == status).count()
    }
}

/// A task's failure is an outcome, and not an error.
pub fn run<'a>(
    pipeline: &'a Pipeline,
    project: &Project,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Run<'a>> {
    let start = Instant::now();
    if let Some(name) = options.name.as_ref().filter(|name| !is_folder_name(name)) {
        bail!(Usage(format!("`{name}` cannot name a run: leave out slashes and colons, and do not begin with a dot")));
    }
    let forced = pipeline.select(&options.force)?;
    let stages = pipeline.with_ancestors(&[pipeline.select_or_all(&options.stages)?, forced.clone()].concat());
    // Read first, so that a file which is not ours stops the run before it has cost anything.
    let lock_before = if pipeline.overridden { None } else { Some(Lock::read(&project.lock)?) };
    project.cache.create()?;
    let sharing = project.cache.share()?;
    sharing::consult(pipeline, project, &stages);
    if options.cluster.is_some() && project.cache.remote().is_some() {
        // A job asks no remote, and may be sent tasks that have not been looked up. This puts their records in the cache.
        Results::new(pipeline, &project.cache).survey(&stages);
    }
    let reasons = Reasons::new(project);
    let jobs = options.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);

    let mut kept: Vec<Option<Outcome>> = Vec::new();
    for _ in 0..MOST_PASSES {
        let results = Results::new(pipeline, &project.cache).on(&options.accelerators);
        kept.resize(results.plan.len(), None);
        let tasks: Vec<TaskId> = stages.iter().flat_map(|&stage| results.plan.tasks_of(stage)).collect();
        let request = Request {
            tasks: &tasks,
            is_forced: &|task| kept[task].is_none() && forced.contains(&results.plan.task(task).node),
            explain_miss: &|task, miss| reasons.of(&results, task, miss),
            jobs,
            memory: options.memory,
            accelerators: &options.accelerators,
            start,
        };
        let outcomes = match &options.cluster {
            Some(cluster) => cluster.run(&results, &request, observer)?,
            None => schedule::run(&results, &request, observer)?,
        };
        let is_whole = tasks.iter().all(|&task| outcomes[task].is_some());
        for (kept, outcome) in kept.iter_mut().zip(outcomes) {
            // What an earlier pass computed is a hit in this one.
            if kept.is_none() || outcome.as_ref().is_some_and(|outcome| outcome.status != Status::Cached) {
                *kept = outcome;
            }
        }
        if is_whole {
            let recorded = record(&results, project, options, lock_before.clone(), &forced);
            // A report's files are first read here.
            if recorded.as_ref().is_err_and(|error| error.is::<Damaged>()) {
                continue;
            }
            let outcomes = kept.into_iter().enumerate().filter_map(|(task, outcome)| Some((task, outcome?))).collect();
            return Ok(Run { results, stages, outcomes, recorded, _sharing: sharing });
        }
    }
    bail!("files in {} are damaged as fast as they are written: check the disk", project.cache.root().display())
}

fn record(
    results: &Results,
    project: &Project,
    options: &Options,
    lock: Option<Lock>,
    forced: &[NodeId],
) -> Result<PathBuf> {
    let pipeline = results.plan.pipeline;
    let mut ledger = Ledger::of(results, project, options.name.clone());
    let _turn = project.cache.take_turn()?;
    let would_lose = |name: &mut String| {
        Ledger::named(project, name)
            .is_some_and(|old| old.stages.keys().any(|stage| !ledger.stages.contains_key(stage)))
    };
    let taken = ledger.name.take_if(|name| !ledger.is_complete && would_lose(name));
    ledger.store(project, !pipeline.overridden)?;
    if let Some(lock) = lock {
        lock::update(lock, &ledger, pipeline, project, forced)?;
    }
    if let Some(name) = taken {
        bail!("`{name}` still names the earlier run, since this one is incomplete: finish it, or choose another name");
    }
    publish::write(results, project, options.name.as_deref())
}
