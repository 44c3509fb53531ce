//! The training rows' logits, and the derivatives of their log loss.

use std::f64::consts::{LN_2, LOG2_E};

use foldwise_api::FitData;

use crate::sums::vectorised;
use crate::trees::lanes::ROUNDER;

/// The loss's downward slope in one logit, and its curvature, each times the row's weight.
pub type Derivatives = [f64; 2];

pub struct LogLoss<'a> {
    pub labels: &'a [u32],
    /// By row.
    pub weights: Vec<f64>,
    /// The classes that get trees: those with training rows or, if there are two, the second.
    pub outputs: Vec<usize>,
    /// By output and row.
    pub logits: Vec<Vec<f64>>,
    /// By output and row, as of the last [`Self::start_round`]. Empty with one output.
    pub probabilities: Vec<Vec<f64>>,
}

impl<'a> LogLoss<'a> {
    /// The logits of the classes' weighted shares. The first class that has rows gets 0.
    pub fn prior_intercepts(data: &FitData, class_weights: &[f64]) -> Vec<f64> {
        let totals = data.class_counts().into_iter().zip(class_weights).map(|(count, weight)| count as f64 * weight);
        let logits: Vec<f64> = totals.map(f64::ln).collect();
        let first = logits.iter().copied().find(|logit| logit.is_finite()).unwrap_or_default();
        logits.iter().map(|logit| logit - first).collect()
    }

    pub fn new(labels: &'a [u32], class_weights: &[f64], intercepts: &[f64]) -> Self {
        let mut outputs: Vec<usize> = (0..class_weights.len()).filter(|&class| class_weights[class] > 0.0).collect();
        if outputs.len() == 2 {
            outputs.remove(0);
        }
        let logits: Vec<_> = outputs.iter().map(|&class| vec![intercepts[class]; labels.len()]).collect();
        let probabilities = if outputs.len() > 1 { logits.clone() } else { Vec::new() };
        let weights = labels.iter().map(|&label| class_weights[label as usize]).collect();
        Self { labels, weights, outputs, logits, probabilities }
    }

    /// Fixes the probabilities that all of a round's trees start from.
    pub fn start_round(&mut self) {
        const BLOCK: usize = 256;
        if self.probabilities.is_empty() {
            return;
        }
        vectorised(
            #[inline(always)]
            || {
                for start in (0..self.labels.len()).step_by(BLOCK) {
                    let (mut largest, mut totals) = ([f64::MIN; BLOCK], [0.0; BLOCK]);
                    for logits in &self.logits {
                        largest.iter_mut().zip(&logits[start..]).for_each(|(it, &logit)| *it = logit.max(*it));
                    }
                    for (logits, probabilities) in self.logits.iter().zip(&mut self.probabilities) {
                        let rows = logits[start..].iter().zip(&mut probabilities[start..]);
                        for ((logit, probability), (largest, total)) in rows.zip(largest.iter().zip(&mut totals)) {
                            *probability = exp(logit - largest);
                            *total += *probability;
                        }
                    }
                    for probabilities in &mut self.probabilities {
                        probabilities[start..].iter_mut().zip(&totals).for_each(|(it, total)| *it /= total);
                    }
                }
            },
        );
    }

    /// Each row's derivatives in one output. With several outputs, curvatures are multiplied by `damping`.
    pub fn derivatives(&self, output: usize, damping: f64, derivatives: &mut [Derivatives]) {
        let class = self.outputs[output] as u32;
        let rows = derivatives.iter_mut().zip(self.labels.iter().zip(&self.weights));
        vectorised(
            #[inline(always)]
            || {
                if let Some(probabilities) = self.probabilities.get(output) {
                    for ((pair, (&label, weight)), probability) in rows.zip(probabilities) {
                        let slope = f64::from(label == class) - probability;
                        *pair = [weight * slope, weight * damping * probability * (1.0 - probability)];
                    }
                    return;
                }
                for ((pair, (&label, weight)), logit) in rows.zip(&self.logits[output]) {
                    let odds = exp(*logit);
                    let against = 1.0 / (1.0 + odds);
                    let slope = if label == class { against } else { -odds * against };
                    *pair = [weight * slope, weight * odds * against * against];
                }
            },
        );
    }
}

/// The exponential to 12 digits, with no call or branch so that loops over it are vectorised. It saturates at a power
/// of ±60, where a probability is 0 or 1 for every purpose.
#[inline(always)]
pub fn exp(power: f64) -> f64 {
    const FACTORIALS: [f64; 11] = [3628800., 362880., 40320., 5040., 720., 120., 24., 6., 2., 1., 1.];
    let power = power.clamp(-60.0, 60.0);
    let doublings = power * LOG2_E + ROUNDER;
    let rest = power - (doublings - ROUNDER) * LN_2;
    let series = FACTORIALS.iter().fold(0.0, |sum, factorial| sum * rest + 1.0 / factorial);
    f64::from_bits(series.to_bits().wrapping_add(doublings.to_bits() << 52))
}
