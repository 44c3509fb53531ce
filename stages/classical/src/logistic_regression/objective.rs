//! The penalised log loss and its gradient, in one pass over the columns where they lie.
//!
//! A point holds, for each free class, an intercept and then a coefficient per centred input.

use std::ops::Range;

use super::sparse::Sparse;
use crate::additive::BLOCK;
use crate::sums::{add_scaled, dot, mean, sum_pairs, vectorised};

pub struct Objective<'a> {
    pub inputs: Vec<&'a [f64]>,
    /// Each input is in one of these two, by its place.
    sparse: Vec<(usize, Sparse)>,
    dense: Vec<usize>,
    labels: &'a [u32],
    class_weights: &'a [f64],
    pub penalty: f64,
    pub means: Vec<f64>,
    /// The classes that have parameters: those with rows, except that the first of two has a logit of 0.
    pub free_classes: Vec<usize>,
    is_binary: bool,
    pub total_weight: f64,
}

pub struct Evaluation {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// For each free class and row, the loss's second derivative in the logit. Empty unless asked for.
    pub spreads: Vec<Vec<f64>>,
}

impl<'a> Objective<'a> {
    pub fn new(inputs: Vec<&'a [f64]>, labels: &'a [u32], class_weights: &'a [f64], penalty: f64) -> Self {
        let mut free_classes: Vec<usize> = (0..class_weights.len()).filter(|&it| class_weights[it] > 0.0).collect();
        let is_binary = free_classes.len() == 2;
        if is_binary {
            free_classes.remove(0);
        }
        let mut means = vec![0.0; inputs.len()];
        vectorised(
            #[inline(always)]
            || {
                for (own, input) in means.iter_mut().zip(&inputs) {
                    *own = mean(input);
                }
            },
        );
        let total_weight = labels.iter().map(|&label| class_weights[label as usize]).sum();
        let (mut sparse, mut dense) = (Vec::new(), Vec::new());
        for (place, input) in inputs.iter().enumerate() {
            match Sparse::of(input) {
                Some(values) => sparse.push((place, values)),
                None => dense.push(place),
            }
        }
        Self { inputs, sparse, dense, labels, class_weights, penalty, means, free_classes, is_binary, total_weight }
    }

    /// Parameters per class.
    pub fn width(&self) -> usize {
        self.inputs.len() + 1
    }

    /// Removes the part of a vector that moves all classes' logits alike. The optimum has none of it.
    pub fn centre(&self, vector: &mut [f64]) {
        if self.is_binary {
            return;
        }
        let mut shared = vec![0.0; self.width()];
        for class in vector.chunks_exact(self.width()) {
            add_scaled(&mut shared, 1.0 / self.free_classes.len() as f64, class);
        }
        vector.chunks_exact_mut(self.width()).for_each(|class| add_scaled(class, -1.0, &shared));
    }

    pub fn evaluate(&self, point: &[f64], with_spreads: bool) -> Evaluation {
        let (width, gradient) = (self.width(), self.of_penalty(point));
        let spreads = vec![Vec::new(); if with_spreads { self.free_classes.len() } else { 0 }];
        let mut total = Evaluation { loss: 0.5 * dot(&gradient, point), gradient, spreads };

        let mut residuals = vec![[0.0; BLOCK]; self.free_classes.len()];
        let mut spreads = residuals.clone();
        vectorised(
            #[inline(always)]
            || {
                for rows in self.blocks() {
                    for (logits, parameters) in residuals.iter_mut().zip(point.chunks_exact(width)) {
                        self.write_logits(rows.clone(), parameters, logits);
                    }
                    total.loss += self.logits_to_residuals(&self.labels[rows.clone()], &mut residuals, &mut spreads);
                    for (residuals, gradient) in residuals.iter().zip(total.gradient.chunks_exact_mut(width)) {
                        self.add_gradient(rows.clone(), &residuals[..rows.len()], gradient);
                    }
                    total.spreads.iter_mut().zip(&spreads).for_each(|(all, own)| all.extend(&own[..rows.len()]));
                }
            },
        );
        total
    }

