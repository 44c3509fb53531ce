//! The settings that every network is trained with, and those of the gates.

use std::marker::PhantomData;

use foldwise_api::{Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Embedding, Recipe};
use crate::networks::Architecture;

/// A kind whose defaults for training are its own. The schema shows them, since they are part of the type.
pub trait Defaults {
    fn training(usual: Training) -> Training;
}

impl Defaults for () {
    fn training(usual: Training) -> Training {
        usual
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, bound = "")]
#[schemars(bound = "")]
pub struct Training<Kind: Defaults = ()> {
    /// What the network is given for each numeric column.
    pub embedding: Embedding,
    /// The most inputs that a `piecewise-linear` or `periodic` embedding adds for a column. Tied values and small
    /// tables get fewer bins: a bin has at least 32 rows.
    #[schemars(range(min = 1, max = 1024))]
    pub bins: usize,
    /// The most passes over the training rows.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub epochs: usize,
    /// Stop after this many epochs without a lower validation loss, and keep the best epoch's weights. Left out, it is
    /// 10 if the split has validation rows. With 0, or with no validation rows, every epoch runs and the last is kept.
    pub patience: Option<usize>,
    /// The most rows in a step.
    #[schemars(range(min = 1))]
    pub batch_size: usize,
    /// AdamW's learning rate.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// AdamW's weight decay. With 0 it is Adam.
    #[schemars(range(min = 0))]
    pub weight_decay: f64,
    /// A step's gradient is cut to this length if it is longer. With 0 it never is.
    #[schemars(range(min = 0))]
    pub clip: f64,
    /// Lowers the learning rate when the validation loss stops falling. `{}` turns it on with its defaults.
    pub plateau: Option<Plateau>,
    /// The share of hidden values that each step drops.
    #[schemars(range(min = 0, max = 0.99))]
    pub dropout: f64,
    /// What training minimises.
    pub loss: LossKind,
    /// With `loss: focal`, the exponent that discounts easy rows.
    #[schemars(range(min = 0, max = 100))]
    pub gamma: f64,
    /// How much each class's rows count.
    pub class_weight: ClassWeight,
    /// In a balanced `class_weight`, a class of n rows counts as (1 - βⁿ) / (1 - β) rows. With 1 that is n.
    #[schemars(range(min = 0, max = 1))]
    pub beta: f64,
    #[serde(skip)]
    pub kind: PhantomData<Kind>,
}

impl<Kind: Defaults> Default for Training<Kind> {
    fn default() -> Self {
        let usual = Training {
            embedding: Embedding::None,
            bins: 32,
            epochs: 100,
            patience: None,
            batch_size: 128,
            learning_rate: 1e-3,
            weight_decay: 1e-4,
            clip: 0.0,
            plateau: None,
            dropout: 0.1,
            loss: LossKind::CrossEntropy,
            gamma: 2.0,
            class_weight: ClassWeight::None,
            beta: 0.999,
            kind: PhantomData,
        };
        Kind::training(usual).for_kind()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    CrossEntropy,
    /// Cross-entropy times (1 - p)^`gamma`. Its probabilities are too modest until `temperature-scale` corrects them.
    Focal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClassWeight {
    /// Every row weighs 1.
    None,
    /// A row weighs one over its class's count after any resampling (see `beta`). The classes' weights average 1.
    Balanced,
    /// The same with the counts from before resampling. Below `smote` this corrects the imbalance twice.
    BalancedBeforeResampling,
}

/// Keras's `ReduceLROnPlateau`: a fall of under 0.0001 does not count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plateau {
    /// Epochs without a lower validation loss before each cut.
    #[schemars(range(min = 1))]
    pub patience: usize,
    /// What a cut multiplies the learning rate by.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub factor: f64,
    /// No cut goes below this learning rate.
    #[schemars(range(min = 0))]
    pub floor: f64,
}

impl Default for Plateau {
    fn default() -> Self {
        Self { patience: 5, factor: 0.5, floor: 1e-6 }
    }
}

impl<Kind: Defaults> Training<Kind> {
    #[rustfmt::skip]
    fn for_kind<Other: Defaults>(self) -> Training<Other> {
        let Self {
            embedding, bins, epochs, patience, batch_size, learning_rate, weight_decay, clip, plateau, dropout, loss,
            gamma, class_weight, beta, kind: _,
        } = self;
        Training {
            embedding, bins, epochs, patience, batch_size, learning_rate, weight_decay, clip, plateau, dropout, loss,
            gamma, class_weight, beta, kind: PhantomData,
        }
    }

    pub fn into_stage(self, architecture: Architecture, gates: Option<Gates>) -> Stage {
        Stage::Model(Box::new(Recipe { architecture, training: self.for_kind(), gates }))
    }

    pub fn needs_validation(&self) -> Option<&'static str> {
        match self {
            Self { patience: Some(1..), .. } => Some("patience"),
            Self { plateau: Some(_), .. } => Some("plateau"),
            _ => None,
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        let (default, mut problems) = (Self::default(), Vec::new());
        if self.gamma != default.gamma && self.loss != LossKind::Focal {
            problems.push(Problem::warning("gamma", "only the focal loss uses `gamma`", "add `loss: focal`"));
        }
        if self.beta != default.beta && self.class_weight == ClassWeight::None {
            problems.push(Problem::warning("beta", "only class weights use `beta`", "add `class_weight: balanced`"));
        }
        if self.bins != default.bins && matches!(self.embedding, Embedding::None | Embedding::Standard) {
            problems.push(Problem::warning(
                "bins",
                "this embedding has no `bins`",
                "add `embedding: piecewise-linear`",
            ));
        }
        problems
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gates {
    /// What each open gate adds to the loss: a higher value keeps fewer columns. Left out, it is 0.001, or
    /// ln(n) / 2n for n real training rows if that is more, since a small table lets noise columns lower the loss.
    #[schemars(range(min = 0))]
    pub sparsity: Option<f64>,
    /// A column is kept if its gate's activation is above this. If none is, the most active one is kept.
    #[schemars(range(min = 0, max = 1))]
    pub threshold: f64,
    /// The learning rate of the gates, which start half open.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub gate_learning_rate: f64,
    /// The gates' temperature in the first epoch.
    #[schemars(range(min = 0.001))]
    pub temperature_start: f64,
    /// The gates' temperature from `anneal_epochs` on. A lower one makes them more nearly open or shut.
    #[schemars(range(min = 0.001))]
    pub temperature_end: f64,
    /// The temperature falls geometrically until this epoch, or until the last if that is sooner. No earlier epoch is
    /// returned, and `patience` counts from it.
    #[schemars(range(min = 1))]
    pub anneal_epochs: usize,
    /// Raise the penalty from nothing over `anneal_epochs`, so that no gate shuts before the network has tried its
    /// column. The DFSel-FT paper does not.
    pub warm_up: bool,
    /// Gate each value's distance from its column's training mean, so that a shut gate reads as an average row. The
    /// DFSel-FT paper gates the value itself, and its gates' noise then also shifts every column.
    pub centre: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            sparsity: None,
            threshold: 0.5,
            gate_learning_rate: 0.01,
            temperature_start: 2.0,
            temperature_end: 0.3,
            anneal_epochs: 30,
            warm_up: true,
            centre: true,
        }
    }
}

impl Gates {
    pub(super) fn sparsity(&self, real_rows: usize) -> f64 {
        let rows = real_rows.max(1) as f64;
        self.sparsity.unwrap_or((rows.ln() / (2.0 * rows)).max(1e-3))
    }
}
