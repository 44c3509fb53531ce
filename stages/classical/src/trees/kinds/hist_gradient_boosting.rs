//! The `hist-gradient-boosting` stage.

use anyhow::Result;
use foldwise_api::{FitData, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ensemble, kind};
use crate::class_weight::ClassWeight;
use crate::trees::boosting::{Descent, Rounds};
use crate::trees::histogram::{Constraints, GroupRules, Shape, Splitting};
use crate::trees::model::Fitted;
use crate::trees::settings::MaxFeatures;

/// Leaf-wise boosted trees on binned inputs, as scikit-learn's `HistGradientBoostingClassifier`.
///
/// It takes missing values and categories as they are. The defaults are scikit-learn's, but it stops early only with
/// `patience`: rows set aside inside the fit could be resampled copies of the rows that it trains on.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HistGradientBoosting {
    /// How many rounds to boost. With three classes or more, a round has a tree for each class.
    #[schemars(range(min = 1, max = 100_000))]
    pub trees: usize,
    /// What each tree's values are multiplied by.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The most leaves in a tree.
    #[schemars(range(min = 2, max = 4096))]
    pub max_leaves: usize,
    /// The most splits from root to leaf. Without it, only `max_leaves` limits a tree.
    #[schemars(range(min = 1))]
    pub max_depth: Option<usize>,
    /// The fewest rows that a leaf may have.
    #[schemars(range(min = 1))]
    pub min_samples_leaf: usize,
    /// The ridge penalty on leaf values.
    #[schemars(range(min = 0))]
    pub l2: f64,
    /// The most bins that a numeric input is cut into, apart from one for missing values.
    #[schemars(range(min = 2, max = 255))]
    pub max_bins: usize,
    /// How many inputs each split chooses from: `sqrt`, `all` or a fraction.
    pub max_features: MaxFeatures,
    /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
    pub class_weight: ClassWeight,
    /// Stops after this many rounds without a lower log loss on the split's validation rows, and keeps the trees up to
    /// the best round.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl Default for HistGradientBoosting {
    fn default() -> Self {
        Self {
            trees: 100,
            learning_rate: 0.1,
            max_leaves: 31,
            max_depth: None,
            min_samples_leaf: 20,
            l2: 0.0,
            max_bins: 255,
            max_features: MaxFeatures::ALL,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(HistGradientBoosting, "hist-gradient-boosting");

impl Ensemble for HistGradientBoosting {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let constraints = Constraints {
            l2: self.l2,
            min_curvature: 1e-3,
            min_rows: self.min_samples_leaf,
            counts_rows: true,
            min_gain: 0.0,
            groups: GroupRules {
                single_up_to: 0,
                smoothing: 10.0,
                min_rows: 10.0,
                most_listed: usize::MAX,
                rows_between_cuts: 0.0,
                extra_l2: 0.0,
            },
        };
        let shape =
            Shape { max_depth: self.max_depth, max_leaves: Some(self.max_leaves), max_features: self.max_features };
        let descent = Descent {
            rounds: Rounds { most: self.trees, patience: self.patience },
            learning_rate: self.learning_rate,
            subsample: 1.0,
            l2: self.l2,
            min_curvature: constraints.min_curvature,
            damping: |_| 1.0,
        };
        Splitting { max_bins: self.max_bins, min_rows_in_bin: 1, shape, constraints }.boost(
            &descent,
            data,
            class_weights,
            task,
        )
    }

    fn patience(&self) -> Option<usize> {
        self.patience
    }
}
