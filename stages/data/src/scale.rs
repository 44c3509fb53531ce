//! The `scale` stage.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, FitData, Parameters, Stage, Table, Task, Transform, Transformer, Values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc_inv;

use crate::fitted::{self, ColumnTransform};

/// The share at which the normal scale is cut off, as in scikit-learn: about 5.2 standard deviations out.
const TAIL: f64 = 1e-7;

/// Rescales numeric columns by what each fold's training rows have. Indicators, categories and gaps are left alone.
///
/// A column that is constant in the training rows becomes zeros there.
///
/// Table: `scales` (feature, offset, spread), where a value becomes (value - offset) / spread; or, for the quantile
/// methods, `quantiles` (feature, value, share, score), which holds values of individual rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scale {
    /// How to rescale.
    pub method: Method,
    /// For the quantile methods, how many quantiles describe a column, at most one per row.
    #[schemars(range(min = 2))]
    pub quantiles: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The training rows span 0 to 1. Other rows may fall outside.
    MinMax,
    /// Mean 0 and standard deviation 1.
    Standard,
    /// Ranks, spread as a standard normal distribution. It suits skewed columns, such as hormone levels.
    Quantile,
    /// Ranks, spread evenly from 0 to 1.
    QuantileUniform,
}

impl Default for Scale {
    fn default() -> Self {
        Self { method: Method::Standard, quantiles: 1000 }
    }
}

impl Parameters for Scale {
    const KIND: &'static str = "scale";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Transform(Box::new(self))
    }
}

impl Transformer for Scale {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let columns = data.train.frame.features.iter().filter_map(|feature| match &feature.values {
            Values::Numeric(values) => Some((feature.name.as_str(), values.as_slice())),
            _ => None,
        });
        Ok(match self.method {
            Method::MinMax => Artifact::new().with("scales", fit_linear(columns, least_and_range)?),
            Method::Standard => Artifact::new().with("scales", fit_linear(columns, fitted::mean_and_deviation)?),
            Method::Quantile | Method::QuantileUniform => Artifact::new().with("quantiles", self.fit_ranks(columns)),
        })
    }

    fn restore(&self, artifact: &Artifact) -> Result<Arc<dyn Transform>> {
        if let Ok(table) = artifact.table("scales") {
            let (offsets, spreads) = (table.floats("offset")?, table.floats("spread")?);
            return fitted::restore(table, |rows| Linear { offset: offsets[rows.start], spread: spreads[rows.start] });
        }
        let table = artifact.table("quantiles")?;
        let (values, shares, scores) = (table.floats("value")?, table.floats("share")?, table.floats("score")?);
        fitted::restore(table, |rows| Ranks {
            values: values[rows.clone()].to_vec(),
            is_normal: scores[rows.start] < 0.0,
            shares: shares[rows].to_vec(),
        })
    }
}

fn least_and_range(values: &[f64]) -> (f64, f64) {
    // A comparison with a gap is false, which skips it.
    let least = fitted::fold_lanes(values, f64::INFINITY, |least, it| if it < least { it } else { least });
    let most = fitted::fold_lanes(values, f64::NEG_INFINITY, |most, it| if it > most { it } else { most });
    let least = least.into_iter().fold(f64::INFINITY, f64::min);
    (least, most.into_iter().fold(f64::NEG_INFINITY, f64::max) - least)
}

fn fit_linear<'a>(
    columns: impl Iterator<Item = (&'a str, &'a [f64])>,
    offset_and_spread: fn(&[f64]) -> (f64, f64),
) -> Result<Table> {
    let (mut names, mut offsets, mut spreads) = (vec![], vec![], vec![]);
    for (name, values) in columns {
        let is_empty = values.iter().all(|value| value.is_nan());
        let (offset, spread) = if is_empty { (0.0, 1.0) } else { offset_and_spread(values) };
        ensure!(spread.is_finite(), "column `{name}` has values too large to scale: give it `ranges` in `load`");
        // A spread within the values' rounding error is noise, which must not be blown up.
        let is_constant = spread <= 4.0 * f64::EPSILON * offset.abs();
        names.push(name);
        offsets.push(offset);
        spreads.push(if is_constant { 1.0 } else { spread });
    }
    Ok(Table::new().with_text("feature", names).with("offset", offsets).with("spread", spreads))
}

struct Linear {
    offset: f64,
    spread: f64,
}

impl ColumnTransform for Linear {
    fn apply(&self, column: &Values) -> Option<Values> {
        let Values::Numeric(values) = column else { return None };
        Some(Values::Numeric(Arc::new(values.iter().map(|value| (value - self.offset) / self.spread).collect())))
    }
}

impl Scale {
    fn fit_ranks<'a>(&self, columns: impl Iterator<Item = (&'a str, &'a [f64])>) -> Table {
        let (mut names, mut values, mut shares) = (vec![], vec![], vec![]);
        for (name, column) in columns {
            let mut sorted = fitted::present(column);
            sorted.sort_unstable_by(f64::total_cmp);
            if sorted.is_empty() {
                sorted.push(0.0);
            }
            let (steps, last) = (self.quantiles.min(sorted.len()).max(2) - 1, sorted.len() - 1);
            for step in 0..=steps {
                // Whole numbers, so that a quantile which falls on a row is exactly that row's value.
                let (below, remainder) = (step * last / steps, step * last % steps);
                let (low, high) = (sorted[below], sorted[(below + 1).min(last)]);
                names.push(name);
                values.push(if remainder == 0 { low } else { low + (high - low) * (remainder as f64 / steps as f64) });
                shares.push(step as f64 / steps as f64);
            }
        }
        let is_normal = self.method == Method::Quantile;
        let scores: Vec<f64> = shares.iter().map(|&share| score(share, is_normal)).collect();
        let table = Table::new().with_text("feature", names).with("value", values).with("share", shares);
        table.with("score", scores).holding_rows()
    }
}

fn score(share: f64, is_normal: bool) -> f64 {
    if is_normal { -std::f64::consts::SQRT_2 * erfc_inv(2.0 * share.clamp(TAIL, 1.0 - TAIL)) } else { share }
}

struct Ranks {
    /// Ascending.
    values: Vec<f64>,
    shares: Vec<f64>,
    is_normal: bool,
}

impl Ranks {
    fn share(&self, value: f64) -> f64 {
        let (values, shares) = (&self.values, &self.shares);
        if value <= values[0] {
            return 0.0;
        } else if value >= values[values.len() - 1] {
            return 1.0;
        }
        let above = values.partition_point(|&known| known <= value);
        let below = above - 1;
        if values[below] == value {
            // A value that several quantiles have takes the middle of their shares.
            return shares[values.partition_point(|&known| known < value)].midpoint(shares[below]);
        }
        shares[below] + (shares[above] - shares[below]) * (value - values[below]) / (values[above] - values[below])
    }
}

impl ColumnTransform for Ranks {
    fn apply(&self, column: &Values) -> Option<Values> {
        let Values::Numeric(values) = column else { return None };
        if self.values.first() == self.values.last() {
            return Some(Values::Numeric(Arc::new(
                values.iter().map(|it| if it.is_nan() { *it } else { 0.0 }).collect(),
            )));
        }
        // Two passes, so that the searches overlap instead of waiting on the branches of `score`.
        let mut scores: Vec<f64> = values.iter().map(|&it| if it.is_nan() { it } else { self.share(it) }).collect();
        scores.iter_mut().filter(|it| !it.is_nan()).for_each(|share| *share = score(*share, self.is_normal));
        Some(Values::Numeric(Arc::new(scores)))
    }
}
