//! The `temperature-scale` stage.

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldwise_api::{
    Artifact, Attributions, Classes, Combiner, Frame, HeldOut, HeldOutRequest, HeldOutRows, Member, Parameters,
    Predictor, Probabilities, Stage, Table, Task,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::newton::{Expansion, minimise};

/// The range of 1 / temperature, in which the loss is convex.
const SHARPNESS: RangeInclusive<f64> = 0.01..=100.0;
/// The variance of a normal prior on each bias. It keeps the bias of a class with few validation rows finite.
const BIAS_VARIANCE: f64 = 9.0;
/// Added to the probabilities of a model that rules classes out, as forests do. It is scikit-learn's value.
const FLOOR: f64 = 1e-12;
/// The slope left to logits below the floor. It keeps their order, and so the AUROC.
const TIE_BREAK: f64 = 1e-9;
/// The temperature is learnt mostly from the misclassified rows.
const FEW_ERRORS: usize = 5;
/// Validation rows of each class. One temperature needs fewer than weights or an operating point do.
const ENOUGH_PER_CLASS: usize = 20;

/// Calibrates a model's probabilities: divides its logits by one temperature, fitted on held-out predictions.
///
/// The temperature minimises the held-out log-loss, between 0.01 and 100, and never leaves that loss higher than it
/// was. It cannot change the predicted class, so it cannot undo the shift towards rare classes that `smote` or class
/// weights cause. A bias per class can. If no held-out row is misclassified the loss has no minimum: the model is
/// then made only as confident as that many rows can justify, and a note says so. The `split` above needs `validation`,
/// unless `held_out` is `inner`.
///
/// Tables: `temperature` (temperature, loss_before, loss_after, floor) and `biases` (class, bias). `floor` is added to
/// each probability first, and is 0 unless the model gave some a zero.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TemperatureScale {
    /// Whether to add a bias to each class's logit. Left out, it does so when the training classes were rebalanced by
    /// resampling or by weights. `false` is plain temperature scaling.
    pub bias: Option<bool>,
    /// The predictions to learn from. `auto` takes the validation rows if they have 20 of each class.
    pub held_out: HeldOutRows,
    /// How many inner folds, when they are used.
    #[schemars(range(min = 2, max = 100))]
    pub folds: usize,
}

impl Default for TemperatureScale {
    fn default() -> Self {
        Self { bias: None, held_out: HeldOutRows::Auto, folds: 3 }
    }
}

impl Parameters for TemperatureScale {
    const KIND: &'static str = "temperature-scale";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Combine(Box::new(self))
    }
}

impl Combiner for TemperatureScale {
    fn held_out(&self) -> HeldOutRequest {
        HeldOutRequest { rows: self.held_out, inner_folds: self.folds, enough_per_class: ENOUGH_PER_CLASS }
    }

    fn needs_validation(&self) -> bool {
        self.held_out != HeldOutRows::Inner
    }

    fn fit(&self, members: &[Member], classes: &Classes, _: &Task) -> Result<Artifact> {
        let (HeldOut { labels, probabilities }, names) = (&members[0].held_out, &classes.names);
        let rules_out = |(row, &label): (&[f64], &u32)| row.contains(&0.0) || row[label as usize] < FLOOR;
        let floor = if probabilities.rows().zip(labels).any(rules_out) { FLOOR } else { 0.0 };
        let logits = logits(probabilities.clone(), floor);
        ensure!(logits.iter().all(|logit| logit.is_finite()), "the model's probabilities are not all numbers");

        let classes = names.len();
        let has_biases = self.bias.unwrap_or(members[0].is_rebalanced);
        let validation = Validation { logits, labels, classes };
        let mut unchanged = vec![0.0; if has_biases { 1 + classes } else { 1 }];
        unchanged[0] = 1.0;

        let mut notes = Vec::new();
        let mut point = minimise(unchanged.clone(), SHARPNESS, |point| validation.expand(point, 0.0));
        let answers = validation.calibrated(&point).predicted();
        let errors = answers.iter().zip(labels).filter(|(answer, label)| answer != label).count();
        // A few rows often flatter a model, the more so with biases to fit, and sharpening makes its errors costly.
        if errors == 0 || (has_biases && point[0] > 1.0) {
            // After n rows without an error, Laplace's rule of succession expects one in n + 2.
            let doubt = 1.0 / (labels.len() + 2) as f64;
            point = minimise(unchanged.clone(), 1.0..=*SHARPNESS.end(), |point| validation.expand(point, doubt));
        }
        if errors == 0 {
            notes.push(
                "no held-out row is misclassified, so the temperature was held at the bound that so few rows justify"
                    .to_owned(),
            );
        } else if point[0] == *SHARPNESS.start() || point[0] == *SHARPNESS.end() {
            let why = if point[0] < 1.0 { "say little of the held-out rows' classes" } else { "barely vary" };
            notes.push(format!("the temperature stopped at its bound of {}: the probabilities {why}", 1.0 / point[0]));
        } else if errors < FEW_ERRORS {
            notes.push(format!(
                "fewer than {FEW_ERRORS} held-out rows are misclassified, so the temperature is noisy and may not \
                 help: compare log_loss with the uncalibrated model's"
            ));
        }
        let loss_before = validation.log_loss(&unchanged);
        if validation.log_loss(&point) > loss_before {
            point = unchanged;
        }
        let absent = names.iter().zip(0..).filter(|(_, class)| has_biases && !labels.contains(class));
        notes.extend(absent.map(|(class, _)| format!("class `{class}` has no held-out row, so its bias is a guess")));

        let fit = Table::new()
            .with("temperature", vec![1.0 / point[0]])
            .with("loss_before", vec![loss_before])
            .with("loss_after", vec![validation.log_loss(&point)])
            .with("floor", vec![floor]);
        point.resize(1 + classes, 0.0);
        let biases = Table::new().with_text("class", names).with("bias", point[1..].to_vec());
        Ok(Artifact::new().with("temperature", fit).with("biases", biases).with_notes(notes))
    }

