//! The `transformer-train` stage.

use foldwise_api::{Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::networks::{Architecture, Transformer};
use crate::training::{Recipe, Training};

/// The FT-Transformer: a token for each column, encoder layers, and a head that reads the [CLS] token.
///
/// Below `gate-train` it is trained afresh on the kept columns. It needs scaled numbers with no gaps, so put `impute`,
/// `encode` and `scale` above it.
///
/// Tables: `history` (epoch, train_loss, validation_loss, learning_rate, best), and the model in `classes` (class,
/// weight), `inputs` (feature, centre), `network` (json) and `weights` (matrix, value).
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
        let architecture = Architecture::Transformer(self.network);
        Stage::Model(Box::new(Recipe { architecture, training: self.training, gates: None }))
    }
}
