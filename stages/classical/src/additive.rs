//! Models whose logit for a class is a constant plus one term per input: their tables, and prediction from them.

use anyhow::{Result, ensure};
use foldwise_api::{FitData, Frame, Probabilities, Table, Text, Values};

/// Rows whose running sums stay in the first-level cache while every column is added to them.
pub const BLOCK: usize = 512;

/// A table with a row per class and input, in that order, to which a model adds its numbers.
pub fn class_by_input(data: &FitData) -> Table {
    let mut inputs: Vec<(&str, Option<&str>)> = Vec::new();
    for feature in &data.train.frame.features {
        match &feature.values {
            Values::Encoded(indicators) => {
                inputs.extend(indicators.iter().map(|it| (feature.name.as_str(), Some(it.level.as_str()))));
            }
            _ => inputs.push((&feature.name, None)),
        }
    }
    let each_class = || data.classes.iter().flat_map(|_| &inputs);
    Table::new()
        .with_text("class", data.classes.iter().flat_map(|class| std::iter::repeat_n(class, inputs.len())))
        .with_text("feature", each_class().map(|input| input.0))
        .with("level", Text::from_options(each_class().map(|input| input.1)))
}

/// The softmax of each class's intercept plus `term(parameter, value)` over the inputs.
///
/// `parameters` is ordered as [`class_by_input`]. Each row is summed in column order, whatever its companions.
pub fn probabilities<P: Copy>(
    frame: &Frame,
    intercepts: &[f64],
    parameters: &[P],
    term: impl Fn(P, f64) -> f64,
) -> Result<Probabilities> {
    let (inputs, classes) = (frame.inputs()?, intercepts.len());
    ensure!(
        parameters.len() == classes * inputs.len(),
        "the rows do not have the columns that the model was fitted on"
    );
    let mut logits = vec![0.0; frame.rows() * classes];
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (block, logits) in logits.chunks_mut(BLOCK * classes).enumerate() {
                for (class, parameters) in parameters.chunks_exact(inputs.len()).enumerate() {
                    let mut sums = [intercepts[class]; BLOCK];
                    for (input, &parameter) in inputs.iter().zip(parameters) {
                        for (sum, &value) in sums.iter_mut().zip(&input[block * BLOCK..]) {
                            *sum += term(parameter, value);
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
