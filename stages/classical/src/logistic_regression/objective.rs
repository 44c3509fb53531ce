//! The penalised log loss, with its gradient and curvature, in one pass over the columns where they lie.
//!
//! A point holds, for each free class, an intercept and then a coefficient per centred input.

use std::ops::Range;

use super::sparse::Sparse;
use crate::additive::BLOCK;
use crate::sums::{add_scaled, dot, mean, sum_pairs, vectorised};

/// Curvature is kept within groups of this many parameters, so that its cost grows only linearly with a wide table.
const GROUP: usize = 256;

pub struct Objective<'a> {
    inputs: Vec<&'a [f64]>,
    /// By input.
    sparse: Vec<Option<Sparse>>,
    labels: &'a [u32],
    class_weights: &'a [f64],
    penalty: f64,
    pub means: Vec<f64>,
    /// The classes that have parameters: those with rows, except that the first of two has a logit of 0.
    pub free_classes: Vec<usize>,
    is_binary: bool,
    pub total_weight: f64,
}

/// The second derivatives among some consecutive parameters of one class.
pub struct Curvature {
    pub parameters: Range<usize>,
    /// Square and row-major.
    pub matrix: Vec<f64>,
}

pub struct Evaluation {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// Empty unless asked for.
    pub curvature: Vec<Curvature>,
}

impl<'a> Objective<'a> {
    pub fn new(inputs: Vec<&'a [f64]>, labels: &'a [u32], class_weights: &'a [f64], penalty: f64) -> Self {
        let mut free_classes: Vec<usize> = (0..class_weights.len()).filter(|&it| class_weights[it] > 0.0).collect();
        let is_binary = free_classes.len() == 2;
        if is_binary {
            free_classes.remove(0);
        }
        let means = inputs.iter().map(|input| mean(input)).collect();
        let total_weight = labels.iter().map(|&label| class_weights[label as usize]).sum();
        let sparse = inputs.iter().map(|input| Sparse::of(input)).collect();
        Self { inputs, sparse, labels, class_weights, penalty, means, free_classes, is_binary, total_weight }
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

    pub fn evaluate(&self, point: &[f64], with_curvature: bool) -> Evaluation {
        let width = self.width();
        let mut gradient: Vec<f64> = point.iter().map(|value| self.penalty * value).collect();
        gradient.iter_mut().step_by(width).for_each(|intercept| *intercept = 0.0);
        let curvature = if with_curvature { self.curvature_of_penalty() } else { Vec::new() };
        let mut total = Evaluation { loss: 0.5 * dot(&gradient, point), gradient, curvature };

        let mut residuals = vec![[0.0; BLOCK]; self.free_classes.len()];
        let mut spreads = residuals.clone();
        let mut scaled = vec![[0.0; BLOCK]; if with_curvature { width.min(GROUP) } else { 0 }];
        vectorised(
            #[inline(always)]
            || {
                for start in (0..self.labels.len()).step_by(BLOCK) {
                    let rows = start..self.labels.len().min(start + BLOCK);
                    for (logits, parameters) in residuals.iter_mut().zip(point.chunks_exact(width)) {
                        self.write_logits(rows.clone(), parameters, logits);
                    }
                    total.loss += self.logits_to_residuals(&self.labels[rows.clone()], &mut residuals, &mut spreads);
                    for (residuals, gradient) in residuals.iter().zip(total.gradient.chunks_exact_mut(width)) {
                        self.add_gradient(rows.clone(), &residuals[..rows.len()], gradient);
                    }
                    for group in &mut total.curvature {
                        let spreads = &spreads[group.parameters.start / width];
                        self.add_curvature(rows.clone(), spreads, &mut scaled, group);
                    }
                }
            },
        );
        total
    }

    fn curvature_of_penalty(&self) -> Vec<Curvature> {
        let width = self.width();
        let mut groups = Vec::new();
        for class in 0..self.free_classes.len() {
            for first in (0..width).step_by(GROUP) {
                let (size, start) = (GROUP.min(width - first), class * width + first);
                let mut matrix = vec![0.0; size * size];
                matrix.iter_mut().step_by(size + 1).skip(usize::from(first == 0)).for_each(|it| *it = self.penalty);
                groups.push(Curvature { parameters: start..start + size, matrix });
            }
        }
        groups
    }

    #[inline(always)]
    fn columns(&self) -> impl Iterator<Item = (&[f64], Option<&Sparse>, f64)> {
        self.inputs.iter().zip(&self.sparse).zip(&self.means).map(|((&input, it), &mean)| (input, it.as_ref(), mean))
    }

    #[inline(always)]
    fn write_logits(&self, rows: Range<usize>, parameters: &[f64], logits: &mut [f64; BLOCK]) {
        logits.fill(parameters[0]);
        let mut at_zero = 0.0;
        for ((input, sparse, mean), &coefficient) in self.columns().zip(&parameters[1..]) {
            if let Some(sparse) = sparse {
                sparse.block(rows.start).iter().for_each(|&(row, value)| logits[row] += coefficient * value);
                at_zero -= coefficient * mean;
                continue;
            }
            for (logit, value) in logits.iter_mut().zip(&input[rows.clone()]) {
                *logit += coefficient * (value - mean);
            }
        }
        logits.iter_mut().for_each(|logit| *logit += at_zero);
    }

    /// Replaces each logit by the loss's derivative in it, writes the second derivative, and returns the loss.
    #[inline(always)]
    fn logits_to_residuals(&self, labels: &[u32], logits: &mut [[f64; BLOCK]], spreads: &mut [[f64; BLOCK]]) -> f64 {
        let mut loss = 0.0;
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
            loss += weight * (total.ln() + (largest - own));
            for ((logits, spreads), &class) in logits.iter_mut().zip(&mut *spreads).zip(&self.free_classes) {
                let probability = logits[row] / total;
                logits[row] = weight * (probability - f64::from(label as usize == class));
                spreads[row] = weight * probability * (1.0 - probability);
            }
        }
        loss
    }

