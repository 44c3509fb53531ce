//! The random weights that rows have while one tree's splits are chosen.

use foldwise_api::Random;
use rand::{Rng, RngExt};

use crate::sums::{sum_pairs, vectorised};
use crate::trees::boosting::{Derivatives, LogLoss};
use crate::trees::rows::uniform;

pub struct Sampler {
    /// By output and row: the slope and the weight, both times the row's random weight.
    pub outputs: Vec<Vec<Derivatives>>,
    /// The share of rows for minimal variance sampling. Without it, weights are exponential (a Bayesian bootstrap).
    share: Option<f64>,
    /// By row: the size of its slopes, and then its random weight.
    sizes: Vec<f64>,
}

impl Sampler {
    pub fn new(subsample: Option<f64>, loss: &LogLoss) -> Self {
        let (rows, outputs) = (loss.labels.len(), loss.outputs.len());
        let usual = (outputs == 1).then_some(if rows < 100 { 1.0 } else { 0.8 });
        Self { outputs: vec![vec![[0.0; 2]; rows]; outputs], share: subsample.or(usual), sizes: vec![0.0; rows] }
    }

    /// Fills [`Self::outputs`], and returns the root mean square of the rows' slopes. `leaf_size` is the mean size of
    /// the last tree's values.
    pub fn draw(&mut self, loss: &LogLoss, leaf_size: Option<f64>, random: &mut Random) -> f64 {
        self.outputs.iter_mut().enumerate().for_each(|(output, pairs)| loss.derivatives(output, 1.0, pairs));
        vectorised(
            #[inline(always)]
            || {
                self.sizes.fill(0.0);
                for pairs in &self.outputs {
                    self.sizes.iter_mut().zip(pairs).for_each(|(size, [slope, _])| *size += slope * slope);
                }
                let typical = mean(&self.sizes, |square| square).sqrt();
                match self.share {
                    None => self.sizes.fill_with(|| -f64::from((1.0 - random.random::<f32>()).ln())),
                    Some(1.0) => self.sizes.fill(1.0),
                    Some(share) => {
                        let floor = leaf_size.unwrap_or_else(|| mean(&self.sizes, f64::sqrt));
                        self.sample(share, floor, random.next_u32());
                    }
                }
                for pairs in &mut self.outputs {
                    for ((pair, factor), weight) in pairs.iter_mut().zip(&self.sizes).zip(&loss.weights) {
                        *pair = [pair[0] * factor, weight * factor];
                    }
                }
                typical
            },
        )
    }

    /// Keeps each row with a chance in proportion to its size, up to 1, and weights it by the chance's inverse.
    #[inline(always)]
    fn sample(&mut self, share: f64, floor: f64, seed: u32) {
        self.sizes.iter_mut().for_each(|size| *size = (*size + floor * floor).sqrt().max(1e-100));
        // The mean chance is concave in the rate, so Newton's method climbs to the root without passing it.
        let mut rate = share / mean(&self.sizes, |size| size);
        for _ in 0..20 {
            let shortfall = share - mean(&self.sizes, |size| (size * rate).min(1.0));
            if shortfall < 0.005 * share {
                break;
            }
            rate += shortfall / mean(&self.sizes, |size| if size * rate < 1.0 { size } else { 0.0 });
        }
        for (row, size) in self.sizes.iter_mut().enumerate() {
            let chance = (*size * rate).min(1.0);
            *size = if f64::from(uniform(seed, row as u32)) < chance { 1.0 / chance } else { 0.0 };
        }
    }
}

#[inline(always)]
fn mean(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    sum_pairs(values, values, |value, _| term(value)) / values.len() as f64
}
