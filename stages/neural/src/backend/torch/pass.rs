//! The operations of a forward pass. A value is folds by rows by tokens by width.

use tch::{Kind, TchError, Tensor};

use super::layout::{Layout, affine};
use super::{Torch, number};
use crate::backend::{Activation, Attention, Backend, Dropout, Linear, NORM_EPSILON, Norm, Rows, Weights};

/// Folds by rows by classes, from folds by rows by inputs. With `row_keys`, folds by rows by 1, dropout is on.
pub fn logits(layout: &mut Layout, matrices: &[Tensor], inputs: &Tensor, row_keys: Option<&Tensor>) -> Torch<Tensor> {
    let model = layout.models[0].clone();
    let mut pass = Pass { layout, matrices, inputs, row_keys, values: Vec::new(), error: None };
    let logits = model.network.logits(&mut pass);
    pass.error.map_or_else(|| pass.values[logits.0].tensor.f_squeeze_dim(2), Err)
}

struct Value {
    tensor: Tensor,
    /// Whether the tokens are the columns', some of which are padding.
    by_column: bool,
}

struct Pass<'a> {
    layout: &'a mut Layout,
    matrices: &'a [Tensor],
    inputs: &'a Tensor,
    row_keys: Option<&'a Tensor>,
    values: Vec<Value>,
    /// After an error operations do nothing, which spares networks from handling it.
    error: Option<TchError>,
}

impl std::ops::Index<Rows> for Pass<'_> {
    type Output = Tensor;

    fn index(&self, x: Rows) -> &Tensor {
        &self.values[x.0].tensor
    }
}

/// What the tokens of an operation's result are.
enum Tokens {
    Columns,
    Like(Rows),
    Other,
}

impl Pass<'_> {
    fn record(&mut self, tokens: Tokens, operation: impl FnOnce(&mut Self) -> Torch<Tensor>) -> Rows {
        if self.error.is_none() {
            let by_column = match tokens {
                Tokens::Columns => true,
                Tokens::Like(x) => self.values[x.0].by_column,
                Tokens::Other => false,
            };
            match operation(self) {
                Ok(tensor) => self.values.push(Value { tensor, by_column }),
                Err(error) => self.error = Some(error),
            }
        }
        Rows(self.values.len().saturating_sub(1))
    }

    /// `x` is a value, or attention's folds by rows by heads by queries by keys.
    fn dropout(&mut self, x: Tensor, dropout: Dropout) -> Torch<Tensor> {
        let Some(row_keys) = self.row_keys.filter(|_| dropout.rate > 0.0) else { return Ok(x) };
        let shape = x.size();
        let within_row = match shape[2..] {
            [heads, queries, keys] => [heads, queries, keys],
            _ => [1, shape[2], shape[3]],
        };
        // The product of 32-bit integers wraps.
        let draws = row_keys.f_mul(self.layout.dropout_keys(dropout, within_row.map(|size| size as usize))?)?;
        let kept = draws.f_ge_tensor(&number(dropout.threshold())?)?.f_view(&*shape)?;
        x.f_mul(&kept)?.f_mul(&number(dropout.scale())?)
    }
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
            match activation {
                Activation::Identity => Ok(y),
                Activation::Relu(dropout) => pass.dropout(y.f_relu()?, dropout),
            }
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
            let sum = pass[x].f_add(&branch)?;
            // libtorch's own gain and bias would be shared by the folds.
            let normalised = sum.f_layer_norm::<Tensor>(&sum.size()[3..], None, None, NORM_EPSILON.into(), false)?;
            let of_fold = |weights: Weights| pass.matrices[weights.0].f_unsqueeze(1);
            of_fold(norm.bias)?.f_addcmul(&normalised, &of_fold(norm.gain)?)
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
