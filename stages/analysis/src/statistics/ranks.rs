//! Tests on the ranks of folds' scores. Scores within [`NOISE`] of each other tie.

use std::f64::consts::{SQRT_2, TAU};

use super::sign_flips::sign_flip_p;
use super::{chi_squared_p, normal_cdf};
use crate::paired::NOISE;

/// From 1 for the smallest value. Tied values share the mean of their ranks.
pub fn mid_ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut below) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|&a, &b| values[b] - values[a] < NOISE) {
        tied.iter().for_each(|&place| ranks[place] = below as f64 + (tied.len() + 1) as f64 / 2.0);
        below += tied.len();
    }
    ranks
}

#[derive(Clone, Copy, Debug)]
pub struct Wilcoxon {
    /// The smaller of the two sums of ranks.
    pub statistic: f64,
    pub p: f64,
    /// The rank-biserial correlation, from -1 to 1.
    pub correlation: f64,
    /// The differences that are not zero.
    pub pairs: usize,
}

/// The signed-rank test. Zeros are dropped, and p is exact, ties included, up to 200 differences at least.
pub fn wilcoxon(differences: &[f64]) -> Wilcoxon {
    let differences: Vec<f64> = differences.iter().copied().filter(|it| it.abs() >= NOISE).collect();
    let pairs = differences.len();
    let ranks = mid_ranks(&differences.iter().map(|it| it.abs()).collect::<Vec<_>>());
    // Doubled, mid-ranks are whole numbers.
    let mut tally = vec![0; 2 * pairs + 1];
    ranks.iter().for_each(|rank| tally[(2.0 * rank) as usize] += 1);
    let signed: f64 = ranks.iter().zip(&differences).map(|(rank, difference)| rank.copysign(*difference)).sum();
    let total = (pairs * (pairs + 1) / 2) as f64;
    Wilcoxon {
        statistic: (total - signed.abs()) / 2.0,
        p: sign_flip_p(&tally, (2.0 * signed) as i64),
        correlation: if pairs == 0 { 0.0 } else { signed / total },
        pairs,
    }
}

/// Models ranked within each fold, for Friedman's and Nemenyi's tests.
#[derive(Clone, Debug)]
pub struct MeanRanks {
    /// By model. The lowest score ranks 1.
    pub ranks: Vec<f64>,
    /// How many of the folds are independent.
    pub folds: usize,
    /// The mean over folds of the ranks' squared distances from their middle. Ties lower it.
    spread: f64,
}

impl MeanRanks {
    /// From each fold's scores by model. There is at least one fold.
    pub fn new(scores: &[Vec<f64>], independent_folds: usize) -> Self {
        let by_fold: Vec<Vec<f64>> = scores.iter().map(|scores| mid_ranks(scores)).collect();
        let mean = |model: usize| by_fold.iter().map(|ranks| ranks[model]).sum::<f64>() / scores.len() as f64;
        let spread = by_fold.iter().map(|ranks| squares_about_middle(ranks)).sum::<f64>() / scores.len() as f64;
        Self { ranks: (0..scores[0].len()).map(mean).collect(), folds: independent_folds, spread }
    }

    /// Kendall's W: 1 when all folds rank the models alike, and 0 when all models tie in every fold.
    pub fn concordance(&self) -> f64 {
        if self.spread > 0.0 { squares_about_middle(&self.ranks) / self.spread } else { 0.0 }
    }

    /// The statistic, corrected for ties, and its p.
    pub fn friedman(&self) -> (f64, f64) {
        let freedom = self.ranks.len() - 1;
        let statistic = (self.folds * freedom) as f64 * self.concordance();
        (statistic, chi_squared_p(statistic, freedom))
    }

    /// The studentised range of two models' ranks and its p, which already allows for all the pairs.
    pub fn nemenyi(&self, first: usize, second: usize) -> (f64, f64) {
        let range = (self.ranks[first] - self.ranks[second]).abs() / Self::unit(self.ranks.len(), self.folds);
        (range, range_p(range, self.ranks.len()))
    }

    /// The least difference in mean rank that Nemenyi's test finds at level `alpha`.
    pub fn critical_difference(models: usize, folds: usize, alpha: f64) -> f64 {
        range_quantile(alpha, models) * Self::unit(models, folds)
    }

    fn unit(models: usize, folds: usize) -> f64 {
        ((models * (models + 1)) as f64 / (6 * folds) as f64).sqrt() / SQRT_2
    }
}

fn squares_about_middle(ranks: &[f64]) -> f64 {
    ranks.iter().map(|rank| (rank - (ranks.len() + 1) as f64 / 2.0).powi(2)).sum()
}

/// The chance that `count` standard normal values span more than `range`.
fn range_p(range: f64, count: usize) -> f64 {
    // Over the largest value. The integrand is smooth and vanishes at both ends, so equal steps converge very fast.
    const STEP: f64 = 0.125;
    let others = count as i32 - 1;
    let density = |step: i32| {
        let largest = range / 2.0 + f64::from(step) * STEP;
        let below = normal_cdf(largest);
        let too_wide = below.powi(others) - (below - normal_cdf(largest - range)).powi(others);
        (-largest * largest / 2.0).exp() * too_wide
    };
    if range < NOISE {
        return 1.0;
    }
    ((-60..=60).map(density).sum::<f64>() * STEP * count as f64 / TAU.sqrt()).clamp(0.0, 1.0)
}

/// The range that `count` standard normal values exceed with chance `alpha`.
pub fn range_quantile(alpha: f64, count: usize) -> f64 {
    let (mut low, mut high) = (0.0, 16.0);
    for _ in 0..36 {
        let middle = (low + high) / 2.0;
        *(if range_p(middle, count) > alpha { &mut low } else { &mut high }) = middle;
    }
    (low + high) / 2.0
}
