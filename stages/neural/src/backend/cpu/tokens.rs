//! From a row's inputs to a token for each column.

use super::lanes::{kernel, splat, transpose_square, vectors, vectors_mut};
use super::tape::{INPUTS, Shape, Tape};
use crate::backend::{Rows, Weights};

#[derive(Clone, Copy)]
struct Inputs<'a> {
    values: &'a [f32],
    shape: Shape,
    /// How many inputs each column has.
    widths: &'a [usize],
}

impl<'a> Inputs<'a> {
    fn of(tape: &'a Tape) -> Self {
        Self { values: &tape[INPUTS].values, shape: tape[INPUTS].shape, widths: &tape.store.blueprint().widths }
    }

    /// The leading token has no inputs.
    fn token_widths(self) -> impl Iterator<Item = usize> {
        std::iter::once(0).chain(self.widths.iter().copied())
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
            let mut first = 0;
            for ((count, offsets), y) in inputs.token_widths().zip(offsets.chunks_exact(width)).zip(&mut lines) {
                // The first input goes in with the offset, which saves a pass. The leading token takes zero of it.
                let value = if count == 0 { splat(simd, 0.0) } else { x[first] };
                for ((y, &offset), &slope) in y.iter_mut().zip(offsets).zip(&slopes[first * width..]) {
                    *y = value.mul_add(splat(simd, slope), splat(simd, offset));
                }
                for input in first + 1..first + count {
                    for (y, &slope) in y.iter_mut().zip(&slopes[input * width..][..width]) {
                        *y = x[input].mul_add(splat(simd, slope), *y);
                    }
                }
                first += count;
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
            let mut first = 0;
            let tokens = inputs.token_widths().zip(d_offsets.chunks_exact_mut(width));
            for ((count, d_offsets), dy) in tokens.zip(&mut lines) {
                for start in (0..width).step_by(lanes) {
                    let (rows, sum) = transpose_square(&mut dy[start..]);
                    sum.add_to(&mut d_offsets[start..]);
                    for input in first..first + count {
                        let mut sum = splat(simd, 0.0);
                        for (row, &x) in rows.iter().zip(&x[input * lanes..][..lanes]) {
                            sum = row.mul_add(splat(simd, x), sum);
                        }
                        sum.add_to(&mut d_slopes[input * width..][start..width]);
                    }
                }
                first += count;
            }
        }
    }
}
