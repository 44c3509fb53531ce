//! The `catboost` stage.

mod leaves;
mod sampling;
mod statistics;

use anyhow::Result;
use foldwise_api::{FitData, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::leaves::Leaves;
use self::sampling::Sampler;
use self::statistics::OrderedStatistics;
use super::{Ensemble, kind};
use crate::class_weight::ClassWeight;
use crate::trees::boosting::{LogLoss, Rounds, boost, equal_intercepts};
use crate::trees::histogram::{Binned, Bins, ObliviousGrower};
use crate::trees::inputs::Inputs;
use crate::trees::model::{Fitted, Grown};
use crate::trees::settings::MaxFeatures;

/// Boosted oblivious trees with ordered target statistics: foldwise's own implementation of CatBoost's algorithm.
///
/// It has the defaults of CatBoost on a CPU, and does not call that library. It takes missing values and categories as
/// they are, but makes no statistics for combinations of columns.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CatBoost {
    /// How many trees. Each has a value for every class.
    #[schemars(range(min = 1, max = 100_000))]
    pub trees: usize,
    /// What each tree's values are multiplied by. Without it, CatBoost's rule picks it from the numbers of rows and
    /// trees.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: Option<f64>,
    /// The levels of a tree. All nodes of a level share one split.
    #[schemars(range(min = 1, max = 12))]
    pub max_depth: usize,
    /// The ridge penalty on leaf values.
    #[schemars(range(min = 0))]
    pub l2: f64,
    /// How much noise is added to the scores of splits. It fades as trees are added.
    #[schemars(range(min = 0))]
    pub random_strength: f64,
    /// The most bins that a numeric input is cut into, apart from one for missing values.
    #[schemars(range(min = 2, max = 255))]
    pub max_bins: usize,
    /// How many inputs each level chooses from: `sqrt`, `all` or a fraction.
    pub max_features: MaxFeatures,
    /// The share of the rows that a tree's splits are chosen on, favouring rows with large slopes. Without it, 0.8 for
    /// two classes and 100 rows or more. With more classes, rows get random weights instead.
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    pub subsample: Option<f64>,
    /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
    pub class_weight: ClassWeight,
    /// Stops after this many rounds without a lower log loss on the split's validation rows, and keeps the trees up to
    /// the best round.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl Default for CatBoost {
    fn default() -> Self {
        Self {
            trees: 1000,
            learning_rate: None,
            max_depth: 6,
            l2: 3.0,
            random_strength: 1.0,
            max_bins: 255,
            max_features: MaxFeatures::ALL,
            subsample: None,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(CatBoost, "catboost");

impl Ensemble for CatBoost {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let (labels, intercepts) = (&data.train.labels[..], equal_intercepts(class_weights));
        let (mut loss, mut random) = (LogLoss::new(labels, class_weights, &intercepts), task.random("trees"));
        let statistics = OrderedStatistics::new(labels, &loss.outputs, &mut task.random("order"));
        let encode = |codes: &[u32], levels| statistics.encode(codes, levels);
        let (inputs, binned) = Inputs::fit(&data.train.frame, encode, |column| Binned::new(column, self.max_bins, 1));
        let (bins, rows) = (Bins::new(binned, labels.len()), labels.len() as f64);

        let l2 = self.l2 * loss.weights.iter().sum::<f64>() / rows;
        let learning_rate = self.learning_rate.unwrap_or_else(|| self.usual_rate(rows, loss.outputs.len()));
        let is_small_model = self.trees < 200 && data.train.frame.width() < 20;
        let mut leaves = Leaves::new(class_weights.len(), learning_rate, l2, if is_small_model { 1 } else { 10 });
        let mut grower =
            ObliviousGrower::new(&bins, self.max_depth, l2, self.max_features.of(inputs.len()), &mut random);
        let mut sampler = Sampler::new(self.subsample, &loss);
        let (rounds, mut length) = (Rounds { most: self.trees, patience: self.patience }, 0.0_f64);
        let boosted = boost(rounds, data, class_weights, &inputs, intercepts, || {
            loss.start_round();
            let typical_slope = sampler.draw(&loss, leaves.take_mean_size(), &mut random);
            let noise = self.random_strength * typical_slope / (1.0 + length.exp() / rows);
            length += learning_rate;
            let mut tree = Grown::default();
            tree.start_tree((loss.outputs.len() == 1).then(|| loss.outputs[0]));
            grower
                .grow(&sampler.outputs, noise, &mut random, &mut tree, |rows, tree| leaves.push(rows, &mut loss, tree));
            Ok(Some(tree))
        })?;
        Ok(boosted.on(inputs))
    }

    fn patience(&self) -> Option<usize> {
        self.patience
    }
}

impl CatBoost {
    /// CatBoost's own fit of a good rate to the numbers of rows and trees.
    fn usual_rate(&self, rows: f64, outputs: usize) -> f64 {
        let (by_rows, offset, by_trees) = match (outputs > 1, self.patience.is_some()) {
            (false, false) => (0.427, -7.525, -0.917),
            (false, true) => (0.246, -5.127, -0.451),
            (true, false) => (0.051, -2.889, -0.845),
            (true, true) => (0.02, -2.364, -0.382),
        };
        (by_rows * rows.ln() + offset + by_trees * (self.trees as f64 / 1000.0).ln()).exp().min(0.5)
    }
}
