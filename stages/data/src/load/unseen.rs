//! Counting the levels that a model has not met.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use foldwise_api::{Conform, Frame, Transform, UNSEEN, Values};

use crate::words;

/// Per column, the rows whose level no training row had.
#[derive(Default)]
pub struct Unseen(Vec<(String, usize)>);

impl Unseen {
    /// Gives rows the training rows' columns and levels. Every call must have the same `conform`.
    pub fn conform(&mut self, conform: &Conform, rows: &Frame) -> Result<Frame> {
        let frame = conform.apply(&respelled(conform, rows))?;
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

/// Programs write one level as `3` or `3.0`, and as `TRUE` or `true`. Such a level gets the training rows' spelling.
fn respelled(conform: &Conform, rows: &Frame) -> Frame {
    fn plain(level: &str) -> &str {
        let switch = ["true", "false"].into_iter().find(|word| level.eq_ignore_ascii_case(word));
        switch.or(level.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok())).unwrap_or(level)
    }
    let trained: HashMap<_, _> = conform.columns().iter().filter_map(|it| Some((&it.0, it.1.as_ref()?))).collect();
    let mut rows = rows.clone();
    for feature in &mut rows.features {
        if let (Some(known), Values::Categorical { levels, .. }) = (trained.get(&feature.name), &mut feature.values)
            && levels.iter().any(|level| known.binary_search(level).is_err())
        {
            let spellings: HashMap<&str, &String> = known.iter().map(|level| (plain(level), level)).collect();
            for level in Arc::make_mut(levels).iter_mut().filter(|level| known.binary_search(level).is_err()) {
                if let Some(&spelling) = spellings.get(plain(level)) {
                    level.clone_from(spelling);
                }
            }
        }
    }
    rows
}
