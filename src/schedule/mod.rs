//! One coordinator hands ready tasks to a pool of threads and to accelerators. It knows no machine learning.
//!
//! Only the coordinator changes a task's state, and it never blocks on a claim or a lease: what another process holds is
//! set aside and tried again.

mod accelerator;
mod worker;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

pub use accelerator::Accelerator;
use anyhow::Result;
use foldwise_api::{Device, Digest};
use foldwise_cache::FileLock;
use serde::Serialize;
pub(crate) use worker::contain;
use worker::{Claimed, Failure, Report, Worker};

use crate::plan::{Plan, Priority, TaskId};
use crate::results::{Miss, Results};
use crate::spec::NodeId;

/// How often to ask again for what another process holds.
const POLL: Duration = Duration::from_millis(10);
/// Unpruned trees are grown and walked by recursion.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ran,
    Cached,
    Failed,
    Skipped,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    /// Why the task ran, failed or was skipped.
    pub reason: String,
    /// Where its result was computed, in this run or an earlier one.
    pub device: String,
    /// Seconds from the run's start.
    pub started: f64,
    pub finished: f64,
}

/// Is told of a run's progress, on the calling thread.
pub trait Observer {
    fn started(&mut self, _plan: &Plan, _task: TaskId) {}

    fn finished(&mut self, _plan: &Plan, _task: TaskId, _outcome: &Outcome) {}

    /// Nothing can start until another process lets go of this.
    fn waiting(&mut self, _what: &str) {}
}

impl Observer for () {}

pub struct Request<'a> {
    /// Closed under parents.
    pub stages: &'a [NodeId],
    pub is_forced: &'a dyn Fn(TaskId) -> bool,
    pub explain_miss: &'a dyn Fn(TaskId, Miss) -> String,
    pub jobs: usize,
    pub accelerators: &'a [Accelerator],
    pub start: Instant,
}

/// An outcome for each task that was asked for, except those whose input turned out to be damaged. That input has been
/// evicted, so another pass computes it.
pub fn run(results: &Results, request: &Request, observer: &mut dyn Observer) -> Result<Vec<Option<Outcome>>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(request.jobs).stack_size(STACK_BYTES).build()?;
    let (reports, inbox) = mpsc::channel();
    let worker = Worker { results, reports };
    let mut coordinator = Coordinator::new(results, request, observer);
    std::thread::scope(|threads| {
        pool.in_place_scope(|pool| {
            loop {
                coordinator.decide_ready();
                while let Some(claimed) = coordinator.next_for_pool() {
                    let worker = worker.clone();
                    pool.spawn(move |_| worker.run(claimed, Device::Cpu));
                }
                while let Some((place, lease, batch)) = coordinator.next_for_accelerator() {
                    let (worker, device) = (worker.clone(), request.accelerators[place].device);
                    threads.spawn(move || {
                        worker.run_batch(batch, device);
                        drop(lease);
                        worker.reports.send(Report::Released(place)).ok();
                    });
                }
                if coordinator.ready.is_empty() && !coordinator.wait(&inbox) {
                    break;
                }
            }
        });
    });
    let outcome = |state| if let State::Done(outcome) = state { Some(outcome) } else { None };
    Ok(coordinator.states.into_iter().map(outcome).collect())
}

enum State {
    /// Not asked for, or left to another pass.
    Unwanted,
    /// With the number of inputs that are not finished.
    Waiting(usize),
    /// Queued or running.
    Missed(Digest, Miss),
    Done(Outcome),
}

struct Coordinator<'a> {
    results: &'a Results<'a>,
    request: &'a Request<'a>,
    observer: &'a mut dyn Observer,
    states: Vec<State>,
    priorities: Vec<Priority>,
    /// Their inputs are finished, and the cache has yet to be asked.
    ready: Vec<TaskId>,
    for_pool: BinaryHeap<(Priority, Reverse<TaskId>)>,
    for_accelerator: BTreeMap<NodeId, Vec<TaskId>>,
    /// Claimed by another process, or by a task of this one with the same key.
    set_aside: Vec<TaskId>,
    on_pool: usize,
    leased: Vec<bool>,
}

