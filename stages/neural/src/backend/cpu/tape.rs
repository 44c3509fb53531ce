//! The values of a forward pass, and the steps that take gradients back through it.

use foldwise_api::Matrix;
use pulp::Arch;

use super::lanes::{Buffer, MAX_LANES, add_into, lane_count};
use super::mask::Mask;
use super::store::Store;
use crate::backend::{Activation, Attention, Backend, Dropout, Linear, Model, Norm, Rows, Weights};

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
    row_keys: Vec<u32>,
    place_keys: Vec<u32>,
    /// Buffers to use again, the last of which are still in the cache.
    spare: Vec<Buffer>,
}

impl Tape {
    pub fn new(arch: Arch, store: Store) -> Self {
        let (nodes, row_keys, place_keys, spare) = Default::default();
        Self { arch, lanes: lane_count(arch), store, nodes, training: false, row_keys, place_keys, spare }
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
        self.training = row_keys.is_some();
        self.row_keys.clear();
        self.row_keys.extend(row_keys.unwrap_or_default());
        self.row_keys.resize(shape.groups * self.lanes, 1);

        let mut values = self.zeros(shape);
        for (row, inputs) in rows.enumerate() {
            self.write_row(&mut values, shape, row, inputs);
        }
        self.nodes.push(Node { shape, values, gradient: None, backward: None });
        model.network.logits(self)
    }

    /// Adds to the store's gradients, given the logits'.
    pub fn backward(&mut self, logits: Rows, gradient: Buffer) {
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

    /// Row-major logits, without dropout.
    pub fn predict(&mut self, model: &Model, inputs: &Matrix<f32>) -> Vec<f32> {
        let mut logits = Vec::with_capacity(inputs.rows * model.blueprint.classes);
        for pass in inputs.values.chunks(self.rows_per_pass(model) * inputs.columns) {
            let output = self.forward(model, pass.chunks_exact(inputs.columns), None);
            (0..pass.len() / inputs.columns).for_each(|row| logits.extend(self.read_row(output, row)));
        }
        logits
    }

    /// One row of a value that has one token.
    pub fn read_row(&self, x: Rows, row: usize) -> impl Iterator<Item = f32> {
        let Node { shape, values, .. } = &self[x];
        values[self.row_start(*shape, row)..].iter().step_by(self.lanes).take(shape.width).copied()
    }

    pub fn write_row(&self, buffer: &mut [f32], shape: Shape, row: usize, values: &[f32]) {
        let start = self.row_start(shape, row);
        values.iter().enumerate().for_each(|(place, &value)| buffer[start + place * self.lanes] = value);
    }

    fn row_start(&self, shape: Shape, row: usize) -> usize {
        // The lanes are a power of two.
        let lane = row & (self.lanes - 1);
        (row - lane) * shape.stride() + lane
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

impl Backend for Tape {
    fn inputs(&mut self) -> Rows {
        INPUTS
    }

    fn tokens(&mut self, offsets: Weights, slopes: Weights) -> Rows {
        super::tokens::tokens(self, offsets, slopes)
    }

    fn linear(&mut self, x: Rows, layer: Linear, activation: Activation) -> Rows {
        super::linear::linear(self, x, layer, activation)
    }

    fn attention(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows {
        super::attention::attention(self, [queries, keys, values], attention)
    }

    fn add_and_normalise(&mut self, x: Rows, branch: Rows, dropout: Dropout, norm: Norm) -> Rows {
        super::norm::add_and_normalise(self, x, branch, dropout, norm)
    }

    fn first_token(&mut self, x: Rows) -> Rows {
        super::rearrange::first_token(self, x)
    }

    fn split_heads(&mut self, x: Rows, heads: usize) -> Rows {
        super::rearrange::split_heads(self, x, heads)
    }

    fn join_heads(&mut self, x: Rows) -> Rows {
        super::rearrange::join_heads(self, x)
    }
}
