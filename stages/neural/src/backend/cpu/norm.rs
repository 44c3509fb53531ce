//! Layer normalisation, with dropout and a residual sum in the same pass.

use super::lanes::{kernel, splat, vectors, vectors_mut};
use super::mask::Mask;
use super::tape::{Shape, Tape};
use crate::backend::{Dropout, NORM_EPSILON, Norm, Rows};

/// What the backward pass needs. Without training each holds one token, and is written over for the next.
struct Saved<'a> {
    /// The sums less their mean, laid out as the result is.
    centred: &'a mut [f32],
    /// For each token, one over the standard deviation.
    scales: &'a mut [f32],
}

pub fn normalise(tape: &mut Tape, x: Rows, branch: Option<Rows>, dropout: Dropout, norm: Norm) -> Rows {
    let shape = tape[x].shape;
    assert!(branch.is_none_or(|branch| shape == tape[branch].shape));
    tape.reserve_mask(shape.width);
    let saved_lines = if tape.training { shape.lines() } else { 1 };
    let (mut centred, mut scales) = (tape.scratch(saved_lines * shape.stride()), tape.scratch(saved_lines));
    let mut y = tape.buffer(shape);
    let terms = (&*tape[x].values, branch.map(|branch| &*tape[branch].values));
    let saved = Saved { centred: &mut centred, scales: &mut scales };
    forward(
        tape.arch,
        &mut y,
        saved,
        shape,
        terms,
        [&tape.store[norm.gain], &tape.store[norm.bias]],
        tape.mask(dropout),
    );
    let (mut centred, mut scales) = (tape.keep_for_backward(centred), tape.keep_for_backward(scales));

    tape.record(shape, y, move |tape, _, mut dy| {
        let mut sums = tape.scratch(2 * shape.width);
        let saved = Saved { centred: &mut centred, scales: &mut scales };
        backward(tape.arch, &mut dy, saved, &mut sums, shape, &tape.store[norm.gain], tape.mask(dropout));
        for (weights, sums) in [norm.gain, norm.bias].into_iter().zip(sums.chunks(shape.width * tape.lanes)) {
            add_lanes(tape.arch, tape.store.gradient_mut(weights), sums);
        }
        tape.recycle(sums);
        tape.recycle(scales);
        tape.give_gradient(x, dy);
        match branch {
            Some(branch) => tape.give_gradient(branch, centred),
            None => tape.recycle(centred),
        }
    })
}

kernel! {
    fn forward<S>(
        simd,
        y: &mut [f32],
        saved: Saved<'_>,
        shape: Shape,
        terms: (&[f32], Option<&[f32]>),
        norm: [&[f32]; 2],
        mask: Mask<'_>,
    ) {
        let (stride, width) = (shape.stride(), shape.width);
        let (centred, scales) = (vectors_mut(simd, saved.centred), vectors_mut(simd, saved.scales));
        let (share, saved_lines) = (splat(simd, 1.0 / width as f32), centred.len() / stride);
        for (line, y) in vectors_mut(simd, y).chunks_exact_mut(stride).enumerate() {
            let mask = mask.token(simd, line / shape.tokens, 0, line % shape.tokens);
            let centred = &mut centred[line % saved_lines * stride..][..width];
            let sums = centred.iter_mut().zip(&vectors(simd, terms.0)[line * stride..]);
            let mut total = splat(simd, 0.0);
            if let Some(branch) = terms.1 {
                for (place, ((sum, &x), &branch)) in sums.zip(&vectors(simd, branch)[line * stride..]).enumerate() {
                    *sum = x + mask.apply(place, branch);
                    total += *sum;
                }
            } else {
                for (sum, &x) in sums {
                    *sum = x;
                    total += x;
                }
            }
            let (mean, mut squares) = (total * share, splat(simd, 0.0));
            for value in centred.iter_mut() {
                *value = *value - mean;
                squares += *value * *value;
            }
            let scale = splat(simd, 1.0) / squares.mul_add(share, splat(simd, NORM_EPSILON)).sqrt();
            scales[line % saved_lines] = scale;
            for ((y, &value), (&gain, &bias)) in y.iter_mut().zip(&*centred).zip(norm[0].iter().zip(norm[1])) {
                *y = (value * scale).mul_add(splat(simd, gain), splat(simd, bias));
            }
        }
    }
}

kernel! {
    /// Leaves the residual's gradient in `dy`, the branch's in `saved.centred`, and the gain's and the bias's, lane by
    /// lane, in `sums`.
    fn backward<S>(
        simd,
        dy: &mut [f32],
        saved: Saved<'_>,
        sums: &mut [f32],
        shape: Shape,
        gain: &[f32],
        mask: Mask<'_>,
    ) {
        let (stride, width) = (shape.stride(), shape.width);
        sums.fill(0.0);
        let (d_gain, d_bias) = vectors_mut(simd, sums).split_at_mut(width);
        let (centred, scales) = (vectors_mut(simd, saved.centred), vectors(simd, saved.scales));
        let share = splat(simd, 1.0 / width as f32);
        for (line, dy) in vectors_mut(simd, dy).chunks_exact_mut(stride).enumerate() {
            let (centred, scale) = (&mut centred[line * stride..][..width], scales[line]);
            let (mut total, mut along) = (splat(simd, 0.0), splat(simd, 0.0));
            let sums = d_gain.iter_mut().zip(d_bias.iter_mut()).zip(gain);
            for ((dy, &value), ((d_gain, d_bias), &gain)) in dy.iter_mut().zip(&*centred).zip(sums) {
                let normalised = value * scale;
                *d_gain = dy.mul_add(normalised, *d_gain);
                *d_bias += *dy;
                *dy = *dy * splat(simd, gain);
                total += *dy;
                along += *dy * normalised;
            }
            let (mean, slope) = (total * share, along * share * scale);
            let mask = mask.token(simd, line / shape.tokens, 0, line % shape.tokens);
            for (place, (dy, value)) in dy.iter_mut().zip(centred).enumerate() {
                *dy = (*dy - value.mul_add(slope, mean)) * scale;
                *value = mask.apply(place, *dy);
            }
        }
    }
}

kernel! {
    fn add_lanes<S>(simd, sums: &mut [f32], by_lane: &[f32]) {
        for (sum, vector) in sums.iter_mut().zip(vectors(simd, by_lane)) {
            *sum += vector.sum();
        }
    }
}