impl<'a> Coordinator<'a> {
    fn new(results: &'a Results, request: &'a Request, observer: &'a mut dyn Observer) -> Self {
        let plan = &results.plan;
        let mut states: Vec<State> = (0..plan.len()).map(|_| State::Unwanted).collect();
        for task in request.stages.iter().flat_map(|&stage| plan.tasks_of(stage)) {
            states[task] = State::Waiting(plan.inputs(task).count());
        }
        Self {
            ready: (0..plan.len()).rev().filter(|&task| matches!(states[task], State::Waiting(0))).collect(),
            results,
            request,
            observer,
            states,
            priorities: plan.priorities(),
            for_pool: BinaryHeap::new(),
            for_accelerator: BTreeMap::new(),
            set_aside: Vec::new(),
            on_pool: 0,
            leased: vec![false; request.accelerators.len()],
        }
    }

    fn decide_ready(&mut self) {
        while let Some(task) = self.ready.pop() {
            match contain(|| self.results.key(task, true)) {
                Err(failure) => self.fail_now(task, failure),
                Ok(key) => {
                    let fetched =
                        if (self.request.is_forced)(task) { Err(Miss::Forced) } else { self.results.fetch(task, &key) };
                    match fetched {
                        Ok(()) => self.finish_cached(task),
                        Err(miss) => {
                            self.states[task] = State::Missed(key, miss);
                            self.enqueue(task);
                        }
                    }
                }
            }
        }
    }

    fn needs_accelerator(&self, task: TaskId) -> bool {
        !self.leased.is_empty() && self.results.uses_accelerator(task)
    }

    fn enqueue(&mut self, task: TaskId) {
        if self.needs_accelerator(task) {
            self.for_accelerator.entry(self.results.plan.task(task).node).or_default().push(task);
        } else {
            self.for_pool.push((self.priorities[task], Reverse(task)));
        }
    }

    fn next_for_pool(&mut self) -> Option<Claimed> {
        while self.on_pool < self.request.jobs {
            let (_, Reverse(task)) = self.for_pool.pop()?;
            if let Some(claimed) = self.claim(task) {
                self.on_pool += 1;
                return Some(claimed);
            }
        }
        None
    }

    /// All the pending folds of one stage, with a free accelerator's place and lease.
    fn next_for_accelerator(&mut self) -> Option<(usize, FileLock, Vec<Claimed>)> {
        let plan = &self.results.plan;
        // Only a model's folds gain from one batch, and a search's later tasks wait for its earlier ones.
        let is_late = |task: TaskId| {
            matches!(self.states[task], State::Waiting(_))
                && self.needs_accelerator(task)
                && plan.pipeline.nodes[plan.task(task).node].trials.is_empty()
        };
        let whole = self.for_accelerator.iter().filter(|(stage, _)| !plan.tasks_of(**stage).any(is_late));
        let (&stage, _) = whole.max_by_key(|(stage, tasks)| (self.priorities[tasks[0]].0, Reverse(**stage)))?;
        let mut free = self.request.accelerators.iter().enumerate().filter(|(place, _)| !self.leased[*place]);
        let (place, lease) =
            free.find_map(|(place, accelerator)| Some((place, accelerator.try_lease().transpose()?)))?;
        let mut tasks = self.for_accelerator.remove(&stage)?;
        tasks.sort_unstable();
        match lease {
            Ok(lease) => {
                let batch: Vec<_> = tasks.into_iter().filter_map(|task| self.claim(task)).collect();
                if !batch.is_empty() {
                    self.leased[place] = true;
                    return Some((place, lease, batch));
                }
            }
            Err(error) => {
                let failure = Failure::from(error);
                tasks.into_iter().for_each(|task| self.fail_now(task, failure.clone()));
            }
        }
        self.next_for_accelerator()
    }

