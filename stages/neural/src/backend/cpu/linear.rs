//! A linear layer, with its ReLU and dropout.

use super::lanes::{Buffer, kernel, splat, transpose_square, vectors, vectors_mut};
use super::mask::Mask;
use super::multiply::{Factor, Product, multiply};
use super::tape::{Shape, Tape};
use crate::backend::{Activation, Linear, Rows};

pub fn linear(tape: &mut Tape, x: Rows, layer: Linear, activation: Activation) -> Rows {
    let input = tape[x].shape;
    let output = Shape { width: tape.store.blueprint()[layer.weights].columns, ..input };
    let mut y = tape.buffer(output);
    let product = Product::new(
        [input.lines(), output.width, input.width],
        Factor::new(&tape[x].values, input.stride(), 1),
        Factor::new(&tape.store[layer.weights], 1, output.width),
    );
    let bias = layer.bias.map(|bias| &tape.store[bias]);
    multiply(tape.arch, &Product { shared: true, bias, ..product }, &mut y, [output.stride(), 1]);
    if let Activation::Relu(dropout) = activation {
        tape.reserve_mask(output.width);
        relu(tape.arch, &mut y, output, tape.mask(dropout));
    }

    tape.record(output, y, move |tape, y, mut dy| {
        if let Activation::Relu(dropout) = activation {
            relu_backward(tape.arch, &mut dy, &tape[y].values, output, tape.mask(dropout).scale());
        }
        if tape.needs_gradient(x) {
            let mut dx = tape.buffer(input);
            let product = Product::new(
                [input.lines(), input.width, output.width],
                Factor::new(&dy, output.stride(), 1),
                Factor::new(&tape.store[layer.weights], output.width, 1),
            );
            multiply(tape.arch, &Product { shared: true, ..product }, &mut dx, [input.stride(), 1]);
            tape.give_gradient(x, dx);
        }
        layer_backward(tape, x, layer, dy, output);
    })
}

/// The weights' gradient sums over rows, so for this product the lanes are turned to hold outputs.
fn layer_backward(tape: &mut Tape, x: Rows, layer: Linear, mut dy: Buffer, output: Shape) {
    let (arch, lanes, input) = (tape.arch, tape.lanes, tape[x].shape);
    transpose(arch, &mut dy, output, layer.bias.map(|bias| tape.store.gradient_mut(bias)));

    let squares = output.width.div_ceil(lanes);
    let mut gradient = tape.scratch(input.width * squares);
    let product = Product::new(
        [squares, input.width, lanes],
        Factor { values: &dy, line: lanes, step: 1, leap: output.stride() },
        Factor { values: &tape[x].values, line: lanes, step: 1, leap: input.stride() * lanes },
    );
    multiply(arch, &Product { shared: true, leaps: input.lines(), ..product }, &mut gradient, [1, squares]);
    add_rows(arch, tape.store.gradient_mut(layer.weights), &gradient, output.width);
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
    /// Transposes each square of places by rows where it lies, and adds the sums over rows to `sums`.
    fn transpose<S>(simd, dy: &mut [f32], shape: Shape, sums: Option<&mut [f32]>) {
        let mut sums = sums;
        for line in vectors_mut(simd, dy).chunks_exact_mut(shape.stride()) {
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
