//! A network's matrices and their gradients, with the work that is done once a step rather than once a row.

use std::sync::Arc;

use super::lanes::{Lanes, kernel, splat};
use crate::backend::{Blueprint, Model, Source, Update, Weights};
use crate::training::sigmoid;

#[derive(Clone)]
pub struct Store {
    model: Arc<Model>,
    input_columns: Vec<usize>,
    values: Vec<Vec<f32>>,
    /// Empty until [`Self::clear_gradients`].
    gradients: Vec<Vec<f32>>,
    /// Each column's gate, as of [`Self::derive`].
    gates: Vec<f32>,
    /// The context's keys and values in each attention among rows. [`Self::derive`] forgets them.
    pub contexts: Vec<[Vec<f32>; 2]>,
}

/// AdamW's running means of each matrix's gradient and of its square.
pub struct Moments(Vec<[Vec<f32>; 2]>);

impl Moments {
    pub fn new(blueprint: &Blueprint) -> Self {
        let zeros = |(weights, _)| std::array::from_fn(|_| vec![0.0; blueprint[weights].size()]);
        Self(blueprint.learned_matrices().map(zeros).collect())
    }
}

impl Store {
    pub fn new(model: Arc<Model>, mut parameters: &[f32]) -> Self {
        let blueprint = &model.blueprint;
        let mut values: Vec<_> = blueprint.matrices.iter().map(|matrix| vec![0.0; matrix.size()]).collect();
        for (weights, _) in blueprint.learned_matrices() {
            let own;
            (own, parameters) = parameters.split_at(blueprint[weights].size());
            values[weights.0].copy_from_slice(own);
        }
        let (gradients, gates, contexts) = Default::default();
        Self { input_columns: blueprint.input_columns(), values, gradients, gates, contexts, model }
    }

    pub fn blueprint(&self) -> &Blueprint {
        &self.model.blueprint
    }

    pub fn parameters(&self) -> Vec<f32> {
        self.learned_part(&self.values)
    }

    pub fn gradients(&self) -> Vec<f32> {
        self.learned_part(&self.gradients)
    }

    fn learned_part(&self, matrices: &[Vec<f32>]) -> Vec<f32> {
        let learned = self.blueprint().learned_matrices().filter_map(|(weights, _)| matrices.get(weights.0));
        learned.flatten().copied().collect()
    }

    pub fn gradient_mut(&mut self, weights: Weights) -> &mut [f32] {
        &mut self.gradients[weights.0]
    }

    /// Lends a gradient out, for a kernel that also reads the tape.
    pub fn take_gradient(&mut self, weights: Weights) -> Vec<f32> {
        std::mem::take(&mut self.gradients[weights.0])
    }

    pub fn return_gradients<const N: usize>(&mut self, weights: [Weights; N], gradients: [Vec<f32>; N]) {
        weights.into_iter().zip(gradients).for_each(|(weights, gradient)| self.gradients[weights.0] = gradient);
    }

    pub fn clear_gradients(&mut self) {
        self.gradients.resize(self.values.len(), Vec::new());
        for (gradient, values) in self.gradients.iter_mut().zip(&self.values) {
            gradient.clear();
            gradient.resize(values.len(), 0.0);
        }
    }

    /// Works out the matrices that are not learned. `noise` is the gates', and is empty outside training.
    pub fn derive(&mut self, noise: &[f32], temperature: f32) {
        let blueprint = &self.model.blueprint;
        self.contexts.clear();
        if let Some(logits) = blueprint.gates {
            let noisy = self.values[logits.0].iter().zip(noise.iter().chain(std::iter::repeat(&0.0)));
            self.gates.clear();
            self.gates.extend(noisy.map(|(logit, noise)| sigmoid((logit + noise) / temperature)));
        }
        for (place, matrix) in blueprint.matrices.iter().enumerate() {
            let (earlier, later) = self.values.split_at_mut(place);
            let (out, width) = (&mut later[0], matrix.columns);
            match &matrix.source {
                Source::Learned { .. } => {}
                Source::Projected { from, layer } => {
                    match layer.bias {
                        Some(bias) => out.chunks_exact_mut(width).for_each(|row| row.copy_from_slice(&earlier[bias.0])),
                        None => out.fill(0.0),
                    }
                    let left = View::new(&earlier[from.0], blueprint[*from].columns);
                    add_product(out, left, View::new(&earlier[layer.weights.0], width));
                }
                Source::Picked { from, rows } => {
                    for (out, row) in out.chunks_exact_mut(width).zip(rows) {
                        out.copy_from_slice(&earlier[from.0][row * width..][..width]);
                    }
                }
                Source::Gated { from, .. } => {
                    out.fill(0.0);
                    let rows = out.chunks_exact_mut(width).zip(earlier[from.0].chunks_exact(width));
                    for ((out, row), &column) in rows.zip(&self.input_columns) {
                        add_scaled(out, row, self.gates[column]);
                    }
                }
            }
        }
    }

