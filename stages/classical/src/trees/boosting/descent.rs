//! Gradient boosting with a tree per class and round, and one Newton step in each leaf.

use anyhow::Result;
use foldwise_api::{FitData, Random, Task};

use super::{Boosted, Derivatives, LogLoss, Rounds, boost};
use crate::trees::inputs::Inputs;
use crate::trees::model::{Grown, Linked, Walkers};
use crate::trees::rows::choose;

pub struct Descent {
    pub rounds: Rounds,
    pub learning_rate: f64,
    /// The share of the rows that each round draws.
    pub subsample: f64,
    pub l2: f64,
    /// A leaf's curvature counts as at least this much.
    pub min_curvature: f64,
    /// With `n` classes, from three up, curvatures are multiplied by this function of `n`.
    pub damping: fn(f64) -> f64,
}

/// What a grower is given for one tree.
pub struct Round<'a> {
    /// Ascending.
    pub rows: &'a [u32],
    /// By row, as are `weights`.
    pub derivatives: &'a [Derivatives],
    pub weights: &'a [f64],
    pub random: &'a mut Random,
    pub grown: &'a mut Grown,
    /// Pushes the leaf that has these rows, with this much more ridge penalty.
    pub leaf: &'a mut dyn FnMut(&[u32], f64, &mut Grown),
}

impl Descent {
    /// Friedman's factor, which makes a step for one class allow for the other classes' steps.
    pub const FRIEDMAN: fn(f64) -> f64 = |classes| classes / (classes - 1.0);

    pub fn run(
        &self,
        data: &FitData,
        class_weights: &[f64],
        inputs: &Inputs,
        task: &Task,
        mut grow: impl FnMut(Round),
    ) -> Result<Boosted> {
        let (all, intercepts) = (data.train.len(), LogLoss::prior_intercepts(data, class_weights));
        let mut loss = LogLoss::new(&data.train.labels, class_weights, &intercepts);
        let (damping, drawn) = ((self.damping)(loss.outputs.len() as f64), (self.subsample * all as f64) as usize);
        // Rows that a tree was not grown on are in none of its leaves, so they have to walk it.
        let columns = (drawn < all).then(|| inputs.columns(&data.train.frame)).transpose()?;
        let walkers = columns.as_ref().map(|columns| Walkers::new(columns, 0..all));
        let (mut rows, mut derivatives, mut random) = (Vec::new(), vec![[0.0; 2]; all], task.random("trees"));
        boost(self.rounds, data, class_weights, inputs, intercepts, || {
            let mut trees = Grown::default();
            choose(drawn.max(1), all, &mut random, &mut rows);
            loss.start_round();
            for output in 0..loss.outputs.len() {
                loss.derivatives(output, damping, &mut derivatives);
                let (logits, mut tree) = (&mut loss.logits[output][..], Grown::default());
                let leaf = &mut |rows: &[u32], extra_l2: f64, grown: &mut Grown| {
                    let step = self.step(rows, &derivatives, self.l2 + extra_l2);
                    if walkers.is_none() {
                        rows.iter().for_each(|&row| logits[row as usize] += step);
                    }
                    grown.push_leaf(rows.len() as f64, [step]);
                };
                let (weights, random) = (&loss.weights[..], &mut random);
                grow(Round { rows: &rows, derivatives: &derivatives, weights, random, grown: &mut tree, leaf });
                if let Some(walkers) = &walkers {
                    tree.classes = vec![0];
                    tree.check()?;
                    walkers.add(&Linked::new(&tree.stored(), inputs.len(), 1)?, logits, 1);
                }
                tree.classes = vec![loss.outputs[output] as u32];
                trees.append(tree);
            }
            Ok(Some(trees))
        })
    }

    fn step(&self, rows: &[u32], derivatives: &[Derivatives], l2: f64) -> f64 {
        let add = |sums: Derivatives, &row: &u32| {
            let [slope, curvature] = derivatives[row as usize];
            [sums[0] + slope, sums[1] + curvature]
        };
        let [slope, curvature] = rows.iter().fold([0.0; 2], add);
        let curvature = curvature.max(self.min_curvature) + l2;
        if curvature > 1e-150 { self.learning_rate * slope / curvature } else { 0.0 }
    }
}
