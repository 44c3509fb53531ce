//! Multi-head attention among the tokens of each row.

use super::lanes::{Buffer, kernel, splat, vectors_mut};
use super::mask::Mask;
use super::multiply::{Factor, Product, multiply};
use super::tape::{Shape, Tape};
use crate::backend::{Attention, Rows};

/// One head of one group of rows. Its scores are a square of queries by keys.
#[derive(Clone, Copy)]
struct Head {
    group: usize,
    head: usize,
    queries: usize,
    keys: usize,
    scale: f32,
    /// The head's share of the width.
    width: usize,
    stride: usize,
    lanes: usize,
}

impl Head {
    fn all(
        tape: &Tape,
        [queries, keys, values]: [Rows; 3],
        attention: Attention,
    ) -> impl Iterator<Item = Self> + use<> {
        let (shape, lanes, Attention { heads, scale, .. }) = (tape[queries].shape, tape.lanes, attention);
        assert!(tape[keys].shape == tape[values].shape && tape[keys].shape.width == shape.width);
        let (queries, keys, width, stride) =
            (shape.tokens, tape[keys].shape.tokens, shape.width / heads, shape.stride());
        (0..shape.groups * heads).map(move |it| Self {
            group: it / heads,
            head: it % heads,
            queries,
            keys,
            scale,
            width,
            stride,
            lanes,
        })
    }

    /// Where the head starts in a value with this many tokens.
    fn start(self, tokens: usize) -> usize {
        (self.group * tokens * self.stride + self.head * self.width) * self.lanes
    }

    /// The product of each query-side token with each key-side token.
    fn compare(self, tape: &Tape, by_query: &[f32], by_key: &[f32], square: &mut [f32]) {
        let left = Factor::new(&by_query[self.start(self.queries)..], self.stride, 1);
        let right = Factor::new(&by_key[self.start(self.keys)..], self.stride, 1);
        multiply(tape.arch, &Product::new([self.queries, self.keys, self.width], left, right), square, [self.keys, 1]);
    }

    /// For each query, the key-side tokens weighted by its row of the square.
    fn mix_keys(self, tape: &Tape, square: &[f32], by_key: &[f32], out: &mut [f32]) {
        self.mix(tape, Factor::new(square, self.keys, 1), [self.queries, self.keys], by_key, out);
    }

    /// For each key, the query-side tokens weighted by its column of the square.
    fn mix_queries(self, tape: &Tape, square: &[f32], by_query: &[f32], out: &mut [f32]) {
        self.mix(tape, Factor::new(square, 1, self.keys), [self.keys, self.queries], by_query, out);
    }

    fn mix(self, tape: &Tape, weights: Factor, [made, mixed]: [usize; 2], tokens: &[f32], out: &mut [f32]) {
        let product =
            Product::new([made, self.width, mixed], weights, Factor::new(&tokens[self.start(mixed)..], 1, self.stride));
        multiply(tape.arch, &product, &mut out[self.start(made)..], [self.stride, 1]);
    }
}

pub fn attention(tape: &mut Tape, inputs @ [queries, keys, values]: [Rows; 3], attention: Attention) -> Rows {
    let shape: Shape = tape[queries].shape;
    let square = shape.tokens * tape[keys].shape.tokens;
    tape.reserve_mask(tape[keys].shape.tokens);
    let mut y = tape.buffer(shape);
    let mut weights = tape.scratch(square);
    let mut softmaxes = Vec::new();
    for head in Head::all(tape, inputs, attention) {
        let mut kept = tape.training.then(|| tape.scratch(square));
        head.compare(tape, &tape[queries].values, &tape[keys].values, &mut weights);
        softmax(tape.arch, &mut weights, kept.as_deref_mut(), head, tape.mask(attention.dropout));
        head.mix_keys(tape, &weights, &tape[values].values, &mut y);
        softmaxes.extend(kept);
    }
    tape.recycle(weights);

    tape.record(shape, y, move |tape, _, dy| {
        let mut gradients: [Buffer; 3] = inputs.map(|input| tape.buffer(tape[input].shape));
        let [d_queries, d_keys, d_values] = &mut gradients;
        let mut d_scores = tape.scratch(square);
        for (head, mut weights) in Head::all(tape, inputs, attention).zip(softmaxes) {
            head.compare(tape, &dy, &tape[values].values, &mut d_scores);
            softmax_backward(tape.arch, &mut d_scores, &mut weights, head, tape.mask(attention.dropout));
            head.mix_queries(tape, &weights, &dy, d_values);
            head.mix_keys(tape, &d_scores, &tape[keys].values, d_queries);
            head.mix_queries(tape, &d_scores, &tape[queries].values, d_keys);
            tape.recycle(weights);
        }
        tape.recycle(d_scores);
        tape.recycle(dy);
        inputs.into_iter().zip(gradients).for_each(|(input, gradient)| tape.give_gradient(input, gradient));
    })
}

kernel! {
    /// Turns scores into weights, with dropout. `kept` gets them without it.
    fn softmax<S>(simd, scores: &mut [f32], kept: Option<&mut [f32]>, head: Head, mask: Mask<'_>) {
        let mut kept = kept;
        let scale = splat(simd, head.scale * std::f32::consts::LOG2_E);
        for (query, scores) in vectors_mut(simd, scores).chunks_exact_mut(head.keys).take(head.queries).enumerate() {
            let mut largest = scores[0];
            for &score in &*scores {
                largest = largest.max(score);
            }
            let mut total = splat(simd, 0.0);
            for score in scores.iter_mut() {
                *score = ((*score - largest) * scale).exp2();
                total += *score;
            }
            let share = splat(simd, 1.0) / total;
            if let Some(kept) = &mut kept {
                let mask = mask.token(simd, head.group, head.head, query);
                let kept = &mut vectors_mut(simd, kept)[query * head.keys..];
                for (key, (score, kept)) in scores.iter_mut().zip(kept).enumerate() {
                    *kept = *score * share;
                    *score = mask.apply(key, *kept);
                }
            } else {
                for score in scores {
                    *score = *score * share;
                }
            }
        }
    }
}

kernel! {
    /// Turns the weights' gradient into the scores', and applies the dropout to the softmax in `weights` again.
    fn softmax_backward<S>(simd, gradient: &mut [f32], weights: &mut [f32], head: Head, mask: Mask<'_>) {
        let scale = splat(simd, head.scale);
        let weights = vectors_mut(simd, weights).chunks_exact_mut(head.keys).take(head.queries);
        let gradients = vectors_mut(simd, gradient).chunks_exact_mut(head.keys);
        for (query, (gradient, weights)) in gradients.zip(weights).enumerate() {
            let mask = mask.token(simd, head.group, head.head, query);
            let mut total = splat(simd, 0.0);
            for (key, (gradient, &weight)) in gradient.iter_mut().zip(&*weights).enumerate() {
                *gradient = *gradient * mask.apply(key, weight);
                total += *gradient;
            }
            for (key, (gradient, weight)) in gradient.iter_mut().zip(weights).enumerate() {
                *gradient = (*gradient - *weight * total) * scale;
                *weight = mask.apply(key, *weight);
            }
        }
    }
}
