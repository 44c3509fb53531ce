//! The Hosmer-Lemeshow test of calibration, for rows that the model was not fitted on.

use super::chi_squared_p;
use super::sorted::{Groups, Scored, ties};

#[derive(Clone, Copy, Debug)]
pub struct HosmerLemeshow {
    /// Infinite if something happened that was given no chance.
    pub statistic: f64,
    /// The bins that were used, which are also the degrees of freedom since nothing was fitted to these rows.
    pub bins: usize,
    pub p: f64,
    /// The share of positive rows minus the mean probability.
    pub excess: f64,
    /// The fewest rows of either class that a bin expects.
    pub least_expected: f64,
}

/// From each repeat's sorted rows, cut into at most `bins` of equal size with ties kept together.
///
/// The statistic is the mean over repeats, so a row counts once. With groups it is divided by how much more the groups'
/// residuals vary than independent rows' would (Rao and Scott's first-order correction).
pub fn hosmer_lemeshow(repeats: &[Vec<Scored>], groups: &Groups, bins: usize) -> HosmerLemeshow {
    let mut test = HosmerLemeshow { statistic: 0.0, bins: 0, p: 1.0, excess: 0.0, least_expected: f64::INFINITY };
    for rows in repeats {
        let parts = cut(rows, bins);
        let (mut statistic, mut used) = (0.0, 0);
        for part in &parts {
            let size = part.len() as f64;
            let expected = part.iter().map(|row| row.probability).sum::<f64>().min(size);
            let excess = part.iter().filter(|row| row.is_positive).count() as f64 - expected;
            let variance = expected * (1.0 - expected / size);
            // A bin that is certain and right has no freedom to differ.
            if variance > 0.0 || excess != 0.0 {
                statistic += excess * excess / variance;
                used += 1;
                test.least_expected = test.least_expected.min(expected).min(size - expected);
            }
            test.excess += excess / (rows.len() * repeats.len()) as f64;
        }
        test.statistic += statistic / design_effect(&parts, groups) / repeats.len() as f64;
        test.bins = test.bins.max(used);
    }
    if test.bins > 0 {
        test.p = chi_squared_p(test.statistic, test.bins);
    }
    test
}

/// Tied rows go to the bin of the first of them.
fn cut(rows: &[Scored], bins: usize) -> Vec<&[Scored]> {
    let (mut parts, mut start, bins) = (Vec::new(), 0, bins.min(rows.len()));
    while start < rows.len() {
        let last = ((start * bins / rows.len() + 1) * rows.len()).div_ceil(bins) - 1;
        let end = last + ties(&rows[last..]).next().map_or(1, <[Scored]>::len);
        parts.push(&rows[start..end]);
        start = end;
    }
    parts
}

fn design_effect(parts: &[&[Scored]], groups: &Groups) -> f64 {
    if groups.are_single_rows() {
        return 1.0;
    }
    let residual = |row: &Scored| f64::from(row.is_positive) - row.probability;
    let (mut sums, mut grouped, mut alone) = (vec![0.0; groups.count()], 0.0, 0.0);
    for part in parts {
        for row in *part {
            sums[row.group as usize] += residual(row);
            alone += residual(row).powi(2);
        }
        grouped += part.iter().map(|row| std::mem::take(&mut sums[row.group as usize]).powi(2)).sum::<f64>();
    }
    // With no residual at all the ratio is NaN, which `max` drops.
    (grouped / alone).max(1.0)
}
