//! The `encode` stage.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldwise_api::{
    Artifact, FitData, Indicator, MISSING, Parameters, Stage, Table, Task, Text, Transform, Transformer, Values,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fitted::{self, ColumnTransform};
use crate::impute::MISSING_LEVEL;
use crate::limits::MAX_VALUES;
use crate::words;

const POOLED_LEVEL: &str = "(other)";
pub const DEFAULT_MAX_LEVELS: usize = 256;

/// Turns each categorical column into one indicator per level of the fold's training rows.
///
/// No level is dropped, so a level that the training rows lack is all zeros and looks like no other. A column with gaps
/// in the training rows gets an indicator for them, `(missing)`. Gates and explanations still speak of the column.
///
/// Table: `levels` (feature, level, rows, pooled). The level is null for gaps.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Encode {
    /// The most indicators for a column. Past that, its rarest levels share one, `(other)`, and a note says so.
    #[schemars(range(min = 2))]
    pub max_levels: usize,
}

impl Default for Encode {
    fn default() -> Self {
        Self { max_levels: DEFAULT_MAX_LEVELS }
    }
}

impl Parameters for Encode {
    const KIND: &'static str = "encode";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Transform(Box::new(self))
    }
}

/// Which levels share the last of at most `limit` indicators: the rarest.
pub fn pooled_levels(counts: &[usize], limit: usize) -> Vec<bool> {
    let mut pooled = vec![false; counts.len()];
    if counts.len() > limit {
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&level| Reverse(counts[level]));
        order[limit.saturating_sub(1)..].iter().for_each(|&level| pooled[level] = true);
    }
    pooled
}

impl Transformer for Encode {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let (mut names, mut all_levels, mut rows, mut pooled) = (vec![], vec![], vec![], vec![]);
        let (mut wide, mut width) = (Vec::new(), 0);
        for feature in &data.train.frame.features {
            let Values::Categorical { levels, codes } = &feature.values else { continue };
            let mut counts = fitted::level_counts(levels.len(), codes);
            all_levels.extend(levels.iter().map(Some));
            let missing = codes.iter().filter(|&&code| code == MISSING).count();
            if missing > 0 || levels.is_empty() {
                counts.push(missing);
                all_levels.push(None);
            }
            if counts.len() > self.max_levels {
                wide.push(&feature.name);
            }
            width += counts.len().min(self.max_levels);
            names.extend(std::iter::repeat_n(&feature.name, counts.len()));
            pooled.extend(pooled_levels(&counts, self.max_levels));
            rows.extend(counts.iter().map(|&count| count as u32));
        }
        ensure!(
            width.saturating_mul(data.train.len()) <= MAX_VALUES,
            "{width} indicators for each of {} rows would take over 16 GiB: lower `max_levels`, or use a model that \
             takes categories",
            data.train.len()
        );
        let note = (!wide.is_empty()).then(|| {
            format!(
                "the rarest levels of {} share one indicator: raise `max_levels` ({}) to keep them apart",
                words::names(wide),
                self.max_levels
            )
        });
        let table = Table::new().with_text("feature", names).with("level", Text::from_options(all_levels));
        Ok(Artifact::new().with("levels", table.with("rows", rows).with("pooled", pooled)).with_notes(note))
    }

    fn restore(&self, artifact: &Artifact) -> Result<Arc<dyn Transform>> {
        let table = artifact.table("levels")?;
        let (levels, pooled) = (table.text("level")?, table.bools("pooled")?);
        fitted::restore(table, |rows| {
            let kept = rows.clone().filter(|&row| !pooled[row]);
            let mut indicators: Vec<String> = kept.map(|row| levels.get(row).unwrap_or(MISSING_LEVEL).into()).collect();
            let shared = indicators.len();
            if shared < rows.len() {
                indicators.push(POOLED_LEVEL.into());
            }
            let (mut own, mut encoding) = (0.., Encoding { indicators, of_levels: HashMap::default(), of_gap: None });
            for row in rows {
                let place = if pooled[row] { shared } else { own.next().unwrap_or(shared) };
                match levels.get(row) {
                    Some(level) => _ = encoding.of_levels.insert(level.to_owned(), place),
                    None => encoding.of_gap = Some(place),
                }
            }
            encoding
        })
    }
}

struct Encoding {
    indicators: Vec<String>,
    /// Places among the indicators.
    of_levels: HashMap<String, usize>,
    of_gap: Option<usize>,
}

impl ColumnTransform for Encoding {
    fn apply(&self, column: &Values) -> Option<Values> {
        let Values::Categorical { levels, codes } = column else { return None };
        // Looked up when first met, since the rows may be far fewer than the levels.
        let mut places = vec![None; levels.len()];
        let mut columns: Vec<Vec<f64>> = self.indicators.iter().map(|_| vec![0.0; codes.len()]).collect();
        for (row, &code) in codes.iter().enumerate() {
            let place = match places.get_mut(code as usize) {
                Some(place) => *place.get_or_insert_with(|| self.of_levels.get(&levels[code as usize]).copied()),
                None => self.of_gap.filter(|_| code == MISSING),
            };
            if let Some(place) = place {
                columns[place][row] = 1.0;
            }
        }
        let indicator = |(level, values): (&String, _)| Indicator { level: level.clone(), values: Arc::new(values) };
        Some(Values::Encoded(self.indicators.iter().zip(columns).map(indicator).collect()))
    }
}