    /// Passes the gradients of derived matrices on to the learned ones, and adds the gates' penalty.
    pub fn derive_backward(&mut self, temperature: f32, sparsity: f32) {
        let (blueprint, values) = (&self.model.blueprint, &self.values);
        for (place, matrix) in blueprint.matrices.iter().enumerate().rev() {
            let (earlier, later) = self.gradients.split_at_mut(place);
            let (gradient, width) = (&later[0], matrix.columns);
            match &matrix.source {
                Source::Learned { .. } => {}
                Source::Projected { from, layer } => {
                    let (left, out) =
                        (View::new(&values[from.0], blueprint[*from].columns), View::new(gradient, width));
                    add_product(&mut earlier[from.0], out, View::new(&values[layer.weights.0], width).transposed());
                    add_product(&mut earlier[layer.weights.0], left.transposed(), out);
                    if let Some(bias) = layer.bias {
                        gradient.chunks_exact(width).for_each(|row| add_scaled(&mut earlier[bias.0], row, 1.0));
                    }
                }
                Source::Picked { from, rows } => {
                    for (gradient, row) in gradient.chunks_exact(width).zip(rows) {
                        add_scaled(&mut earlier[from.0][row * width..], gradient, 1.0);
                    }
                }
                Source::Gated { from, logits } => {
                    for (input, (gradient, &column)) in
                        gradient.chunks_exact(width).zip(&self.input_columns).enumerate()
                    {
                        let gate = self.gates[column];
                        add_scaled(&mut earlier[from.0][input * width..], gradient, gate);
                        let along: f32 =
                            gradient.iter().zip(&values[from.0][input * width..]).map(|(a, b)| a * b).sum();
                        earlier[logits.0][column] += along * gate * (1.0 - gate) / temperature;
                    }
                }
            }
        }
        if let Some(logits) = blueprint.gates {
            for (gradient, &logit) in self.gradients[logits.0].iter_mut().zip(&values[logits.0]) {
                *gradient += sparsity * sigmoid(logit) * sigmoid(-logit);
            }
        }
    }

    pub fn update(&mut self, arch: pulp::Arch, moments: &mut Moments, update: Update) {
        let blueprint = &self.model.blueprint;
        let cut = update.clip.map_or(1.0, |most| {
            let trained = blueprint.learned_matrices().filter(|&(weights, _)| !blueprint.is_statistic(weights));
            let squares: f32 = trained.map(|(weights, _)| sum_of_squares(arch, &self.gradients[weights.0])).sum();
            (most / (squares.sqrt() + Update::CLIP_EPSILON)).min(1.0)
        });
        for ((weights, _), [means, squares]) in blueprint.learned_matrices().zip(&mut moments.0) {
            let (values, gradients) = (&mut self.values[weights.0], &self.gradients[weights.0]);
            if blueprint.is_statistic(weights) {
                add_scaled(values, gradients, -update.statistics_rate);
                continue;
            }
            let is_gates = blueprint.gates == Some(weights);
            let update = if is_gates { Update { decay: 1.0, step: update.gate_step, ..update } } else { update };
            adamw(arch, values, gradients, cut, means, squares, update);
        }
    }
}

impl std::ops::Index<Weights> for Store {
    type Output = [f32];

    fn index(&self, weights: Weights) -> &[f32] {
        &self.values[weights.0]
    }
}

kernel! {
    fn adamw<S>(
        _simd,
        values: &mut [f32],
        gradients: &[f32],
        cut: f32,
        means: &mut [f32],
        squares: &mut [f32],
        update: Update,
    ) {
        // The moments of a dead unit would decay into subnormal numbers, which are slow.
        const NEGLIGIBLE: f32 = 1e-30;
        for ((value, gradient), (mean, square)) in values.iter_mut().zip(gradients).zip(means.iter_mut().zip(squares)) {
            let gradient = gradient * cut;
            let new_mean = *mean + (gradient - *mean) * Update::MEAN_RATE as f32;
            let new_square = *square + (gradient * gradient - *square) * Update::SQUARE_RATE as f32;
            *mean = if new_mean.abs() < NEGLIGIBLE { 0.0 } else { new_mean };
            *square = if new_square < NEGLIGIBLE { 0.0 } else { new_square };
            let spread = new_square.sqrt() * update.correction + Update::EPSILON as f32;
            *value = *value * update.decay - update.step * new_mean / spread;
        }
    }
}

kernel! {
    fn sum_of_squares<S>(simd, values: &[f32]) -> f32 {
        let (whole, rest) = S::as_simd_f32s(values);
        let mut sum = splat(simd, 0.0);
        for &value in whole.iter().chain(&[simd.partial_load_f32s(rest)]) {
            sum = Lanes(value, simd).mul_add(Lanes(value, simd), sum);
        }
        sum.sum()
    }
}

pub fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

#[derive(Clone, Copy)]
struct View<'a> {
    values: &'a [f32],
    /// Rows and columns.
    size: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, size: [values.len() / columns, columns], strides: [columns as isize, 1] }
    }

    fn transposed(mut self) -> Self {
        self.size.reverse();
        self.strides.reverse();
        self
    }
}

#[rustfmt::skip]
fn add_product(sums: &mut [f32], left: View, right: View) {
    let ([rows, depth], [right_depth, columns]) = (left.size, right.size);
    assert!(depth == right_depth && sums.len() == rows * columns);
    // SAFETY: a view's size and strides come from its slice, and the three sizes agree.
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            sums.as_mut_ptr(), 1, columns as isize, true,
            left.values.as_ptr(), left.strides[1], left.strides[0],
            right.values.as_ptr(), right.strides[1], right.strides[0],
            1.0, 1.0, false, false, false, gemm::Parallelism::None,
        );
    }
}
