//! Sends tasks out as their inputs finish.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use foldwise_api::{Device, Stage};

use super::bundles::{Bundle, Candidate, Packer};
use super::commands::{self, Array};
use super::folder::Folder;
use super::{Cluster, Order};
use crate::estimate::Estimates;
use crate::plan::{Priority, Task, TaskId, Work};
use crate::schedule::{self, Request, States};

mod watch;

/// Looks and submissions come a tenth of the run's age apart, within these seconds.
const BETWEEN_REPORTS: [f64; 2] = [0.05, 5.0];
const BETWEEN_SUBMISSIONS: [f64; 2] = [1.0, 60.0];
const BETWEEN_QUEUES: [f64; 2] = [2.0, 60.0];

pub struct Submitter<'a> {
    pub states: States<'a>,
    cluster: &'a Cluster,
    estimates: Estimates<'a>,
    priorities: Vec<Priority>,
    /// Not in the cache, with their inputs finished and no job.
    missing: HashSet<TaskId>,
    /// Those that `jobs` have.
    away: HashSet<TaskId>,
    jobs: Vec<Job>,
    /// How many jobs were lost with each task.
    losses: HashMap<TaskId, u32>,
    array_limit: Option<usize>,
    arrays: usize,
    last_submission: Instant,
    /// Slurm refused more jobs, which it may take once one has ended.
    is_full: bool,
    watch: watch::Watch,
}

struct Job {
    id: String,
    order: PathBuf,
    tasks: Vec<TaskId>,
    /// Of its report.
    bytes_read: u64,
    started: HashSet<TaskId>,
    has_progressed: bool,
    has_failure: bool,
}

impl<'a> Submitter<'a> {
    pub fn new(cluster: &'a Cluster, states: States<'a>) -> Self {
        Self {
            cluster,
            estimates: Estimates::new(states.results),
            priorities: states.results.plan.priorities(),
            missing: HashSet::new(),
            away: HashSet::new(),
            jobs: Vec::new(),
            losses: HashMap::new(),
            array_limit: None,
            arrays: 0,
            last_submission: Instant::now(),
            is_full: false,
            watch: watch::Watch::new(),
            states,
        }
    }

    pub fn run(&mut self) -> Result<()> {
        loop {
            self.decide_ready()?;
            if self.jobs.is_empty() && self.missing.is_empty() {
                return Ok(());
            }
            // Waiting a little gathers the tasks of many jobs' ends into one array.
            let is_due = !self.is_full && self.last_submission.elapsed() >= self.pause(BETWEEN_SUBMISSIONS);
            if !self.missing.is_empty() && (self.jobs.is_empty() || is_due) {
                self.submit()?;
            }
            std::thread::sleep(self.pause(BETWEEN_REPORTS));
            self.watch()?;
        }
    }

    fn pause(&self, [shortest, longest]: [f64; 2]) -> Duration {
        Duration::from_secs_f64((self.now() / 10.0).clamp(shortest, longest))
    }

    fn now(&self) -> f64 {
        self.states.request.start.elapsed().as_secs_f64()
    }

    /// A node may have no way to download a table, and the summaries are too short to queue for.
    fn stays_here(&self, task: TaskId) -> bool {
        matches!(self.states.results.plan.task(task).work, Work::Load | Work::Split { .. } | Work::Gather)
    }

