//! A linear layer, with its ReLU and dropout.

use super::lanes::{Buffer, kernel, splat, transpose_square, vectors, vectors_mut};
use super::mask::Mask;
use super::multiply::{Factor, Product, multiply};
use super::tape::{Shape, Tape};
use crate::backend::{Activation, Linear, Rows};

/// `layer` holds `layers` layers, one below another: one for all tokens, or one for each.
pub fn linear(tape: &mut Tape, x: Rows, layer: Linear, layers: usize, activation: Activation) -> Rows {
    let (input, lanes) = (tape[x].shape, tape.lanes);
    let output = Shape { width: tape.store.blueprint()[layer.weights].columns, ..input };
    let (lines, size) = (input.lines() / layers, input.width * output.width);
    let mut y = tape.buffer(output);
    for own in 0..layers {
        let product = Product::new(
            [lines, output.width, input.width],
            Factor::new(&tape[x].values[own * input.stride() * lanes..], layers * input.stride(), 1),
            Factor::new(&tape.store[layer.weights][own * size..], 1, output.width),
        );
        let bias = layer.bias.map(|bias| &tape.store[bias][own * output.width..]);
        let y = &mut y[own * output.stride() * lanes..];
        multiply(tape.arch, &Product { shared: true, bias, ..product }, y, [layers * output.stride(), 1]);
    }
    activate(tape, &mut y, output, activation);

    tape.record(output, y, move |tape, y, mut dy| {
        activate_backward(tape, y, &mut dy, activation);
        if tape.needs_gradient(x) {
            let mut dx = tape.buffer(input);
            for own in 0..layers {
                let product = Product::new(
                    [lines, input.width, output.width],
                    Factor::new(&dy[own * output.stride() * lanes..], layers * output.stride(), 1),
                    Factor::new(&tape.store[layer.weights][own * size..], output.width, 1),
                );
                let dx = &mut dx[own * input.stride() * lanes..];
                multiply(tape.arch, &Product { shared: true, ..product }, dx, [layers * input.stride(), 1]);
            }
            tape.give_gradient(x, dx);
        }
        layer_backward(tape, x, layer, layers, dy, output);
    })
}

pub fn activate(tape: &mut Tape, y: &mut [f32], shape: Shape, activation: Activation) {
    if let Activation::Relu(dropout) = activation {
        tape.reserve_mask(shape.width);
        relu(tape.arch, y, shape, tape.mask(dropout));
    }
}

pub fn activate_backward(tape: &Tape, y: Rows, dy: &mut [f32], activation: Activation) {
    if let Activation::Relu(dropout) = activation {
        relu_backward(tape.arch, dy, &tape[y].values, tape[y].shape, tape.mask(dropout).scale());
    }
}

/// The weights' gradient sums over rows, so for this product the lanes are turned to hold outputs.
fn layer_backward(tape: &mut Tape, x: Rows, layer: Linear, layers: usize, mut dy: Buffer, output: Shape) {
    let (arch, lanes, input) = (tape.arch, tape.lanes, tape[x].shape);
    transpose(arch, &mut dy, output, layer.bias.map(|bias| tape.store.gradient_mut(bias)));

    let (squares, leaps) = (output.width.div_ceil(lanes), input.lines() / layers);
    let mut gradient = tape.scratch(input.width * squares);
    for own in 0..layers {
        let (dy, inputs) = (&dy[own * output.stride() * lanes..], &tape[x].values[own * input.stride() * lanes..]);
        let product = Product::new(
            [squares, input.width, lanes],
            Factor { values: dy, line: lanes, step: 1, leap: layers * output.stride() },
            Factor { values: inputs, line: lanes, step: 1, leap: layers * input.stride() * lanes },
        );
        multiply(arch, &Product { shared: true, leaps, ..product }, &mut gradient, [1, squares]);
        let size = input.width * output.width;
        let sums = &mut tape.store.gradient_mut(layer.weights)[own * size..][..size];
        add_rows(arch, sums, &gradient, output.width);
    }
    tape.recycle(gradient);
    tape.recycle(dy);
}

kernel! {
    fn relu<S>(simd, y: &mut [f32], shape: Shape, mask: Mask<'_>) {
        for (line, y) in vectors_mut(simd, y).chunks_exact_mut(shape.stride()).enumerate() {
            let mask = mask.token(simd, line / shape.tokens, 0, line % shape.tokens);
            for (place, y) in y[..shape.width].iter_mut().enumerate() {
                *y = mask.apply(place, splat(simd, 0.0).max(*y));
            }
        }
    }
}

kernel! {
    /// An output is positive only if it passed both the ReLU and the dropout.
    fn relu_backward<S>(simd, dy: &mut [f32], y: &[f32], shape: Shape, scale: f32) {
        let lines = vectors_mut(simd, dy).chunks_exact_mut(shape.stride());
        for (dy, y) in lines.zip(vectors(simd, y).chunks_exact(shape.stride())) {
            for (dy, y) in dy.iter_mut().zip(&y[..shape.width]) {
                *dy = (*dy * splat(simd, scale)).only_where(y.is_positive());
            }
        }
    }
}

kernel! {
    /// Transposes each square of places by rows where it lies, and adds the sums over rows to `sums`, which has one row
    /// or a row for each token.
    pub fn transpose<S>(simd, dy: &mut [f32], shape: Shape, sums: Option<&mut [f32]>) {
        let mut sums = sums;
        for (number, line) in vectors_mut(simd, dy).chunks_exact_mut(shape.stride()).enumerate() {
            let mut sums = match &mut sums {
                Some(sums) if sums.len() == shape.width => Some(&mut **sums),
                Some(sums) => Some(&mut sums[number % shape.tokens * shape.width..][..shape.width]),
                None => None,
            };
            for start in (0..shape.width).step_by(S::F32_LANES) {
                let (_, sum) = transpose_square(&mut line[start..]);
                if let Some(sums) = &mut sums {
                    sum.add_to(&mut sums[start..]);
                }
            }
        }
    }
}

kernel! {
    /// Adds rows that are padded to whole vectors to rows that are not.
    fn add_rows<S>(simd, sums: &mut [f32], padded: &[f32], width: usize) {
        let rows = vectors(simd, padded).chunks_exact(width.div_ceil(S::F32_LANES));
        for (sums, row) in sums.chunks_exact_mut(width).zip(rows) {
            for (sums, vector) in sums.chunks_mut(S::F32_LANES).zip(row) {
                vector.add_to(sums);
            }
        }
    }
}
