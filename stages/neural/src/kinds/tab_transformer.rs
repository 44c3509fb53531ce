//! The `tab-transformer` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, TabTransformer};
use crate::training::{Defaults, Embedding, Training};

/// TabTransformer: attention among the categorical columns, then a perceptron on their tokens and the numbers.
///
/// Without categorical columns it is only the perceptron. It needs numbers with no gaps, so put `impute` and `encode`
/// above it.
///
/// Tables: those of `mlp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TabTransformerTrain {
    #[serde(flatten)]
    network: TabTransformer,
    #[serde(flatten)]
    training: Training<Self>,
}

impl Defaults for TabTransformerTrain {
    fn training(usual: Training) -> Training {
        Training { embedding: Embedding::Standard, ..usual }
    }
}

impl Parameters for TabTransformerTrain {
    const KIND: &'static str = "tab-transformer";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.network.problems().into_iter().chain(self.training.problems()).collect()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::TabTransformer(self.network), None)
    }
}
