//! The `gate-train` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, Mlp, Transformer};
use crate::training::{Gates, Training};

/// Learns which columns matter: a Concrete gate on each column, trained together with a network.
///
/// It is a model, which predicts with its gates free of noise. It is also a selection: a stage that takes it as `from`
/// gets the kept columns only. A categorical column has one gate for all its levels. It needs scaled numbers with no
/// gaps, so put `impute`, `encode` and `scale` above it.
///
/// Tables: `gates` (feature, activation: the chance that the gate is open), `kept` (feature), `gate_history` (epoch,
/// feature, activation), `history` (epoch, train_loss, validation_loss, learning_rate, best, temperature, open), and
/// the model in the same tables as `mlp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateTrain {
    /// The network behind the gates.
    #[serde(default)]
    backbone: Backbone,
    #[serde(flatten)]
    gates: Gates,
    #[serde(flatten)]
    transformer: Transformer,
    #[serde(flatten)]
    mlp: Mlp,
    #[serde(flatten)]
    training: Training,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Backbone {
    /// The network of `transformer-train`, shaped by `preset`, `layers`, `width`, `heads`, `feed_forward` and `slopes`.
    #[default]
    Transformer,
    /// The network of `mlp`, shaped by `hidden`.
    Mlp,
}

impl Parameters for GateTrain {
    const KIND: &'static str = "gate-train";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        let mut problems = self.training.problems();
        match self.backbone {
            Backbone::Transformer => {
                problems.extend(self.transformer.problems());
                if self.mlp != Mlp::default() {
                    problems.push(Problem::warning(
                        "hidden",
                        "the transformer does not use `hidden`",
                        "add `backbone: mlp`",
                    ));
                }
            }
            Backbone::Mlp if self.transformer != Transformer::default() => problems.push(Problem::warning(
                "backbone",
                "the perceptron does not use `preset`, `layers`, `width`, `heads`, `feed_forward` or `slopes`",
                "give its layers in `hidden`",
            )),
            Backbone::Mlp => {}
        }
        problems
    }

    fn into_stage(self) -> Stage {
        let architecture = match self.backbone {
            Backbone::Transformer => Architecture::Transformer(self.transformer),
            Backbone::Mlp => Architecture::Mlp(self.mlp),
        };
        self.training.into_stage(architecture, Some(self.gates))
    }
}
