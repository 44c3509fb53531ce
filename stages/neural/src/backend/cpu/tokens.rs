//! From a row's inputs to a token for each column.

use std::ops::Range;

use super::lanes::{kernel, splat, transpose_square, vectors, vectors_mut};
use super::tape::{INPUTS, Shape, Tape};
use crate::backend::{Rows, Weights};

#[derive(Clone, Copy)]
struct Inputs<'a> {
    values: &'a [f32],
    shape: Shape,
    /// The inputs of each token.
    tokens: &'a [Range<usize>],
}

impl<'a> Inputs<'a> {
    fn of(tape: &'a Tape) -> Self {
        Self { values: &tape[INPUTS].values, shape: tape[INPUTS].shape, tokens: &tape.store.blueprint().tokens }
    }
}

pub fn tokens(tape: &mut Tape, offsets: Weights, slopes: Weights) -> Rows {
    let declared = &tape.store.blueprint()[offsets];
    let shape = Shape { groups: tape[INPUTS].shape.groups, tokens: declared.rows, width: declared.columns };
    let mut y = tape.buffer(shape);
    forward(tape.arch, &mut y, shape, Inputs::of(tape), &tape.store[offsets], &tape.store[slopes]);
    tape.record(shape, y, move |tape, _, mut dy| {
        let mut gradients = [offsets, slopes].map(|weights| tape.store.take_gradient(weights));
        backward(tape.arch, &mut dy, shape, Inputs::of(tape), &mut gradients);
        tape.store.return_gradients([offsets, slopes], gradients);
        tape.recycle(dy);
    })
}

kernel! {
    fn forward<S>(simd, y: &mut [f32], shape: Shape, inputs: Inputs<'_>, offsets: &[f32], slopes: &[f32]) {
        let width = shape.width;
        let mut lines = vectors_mut(simd, y).chunks_exact_mut(shape.stride());
        for x in vectors(simd, inputs.values).chunks_exact(inputs.shape.stride()) {
            for ((own, offsets), y) in inputs.tokens.iter().zip(offsets.chunks_exact(width)).zip(&mut lines) {
                // The first input goes in with the offset, which saves a pass. The leading token takes zero of it.
                let value = if own.is_empty() { splat(simd, 0.0) } else { x[own.start] };
                for ((y, &offset), &slope) in y.iter_mut().zip(offsets).zip(&slopes[own.start * width..]) {
                    *y = value.mul_add(splat(simd, slope), splat(simd, offset));
                }
                for input in own.start + 1..own.end {
                    for (y, &slope) in y.iter_mut().zip(&slopes[input * width..][..width]) {
                        *y = x[input].mul_add(splat(simd, slope), *y);
                    }
                }
            }
        }
    }
}

kernel! {
    fn backward<S>(simd, dy: &mut [f32], shape: Shape, inputs: Inputs<'_>, gradients: &mut [Vec<f32>; 2]) {
        let [d_offsets, d_slopes] = gradients;
        let (width, lanes) = (shape.width, S::F32_LANES);
        let mut lines = vectors_mut(simd, dy).chunks_exact_mut(shape.stride());
        for x in inputs.values.chunks_exact(inputs.shape.stride() * lanes) {
            let tokens = inputs.tokens.iter().zip(d_offsets.chunks_exact_mut(width));
            for ((own, d_offsets), dy) in tokens.zip(&mut lines) {
                for start in (0..width).step_by(lanes) {
                    let (rows, sum) = transpose_square(&mut dy[start..]);
                    sum.add_to(&mut d_offsets[start..]);
                    for input in own.clone() {
                        let mut sum = splat(simd, 0.0);
                        for (row, &x) in rows.iter().zip(&x[input * lanes..][..lanes]) {
                            sum = row.mul_add(splat(simd, x), sum);
                        }
                        sum.add_to(&mut d_slopes[input * width..][start..width]);
                    }
                }
            }
        }
    }
}
