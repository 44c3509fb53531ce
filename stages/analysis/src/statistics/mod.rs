//! Tests and intervals as functions of plain numbers. Every test is two-sided.

mod delong;
mod hosmer_lemeshow;
mod mcnemar;
mod ranks;
mod sign_flips;
mod sorted;

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

pub use delong::Area;
pub use hosmer_lemeshow::{HosmerLemeshow, hosmer_lemeshow};
pub use mcnemar::{Hits, McNemar, mcnemar};
pub use ranks::{MeanRanks, Wilcoxon, mid_ranks, range_quantile, wilcoxon};
pub use sorted::{Groups, Scored, sort_by_probability};

/// The multiple of a normal standard error that gives a 95% interval.
pub const CRITICAL_Z: f64 = 1.959_963_984_540_054;

/// Holm's adjustment of a family of p-values. Those that are NaN stay so, and are no part of the family.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).filter(|&test| !p_values[test].is_nan()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut largest) = (p_values.to_vec(), 0.0);
    for (smaller, &test) in order.iter().enumerate() {
        largest = (p_values[test] * (order.len() - smaller) as f64).clamp(largest, 1.0);
        adjusted[test] = largest;
    }
    adjusted
}

/// The values that are not NaN, ascending.
pub(crate) fn sorted_defined(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The value below which `share` of some ascending values lie, interpolated as NumPy does. NaN without values.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = sorted.len().saturating_sub(1) as f64 * share;
    let at = |place: f64| sorted.get(place as usize).copied().unwrap_or(f64::NAN);
    at(place) + (at(place.ceil()) - at(place)) * place.fract()
}

/// Wilson's 95% interval of a share of so many rows. NaN without rows.
pub fn wilson(share: f64, rows: f64) -> (f64, f64) {
    let added = CRITICAL_Z * CRITICAL_Z;
    let centre = (share * rows + added / 2.0) / (rows + added);
    let margin = CRITICAL_Z * (rows * share * (1.0 - share) + added / 4.0).sqrt() / (rows + added);
    if rows > 0.0 {
        ((centre - margin).clamp(0.0, 1.0), (centre + margin).clamp(0.0, 1.0))
    } else {
        (f64::NAN, f64::NAN)
    }
}

/// NaN without a degree of freedom.
pub(crate) fn chi_squared_p(statistic: f64, freedom: usize) -> f64 {
    ChiSquared::new(freedom as f64).map_or(f64::NAN, |distribution| distribution.sf(statistic))
}

fn normal_cdf(z: f64) -> f64 {
    Normal::standard().cdf(z)
}