    #[inline(always)]
    fn add_gradient(&self, rows: Range<usize>, residuals: &[f64], gradient: &mut [f64]) {
        let total = sum_pairs(residuals, residuals, |residual, _| residual);
        gradient[0] += total;
        for ((input, sparse, mean), slope) in self.columns().zip(&mut gradient[1..]) {
            *slope += match sparse {
                Some(sparse) => {
                    sparse.block(rows.start).iter().map(|&(row, value)| value * residuals[row]).sum::<f64>()
                        - mean * total
                }
                None => sum_pairs(&input[rows.clone()], residuals, |value, residual| (value - mean) * residual),
            };
        }
    }

    #[inline(always)]
    fn add_curvature(
        &self,
        rows: Range<usize>,
        spreads: &[f64; BLOCK],
        scaled: &mut [[f64; BLOCK]],
        to: &mut Curvature,
    ) {
        let mut roots = *spreads;
        roots.iter_mut().for_each(|spread| *spread = spread.sqrt());
        let scaled = &mut scaled[..to.parameters.len()];
        for (scaled, parameter) in scaled.iter_mut().zip(to.parameters.clone()) {
            let Some(input) = (parameter % self.width()).checked_sub(1) else {
                *scaled = roots;
                continue;
            };
            let mean = self.means[input];
            for ((scaled, root), value) in scaled.iter_mut().zip(&roots).zip(&self.inputs[input][rows.clone()]) {
                *scaled = root * (value - mean);
            }
        }
        add_products(scaled, rows.len(), &mut to.matrix);
    }
}

/// Adds the dot product of each pair of columns, over their first `rows` values, to a square matrix.
#[allow(unsafe_code)]
fn add_products(columns: &[[f64; BLOCK]], rows: usize, matrix: &mut [f64]) {
    let size = columns.len();
    assert!(rows <= BLOCK && matrix.len() == size * size);
    let (values, stride) = (columns.as_flattened().as_ptr(), BLOCK as isize);
    // SAFETY: gemm has only a pointer interface. By the assertion, the strides stay within both slices.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            size, size, rows,
            matrix.as_mut_ptr(), size as isize, 1, true,
            values, 1, stride,
            values, stride, 1,
            1.0, 1.0, false, false, false, gemm::Parallelism::None,
        );
    }
}
