//! The `random-forest` and `extra-trees` stages.

use anyhow::Result;
use foldwise_api::{FitData, Random, Task};
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ensemble, kind};
use crate::class_weight::{ClassWeight, are_unequal};
use crate::trees::exact::{self, BestSplitter, Columns, Limits, Panels, RandomSplitter, Sample, with_criterion};
use crate::trees::inputs::{Inputs, grouped};
use crate::trees::model::{Fitted, Grown};
use crate::trees::rows::below;
use crate::trees::settings::{Impurity, MaxFeatures};

/// Declares a forest's settings, which are the same for both.
macro_rules! forest {
    ($(#[$documentation:meta])* $name:ident, $kind:literal) => {
        $(#[$documentation])*
        ///
        /// It needs numbers with no gaps, so put `impute` and `encode` above it. The defaults are scikit-learn's.
        ///
        #[doc = super::tables!()]
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// How many trees to average.
            #[schemars(range(min = 1, max = 100_000))]
            pub trees: usize,
            /// The most splits from root to leaf. Without it, trees grow until their leaves are pure.
            #[schemars(range(min = 1))]
            pub max_depth: Option<usize>,
            /// The fewest rows that a node needs to be split.
            #[schemars(range(min = 2))]
            pub min_samples_split: usize,
            /// The fewest rows that a leaf may have.
            #[schemars(range(min = 1))]
            pub min_samples_leaf: usize,
            /// The impurity that splits reduce.
            pub criterion: Impurity,
            /// How many inputs each split chooses from: `sqrt`, `all` or a fraction. An indicator is one input.
            pub max_features: MaxFeatures,
            /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
            pub class_weight: ClassWeight,
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    trees: 100,
                    max_depth: None,
                    min_samples_split: 2,
                    min_samples_leaf: 1,
                    criterion: Impurity::Gini,
                    max_features: MaxFeatures::SQRT,
                    class_weight: ClassWeight::default(),
                }
            }
        }

        impl $name {
            fn limits(&self, inputs: usize) -> Limits {
                let Self { max_depth, min_samples_split, min_samples_leaf, max_features, .. } = *self;
                Limits { max_depth, min_samples_split, min_samples_leaf, max_features: max_features.of(inputs) }
            }
        }

        kind!($name, $kind);
    };
}

forest! {
    /// A random forest: each tree takes the best cuts on its own bootstrap sample of the rows.
    ///
    /// Class weights set each row's chance of being drawn.
    RandomForest, "random-forest"
}

forest! {
    /// Extremely randomised trees: each tree sees all rows, and each split is the best of one random cut per input.
    ExtraTrees, "extra-trees"
}

impl Ensemble for RandomForest {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        data.train.frame.inputs()?;
        let (inputs, columns) = Columns::fit(&data.train.frame);
        let (labels, mut random) = (&data.train.labels[..], task.random("trees"));
        let samples = labels.iter().map(|&label| Sample { weight: 0.0, target: label.into() }).collect();
        let bootstrap = Bootstrap::new(labels, class_weights);
        let (mut leaves, mut draws) = (Leaves::new(labels, class_weights.len()), vec![0; labels.len()]);
        let (mut grown, limits) = (leaves.no_trees(), self.limits(inputs.len()));
        with_criterion!(self.criterion, class_weights.len(), criterion => {
            let mut splitter = BestSplitter::new(criterion, &columns, samples);
            for _ in 0..self.trees {
                bootstrap.draw(&mut draws, &mut splitter.rows, &mut random);
                splitter.samples.iter_mut().zip(&draws).for_each(|(sample, &draws)| sample.weight = draws.into());
                grown.start_tree(None);
                exact::grow(&mut splitter, inputs.len(), limits, &mut random, &mut grown, |rows, grown| {
                    leaves.push(rows, |row| draws[row].into(), grown);
                });
            }
        });
        Ok(Fitted { inputs, grown, intercepts: None, notes: Vec::new() })
    }
}

