//! The seam between networks and the devices that run them.
//!
//! A network declares its weights in a [`Blueprint`] and computes its logits through [`Backend`]. The training loop
//! sees a device only as a [`Stack`] of folds. Every random number is drawn on the host from the fold's own seed, so
//! backends agree with each other, and a fold does not depend on the folds beside it.

mod blueprint;
pub mod cpu;
mod dropout;
mod memory;
mod stack;
#[cfg(feature = "cuda")]
pub(crate) mod torch;

use std::ops::Range;

pub use self::blueprint::{BatchNorm, Blueprint, Linear, Norm, Source, Start, Weights};
pub use self::dropout::Dropout;
pub use self::memory::{OutOfMemory, in_stacks_that_fit};
pub use self::stack::{Batches, Examples, Member, Model, Scorer, Stack, Update, scorer, stack};

/// What layer and batch normalisation add to the variance.
const NORM_EPSILON: f32 = 1e-5;

/// A value in a forward pass: for each row of data, some tokens of one width. A plain vector is one token.
#[derive(Clone, Copy, Debug)]
pub struct Rows(usize);

#[derive(Clone, Copy, Debug)]
pub enum Activation {
    Identity,
    /// ReLU, then dropout.
    Relu(Dropout),
}

#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// Each takes an equal slice of the width.
    pub heads: usize,
    /// Multiplies the scores before the softmax.
    pub scale: f32,
    /// Applied to the softmax.
    pub dropout: Dropout,
}

/// What [`Backend::gate`] makes of a value before it multiplies another.
#[derive(Clone, Copy, Debug)]
pub enum Gate {
    Identity,
    /// 1 above zero, else 0.
    Step,
    Relu,
    Gelu,
    Sigmoid,
    /// This number less the value.
    TakenFrom(f32),
}

/// The operations that networks are made of. Each records its gradient in training.
///
/// Outside training every row is treated on its own. In training, two operations mix the rows of a group (see
/// [`Blueprint::group`]).
pub trait Backend {
    /// The row's inputs, as one token.
    fn inputs(&mut self) -> Rows;

    /// The tokens of [`Blueprint::tokens`]. A token is its row of `offsets`, plus each of its inputs times that input's
    /// row of `slopes`.
    fn tokens(&mut self, offsets: Weights, slopes: Weights) -> Rows;

    /// `activation(x · weights + bias)` for each token.
    fn linear(&mut self, x: Rows, layer: Linear, activation: Activation) -> Rows;

    /// As [`Self::linear`], with a layer for each token. The layers' weights lie one below another, as do their biases.
    fn linear_by_token(&mut self, x: Rows, layers: Linear) -> Rows;

    /// `activation(x * gain + bias)`, with a row of `gain` and of `bias` for each token. A lone token is repeated.
    fn rescale(&mut self, x: Rows, gain: Weights, bias: Option<Weights>, activation: Activation) -> Rows;

    /// `(x + branch) * scale`.
    fn add(&mut self, x: Rows, branch: Rows, scale: f32) -> Rows;

    /// `dropout(x * gate(by))`.
    fn gate(&mut self, x: Rows, by: Rows, gate: Gate, dropout: Dropout) -> Rows;

    fn relu(&mut self, x: Rows) -> Rows {
        self.gate(x, x, Gate::Step, Dropout::NONE)
    }

    /// The nearest point to one token that has no negative value and sums to 1. In training, a row's loss gains
    /// `entropy_cost` times the result's entropy.
    fn sparsemax(&mut self, x: Rows, entropy_cost: f32) -> Rows;

    /// For each query, the values weighted by the softmax of its products with the keys.
    fn attention(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows;

    /// The layer normalisation of `x + dropout(branch)`.
    fn add_and_normalise(&mut self, x: Rows, branch: Rows, dropout: Dropout, norm: Norm) -> Rows;

    /// Layer normalisation.
    fn normalise(&mut self, x: Rows, norm: Norm) -> Rows;

    /// Normalises each place of one token: over the row's group in training, and else by the running statistics.
    fn batch_normalise(&mut self, x: Rows, norm: BatchNorm) -> Rows;

    /// Attention among rows of one token, without dropout. In training a row attends to its group. Otherwise it attends
    /// to itself and to [`Blueprint::context`], whose rows attend to each other.
    fn attention_among_rows(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows;

    fn first_token(&mut self, x: Rows) -> Rows;

    /// The same values in the same order, as this many tokens. Either it or `x` has one token.
    fn reshape(&mut self, x: Rows, tokens: usize) -> Rows;

    /// One token made of some places of other single tokens, end to end.
    fn splice(&mut self, pieces: &[(Rows, Range<usize>)]) -> Rows;

    /// From one token, a token per head that keeps the head's slice and is zero elsewhere.
    fn split_heads(&mut self, x: Rows, heads: usize) -> Rows;

    /// From a token per head, one token that takes each head's slice from that head's token.
    fn join_heads(&mut self, x: Rows) -> Rows;
}

/// A forward pass over weights that were declared in a [`Blueprint`].
///
/// One fold's network drives a whole stack, so `logits` must make the same calls whatever the columns are, unless
/// [`Blueprint::can_be_padded`] is false.
pub trait Network: Send + Sync {
    /// A token with a value for each class. Several tokens are an ensemble: training takes the mean of their losses,
    /// and prediction the mean of their probabilities.
    fn logits(&self, backend: &mut dyn Backend) -> Rows;

    /// The most tokens that a row has. It sets how many rows the CPU takes at a time.
    fn tokens(&self) -> usize {
        1
    }
}
