//! Where each of the [`Backend`]'s operations is.

use std::ops::Range;

use super::tape::{INPUTS, Tape};
use super::{among_rows, attention, batch_norm, elementwise, linear, norm, rearrange, rescale, sparsemax, tokens};
use crate::backend::{Activation, Attention, Backend, BatchNorm, Dropout, Gate, Linear, Norm, Rows, Weights};

impl Backend for Tape {
    fn inputs(&mut self) -> Rows {
        INPUTS
    }

    fn tokens(&mut self, offsets: Weights, slopes: Weights) -> Rows {
        tokens::tokens(self, offsets, slopes)
    }

    fn linear(&mut self, x: Rows, layer: Linear, activation: Activation) -> Rows {
        linear::linear(self, x, layer, 1, activation)
    }

    fn linear_by_token(&mut self, x: Rows, layers: Linear) -> Rows {
        linear::linear(self, x, layers, self[x].shape.tokens, Activation::Identity)
    }

    fn rescale(&mut self, x: Rows, gain: Weights, bias: Option<Weights>, activation: Activation) -> Rows {
        rescale::rescale(self, x, gain, bias, activation)
    }

    fn add(&mut self, x: Rows, branch: Rows, scale: f32) -> Rows {
        elementwise::add(self, x, branch, scale)
    }

    fn gate(&mut self, x: Rows, by: Rows, gate: Gate, dropout: Dropout) -> Rows {
        elementwise::gate(self, x, by, gate, dropout)
    }

    fn sparsemax(&mut self, x: Rows, entropy_cost: f32) -> Rows {
        sparsemax::sparsemax(self, x, entropy_cost)
    }

    fn attention(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows {
        attention::attention(self, [queries, keys, values], attention)
    }

    fn add_and_normalise(&mut self, x: Rows, branch: Rows, dropout: Dropout, norm: Norm) -> Rows {
        norm::normalise(self, x, Some(branch), dropout, norm)
    }

    fn normalise(&mut self, x: Rows, norm: Norm) -> Rows {
        norm::normalise(self, x, None, Dropout::NONE, norm)
    }

    fn batch_normalise(&mut self, x: Rows, norm: BatchNorm) -> Rows {
        batch_norm::batch_normalise(self, x, norm)
    }

    fn attention_among_rows(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows {
        among_rows::attention(self, [queries, keys, values], attention)
    }

    fn first_token(&mut self, x: Rows) -> Rows {
        rearrange::first_token(self, x)
    }

    fn reshape(&mut self, x: Rows, tokens: usize) -> Rows {
        rearrange::reshape(self, x, tokens)
    }

    fn splice(&mut self, pieces: &[(Rows, Range<usize>)]) -> Rows {
        rearrange::splice(self, pieces)
    }

    fn split_heads(&mut self, x: Rows, heads: usize) -> Rows {
        rearrange::split_heads(self, x, heads)
    }

    fn join_heads(&mut self, x: Rows) -> Rows {
        rearrange::join_heads(self, x)
    }
}
