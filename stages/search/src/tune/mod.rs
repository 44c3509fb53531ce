//! The `tune` stage.

mod defaults;
mod space;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use foldwise_analysis::metrics::Metric;
use foldwise_api::{Artifact, Candidate, Judge, Kind, Parameters, Problem, Searcher, Stage, Table, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::space::Dimension;
use crate::score::{self, cheapest, score};

/// Tries settings for the model that it takes as `from`, and is then that model with the best of them.
///
/// Each fold is tuned on inner folds of its own real training rows, with every step above the model fitted again in
/// each. Trial 0 is the model as it is written. The others are drawn from `space`, never twice the same, and do not
/// depend on `trials`: each is a cached task, so raising the budget runs only the new ones.
///
/// Tables: `predictions`; `trials` (trial, settings, score, chosen); and those of the chosen model. The chosen trial's
/// score is a little flattering, since it was chosen by it: report the test folds' scores.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tune {
    /// For each setting, a list of values or a range such as `{ min: 0.01, max: 0.3, log: true }`. `a.b` is the setting
    /// `b` inside `a`. Left out, it is a usual space for the model's kind, less the settings that the model's stage has
    /// changed.
    pub space: BTreeMap<String, Dimension>,
    /// How many trials at most. A space of lists with fewer combinations is searched whole.
    #[schemars(range(min = 1, max = 1000))]
    pub trials: usize,
    /// How many inner folds.
    #[schemars(range(min = 2, max = 100))]
    pub folds: usize,
    /// What to choose by, over the predictions of all inner folds.
    pub metric: Metric,
}

impl Default for Tune {
    fn default() -> Self {
        Self { space: BTreeMap::new(), trials: 20, folds: 3, metric: Metric::LogLoss }
    }
}

impl Parameters for Tune {
    const KIND: &'static str = "tune";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Search(Box::new(self))
    }
}

impl Searcher for Tune {
    fn inner_folds(&self) -> usize {
        self.folds
    }

    fn trials(&self, model: &Kind, settings: &Value) -> Result<Vec<Value>, Problem> {
        let schema = (model.schema)();
        let space = if self.space.is_empty() { &defaults::space(model.name, &schema, settings) } else { &self.space };
        if space.is_empty() {
            let message = format!("there is no usual setting left to tune in this `{}`", model.name);
            return Err(Problem::error("kind", message, "list the settings and their values under `space`"));
        }
        space::draw(space, &schema, settings, self.trials)
    }

    fn fit(&self, judge: &dyn Judge, _: &Task) -> Result<Artifact> {
        let score_of = |trial| {
            let held_out = judge.held_out(Candidate::Trial(trial))?;
            Ok(score(self.metric, &held_out.labels, &held_out.probabilities, judge.classes()))
        };
        let trials = 0..judge.trials().len();
        let scores = trials.clone().map(score_of).collect::<Result<Vec<f64>>>()?;
        let best = cheapest(self.metric, scores.iter().map(|&score| -self.metric.merit(score)))?;
        let table = Table::new()
            .with("trial", trials.clone().map(|trial| trial as u32).collect::<Vec<_>>())
            .with_text("settings", judge.trials().iter().map(Value::to_string))
            .with("score", scores)
            .with("chosen", trials.map(|trial| trial == best).collect::<Vec<_>>());
        let mut artifact = judge.fit(Candidate::Trial(best))?;
        artifact.tables.insert(0, ("trials".into(), table));
        Ok(artifact)
    }

    fn chosen(&self, artifact: &Artifact) -> Result<Option<usize>> {
        let chosen = artifact.table("trials")?.bools("chosen")?.iter().position(|&chosen| chosen);
        chosen.context("no trial is marked as chosen").map(Some)
    }

    fn reads_positive(&self) -> bool {
        score::reads_positive(self.metric)
    }
}
