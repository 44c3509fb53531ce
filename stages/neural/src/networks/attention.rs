//! What all the transformers share: a token for each column, and attention among a row's tokens.
//!
//! Keys and values have no bias: the softmax cancels the first, and the second only adds to the bias of the next
//! projection.

use anyhow::{Result, ensure};
use foldwise_api::Problem;

use crate::backend::Activation::Identity;
use crate::backend::{Attention, Backend, Blueprint, Linear, Rows, Start, Weights};

/// Training keeps this many attention weights for each of 16 rows at a time, which is 4 GB.
const MAX_ATTENTION_WEIGHTS: usize = 1 << 26;

#[derive(Clone, Copy)]
pub struct Heads {
    pub width: usize,
    pub heads: usize,
}

impl Heads {
    pub fn problem(self) -> Option<Problem> {
        let Self { width, heads } = self;
        (!width.is_multiple_of(heads)).then(|| {
            let help = format!("make `width` a multiple of `heads`, such as {}", width.next_multiple_of(heads.max(1)));
            Problem::error("heads", format!("{heads} heads cannot share a width of {width} equally"), help)
        })
    }

    /// `squares` is how often every token attends to every other, for each 16 rows.
    pub fn check(self, blueprint: &Blueprint, layers: usize, squares: usize) -> Result<()> {
        ensure!(layers > 0 && self.problem().is_none(), "`heads` must divide `width`, in one layer or more");
        ensure!(
            squares * self.heads * blueprint.tokens.len().pow(2) <= MAX_ATTENTION_WEIGHTS,
            "attention among {} columns needs too much memory: use `transformer-train` with `layers: 1`, or first \
             select columns with `gate-train` and `backbone: mlp`",
            blueprint.widths.len()
        );
        Ok(())
    }

    pub fn attention(self, blueprint: &mut Blueprint, dropout: f32) -> Attention {
        let scale = ((self.width / self.heads) as f32).sqrt().recip();
        Attention { heads: self.heads, scale, dropout: blueprint.dropout(dropout) }
    }

    /// The query, key and value projections from this many inputs, and the projection back to `outputs`. Their starts
    /// are those of `torch.nn.MultiheadAttention`.
    pub fn projections(self, blueprint: &mut Blueprint, name: &str, inputs: usize) -> ([Linear; 3], Linear) {
        let mut projection = |part: &str, [rows, columns]: [usize; 2], variance: f32, has_bias: bool| {
            let start = Start::Uniform((variance / rows as f32).sqrt());
            let weights = blueprint.learned(&format!("{name}.{part}.weights"), rows, columns, start);
            let bias =
                has_bias.then(|| blueprint.learned(&format!("{name}.{part}.bias"), 1, columns, Start::Constant(0.0)));
            Linear { weights, bias }
        };
        let reading =
            ["query", "key", "value"].map(|part| projection(part, [inputs, self.width], 1.5, part == "query"));
        (reading, projection("output", [self.width, inputs], 1.0, true))
    }
}

/// See [`Backend::tokens`].
#[derive(Clone, Copy)]
pub struct Tokens {
    pub offsets: Weights,
    pub slopes: Weights,
}

impl Tokens {
    pub fn new(blueprint: &mut Blueprint, width: usize, start: Start) -> Self {
        let offsets = blueprint.learned("offsets", blueprint.tokens.len(), width, start);
        Self { offsets, slopes: blueprint.learned("slopes", blueprint.inputs(), width, start) }
    }

    /// With this start a token has a length of about 1.
    pub fn unit_length(width: usize) -> Start {
        Start::Uniform((3.0 / width as f32).sqrt())
    }

    pub fn apply(self, backend: &mut dyn Backend) -> Rows {
        backend.tokens(self.offsets, self.slopes)
    }
}

/// What is known of a layer's input or of its use, each of which saves work.
#[derive(Clone, Copy)]
pub enum Shortcut {
    None,
    /// The input is these tokens. They are affine in the inputs, so their projections are tokens too.
    Reads(Tokens),
    /// Only [CLS] is read afterwards. Its one query is taken back through the key weights, which are stored
    /// transposed, and the value weights come after the mixing. So no other token is projected at all.
    FirstTokenOnly,
}

pub struct SelfAttention {
    reading: Reading,
    attention: Attention,
    output: Linear,
}

enum Reading {
    Tokens([Linear; 3]),
    Embeddings([Tokens; 3]),
    FirstToken([Linear; 3]),
}

impl SelfAttention {
    pub fn new(blueprint: &mut Blueprint, name: &str, heads: Heads, shortcut: Shortcut, dropout: f32) -> Self {
        let (projections, output) = heads.projections(blueprint, name, heads.width);
        let reading = match shortcut {
            Shortcut::None => Reading::Tokens(projections),
            Shortcut::FirstTokenOnly => Reading::FirstToken(projections),
            Shortcut::Reads(tokens) => Reading::Embeddings(projections.map(|layer| Tokens {
                offsets: blueprint.projected(tokens.offsets, layer),
                slopes: blueprint.projected(tokens.slopes, Linear { bias: None, ..layer }),
            })),
        };
        Self { reading, attention: heads.attention(blueprint, dropout), output }
    }

    /// The tokens of `x` that go on.
    pub fn going_on(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        if let Reading::FirstToken(_) = self.reading { backend.first_token(x) } else { x }
    }

    /// What attention gathers from `x` for each of `askers`, which is [`Self::going_on`] of `x`.
    pub fn apply(&self, backend: &mut dyn Backend, askers: Rows, x: Rows) -> Rows {
        let attend = |backend: &mut dyn Backend, [queries, keys, values]: [Rows; 3]| {
            backend.attention(queries, keys, values, self.attention)
        };
        let mixed = match self.reading {
            Reading::Embeddings(embeddings) => {
                let projected = embeddings.map(|tokens| tokens.apply(backend));
                attend(backend, projected)
            }
            Reading::Tokens(layers) => {
                let projected = layers.map(|layer| backend.linear(x, layer, Identity));
                attend(backend, projected)
            }
            Reading::FirstToken([query, key, value]) => {
                let query = backend.linear(askers, query, Identity);
                let by_head = backend.split_heads(query, self.attention.heads);
                let queries = backend.linear(by_head, key, Identity);
                let mixed = backend.attention(queries, x, x, Attention { heads: 1, ..self.attention });
                let values = backend.linear(mixed, value, Identity);
                backend.join_heads(values)
            }
        };
        backend.linear(mixed, self.output, Identity)
    }
}
