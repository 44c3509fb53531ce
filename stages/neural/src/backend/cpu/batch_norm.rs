//! Batch normalisation. In training a pass is one group of the batch, and its padding counts for nothing.

use super::lanes::{kernel, splat, vectors, vectors_mut};
use super::store::add_scaled;
use super::tape::{Shape, Tape};
use crate::backend::{BatchNorm, NORM_EPSILON, Rows};

#[derive(Clone, Copy)]
struct Batch<'a> {
    values: &'a [f32],
    shape: Shape,
    rows: f32,
    /// A vector for each of the shape's groups: 1 for a row, and 0 for padding.
    is_row: &'a [f32],
}

/// For each place, its mean and its variance.
type Statistics<'a> = [&'a [f32]; 2];

pub fn batch_normalise(tape: &mut Tape, x: Rows, BatchNorm { norm, statistics: running }: BatchNorm) -> Rows {
    let (shape, rows) = (tape[x].shape, tape.rows as f32);
    assert_eq!(shape.tokens, 1);
    let (mut y, mut is_row) = (tape.buffer(shape), tape.scratch(shape.groups));
    is_row.fill(0.0);
    is_row[..tape.rows].fill(1.0);
    let batch = Batch { values: &tape[x].values, shape, rows, is_row: &is_row };
    let [mean, variance] =
        if tape.training { measure(tape.arch, batch) } else { running.map(|it| tape.store[it].to_vec()) };
    forward(tape.arch, &mut y, batch, [&mean, &variance], [&tape.store[norm.gain], &tape.store[norm.bias]]);
    let is_row = tape.keep_for_backward(is_row);

    tape.record(shape, y, move |tape, _, mut dy| {
        let batch_share = rows * tape.share;
        for (weights, (seen, unbias)) in
            running.into_iter().zip([(&mean, 1.0), (&variance, rows / (rows - 1.0).max(1.0))])
        {
            let mut distance = tape.store.take_gradient(weights);
            add_scaled(&mut distance, &tape.store[weights], batch_share);
            add_scaled(&mut distance, seen, -batch_share * unbias);
            tape.store.return_gradients([weights], [distance]);
        }
        let mut gradients = [norm.gain, norm.bias].map(|weights| tape.store.take_gradient(weights));
        let batch = Batch { values: &tape[x].values, shape, rows, is_row: &is_row };
        backward(tape.arch, &mut dy, batch, [&mean, &variance], &tape.store[norm.gain], &mut gradients);
        tape.store.return_gradients([norm.gain, norm.bias], gradients);
        tape.recycle(is_row);
        tape.give_gradient(x, dy);
    })
}

kernel! {
    fn measure<S>(simd, batch: Batch<'_>) -> [Vec<f32>; 2] {
        let (x, is_row, stride) = (vectors(simd, batch.values), vectors(simd, batch.is_row), batch.shape.stride());
        let (mut means, mut variances) = (vec![0.0; batch.shape.width], vec![0.0; batch.shape.width]);
        for (place, mean) in means.iter_mut().enumerate() {
            let mut total = splat(simd, 0.0);
            for (line, &is_row) in x.chunks_exact(stride).zip(is_row) {
                total = line[place].mul_add(is_row, total);
            }
            *mean = total.sum() / batch.rows;
        }
        for (place, (variance, &mean)) in variances.iter_mut().zip(&means).enumerate() {
            let mut total = splat(simd, 0.0);
            for (line, &is_row) in x.chunks_exact(stride).zip(is_row) {
                let centred = (line[place] - splat(simd, mean)) * is_row;
                total = centred.mul_add(centred, total);
            }
            *variance = total.sum() / batch.rows;
        }
        [means, variances]
    }
}

kernel! {
    fn forward<S>(simd, y: &mut [f32], batch: Batch<'_>, statistics: Statistics<'_>, norm: [&[f32]; 2]) {
        let (x, y, stride) = (vectors(simd, batch.values), vectors_mut(simd, y), batch.shape.stride());
        for place in 0..batch.shape.width {
            let (mean, bias) = (splat(simd, statistics[0][place]), splat(simd, norm[1][place]));
            let scale = splat(simd, norm[0][place] / (statistics[1][place] + NORM_EPSILON).sqrt());
            for (group, &is_row) in vectors(simd, batch.is_row)[..batch.shape.groups].iter().enumerate() {
                y[group * stride + place] = ((x[group * stride + place] - mean) * is_row).mul_add(scale, bias);
            }
        }
    }
}

kernel! {
    /// Leaves the input's gradient in `dy`, and adds the gain's and the bias's to `gradients`.
    fn backward<S>(
        simd,
        dy: &mut [f32],
        batch: Batch<'_>,
        statistics: Statistics<'_>,
        gain: &[f32],
        gradients: &mut [Vec<f32>; 2],
    ) {
        let (x, dy, stride) = (vectors(simd, batch.values), vectors_mut(simd, dy), batch.shape.stride());
        for (place, &gain) in gain.iter().enumerate() {
            let mean = splat(simd, statistics[0][place]);
            let scale = (statistics[1][place] + NORM_EPSILON).sqrt().recip();
            let (mut total, mut along) = (splat(simd, 0.0), splat(simd, 0.0));
            for group in 0..batch.shape.groups {
                total += dy[group * stride + place];
                along = dy[group * stride + place].mul_add(x[group * stride + place] - mean, along);
            }
            let (total, along) = (total.sum(), along.sum() * scale);
            gradients[0][place] += along;
            gradients[1][place] += total;
            let (shift, slope) = (splat(simd, total / batch.rows), splat(simd, along * scale / batch.rows));
            for (group, &is_row) in vectors(simd, batch.is_row)[..batch.shape.groups].iter().enumerate() {
                let at = group * stride + place;
                dy[at] = (dy[at] - (x[at] - mean).mul_add(slope, shift)) * (is_row * splat(simd, gain * scale));
            }
        }
    }
}
