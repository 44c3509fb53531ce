//! How candidates are compared.

use anyhow::{Context, Result};
use foldwise_analysis::metrics::{Metric, Scores};
use foldwise_api::{Classes, Probabilities};

/// Over all held-out rows at once. NaN if the metric is undefined, as precision is without a positive answer.
pub fn score(metric: Metric, labels: &[u32], probabilities: &Probabilities, classes: &Classes) -> f64 {
    Scores::new(labels, probabilities, classes.positive).overall(metric).unwrap_or(f64::NAN)
}

/// The place of the first of the lowest costs.
pub fn cheapest(metric: Metric, costs: impl IntoIterator<Item = f64>) -> Result<usize> {
    let lowest = costs.into_iter().enumerate().filter(|(_, cost)| cost.is_finite()).min_by(|a, b| a.1.total_cmp(&b.1));
    let (place, _) = lowest.with_context(|| format!("`{metric}` is undefined on the held-out rows: try `log_loss`"))?;
    Ok(place)
}

pub fn reads_positive(metric: Metric) -> bool {
    Metric::OF_A_CLASS.contains(&metric)
}
