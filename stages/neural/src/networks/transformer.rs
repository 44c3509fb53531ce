//! The FT-Transformer of the DFSel-FT paper: a token for each column, post-norm encoder layers, and a [CLS] head.
//!
//! It computes what `torch.nn.TransformerEncoder` does, with the first and last layers rearranged to do less. Keys and
//! values have no bias: the softmax cancels the first, and the second only adds to the bias of the next projection.

use anyhow::{Result, ensure};
use foldwise_api::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::Activation::{Identity, Relu};
use crate::backend::{Attention, Backend, Blueprint, Dropout, Linear, Network, Norm, Rows, Start, Weights};

/// Training keeps this many attention weights for each of 16 rows at a time, which is 4 GB.
const MAX_ATTENTION_WEIGHTS: usize = 1 << 26;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Transformer {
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
pub enum Slopes {
    /// In a direction that is learned for each column, and for each level of a categorical one.
    PerColumn,
    /// In one direction for all columns, as in Equation 6 of the DFSel-FT paper. A column with several indicators
    /// still has one for each, or its levels would look alike.
    Shared,
}

impl Default for Transformer {
    fn default() -> Self {
        Self { layers: 2, width: 64, heads: 4, feed_forward: 128, slopes: Slopes::PerColumn }
    }
}

struct Encoder {
    tokens: usize,
    embedding: Embedding,
    layers: Vec<Layer>,
    head: Linear,
}

#[derive(Clone, Copy)]
struct Embedding {
    offsets: Weights,
    slopes: Weights,
}

struct Layer {
    reading: Reading,
    attention: Attention,
    output: Linear,
    after_attention: (Dropout, Norm),
    expand: (Linear, Dropout),
    contract: Linear,
    after_feed_forward: (Dropout, Norm),
}

/// How a layer comes by its queries, keys and values.
enum Reading {
    /// Tokens are affine in the inputs, so the first layer's projections of them are tokens of projected embeddings.
    Embeddings([Embedding; 3]),
    Tokens([Linear; 3]),
    /// Only [CLS] is read after the last layer. Its one query is taken back through the key weights, which are stored
    /// transposed, and the value weights come after the mixing. So no other token is projected at all.
    FirstToken([Linear; 3]),
}

impl Transformer {
    pub fn problems(&self) -> Option<Problem> {
        let Self { width, heads, .. } = *self;
        (!width.is_multiple_of(heads)).then(|| {
            let help = format!("make `width` a multiple of `heads`, such as {}", width.next_multiple_of(heads.max(1)));
            Problem::error("heads", format!("{heads} heads cannot share a width of {width} equally"), help)
        })
    }

    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Result<Box<dyn Network>> {
        ensure!(self.layers > 0 && self.problems().is_none(), "`heads` must divide `width`, in one layer or more");
        let tokens = blueprint.widths.len() + 1;
        ensure!(
            (self.layers - 1) * self.heads * tokens * tokens <= MAX_ATTENTION_WEIGHTS,
            "attention among {} columns needs too much memory: use `layers: 1`, or first select columns with \
             `gate-train` and `backbone: mlp`",
            tokens - 1
        );
        let embedding = self.embedding(blueprint, tokens);
        let layers = (0..self.layers).map(|place| self.layer(blueprint, place, embedding, dropout)).collect();
        Ok(Box::new(Encoder {
            tokens,
            embedding,
            layers,
            head: blueprint.linear("head", self.width, blueprint.classes),
        }))
    }

    fn embedding(&self, blueprint: &mut Blueprint, tokens: usize) -> Embedding {
        // A token starts with a length of about 1.
        let start = Start::Uniform((3.0 / self.width as f32).sqrt());
        let offsets = blueprint.learned("offsets", tokens, self.width, start);
        let slopes = match self.slopes {
            Slopes::PerColumn => blueprint.learned("slopes", blueprint.inputs(), self.width, start),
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
                let slopes = blueprint.learned("slopes", used, self.width, start);
                blueprint.picked(slopes, rows)
            }
        };
        Embedding { offsets, slopes: blueprint.gated(slopes) }
    }

    fn layer(&self, blueprint: &mut Blueprint, place: usize, embedding: Embedding, dropout: f32) -> Layer {
        let (width, name) = (self.width, |part: &str| format!("{place}.{part}"));
        // The starts are those of `torch.nn.MultiheadAttention`.
        let mut projection = |part: &str, variance: f32, has_bias: bool| {
            let start = Start::Uniform((variance / width as f32).sqrt());
            let weights = blueprint.learned(&name(&format!("{part}.weights")), width, width, start);
            let bias =
                has_bias.then(|| blueprint.learned(&name(&format!("{part}.bias")), 1, width, Start::Constant(0.0)));
            Linear { weights, bias }
        };
        let projections =
            [projection("query", 1.5, true), projection("key", 1.5, false), projection("value", 1.5, false)];
        let output = projection("output", 1.0, true);
        let reading = if place + 1 == self.layers {
            Reading::FirstToken(projections)
        } else if place == 0 {
            Reading::Embeddings(projections.map(|layer| Embedding {
                offsets: blueprint.projected(embedding.offsets, layer),
                slopes: blueprint.projected(embedding.slopes, Linear { bias: None, ..layer }),
            }))
        } else {
            Reading::Tokens(projections)
        };
        let scale = ((width / self.heads) as f32).sqrt().recip();
        Layer {
            reading,
            attention: Attention { heads: self.heads, scale, dropout: blueprint.dropout(dropout) },
            output,
            after_attention: (blueprint.dropout(dropout), blueprint.norm(&name("attention_norm"), width)),
            expand: (blueprint.linear(&name("expand"), width, self.feed_forward), blueprint.dropout(dropout)),
            contract: blueprint.linear(&name("contract"), self.feed_forward, width),
            after_feed_forward: (blueprint.dropout(dropout), blueprint.norm(&name("feed_forward_norm"), width)),
        }
    }
}

