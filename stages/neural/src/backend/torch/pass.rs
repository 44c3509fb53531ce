//! A forward pass, in training or outside it.

use tch::{Kind, TchError, Tensor};

use super::layout::Layout;
use super::{Torch, number};
use crate::backend::{Dropout, Rows};

/// What a training step knows of its rows beside their inputs.
pub struct Step {
    /// Folds by rows by 1.
    pub row_keys: Tensor,
    /// Folds by rows by 1: one over the rows in the batch, or 0 for padding.
    pub shares: Tensor,
    /// Folds by groups by rows: 1 where the row is in the group. Padding is in none.
    pub groups: Tensor,
}

pub struct Trained {
    /// Folds by rows by an ensemble's members by classes.
    pub logits: Tensor,
    /// What operations add to the rows' losses, each as folds by rows by 1.
    pub penalties: Vec<Tensor>,
    /// Numbers whose gradients are the running statistics' distances from the batch's.
    pub statistics: Vec<Tensor>,
}

/// `inputs` is folds by rows by inputs.
pub fn train(layout: &mut Layout, matrices: &[Tensor], inputs: &Tensor, step: &Step) -> Torch<Trained> {
    let mut pass = Pass::new(layout, matrices, inputs, Some(step), &[]);
    Ok(Trained { logits: pass.logits()?, penalties: pass.penalties, statistics: pass.statistics })
}

/// What the predictions of all rows share.
pub struct Frozen {
    matrices: Vec<Tensor>,
    contexts: Vec<[Tensor; 2]>,
}

impl Frozen {
    pub fn new(layout: &mut Layout, parameters: &Tensor, temperature: f32) -> Torch<Self> {
        let matrices = layout.matrices(parameters, None, temperature)?;
        let rows = layout.models[0].blueprint.context_rows;
        let mut contexts = Vec::new();
        if rows > 0 {
            let inputs: Vec<f32> = layout.blueprints().flat_map(|it| &it.context).copied().collect();
            let inputs = layout.upload(&inputs, &[layout.folds(), rows, layout.inputs])?;
            let mut pass = Pass::new(layout, &matrices, &inputs, None, &[]);
            drop(pass.logits()?);
            contexts = pass.new_contexts;
        }
        Ok(Self { matrices, contexts })
    }

    /// Folds by rows by classes. For an ensemble, the logarithms of the sums of its members' probabilities.
    pub fn logits(&self, layout: &mut Layout, inputs: &Tensor) -> Torch<Tensor> {
        let logits = Pass::new(layout, &self.matrices, inputs, None, &self.contexts).logits()?;
        match logits.size()[2] {
            1 => logits.f_squeeze_dim(2),
            _ => logits.f_log_softmax(-1, Kind::Float)?.f_logsumexp(2, false),
        }
    }
}

pub struct Value {
    tensor: Tensor,
    /// Whether the tokens are the columns', some of which are padding.
    pub by_column: bool,
}

pub struct Pass<'a> {
    pub layout: &'a mut Layout,
    pub matrices: &'a [Tensor],
    pub inputs: &'a Tensor,
    /// None outside training.
    pub step: Option<&'a Step>,
    /// The context's keys and values for each attention among rows that is still to come.
    pub contexts: &'a [[Tensor; 2]],
    /// Those that this pass has made, if its rows are the context.
    pub new_contexts: Vec<[Tensor; 2]>,
    pub penalties: Vec<Tensor>,
    pub statistics: Vec<Tensor>,
    pub values: Vec<Value>,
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
pub enum Tokens {
    Columns,
    Like(Rows),
    Other,
}

impl<'a> Pass<'a> {
    fn new(
        layout: &'a mut Layout,
        matrices: &'a [Tensor],
        inputs: &'a Tensor,
        step: Option<&'a Step>,
        contexts: &'a [[Tensor; 2]],
    ) -> Self {
        let (new_contexts, penalties, statistics, values, error) = Default::default();
        Self { layout, matrices, inputs, step, contexts, new_contexts, penalties, statistics, values, error }
    }

    fn logits(&mut self) -> Torch<Tensor> {
        let logits = self.layout.models[0].clone().network.logits(self);
        self.error.take().map_or_else(|| Ok(self[logits].shallow_clone()), Err)
    }

    pub fn record(&mut self, tokens: Tokens, operation: impl FnOnce(&mut Self) -> Torch<Tensor>) -> Rows {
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
    pub fn dropout(&mut self, x: Tensor, dropout: Dropout) -> Torch<Tensor> {
        let Some(Step { row_keys, .. }) = self.step.filter(|_| dropout.rate > 0.0) else { return Ok(x) };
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
