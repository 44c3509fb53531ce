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
    let trained: HashMap<_, _> =
        conform.columns().iter().enumerate().filter_map(|(place, it)| Some((&it.0, (place, it.1.as_ref()?)))).collect();
    let mut rows = rows.clone();
    for feature in &mut rows.features {
        let (Some(&(column, known)), Values::Categorical { levels, .. }) =
            (trained.get(&feature.name), &mut feature.values)
        else {
            continue;
        };
        let is_known = |level: &str| conform.code(column, level) != UNSEEN;
        let other_spelling = |level: &str| {
            if ["true", "false"].iter().any(|word| level.eq_ignore_ascii_case(word)) {
                return known.iter().rfind(|it| it.eq_ignore_ascii_case(level)).cloned();
            }
            let whole = Some(level.strip_suffix(".0").unwrap_or(level)).filter(|it| it.parse::<i64>().is_ok())?;
            [whole.to_owned(), format!("{whole}.0")].into_iter().find(|it| is_known(it))
        };
        for place in 0..levels.len() {
            if let Some(spelling) = (!is_known(&levels[place])).then(|| other_spelling(&levels[place])).flatten() {
                Arc::make_mut(levels)[place] = spelling;
            }
        }
    }
    rows
}
