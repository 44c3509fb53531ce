//! Sums and gated products of two values, place by place.

use std::f32::consts::LOG2_E;

use pulp::Simd;

use super::lanes::{Lanes, kernel, splat, vectors, vectors_mut};
use super::mask::Mask;
use super::tape::{Shape, Tape};
use crate::backend::{Dropout, Gate, Rows};

pub fn add(tape: &mut Tape, x: Rows, branch: Rows, scale: f32) -> Rows {
    let shape = tape[x].shape;
    assert_eq!(shape, tape[branch].shape);
    let mut y = tape.buffer(shape);
    scaled_sum(tape.arch, &mut y, &tape[x].values, &tape[branch].values, shape, scale);
    tape.record(shape, y, move |tape, _, mut dy| {
        let mut copy = tape.buffer(shape);
        scale_and_copy(tape.arch, &mut dy, &mut copy, shape, scale);
        tape.give_gradient(x, dy);
        tape.give_gradient(branch, copy);
    })
}

pub fn gate(tape: &mut Tape, x: Rows, by: Rows, gate: Gate, dropout: Dropout) -> Rows {
    let shape = tape[x].shape;
    assert_eq!(shape, tape[by].shape);
    tape.reserve_mask(shape.width);
    let mut y = tape.buffer(shape);
    forward(tape.arch, &mut y, [&tape[x].values, &tape[by].values], shape, gate, tape.mask(dropout));
    tape.record(shape, y, move |tape, _, mut dy| {
        let mut d_by = tape.buffer(shape);
        backward(tape.arch, &mut dy, &mut d_by, [&tape[x].values, &tape[by].values], shape, gate, tape.mask(dropout));
        tape.give_gradient(x, dy);
        tape.give_gradient(by, d_by);
    })
}

/// The gate's value and its slope.
#[inline(always)]
fn evaluate<S: Simd>(gate: Gate, x: Lanes<S>) -> [Lanes<S>; 2] {
    let simd = x.1;
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    match gate {
        Gate::Identity => [x, one],
        Gate::Step => [one.only_where(x.is_positive()), zero],
        Gate::Relu => [zero.max(x), one.only_where(x.is_positive())],
        Gate::TakenFrom(whole) => [splat(simd, whole) - x, zero - one],
        Gate::Sigmoid => {
            let odds = (x.abs() * splat(simd, -LOG2_E)).exp2();
            let larger = one / (one + odds);
            let smaller = odds * larger;
            [larger.where_else(x.is_positive(), smaller), larger * smaller]
        }
        Gate::Gelu => {
            // The normal distribution's tail, to 1e-7: Abramowitz and Stegun, 26.2.17.
            const SERIES: [f32; 5] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
            let density = (x * x * splat(simd, -0.5 * LOG2_E)).exp2() * splat(simd, 0.398_942_3);
            let ratio = one / x.abs().mul_add(splat(simd, 0.231_641_9), one);
            let mut series = splat(simd, SERIES[0]);
            for &coefficient in &SERIES[1..] {
                series = series.mul_add(ratio, splat(simd, coefficient));
            }
            let tail = density * ratio * series;
            let below = (one - tail).where_else(x.is_positive(), tail);
            [x * below, x.mul_add(density, below)]
        }
    }
}

kernel! {
    fn forward<S>(simd, y: &mut [f32], inputs: [&[f32]; 2], shape: Shape, gate: Gate, mask: Mask<'_>) {
        let (x, by, stride) = (vectors(simd, inputs[0]), vectors(simd, inputs[1]), shape.stride());
        for (line, y) in vectors_mut(simd, y).chunks_exact_mut(stride).enumerate() {
            let mask = mask.token(simd, line / shape.tokens, 0, line % shape.tokens);
            let inputs = x[line * stride..].iter().zip(&by[line * stride..]);
            for (place, (y, (&x, &by))) in y[..shape.width].iter_mut().zip(inputs).enumerate() {
                *y = mask.apply(place, x * evaluate(gate, by)[0]);
            }
        }
    }
}

kernel! {
    /// Leaves the first input's gradient in `dy`.
    fn backward<S>(
        simd,
        dy: &mut [f32],
        d_by: &mut [f32],
        inputs: [&[f32]; 2],
        shape: Shape,
        gate: Gate,
        mask: Mask<'_>,
    ) {
        let (x, by, stride) = (vectors(simd, inputs[0]), vectors(simd, inputs[1]), shape.stride());
        let d_by = vectors_mut(simd, d_by);
        for (line, dy) in vectors_mut(simd, dy).chunks_exact_mut(stride).enumerate() {
            let mask = mask.token(simd, line / shape.tokens, 0, line % shape.tokens);
            let gradients = dy[..shape.width].iter_mut().zip(&mut d_by[line * stride..]);
            let inputs = x[line * stride..].iter().zip(&by[line * stride..]);
            for (place, ((dy, d_by), (&x, &by))) in gradients.zip(inputs).enumerate() {
                let (kept, [value, slope]) = (mask.apply(place, *dy), evaluate(gate, by));
                (*dy, *d_by) = (kept * value, kept * x * slope);
            }
        }
    }
}

kernel! {
    fn scaled_sum<S>(simd, y: &mut [f32], x: &[f32], branch: &[f32], shape: Shape, scale: f32) {
        let (x, branch, stride) = (vectors(simd, x), vectors(simd, branch), shape.stride());
        for (line, y) in vectors_mut(simd, y).chunks_exact_mut(stride).enumerate() {
            let terms = x[line * stride..].iter().zip(&branch[line * stride..]);
            for (y, (&x, &branch)) in y[..shape.width].iter_mut().zip(terms) {
                *y = (x + branch) * splat(simd, scale);
            }
        }
    }
}

kernel! {
    fn scale_and_copy<S>(simd, values: &mut [f32], copy: &mut [f32], shape: Shape, scale: f32) {
        let copies = vectors_mut(simd, copy).chunks_exact_mut(shape.stride());
        for (values, copy) in vectors_mut(simd, values).chunks_exact_mut(shape.stride()).zip(copies) {
            for (value, copy) in values[..shape.width].iter_mut().zip(copy) {
                *value = *value * splat(simd, scale);
                *copy = *value;
            }
        }
    }
}
