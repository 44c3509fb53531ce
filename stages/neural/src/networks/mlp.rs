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

pub(super) struct Perceptron(Vec<(Linear, Activation)>);

impl Mlp {
    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Box<dyn Network> {
        let mut perceptron = Perceptron::new(blueprint, "", blueprint.inputs(), &self.hidden, dropout);
        let first = &mut perceptron.0[0].0;
        first.weights = blueprint.gated(first.weights);
        Box::new(perceptron)
    }
}

impl Perceptron {
    pub fn new(blueprint: &mut Blueprint, prefix: &str, mut inputs: usize, hidden: &[usize], dropout: f32) -> Self {
        let mut layers = Vec::new();
        for (place, outputs) in hidden.iter().copied().chain([blueprint.classes]).enumerate() {
            // Glorot's start, as in Keras and scikit-learn.
            let start = Start::Uniform((6.0 / (inputs + outputs) as f32).sqrt());
            let weights = blueprint.learned(&format!("{prefix}{place}.weights"), inputs, outputs, start);
            let bias = Some(blueprint.learned(&format!("{prefix}{place}.bias"), 1, outputs, Start::Constant(0.0)));
            let is_hidden = place < hidden.len();
            let activation =
                if is_hidden { Activation::Relu(blueprint.dropout(dropout)) } else { Activation::Identity };
            layers.push((Linear { weights, bias }, activation));
            inputs = outputs;
        }
        Self(layers)
    }

    pub fn apply(&self, backend: &mut dyn Backend, x: Rows) -> Rows {
        self.0.iter().fold(x, |x, &(layer, activation)| backend.linear(x, layer, activation))
    }
}

impl Network for Perceptron {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let inputs = backend.inputs();
        self.apply(backend, inputs)
    }
}
