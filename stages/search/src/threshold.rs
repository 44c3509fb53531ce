//! The `threshold` stage.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldwise_analysis::metrics::Ranking;
use foldwise_api::{
    Artifact, Attributions, Classes, Combiner, Frame, HeldOutRequest, HeldOutRows, Member, Parameters, Placement,
    Predictor, Probabilities, Problem, Stage, Table, Task,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const ENOUGH_PER_CLASS: usize = 50;

/// Picks an operating point: answers with one class whenever its probability reaches a threshold, and otherwise with the
/// most probable of the others. The probabilities stay as they are, and so do AUROC, log-loss and calibration.
///
/// The threshold is learnt from held-out predictions. A required `sensitivity` or `specificity` allows for one more row
/// than was seen, so that it holds on new rows on average. In any one fold it may be missed.
///
/// Tables: `predictions`, and `threshold` (class, threshold, sensitivity, specificity), with the held-out rows' rates.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Threshold {
    /// The class to detect. Left out, it is the positive one of two.
    pub class: Option<String>,
    /// The share of that class to find. The threshold is the highest that does.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub sensitivity: Option<f64>,
    /// The share of the other rows to leave alone. The threshold is the lowest that does.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub specificity: Option<f64>,
    /// What to make as high as possible. Without this or a required rate, it is `youden`.
    pub maximise: Option<Goal>,
    /// The predictions to learn from. `auto` takes the validation rows if they have 50 of each class.
    pub held_out: HeldOutRows,
    /// How many inner folds, when they are used.
    #[schemars(range(min = 2, max = 100))]
    pub folds: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// Sensitivity plus specificity.
    Youden,
    /// The class's F1.
    F1,
}

impl Default for Threshold {
    fn default() -> Self {
        Self {
            class: None,
            sensitivity: None,
            specificity: None,
            maximise: None,
            held_out: HeldOutRows::Auto,
            folds: 3,
        }
    }
}

impl Parameters for Threshold {
    const KIND: &'static str = "threshold";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        let rules = [
            self.sensitivity.map(|_| "sensitivity"),
            self.specificity.map(|_| "specificity"),
            self.maximise.map(|_| "maximise"),
        ];
        let given: Vec<_> = rules.into_iter().flatten().collect();
        let clash = |pair: &[&'static str]| {
            Problem::error(
                pair[1],
                format!("`{}` and `{}` both set the threshold", pair[0], pair[1]),
                "keep one of them",
            )
        };
        given.windows(2).map(clash).collect()
    }

    fn into_stage(self) -> Stage {
        Stage::Combine(Box::new(self))
    }
}

impl Combiner for Threshold {
    fn held_out(&self) -> HeldOutRequest {
        HeldOutRequest { rows: self.held_out, inner_folds: self.folds, enough_per_class: ENOUGH_PER_CLASS }
    }

    fn reads_positive(&self) -> bool {
        self.class.is_none()
    }

    fn fit(&self, members: &[Member], classes: &Classes, _: &Task) -> Result<Artifact> {
        let (held_out, listed) = (&members[0].held_out, classes.names.join("`, `"));
        let class = match &self.class {
            Some(name) => classes.names.iter().position(|known| known == name),
            None => classes.positive,
        };
        let class = class.with_context(|| format!("`class` must name the class to detect: one of `{listed}`"))?;
        let (name, ranking) =
            (&classes.names[class], Ranking::of_class(&held_out.labels, &held_out.probabilities, class));
        ensure!(ranking.has_both_classes(), "a threshold needs held-out rows of `{name}` and of another class");

        let (threshold, note) = self.choose(&ranking);
        let reached = ranking.cumulative().take_while(|(step, _, _)| step.probability >= threshold).last();
        let (found, flagged) = reached.map_or((0, 0), |(_, found, flagged)| (found, flagged));
        let table = Table::new()
            .with_text("class", [name])
            .with("threshold", vec![threshold])
            .with("sensitivity", vec![found as f64 / ranking.positives as f64])
            .with("specificity", vec![1.0 - flagged as f64 / ranking.negatives as f64]);
        let order = Table::new().with_text("class", &classes.names);
        Ok(Artifact::new().with("threshold", table).with("classes", order).with_notes(note))
    }

    fn restore(&self, artifact: &Artifact, mut members: Vec<Arc<dyn Predictor>>) -> Result<Arc<dyn Predictor>> {
        let table = artifact.table("threshold")?;
        let name = table.text("class")?.iter().next();
        let class = artifact.table("classes")?.text("class")?.iter().position(|known| Some(known) == name);
        let found = class.zip(table.floats("threshold")?.first()).zip(members.pop());
        let ((class, &threshold), model) = found.context("the stored threshold is incomplete")?;
        Ok(Arc::new(Deciding { model, class, threshold }))
    }
}

impl Threshold {
    /// With a note if the rows are too few to promise a required rate.
    fn choose(&self, ranking: &Ranking) -> (f64, Option<String>) {
        let (positives, negatives) = (ranking.positives, ranking.negatives);
        // A new row is equally likely to fall into each of the gaps that the seen rows leave, which are one more.
        let required = |rate: f64, rows: u64, name: &str| {
            let needed = (rate * (rows + 1) as f64 - 1e-9).ceil().max(1.0) as u64;
            let note =
                format!("too few held-out rows to promise a {name} of {rate}: the threshold meets it on all of them");
            (needed.min(rows), (needed > rows).then_some(note))
        };
        if let Some(rate) = self.sensitivity {
            let (needed, note) = required(rate, positives, "sensitivity");
            return (ranking.cumulative().find(|it| it.1 >= needed).map_or(0.0, |it| it.0.probability), note);
        }
        if let Some(rate) = self.specificity {
            let (needed, note) = required(rate, negatives, "specificity");
            let spared = ranking.cumulative().find(|it| negatives - it.2 < needed);
            return (spared.map_or(0.0, |it| it.0.probability.next_up()), note);
        }
        let merit = |found: u64, flagged: u64| match self.maximise.unwrap_or(Goal::Youden) {
            Goal::Youden => found as f64 / positives as f64 - flagged as f64 / negatives as f64,
            Goal::F1 => 2.0 * found as f64 / (positives + found + flagged) as f64,
        };
        let merits = ranking.cumulative().map(|(_, found, flagged)| merit(found, flagged));
        let best = merits.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(place, _)| place);
        let lowest_found = ranking.steps[best].probability;
        let halfway = |next: f64| lowest_found.midpoint(next).max(next.next_up());
        (ranking.steps.get(best + 1).map_or(0.0, |next| halfway(next.probability)), None)
    }
}

struct Deciding {
    model: Arc<dyn Predictor>,
    class: usize,
    threshold: f64,
}

impl Predictor for Deciding {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let answers = self.model.predict(frame)?;
        ensure!(self.class < answers.classes, "the threshold is of a class that the model lacks");
        let decide = |row: &[f64]| {
            let others = (0..row.len()).rev().filter(|&class| class != self.class);
            let other = others.max_by(|&a, &b| row[a].total_cmp(&row[b])).filter(|_| row[self.class] < self.threshold);
            other.unwrap_or(self.class) as u32
        };
        Ok(Probabilities { decisions: Some(answers.rows().map(decide).collect()), ..answers })
    }

    fn weights_classes(&self) -> bool {
        self.model.weights_classes()
    }

    fn shapley_values(&self, frame: &Frame) -> Option<Result<Attributions>> {
        self.model.shapley_values(frame)
    }
}
