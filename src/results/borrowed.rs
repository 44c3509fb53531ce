//! Results that came from a remote, which may lack their tables.
//!
//! What was left out of the remote is computed again: at once if the run is sure to need it, and for a model or an
//! explanation only when something reads it.

use anyhow::Result;
use foldwise_api::{Artifact, Digest, Stage};
use foldwise_cache::{Lookup, Record};

use super::{Facts, Forecast, Miss, Results};
use crate::plan::{Task, TaskId, Work};

impl Results<'_> {
    /// Whether a borrowed record can stand as the task's result.
    pub(super) fn accept(&self, task: TaskId, record: &Record<Facts>) -> Result<(), Miss> {
        if !self.suits(task, &record.facts) {
            self.cache.remote().inspect(|remote| remote.refuse("a record that does not suit its task"));
            return Err(Miss::Damaged);
        }
        let stage = self.plan.task(task).node;
        let is_taken = || self.plan.pipeline.nodes.iter().any(|node| node.parents.contains(&stage));
        let can_wait = || match self.node(stage).stage {
            Stage::Explain(_) => !is_taken(),
            _ => self.node(stage).is_model(),
        };
        let lacks_table = record.tables.iter().any(|table| table.is_left_out && !self.cache.has_table(table));
        if lacks_table && !can_wait() { Err(Miss::LeftOut) } else { Ok(()) }
    }

    /// Whether the facts have all that the engine takes for granted of such a task.
    pub(super) fn suits(&self, task: TaskId, facts: &Facts) -> bool {
        let Task { node, work } = self.plan.task(task);
        match work {
            Work::Load => facts.data.as_ref().is_some_and(|it| it.positive.is_none_or(|p| p < it.class_counts.len())),
            Work::Split { .. } => facts.folds.len() == self.node(node).repeats_and_folds().1,
            Work::Fit(_) => facts.passes.is_some() == self.node(node).passes_rows(),
            Work::Predict(_) => !facts.metrics.is_empty(),
            _ => true,
        }
    }

    /// A task that only lacks tables will come out as its record says, so a forecast can go on below it. A report is
    /// nothing without its files.
    pub(super) fn foresee(&self, task: TaskId, key: &Digest, miss: Miss) -> Forecast {
        if matches!(miss, Miss::LeftOut | Miss::Unfetchable)
            && let Lookup::Hit(record) | Lookup::Unfetchable(record) = self.cache.lookup(key)
            && self.suits(task, &record.facts)
            && record.table("files").is_none()
        {
            self.finish(task, record);
        }
        Forecast::Runs(miss)
    }

    /// Stores a result. Preprocessing that is fitted again keeps the borrowed record's digests, so that a last digit
    /// which this machine rounds otherwise does not train every model below it again.
    pub(super) fn put(&self, task: TaskId, key: Digest, artifact: &Artifact, facts: Facts) -> Result<Record<Facts>> {
        let is_transform = matches!(self.node(self.plan.task(task).node).stage, Stage::Transform(_));
        let before = is_transform.then(|| self.cache.lookup::<Facts>(&key));
        let mut record = self.cache.put(key, artifact, facts)?;
        if let Some(Lookup::Hit(borrowed) | Lookup::Unfetchable(borrowed)) = before
            && borrowed.is_borrowed
            && self.suits(task, &borrowed.facts)
            && (borrowed.digest(), borrowed.facts.passes) != (record.digest(), record.facts.passes)
        {
            (record.stands_for, record.facts) =
                (Some(borrowed.digest()), Facts { parts: Vec::new(), ..borrowed.facts });
            self.cache.put_record(&record)?;
        }
        Ok(record)
    }

    /// Fetches at once the many tables that a gathering task would otherwise wait for one by one.
    pub(super) fn fetch_gathered(&self, task: TaskId) -> Result<()> {
        let (plan, stage) = (&self.plan, self.plan.task(task).node);
        let tasks: Vec<TaskId> = match self.node(stage).stage {
            Stage::Explain(_) => plan.inputs(task).collect(),
            _ => Vec::from_iter(
                self.node(stage)
                    .models
                    .iter()
                    .flat_map(|&it| plan.places(it).map(move |place| plan.predict(it, place))),
            ),
        };
        let borrowed = tasks.into_iter().filter_map(|task| self.record(task)).filter(|record| record.is_borrowed);
        self.cache.fetch(borrowed.flat_map(|record| &record.tables))
    }
}
