//! How far each task has come, and what one's end means for the others. Where tasks run is not decided here.

use std::time::Instant;

use anyhow::ensure;
use foldwise_api::{Device, Digest};

use super::worker::{Failure, contain};
use super::{Observer, Outcome, Request, Status};
use crate::plan::TaskId;
use crate::results::{Miss, Results};
use crate::spec::NodeId;

enum State {
    /// Not asked for, or left to another pass.
    Unwanted,
    /// With the number of inputs that are not finished.
    Waiting(usize),
    /// Queued or running.
    Missed(Digest, Miss),
    Done(Outcome),
}

pub struct States<'a> {
    pub results: &'a Results<'a>,
    pub request: &'a Request<'a>,
    pub observer: &'a mut dyn Observer,
    /// Their inputs are finished, and the cache has yet to be asked.
    pub ready: Vec<TaskId>,
    states: Vec<State>,
}

impl<'a> States<'a> {
    pub fn new(results: &'a Results, request: &'a Request, observer: &'a mut dyn Observer) -> Self {
        let plan = &results.plan;
        let mut states: Vec<State> = (0..plan.len()).map(|_| State::Unwanted).collect();
        request.tasks.iter().for_each(|&task| states[task] = State::Waiting(0));
        for &task in request.tasks {
            let wanted = plan.inputs(task).filter(|&input| !matches!(states[input], State::Unwanted));
            states[task] = State::Waiting(wanted.count());
        }
        let ready = (0..plan.len()).rev().filter(|&task| matches!(states[task], State::Waiting(0))).collect();
        Self { results, request, observer, ready, states }
    }

    pub fn take_outcomes(&mut self) -> Vec<Option<Outcome>> {
        let outcome = |state| if let State::Done(outcome) = state { Some(outcome) } else { None };
        self.states.drain(..).map(outcome).collect()
    }

    fn is_waiting(&self, task: TaskId) -> bool {
        matches!(self.states[task], State::Waiting(_))
    }

    /// Whether it was asked for and has yet to end.
    pub fn is_open(&self, task: TaskId) -> bool {
        matches!(self.states.get(task), Some(State::Waiting(_) | State::Missed(..)))
    }

    /// Whether it is open, and its inputs are finished.
    pub fn has_inputs(&self, task: TaskId) -> bool {
        matches!(self.states[task], State::Waiting(0) | State::Missed(..))
    }

    /// Whether the stage's tasks for an accelerator are all there, so that they can go as one batch. A search's later
    /// tasks wait for its earlier ones, so it goes as it comes.
    pub fn is_whole(&self, stage: NodeId) -> bool {
        let (plan, is_late) = (&self.results.plan, |task| self.is_waiting(task) && self.results.uses_accelerator(task));
        !plan.pipeline.nodes[stage].trials.is_empty() || !plan.tasks_of(stage).any(is_late)
    }

    /// Asks the cache again, once the task's inputs are finished.
    pub fn reconsider(&mut self, task: TaskId) {
        self.ready.extend(self.has_inputs(task).then_some(task));
    }

    pub fn missed(&self, task: TaskId) -> Option<(Digest, Miss)> {
        if let State::Missed(key, miss) = self.states[task] { Some((key, miss)) } else { None }
    }

    /// Asks the cache about a ready task, and says whether it has to be computed.
    pub fn decide(&mut self, task: TaskId) -> bool {
        match contain(|| self.results.key(task, true)) {
            Err(failure) => self.fail_now(task, failure),
            Ok(key) if (self.request.is_forced)(task) => self.states[task] = State::Missed(key, Miss::Forced),
            Ok(key) => match self.results.fetch(task, &key) {
                Ok(()) => self.finish_cached(task),
                Err(miss) => self.states[task] = State::Missed(key, miss),
            },
        }
        self.missed(task).is_some()
    }

    /// False if the task has ended, since what it needs cannot be read.
    pub fn preload(&mut self, task: TaskId) -> bool {
        let preloaded = contain(|| self.results.preload(task));
        preloaded.map_err(|failure| self.fail_now(task, failure)).is_ok()
    }

    /// Ends a task as another process says it ended, if the cache bears that out. `key` is the one that it used.
    pub fn adopt(&mut self, task: TaskId, mut outcome: Outcome, key: Option<Digest>) {
        let Some(key) = key else { return self.settle(task, Some(outcome)) };
        let own_key = contain(|| {
            ensure!(self.results.key(task, false)? == key, "its job computed something else, which is a bug");
            Ok(())
        });
        if let Err(failure) = own_key {
            return self.fail_now(task, failure);
        }
        self.results.cache().remote().inspect(|remote| remote.withdraw(&key));
        if self.results.fetch_anew(task, &key).is_err() {
            return self.settle(task, None);
        }
        if outcome.status == Status::Ran {
            let unasked = if (self.request.is_forced)(task) { Miss::Forced } else { Miss::Absent };
            outcome.reason = (self.request.explain_miss)(task, self.missed(task).map_or(unasked, |(_, miss)| miss));
        }
        self.settle(task, Some(outcome));
    }

    pub fn finish_cached(&mut self, task: TaskId) {
        let device = self.results.facts(task).device.clone();
        let outcome = self.outcome(Status::Cached, "its result is in the cache".into(), device, [Instant::now(); 2]);
        self.settle(task, Some(outcome));
    }

    pub fn fail_now(&mut self, task: TaskId, failure: Failure) {
        self.conclude(task, Err(failure), Device::Cpu, [Instant::now(); 2]);
    }

    /// Ends a task that this process tried to compute.
    pub fn conclude(&mut self, task: TaskId, result: Result<(), Failure>, device: Device, times: [Instant; 2]) {
        let ending = match result {
            Ok(()) => self.missed(task).map(|(_, miss)| (Status::Ran, (self.request.explain_miss)(task, miss))),
            Err(failure) => (!failure.met_damage).then_some((Status::Failed, failure.message)),
        };
        self.settle(task, ending.map(|(status, reason)| self.outcome(status, reason, device.to_string(), times)));
    }

    fn outcome(&self, status: Status, reason: String, device: String, times: [Instant; 2]) -> Outcome {
        Outcome { device, ..Outcome::new(status, reason, times.map(|time| (time - self.request.start).as_secs_f64())) }
    }

    /// A failure skips all that depends on the task. With no outcome, all that is left to another pass.
    pub fn settle(&mut self, task: TaskId, outcome: Option<Outcome>) {
        let plan = &self.results.plan;
        if outcome.as_ref().is_some_and(|outcome| matches!(outcome.status, Status::Ran | Status::Cached)) {
            self.set(task, outcome);
            for dependent in plan.dependents(task) {
                if let State::Waiting(unfinished) = &mut self.states[dependent] {
                    *unfinished -= 1;
                    self.ready.extend((*unfinished == 0).then_some(dependent));
                }
            }
            return;
        }
        let skip = |failed: &Outcome| {
            Outcome::new(Status::Skipped, format!("{} failed", plan.describe(task)), [failed.finished; 2])
        };
        let skipped = outcome.as_ref().map(skip);
        self.set(task, outcome);
        let mut stopped: Vec<TaskId> = plan.dependents(task).collect();
        while let Some(dependent) = stopped.pop() {
            if self.is_waiting(dependent) {
                self.set(dependent, skipped.clone());
                stopped.extend(plan.dependents(dependent));
            }
        }
    }

    fn set(&mut self, task: TaskId, outcome: Option<Outcome>) {
        outcome.iter().for_each(|outcome| self.observer.finished(&self.results.plan, task, outcome));
        self.states[task] = outcome.map_or(State::Unwanted, State::Done);
    }
}
