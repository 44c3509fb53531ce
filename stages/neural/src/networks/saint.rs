//! SAINT (Somepalli et al., 2021): attention among a row's columns, then among rows. It has no pre-training.

use anyhow::Result;
use foldwise_api::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attention::{Heads, Shortcut, Tokens};
use super::pre_norm::{Design, FeedForward, Head, Layer};
use crate::backend::Activation::Identity;
use crate::backend::{Attention, Backend, Blueprint, Gate, Linear, Network, Norm, Rows, Start};

/// The hidden units of the small perceptron that makes each column's token.
const EMBEDDING_UNITS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Saint {
    /// Each is a pair of transformer layers: one among columns, and one among rows. The authors' code has one pair.
    #[schemars(range(min = 1, max = 64))]
    pub layers: usize,
    /// How many values a token has.
    #[schemars(range(min = 2, max = 4096))]
    pub width: usize,
    /// Attention heads. They must divide `width`.
    #[schemars(range(min = 1, max = 4096))]
    pub heads: usize,
    /// The gated units (GEGLU) of each feed-forward block.
    #[schemars(range(min = 1, max = 16384))]
    pub feed_forward: usize,
    /// How many rows a row attends to: in training those beside it in the batch, and afterwards a fixed sample of the
    /// training rows.
    #[schemars(range(min = 1, max = 1024))]
    pub context: usize,
}

impl Default for Saint {
    fn default() -> Self {
        Self { layers: 1, width: 32, heads: 4, feed_forward: 64, context: 64 }
    }
}

struct Stages {
    token_count: usize,
    embedding: (Tokens, Linear),
    stages: Vec<(Layer, AmongRows)>,
    head: Head,
}

/// A transformer layer whose tokens are whole rows.
struct AmongRows {
    norm: Norm,
    projections: ([Linear; 3], Linear),
    attention: Attention,
    feed_forward: FeedForward,
    /// How many tokens go on, which after the last layer is [CLS] alone, and their width.
    outputs: [usize; 2],
}

impl Saint {
    fn heads(&self) -> Heads {
        Heads { width: self.width, heads: self.heads }
    }

    pub fn problems(&self) -> Option<Problem> {
        self.heads().problem()
    }

    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Result<Box<dyn Network>> {
        let (heads, token_count) = (self.heads(), blueprint.tokens.len());
        heads.check(blueprint, self.layers, self.layers * self.context.div_ceil(16))?;
        (blueprint.group, blueprint.context_rows, blueprint.can_be_padded) = (Some(self.context), self.context, false);
        let embedding = (
            Tokens::new(blueprint, EMBEDDING_UNITS, Start::Uniform(1.0)),
            blueprint.linear_by_token("embedding", token_count, EMBEDDING_UNITS, self.width),
        );
        let design = Design { heads, attention_dropout: dropout, units: self.feed_forward, gate: Gate::Gelu, dropout };
        let stage = |place: usize| {
            let among_columns = Layer::new(blueprint, &format!("{place}.columns"), design, true, Shortcut::None);
            let (name, places) = (format!("{place}.rows"), token_count * self.width);
            let going_on = if place + 1 == self.layers { 1 } else { token_count };
            let among_rows = AmongRows {
                norm: blueprint.norm(&format!("{name}.attention_norm"), places),
                projections: heads.projections(blueprint, &name, places),
                attention: heads.attention(blueprint, 0.0),
                feed_forward: FeedForward::new(blueprint, &name, [places, going_on * self.width], design),
                outputs: [going_on, self.width],
            };
            (among_columns, among_rows)
        };
        let stages = (0..self.layers).map(stage).collect();
        Ok(Box::new(Stages { token_count, embedding, stages, head: Head::new(blueprint, self.width) }))
    }
}

impl Network for Stages {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let hidden = self.embedding.0.apply(backend);
        let hidden = backend.relu(hidden);
        let mut x = backend.linear_by_token(hidden, self.embedding.1);
        for (among_columns, among_rows) in &self.stages {
            x = among_columns.apply(backend, x);
            x = among_rows.apply(backend, x);
        }
        self.head.apply(backend, x)
    }

    fn tokens(&self) -> usize {
        self.token_count
    }
}

impl AmongRows {
    fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let x = backend.reshape(x, 1);
        let read = backend.normalise(x, self.norm);
        let [queries, keys, values] = self.projections.0.map(|layer| backend.linear(read, layer, Identity));
        let mixed = backend.attention_among_rows(queries, keys, values, self.attention);
        let branch = backend.linear(mixed, self.projections.1, Identity);
        let x = backend.add(x, branch, 1.0);

        let [tokens, width] = self.outputs;
        let (branch, x) = (self.feed_forward.apply(backend, x), backend.splice(&[(x, 0..tokens * width)]));
        let x = backend.add(x, branch, 1.0);
        backend.reshape(x, tokens)
    }
}
