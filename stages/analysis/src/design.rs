//! What a cross-validation's folds can tell about noise.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::{Result, ensure};
use foldwise_api::TestedModel;

use crate::paired::{Spread, critical_t};
use crate::statistics::wilson;

/// A mean over folds with its 95% interval. What is undefined is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    pub sd: f64,
    pub low: f64,
    pub high: f64,
    /// The distinct folds in which the value is defined.
    pub folds: usize,
}

impl Estimate {
    pub fn within(self, (lowest, highest): (f64, f64)) -> Self {
        Self { low: self.low.clamp(lowest, highest), high: self.high.clamp(lowest, highest), ..self }
    }
}

/// One model's folds. Those that test the same rows in several repeats count as one.
pub struct Design {
    /// For each distinct fold, its places among the model's folds.
    copies: Vec<Vec<usize>>,
    /// For each distinct fold, the first repeat that has it.
    pub repeat_of: Vec<u32>,
    pub repeats: usize,
    /// See [`Spread::test`].
    pub test_to_train: f64,
    /// By the number of folds. A quantile costs more than all the rest of an interval.
    critical: Vec<OnceCell<f64>>,
}

impl Design {
    /// Also checks that the model's probabilities can be scored.
    pub fn of(model: &TestedModel) -> Result<Self> {
        ensure!(!model.folds.is_empty(), "`{}` was tested on no rows", model.name);
        let (mut copies, mut repeat_of, mut known) = (Vec::<Vec<usize>>::new(), Vec::new(), HashMap::new());
        for (place, fold) in model.folds.iter().enumerate() {
            // No early exit, so that the scan is vectorised.
            let values = fold.probabilities.values.iter();
            let valid = values.fold(true, |valid, value| valid & (0.0..=1.0 + 1e-6).contains(value));
            ensure!(valid, "`{}` has probabilities that are not numbers from 0 to 1 in fold {}", model.name, fold.fold);
            let distinct = *known.entry(fold.identity).or_insert(copies.len());
            if distinct == copies.len() {
                copies.push(Vec::new());
                repeat_of.push(fold.repeat);
            }
            copies[distinct].push(place);
        }
        let tested: usize = model.folds.iter().map(|fold| fold.rows.len()).sum();
        let fitted: usize = model.folds.iter().map(|fold| fold.fit_rows).sum();
        Ok(Self {
            repeats: model.folds.chunk_by(|a, b| a.repeat == b.repeat).count(),
            test_to_train: tested as f64 / fitted.max(1) as f64,
            critical: vec![OnceCell::new(); copies.len() + 1],
            copies,
            repeat_of,
        })
    }

    /// From a value for each of the model's folds, one for each distinct fold. NaN is undefined.
    pub fn distinct(&self, value_of: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
        self.copies.iter().map(move |places| {
            let defined = places.iter().map(|&place| Some(value_of(place)).filter(|value| !value.is_nan()));
            crate::metrics::mean_of_defined(defined).unwrap_or(f64::NAN)
        })
    }

    /// The corrected t interval over the folds in which the value is defined.
    pub fn estimate(&self, value_of: impl Fn(usize) -> f64) -> Estimate {
        let mut values = Vec::with_capacity(self.copies.len());
        values.extend(self.distinct(value_of).filter(|value| !value.is_nan()));
        let spread = Spread::of(&values);
        let critical = self.critical[spread.count].get_or_init(|| critical_t(spread.count as f64 - 1.0));
        let margin = critical * spread.standard_error(self.test_to_train);
        let Spread { mean, sd, count: folds } = spread;
        Estimate { mean, sd, low: mean - margin, high: mean + margin, folds }
    }

    /// The half-width of the interval of a value fitted on all folds, from how far each fold's rows move that value.
    pub fn margin(&self, pulls: &[f64]) -> f64 {
        let estimate = self.estimate(|fold| pulls[fold] * pulls.len() as f64);
        estimate.high - estimate.mean
    }

    /// A share of rows pooled over folds, with its interval, from each fold's part and whole.
    ///
    /// The interval is Wilson's, on fewer rows than there are if the folds vary more than independent rows would.
    pub fn share(&self, counts: impl Iterator<Item = (f64, f64)> + Clone) -> [f64; 3] {
        let (part, whole) = counts.clone().fold((0.0, 0.0), |sums, (part, whole)| (sums.0 + part, sums.1 + whole));
        let share = part / whole;
        let pulls: Vec<f64> = counts.map(|(part, rows)| (part - share * rows) / whole).collect();
        let equivalent_rows = share * (1.0 - share) * (crate::statistics::CRITICAL_Z / self.margin(&pulls)).powi(2);
        let (low, high) = wilson(share, equivalent_rows.min(whole / self.repeats as f64));
        [share, low, high]
    }
}

/// Whether two models were tested on the same rows, fold for fold, and so can be paired.
pub fn have_same_folds(first: &TestedModel, second: &TestedModel) -> bool {
    let folds = |model: &TestedModel| model.folds.iter().map(|fold| (fold.repeat, fold.identity)).collect::<Vec<_>>();
    first.data.classes == second.data.classes && folds(first) == folds(second)
}
