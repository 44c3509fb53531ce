//! The `xgboost` stage.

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

/// Depth-wise, second-order boosted trees: foldwise's own implementation of XGBoost's `hist` algorithm.
///
/// It has XGBoost's defaults, and does not call that library. It takes missing values and categories as they are.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct XgBoost {
    /// How many rounds to boost. With three classes or more, a round has a tree for each class.
    #[schemars(range(min = 1, max = 100_000))]
    pub trees: usize,
    /// What each tree's values are multiplied by.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The most splits from root to leaf.
    #[schemars(range(min = 1))]
    pub max_depth: usize,
    /// The fewest rows that a leaf may have.
    #[schemars(range(min = 1))]
    pub min_samples_leaf: usize,
    /// The least curvature (the sum of the loss's second derivatives) that a leaf may have.
    #[schemars(range(min = 0))]
    pub min_child_weight: f64,
    /// The least gain for which a split is made, on the scale of twice the fall in the loss.
    #[schemars(range(min = 0))]
    pub min_gain: f64,
    /// The ridge penalty on leaf values.
    #[schemars(range(min = 0))]
    pub l2: f64,
    /// The most bins that a numeric input is cut into, apart from one for missing values.
    #[schemars(range(min = 2, max = 255))]
    pub max_bins: usize,
    /// How many inputs each split chooses from: `sqrt`, `all` or a fraction.
    pub max_features: MaxFeatures,
    /// The share of the rows that each round draws, without replacement.
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    pub subsample: f64,
    /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
    pub class_weight: ClassWeight,
    /// Stops after this many rounds without a lower log loss on the split's validation rows, and keeps the trees up to
    /// the best round.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl Default for XgBoost {
    fn default() -> Self {
        Self {
            trees: 100,
            learning_rate: 0.3,
            max_depth: 6,
            min_samples_leaf: 1,
            min_child_weight: 1.0,
            min_gain: 0.0,
            l2: 1.0,
            max_bins: 255,
            max_features: MaxFeatures::ALL,
            subsample: 1.0,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(XgBoost, "xgboost");

impl Ensemble for XgBoost {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let constraints = Constraints {
            l2: self.l2,
            min_curvature: self.min_child_weight,
            min_rows: self.min_samples_leaf,
            counts_rows: true,
            min_gain: self.min_gain.max(1e-6),
            groups: GroupRules {
                single_up_to: 3,
                smoothing: self.l2,
                min_rows: 0.0,
                most_listed: 64,
                rows_between_cuts: 0.0,
                extra_l2: 0.0,
            },
        };
        let shape = Shape { max_depth: Some(self.max_depth), max_leaves: None, max_features: self.max_features };
        let descent = Descent {
            rounds: Rounds { most: self.trees, patience: self.patience },
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            l2: self.l2,
            min_curvature: constraints.min_curvature,
            damping: |_| 2.0,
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
