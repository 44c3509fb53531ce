//! The values of a forward pass, and the steps that take gradients back through it.

use foldwise_api::Matrix;
use pulp::Arch;

use super::lanes::{Buffer, MAX_LANES, add_into, lane_count};
use super::mask::Mask;
use super::store::Store;
use crate::backend::{Dropout, Model, Rows};

/// How a value lies in its buffer: by group of rows, then token, then place in the token, then row of the group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub groups: usize,
    pub tokens: usize,
    pub width: usize,
}

impl Shape {
    /// The tokens of all groups.
    pub fn lines(self) -> usize {
        self.groups * self.tokens
    }

    /// Vectors from one token to the next. A multiple of the lanes can be transposed in place, and an odd multiple
    /// spreads the tokens over the cache's sets. What lies beyond the width means nothing.
    pub fn stride(self) -> usize {
        (self.width.div_ceil(MAX_LANES) | 1) * MAX_LANES
    }
}

pub struct Node {
    pub shape: Shape,
    pub values: Buffer,
    gradient: Option<Buffer>,
    /// Takes the node's gradient and gives its inputs theirs.
    backward: Option<Backward>,
}

type Backward = Box<dyn FnOnce(&mut Tape, Rows, Buffer)>;

/// The rows' inputs are always the first node.
pub const INPUTS: Rows = Rows(0);

pub struct Tape {
    pub arch: Arch,
    pub lanes: usize,
    pub store: Store,
    pub nodes: Vec<Node>,
    pub training: bool,
    /// The rows of this pass. Lanes beyond them are padding.
    pub rows: usize,
    /// In the backward pass, each row's share of its batch.
    pub share: f32,
    /// What operations have added to the rows' losses.
    pub penalty: f64,
    /// How many of the store's contexts this pass has used.
    pub contexts_used: usize,
    row_keys: Vec<u32>,
    place_keys: Vec<u32>,
    /// Buffers to use again, the last of which are still in the cache.
    spare: Vec<Buffer>,
}

impl Tape {
    pub fn new(arch: Arch, store: Store) -> Self {
        let (nodes, row_keys, place_keys, spare) = Default::default();
        let (lanes, training, rows, share, penalty, contexts_used) = (lane_count(arch), false, 0, 0.0, 0.0, 0);
        Self { arch, lanes, store, nodes, training, rows, share, penalty, contexts_used, row_keys, place_keys, spare }
    }

    /// How many rows to take through the network at a time, so that their values stay near the processor.
    pub fn rows_per_pass(&self, model: &Model) -> usize {
        self.lanes * (32 / model.network.tokens()).clamp(1, 8)
    }

