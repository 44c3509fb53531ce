//! Leaf values by Newton's method: several steps for two classes, and one with the full Hessian for more.

use foldwise_api::cholesky;
use pulp::{Arch, Simd, WithSimd};

use crate::sums::vectorised;
use crate::trees::boosting::{LogLoss, exp};
use crate::trees::model::Grown;

/// The most numbers in a register.
const LANES: usize = 8;

pub struct Leaves {
    classes: usize,
    learning_rate: f64,
    l2: f64,
    steps: usize,
    /// The sizes of the values since [`Self::take_mean_size`], and their number.
    sizes: (f64, usize),
    /// For a leaf's rows, padded to whole lanes with weights of 0.
    odds: Vec<f64>,
    weights: Vec<f64>,
}

impl Leaves {
    pub fn new(classes: usize, learning_rate: f64, l2: f64, steps: usize) -> Self {
        Self { classes, learning_rate, l2, steps, sizes: (0.0, 0), odds: Vec::new(), weights: Vec::new() }
    }

    pub fn take_mean_size(&mut self) -> Option<f64> {
        let (total, count) = std::mem::take(&mut self.sizes);
        (count > 0).then(|| total / count as f64)
    }

    /// Pushes the leaf that has these rows, and adds its values to their logits.
    pub fn push(&mut self, rows: &[u32], loss: &mut LogLoss, grown: &mut Grown) {
        let (one, several);
        let steps: &[f64] = if loss.outputs.len() == 1 {
            one = [self.learning_rate * self.binary(rows, loss)];
            grown.push_leaf(rows.len() as f64, one);
            &one
        } else {
            several = self.multinomial(rows, loss);
            let mut by_class = vec![0.0; self.classes];
            loss.outputs.iter().zip(&several).for_each(|(&class, &step)| by_class[class] = step);
            grown.push_leaf(rows.len() as f64, by_class);
            &several
        };
        for (logits, step) in loss.logits.iter_mut().zip(steps) {
            rows.iter().for_each(|&row| logits[row as usize] += step);
        }
        self.sizes = (self.sizes.0 + steps.iter().map(|step| step * step).sum::<f64>().sqrt(), self.sizes.1 + 1);
    }

    /// The penalty damps each step, as in CatBoost, and is not charged on the value so far.
    fn binary(&mut self, rows: &[u32], loss: &LogLoss) -> f64 {
        let (logits, class) = (&loss.logits[0][..], loss.outputs[0] as u32);
        let mut positives = 0.0;
        for buffer in [&mut self.odds, &mut self.weights] {
            buffer.clear();
            buffer.resize(rows.len().next_multiple_of(LANES), 0.0);
        }
        for ((logit, weight), &row) in self.odds.iter_mut().zip(&mut self.weights).zip(rows) {
            (*logit, *weight) = (logits[row as usize], loss.weights[row as usize]);
            positives += *weight * f64::from(loss.labels[row as usize] == class);
        }
        vectorised(
            #[inline(always)]
            || self.odds.iter_mut().for_each(|logit| *logit = exp(*logit)),
        );
        let arch = Arch::new();
        let (mut value, mut low, mut high) = (0.0, f64::NEG_INFINITY, f64::INFINITY);
        for _ in 0..self.steps {
            let (expected, curvature) =
                arch.dispatch(Moments { odds: &self.odds, weights: &self.weights, factor: exp(value) });
            let step = (positives - expected) / (curvature + self.l2).max(1e-12);
            if step.abs() < 1e-7 {
                break;
            }
            // The best value lies between `low` and `high`, and a step that leaves them has overshot.
            *(if step > 0.0 { &mut low } else { &mut high }) = value;
            value = if (low..high).contains(&(value + step)) { value + step } else { low.midpoint(high) };
        }
        value
    }

    fn multinomial(&self, rows: &[u32], loss: &LogLoss) -> Vec<f64> {
        let count = loss.outputs.len();
        let (mut steps, mut hessian, mut own) = (vec![0.0; count], vec![0.0; count * count], vec![0.0; count]);
        for row in rows.iter().map(|&row| row as usize) {
            own.iter_mut().zip(&loss.probabilities).for_each(|(own, probabilities)| *own = probabilities[row]);
            for (output, line) in hessian.chunks_exact_mut(count).enumerate() {
                let weighted = loss.weights[row] * own[output];
                let is_label = loss.labels[row] as usize == loss.outputs[output];
                steps[output] += loss.weights[row] * f64::from(is_label) - weighted;
                line.iter_mut().zip(&own).for_each(|(entry, other)| *entry -= weighted * other);
                line[output] += weighted;
            }
        }
        // Adding the same to every logit changes nothing, so without a penalty the Hessian is singular.
        let largest = hessian.iter().copied().fold(1.0, f64::max);
        hessian.iter_mut().step_by(count + 1).for_each(|entry| *entry += self.l2.max(1e-9 * largest));
        cholesky::factorise(&mut hessian);
        cholesky::solve(&hessian, &mut steps);
        steps.iter().map(|step| self.learning_rate * step).collect()
    }
}

/// The weighted sums of `p` and `p(1 - p)`, when the rows' odds are multiplied by `factor`.
struct Moments<'a> {
    odds: &'a [f64],
    weights: &'a [f64],
    factor: f64,
}

impl WithSimd for Moments<'_> {
    type Output = (f64, f64);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let [zero, one, factor] = [simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_f64s(self.factor)];
        let (mut expected, mut curvature) = (zero, zero);
        for (&odds, &weight) in S::as_simd_f64s(self.odds).0.iter().zip(S::as_simd_f64s(self.weights).0) {
            let odds = simd.mul_f64s(odds, factor);
            let against = simd.div_f64s(one, simd.add_f64s(one, odds));
            let weighted = simd.mul_f64s(simd.mul_f64s(weight, odds), against);
            expected = simd.add_f64s(expected, weighted);
            curvature = simd.add_f64s(curvature, simd.mul_f64s(weighted, against));
        }
        (simd.reduce_sum_f64s(expected), simd.reduce_sum_f64s(curvature))
    }
}
