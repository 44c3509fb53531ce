//! The `mlp` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, Mlp};
use crate::training::Training;

/// A multi-layer perceptron.
///
/// It needs scaled numbers with no gaps, so put `impute`, `encode` and `scale` above it.
///
/// Tables: `history` (epoch, train_loss, validation_loss, learning_rate, best), and the model in `classes` (class,
/// weight), `inputs` (feature, curve, start, span, centre), `network` (json) and `weights` (matrix, value).
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MlpTrain {
    #[serde(flatten)]
    network: Mlp,
    #[serde(flatten)]
    training: Training,
}

impl Parameters for MlpTrain {
    const KIND: &'static str = "mlp";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.training.problems()
    }

    fn into_stage(self) -> Stage {
        self.training.into_stage(Architecture::Mlp(self.network), None)
    }
}