    /// The logits of some rows. With their dropout keys it is a training pass, which [`Self::backward`] may follow.
    pub fn forward<'a>(
        &mut self,
        model: &Model,
        rows: impl ExactSizeIterator<Item = &'a [f32]>,
        row_keys: Option<&[u32]>,
    ) -> Rows {
        while let Some(node) = self.nodes.pop() {
            self.recycle(node.values);
        }
        let shape = Shape { groups: rows.len().div_ceil(self.lanes), tokens: 1, width: model.blueprint.inputs() };
        (self.training, self.rows, self.penalty, self.contexts_used) = (row_keys.is_some(), rows.len(), 0.0, 0);
        self.row_keys.clear();
        self.row_keys.extend(row_keys.unwrap_or_default());
        self.row_keys.resize(shape.groups * self.lanes, 1);

        let mut values = self.zeros(shape);
        for (row, inputs) in rows.enumerate() {
            self.write_token(&mut values, shape, row, 0, inputs);
        }
        self.nodes.push(Node { shape, values, gradient: None, backward: None });
        model.network.logits(self)
    }

    /// Adds to the store's gradients, given the logits'.
    pub fn backward(&mut self, logits: Rows, gradient: Buffer, share: f32) {
        self.share = share;
        self.give_gradient(logits, gradient);
        for place in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[place];
            if let (Some(backward), Some(gradient)) = (node.backward.take(), node.gradient.take()) {
                backward(self, Rows(place), gradient);
            }
            let values = std::mem::take(&mut self.nodes[place].values);
            self.recycle(values);
        }
        self.nodes.clear();
    }

    /// Works out what the predictions of all rows share.
    pub fn ready_to_predict(&mut self, model: &Model, temperature: f32) {
        self.store.derive(&[], temperature);
        if !model.blueprint.context.is_empty() {
            self.forward(model, model.blueprint.context.chunks_exact(model.blueprint.inputs()), None);
        }
    }

    /// Row-major logits, without dropout.
    pub fn predict(&mut self, model: &Model, inputs: &Matrix<f32>) -> Vec<f32> {
        let mut logits = Vec::with_capacity(inputs.rows * model.blueprint.classes);
        for pass in inputs.values.chunks(self.rows_per_pass(model) * inputs.columns) {
            let output = self.forward(model, pass.chunks_exact(inputs.columns), None);
            (0..self.rows).for_each(|row| self.push_logits(output, row, &mut logits));
        }
        logits
    }

    /// For an ensemble, the logarithms of the sums of its members' probabilities.
    fn push_logits(&self, output: Rows, row: usize, logits: &mut Vec<f32>) {
        let Node { shape, values, .. } = &self[output];
        let member = |token| self.read_token(values, *shape, row, token);
        if shape.tokens == 1 {
            return logits.extend(member(0));
        }
        let (mut sums, mut odds) = (vec![0.0; shape.width], Vec::with_capacity(shape.width));
        for token in 0..shape.tokens {
            let largest = member(token).fold(f32::NEG_INFINITY, f32::max);
            odds.clear();
            // The floor keeps a hopeless class's logarithm finite. Unlike `max`, `clamp` keeps a NaN.
            odds.extend(member(token).map(|logit| f64::from(logit - largest).clamp(-700.0, 0.0).exp()));
            let total: f64 = odds.iter().sum();
            sums.iter_mut().zip(&odds).for_each(|(sum, odds)| *sum += odds / total);
        }
        logits.extend(sums.iter().map(|sum: &f64| sum.ln() as f32));
    }

    pub fn read_token<'a>(
        &self,
        buffer: &'a [f32],
        shape: Shape,
        row: usize,
        token: usize,
    ) -> impl Iterator<Item = f32> + use<'a> {
        buffer[self.token_start(shape, row, token)..].iter().step_by(self.lanes).take(shape.width).copied()
    }

    pub fn write_token(&self, buffer: &mut [f32], shape: Shape, row: usize, token: usize, values: &[f32]) {
        let start = self.token_start(shape, row, token);
        values.iter().enumerate().for_each(|(place, &value)| buffer[start + place * self.lanes] = value);
    }

    fn token_start(&self, shape: Shape, row: usize, token: usize) -> usize {
        // The lanes are a power of two.
        let lane = row & (self.lanes - 1);
        ((row - lane) * shape.tokens + token * self.lanes) * shape.stride() + lane
    }

    /// Room for this many vectors, holding anything.
    pub fn scratch(&mut self, vectors: usize) -> Buffer {
        let floats = (vectors * self.lanes).next_multiple_of(MAX_LANES);
        let place = self.spare.iter().rposition(|buffer| buffer.len() == floats);
        place.map_or_else(|| Buffer::zeros(floats), |place| self.spare.remove(place))
    }

    /// Room for a value, holding anything.
    pub fn buffer(&mut self, shape: Shape) -> Buffer {
        self.scratch(shape.lines() * shape.stride())
    }

    pub fn zeros(&mut self, shape: Shape) -> Buffer {
        let mut buffer = self.buffer(shape);
        buffer.fill(0.0);
        buffer
    }

    pub fn recycle(&mut self, buffer: Buffer) {
        self.spare.push(buffer);
    }

    /// The buffer in training. Otherwise it is recycled, and an empty one stands in for it.
    pub fn keep_for_backward(&mut self, buffer: Buffer) -> Buffer {
        if self.training {
            return buffer;
        }
        self.recycle(buffer);
        Buffer::default()
    }

    /// Adds an operation's result. `backward` is given the result and its gradient, which it should recycle.
    pub fn record(
        &mut self,
        shape: Shape,
        values: Buffer,
        backward: impl FnOnce(&mut Self, Rows, Buffer) + 'static,
    ) -> Rows {
        let backward = self.training.then(|| Box::new(backward) as Backward);
        self.nodes.push(Node { shape, values, gradient: None, backward });
        Rows(self.nodes.len() - 1)
    }

    pub fn needs_gradient(&self, x: Rows) -> bool {
        self[x].backward.is_some()
    }

    /// Adds to the gradient of `x`.
    pub fn give_gradient(&mut self, x: Rows, gradient: Buffer) {
        let Shape { width, .. } = self[x].shape;
        let (line, used) = (self[x].shape.stride() * self.lanes, width * self.lanes);
        let needed = self.needs_gradient(x);
        match &mut self.nodes[x.0].gradient {
            Some(sums) => {
                for (sums, values) in sums.chunks_mut(line).zip(gradient.chunks(line)) {
                    add_into(self.arch, sums, &values[..used]);
                }
                self.recycle(gradient);
            }
            empty if needed => *empty = Some(gradient),
            None => self.recycle(gradient),
        }
    }

    /// Readies [`Self::mask`] for tokens with this many places.
    pub fn reserve_mask(&mut self, places: usize) {
        let known = self.place_keys.len();
        self.place_keys.extend((known..places).map(Dropout::place_key));
    }

    pub fn mask(&self, dropout: Dropout) -> Mask<'_> {
        let dropout = (self.training && dropout.rate > 0.0).then_some(dropout);
        Mask { dropout, row_keys: &self.row_keys, place_keys: &self.place_keys }
    }
}

impl std::ops::Index<Rows> for Tape {
    type Output = Node;

    fn index(&self, x: Rows) -> &Node {
        &self.nodes[x.0]
    }
}
