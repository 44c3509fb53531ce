//! Attention among rows. Each lane has its own row's query, and all lanes share the keys and values.

use super::lanes::{Lanes, kernel, splat, vectors, vectors_mut};
use super::store::add_scaled;
use super::tape::{Shape, Tape};
use crate::backend::{Attention, Rows};

#[derive(Clone, Copy)]
struct Operands<'a> {
    /// The rows' own queries, keys and values.
    own: [&'a [f32]; 3],
    /// The keys and values of the rows that are attended to, row by row.
    shared: &'a [Vec<f32>; 2],
    /// Whether a row also attends to itself, not being among those.
    with_self: bool,
    shape: Shape,
    attention: Attention,
}

pub fn attention(tape: &mut Tape, inputs: [Rows; 3], attention: Attention) -> Rows {
    let shape = tape[inputs[0]].shape;
    assert_eq!(shape.tokens, 1);
    let by_row = |x: Rows| (0..tape.rows).flat_map(|row| tape.read_token(&tape[x].values, shape, row, 0)).collect();
    let context = tape.store.contexts.get(tape.contexts_used);
    let with_self = context.is_some();
    let shared: [Vec<f32>; 2] = context.cloned().unwrap_or_else(|| [inputs[1], inputs[2]].map(by_row));
    tape.contexts_used += 1;

    let seen = shared[0].len() / shape.width;
    let (mut y, mut weights) = (tape.buffer(shape), tape.scratch(shape.groups * attention.heads * seen));
    let own = inputs.map(|x| &*tape[x].values);
    forward(tape.arch, &mut y, &mut weights, Operands { own, shared: &shared, with_self, shape, attention });
    if !tape.training && !with_self {
        // These rows are the context.
        tape.store.contexts.push(shared.clone());
    }
    let weights = tape.keep_for_backward(weights);

    tape.record(shape, y, move |tape, _, dy| {
        let (mut d_queries, mut d_scores) = (tape.buffer(shape), tape.scratch(shape.groups * attention.heads * seen));
        let own = inputs.map(|x| &*tape[x].values);
        let operands = Operands { own, shared: &shared, with_self, shape, attention };
        backward(tape.arch, &mut d_queries, &mut d_scores, &dy, &weights, operands);
        let (mut d_keys, mut d_values) = (tape.zeros(shape), tape.zeros(shape));
        to_attended_rows(tape, &mut d_keys, &d_scores, &tape[inputs[0]].values, shape, attention.heads);
        to_attended_rows(tape, &mut d_values, &weights, &dy, shape, attention.heads);
        [dy, weights, d_scores].into_iter().for_each(|buffer| tape.recycle(buffer));
        inputs.into_iter().zip([d_queries, d_keys, d_values]).for_each(|(x, gradient)| tape.give_gradient(x, gradient));
    })
}

/// For each row that is attended to, the sum of the attending rows' `tokens`, each head's slice times its weight.
fn to_attended_rows(tape: &Tape, out: &mut [f32], weights: &[f32], tokens: &[f32], shape: Shape, heads: usize) {
    let (rows, lanes, slice) = (tape.rows, tape.lanes, shape.width / heads);
    let (mut sums, mut token) = (vec![0.0; rows * shape.width], Vec::new());
    for row in 0..rows {
        token.clear();
        token.extend(tape.read_token(tokens, shape, row, 0));
        for (head, token) in token.chunks_exact(slice).enumerate() {
            let weights = weights[(row / lanes * heads + head) * rows * lanes + row % lanes..].iter().step_by(lanes);
            for (sums, &weight) in sums.chunks_exact_mut(shape.width).zip(weights) {
                add_scaled(&mut sums[head * slice..], token, weight);
            }
        }
    }
    sums.chunks_exact(shape.width).enumerate().for_each(|(row, sums)| tape.write_token(out, shape, row, 0, sums));
}

