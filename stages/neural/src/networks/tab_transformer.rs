//! TabTransformer (Huang et al., 2020): attention among the categorical columns, then a perceptron on their tokens and
//! the numbers. Its layers are those of tab-transformer-pytorch with one residual stream.

use std::ops::Range;

use anyhow::Result;
use foldwise_api::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attention::{Heads, Shortcut, Tokens};
use super::mlp::Perceptron;
use super::pre_norm::{Design, Layer};
use crate::backend::{Backend, Blueprint, Gate, Network, Rows};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TabTransformer {
    /// The encoder layers that categorical columns go through.
    #[schemars(range(min = 1, max = 64))]
    pub layers: usize,
    /// How many values a categorical column's token has.
    #[schemars(range(min = 2, max = 4096))]
    pub width: usize,
    /// Attention heads. They must divide `width`.
    #[schemars(range(min = 1, max = 4096))]
    pub heads: usize,
    /// The gated units (GEGLU) of each layer's feed-forward block.
    #[schemars(range(min = 1, max = 16384))]
    pub feed_forward: usize,
    /// The units of each hidden layer of the perceptron that reads the tokens and the numbers.
    #[schemars(inner(range(min = 1, max = 65536)))]
    pub hidden: Vec<usize>,
}

impl Default for TabTransformer {
    fn default() -> Self {
        Self { layers: 2, width: 32, heads: 4, feed_forward: 64, hidden: vec![128, 64] }
    }
}

struct Joined {
    token_count: usize,
    /// With the places of all its tokens. None without categorical columns.
    encoder: Option<(Tokens, Vec<Layer>, usize)>,
    /// The inputs of each numeric column.
    numbers: Vec<Range<usize>>,
    perceptron: Perceptron,
}

impl TabTransformer {
    fn heads(&self) -> Heads {
        Heads { width: self.width, heads: self.heads }
    }

    pub fn problems(&self) -> Option<Problem> {
        self.heads().problem()
    }

    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Result<Box<dyn Network>> {
        let columns = |categorical: bool| -> Vec<_> {
            let all = blueprint.tokens[1..].iter().zip(&blueprint.categorical);
            all.filter(|(_, is)| **is == categorical).map(|(inputs, _)| inputs.clone()).collect()
        };
        let numbers = columns(false);
        (blueprint.tokens, blueprint.can_be_padded) = (columns(true), false);
        let (heads, token_count) = (self.heads(), blueprint.tokens.len());
        heads.check(blueprint, self.layers, 3 * self.layers)?;

        let design = Design { heads, attention_dropout: dropout, units: self.feed_forward, gate: Gate::Gelu, dropout };
        let encoder = (token_count > 0).then(|| {
            let tokens = Tokens::new(blueprint, self.width, Tokens::unit_length(self.width));
            let layer = |place: usize| Layer::new(blueprint, &place.to_string(), design, true, Shortcut::None);
            (tokens, (0..self.layers).map(layer).collect(), token_count * self.width)
        });
        let inputs = token_count * self.width + numbers.iter().map(Range::len).sum::<usize>();
        let perceptron = Perceptron::new(blueprint, "head.", inputs, &self.hidden, dropout);
        Ok(Box::new(Joined { token_count, encoder, numbers, perceptron }))
    }
}

impl Network for Joined {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let encoded = self.encoder.as_ref().map(|(tokens, layers, places)| {
            let tokens = layers.iter().fold(tokens.apply(backend), |x, layer| layer.apply(backend, x));
            (backend.reshape(tokens, 1), 0..*places)
        });
        let inputs = backend.inputs();
        let numbers = self.numbers.iter().map(|places| (inputs, places.clone()));
        let joined = backend.splice(&encoded.into_iter().chain(numbers).collect::<Vec<_>>());
        self.perceptron.apply(backend, joined)
    }

    fn tokens(&self) -> usize {
        self.token_count.max(1)
    }
}
