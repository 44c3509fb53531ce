//! A gain and a bias for each place of each token, which is all that tells an ensemble's members apart.

use super::lanes::{kernel, splat, vectors, vectors_mut};
use super::linear::{activate, activate_backward, transpose};
use super::tape::{Shape, Tape};
use crate::backend::{Activation, Rows, Weights};

pub fn rescale(tape: &mut Tape, x: Rows, gain: Weights, bias: Option<Weights>, activation: Activation) -> Rows {
    let input = tape[x].shape;
    let shape = Shape { tokens: tape.store.blueprint()[gain].rows, ..input };
    assert!(input.tokens == 1 || input.tokens == shape.tokens);
    // How many lines of the result each line of the input makes.
    let copies = shape.tokens / input.tokens;
    let mut y = tape.buffer(shape);
    forward(tape.arch, &mut y, shape, &tape[x].values, copies, &tape.store[gain], bias.map(|bias| &tape.store[bias]));
    activate(tape, &mut y, shape, activation);

    tape.record(shape, y, move |tape, y, mut dy| {
        activate_backward(tape, y, &mut dy, activation);
        if tape.needs_gradient(x) {
            let mut dx = tape.buffer(input);
            backward(tape.arch, &mut dx, &dy, shape, copies, &tape.store[gain]);
            tape.give_gradient(x, dx);
        }
        let one_group = Shape { groups: 1, ..shape };
        let mut sums = tape.buffer(one_group);
        for (weights, is_gain) in [(gain, true)].into_iter().chain(bias.map(|bias| (bias, false))) {
            sum_groups(tape.arch, &mut sums, &dy, shape, is_gain.then_some(&*tape[x].values), copies);
            transpose(tape.arch, &mut sums, one_group, Some(tape.store.gradient_mut(weights)));
        }
        tape.recycle(sums);
        tape.recycle(dy);
    })
}

kernel! {
    fn forward<S>(simd, y: &mut [f32], shape: Shape, x: &[f32], copies: usize, gain: &[f32], bias: Option<&[f32]>) {
        for (line, y) in vectors_mut(simd, y).chunks_exact_mut(shape.stride()).enumerate() {
            let first = line % shape.tokens * shape.width;
            let places = y[..shape.width].iter_mut().zip(&vectors(simd, x)[line / copies * shape.stride()..]);
            if let Some(bias) = bias {
                for ((y, &x), (&gain, &bias)) in places.zip(gain[first..].iter().zip(&bias[first..])) {
                    *y = x.mul_add(splat(simd, gain), splat(simd, bias));
                }
            } else {
                for ((y, &x), &gain) in places.zip(&gain[first..]) {
                    *y = x * splat(simd, gain);
                }
            }
        }
    }
}

kernel! {
    fn backward<S>(simd, dx: &mut [f32], dy: &[f32], shape: Shape, copies: usize, gain: &[f32]) {
        for (line, dy) in vectors(simd, dy).chunks_exact(shape.stride()).enumerate() {
            let dx = &mut vectors_mut(simd, dx)[line / copies * shape.stride()..][..shape.width];
            let is_first = line % copies == 0;
            for ((dx, &dy), &gain) in dx.iter_mut().zip(dy).zip(&gain[line % shape.tokens * shape.width..]) {
                *dx = dy.mul_add(splat(simd, gain), if is_first { splat(simd, 0.0) } else { *dx });
            }
        }
    }
}

kernel! {
    /// Sums `dy`, times `x` if it is given, over the groups of rows.
    fn sum_groups<S>(simd, sums: &mut [f32], dy: &[f32], shape: Shape, x: Option<&[f32]>, copies: usize) {
        for (line, dy) in vectors(simd, dy).chunks_exact(shape.stride()).enumerate() {
            let sums = &mut vectors_mut(simd, sums)[line % shape.tokens * shape.stride()..][..shape.width];
            let is_first = line < shape.tokens;
            if let Some(x) = x {
                let x = &vectors(simd, x)[line / copies * shape.stride()..];
                for ((sum, &dy), &x) in sums.iter_mut().zip(dy).zip(x) {
                    *sum = dy.mul_add(x, if is_first { splat(simd, 0.0) } else { *sum });
                }
            } else {
                for (sum, &dy) in sums.iter_mut().zip(dy) {
                    *sum = if is_first { dy } else { *sum + dy };
                }
            }
        }
    }
}