impl Network for Encoder {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let tokens = backend.tokens(self.embedding.offsets, self.embedding.slopes);
        let summary = self.layers.iter().fold(tokens, |x, layer| layer.apply(backend, x));
        backend.linear(summary, self.head, Identity)
    }

    fn tokens(&self) -> usize {
        self.tokens
    }
}

impl Layer {
    fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let (x, mixed) = self.attend(backend, x);
        let branch = backend.linear(mixed, self.output, Identity);
        let x = backend.add_and_normalise(x, branch, self.after_attention.0, self.after_attention.1);
        let hidden = backend.linear(x, self.expand.0, Relu(self.expand.1));
        let branch = backend.linear(hidden, self.contract, Identity);
        backend.add_and_normalise(x, branch, self.after_feed_forward.0, self.after_feed_forward.1)
    }

    /// The tokens that go on, and what attention gathered for each.
    fn attend(&self, backend: &mut dyn Backend, x: Rows) -> (Rows, Rows) {
        let [queries, keys, values] = match self.reading {
            Reading::Embeddings(embeddings) => embeddings.map(|it| backend.tokens(it.offsets, it.slopes)),
            Reading::Tokens(layers) => layers.map(|layer| backend.linear(x, layer, Identity)),
            Reading::FirstToken([query, key, value]) => {
                let first = backend.first_token(x);
                let query = backend.linear(first, query, Identity);
                let by_head = backend.split_heads(query, self.attention.heads);
                let queries = backend.linear(by_head, key, Identity);
                let mixed = backend.attention(queries, x, x, Attention { heads: 1, ..self.attention });
                let values = backend.linear(mixed, value, Identity);
                return (first, backend.join_heads(values));
            }
        };
        (x, backend.attention(queries, keys, values, self.attention))
    }
}
