//! One coordinator hands ready tasks to a pool of threads and to accelerators. It knows no machine learning.
//!
//! Only the coordinator changes a task's state, and it never blocks on a claim or a lease: what another process holds is
//! set aside and tried again.

mod accelerator;
mod coordinator;
mod memory;
mod states;
mod worker;

use std::sync::mpsc;
use std::time::Instant;

pub use accelerator::Accelerator;
use anyhow::{Result, bail};
use coordinator::Coordinator;
use foldwise_api::Device;
use serde::{Deserialize, Serialize};
pub use states::States;
pub(crate) use worker::contain;
use worker::{Report, Worker};

use crate::plan::{Plan, TaskId, Work};
use crate::results::{Miss, Results};

/// Unpruned trees are grown and walked by recursion.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ran,
    Cached,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    /// Why the task ran, failed or was skipped.
    pub reason: String,
    /// Where its result was computed, in this run or an earlier one.
    pub device: String,
    /// Seconds from the run's start.
    pub started: f64,
    pub finished: f64,
    /// The Slurm job that had it.
    pub job: Option<String>,
}

impl Outcome {
    /// On this process's CPU.
    pub(crate) fn new(status: Status, reason: String, [started, finished]: [f64; 2]) -> Self {
        Self { status, reason, device: Device::Cpu.to_string(), started, finished, job: None }
    }
}

/// Is told of a run's progress, on the calling thread.
pub trait Observer {
    fn started(&mut self, _plan: &Plan, _task: TaskId) {}

    fn finished(&mut self, _plan: &Plan, _task: TaskId, _outcome: &Outcome) {}

    /// Nothing can start until another process lets go of this.
    fn waiting(&mut self, _what: &str) {}

    /// News of a cluster's jobs.
    fn note(&mut self, _note: &str) {}
}

impl Observer for () {}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Each input of one of these is finished, or among them.
    pub tasks: &'a [TaskId],
    pub is_forced: &'a dyn Fn(TaskId) -> bool,
    pub explain_miss: &'a dyn Fn(TaskId, Miss) -> String,
    pub jobs: usize,
    /// In bytes. By default, what the machine or the cgroup has.
    pub memory: Option<u64>,
    pub accelerators: &'a [Accelerator],
    pub start: Instant,
}

/// An outcome for each task that was asked for, except those whose input turned out to be damaged. That input has been
/// evicted, so another pass computes it.
pub fn run(results: &Results, request: &Request, observer: &mut dyn Observer) -> Result<Vec<Option<Outcome>>> {
    let mut coordinator = Coordinator::new(States::new(results, request, observer));
    // The tables come first, since their size decides how many threads the rest can have.
    let is_load = |task: &mut TaskId| results.plan.task(*task).work == Work::Load;
    let loads: Vec<TaskId> = coordinator.states.ready.extract_if(.., is_load).collect();
    loads.iter().for_each(|&task| coordinator.decide(task));
    work(&mut coordinator, request.jobs.min(loads.len()), false)?;
    coordinator.decide_ready();
    let threads = coordinator.threads_that_fit();
    work(&mut coordinator, threads, true)?;
    Ok(coordinator.states.take_outcomes())
}

/// Runs what is queued and, if it `goes_on`, all that becomes ready.
fn work(coordinator: &mut Coordinator, threads: usize, goes_on: bool) -> Result<()> {
    if !coordinator.has_queued() {
        return Ok(());
    }
    let pool = start_pool(threads)?;
    let threads = pool.current_num_threads();
    let (reports, inbox) = mpsc::channel();
    let (worker, request) = (Worker { results: coordinator.states.results, reports }, coordinator.states.request);
    std::thread::scope(|devices| {
        pool.in_place_scope(|pool| {
            loop {
                if goes_on {
                    coordinator.decide_ready();
                }
                // Accelerators first, so that the pool cannot keep them idle by taking all the memory.
                while let Some((place, lease, batch)) = coordinator.next_for_accelerator() {
                    let (worker, device) = (worker.clone(), request.accelerators[place].device);
                    devices.spawn(move || {
                        worker.run_batch(batch, device);
                        drop(lease);
                        worker.reports.send(Report::Released(place)).ok();
                    });
                }
                while let Some(claimed) = coordinator.next_for_pool(threads) {
                    let worker = worker.clone();
                    pool.spawn(move |_| worker.run(claimed, Device::Cpu));
                }
                let has_ready = goes_on && !coordinator.states.ready.is_empty();
                if !has_ready && !coordinator.wait(&inbox) {
                    break;
                }
            }
        });
    });
    Ok(())
}

/// With fewer threads if need be: a login node has many cores, and often little room for their stacks.
fn start_pool(threads: usize) -> Result<rayon::ThreadPool> {
    let mut started = Vec::new();
    let spawn = |thread: rayon::ThreadBuilder| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| thread.run()).map(|it| started.push(it))
    };
    match rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(spawn).build() {
        Ok(pool) => Ok(pool),
        Err(error) if threads == 1 => bail!("cannot start a thread ({error}): raise `ulimit -v` or `ulimit -u`"),
        Err(_) => {
            // Half, so that the heap has room too.
            let fewer = (started.len() / 2).max(1);
            started.into_iter().for_each(|thread| _ = thread.join());
            start_pool(fewer)
        }
    }
}
