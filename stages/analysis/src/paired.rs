//! Tests and intervals over folds.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::statistics::CRITICAL_Z;

/// Scores closer than this are equal. Without it, 0.95 - 0.94 would differ from 0.94 - 0.93.
pub const NOISE: f64 = 1e-12;

/// The mean and the sample standard deviation of some folds' values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub count: usize,
    /// NaN without values.
    pub mean: f64,
    /// NaN with fewer than two values, and exactly 0 if they differ only by [`NOISE`].
    pub sd: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let count = values.len();
        let mean = values.iter().sum::<f64>() / count as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let sd = (squares / count.saturating_sub(1) as f64).sqrt();
        Self { count, mean, sd: if sd < NOISE { 0.0 } else { sd } }
    }

    pub(crate) fn standard_error(&self, test_to_train: f64) -> f64 {
        self.sd * (1.0 / self.count as f64 + test_to_train).sqrt()
    }

    /// Nadeau and Bengio's t-test of one difference per fold, which allows for the training rows that folds share.
    ///
    /// `test_to_train` is a fold's test rows over its other rows: 1/(k-1) for k folds, however many repeats there are.
    /// With 0 this is the plain paired t-test.
    ///
    /// Differences that are all zero give p = 1. There is no answer when the noise cannot be estimated: with fewer than
    /// two differences, or with the same non-zero difference in every fold.
    pub fn test(&self, test_to_train: f64) -> Option<PairedT> {
        self.test_of_repeats(test_to_train, self.count)
    }

    /// As [`Self::test`], with the degrees of freedom of one repeat of `folds` folds, since all repeats hold the same rows.
    pub fn test_of_repeats(&self, test_to_train: f64, folds: usize) -> Option<PairedT> {
        PairedT::new(self.mean, self.standard_error(test_to_train), folds.min(self.count) as f64 - 1.0)
    }
}

/// The multiple of a standard error that gives a 95% interval. NaN without a degree of freedom.
pub(crate) fn critical_t(freedom: f64) -> f64 {
    // The library's quantile loses digits from about here on, where the series has them all.
    if freedom > 1e4 {
        return CRITICAL_Z + (CRITICAL_Z.powi(3) + CRITICAL_Z) / (4.0 * freedom);
    }
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |distribution| distribution.inverse_cdf(0.975))
}

/// A mean difference with its 95% interval and two-sided test. No field is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PairedT {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub statistic: f64,
    pub p: f64,
}

impl PairedT {
    /// With infinite degrees of freedom this is a z-test.
    pub(crate) fn new(estimate: f64, standard_error: f64, freedom: f64) -> Option<Self> {
        let distribution = StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| standard_error.is_finite())?;
        if standard_error == 0.0 {
            let no_difference = Self { estimate: 0.0, low: 0.0, high: 0.0, statistic: 0.0, p: 1.0 };
            return (estimate.abs() < NOISE).then_some(no_difference);
        }
        let (statistic, margin) = (estimate / standard_error, critical_t(freedom) * standard_error);
        let p = 2.0 * distribution.sf(statistic.abs());
        Some(Self { estimate, low: estimate - margin, high: estimate + margin, statistic, p })
    }
}
