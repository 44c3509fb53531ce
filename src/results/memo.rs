//! Keeps what was read or replayed lately, within a budget of bytes.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use foldwise_api::{Artifact, Column, Digest, FitData, Fold, Folds, Frame, Rows};

use crate::plan::TaskId;

const BUDGET: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Artifact(TaskId),
    Folds(TaskId),
    /// The rows that a task passes on to a fold.
    Rows(TaskId, u32),
    /// What no task stands for, such as an inner fold's rows, by a digest of all that decides it.
    Derived(Digest),
}

pub trait Weighed: Any + Send + Sync {
    /// Roughly. Columns that two values share count in both.
    fn bytes(&self) -> usize;
}

#[derive(Default)]
pub struct Memo(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each value with its size and its time of last use.
    values: HashMap<Item, (Arc<dyn Any + Send + Sync>, usize, u64)>,
    by_last_use: BTreeMap<u64, Item>,
    clock: u64,
    bytes: usize,
    largest: usize,
    /// What the scheduler can spare.
    limit: Option<usize>,
}

impl Memo {
    /// Two threads may both make a value, since no pool thread may wait for another.
    pub fn get_or_make<T: Weighed>(&self, item: Item, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(item);
        match kept.and_then(|value| value.downcast().ok()) {
            Some(value) => Ok(value),
            None => Ok(self.keep(item, make()?)),
        }
    }

    pub fn keep<T: Weighed>(&self, item: Item, value: T) -> Arc<T> {
        let value = Arc::new(value);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.remove(item);
        // However large the table, each thread's latest rows stay for the next step of its fold.
        kept.largest = kept.largest.max(value.bytes());
        let budget = BUDGET.max(kept.largest * (rayon::current_num_threads() + 1));
        let budget = budget.min(kept.limit.unwrap_or(budget));
        kept.shrink_to(budget.saturating_sub(value.bytes()));
        kept.insert(item, value.clone(), value.bytes());
        value
    }

    pub fn limit(&self, bytes: usize) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.limit = Some(bytes);
        kept.shrink_to(bytes);
    }
}

impl Kept {
    fn shrink_to(&mut self, bytes: usize) {
        while let Some((_, &oldest)) = self.by_last_use.first_key_value().filter(|_| self.bytes > bytes) {
            self.remove(oldest);
        }
    }

    fn get(&mut self, item: Item) -> Option<Arc<dyn Any + Send + Sync>> {
        let (value, bytes) = self.remove(item)?;
        self.insert(item, value.clone(), bytes);
        Some(value)
    }

    fn insert(&mut self, item: Item, value: Arc<dyn Any + Send + Sync>, bytes: usize) {
        self.clock += 1;
        self.bytes += bytes;
        self.by_last_use.insert(self.clock, item);
        self.values.insert(item, (value, bytes, self.clock));
    }

    fn remove(&mut self, item: Item) -> Option<(Arc<dyn Any + Send + Sync>, usize)> {
        let (value, bytes, last_use) = self.values.remove(&item)?;
        self.by_last_use.remove(&last_use);
        self.bytes -= bytes;
        Some((value, bytes))
    }
}

impl Weighed for Artifact {
    fn bytes(&self) -> usize {
        let of_column = |column: &Column| match column {
            Column::Float(values) => 8 * values.len(),
            Column::Text(text) => 4 * text.len() + text.distinct().iter().map(String::len).sum::<usize>(),
            other => 4 * other.len(),
        };
        self.tables.iter().flat_map(|(_, table)| table.columns()).map(|(_, column)| of_column(column)).sum()
    }
}

impl Weighed for Folds {
    fn bytes(&self) -> usize {
        4 * self.groups.len() * (self.folds.len() + 1)
    }
}

impl Weighed for Vec<Arc<Fold>> {
    fn bytes(&self) -> usize {
        self.iter().map(|fold| 4 * (fold.train.len() + fold.validation.len() + fold.test.len())).sum()
    }
}

impl Weighed for Frame {
    fn bytes(&self) -> usize {
        8 * self.width() * self.rows()
    }
}

impl Weighed for FitData {
    fn bytes(&self) -> usize {
        8 * self.train.frame.width() * (self.train.len() + self.validation.as_ref().map_or(0, Rows::len))
    }
}
