//! TabNet (Arik and Pfister, 2021), with the layers of pytorch-tabnet: steps that each choose a few inputs to read.

use std::f32::consts::FRAC_1_SQRT_2;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::Activation::Identity;
use crate::backend::{Backend, BatchNorm, Blueprint, Dropout, Gate, Linear, Network, Rows, Start};

/// The gated layers of a step whose weights all steps share, and those that are its own.
const SHARED_LAYERS: usize = 2;
const OWN_LAYERS: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TabNet {
    /// The decision steps, each of which reads its own choice of inputs.
    #[schemars(range(min = 1, max = 32))]
    pub steps: usize,
    /// How many values a step gives to the prediction, and how many to the next step's choice: the paper's Nd and Na.
    #[schemars(range(min = 1, max = 1024))]
    pub width: usize,
    /// The paper's γ. With 1, an input that one step has wholly used is closed to later steps.
    #[schemars(range(min = 1, max = 100))]
    pub relaxation: f64,
    /// What the entropy of the steps' choices adds to the loss: a higher value makes them sparser.
    #[schemars(range(min = 0))]
    pub sparsity: f64,
    /// Batch normalisation takes a batch in even groups of at most this many rows.
    #[schemars(range(min = 2, max = 65536))]
    pub ghost_batch_size: usize,
}

impl Default for TabNet {
    fn default() -> Self {
        Self { steps: 3, width: 8, relaxation: 1.3, sparsity: 1e-3, ghost_batch_size: 128 }
    }
}

struct Steps {
    settings: TabNet,
    /// It reads all the inputs, for the first step's choice.
    first: Vec<GatedLayer>,
    /// Each step's choice, and the layers that read what it chose.
    steps: Vec<((Linear, BatchNorm), Vec<GatedLayer>)>,
    head: Linear,
}

/// The value, then its gate.
struct GatedLayer([(Linear, BatchNorm); 2], Dropout);

/// A layer without a bias, whose weights start with pytorch-tabnet's variance: `gain` over the root of the inputs.
fn linear(blueprint: &mut Blueprint, name: &str, [inputs, outputs]: [usize; 2], gain: f32) -> Linear {
    let start = Start::Uniform((3.0 * gain / (inputs as f32).sqrt()).sqrt());
    Linear { weights: blueprint.learned(&format!("{name}.weights"), inputs, outputs, start), bias: None }
}

impl TabNet {
    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Result<Box<dyn Network>> {
        ensure!(self.steps > 0, "TabNet needs a step");
        (blueprint.group, blueprint.can_be_padded) = (Some(self.ghost_batch_size), false);
        let (inputs, width) = (blueprint.inputs(), 2 * self.width);
        let pair = |blueprint: &mut Blueprint, name: &str, inputs: usize| {
            ["value", "gate"].map(|part| linear(blueprint, &format!("{name}.{part}"), [inputs, width], 2.0))
        };
        let shared: [_; SHARED_LAYERS] =
            std::array::from_fn(|it| pair(blueprint, &format!("shared.{it}"), if it == 0 { inputs } else { width }));
        let layers = |blueprint: &mut Blueprint, step: usize| {
            let layer = |place: usize| {
                let name = format!("{step}.{place}");
                let [value, gate] = shared.get(place).copied().unwrap_or_else(|| pair(blueprint, &name, width));
                let halves = [("value", value), ("gate", gate)]
                    .map(|(part, layer)| (layer, blueprint.batch_norm(&format!("{name}.{part}"), width)));
                GatedLayer(halves, blueprint.dropout(dropout))
            };
            (0..SHARED_LAYERS + OWN_LAYERS).map(layer).collect()
        };
        let first = layers(blueprint, 0);
        let step = |step: usize| {
            let name = format!("{step}.choice");
            let choice = (linear(blueprint, &name, [self.width, inputs], 1.0), blueprint.batch_norm(&name, inputs));
            (choice, layers(blueprint, step))
        };
        let steps = (1..=self.steps).map(step).collect();
        let head = linear(blueprint, "head", [self.width, blueprint.classes], 1.0);
        Ok(Box::new(Steps { settings: self.clone(), first, steps, head }))
    }
}

fn normalised(backend: &mut dyn Backend, x: Rows, (layer, norm): (Linear, BatchNorm)) -> Rows {
    let x = backend.linear(x, layer, Identity);
    backend.batch_normalise(x, norm)
}

fn transform(backend: &mut dyn Backend, x: Rows, layers: &[GatedLayer]) -> Rows {
    layers.iter().enumerate().fold(x, |x, (place, GatedLayer(halves, dropout))| {
        let [value, by] = halves.map(|half| normalised(backend, x, half));
        let gated = backend.gate(value, by, Gate::Sigmoid, *dropout);
        if place == 0 { gated } else { backend.add(x, gated, FRAC_1_SQRT_2) }
    })
}

impl Network for Steps {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let TabNet { steps, width, relaxation, sparsity, .. } = self.settings;
        let inputs = backend.inputs();
        let mut features = transform(backend, inputs, &self.first);
        let (mut masks, mut decisions) = (Vec::new(), Vec::new());
        for (choice, layers) in &self.steps {
            let attended = backend.splice(&[(features, width..2 * width)]);
            let mut scores = normalised(backend, attended, *choice);
            for &earlier in &masks {
                scores = backend.gate(scores, earlier, Gate::TakenFrom(relaxation as f32), Dropout::NONE);
            }
            let mask = backend.sparsemax(scores, (sparsity / steps as f64) as f32);
            masks.push(mask);
            let chosen = backend.gate(inputs, mask, Gate::Identity, Dropout::NONE);
            features = transform(backend, chosen, layers);
            let decision = backend.splice(&[(features, 0..width)]);
            decisions.push(backend.relu(decision));
        }
        let sum = decisions.into_iter().reduce(|sum, decision| backend.add(sum, decision, 1.0));
        backend.linear(sum.expect("there is a step"), self.head, Identity)
    }
}
