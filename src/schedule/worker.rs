//! What happens on a pool thread or a device's thread. Workers only compute, and report to the coordinator.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::{Result, anyhow};
use foldwise_api::{Device, Digest, Stage};
use foldwise_cache::{Claim, Damaged};

use crate::plan::{Task, TaskId};
use crate::results::Results;

/// A task that this process alone is to compute.
pub struct Claimed {
    pub task: TaskId,
    pub key: Digest,
    pub claim: Claim,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    /// Whether an input was found damaged, so that trying again will help.
    pub met_damage: bool,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { message: format!("{error:#}"), met_damage: error.chain().any(|cause| cause.is::<Damaged>()) }
    }
}

pub enum Report {
    Finished {
        task: TaskId,
        result: Result<(), Failure>,
        device: Device,
        started: Instant,
        finished: Instant,
    },
    /// The accelerator at this place in the list is free again.
    Released(usize),
}

#[derive(Clone)]
pub struct Worker<'a> {
    pub results: &'a Results<'a>,
    pub reports: Sender<Report>,
}

impl Worker<'_> {
    pub fn run(&self, claimed: Claimed, device: Device) {
        let started = Instant::now();
        let result = self
            .span(claimed.task, device)
            .in_scope(|| contain(|| self.results.execute(claimed.task, claimed.key, device)));
        self.report(claimed, result, device, started);
    }

    /// Tasks of one stage, under one lease.
    pub fn run_batch(&self, batch: Vec<Claimed>, device: Device) {
        let plan = &self.results.plan;
        let is_model = |&task: &TaskId| matches!(plan.pipeline.nodes[plan.task(task).node].stage, Stage::Model(_));
        let Some(first) = batch.first().map(|it| it.task).filter(is_model) else {
            return batch.into_iter().for_each(|claimed| self.run(claimed, device));
        };
        let started = Instant::now();
        let tasks: Vec<_> = batch.iter().map(|claimed| (claimed.task, claimed.key)).collect();
        let results = match self.span(first, device).in_scope(|| contain(|| self.results.fit_together(&tasks, device)))
        {
            Ok(results) => results.into_iter().map(|result| result.map_err(Failure::from)).collect(),
            Err(failure) => vec![Err(failure); tasks.len()],
        };
        batch.into_iter().zip(results).for_each(|(claimed, result)| self.report(claimed, result, device, started));
    }

    fn span(&self, task: TaskId, device: Device) -> tracing::Span {
        let Task { node, work } = self.results.plan.task(task);
        let ((repeat, fold), stage) = (work.repeat_and_fold(), &self.results.plan.pipeline.nodes[node].name);
        tracing::info_span!("task", stage, phase = work.phase(), repeat, fold, %device)
    }

    fn report(
        &self,
        Claimed { task, claim, .. }: Claimed,
        result: Result<(), Failure>,
        device: Device,
        started: Instant,
    ) {
        if result.is_ok() {
            claim.fulfil()
        } else {
            drop(claim)
        }
        self.reports.send(Report::Finished { task, result, device, started, finished: Instant::now() }).ok();
    }
}

/// Turns a panic into a failure of one task.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("the stage panicked, which is a bug: {}", message.unwrap_or("it gave no message")))
    });
    Ok(result?)
}