    fn restore(&self, artifact: &Artifact, mut members: Vec<Arc<dyn Predictor>>) -> Result<Arc<dyn Predictor>> {
        let model = members.pop().context("there is no model to calibrate")?;
        let value = |name| artifact.table("temperature")?.floats(name)?.first().copied().context("the fit is empty");
        let biases = artifact.table("biases")?.floats("bias")?.to_vec();
        Ok(Arc::new(Calibrated { model, sharpness: 1.0 / value("temperature")?, floor: value("floor")?, biases }))
    }
}

fn logits(probabilities: Probabilities, floor: f64) -> Vec<f64> {
    let logit = |probability: f64| {
        let exact = (probability + f64::MIN_POSITIVE).ln();
        if floor == 0.0 { exact } else { (1.0 - TIE_BREAK) * (probability + floor).ln() + TIE_BREAK * exact }
    };
    probabilities.values.into_iter().map(logit).collect()
}

/// `biases` may be empty.
fn rescale(logits: &mut [f64], sharpness: f64, biases: &[f64]) {
    logits.iter_mut().for_each(|logit| *logit *= sharpness);
    logits.iter_mut().zip(biases.iter().cycle()).for_each(|(logit, bias)| *logit += bias);
}

/// A point is 1 / temperature, then the biases if there are any.
struct Validation<'a> {
    logits: Vec<f64>,
    labels: &'a [u32],
    classes: usize,
}

impl Validation<'_> {
    fn calibrated(&self, point: &[f64]) -> Probabilities {
        let mut logits = self.logits.clone();
        rescale(&mut logits, point[0], &point[1..]);
        Probabilities::from_logits(self.classes, logits)
    }

    fn log_loss(&self, point: &[f64]) -> f64 {
        crate::metrics::log_loss(self.labels, &self.calibrated(point))
    }

    /// The summed cross-entropy, with `doubt` of each label's weight spread over the other classes, and the prior.
    fn expand(&self, point: &[f64], doubt: f64) -> Expansion {
        let size = point.len();
        let mut total = Expansion::zero(size);
        let probabilities = self.calibrated(point);
        let scaled = |logits: &[f64], class: usize| point[0] * logits[class] + point.get(1 + class).unwrap_or(&0.0);
        let rows = self.logits.chunks_exact(self.classes).zip(probabilities.rows());
        for (((logits, row), &label), top) in rows.zip(self.labels).zip(probabilities.predicted()) {
            let normaliser = scaled(logits, top as usize) - row[top as usize].ln();
            let mean: f64 = logits.iter().zip(row).map(|(logit, probability)| logit * probability).sum();
            for (class, (&logit, &probability)) in logits.iter().zip(row).enumerate() {
                let target = if class == label as usize { 1.0 - doubt } else { doubt / (self.classes - 1) as f64 };
                total.loss += target * (normaliser - scaled(logits, class));
                total.gradient[0] += (probability - target) * logit;
                total.hessian[0] += probability * (logit - mean).powi(2);
                if size > 1 {
                    total.gradient[1 + class] += probability - target;
                    let curvature = &mut total.hessian[(1 + class) * size..];
                    curvature[0] += probability * (logit - mean);
                    for other in 0..=class {
                        curvature[1 + other] += probability * (f64::from(other == class) - row[other]);
                    }
                }
            }
        }
        for (place, bias) in point.iter().enumerate().skip(1) {
            total.loss += bias * bias / (2.0 * BIAS_VARIANCE);
            total.gradient[place] += bias / BIAS_VARIANCE;
            total.hessian[place * size + place] += 1.0 / BIAS_VARIANCE;
        }
        total
    }
}

struct Calibrated {
    model: Arc<dyn Predictor>,
    sharpness: f64,
    floor: f64,
    biases: Vec<f64>,
}

impl Predictor for Calibrated {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let mut answers = self.model.predict(frame)?;
        ensure!(answers.classes == self.biases.len(), "the calibration is of another number of classes");
        let decisions = answers.decisions.take();
        let mut logits = logits(answers, self.floor);
        rescale(&mut logits, self.sharpness, &self.biases);
        Ok(Probabilities { decisions, ..Probabilities::from_logits(self.biases.len(), logits) })
    }

    fn weights_classes(&self) -> bool {
        self.model.weights_classes() && self.biases.iter().all(|&bias| bias == 0.0)
    }

    /// Calibration is linear in logits, so their Shapley values carry over. Those of probabilities do not, and
    /// nor do any once a floor bends the logits.
    fn shapley_values(&self, frame: &Frame) -> Option<Result<Attributions>> {
        let rescaled = |mut it: Attributions| {
            rescale(&mut it.values, self.sharpness, &[]);
            let biases = match self.biases[..] {
                // The second class has the log odds, and the first has either their negative or zeros.
                [first, second] => vec![if it.baseline[0] == 0.0 { 0.0 } else { first - second }, second - first],
                _ => self.biases.clone(),
            };
            rescale(&mut it.baseline, self.sharpness, &biases);
            it.are_logits.then_some(it)
        };
        (self.floor == 0.0).then(|| self.model.shapley_values(frame))??.map(rescaled).transpose()
    }
}
