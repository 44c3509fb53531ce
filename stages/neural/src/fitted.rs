//! A trained network as tables, and back again on any device.

use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use foldwise_api::{Artifact, Device, Frame, Matrix, Predictor, Probabilities, Table, Text};
use serde::{Deserialize, Serialize};

use crate::backend::{self, Blueprint, Scorer};
use crate::networks::Architecture;
use crate::training::Ready;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub architecture: Architecture,
    /// The gates' last temperature, if there are gates.
    pub temperature: Option<f64>,
}

/// The rows as a network takes them.
pub fn inputs(frame: &Frame, centres: &[f32]) -> Result<Matrix<f32>> {
    let mut matrix = frame.matrix(|value| value as f32)?;
    if !matrix.values.iter().fold(true, |finite, value| finite & value.is_finite()) {
        for feature in &frame.features {
            if feature.inputs()?.concat().iter().any(|&value| !(value as f32).is_finite()) {
                let name = &feature.name;
                bail!("column `{name}` has a value too large for a network: use `scale` with `method: quantile`");
            }
        }
    }
    for row in matrix.values.chunks_exact_mut(centres.len()) {
        row.iter_mut().zip(centres).for_each(|(value, centre)| *value -= centre);
    }
    Ok(matrix)
}

pub fn add_model(artifact: Artifact, description: &Description, fold: &Ready, parameters: &[f32]) -> Result<Artifact> {
    let Ready { data, centres, member, .. } = fold;
    let blueprint = &member.model.blueprint;
    let (names, sizes): (Vec<_>, Vec<_>) =
        blueprint.learned_matrices().map(|(it, name)| (name, blueprint[it].size())).unzip();
    let matrices = Text::from_codes(&names, (0..).zip(sizes).flat_map(|(code, size)| repeat_n(code, size)));
    let features = data.train.frame.features.iter().flat_map(|feature| repeat_n(&feature.name, feature.width()));
    let inputs = Table::new().with_text("feature", features).with("centre", centres.clone());
    let classes = Table::new().with_text("class", &data.classes).with("weight", member.loss.class_weights.clone());
    Ok(artifact
        .with("classes", classes)
        .with("inputs", inputs)
        .with("network", Table::new().with_text("json", [serde_json::to_string(description)?]))
        .with("weights", Table::new().with("matrix", matrices).with("value", parameters.to_vec())))
}

pub struct Fitted {
    scorer: Box<dyn Scorer>,
    widths: Vec<usize>,
    centres: Vec<f32>,
    class_weights: Vec<f64>,
}

impl Fitted {
    pub fn restore(artifact: &Artifact, device: Device) -> Result<Self> {
        let json =
            artifact.table("network")?.text("json")?.iter().next().flatten().context("the network is not described")?;
        let Description { architecture, temperature } = serde_json::from_str(json)?;
        let inputs = artifact.table("inputs")?;
        let widths: Vec<usize> = inputs.text("feature")?.codes().chunk_by(|a, b| a == b).map(<[u32]>::len).collect();
        let class_weights = artifact.table("classes")?.floats("weight")?.to_vec();
        let parameters = artifact.table("weights")?.floats32("value")?;

        let model =
            architecture.build(Blueprint::new(widths.clone(), class_weights.len(), temperature.is_some()), 0.0)?;
        ensure!(parameters.len() == model.blueprint.parameter_count(), "the weights do not fit the network");
        let scorer = backend::scorer(device, Arc::new(model), parameters, temperature.unwrap_or(1.0) as f32)?;
        Ok(Self { scorer, widths, centres: inputs.floats32("centre")?.to_vec(), class_weights })
    }
}

impl Predictor for Fitted {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let widths = frame.features.iter().map(|feature| feature.width());
        ensure!(widths.eq(self.widths.iter().copied()), "the rows have other columns than the network was trained on");
        let logits = self.scorer.logits(&inputs(frame, &self.centres)?)?;
        ensure!(
            logits.iter().all(|logit| logit.is_finite()),
            "a row is so far from the training rows that the network overflowed: use `scale` with `method: quantile`"
        );
        // A class that training never saw is never predicted.
        let logit = |(logit, &weight): (f32, &f64)| if weight > 0.0 { logit.into() } else { f64::NEG_INFINITY };
        let logits = logits.into_iter().zip(self.class_weights.iter().cycle()).map(logit).collect();
        Ok(Probabilities::from_logits(self.class_weights.len(), logits))
    }

    fn weights_classes(&self) -> bool {
        let mut in_use = self.class_weights.iter().filter(|&&weight| weight > 0.0);
        in_use.next().is_some_and(|first| in_use.any(|weight| (weight / first - 1.0).abs() > 1e-6))
    }
}