/// The products of a head's slice of the lanes' tokens with the same slice of each shared row.
#[inline(always)]
fn compare<S: pulp::Simd>(out: &mut [Lanes<S>], slice: &[Lanes<S>], shared: &[f32], width: usize) {
    for (out, row) in out.iter_mut().zip(shared.chunks(width)) {
        *out = splat(out.1, 0.0);
        for (&own, &value) in slice.iter().zip(row) {
            *out = own.mul_add(splat(own.1, value), *out);
        }
    }
}

/// Adds that slice of each shared row, times the lanes' weights for the row.
#[inline(always)]
fn mix<S: pulp::Simd>(slice: &mut [Lanes<S>], weights: &[Lanes<S>], shared: &[f32], width: usize) {
    for (&weight, row) in weights.iter().zip(shared.chunks(width)) {
        for (sum, &value) in slice.iter_mut().zip(row) {
            *sum = weight.mul_add(splat(weight.1, value), *sum);
        }
    }
}

kernel! {
    /// `weights` gets the softmax, by group of lanes, then head, then shared row.
    fn forward<S>(simd, y: &mut [f32], weights: &mut [f32], operands: Operands<'_>) {
        let Operands { own: [queries, keys, values], shared, with_self, shape, attention } = operands;
        let (queries, keys, values) = (vectors(simd, queries), vectors(simd, keys), vectors(simd, values));
        let (slice, scale) = (shape.width / attention.heads, splat(simd, attention.scale * std::f32::consts::LOG2_E));
        let heads = vectors_mut(simd, weights).chunks_exact_mut(shared[0].len() / shape.width);
        for (number, weights) in heads.take(shape.groups * attention.heads).enumerate() {
            let first = number % attention.heads * slice;
            let start = number / attention.heads * shape.stride() + first;
            let query = &queries[start..][..slice];
            compare(weights, query, &shared[0][first..], shape.width);
            let mut own = splat(simd, 0.0);
            for (&query, &key) in query.iter().zip(&keys[start..]) {
                own = query.mul_add(key, own);
            }
            let mut largest = own;
            for &score in &*weights {
                largest = largest.max(score);
            }
            let own = if with_self { ((own - largest) * scale).exp2() } else { splat(simd, 0.0) };
            let mut total = own;
            for score in weights.iter_mut() {
                *score = ((*score - largest) * scale).exp2();
                total += *score;
            }
            let share = splat(simd, 1.0) / total;
            for weight in weights.iter_mut() {
                *weight = *weight * share;
            }
            let y = &mut vectors_mut(simd, y)[start..][..slice];
            for (y, &value) in y.iter_mut().zip(&values[start..]) {
                *y = own * share * value;
            }
            mix(y, weights, &shared[1][first..], shape.width);
        }
    }
}

kernel! {
    fn backward<S>(
        simd,
        d_queries: &mut [f32],
        d_scores: &mut [f32],
        dy: &[f32],
        weights: &[f32],
        operands: Operands<'_>,
    ) {
        let Operands { shared, shape, attention, .. } = operands;
        let (slice, seen) = (shape.width / attention.heads, shared[0].len() / shape.width);
        let heads = vectors_mut(simd, d_scores).chunks_exact_mut(seen).zip(vectors(simd, weights).chunks_exact(seen));
        for (number, (d_scores, weights)) in heads.take(shape.groups * attention.heads).enumerate() {
            let first = number % attention.heads * slice;
            let start = number / attention.heads * shape.stride() + first;
            compare(d_scores, &vectors(simd, dy)[start..][..slice], &shared[1][first..], shape.width);
            let mut total = splat(simd, 0.0);
            for (&gradient, &weight) in d_scores.iter().zip(weights) {
                total = gradient.mul_add(weight, total);
            }
            for (gradient, &weight) in d_scores.iter_mut().zip(weights) {
                *gradient = (*gradient - total) * weight * splat(simd, attention.scale);
            }
            let d_query = &mut vectors_mut(simd, d_queries)[start..][..slice];
            d_query.fill(splat(simd, 0.0));
            mix(d_query, d_scores, &shared[0][first..], shape.width);
        }
    }
}
