//! Counting the levels that a model has not met.

use anyhow::Result;
use foldwise_api::{Conform, Frame, Transform, UNSEEN, Values};

use crate::words;

/// Per column, the rows whose level no training row had.
#[derive(Default)]
pub struct Unseen(Vec<(String, usize)>);

impl Unseen {
    /// Gives rows the training rows' columns and levels. Every call must have the same `conform`.
    pub fn conform(&mut self, conform: &Conform, rows: &Frame) -> Result<Frame> {
        let frame = conform.apply(rows)?;
        if self.0.is_empty() {
            self.0 = frame.features.iter().map(|feature| (feature.name.clone(), 0)).collect();
        }
        for ((_, rows), feature) in self.0.iter_mut().zip(&frame.features) {
            if let Values::Categorical { codes, .. } = &feature.values {
                *rows += codes.iter().filter(|&&code| code == UNSEEN).count();
            }
        }
        Ok(frame)
    }

    pub fn note(&self) -> Option<String> {
        let columns = self.0.iter().filter(|(_, rows)| *rows > 0);
        let list = words::list(columns.map(|(name, rows)| format!("`{name}` in {}", words::count(*rows, "row"))));
        (!list.is_empty()).then(|| format!("levels that no training row had: {list}"))
    }
}