impl Ensemble for ExtraTrees {
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        data.train.frame.inputs()?;
        let order = rows_by_class(&data.train.labels, class_weights.len()).concat();
        let labels: Vec<u32> = order.iter().map(|&row| data.train.labels[row as usize]).collect();
        let mut panels = Panels::default();
        let (inputs, places) = Inputs::fit(&data.train.frame, grouped, |column| panels.add(&column.values, &order));
        let (mut leaves, mut random) = (Leaves::new(&labels, class_weights.len()), task.random("trees"));
        let (mut grown, limits) = (leaves.no_trees(), self.limits(inputs.len()));
        with_criterion!(self.criterion, class_weights.len(), criterion => {
            let mut splitter = RandomSplitter::new(criterion, &panels, &places, &labels, class_weights);
            for _ in 0..self.trees {
                splitter.restart();
                grown.start_tree(None);
                exact::grow(&mut splitter, inputs.len(), limits, &mut random, &mut grown, |rows, grown| {
                    leaves.push(rows, |row| class_weights[labels[row] as usize], grown);
                });
            }
        });
        Ok(Fitted { inputs, grown, intercepts: None, notes: Vec::new() })
    }
}

fn rows_by_class(labels: &[u32], classes: usize) -> Vec<Vec<u32>> {
    let mut rows = vec![Vec::new(); classes];
    labels.iter().zip(0..).for_each(|(&label, row)| rows[label as usize].push(row));
    rows
}

/// Draws as many rows as there are, with replacement and in proportion to their weight.
struct Bootstrap {
    /// Each class's rows, after the total weight of the classes before it. Empty if all rows weigh the same.
    classes: Vec<(f64, Vec<u32>)>,
    total: f64,
}

impl Bootstrap {
    fn new(labels: &[u32], class_weights: &[f64]) -> Self {
        let mut bootstrap = Self { classes: Vec::new(), total: 0.0 };
        if are_unequal(class_weights) {
            let weighted = rows_by_class(labels, class_weights.len()).into_iter().zip(class_weights);
            for (rows, weight) in weighted.filter(|(rows, _)| !rows.is_empty()) {
                let before = bootstrap.total;
                bootstrap.total += weight * rows.len() as f64;
                bootstrap.classes.push((before, rows));
            }
        }
        bootstrap
    }

    /// Counts each row's draws, and lists the rows that have any.
    fn draw(&self, draws: &mut [u32], drawn: &mut Vec<u32>, random: &mut Random) {
        draws.fill(0);
        for _ in 0..draws.len() {
            if self.classes.is_empty() {
                draws[below(draws.len(), random)] += 1;
                continue;
            }
            let point = random.random::<f64>() * self.total;
            let rows = &self.classes[self.classes[1..].partition_point(|(before, _)| *before <= point)].1;
            draws[rows[below(rows.len(), random)] as usize] += 1;
        }
        drawn.resize(draws.len(), 0);
        let mut count = 0;
        for (&draws, row) in draws.iter().zip(0..) {
            drawn[count] = row;
            count += usize::from(draws > 0);
        }
        drawn.truncate(count);
    }
}

/// Makes leaves that hold each class's share of their rows' weight.
struct Leaves<'a> {
    labels: &'a [u32],
    weights: Vec<f64>,
}

impl<'a> Leaves<'a> {
    fn new(labels: &'a [u32], classes: usize) -> Self {
        Self { labels, weights: vec![0.0; classes] }
    }

    fn no_trees(&self) -> Grown {
        Grown::with_pure_values(self.weights.len(), 1.0, 0.0)
    }

    fn push(&mut self, rows: &[u32], weight: impl Fn(usize) -> f64, grown: &mut Grown) {
        let first = self.labels[rows[0] as usize];
        let (mut total, mut is_pure) = (0.0, true);
        for &row in rows {
            total += weight(row as usize);
            is_pure &= self.labels[row as usize] == first;
        }
        if is_pure {
            return grown.push_pure_leaf(total, first as usize, self.weights.len());
        }
        self.weights.fill(0.0);
        rows.iter().for_each(|&row| self.weights[self.labels[row as usize] as usize] += weight(row as usize));
        grown.push_leaf(total, self.weights.iter().map(|weight| weight / total));
    }
}
