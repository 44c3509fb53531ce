//! How folds of unequal columns share tensors: each matrix is padded with zeros to the largest fold's size.
//!
//! A padded input is always zero and a padded token is hidden from attention, so padding gets no gradient.

use std::collections::HashMap;
use std::sync::Arc;

use tch::kind::Element;
use tch::{Device, Tensor};

use super::{Torch, download};
use crate::backend::{Blueprint, Dropout, Linear, Model, Source, Weights};

pub struct Layout {
    device: Device,
    pub models: Vec<Arc<Model>>,
    /// Each matrix's rows and columns.
    shapes: Vec<[usize; 2]>,
    pub inputs: usize,
    pub columns: usize,
    /// Folds by inputs by tokens: 1 where the input belongs to the token. It is made when first needed.
    membership: Option<Tensor>,
    /// Folds by 1 by 1 by 1 by tokens: minus infinity for padding, else 0. None if no fold is padded.
    pub hidden_tokens: Option<Tensor>,
    /// For each matrix that takes rows from elsewhere, where each comes from.
    selections: Vec<Option<Tensor>>,
    /// By dropout site.
    dropout_keys: HashMap<u32, Tensor>,
}

pub fn dims(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

/// `x · weights + bias`, for folds by rows by inputs.
pub fn affine(x: &Tensor, layer: Linear, matrices: &[Tensor]) -> Torch<Tensor> {
    let mut y = x.f_bmm(&matrices[layer.weights.0])?;
    match layer.bias {
        Some(bias) => y.f_add_(&matrices[bias.0]),
        None => Ok(y),
    }
}

impl Layout {
    pub fn new(device: Device, models: Vec<Arc<Model>>) -> Torch<Self> {
        let most = |size: &dyn Fn(&Blueprint) -> usize| models.iter().map(|it| size(&it.blueprint)).max().unwrap_or(0);
        let count = models[0].blueprint.matrices.len();
        let shape = |place: usize| [most(&|it| it.matrices[place].rows), most(&|it| it.matrices[place].columns)];
        let (shapes, inputs, columns) =
            ((0..count).map(shape).collect(), most(&|it| it.inputs()), most(&|it| it.widths.len()));
        let (membership, hidden_tokens, selections, dropout_keys) = Default::default();
        let mut layout =
            Self { device, models, shapes, inputs, columns, membership, hidden_tokens, selections, dropout_keys };

        layout.selections = (0..count).map(|place| layout.selection(place)).collect::<Torch<_>>()?;
        if layout.blueprints().any(|it| it.widths.len() < columns) {
            let row = |own: usize| (0..=columns).map(move |token| if token > own { f32::NEG_INFINITY } else { 0.0 });
            let hidden: Vec<f32> = layout.blueprints().flat_map(|it| row(it.widths.len())).collect();
            layout.hidden_tokens = Some(layout.upload(&hidden, &[layout.folds(), 1, 1, 1, columns + 1])?);
        }
        Ok(layout)
    }

    pub fn folds(&self) -> usize {
        self.models.len()
    }

    pub fn classes(&self) -> usize {
        self.models[0].blueprint.classes
    }

    pub fn gates(&self) -> usize {
        self.models[0].blueprint.gates.map_or(0, |_| self.columns)
    }

    pub fn blueprints(&self) -> impl Iterator<Item = &Blueprint> {
        self.models.iter().map(|model| &model.blueprint)
    }

    /// How many rows of each fold to score at a time.
    pub fn rows_per_pass(&self) -> usize {
        let tokens = self.models.iter().map(|model| model.network.tokens()).max().unwrap_or(1);
        let most = if self.device.is_cuda() { 4096 } else { 64 };
        ((1 << 21) / (tokens * tokens)).next_power_of_two().min(most)
    }

    /// The one way onto the device. It waits for the device, so steps do not call it.
    pub fn upload<T: Element>(&self, values: &[T], shape: &[usize]) -> Torch<Tensor> {
        Tensor::f_from_slice(values)?.f_reshape(dims(shape))?.f_to_device(self.device)
    }

    /// For each fold's rows of a matrix, which of all the folds' rows of its source it takes. Padding takes the fold's
    /// first.
    fn selection(&self, place: usize) -> Torch<Option<Tensor>> {
        let (rows, mut chosen) = (self.shapes[place][0], Vec::new());
        for (fold, blueprint) in self.blueprints().enumerate() {
            let (mut own, choices) = match &blueprint.matrices[place].source {
                Source::Picked { from, rows } => (rows.clone(), self.shapes[from.0][0]),
                Source::Gated { .. } => (blueprint.input_columns(), self.columns),
                Source::Learned { .. } | Source::Projected { .. } => return Ok(None),
            };
            own.resize(rows, 0);
            chosen.extend(own.iter().map(|row| (fold * choices + row) as i64));
        }
        self.upload(&chosen, &[self.folds(), rows]).map(Some)
    }

    pub fn membership(&mut self) -> Torch<&Tensor> {
        if let Some(known) = self.membership.take() {
            return Ok(self.membership.insert(known));
        }
        let tokens = self.blueprints().map(|it| it.tokens.len()).max().unwrap_or(0);
        let shape @ [_, inputs, _] = [self.folds(), self.inputs, tokens];
        let mut values = vec![0f32; shape.iter().product()];
        for (fold, blueprint) in self.blueprints().enumerate() {
            for (token, own) in blueprint.tokens.iter().enumerate() {
                own.clone().for_each(|input| values[(fold * inputs + input) * tokens + token] = 1.0);
            }
        }
        let membership = self.upload(&values, &shape)?;
        Ok(self.membership.insert(membership))
    }

    /// The product of the token's key and the place's, for each of heads by tokens by places.
    pub fn dropout_keys(&mut self, dropout: Dropout, [heads, tokens, places]: [usize; 3]) -> Torch<&Tensor> {
        if !self.dropout_keys.contains_key(&dropout.site) {
            let lines = (0..heads * tokens).map(|line| dropout.token_key(line / tokens, line % tokens));
            let keys =
                lines.flat_map(|key| (0..places).map(move |place| key.wrapping_mul(Dropout::place_key(place)) as i32));
            let keys = self.upload(&keys.collect::<Vec<_>>(), &[heads * tokens * places])?;
            self.dropout_keys.insert(dropout.site, keys);
        }
        Ok(&self.dropout_keys[&dropout.site])
    }

    fn learned(&self) -> impl Iterator<Item = (Weights, usize)> {
        self.models[0]
            .blueprint
            .learned_matrices()
            .map(|(weights, _)| (weights, self.shapes[weights.0].iter().product()))
    }

    /// For each padded parameter of a fold, whether its matrix is one of those chosen.
    pub fn parameter_mask(&self, chosen: impl Fn(&Blueprint, Weights) -> bool) -> Torch<Tensor> {
        let of_matrix = |(weights, size)| std::iter::repeat_n(chosen(&self.models[0].blueprint, weights), size);
        let mask: Vec<bool> = self.learned().flat_map(of_matrix).collect();
        self.upload(&mask, &[mask.len()])
    }

    /// The length of one fold's padded parameters.
    pub fn padded_parameters(&self) -> usize {
        self.learned().map(|(_, size)| size).sum()
    }

    /// Where each row of each of a fold's learned matrices lies among all folds' padded parameters.
    fn parameter_rows(&self, fold: usize) -> Vec<std::ops::Range<usize>> {
        let (mut start, mut ranges) = (fold * self.padded_parameters(), Vec::new());
        for (weights, size) in self.learned() {
            let (own, stride) = (&self.models[fold].blueprint[weights], self.shapes[weights.0][1]);
            ranges.extend((0..own.rows).map(|row| start + row * stride).map(|start| start..start + own.columns));
            start += size;
        }
        ranges
    }

    /// Folds by padded parameters.
    pub fn pack(&self, parameters: &[&[f32]]) -> Torch<Tensor> {
        let mut padded = vec![0.0; self.folds() * self.padded_parameters()];
        for (fold, own) in parameters.iter().enumerate() {
            self.parameter_rows(fold).into_iter().flatten().zip(*own).for_each(|(place, &value)| padded[place] = value);
        }
        self.upload(&padded, &[self.folds(), self.padded_parameters()])
    }

    pub fn unpack(&self, packed: &Tensor) -> Torch<Vec<Vec<f32>>> {
        let padded = download(packed)?;
        let own = |fold| self.parameter_rows(fold).into_iter().flat_map(|row| &padded[row]).copied().collect();
        Ok((0..self.folds()).map(own).collect())
    }

    /// Every matrix, as folds by rows by columns. `noise` is the gates', as folds by 1 by columns.
    pub fn matrices(&self, parameters: &Tensor, noise: Option<&Tensor>, temperature: f32) -> Torch<Vec<Tensor>> {
        // One split, whose gradient is one concatenation.
        let sizes: Vec<usize> = self.learned().map(|(_, size)| size).collect();
        let mut learned = parameters.f_split_with_sizes(dims(&sizes), 1)?.into_iter();
        let mut matrices: Vec<Tensor> = Vec::with_capacity(self.shapes.len());
        for (place, matrix) in self.models[0].blueprint.matrices.iter().enumerate() {
            // On a GPU an embedding's gradient adds in a fixed order, which a gather's does not.
            let select = |from: &Tensor| {
                let rows = self.selections[place].as_ref().expect("made with the layout");
                Tensor::f_embedding(&from.f_flatten(0, 1)?, rows, -1, false, false)
            };
            matrices.push(match &matrix.source {
                Source::Learned { .. } => {
                    let [rows, columns] = self.shapes[place];
                    learned.next().expect("a piece for each matrix").f_view(&*dims(&[self.folds(), rows, columns]))?
                }
                Source::Projected { from, layer } => affine(&matrices[from.0], *layer, &matrices)?,
                Source::Picked { from, .. } => select(&matrices[from.0])?,
                Source::Gated { from, logits } => {
                    let logits = &matrices[logits.0];
                    let noisy = noise.map_or_else(|| Ok(logits.shallow_clone()), |noise| logits.f_add(noise))?;
                    let gates = noisy.f_div_scalar(f64::from(temperature))?.f_sigmoid()?.f_transpose(1, 2)?;
                    matrices[from.0].f_mul(&select(&gates)?)?
                }
            });
        }
        Ok(matrices)
    }
}
