//! The FT-Transformer: a token for each column, encoder layers, and a head that reads a leading [CLS] token.

use anyhow::Result;
use foldwise_api::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attention::{Heads, SelfAttention, Shortcut, Tokens};
use super::pre_norm::{self, Design, Head};
use crate::backend::Activation::{Identity, Relu};
use crate::backend::{Backend, Blueprint, Dropout, Gate, Linear, Network, Norm, Rows, Start};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Transformer {
    /// Whose FT-Transformer it is.
    pub preset: Preset,
    /// The transformer's encoder layers.
    #[schemars(range(min = 1, max = 64))]
    pub layers: usize,
    /// How many values a token has.
    #[schemars(range(min = 2, max = 4096))]
    pub width: usize,
    /// Attention heads. They must divide `width`.
    #[schemars(range(min = 1, max = 4096))]
    pub heads: usize,
    /// The hidden units of each layer's feed-forward block.
    #[schemars(range(min = 1, max = 16384))]
    pub feed_forward: usize,
    /// How a column's value moves its token.
    pub slopes: Slopes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// The DFSel-FT paper's: PyTorch's encoder layers, which normalise after each block, and a linear head.
    DfselFt,
    /// That of Gorishniy et al. (2021): normalisation before each block but the first, ReGLU, no dropout on residuals,
    /// and a head with a normalisation and a ReLU. Their default size is `layers: 3, width: 192, heads: 8,
    /// feed_forward: 256`, with `learning_rate: 0.0001`.
    Original,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Slopes {
    /// In a direction that is learned for each column, and for each level of a categorical one.
    PerColumn,
    /// In one direction for all columns, as in Equation 6 of the DFSel-FT paper. A column with several indicators
    /// still has one for each, or its levels would look alike.
    Shared,
}

impl Default for Transformer {
    fn default() -> Self {
        Self { preset: Preset::DfselFt, layers: 2, width: 64, heads: 4, feed_forward: 128, slopes: Slopes::PerColumn }
    }
}

struct Encoder {
    token_count: usize,
    tokens: Tokens,
    body: Body,
}

enum Body {
    PostNorm(Vec<Layer>, Linear),
    PreNorm(Vec<pre_norm::Layer>, Head),
}

/// It computes what `torch.nn.TransformerEncoderLayer` does.
struct Layer {
    attention: SelfAttention,
    after_attention: (Dropout, Norm),
    expand: (Linear, Dropout),
    contract: Linear,
    after_feed_forward: (Dropout, Norm),
}

impl Transformer {
    fn heads(&self) -> Heads {
        Heads { width: self.width, heads: self.heads }
    }

    pub fn problems(&self) -> Option<Problem> {
        self.heads().problem()
    }

    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Result<Box<dyn Network>> {
        let heads = self.heads();
        heads.check(blueprint, self.layers, self.layers.saturating_sub(1))?;
        let tokens = self.tokens(blueprint);
        let shortcut = |place: usize| match place {
            _ if place + 1 == self.layers => Shortcut::FirstTokenOnly,
            0 => Shortcut::Reads(tokens),
            _ => Shortcut::None,
        };
        let body = match self.preset {
            Preset::DfselFt => Body::PostNorm(
                (0..self.layers).map(|place| self.layer(blueprint, place, shortcut(place), dropout)).collect(),
                blueprint.linear("head", self.width, blueprint.classes),
            ),
            Preset::Original => {
                let design =
                    Design { heads, attention_dropout: dropout, units: self.feed_forward, gate: Gate::Relu, dropout };
                let layer = |place: usize| {
                    pre_norm::Layer::new(blueprint, &place.to_string(), design, place > 0, shortcut(place))
                };
                Body::PreNorm((0..self.layers).map(layer).collect(), Head::new(blueprint, self.width))
            }
        };
        Ok(Box::new(Encoder { token_count: blueprint.tokens.len(), tokens, body }))
    }

    fn tokens(&self, blueprint: &mut Blueprint) -> Tokens {
        let start = match self.preset {
            Preset::DfselFt => Tokens::unit_length(self.width),
            Preset::Original => Start::Uniform((self.width as f32).sqrt().recip()),
        };
        let Tokens { offsets, slopes } = match self.slopes {
            Slopes::PerColumn => Tokens::new(blueprint, self.width, start),
            Slopes::Shared => {
                let (mut rows, mut used) = (Vec::new(), 1);
                for &width in &blueprint.widths {
                    if width == 1 {
                        rows.push(0);
                    } else {
                        rows.extend(used..used + width);
                        used += width;
                    }
                }
                let offsets = blueprint.learned("offsets", blueprint.tokens.len(), self.width, start);
                let slopes = blueprint.learned("slopes", used, self.width, start);
                Tokens { offsets, slopes: blueprint.picked(slopes, rows) }
            }
        };
        Tokens { offsets, slopes: blueprint.gated(slopes) }
    }

    fn layer(&self, blueprint: &mut Blueprint, place: usize, shortcut: Shortcut, dropout: f32) -> Layer {
        let (width, name) = (self.width, |part: &str| format!("{place}.{part}"));
        Layer {
            attention: SelfAttention::new(blueprint, &place.to_string(), self.heads(), shortcut, dropout),
            after_attention: (blueprint.dropout(dropout), blueprint.norm(&name("attention_norm"), width)),
            expand: (blueprint.linear(&name("expand"), width, self.feed_forward), blueprint.dropout(dropout)),
            contract: blueprint.linear(&name("contract"), self.feed_forward, width),
            after_feed_forward: (blueprint.dropout(dropout), blueprint.norm(&name("feed_forward_norm"), width)),
        }
    }
}

impl Network for Encoder {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let tokens = self.tokens.apply(backend);
        match &self.body {
            Body::PostNorm(layers, head) => {
                let summary = layers.iter().fold(tokens, |x, layer| layer.apply(backend, x));
                backend.linear(summary, *head, Identity)
            }
            Body::PreNorm(layers, head) => {
                let summary = layers.iter().fold(tokens, |x, layer| layer.apply(backend, x));
                head.apply(backend, summary)
            }
        }
    }

    fn tokens(&self) -> usize {
        self.token_count
    }
}

impl Layer {
    fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let askers = self.attention.going_on(backend, x);
        let branch = self.attention.apply(backend, askers, x);
        let x = backend.add_and_normalise(askers, branch, self.after_attention.0, self.after_attention.1);
        let hidden = backend.linear(x, self.expand.0, Relu(self.expand.1));
        let branch = backend.linear(hidden, self.contract, Identity);
        backend.add_and_normalise(x, branch, self.after_feed_forward.0, self.after_feed_forward.1)
    }
}
