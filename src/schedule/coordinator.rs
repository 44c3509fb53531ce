//! Which of the missing tasks this process starts next, and on what.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use foldwise_cache::FileLock;

use super::memory::Memory;
use super::states::States;
use super::worker::{Claimed, Failure, Report};
use crate::plan::{Priority, TaskId};
use crate::results::Miss;
use crate::spec::NodeId;

/// How soon to ask again for what another process holds. The pause grows, since each try may be a call to a file server.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Coordinator<'a> {
    pub states: States<'a>,
    priorities: Vec<Priority>,
    for_pool: BinaryHeap<(Priority, Reverse<TaskId>)>,
    for_accelerator: BTreeMap<NodeId, Vec<TaskId>>,
    /// Claimed by another process, or by a task of this one with the same key.
    set_aside: Vec<TaskId>,
    pause: Duration,
    on_pool: usize,
    leased: Vec<bool>,
    memory: Memory<'a>,
}

impl<'a> Coordinator<'a> {
    pub fn new(states: States<'a>) -> Self {
        Self {
            priorities: states.results.plan.priorities(),
            for_pool: BinaryHeap::new(),
            for_accelerator: BTreeMap::new(),
            set_aside: Vec::new(),
            pause: SHORTEST_PAUSE,
            on_pool: 0,
            leased: vec![false; states.request.accelerators.len()],
            memory: Memory::new(states.results, states.request.memory),
            states,
        }
    }

    pub fn decide_ready(&mut self) {
        while let Some(task) = self.states.ready.pop() {
            self.decide(task);
        }
    }

    pub fn decide(&mut self, task: TaskId) {
        if self.states.decide(task) {
            self.enqueue(task);
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.for_pool.is_empty() || !self.for_accelerator.is_empty()
    }

    /// For the tasks that are left. Every table must be finished or have failed.
    pub fn threads_that_fit(&mut self) -> usize {
        let open = self.states.request.tasks.iter().copied().filter(|&task| self.states.is_open(task));
        self.memory.threads_for(open).clamp(1, self.states.request.jobs)
    }

    fn needs_accelerator(&self, task: TaskId) -> bool {
        !self.leased.is_empty() && self.states.results.uses_accelerator(task)
    }

    fn enqueue(&mut self, task: TaskId) {
        if self.needs_accelerator(task) {
            self.for_accelerator.entry(self.states.results.plan.task(task).node).or_default().push(task);
        } else {
            self.for_pool.push((self.priorities[task], Reverse(task)));
        }
    }

    /// No smaller task overtakes one that waits for memory, which could keep it waiting to the end.
    pub fn next_for_pool(&mut self, threads: usize) -> Option<Claimed> {
        while self.on_pool < threads && self.memory.has_room(self.for_pool.peek()?.1.0) {
            let (_, Reverse(task)) = self.for_pool.pop()?;
            if let Some(claimed) = self.claim(task) {
                self.on_pool += 1;
                return Some(claimed);
            }
        }
        None
    }

    /// The pending tasks of one stage that memory has room for, with a free accelerator's place and lease.
    pub fn next_for_accelerator(&mut self) -> Option<(usize, FileLock, Vec<Claimed>)> {
        let whole = self.for_accelerator.iter().filter(|(stage, _)| self.states.is_whole(**stage));
        let (&stage, tasks) = whole.max_by_key(|(stage, tasks)| (self.priorities[tasks[0]].0, Reverse(**stage)))?;
        if !self.memory.has_room(*tasks.iter().min()?) {
            return None;
        }
        let mut free = self.states.request.accelerators.iter().enumerate().filter(|(place, _)| !self.leased[*place]);
        let (place, lease) =
            free.find_map(|(place, accelerator)| Some((place, accelerator.try_lease().transpose()?)))?;
        let mut tasks = self.for_accelerator.remove(&stage)?;
        tasks.sort_unstable();
        match lease {
            Ok(lease) => {
                let mut claimed = Vec::new();
                for task in tasks {
                    if self.memory.has_room(task) { claimed.extend(self.claim(task)) } else { self.enqueue(task) }
                }
                if !claimed.is_empty() {
                    self.leased[place] = true;
                    return Some((place, lease, claimed));
                }
            }
            Err(error) => {
                let failure = Failure::from(error);
                tasks.into_iter().for_each(|task| self.states.fail_now(task, failure.clone()));
            }
        }
        self.next_for_accelerator()
    }

    /// Nothing if the task turns out to be another's, finished or impossible.
    fn claim(&mut self, task: TaskId) -> Option<Claimed> {
        let ((key, miss), results) = (self.states.missed(task)?, self.states.results);
        match results.cache().try_claim(&key) {
            Err(error) => self.states.fail_now(task, error.into()),
            Ok(None) => self.set_aside.push(task),
            Ok(Some(claim)) if miss != Miss::Forced && results.fetch_anew(task, &key).is_ok() => {
                claim.fulfil();
                self.states.finish_cached(task);
                self.pause = SHORTEST_PAUSE;
            }
            Ok(Some(claim)) => {
                if self.states.preload(task) {
                    self.states.observer.started(&results.plan, task);
                    self.memory.take(task);
                    self.pause = SHORTEST_PAUSE;
                    return Some(Claimed { task, key, claim });
                }
            }
        }
        None
    }

    /// Waits for something to change, and says whether anything still can.
    pub fn wait(&mut self, inbox: &Receiver<Report>) -> bool {
        let is_working = self.on_pool > 0 || self.leased.contains(&true);
        let lacks_lease = !self.for_accelerator.is_empty() && self.leased.contains(&false);
        let first = match (is_working, !self.set_aside.is_empty(), lacks_lease) {
            (false, false, false) => return false,
            (true, false, false) => inbox.recv().ok(),
            (_, lacks_claim, _) => {
                if !is_working {
                    self.states.observer.waiting(if lacks_claim { "tasks that it is computing" } else { "the device" });
                }
                let report = inbox.recv_timeout(self.pause).ok();
                self.pause = LONGEST_PAUSE.min(self.pause.mul_f32(1.2));
                report
            }
        };
        first.into_iter().chain(inbox.try_iter()).for_each(|report| self.receive(report));
        std::mem::take(&mut self.set_aside).into_iter().for_each(|task| self.enqueue(task));
        true
    }

    fn receive(&mut self, report: Report) {
        match report {
            Report::Released(place) => self.leased[place] = false,
            Report::Finished { task, result, device, started, finished } => {
                self.on_pool -= usize::from(!self.needs_accelerator(task));
                self.memory.give_back(task);
                self.states.conclude(task, result, device, [started, finished]);
            }
        }
    }
}
