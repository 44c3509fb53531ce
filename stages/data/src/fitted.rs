//! What the transforms share: fitted state is kept per column, and other columns pass through.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use foldwise_api::{Feature, Frame, Table, Transform, Values};

/// What was learnt about one column.
pub trait ColumnTransform: Send + Sync + 'static {
    /// Nothing if the column is not of the type that was fitted.
    fn apply(&self, values: &Values) -> Option<Values>;
}

struct ByColumn<T>(HashMap<String, T>);

/// Restores a transform from a table in which each `feature` has a run of rows.
pub fn restore<T: ColumnTransform>(table: &Table, column: impl Fn(Range<usize>) -> T) -> Result<Arc<dyn Transform>> {
    let features = table.text("feature")?;
    let mut columns = HashMap::new();
    let mut start = 0;
    for run in features.codes().chunk_by(|a, b| a == b) {
        let name = features.get(start).context("a fitted column has no name")?;
        columns.insert(name.to_owned(), column(start..start + run.len()));
        start += run.len();
    }
    Ok(Arc::new(ByColumn(columns)))
}

impl<T: ColumnTransform> Transform for ByColumn<T> {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        let apply = |feature: &Feature| {
            let Some(fitted) = self.0.get(&feature.name) else { return Ok(feature.clone()) };
            let name = feature.name.clone();
            let values = fitted.apply(&feature.values);
            let values = values.with_context(|| format!("column `{name}` has another type than it was fitted with"))?;
            Ok(Feature { name, values })
        };
        Ok(Frame { features: frame.features.iter().map(apply).collect::<Result<_>>()? })
    }
}

/// How many rows have each of a column's levels.
pub fn level_counts(levels: usize, codes: &[u32]) -> Vec<usize> {
    let mut counts = vec![0; levels];
    for &code in codes {
        if let Some(count) = counts.get_mut(code as usize) {
            *count += 1;
        }
    }
    counts
}

/// Folds `step` over the values in independent lanes, which the compiler vectorises.
#[inline(always)]
pub fn fold_lanes(values: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; 16] {
    let mut lanes = [start; 16];
    let (chunks, rest) = values.as_chunks::<16>();
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane = step(*lane, value));
    }
    lanes.iter_mut().zip(rest).for_each(|(lane, &value)| *lane = step(*lane, value));
    lanes
}

/// The sum of `term` over the values that are not missing.
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    fold_lanes(values, 0.0, |sum, value| sum + if value.is_nan() { 0.0 } else { term(value) }).iter().sum()
}

pub fn missing_count(values: &[f64]) -> usize {
    values.iter().filter(|value| value.is_nan()).count()
}

/// The mean of the values that are not missing, or NaN. It is exact for a constant column.
pub fn mean(values: &[f64]) -> f64 {
    let Some(&first) = values.iter().find(|value| !value.is_nan()) else { return f64::NAN };
    first + sum(values, |value| value - first) / (values.len() - missing_count(values)) as f64
}

/// The mean and the population standard deviation of the values that are not missing.
pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = mean(values);
    let squares = sum(values, |value| (value - mean) * (value - mean));
    (mean, (squares / (values.len() - missing_count(values)) as f64).sqrt())
}

pub fn present(values: &[f64]) -> Vec<f64> {
    let mut present = Vec::with_capacity(values.len());
    present.extend(values.iter().filter(|value| !value.is_nan()));
    present
}

/// NaN if there are no values. None may be missing.
pub fn median(mut values: Vec<f64>) -> f64 {
    let count = values.len();
    if count == 0 {
        return f64::NAN;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 { upper } else { below.iter().copied().fold(f64::NEG_INFINITY, f64::max).midpoint(upper) }
}

/// A table of index columns, by name.
pub fn index_columns(table: &Table) -> Result<Vec<(String, Vec<u32>)>> {
    table.columns().iter().map(|(name, _)| Ok((name.clone(), table.indices(name)?.to_vec()))).collect()
}
