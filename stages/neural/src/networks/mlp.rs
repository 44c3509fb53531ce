//! A multi-layer perceptron.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::{Activation, Backend, Blueprint, Linear, Network, Rows, Start};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mlp {
    /// The units of each of the perceptron's hidden layers. Each has a ReLU and dropout.
    #[schemars(inner(range(min = 1, max = 65536)))]
    pub hidden: Vec<usize>,
}

impl Default for Mlp {
    fn default() -> Self {
        Self { hidden: vec![64, 32] }
    }
}

struct Layers(Vec<(Linear, Activation)>);

impl Mlp {
    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Box<dyn Network> {
        let mut layers = Vec::new();
        let mut inputs = blueprint.inputs();
        for (place, outputs) in self.hidden.iter().copied().chain([blueprint.classes]).enumerate() {
            // Glorot's start, as in Keras and scikit-learn.
            let start = Start::Uniform((6.0 / (inputs + outputs) as f32).sqrt());
            let weights = blueprint.learned(&format!("{place}.weights"), inputs, outputs, start);
            let bias = Some(blueprint.learned(&format!("{place}.bias"), 1, outputs, Start::Constant(0.0)));
            let weights = if place == 0 { blueprint.gated(weights) } else { weights };
            let is_hidden = place < self.hidden.len();
            let activation =
                if is_hidden { Activation::Relu(blueprint.dropout(dropout)) } else { Activation::Identity };
            layers.push((Linear { weights, bias }, activation));
            inputs = outputs;
        }
        Box::new(Layers(layers))
    }
}

impl Network for Layers {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        self.0.iter().fold(backend.inputs(), |x, &(layer, activation)| backend.linear(x, layer, activation))
    }
}
