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

pub use self::blueprint::{Blueprint, Linear, Norm, Source, Start, Weights};
pub use self::dropout::Dropout;
pub use self::memory::{OutOfMemory, in_stacks_that_fit};
pub use self::stack::{Batches, Examples, Member, Model, Scorer, Stack, Update, scorer, stack};

/// What layer normalisation adds to the variance.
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

/// The operations that networks are made of. Each treats every row on its own, and records its gradient in training.
pub trait Backend {
    /// The row's inputs, as one token.
    fn inputs(&mut self) -> Rows;

    /// A leading token, then one for each column. A token is its row of `offsets`, plus each of the column's inputs
    /// times that input's row of `slopes`.
    fn tokens(&mut self, offsets: Weights, slopes: Weights) -> Rows;

    /// `activation(x · weights + bias)` for each token.
    fn linear(&mut self, x: Rows, layer: Linear, activation: Activation) -> Rows;

    /// For each query, the values weighted by the softmax of its products with the keys.
    fn attention(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows;

    /// The layer normalisation of `x + dropout(branch)`.
    fn add_and_normalise(&mut self, x: Rows, branch: Rows, dropout: Dropout, norm: Norm) -> Rows;

    fn first_token(&mut self, x: Rows) -> Rows;

    /// From one token, a token per head that keeps the head's slice and is zero elsewhere.
    fn split_heads(&mut self, x: Rows, heads: usize) -> Rows;

    /// From a token per head, one token that takes each head's slice from that head's token.
    fn join_heads(&mut self, x: Rows) -> Rows;
}

/// A forward pass over weights that were declared in a [`Blueprint`].
///
/// One fold's network drives a whole stack, so `logits` must make the same calls whatever the columns are.
pub trait Network: Send + Sync {
    /// One token, with a value for each class.
    fn logits(&self, backend: &mut dyn Backend) -> Rows;

    /// The most tokens that a row has. It sets how many rows the CPU takes at a time.
    fn tokens(&self) -> usize {
        1
    }
}
