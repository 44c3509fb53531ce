//! A trained network as tables, and back again on any device.

use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Device, Frame, Predictor, Probabilities, Table, Text};
use serde::{Deserialize, Serialize};

use crate::backend::{self, Scorer};
use crate::inputs::Inputs;
use crate::networks::Architecture;
use crate::training::Ready;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub architecture: Architecture,
    /// The gates' last temperature, if there are gates.
    pub temperature: Option<f64>,
}

pub fn add_model(
    mut artifact: Artifact,
    description: &Description,
    fold: &Ready,
    parameters: &[f32],
) -> Result<Artifact> {
    let Ready { data, inputs, member, .. } = fold;
    let blueprint = &member.model.blueprint;
    let (names, sizes): (Vec<_>, Vec<_>) =
        blueprint.learned_matrices().map(|(it, name)| (name, blueprint[it].size())).unzip();
    let matrices = Text::from_codes(&names, (0..).zip(sizes).flat_map(|(code, size)| repeat_n(code, size)));
    if !blueprint.context.is_empty() {
        artifact = artifact.with("context", Table::new().with("value", blueprint.context.clone()).holding_rows());
    }
    let classes = Table::new().with_text("class", &data.classes).with("weight", member.loss.class_weights.clone());
    Ok(artifact
        .with("classes", classes)
        .with("inputs", inputs.table())
        .with("network", Table::new().with_text("json", [serde_json::to_string(description)?]))
        .with("weights", Table::new().with("matrix", matrices).with("value", parameters.to_vec())))
}

pub struct Fitted {
    scorer: Box<dyn Scorer>,
    inputs: Inputs,
    class_weights: Vec<f64>,
}

impl Fitted {
    pub fn restore(artifact: &Artifact, device: Device) -> Result<Self> {
        let json =
            artifact.table("network")?.text("json")?.iter().next().flatten().context("the network is not described")?;
        let Description { architecture, temperature } = serde_json::from_str(json)?;
        ensure!(architecture.is_in_range(), "the network has a shape that no setting gives");
        let inputs = Inputs::from_table(artifact.table("inputs")?)?;
        let class_weights = artifact.table("classes")?.floats("weight")?.to_vec();
        ensure!(!class_weights.is_empty(), "the network has no classes");
        let parameters = artifact.table("weights")?.floats32("value")?;

        let mut model = architecture.build(inputs.blueprint(class_weights.len(), temperature.is_some()), 0.0)?;
        let blueprint = &mut model.blueprint;
        ensure!(parameters.len() == blueprint.parameter_count(), "the weights do not fit the network");
        if blueprint.context_rows > 0 {
            blueprint.context = artifact.table("context")?.floats32("value")?.to_vec();
            let size = blueprint.context_rows * blueprint.inputs();
            ensure!(blueprint.context.len() == size, "the context does not fit the network");
        }
        let scorer = backend::scorer(device, Arc::new(model), parameters, temperature.unwrap_or(1.0) as f32)?;
        Ok(Self { scorer, inputs, class_weights })
    }
}

impl Predictor for Fitted {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let logits = self.scorer.logits(&self.inputs.of(frame)?)?;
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
