//! Rebuilds tables, folds and their rows from stored artifacts.
//!
//! The cache holds the table once, and then only row numbers and fitted state. Test rows leave this file only through
//! [`Results::test_rows`], which no fit calls on an outer fold.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldwise_api::{Artifact, Conform, Dataset, FitData, Fold, Folds, Rows, Stage, Transform};

use super::memo::Item;
use super::{Results, assignment};
use crate::plan::{Place, TaskId, Work};
use crate::spec::NodeId;

impl Results<'_> {
    pub fn artifact(&self, task: TaskId) -> Result<Arc<Artifact>> {
        self.memo.get_or_make(Item::Artifact(task), || self.cache.read(&self.finished(task).record))
    }

    /// Reads the task's table now, so that the threads that need it next do not each read a copy.
    pub(crate) fn preload(&self, task: TaskId) -> Result<()> {
        let (id, task) = (task, self.plan.task(task));
        match task.work {
            Work::Load => Ok(()),
            Work::Gather => self.fetch_gathered(id).and(self.dataset(task.node).map(drop)),
            Work::Explain { model, .. } => self.dataset(model).map(drop),
            _ => self.dataset(task.node).map(drop),
        }
    }

    /// The table that a stage comes from.
    pub(crate) fn dataset(&self, stage: NodeId) -> Result<&Arc<Dataset>> {
        let id = self.plan.pipeline.source_of(stage);
        if let Some(data) = self.datasets[id].get() {
            return Ok(data);
        }
        let Stage::Source(source) = &self.node(id).stage else { bail!("no `load` stage is above this one") };
        let data = source.restore(self.cache.read(&self.finished(self.plan.tasks_of(id).start).record)?)?;
        Ok(self.datasets[id].get_or_init(|| Arc::new(data)))
    }

    /// The table's rows without the columns that the stage's split cuts by.
    pub(crate) fn rows_under_split(&self, stage: NodeId) -> Result<Rows> {
        let mut rows = self.dataset(stage)?.rows.clone();
        let groups = self.node(self.split_of(stage)).group_columns();
        rows.frame.features.retain(|feature| !groups.contains(&feature.name.as_str()));
        ensure!(!rows.frame.features.is_empty(), "the table has no feature besides the columns to split by");
        Ok(rows)
    }

    pub(super) fn folds(&self, stage: NodeId, repeat: u32) -> Result<Arc<Folds>> {
        let split = self.split_of(stage);
        let task = self.plan.fit(split, Place { repeat, fold: 0 });
        self.memo.get_or_make(Item::Folds(task), || {
            let artifact = self.cache.read(&self.finished(task).record)?;
            assignment::restore(&artifact, self.dataset(stage)?, self.node(split).repeats_and_folds().1)
        })
    }

    /// A fold's test rows as they were loaded, and their places in the source.
    pub(super) fn test_rows(&self, stage: NodeId, fold: &Fold) -> Result<(Rows, Vec<u32>)> {
        let source_rows = &self.dataset(stage)?.source_rows;
        let places = fold.test.iter().map(|&row| source_rows[row as usize]).collect();
        Ok((self.rows_under_split(stage)?.take(&fold.test), places))
    }

    /// A fold's training and validation rows, with only the levels that its training rows have.
    pub(super) fn cut(&self, stage: NodeId, fold: &Fold) -> Result<FitData> {
        let rows = self.rows_under_split(stage)?;
        let validation = (!fold.validation.is_empty()).then(|| rows.take(&fold.validation));
        let data = FitData::new(self.dataset(stage)?.classes.names.clone(), rows.take(&fold.train), validation);
        transformed(&data, &Conform::to(&data.train.frame))
    }
}

pub(super) fn transformed(data: &FitData, transform: &dyn Transform) -> Result<FitData> {
    let apply = |rows: &Rows| anyhow::Ok(Rows { frame: transform.apply(&rows.frame)?, labels: rows.labels.clone() });
    Ok(FitData {
        train: apply(&data.train)?,
        validation: data.validation.as_ref().map(apply).transpose()?,
        ..data.clone()
    })
}
