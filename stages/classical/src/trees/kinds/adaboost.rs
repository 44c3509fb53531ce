//! The `adaboost` stage.

use anyhow::Result;
use foldwise_api::{FitData, Random, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ensemble, kind};
use crate::class_weight::ClassWeight;
use crate::trees::boosting::{Rounds, boost, equal_intercepts};
use crate::trees::exact::{self, BestSplitter, Columns, Criterion, Limits, Sample, with_criterion};
use crate::trees::model::{Fitted, Grown};
use crate::trees::settings::{Impurity, MaxFeatures};

/// AdaBoost (SAMME): small trees vote, and each is grown with more weight on the rows that the last got wrong.
///
/// It has scikit-learn's defaults, and also takes missing values and categories as they are. As there, probabilities
/// come from the share of the votes, so they rank rows well but stay far from 0 and 1.
///
#[doc = super::tables!()]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdaBoost {
    /// The most trees. Boosting also ends with a tree that makes no mistake, or is no better than chance.
    #[schemars(range(min = 1, max = 100_000))]
    pub trees: usize,
    /// What each tree's vote is multiplied by.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The most splits from root to leaf.
    #[schemars(range(min = 1))]
    pub max_depth: usize,
    /// The fewest rows that a leaf may have.
    #[schemars(range(min = 1))]
    pub min_samples_leaf: usize,
    /// The impurity that splits reduce.
    pub criterion: Impurity,
    /// How many inputs each split chooses from: `sqrt`, `all` or a fraction.
    pub max_features: MaxFeatures,
    /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
    pub class_weight: ClassWeight,
    /// Stops after this many rounds without a lower log loss on the split's validation rows, and keeps the trees up to
    /// the best round.
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
}

impl Default for AdaBoost {
    fn default() -> Self {
        Self {
            trees: 50,
            learning_rate: 1.0,
            max_depth: 1,
            min_samples_leaf: 1,
            criterion: Impurity::Gini,
            max_features: MaxFeatures::ALL,
            class_weight: ClassWeight::default(),
            patience: None,
        }
    }
}

kind!(AdaBoost, "adaboost");

impl Ensemble for AdaBoost {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let (inputs, columns) = Columns::fit(&data.train.frame);
        let limits = Limits {
            max_depth: Some(self.max_depth),
            min_samples_split: 2,
            min_samples_leaf: self.min_samples_leaf,
            max_features: self.max_features.of(inputs.len()),
        };
        let (labels, present) = (&data.train.labels[..], class_weights.iter().filter(|&&it| it > 0.0).count() as f64);
        let mut voters = Voters {
            limits,
            inputs: inputs.len(),
            learning_rate: self.learning_rate,
            classes: class_weights.len(),
            present,
            votes: Vec::new(),
            is_perfect: false,
            random: task.random("trees"),
        };
        let sample = |&label: &u32| Sample { weight: class_weights[label as usize], target: label.into() };
        let (rounds, intercepts) =
            (Rounds { most: self.trees, patience: self.patience }, equal_intercepts(class_weights));
        let mut boosted = with_criterion!(self.criterion, class_weights.len(), criterion => {
            let mut splitter = BestSplitter::new(criterion, &columns, labels.iter().map(sample).collect());
            boost(rounds, data, class_weights, &inputs, intercepts, || Ok(voters.next(&mut splitter, labels)))?
        });
        // Early stopping judged the votes as they are, which estimate logits. This is scikit-learn's scale.
        let votes: f64 = voters.votes[..boosted.grown.classes.len()].iter().sum();
        boosted.grown.values.iter_mut().for_each(|value| *value *= present / (present - 1.0).powi(2) / votes);
        Ok(boosted.on(inputs))
    }

    fn patience(&self) -> Option<usize> {
        self.patience
    }
}

struct Voters {
    limits: Limits,
    inputs: usize,
    learning_rate: f64,
    /// All classes, and how many of them have training rows.
    classes: usize,
    present: f64,
    /// Each kept or candidate tree's vote.
    votes: Vec<f64>,
    is_perfect: bool,
    random: Random,
}

impl Voters {
    /// Grows a tree on the rows' current weights and reweights them, unless the tree is no better than chance.
    fn next<C: Criterion>(&mut self, splitter: &mut BestSplitter<C>, labels: &[u32]) -> Option<Grown> {
        if self.is_perfect {
            return None;
        }
        let total: f64 = splitter.samples.iter().map(|sample| sample.weight).sum();
        splitter.samples.iter_mut().for_each(|sample| sample.weight = (sample.weight / total).max(f64::EPSILON));
        let weights: Vec<f64> = splitter.samples.iter().map(|sample| sample.weight).collect();
        splitter.rows.clear();
        splitter.rows.extend(0..labels.len() as u32);

        let mut tree = Grown::with_pure_values(self.classes, 1.0 - 1.0 / self.present, -1.0 / self.present);
        let (mut is_wrong, mut error) = (vec![false; labels.len()], 0.0);
        tree.start_tree(None);
        exact::grow(splitter, self.inputs, self.limits, &mut self.random, &mut tree, |rows, tree| {
            let mut by_class = vec![0.0; self.classes];
            rows.iter().for_each(|&row| by_class[labels[row as usize] as usize] += weights[row as usize]);
            let heaviest = (0..self.classes).rev().max_by(|&one, &other| by_class[one].total_cmp(&by_class[other]));
            let class = heaviest.unwrap_or_default();
            rows.iter().for_each(|&row| is_wrong[row as usize] = labels[row as usize] as usize != class);
            error += by_class.iter().sum::<f64>() - by_class[class];
            tree.push_pure_leaf(rows.len() as f64, class, self.classes);
        });
        // A tree that only names the heaviest class comes to this error, give or take rounding.
        if error >= 1.0 - 1.0 / self.present - 1e-12 {
            return None;
        }
        self.is_perfect = error <= 0.0;
        let odds = (1.0 - error) / error * (self.present - 1.0);
        let vote = if self.is_perfect { 1.0 } else { self.learning_rate * odds.ln() };
        // Shrinking the rows that are right, unlike boosting the others, cannot overflow.
        let factors = [(-vote).exp(), 1.0];
        splitter
            .samples
            .iter_mut()
            .zip(is_wrong)
            .for_each(|(sample, wrong)| sample.weight *= factors[usize::from(wrong)]);
        tree.values.iter_mut().for_each(|value| *value *= vote);
        self.votes.push(vote);
        Some(tree)
    }
}
