//! The `saint` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, Saint};
use crate::training::{Defaults, Embedding, Training};

/// SAINT: attention among a row's columns, then among rows.
///
/// A row is predicted beside a fixed sample of the training rows, and never beside the other rows that are scored with
/// it. So the model holds patients' rows. It needs numbers with no gaps, so put `impute` and `encode` above it.
///
/// Tables: those of `mlp`, and `context` (value), which has the inputs of the sampled rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaintTrain {
    #[serde(flatten)]
    network: Saint,
    #[serde(flatten)]
    training: Training<Self>,
}

impl Defaults for SaintTrain {
    fn training(usual: Training) -> Training {
        Training { batch_size: 256, embedding: Embedding::Standard, ..usual }
    }
}

impl Parameters for SaintTrain {
    const KIND: &'static str = "saint";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.network.problems().into_iter().chain(self.training.problems()).collect()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::Saint(self.network), None)
    }
}
