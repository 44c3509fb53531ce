//! Sparsemax, and the cost of its entropy.

use super::lanes::{kernel, splat, vectors, vectors_mut};
use super::tape::{Shape, Tape};
use crate::backend::Rows;

pub fn sparsemax(tape: &mut Tape, x: Rows, entropy_cost: f32) -> Rows {
    let shape = tape[x].shape;
    assert_eq!(shape.tokens, 1);
    let mut y = tape.buffer(shape);
    forward(tape.arch, &mut y, &tape[x].values, shape);
    // Where each positive result is, and its logarithm. Most are zero, and cost nothing.
    let mut logarithms = Vec::new();
    if tape.training {
        for (group, line) in y.chunks_exact(shape.stride() * tape.lanes).enumerate() {
            let (first, rows) = (group * line.len(), tape.rows - group * tape.lanes);
            for (float, &share) in line[..shape.width * tape.lanes].iter().enumerate() {
                if share > 0.0 && float & (tape.lanes - 1) < rows {
                    logarithms.push((first + float, share.ln()));
                }
            }
        }
        let entropy: f64 = logarithms.iter().map(|&(float, logarithm)| f64::from(-y[float] * logarithm)).sum();
        tape.penalty += f64::from(entropy_cost) * entropy;
    }
    tape.record(shape, y, move |tape, y, mut dy| {
        // The entropy's slope also has a constant, which the backward step would take away again.
        logarithms.into_iter().for_each(|(float, logarithm)| dy[float] -= entropy_cost * tape.share * logarithm);
        backward(tape.arch, &mut dy, &tape[y].values, shape);
        tape.give_gradient(x, dy);
    })
}

kernel! {
    /// Michelot's method, which needs no sorting: the threshold rises until no more places fall below it. A row that
    /// has settled keeps its threshold while those beside it go on.
    fn forward<S>(simd, y: &mut [f32], x: &[f32], shape: Shape) {
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        let lines = vectors_mut(simd, y).chunks_exact_mut(shape.stride());
        for (y, x) in lines.zip(vectors(simd, x).chunks_exact(shape.stride())) {
            let (y, mut largest) = (&mut y[..shape.width], x[0]);
            for &x in &x[..shape.width] {
                largest = largest.max(x);
            }
            for (y, &x) in y.iter_mut().zip(x) {
                *y = x - largest;
            }
            let (mut threshold, mut last_count) = (zero - one, zero);
            for _ in 0..shape.width {
                let (mut total, mut count) = (zero, zero);
                for &y in &*y {
                    let stays = (y - threshold).is_positive();
                    total += y.only_where(stays);
                    count += one.only_where(stays);
                }
                if (count - last_count).abs().sum() == 0.0 {
                    break;
                }
                (threshold, last_count) = (threshold.max((total - one) / count), count);
            }
            for y in y {
                *y = zero.max(*y - threshold);
            }
        }
    }
}

kernel! {
    fn backward<S>(simd, dy: &mut [f32], y: &[f32], shape: Shape) {
        let lines = vectors_mut(simd, dy).chunks_exact_mut(shape.stride());
        for (dy, y) in lines.zip(vectors(simd, y).chunks_exact(shape.stride())) {
            let (mut total, mut count) = (splat(simd, 0.0), splat(simd, 0.0));
            for (dy, y) in dy.iter().zip(&y[..shape.width]) {
                total += dy.only_where(y.is_positive());
                count += splat(simd, 1.0).only_where(y.is_positive());
            }
            let mean = total / count;
            for (dy, y) in dy.iter_mut().zip(&y[..shape.width]) {
                *dy = (*dy - mean).only_where(y.is_positive());
            }
        }
    }
}