    /// How one class's gradient changes along a direction in its parameters.
    pub fn change_along(&self, direction: &[f64], spreads: &[f64]) -> Vec<f64> {
        let (mut change, mut logits) = (self.of_penalty(direction), [0.0; BLOCK]);
        vectorised(
            #[inline(always)]
            || {
                for rows in self.blocks() {
                    self.write_logits(rows.clone(), direction, &mut logits);
                    logits.iter_mut().zip(&spreads[rows.clone()]).for_each(|(logit, spread)| *logit *= spread);
                    self.add_gradient(rows.clone(), &logits[..rows.len()], &mut change);
                }
            },
        );
        change
    }

    /// The second derivative in each of one class's parameters.
    pub fn diagonal(&self, spreads: &[f64]) -> Vec<f64> {
        let mut diagonal = self.of_penalty(&vec![1.0; self.width()]);
        vectorised(
            #[inline(always)]
            || {
                for rows in self.blocks() {
                    let spreads = &spreads[rows.clone()];
                    let total = sum_pairs(spreads, spreads, |spread, _| spread);
                    diagonal[0] += total;
                    for &(input, ref sparse) in &self.sparse {
                        let mean = self.means[input];
                        let excess = |&(row, value): &(usize, f64)| value * (value - 2.0 * mean) * spreads[row];
                        diagonal[1 + input] +=
                            sparse.block(rows.start).iter().map(excess).sum::<f64>() + mean * mean * total;
                    }
                    for &input in &self.dense {
                        let [(values, mean)] = self.centred([input], rows.clone());
                        diagonal[1 + input] +=
                            sum_pairs(values, spreads, |value, spread| (value - mean).powi(2) * spread);
                    }
                }
            },
        );
        diagonal
    }

    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.labels.len()).step_by(BLOCK).map(|start| start..self.labels.len().min(start + BLOCK))
    }

    /// The penalty's gradient, which leaves out the intercepts.
    fn of_penalty(&self, point: &[f64]) -> Vec<f64> {
        let mut gradient: Vec<f64> = point.iter().map(|value| self.penalty * value).collect();
        gradient.iter_mut().step_by(self.width()).for_each(|intercept| *intercept = 0.0);
        gradient
    }

    #[inline(always)]
    fn write_logits(&self, rows: Range<usize>, parameters: &[f64], logits: &mut [f64; BLOCK]) {
        let at_zero = self.sparse.iter().map(|&(input, _)| parameters[1 + input] * self.means[input]);
        logits.fill(parameters[0] - at_zero.sum::<f64>());
        for (input, sparse) in &self.sparse {
            sparse.block(rows.start).iter().for_each(|&(row, value)| logits[row] += parameters[1 + input] * value);
        }
        let (fours, rest) = self.dense.as_chunks::<4>();
        for &inputs in fours {
            self.add_terms(inputs, rows.clone(), parameters, logits);
        }
        for &input in rest {
            self.add_terms([input], rows.clone(), parameters, logits);
        }
    }

    /// Replaces each logit by the loss's derivative in it, writes the second derivative, and returns the loss.
    #[inline(always)]
    fn logits_to_residuals(&self, labels: &[u32], logits: &mut [[f64; BLOCK]], spreads: &mut [[f64; BLOCK]]) -> f64 {
        // By class, so that one logarithm serves many rows.
        let (mut loss, mut products) = (0.0, vec![1f64; self.class_weights.len()]);
        for (row, &label) in labels.iter().enumerate() {
            let weight = self.class_weights[label as usize];
            let (mut largest, mut total, mut own) = (f64::NEG_INFINITY, 0.0, 0.0);
            if self.is_binary {
                // One exponential serves both classes.
                let logit = logits[0][row];
                let smaller = (-logit.abs()).exp();
                (largest, total) = (logit.max(0.0), 1.0 + smaller);
                own = if label as usize == self.free_classes[0] { logit } else { 0.0 };
                logits[0][row] = if logit < 0.0 { smaller } else { 1.0 };
            } else {
                logits.iter().for_each(|logits| largest = largest.max(logits[row]));
                for (logits, &class) in logits.iter_mut().zip(&self.free_classes) {
                    own = if label as usize == class { logits[row] } else { own };
                    logits[row] = (logits[row] - largest).exp();
                    total += logits[row];
                }
            }
            let product = &mut products[label as usize];
            *product *= total;
            loss +=
                weight * (largest - own + if *product > 1e200 { std::mem::replace(product, 1.0).ln() } else { 0.0 });
            for ((logits, spreads), &class) in logits.iter_mut().zip(&mut *spreads).zip(&self.free_classes) {
                let probability = logits[row] / total;
                logits[row] = weight * (probability - f64::from(label as usize == class));
                spreads[row] = weight * probability * (1.0 - probability);
            }
        }
        loss + sum_pairs(&products, self.class_weights, |product, weight| weight * product.ln())
    }

    #[inline(always)]
    fn add_gradient(&self, rows: Range<usize>, residuals: &[f64], gradient: &mut [f64]) {
        let total = sum_pairs(residuals, residuals, |residual, _| residual);
        gradient[0] += total;
        for &(input, ref sparse) in &self.sparse {
            let slope: f64 = sparse.block(rows.start).iter().map(|&(row, value)| value * residuals[row]).sum();
            gradient[1 + input] += slope - self.means[input] * total;
        }
        let (fours, rest) = self.dense.as_chunks::<4>();
        for &inputs in fours {
            self.add_slopes(inputs, rows.clone(), residuals, gradient);
        }
        for &input in rest {
            self.add_slopes([input], rows.clone(), residuals, gradient);
        }
    }

    #[inline(always)]
    fn add_slopes<const N: usize>(&self, inputs: [usize; N], rows: Range<usize>, residuals: &[f64], to: &mut [f64]) {
        const LANES: usize = 8;
        let (columns, mut sums) = (self.centred(inputs, rows), [[0.0; LANES]; N]);
        let (chunks, rest) = residuals.as_chunks::<LANES>();
        for (place, residuals) in chunks.iter().enumerate() {
            for (sums, (values, mean)) in sums.iter_mut().zip(columns) {
                let values = &values[place * LANES..][..LANES];
                for lane in 0..LANES {
                    sums[lane] += (values[lane] - mean) * residuals[lane];
                }
            }
        }
        for ((input, sums), (values, mean)) in inputs.into_iter().zip(sums).zip(columns) {
            let rest = values[chunks.len() * LANES..].iter().zip(rest).map(|(value, it)| (value - mean) * it);
            to[1 + input] += sums.into_iter().chain(rest).sum::<f64>();
        }
    }

    /// Several columns go in one sweep, which reads and writes the rows' own numbers once for all of them.
    #[inline(always)]
    fn add_terms<const N: usize>(&self, inputs: [usize; N], rows: Range<usize>, parameters: &[f64], to: &mut [f64]) {
        let (columns, logits) = (self.centred(inputs, rows.clone()), &mut to[..rows.len()]);
        let coefficients = inputs.map(|input| parameters[1 + input]);
        for (row, logit) in logits.iter_mut().enumerate() {
            let mut sum = *logit;
            for ((values, mean), coefficient) in columns.into_iter().zip(coefficients) {
                sum += coefficient * (values[row] - mean);
            }
            *logit = sum;
        }
    }

    /// Some rows of these inputs, each with its mean.
    #[inline(always)]
    fn centred<const N: usize>(&self, inputs: [usize; N], rows: Range<usize>) -> [(&[f64], f64); N] {
        let mut columns = [(&[][..], 0.0); N];
        for (column, input) in columns.iter_mut().zip(inputs) {
            *column = (&self.inputs[input][rows.start..][..rows.len()], self.means[input]);
        }
        columns
    }
}
