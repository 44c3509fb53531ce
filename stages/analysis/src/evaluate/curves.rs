//! ROC, precision-recall and decision curves.
//!
//! Each is read off every fold at the same points and then averaged. Pooling the folds' rows instead would mix several
//! fitted models' probabilities, and give a curve whose area is not the one in the summary.

use foldwise_api::{Artifact, Table};

use crate::design::Design;
use crate::lists::with_floats;
use crate::metrics::Ranking;

const INTERVALS: u32 = 100;

/// Closer together near 0, where a good model's curve bends.
fn false_positive_rates() -> impl Iterator<Item = f64> {
    (0..=INTERVALS).map(|point| f64::from(point * point) / f64::from(INTERVALS * INTERVALS))
}

fn recalls() -> impl Iterator<Item = f64> {
    (0..=INTERVALS).map(|point| f64::from(point) / f64::from(INTERVALS))
}

fn thresholds() -> impl DoubleEndedIterator<Item = f64> {
    (1..INTERVALS).map(|point| f64::from(point) / f64::from(INTERVALS))
}

/// One class's curves, by fold and then by point.
#[derive(Default)]
pub struct Curves {
    true_positive_rates: Vec<Vec<f64>>,
    precisions: Vec<Vec<f64>>,
    net_benefits: Vec<Vec<f64>>,
    prevalences: Vec<f64>,
}

impl Curves {
    pub fn add_fold(&mut self, ranking: &Ranking) {
        let if_defined = |curve: fn(&Ranking) -> Vec<f64>| ranking.has_both_classes().then(|| curve(ranking));
        self.true_positive_rates.push(if_defined(true_positive_rates).unwrap_or_default());
        self.precisions.push(if_defined(precisions).unwrap_or_default());
        self.net_benefits.push(net_benefits(ranking));
        self.prevalences.push(ranking.positives as f64 / (ranking.positives + ranking.negatives) as f64);
    }

    pub fn tables(&self, design: &Design) -> Artifact {
        let mean = |folds: &[Vec<f64>], point: usize, at: f64, lowest: f64| {
            let value_of = |fold: usize| folds[fold].get(point).copied().unwrap_or(f64::NAN);
            let estimate = design.estimate(value_of).within((lowest, 1.0));
            [at, estimate.mean, estimate.low, estimate.high]
        };
        let roc = std::iter::once(0.0).chain(false_positive_rates()).enumerate();
        let roc = roc.map(|(point, at)| mean(&self.true_positive_rates, point, at, 0.0));
        let precision_recall = recalls().enumerate().map(|(point, at)| mean(&self.precisions, point, at, 0.0));
        let decision = thresholds().enumerate().map(|(point, at)| mean(&self.net_benefits, point, at, f64::MIN));
        let prevalence = design.estimate(|fold| self.prevalences[fold]).mean;
        let treat_all: Vec<f64> = thresholds().map(|at| net_benefit(prevalence, 1.0 - prevalence, at)).collect();
        let decision = with_floats(Table::new(), ["threshold", "net_benefit", "low", "high"], decision);
        Artifact::new()
            .with("roc", with_floats(Table::new(), ["fpr", "tpr", "low", "high"], roc))
            .with(
                "precision_recall",
                with_floats(Table::new(), ["recall", "precision", "low", "high"], precision_recall),
            )
            .with("decision", decision.with("treat_all", treat_all))
    }
}

/// The origin, then the top of the curve at each rate. Tied rows make a straight line.
fn true_positive_rates(ranking: &Ranking) -> Vec<f64> {
    let mut steps = ranking.cumulative().peekable();
    let height = |rate: f64| {
        // The slack keeps a rate that is a whole number of rows from rounding down to one fewer.
        let allowed = rate * ranking.negatives as f64;
        let whole_rows = (allowed + 1e-6) as u64;
        while steps.next_if(|&(_, _, negatives)| negatives <= whole_rows).is_some() {}
        steps.peek().map_or(1.0, |&(step, positives, negatives)| {
            let beyond = ((negatives as f64 - allowed) / f64::from(step.negatives)).min(1.0);
            (positives as f64 - beyond * f64::from(step.positives)) / ranking.positives as f64
        })
    };
    std::iter::once(0.0).chain(false_positive_rates().map(height)).collect()
}

/// At the highest threshold that reaches each recall, so the area under the steps is the average precision.
fn precisions(ranking: &Ranking) -> Vec<f64> {
    let mut steps = ranking.cumulative().peekable();
    let precision = |point: u32| {
        let needed = (u64::from(point) * ranking.positives).div_ceil(INTERVALS.into()).max(1);
        while steps.next_if(|&(_, positives, _)| positives < needed).is_some() {}
        steps.peek().map_or(f64::NAN, |&(_, positives, negatives)| positives as f64 / (positives + negatives) as f64)
    };
    (0..=INTERVALS).map(precision).collect()
}

/// Of treating the rows whose probability is at least the threshold.
fn net_benefits(ranking: &Ranking) -> Vec<f64> {
    let rows = (ranking.positives + ranking.negatives) as f64;
    let (mut steps, mut treated) = (ranking.cumulative().peekable(), (0, 0));
    let benefit = |threshold: f64| {
        while let Some((_, positives, negatives)) = steps.next_if(|(step, ..)| step.probability >= threshold) {
            treated = (positives, negatives);
        }
        net_benefit(treated.0 as f64 / rows, treated.1 as f64 / rows, threshold)
    };
    let mut benefits: Vec<f64> = thresholds().rev().map(benefit).collect();
    benefits.reverse();
    benefits
}

fn net_benefit(true_positives: f64, false_positives: f64, threshold: f64) -> f64 {
    true_positives - false_positives * threshold / (1.0 - threshold)
}
