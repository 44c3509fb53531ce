//! The operations of a forward pass. A value is folds by rows by tokens by width.

use std::ops::Range;

use tch::{Kind, Tensor};

use super::layout::affine;
use super::pass::{Pass, Tokens};
use super::{Torch, groups, number};
use crate::backend::{
    Activation, Attention, Backend, BatchNorm, Dropout, Gate, Linear, NORM_EPSILON, Norm, Rows, Weights,
};

impl Pass<'_> {
    /// A matrix with one row or a row for each token, shaped to meet a value.
    pub fn for_all_rows(&self, weights: Weights) -> Torch<Tensor> {
        self.matrices[weights.0].f_unsqueeze(1)
    }

    pub fn gain_and_bias(&self, x: &Tensor, norm: Norm) -> Torch<Tensor> {
        self.for_all_rows(norm.bias)?.f_addcmul(x, &self.for_all_rows(norm.gain)?)
    }

    fn layer_norm(&self, x: &Tensor, norm: Norm) -> Torch<Tensor> {
        // libtorch's own gain and bias would be shared by the folds.
        self.gain_and_bias(&x.f_layer_norm::<Tensor>(&x.size()[3..], None, None, NORM_EPSILON.into(), false)?, norm)
    }

    fn with_bias(&self, x: Tensor, bias: Option<Weights>) -> Torch<Tensor> {
        match bias {
            Some(bias) => x.f_add(&self.for_all_rows(bias)?),
            None => Ok(x),
        }
    }

    fn activate(&mut self, x: Tensor, activation: Activation) -> Torch<Tensor> {
        match activation {
            Activation::Identity => Ok(x),
            Activation::Relu(dropout) => self.dropout(x.f_relu()?, dropout),
        }
    }
}

fn sum_of_places(x: &Tensor) -> Torch<Tensor> {
    x.f_sum_dim_intlist(-1, true, Kind::Float)
}

/// Martins and Astudillo's rule: the places that stay are the largest k for which 1 + k · x(k) exceeds their sum.
fn sparsemax(x: &Tensor) -> Torch<Tensor> {
    let x = x.f_sub(&x.f_detach()?.f_amax(-1, true)?)?;
    let sorted = x.f_detach()?.f_sort(-1, true)?.0;
    let ranks = sorted.f_ones_like()?.f_cumsum(-1, Kind::Float)?;
    let thresholds = sorted.f_cumsum(-1, Kind::Float)?.f_sub(&number(1f32)?)?.f_div(&ranks)?;
    let stays = x.f_gt_tensor(&thresholds.f_amax(-1, true)?)?;
    // Once more from the places that stay, since this form has the gradient.
    let threshold = sum_of_places(&x.f_mul(&stays)?)?.f_sub(&number(1f32)?)?.f_div(&sum_of_places(&stays)?)?;
    x.f_sub(&threshold)?.f_relu()
}

/// Folds by rows by heads by tokens by a head's width.
fn by_head(x: &Tensor, heads: usize) -> Torch<Tensor> {
    x.f_unflatten(3, [heads as i64, -1])?.f_transpose(2, 3)
}