    /// Nothing if the task turns out to be another's, finished or impossible.
    fn claim(&mut self, task: TaskId) -> Option<Claimed> {
        let State::Missed(key, miss) = self.states[task] else { return None };
        match self.results.cache().try_claim(&key) {
            Err(error) => self.fail_now(task, error.into()),
            Ok(None) => self.set_aside.push(task),
            Ok(Some(claim)) if miss != Miss::Forced && self.results.fetch(task, &key).is_ok() => {
                claim.fulfil();
                self.finish_cached(task);
            }
            Ok(Some(claim)) => match contain(|| self.results.preload(task)) {
                Err(failure) => self.fail_now(task, failure),
                Ok(()) => {
                    self.observer.started(&self.results.plan, task);
                    return Some(Claimed { task, key, claim });
                }
            },
        }
        None
    }

    /// Waits for something to change, and says whether anything still can.
    fn wait(&mut self, inbox: &Receiver<Report>) -> bool {
        let is_working = self.on_pool > 0 || self.leased.contains(&true);
        let lacks_lease = !self.for_accelerator.is_empty() && self.leased.contains(&false);
        let first = match (is_working, !self.set_aside.is_empty(), lacks_lease) {
            (false, false, false) => return false,
            (true, false, false) => inbox.recv().ok(),
            (_, lacks_claim, _) => {
                if !is_working {
                    self.observer.waiting(if lacks_claim { "tasks that it is computing" } else { "the device" });
                }
                inbox.recv_timeout(POLL).ok()
            }
        };
        first.into_iter().chain(inbox.try_iter()).for_each(|report| self.receive(report));
        std::mem::take(&mut self.set_aside).into_iter().for_each(|task| self.enqueue(task));
        true
    }

    fn receive(&mut self, report: Report) {
        let (task, result, device, times) = match report {
            Report::Released(place) => return self.leased[place] = false,
            Report::Finished { task, result, device, started, finished } => (task, result, device, [started, finished]),
        };
        self.on_pool -= usize::from(!self.needs_accelerator(task));
        match (result, &self.states[task]) {
            (Ok(()), &State::Missed(_, miss)) => {
                self.finish(task, Status::Ran, (self.request.explain_miss)(task, miss), device.to_string(), times);
            }
            (Err(failure), _) => self.fail(task, failure, device, times),
            (Ok(()), _) => {}
        }
    }

    fn finish_cached(&mut self, task: TaskId) {
        let device = self.results.facts(task).device.clone();
        self.finish(task, Status::Cached, "its result is in the cache".into(), device, [Instant::now(); 2]);
    }

    fn fail_now(&mut self, task: TaskId, failure: Failure) {
        self.fail(task, failure, Device::Cpu, [Instant::now(); 2]);
    }

    /// Fails a task and skips all that depends on it.
    fn fail(&mut self, task: TaskId, failure: Failure, device: Device, times: [Instant; 2]) {
        let plan = &self.results.plan;
        let mut stopped = vec![(task, Status::Failed)];
        while let Some((current, status)) = stopped.pop() {
            if status == Status::Skipped && !matches!(self.states[current], State::Waiting(_)) {
                continue;
            }
            match status {
                _ if failure.met_damage => self.states[current] = State::Unwanted,
                Status::Failed => self.finish(task, status, failure.message.clone(), device.to_string(), times),
                _ => self.finish(
                    current,
                    status,
                    format!("{} failed", plan.describe(task)),
                    Device::Cpu.to_string(),
                    [times[1]; 2],
                ),
            }
            stopped.extend(plan.dependents(current).map(|dependent| (dependent, Status::Skipped)));
        }
    }

    fn finish(&mut self, task: TaskId, status: Status, reason: String, device: String, times: [Instant; 2]) {
        let [started, finished] = times.map(|time| (time - self.request.start).as_secs_f64());
        let outcome = Outcome { status, reason, device, started, finished };
        self.observer.finished(&self.results.plan, task, &outcome);
        self.states[task] = State::Done(outcome);
        for dependent in self.results.plan.dependents(task).filter(|_| matches!(status, Status::Ran | Status::Cached)) {
            if let State::Waiting(unfinished) = &mut self.states[dependent] {
                *unfinished -= 1;
                self.ready.extend((*unfinished == 0).then_some(dependent));
            }
        }
    }
}