    fn decide_ready(&mut self) -> Result<()> {
        while !self.states.ready.is_empty() {
            let (here, others): (Vec<_>, Vec<_>) =
                std::mem::take(&mut self.states.ready).into_iter().partition(|&task| self.stays_here(task));
            for task in others {
                if self.states.is_open(task) && !self.away.contains(&task) && self.states.decide(task) {
                    self.missing.insert(task);
                }
            }
            if !here.is_empty() {
                let request = Request { tasks: &here, ..*self.states.request };
                let mut outcomes = schedule::run(self.states.results, &request, &mut ())?;
                here.iter().for_each(|&task| self.states.settle(task, outcomes[task].take()));
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        let mut bundles = self.bundles();
        if bundles.is_empty() {
            return Ok(());
        }
        let limit = *self.array_limit.insert(self.array_limit.map_or_else(commands::array_limit, Ok)?);
        let mut in_use = self.cluster.unless_cancelled()?;
        let folder = in_use.folder.take().map_or_else(|| Folder::create(self.states.results.cache()), Ok)?;
        let folder = in_use.folder.insert(folder);
        bundles.sort_by_key(|bundle| !bundle.is_for_gpu);
        let mut refusals = Vec::new();
        for alike in bundles.chunk_by(|one, other| one.is_for_gpu == other.is_for_gpu) {
            for array in alike.chunks(limit.max(1)) {
                if let Err(refusal) = self.submit_array(array, folder, limit > 0) {
                    refusals.push((array, format!("{refusal:#}")));
                    break;
                }
            }
        }
        self.last_submission = Instant::now();
        for (array, refusal) in refusals {
            self.watch.may_have_strays = true;
            if self.jobs.is_empty() {
                let hint = if array[0].is_for_gpu { " (for a GPU: see --gpu-partition, --gres, --device)" } else { "" };
                anyhow::bail!("{refusal}{hint}");
            }
            self.is_full = true;
            self.note_once(format!("{refusal}; trying again when a job ends"));
        }
        Ok(())
    }

    fn bundles(&mut self) -> Vec<Bundle> {
        let (results, settings) = (self.states.results, &self.cluster.settings);
        let room = settings.most_jobs.get().saturating_sub(self.jobs.len());
        if room == 0 {
            return Vec::new();
        }
        self.missing.retain(|&task| self.states.preload(task));
        let mut candidates = HashMap::new();
        for &task in self.states.request.tasks {
            if self.states.is_open(task) && !self.stays_here(task) && !self.away.contains(&task) {
                let Task { node, work } = results.plan.task(task);
                let is_for_gpu = !self.states.request.accelerators.is_empty() && results.uses_accelerator(task);
                let fits_a_model =
                    matches!((work, &results.plan.pipeline.nodes[node].stage), (Work::Fit(_), Stage::Model(_)));
                let (seconds, is_suspect) = (self.estimates.seconds(task), self.losses.contains_key(&task));
                candidates.insert(
                    task,
                    Candidate { seconds, is_for_gpu, is_stacked: is_for_gpu && fits_a_model, is_suspect },
                );
            }
        }
        let is_early =
            |task: TaskId| candidates[&task].is_stacked && !self.states.is_whole(results.plan.task(task).node);
        let mut ready: Vec<TaskId> = self.missing.iter().copied().filter(|&task| !is_early(task)).collect();
        ready.sort_by_key(|&task| (Reverse(self.priorities[task]), task));
        let packer = Packer {
            plan: &results.plan,
            candidates: &candidates,
            is_finished: &|task| results.record(task).is_some(),
            seconds: settings.bundle.as_secs_f64() * self.states.request.jobs as f64,
        };
        packer.pack(&ready, room)
    }

    fn submit_array(&mut self, bundles: &[Bundle], folder: &Folder, has_arrays: bool) -> Result<()> {
        self.arrays += 1;
        let (Request { jobs: cpus, memory, .. }, is_for_gpu) = (*self.states.request, bundles[0].is_for_gpu);
        let array = Array { number: self.arrays, size: bundles.len(), is_for_gpu, cpus, memory };
        for (index, bundle) in bundles.iter().enumerate() {
            self.order(bundle)?.write(&folder.order(array.number, index))?;
        }
        let ids = commands::submit(&array, &self.cluster.settings, folder, has_arrays)?;
        let tasks = bundles.iter().flat_map(|bundle| &bundle.tasks);
        let [jobs, count] =
            [(array.size, "job"), (tasks.clone().count(), "task")].map(|(n, it)| foldwise_api::counted(n, it));
        let (first, gpu) = (ids[0].split('_').next().unwrap_or_default(), if is_for_gpu { " on a GPU" } else { "" });
        self.states.observer.note(&format!("Slurm: submitted {first}, {jobs} for {count}{gpu}"));
        for task in tasks {
            self.missing.remove(task);
            self.away.insert(*task);
        }
        self.jobs.extend(ids.into_iter().zip(bundles).enumerate().map(|(index, (id, bundle))| Job {
            id,
            order: folder.order(array.number, index),
            tasks: bundle.tasks.clone(),
            bytes_read: 0,
            started: HashSet::new(),
            has_progressed: false,
            has_failure: false,
        }));
        Ok(())
    }

    fn order(&self, bundle: &Bundle) -> Result<Order> {
        let (results, request) = (self.states.results, self.states.request);
        let (mut above, mut unvisited) = (BTreeSet::new(), bundle.tasks.clone());
        while let Some(task) = unvisited.pop() {
            unvisited.extend(results.plan.inputs(task).filter(|&input| above.insert(input)));
        }
        // Jobs ask no remote. One that lacks a table says so, and the next pass fetches or computes it.
        let borrowed = above.iter().filter_map(|&task| results.record(task)).filter(|record| record.is_borrowed);
        results.cache().fetch(borrowed.flat_map(|record| &record.tables).filter(|table| !table.is_left_out)).ok();
        let gpu = request.accelerators.first().filter(|_| bundle.is_for_gpu);
        Ok(Order {
            directory: std::env::current_dir()?,
            cache: results.cache().root().to_owned(),
            pipeline: results.plan.pipeline.snapshot.clone(),
            run_start: SystemTime::now() - request.start.elapsed(),
            cpus: request.jobs,
            memory: request.memory,
            device: gpu.map(|gpu| if gpu.device == Device::TorchCpu { gpu.device.to_string() } else { "cuda".into() }),
            tasks: bundle.tasks.clone(),
            forced: bundle.tasks.iter().copied().filter(|&task| (request.is_forced)(task)).collect(),
            inputs: above.into_iter().filter_map(|task| Some((task, results.record(task)?.key))).collect(),
        })
    }
}

impl Drop for Submitter<'_> {
    /// No job outlives a pass that ends with an error or a panic.
    fn drop(&mut self) {
        let folder = self.cluster.lock().folder.take();
        if let Some(folder) = folder.filter(|_| !self.jobs.is_empty() || self.watch.may_have_strays)
            && let Err(error) = commands::cancel(folder.name())
        {
            self.states.observer.note(&format!("warning: {error:#}"));
        }
    }
}
