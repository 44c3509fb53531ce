//! What boosters share: the loop over rounds with early stopping, the log loss, and Newton steps.

mod descent;
mod loss;

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use foldwise_api::{FitData, Probabilities, Rows};

pub use self::descent::{Descent, Round};
pub use self::loss::{Derivatives, LogLoss, exp};
use super::inputs::Inputs;
use super::model::{Fitted, Grown, Linked, Walkers};

#[derive(Clone, Copy)]
pub struct Rounds {
    pub most: usize,
    pub patience: Option<usize>,
}

/// Collects the trees of each call of `round`, until it has none or the rounds run out.
///
/// With patience it stops once that many rounds in a row have not lowered the validation rows' log loss, and keeps the
/// trees up to the best round.
pub fn boost(
    rounds: Rounds,
    data: &FitData,
    class_weights: &[f64],
    inputs: &Inputs,
    intercepts: Vec<f64>,
    mut round: impl FnMut() -> Result<Option<Grown>>,
) -> Result<Boosted> {
    let missing = "`patience` needs validation rows: set the split's `validation`";
    let rows = rounds.patience.map(|_| data.validation.as_ref().context(missing)).transpose()?;
    let columns = rows.map(|rows| inputs.columns(&rows.frame)).transpose()?.unwrap_or_default();
    let mut validation = rows.map(|rows| Validation::new(rows, &columns, class_weights, &intercepts)).transpose()?;
    let (mut grown, mut on_trial) = (Grown::default(), Vec::new());
    let (mut kept, mut least_loss) = (0, f64::INFINITY);
    // One class leaves nothing to learn.
    let most = if intercepts.iter().filter(|intercept| intercept.is_finite()).count() > 1 { rounds.most } else { 0 };
    for _ in 0..most {
        let Some(trees) = round()? else { break };
        trees.check()?;
        let loss = validation.as_mut().map(|validation| validation.loss_with(&trees)).transpose()?;
        on_trial.push(trees);
        if loss.is_none_or(|loss| loss < least_loss) {
            (kept, least_loss) = (kept + on_trial.len(), loss.unwrap_or_default());
            on_trial.drain(..).for_each(|trees| grown.append(trees));
        } else if Some(on_trial.len()) >= rounds.patience {
            break;
        }
    }
    let note = (validation.is_some() && kept == rounds.most)
        .then(|| format!("the validation loss was still falling after {kept} rounds: raise `trees`"));
    Ok(Boosted { grown, intercepts, note })
}

pub struct Boosted {
    pub grown: Grown,
    intercepts: Vec<f64>,
    note: Option<String>,
}

impl Boosted {
    pub fn on(self, inputs: Inputs) -> Fitted {
        Fitted { inputs, grown: self.grown, intercepts: Some(self.intercepts), notes: Vec::from_iter(self.note) }
    }
}

/// Logits of 0 for the classes that have training rows, which rule the others out.
pub fn equal_intercepts(class_weights: &[f64]) -> Vec<f64> {
    class_weights.iter().map(|&weight| if weight > 0.0 { 0.0 } else { f64::NEG_INFINITY }).collect()
}

struct Validation<'a> {
    walkers: Walkers<'a>,
    inputs: usize,
    labels: &'a [u32],
    /// A class with no training row weighs 0, so its rows do not make the loss infinite.
    class_weights: &'a [f64],
    logits: Vec<f64>,
}

impl<'a> Validation<'a> {
    fn new(rows: &'a Rows, columns: &'a [Cow<[f64]>], class_weights: &'a [f64], intercepts: &[f64]) -> Result<Self> {
        let any_counts = rows.labels.iter().any(|&label| class_weights[label as usize] > 0.0);
        ensure!(
            any_counts,
            "no validation row has a class that the training rows have: raise the split's `validation`"
        );
        let (walkers, logits) = (Walkers::new(columns, 0..rows.len()), intercepts.repeat(rows.len()));
        Ok(Self { walkers, inputs: columns.len(), labels: &rows.labels, class_weights, logits })
    }

    fn loss_with(&mut self, trees: &Grown) -> Result<f64> {
        let classes = self.class_weights.len();
        self.walkers.add(&Linked::new(&trees.stored(), self.inputs, classes)?, &mut self.logits, classes);
        let probabilities = Probabilities::from_logits(classes, self.logits.clone());
        let loss = |(row, &label): (&[f64], &u32)| {
            -self.class_weights[label as usize] * row[label as usize].max(f64::MIN_POSITIVE).ln()
        };
        Ok(probabilities.rows().zip(self.labels).map(loss).sum())
    }
}
