//! The `transformer-train` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, Transformer};
use crate::training::Training;

/// The FT-Transformer: a token for each column, encoder layers, and a head that reads the [CLS] token.
///
/// Below `gate-train` it is trained afresh on the kept columns. It needs scaled numbers with no gaps, so put `impute`,
/// `encode` and `scale` above it.
///
/// Tables: those of `mlp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransformerTrain {
    #[serde(flatten)]
    network: Transformer,
    #[serde(flatten)]
    training: Training,
}

impl Parameters for TransformerTrain {
    const KIND: &'static str = "transformer-train";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.network.problems().into_iter().chain(self.training.problems()).collect()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::Transformer(self.network), None)
    }
}
