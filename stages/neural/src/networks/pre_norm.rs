//! The parts of transformers that normalise before each block: the original FT-Transformer, TabTransformer and SAINT.

use super::attention::{Heads, SelfAttention, Shortcut};
use crate::backend::Activation::Identity;
use crate::backend::{Backend, Blueprint, Dropout, Gate, Linear, Norm, Rows};

#[derive(Clone, Copy)]
pub struct Design {
    pub heads: Heads,
    pub attention_dropout: f32,
    /// The feed-forward block's hidden units, their gate and their dropout.
    pub units: usize,
    pub gate: Gate,
    pub dropout: f32,
}

/// A normalisation, then a gated linear unit, then a projection.
pub struct FeedForward {
    norm: Norm,
    expand: [Linear; 2],
    gate: (Gate, Dropout),
    contract: Linear,
}

impl FeedForward {
    pub fn new(blueprint: &mut Blueprint, name: &str, [inputs, outputs]: [usize; 2], design: Design) -> Self {
        Self {
            norm: blueprint.norm(&format!("{name}.feed_forward_norm"), inputs),
            expand: ["expand", "gate"].map(|part| blueprint.linear(&format!("{name}.{part}"), inputs, design.units)),
            gate: (design.gate, blueprint.dropout(design.dropout)),
            contract: blueprint.linear(&format!("{name}.contract"), design.units, outputs),
        }
    }

    pub fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let x = backend.normalise(x, self.norm);
        let [value, by] = self.expand.map(|layer| backend.linear(x, layer, Identity));
        let hidden = backend.gate(value, by, self.gate.0, self.gate.1);
        backend.linear(hidden, self.contract, Identity)
    }
}

/// Attention among a row's tokens and a feed-forward block, each added to its input.
pub struct Layer {
    norm: Option<Norm>,
    attention: SelfAttention,
    feed_forward: FeedForward,
}

impl Layer {
    pub fn new(blueprint: &mut Blueprint, name: &str, design: Design, normalises: bool, shortcut: Shortcut) -> Self {
        let width = design.heads.width;
        Self {
            norm: normalises.then(|| blueprint.norm(&format!("{name}.attention_norm"), width)),
            attention: SelfAttention::new(blueprint, name, design.heads, shortcut, design.attention_dropout),
            feed_forward: FeedForward::new(blueprint, name, [width, width], design),
        }
    }

    pub fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let read = self.norm.map_or(x, |norm| backend.normalise(x, norm));
        let [x, askers] = [x, read].map(|tokens| self.attention.going_on(backend, tokens));
        let branch = self.attention.apply(backend, askers, read);
        let x = backend.add(x, branch, 1.0);
        let branch = self.feed_forward.apply(backend, x);
        backend.add(x, branch, 1.0)
    }
}

/// From [CLS] to logits.
pub struct Head(Norm, Linear);

impl Head {
    pub fn new(blueprint: &mut Blueprint, width: usize) -> Self {
        Self(blueprint.norm("head_norm", width), blueprint.linear("head", width, blueprint.classes))
    }

    pub fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        let x = backend.normalise(x, self.0);
        let x = backend.relu(x);
        backend.linear(x, self.1, Identity)
    }
}
