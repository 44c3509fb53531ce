//! TabM (Gorishniy et al., 2024): an ensemble of perceptrons that share their weight matrices. A member is a token.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::Activation::{Identity, Relu};
use crate::backend::{Backend, Blueprint, Dropout, Linear, Network, Rows, Start, Weights};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TabM {
    /// The perceptrons in the ensemble: the paper's k. Time grows in step with it.
    #[schemars(range(min = 1, max = 256))]
    pub members: usize,
    /// The units of each hidden layer. Each has a ReLU and dropout.
    #[schemars(inner(range(min = 1, max = 16384)))]
    pub hidden: Vec<usize>,
}

impl Default for TabM {
    fn default() -> Self {
        Self { members: 8, hidden: vec![64, 64] }
    }
}

struct Ensemble {
    members: usize,
    /// Each member's own signs for the inputs, which set the members apart from the start.
    signs: Weights,
    layers: Vec<Layer>,
    heads: Linear,
}

/// Shared weights between gains that are each member's own.
struct Layer {
    before: Option<Weights>,
    shared: Linear,
    after: Weights,
    bias: Weights,
    dropout: Dropout,
}

impl TabM {
    pub(super) fn build(&self, blueprint: &mut Blueprint, dropout: f32) -> Box<dyn Network> {
        let (members, mut inputs, mut layers) = (self.members, blueprint.inputs(), Vec::new());
        let signs = blueprint.learned("signs", members, inputs, Start::SignsByColumn);
        for (place, &outputs) in self.hidden.iter().enumerate() {
            let (small, one) = (Start::Uniform((inputs as f32).sqrt().recip()), Start::Constant(1.0));
            let mut learned =
                |part: &str, rows, columns, start| blueprint.learned(&format!("{place}.{part}"), rows, columns, start);
            layers.push(Layer {
                before: (place > 0).then(|| learned("before", members, inputs, one)),
                shared: Linear { weights: learned("weights", inputs, outputs, small), bias: None },
                after: learned("after", members, outputs, one),
                bias: learned("bias", members, outputs, small),
                dropout: blueprint.dropout(dropout),
            });
            inputs = outputs;
        }
        let heads = blueprint.linear_by_token("heads", members, inputs, blueprint.classes);
        Box::new(Ensemble { members, signs, layers, heads })
    }
}

impl Network for Ensemble {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        let inputs = backend.inputs();
        let mut x = backend.rescale(inputs, self.signs, None, Identity);
        for layer in &self.layers {
            x = layer.before.map_or(x, |gain| backend.rescale(x, gain, None, Identity));
            x = backend.linear(x, layer.shared, Identity);
            x = backend.rescale(x, layer.after, Some(layer.bias), Relu(layer.dropout));
        }
        backend.linear_by_token(x, self.heads)
    }

    fn tokens(&self) -> usize {
        self.members
    }
}
