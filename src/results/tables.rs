//! A stage's tables as users see them, with the folds stacked.

use anyhow::{Context, Result};
use foldwise_api::Table;
use foldwise_cache::{Cache, Record};

use super::{Facts, Results};
use crate::plan::{TaskId, Work};
use crate::spec::NodeId;

/// One task's share of a stage's tables. Its place is not stored with it, so that a repeat can be renumbered.
#[derive(Clone)]
pub struct Part {
    pub repeat: Option<u32>,
    pub fold: Option<u32>,
    pub record: Record<Facts>,
}

impl Results<'_> {
    /// The tasks whose tables are the stage's, with those of the default table first.
    pub(crate) fn shown_tasks(&self, stage: NodeId) -> impl Iterator<Item = TaskId> {
        let is_prediction = |task: &TaskId| matches!(self.plan.task(*task).work, Work::Predict(_));
        let is_other = move |task: &TaskId| !is_prediction(task) && self.plan.task(*task).work.is_shown();
        self.plan.tasks_of(stage).filter(is_prediction).chain(self.plan.tasks_of(stage).filter(is_other))
    }

    /// Of a complete stage.
    pub(crate) fn parts(&self, stage: NodeId) -> Vec<Part> {
        let part = |task| {
            let (repeat, fold) = self.plan.task(task).work.repeat_and_fold();
            Part { repeat, fold, record: self.finished(task).record.clone() }
        };
        self.shown_tasks(stage).map(part).collect()
    }

    /// Nothing if the stage is not complete, or has no such table.
    pub fn table(&self, stage: NodeId, name: &str) -> Result<Option<Table>> {
        if self.is_complete(stage) { stack(&self.cache, &self.parts(stage), name) } else { Ok(None) }
    }
}

/// The default table comes first.
pub fn names(parts: &[Part]) -> Vec<&str> {
    let mut names = Vec::new();
    for table in parts.iter().flat_map(|part| &part.record.tables) {
        if !names.contains(&table.name.as_str()) {
            names.push(table.name.as_str());
        }
    }
    names
}

pub fn stack(cache: &Cache, parts: &[Part], name: &str) -> Result<Option<Table>> {
    cache.fetch(parts.iter().filter(|part| part.record.is_borrowed).filter_map(|part| part.record.table(name)))?;
    let mut stacked: Option<Table> = None;
    for (part, stored) in parts.iter().filter_map(|part| Some((part, part.record.table(name)?))) {
        let table = cache.read_table(stored)?;
        let rows = table.rows();
        let mut columns = table.into_columns();
        let after_row = usize::from(columns.first().is_some_and(|(name, _)| name == "row"));
        let place = [("repeat", part.repeat), ("fold", part.fold)];
        let place = place.into_iter().filter_map(|(name, value)| Some((name.to_owned(), vec![value?; rows].into())));
        columns.splice(after_row..after_row, place);
        let table = Table::new().with_all(columns);
        match &mut stacked {
            None => stacked = Some(table),
            Some(all) => {
                all.append(&table).with_context(|| format!("cannot stack the folds of `{name}`; try --fold"))?
            }
        }
    }
    Ok(stacked)
}
