//! The `tabm` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, TabM};
use crate::training::{Defaults, Embedding, Training};

/// TabM: an ensemble of perceptrons that share most of their weights, and are trained as one network.
///
/// It is the network to try first. It needs numbers with no gaps, so put `impute` and `encode` above it.
///
/// Tables: those of `mlp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TabMTrain {
    #[serde(flatten)]
    network: TabM,
    #[serde(flatten)]
    training: Training<Self>,
}

impl Defaults for TabMTrain {
    fn training(usual: Training) -> Training {
        Training {
            batch_size: 256,
            learning_rate: 0.004,
            clip: 1.0,
            dropout: 0.25,
            embedding: Embedding::PiecewiseLinear,
            ..usual
        }
    }
}

impl Parameters for TabMTrain {
    const KIND: &'static str = "tabm";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.training.problems()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::TabM(self.network), None)
    }
}
