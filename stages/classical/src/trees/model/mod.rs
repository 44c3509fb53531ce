//! A fitted ensemble: its artifact, and the predictor that is restored from it.

mod grown;
mod linked;
mod quadrature;
mod shapley;
mod walk;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Attributions, FitData, Frame, Predictor, Probabilities, Table};

use self::grown::Stored;
pub use self::grown::{GroupSet, Grown, Rule};
pub use self::linked::Linked;
pub use self::walk::Walkers;
use super::inputs::Inputs;
use crate::class_weight::are_unequal;

/// What a kind's fit returns.
pub struct Fitted {
    pub inputs: Inputs,
    pub grown: Grown,
    /// Per class, the logit that the trees add to. A forest has none: it averages its trees' probabilities.
    pub intercepts: Option<Vec<f64>>,
    pub notes: Vec<String>,
}

impl Fitted {
    pub fn into_artifact(self, data: &FitData, class_weights: Vec<f64>) -> Result<Artifact> {
        let mut classes = Table::new().with_text("class", &data.classes).with("weight", class_weights);
        if let Some(intercepts) = self.intercepts {
            ensure!(is_usable(&intercepts), "the largest `class_weight` is too large for this model's arithmetic");
            classes = classes.with("intercept", intercepts);
        }
        self.grown.write(self.inputs.write(Artifact::new().with("classes", classes).with_notes(self.notes)))
    }
}

/// Minus infinity rules a class out, and one class must remain.
fn is_usable(intercepts: &[f64]) -> bool {
    intercepts.iter().all(|&it| it < f64::INFINITY) && intercepts.iter().any(|it| it.is_finite())
}

pub struct Model {
    inputs: Inputs,
    linked: Linked,
    intercepts: Option<Vec<f64>>,
    class_weights: Vec<f64>,
}

impl Model {
    pub fn restore(artifact: &Artifact) -> Result<Self> {
        Self::read(artifact).context("the stored trees are damaged")
    }

    fn read(artifact: &Artifact) -> Result<Self> {
        let (classes, inputs) = (artifact.table("classes")?, Inputs::read(artifact)?);
        ensure!(classes.rows() > 0, "there are no classes");
        let linked = Linked::new(&Stored::read(artifact)?, inputs.len(), classes.rows())?;
        let intercepts = classes.floats("intercept").ok().map(<[f64]>::to_vec);
        match &intercepts {
            Some(intercepts) => ensure!(is_usable(intercepts), "the intercepts are not logits"),
            None => ensure!(!linked.trees.is_empty(), "the forest has no trees"),
        }
        Ok(Self { inputs, linked, intercepts, class_weights: classes.floats("weight")?.to_vec() })
    }

    fn attributions(&self, frame: &Frame) -> Result<Attributions> {
        let (classes, features) = (self.class_weights.len(), frame.features.len());
        let players = shapley::Players { of_input: self.inputs.features(), count: features };
        let (mut values, mut baseline) = shapley::values(&self.linked, classes, &self.inputs.columns(frame)?, &players);
        let Some(intercepts) = &self.intercepts else {
            values.iter_mut().chain(&mut baseline).for_each(|value| *value /= self.linked.trees.len() as f64);
            return Ok(Attributions { values, baseline, are_logits: false });
        };
        baseline.iter_mut().zip(intercepts).for_each(|(baseline, intercept)| *baseline += intercept);
        if classes == 2 {
            into_log_odds(&mut baseline);
            values.chunks_exact_mut(2 * features).for_each(into_log_odds);
        }
        Ok(Attributions { values, baseline, are_logits: true })
    }
}

/// Turns two classes' logits, a half of `logits` each, into each class's log odds against the other.
fn into_log_odds(logits: &mut [f64]) {
    let (first, second) = logits.split_at_mut(logits.len() / 2);
    first.iter_mut().zip(second).for_each(|(first, second)| (*first, *second) = (*first - *second, *second - *first));
}

impl Predictor for Model {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let classes = self.class_weights.len();
        let mut values = self.intercepts.clone().unwrap_or_else(|| vec![0.0; classes]).repeat(frame.rows());
        let (columns, at_a_time) = (self.inputs.columns(frame)?, Walkers::rows_in_cache(self.inputs.len()));
        for (sums, first) in values.chunks_mut(at_a_time * classes).zip((0..).step_by(at_a_time)) {
            Walkers::new(&columns, first..first + sums.len() / classes).add(&self.linked, sums, classes);
        }
        let probabilities = if self.intercepts.is_some() {
            Probabilities::from_logits(classes, values)
        } else {
            values.iter_mut().for_each(|value| *value /= self.linked.trees.len() as f64);
            Probabilities::new(classes, values)
        };
        let are_valid = probabilities.values.iter().all(|value| (0.0..=1.0).contains(value));
        ensure!(are_valid, "the trees' values do not make probabilities");
        Ok(probabilities)
    }

    fn weights_classes(&self) -> bool {
        are_unequal(&self.class_weights)
    }

    fn shapley_values(&self, frame: &Frame) -> Option<Result<Attributions>> {
        Some(self.attributions(frame))
    }
}
