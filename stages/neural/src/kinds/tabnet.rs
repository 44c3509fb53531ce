//! The `tabnet` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, TabNet};
use crate::training::{Defaults, Embedding, Training};

/// TabNet: steps that each choose a few of a row's inputs, and read only those.
///
/// It needs numbers with no gaps, so put `impute` and `encode` above it. An epoch's batches are of even size, and
/// there is always at least one.
///
/// Tables: those of `mlp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TabNetTrain {
    #[serde(flatten)]
    network: TabNet,
    #[serde(flatten)]
    training: Training<Self>,
}

impl Defaults for TabNetTrain {
    fn training(usual: Training) -> Training {
        Training {
            batch_size: 256,
            learning_rate: 0.02,
            weight_decay: 0.0,
            clip: 1.0,
            dropout: 0.0,
            embedding: Embedding::Standard,
            ..usual
        }
    }
}

impl Parameters for TabNetTrain {
    const KIND: &'static str = "tabnet";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.training.problems()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::TabNet(self.network), None)
    }
}
