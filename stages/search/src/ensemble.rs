//! The `ensemble` stage.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_analysis::metrics::Metric;
use foldwise_api::sums::add_scaled;
use foldwise_api::{
    Artifact, Classes, Combiner, Frame, HeldOutRequest, HeldOutRows, Member, Parameters, Placement, Predictor,
    Probabilities, Problem, Stage, Table, Task, Upstream,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::score::{self, cheapest, score};
use crate::threshold::Threshold;

const ENOUGH_PER_CLASS: usize = 50;

/// A weighted mean of the probabilities of the models that it takes as `from`, which must be under one split.
///
/// The weights are learnt from held-out predictions by forward selection (Caruana and others, 2004): each round adds the
/// member that helps most, and a member may be added again. The predictions are cached per member, so adding a member
/// computes only its own.
///
/// Tables: `predictions`; `weights` (model, weight, score), where `score` is the member's own on the held-out rows; and
/// `fit` (rows, score).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ensemble {
    /// What the weights are chosen by.
    pub metric: Metric,
    /// How many rounds. Each weight is a multiple of one over this.
    #[schemars(range(min = 1, max = 1000))]
    pub rounds: usize,
    /// The predictions to learn from. `auto` takes the validation rows if they have 50 of each class.
    pub held_out: HeldOutRows,
    /// How many inner folds, when they are used.
    #[schemars(range(min = 2, max = 100))]
    pub folds: usize,
}

impl Default for Ensemble {
    fn default() -> Self {
        Self { metric: Metric::LogLoss, rounds: 25, held_out: HeldOutRows::Auto, folds: 3 }
    }
}

impl Parameters for Ensemble {
    const KIND: &'static str = "ensemble";
    const VERSION: u32 = 1;

    fn problems(&self, placement: &Placement) -> Vec<Problem> {
        let deciding = placement.upstream.iter().filter(|member| member.kinds.contains(&Threshold::KIND));
        let problem = |member: &Upstream| {
            let message =
                format!("an ensemble averages probabilities, so it would lose the threshold of `{}`", member.name);
            Problem::error("from", message, "put the `threshold` below the ensemble")
        };
        deciding.map(problem).collect()
    }

    fn into_stage(self) -> Stage {
        Stage::Combine(Box::new(self))
    }
}

impl Combiner for Ensemble {
    fn held_out(&self) -> HeldOutRequest {
        HeldOutRequest { rows: self.held_out, inner_folds: self.folds, enough_per_class: ENOUGH_PER_CLASS }
    }

    fn takes_several(&self) -> bool {
        true
    }

    fn reads_positive(&self) -> bool {
        score::reads_positive(self.metric)
    }

    fn fit(&self, members: &[Member], classes: &Classes, _: &Task) -> Result<Artifact> {
        let labels = &members[0].held_out.labels;
        let mut total = vec![0.0; labels.len() * classes.names.len()];
        let score_with = |total: &[f64], member: &Member, count: usize| {
            let values = total.iter().zip(&member.held_out.probabilities.values);
            let mean = values.map(|(total, value)| (total + value) / count as f64).collect();
            score(self.metric, labels, &Probabilities::new(classes.names.len(), mean), classes)
        };
        let alone: Vec<f64> = members.iter().map(|member| score_with(&total, member, 1)).collect();

        let (mut picks, mut reached) = (vec![0.0; members.len()], f64::NAN);
        for round in 1..=self.rounds {
            let scores: Vec<f64> = members.iter().map(|member| score_with(&total, member, round)).collect();
            let best = cheapest(self.metric, scores.iter().map(|&score| -self.metric.merit(score)))?;
            add_scaled(&mut total, 1.0, &members[best].held_out.probabilities.values);
            picks[best] += 1.0;
            reached = scores[best];
        }
        let weights = Table::new()
            .with_text("model", members.iter().map(|member| &member.name))
            .with("weight", picks.iter().map(|picks| picks / self.rounds as f64).collect::<Vec<_>>())
            .with("score", alone);
        let fit = Table::new().with("rows", vec![labels.len() as u32]).with("score", vec![reached]);
        Ok(Artifact::new().with("weights", weights).with("fit", fit))
    }

    fn restore(&self, artifact: &Artifact, members: Vec<Arc<dyn Predictor>>) -> Result<Arc<dyn Predictor>> {
        let weights = artifact.table("weights")?.floats("weight")?;
        let is_whole = weights.len() == members.len();
        let used: Vec<_> = weights.iter().copied().zip(members).filter(|(weight, _)| *weight > 0.0).collect();
        ensure!(is_whole && !used.is_empty(), "the ensemble's weights are not those of its members");
        Ok(Arc::new(Mean(used)))
    }
}

struct Mean(Vec<(f64, Arc<dyn Predictor>)>);

impl Predictor for Mean {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let mut mean = Probabilities::new(0, Vec::new());
        for (weight, member) in &self.0 {
            let answers = member.predict(frame)?;
            mean.classes = answers.classes;
            mean.values.resize(answers.values.len(), 0.0);
            add_scaled(&mut mean.values, *weight, &answers.values);
        }
        // The weights' sum may round to just above 1.
        mean.values.iter_mut().filter(|value| **value > 1.0).for_each(|value| *value = 1.0);
        Ok(mean)
    }

    fn weights_classes(&self) -> bool {
        self.0.iter().any(|(_, member)| member.weights_classes())
    }
}
