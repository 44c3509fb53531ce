//! The `lightgbm` stage.

use anyhow::Result;
use foldwise_api::{FitData, Task, Values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ensemble, kind};
use crate::class_weight::ClassWeight;
use crate::trees::boosting::{Descent, Rounds};
use crate::trees::histogram::{Constraints, GroupRules, Shape, Splitting};
use crate::trees::model::Fitted;
use crate::trees::settings::MaxFeatures;

/// A split of a category with more than [`FEW_LEVELS`] needs this many rows on each side.
const ROWS_ON_A_SIDE: usize = 100;
const FEW_LEVELS: usize = 3;

/// Leaf-wise boosted trees: foldwise's own implementation of LightGBM's algorithm.
///
/// It has LightGBM's defaults, and does not call that library. It takes missing values and categories as they are.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LightGbm {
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
    /// The fewest rows that a leaf may have. As in LightGBM, they are estimated from its share of the curvature.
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

impl Default for LightGbm {
    fn default() -> Self {
        Self {
            trees: 100,
            learning_rate: 0.1,
            max_leaves: 31,
            max_depth: None,
            min_samples_leaf: 20,
            min_child_weight: 0.001,
            min_gain: 0.0,
            l2: 0.0,
            max_bins: 255,
            max_features: MaxFeatures::ALL,
            subsample: 1.0,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(LightGbm, "lightgbm");

impl Ensemble for LightGbm {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let constraints = Constraints {
            l2: self.l2,
            min_curvature: self.min_child_weight,
            min_rows: self.min_samples_leaf,
            counts_rows: false,
            min_gain: self.min_gain,
            groups: GroupRules {
                single_up_to: FEW_LEVELS,
                smoothing: 10.0,
                min_rows: 10.0,
                most_listed: 32,
                rows_between_cuts: ROWS_ON_A_SIDE as f64,
                extra_l2: 10.0,
            },
        };
        let shape =
            Shape { max_depth: self.max_depth, max_leaves: Some(self.max_leaves), max_features: self.max_features };
        let descent = Descent {
            rounds: Rounds { most: self.trees, patience: self.patience },
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            l2: self.l2,
            min_curvature: constraints.min_curvature,
            damping: Descent::FRIEDMAN,
        };
        let splitting = Splitting { max_bins: self.max_bins, min_rows_in_bin: 3, shape, constraints };
        let mut fitted = splitting.boost(&descent, data, class_weights, task)?;
        let has_many_levels =
            |values: &Values| matches!(values, Values::Categorical { levels, .. } if levels.len() > FEW_LEVELS);
        if data.train.len() < 3 * ROWS_ON_A_SIDE
            && data.train.frame.features.iter().any(|it| has_many_levels(&it.values))
        {
            fitted.notes.push(format!(
                "as in LightGBM, a category with over {FEW_LEVELS} levels is split only with {ROWS_ON_A_SIDE} rows on \
                 each side, so this small table's are hardly used: put an `encode` stage above"
            ));
        }
        Ok(fitted)
    }

    fn patience(&self) -> Option<usize> {
        self.patience
    }
}
