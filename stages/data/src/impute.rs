//! The `impute` stage.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Artifact, FitData, MISSING, Parameters, Stage, Table, Task, Text, Transform, Transformer, Values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fitted::{self, ColumnTransform};
use crate::words;

/// The level that stands for a gap.
pub const MISSING_LEVEL: &str = "(missing)";

/// Fills gaps with values learnt from each fold's training rows.
///
/// A column with no value in the training rows stays, and is filled with 0 or with the level `(missing)`.
///
/// Table: `fills` (feature, missing, number, level), where `missing` counts the gaps in the training rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Impute {
    /// What fills a numeric column.
    pub method: Method,
    /// What fills a categorical column.
    pub categories: Categories,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The mean.
    Mean,
    /// The median, which an outlier does not move.
    #[default]
    Median,
    /// The most common value; the least of them in a tie.
    Mode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Categories {
    /// The most common level; the first in sorted order in a tie.
    #[default]
    Mode,
    /// A level of its own, `(missing)`, in the columns that have gaps in the training rows.
    Level,
}

impl Parameters for Impute {
    const KIND: &'static str = "impute";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Transform(Box::new(self))
    }
}

impl Method {
    fn fill(self, values: &[f64]) -> f64 {
        match self {
            Self::Mean => fitted::mean(values),
            Self::Median => fitted::median(fitted::present(values)),
            Self::Mode => {
                let mut values = fitted::present(values);
                values.sort_unstable_by(f64::total_cmp);
                values.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len()).map_or(f64::NAN, |run| run[0])
            }
        }
    }
}

impl Transformer for Impute {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let (mut names, mut gaps, mut numbers, mut fills, mut empty) = (vec![], vec![], vec![], vec![], vec![]);
        for feature in &data.train.frame.features {
            let (missing, number, level) = match &feature.values {
                Values::Numeric(values) => {
                    let missing = fitted::missing_count(values);
                    (missing, if missing == values.len() { 0.0 } else { self.method.fill(values) }, None)
                }
                Values::Categorical { levels, codes } => {
                    let missing = codes.iter().filter(|&&code| code == MISSING).count();
                    let counts = fitted::level_counts(levels.len(), codes);
                    let mode = levels.iter().zip(counts).rev().max_by_key(|(_, count)| *count);
                    let mode = mode.filter(|_| self.categories == Categories::Mode || missing == 0);
                    (missing, f64::NAN, Some(mode.map_or(MISSING_LEVEL, |(level, _)| level.as_str())))
                }
                Values::Encoded(_) => continue,
            };
            if missing == feature.rows() {
                empty.push(&feature.name);
            }
            names.push(&feature.name);
            gaps.push(missing as u32);
            numbers.push(number);
            fills.push(level);
        }
        let note = (!empty.is_empty()).then(|| {
            format!("the training rows have no value in {}, so a constant fills the gaps", words::names(empty))
        });
        let table = Table::new().with_text("feature", names).with("missing", gaps).with("number", numbers);
        Ok(Artifact::new().with("fills", table.with("level", Text::from_options(fills))).with_notes(note))
    }

    fn restore(&self, artifact: &Artifact) -> Result<Arc<dyn Transform>> {
        let table = artifact.table("fills")?;
        let (numbers, levels) = (table.floats("number")?, table.text("level")?);
        fitted::restore(table, |rows| match levels.get(rows.start) {
            Some(level) => Fill::Level(level.to_owned()),
            None => Fill::Number(numbers[rows.start]),
        })
    }
}

enum Fill {
    Number(f64),
    Level(String),
}

impl ColumnTransform for Fill {
    fn apply(&self, column: &Values) -> Option<Values> {
        Some(match (self, column) {
            (Self::Number(_), Values::Numeric(values)) if fitted::missing_count(values) == 0 => column.clone(),
            (&Self::Number(fill), Values::Numeric(values)) => {
                Values::Numeric(Arc::new(values.iter().map(|&it| if it.is_nan() { fill } else { it }).collect()))
            }
            (Self::Level(fill), Values::Categorical { levels, codes }) => {
                let (mut levels, known) = (levels.clone(), levels.len() as u32);
                let (place, shifted) = match levels.binary_search(fill) {
                    Ok(_) if !codes.contains(&MISSING) => return Some(column.clone()),
                    Ok(place) => (place as u32, 0..0),
                    Err(place) => {
                        Arc::make_mut(&mut levels).insert(place, fill.clone());
                        (place as u32, place as u32..known)
                    }
                };
                let fill =
                    |&code: &u32| if code == MISSING { place } else { code + u32::from(shifted.contains(&code)) };
                Values::Categorical { levels, codes: Arc::new(codes.iter().map(fill).collect()) }
            }
            _ => return None,
        })
    }
}
