//! Models whose logit for a class is a constant plus one term per input: their tables, and prediction from them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, FitData, Frame, Predictor, Probabilities, Table};

use crate::class_weight::are_unequal;
use crate::inputs;
use crate::sums::vectorised;

/// Rows whose running sums stay in the first-level cache while every column is added to them.
pub const BLOCK: usize = 512;

/// A table with a row per class and input, in that order, to which a model adds its numbers.
pub fn class_by_input(data: &FitData) -> Table {
    let width = data.train.frame.width();
    let classes = data.classes.iter().flat_map(|class| std::iter::repeat_n(class, width));
    inputs::with_names(Table::new().with_text("class", classes), &data.train.frame, data.classes.len())
}

/// The table `classes`. A class with no training row has a weight of 0, and is never predicted.
pub fn classes(data: &FitData, weights: &[f64], intercept: impl Fn(usize) -> f64) -> Table {
    let intercept = |class: usize| if weights[class] > 0.0 { intercept(class) } else { f64::NEG_INFINITY };
    let intercepts: Vec<f64> = (0..weights.len()).map(intercept).collect();
    Table::new().with_text("class", &data.classes).with("weight", weights.to_vec()).with("intercept", intercepts)
}

/// Predicts the softmax of each class's intercept plus `term(parameter, value)` over the inputs.
///
/// `artifact` has the table [`classes`], and `parameters` is ordered as [`class_by_input`].
pub fn restore<P: Copy + Send + Sync + 'static>(
    artifact: &Artifact,
    parameters: Vec<P>,
    term: impl Fn(P, f64) -> f64 + Send + Sync + 'static,
) -> Result<Arc<dyn Predictor>> {
    let classes = artifact.table("classes")?;
    let (intercepts, weights_classes) = (classes.floats("intercept")?.to_vec(), are_unequal(classes.floats("weight")?));
    ensure!(!intercepts.is_empty() && parameters.len().is_multiple_of(intercepts.len()), crate::DAMAGED);
    Ok(Arc::new(Fitted { intercepts, parameters, term, weights_classes }))
}

/// [`restore`] for a model that is linear in its inputs, with the table `coefficients`.
pub fn restore_linear(artifact: &Artifact) -> Result<Arc<dyn Predictor>> {
    let coefficients = artifact.table("coefficients")?.floats("coefficient")?.to_vec();
    restore(artifact, coefficients, |coefficient, value| coefficient * value)
}

/// Two columns of a table, row by row.
pub fn pairs(table: &Table, first: &str, second: &str) -> Result<impl Iterator<Item = (f64, f64)>> {
    Ok(table.floats(first)?.iter().copied().zip(table.floats(second)?.iter().copied()))
}

struct Fitted<P, T> {
    intercepts: Vec<f64>,
    parameters: Vec<P>,
    term: T,
    weights_classes: bool,
}

impl<P: Copy + Send + Sync, T: Fn(P, f64) -> f64 + Send + Sync> Predictor for Fitted<P, T> {
    /// Each row is summed in column order, whatever its companions.
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let classes = self.intercepts.len();
        let inputs = inputs::expect(frame, self.parameters.len() / classes)?;
        let mut logits = vec![0.0; frame.rows() * classes];
        vectorised(
            #[inline(always)]
            || {
                for (block, logits) in logits.chunks_mut(BLOCK * classes).enumerate() {
                    for (class, parameters) in self.parameters.chunks_exact(inputs.len()).enumerate() {
                        let mut sums = [self.intercepts[class]; BLOCK];
                        for (input, &parameter) in inputs.iter().zip(parameters) {
                            for (sum, &value) in sums.iter_mut().zip(&input[block * BLOCK..]) {
                                *sum += (self.term)(parameter, value);
                            }
                        }
                        logits.chunks_exact_mut(classes).zip(sums).for_each(|(row, sum)| row[class] = sum);
                    }
                }
            },
        );
        let probabilities = Probabilities::from_logits(classes, logits);
        ensure!(probabilities.values.iter().all(|value| value.is_finite()), crate::TOO_LARGE);
        Ok(probabilities)
    }

    fn weights_classes(&self) -> bool {
        self.weights_classes
    }
}
