//! The `gradient-boosting` stage.

use anyhow::Result;
use foldwise_api::{FitData, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ensemble, kind};
use crate::class_weight::ClassWeight;
use crate::trees::boosting::{Descent, Rounds};
use crate::trees::exact::{self, BestSplitter, Columns, Limits, Sample, Variance};
use crate::trees::model::Fitted;
use crate::trees::settings::MaxFeatures;

/// Friedman's gradient boosting with exact splits, as scikit-learn's `GradientBoostingClassifier`.
///
/// It has scikit-learn's defaults, and also takes missing values and categories as they are.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GradientBoosting {
    /// How many rounds to boost. With three classes or more, a round has a tree for each class.
    #[schemars(range(min = 1, max = 100_000))]
    pub trees: usize,
    /// What each tree's values are multiplied by.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The most splits from root to leaf.
    #[schemars(range(min = 1))]
    pub max_depth: usize,
    /// The fewest rows that a node needs to be split.
    #[schemars(range(min = 2))]
    pub min_samples_split: usize,
    /// The fewest rows that a leaf may have.
    #[schemars(range(min = 1))]
    pub min_samples_leaf: usize,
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

impl Default for GradientBoosting {
    fn default() -> Self {
        Self {
            trees: 100,
            learning_rate: 0.1,
            max_depth: 3,
            min_samples_split: 2,
            min_samples_leaf: 1,
            max_features: MaxFeatures::ALL,
            subsample: 1.0,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(GradientBoosting, "gradient-boosting");

impl Ensemble for GradientBoosting {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let (inputs, columns) = Columns::fit(&data.train.frame);
        let limits = Limits {
            max_depth: Some(self.max_depth),
            min_samples_split: self.min_samples_split,
            min_samples_leaf: self.min_samples_leaf,
            max_features: self.max_features.of(inputs.len()),
        };
        let descent = Descent {
            rounds: Rounds { most: self.trees, patience: self.patience },
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            l2: 0.0,
            min_curvature: 0.0,
            damping: Descent::FRIEDMAN,
        };
        let mut splitter = BestSplitter::new(Variance, &columns, vec![Sample::default(); data.train.len()]);
        let boosted = descent.run(data, class_weights, &inputs, task, |round| {
            for ((sample, &[slope, _]), &weight) in
                splitter.samples.iter_mut().zip(round.derivatives).zip(round.weights)
            {
                *sample = Sample { weight, target: slope / weight };
            }
            round.rows.clone_into(&mut splitter.rows);
            exact::grow(&mut splitter, inputs.len(), limits, round.random, round.grown, |rows, grown| {
                (round.leaf)(rows, 0.0, grown)
            });
        })?;
        Ok(boosted.on(inputs))
    }

    fn patience(&self) -> Option<usize> {
        self.patience
    }
}