impl Backend for Pass<'_> {
    fn inputs(&mut self) -> Rows {
        self.record(Tokens::Other, |pass| pass.inputs.f_unsqueeze(2))
    }

    fn tokens(&mut self, offsets: Weights, slopes: Weights) -> Rows {
        self.record(Tokens::Columns, |pass| {
            let (offsets, slopes) = (&pass.matrices[offsets.0], &pass.matrices[slopes.0]);
            // Each input's slope in its own token and zeros in the others, so that one product makes all the tokens.
            let spread = pass.layout.membership()?.f_unsqueeze(3)?.f_mul(&slopes.f_unsqueeze(2)?)?.f_flatten(2, 3)?;
            pass.inputs.f_bmm(&spread)?.f_unflatten(2, &offsets.size()[1..])?.f_add(&offsets.f_unsqueeze(1)?)
        })
    }

    fn linear(&mut self, x: Rows, layer: Linear, activation: Activation) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let y = affine(&pass[x].f_flatten(1, 2)?, layer, pass.matrices)?.f_unflatten(1, &pass[x].size()[1..3])?;
            pass.activate(y, activation)
        })
    }

    fn linear_by_token(&mut self, x: Rows, layers: Linear) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let weights = pass.matrices[layers.weights.0].f_unflatten(1, &pass[x].size()[2..])?;
            pass.with_bias(pass[x].f_transpose(1, 2)?.f_matmul(&weights)?.f_transpose(1, 2)?, layers.bias)
        })
    }

    fn rescale(&mut self, x: Rows, gain: Weights, bias: Option<Weights>, activation: Activation) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let y = pass.with_bias(pass[x].f_mul(&pass.for_all_rows(gain)?)?, bias)?;
            pass.activate(y, activation)
        })
    }

    fn add(&mut self, x: Rows, branch: Rows, scale: f32) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let sum = pass[x].f_add(&pass[branch])?;
            if scale == 1.0 { Ok(sum) } else { sum.f_mul(&number(scale)?) }
        })
    }

    fn gate(&mut self, x: Rows, by: Rows, gate: Gate, dropout: Dropout) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let by = &pass[by];
            let factor = match gate {
                Gate::Identity => by.shallow_clone(),
                Gate::Step => by.f_gt_tensor(&number(0f32)?)?,
                Gate::Relu => by.f_relu()?,
                Gate::Gelu => by.f_gelu("none")?,
                Gate::Sigmoid => by.f_sigmoid()?,
                Gate::TakenFrom(whole) => by.f_neg()?.f_add(&number(whole)?)?,
            };
            pass.dropout(pass[x].f_mul(&factor)?, dropout)
        })
    }

    fn sparsemax(&mut self, x: Rows, entropy_cost: f32) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let y = sparsemax(&pass[x])?;
            if pass.step.is_some() {
                let terms = y.f_mul(&y.f_add(&number(1e-15f32)?)?.f_log()?)?;
                pass.penalties.push(sum_of_places(&terms)?.f_squeeze_dim(3)?.f_mul(&number(-entropy_cost)?)?);
            }
            Ok(y)
        })
    }

    fn attention(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows {
        let Attention { heads, scale, dropout } = attention;
        self.record(Tokens::Like(queries), |pass| {
            let scaled = by_head(&pass[queries].f_mul(&number(scale)?)?, heads)?;
            let mut scores = scaled.f_matmul(&by_head(&pass[keys], heads)?.f_transpose(3, 4)?)?;
            if let (true, Some(hidden)) = (pass.values[keys.0].by_column, &pass.layout.hidden_tokens) {
                scores = scores.f_add(hidden)?;
            }
            let weights = pass.dropout(scores.f_softmax(-1, Kind::Float)?, dropout)?;
            weights.f_matmul(&by_head(&pass[values], heads)?)?.f_transpose(2, 3)?.f_flatten(3, 4)
        })
    }

    fn add_and_normalise(&mut self, x: Rows, branch: Rows, dropout: Dropout, norm: Norm) -> Rows {
        self.record(Tokens::Like(x), |pass| {
            let branch = pass.dropout(pass[branch].shallow_clone(), dropout)?;
            pass.layer_norm(&pass[x].f_add(&branch)?, norm)
        })
    }

    fn normalise(&mut self, x: Rows, norm: Norm) -> Rows {
        self.record(Tokens::Like(x), |pass| pass.layer_norm(&pass[x], norm))
    }

    fn batch_normalise(&mut self, x: Rows, norm: BatchNorm) -> Rows {
        self.record(Tokens::Other, |pass| groups::batch_normalise(pass, x, norm))
    }

    fn attention_among_rows(&mut self, queries: Rows, keys: Rows, values: Rows, attention: Attention) -> Rows {
        self.record(Tokens::Other, |pass| groups::attention(pass, [queries, keys, values], attention))
    }

    fn reshape(&mut self, x: Rows, tokens: usize) -> Rows {
        self.record(Tokens::Other, |pass| pass[x].f_flatten(2, 3)?.f_unflatten(2, [tokens as i64, -1]))
    }

    fn splice(&mut self, pieces: &[(Rows, Range<usize>)]) -> Rows {
        self.record(Tokens::Other, |pass| {
            let piece =
                |(x, places): &(Rows, Range<usize>)| pass[*x].f_narrow(3, places.start as i64, places.len() as i64);
            Tensor::f_cat(&pieces.iter().map(piece).collect::<Torch<Vec<_>>>()?, 3)
        })
    }

    fn first_token(&mut self, x: Rows) -> Rows {
        self.record(Tokens::Other, |pass| pass[x].f_narrow(2, 0, 1))
    }

    fn split_heads(&mut self, x: Rows, heads: usize) -> Rows {
        self.record(Tokens::Other, |pass| {
            let slices = pass[x].f_squeeze_dim(2)?.f_unflatten(2, [heads as i64, -1])?;
            slices.f_transpose(2, 3)?.f_diag_embed(0, 2, 3)?.f_flatten(3, 4)
        })
    }

    fn join_heads(&mut self, x: Rows) -> Rows {
        self.record(Tokens::Other, |pass| {
            let slices = pass[x].f_unflatten(3, [pass[x].size()[2], -1])?.f_diagonal(0, 2, 3)?;
            slices.f_transpose(2, 3)?.f_flatten(2, 3)?.f_unsqueeze(2)
        })
    }
}
