//! The `cfa-sa` stage.

mod moves;
mod selected;
mod subsets;

use std::sync::Arc;

use anyhow::Result;
use foldwise_analysis::metrics::Metric;
use foldwise_api::{
    Artifact, Candidate, Judge, Parameters, Placement, Predictor, Problem, Searcher, Stage, Table, Task,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::selected::Selected;
use self::subsets::Subsets;
use crate::score;

/// Selects columns by a cuttlefish search and then simulated annealing, judged by the model that it takes as `from`.
///
/// This is our interpretation: the published descriptions of CFA-SA give the order of the two searches and no
/// parameters. A subset's cost is its `metric` on inner folds of the real training rows, with every step above the model
/// fitted again in each, plus `penalty`. The first subset is all columns, and none is empty or evaluated twice.
///
/// The stage is a model, the judge fitted on the best subset. It is also a selection: a stage that takes it as `from`
/// gets the kept columns only.
///
/// Tables: `predictions`; `subset` and `kept` (feature); `search` (evaluation, phase, columns, score, chosen); and those
/// of the judge. The chosen subset's score is flattering, since it was chosen by it: report the test folds' scores.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CfaSa {
    /// How many subsets to evaluate at most. Each costs a fit per inner fold.
    #[schemars(range(min = 1, max = 100000))]
    pub evaluations: usize,
    /// How many inner folds.
    #[schemars(range(min = 2, max = 100))]
    pub folds: usize,
    /// What to judge by, over the predictions of all inner folds.
    pub metric: Metric,
    /// What keeping all columns costs, in the metric's units. A subset costs its share of that.
    #[schemars(range(min = 0))]
    pub penalty: f64,
    /// How many cuttlefish cells. They form four groups, each with a move of its own.
    #[schemars(range(min = 4, max = 10000))]
    pub population: usize,
    /// The range of the factor by which the first group reflects its own position.
    pub reflection: [f64; 2],
    /// The range of the factor by which the second group steps along the line to the best position.
    pub visibility: [f64; 2],
    /// The range of the factor by which the third group stretches the best position about its mean.
    pub stretch: [f64; 2],
    /// The share of the evaluations that is left to annealing.
    #[schemars(range(min = 0, max = 1))]
    pub annealing: f64,
    /// How often annealing swaps a kept column for a dropped one, and does not add or drop one.
    #[schemars(range(min = 0, max = 1))]
    pub swaps: f64,
    /// Annealing's first temperature, in the metric's units.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub temperature_start: f64,
    /// Its last temperature. It cools geometrically.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub temperature_end: f64,
}

impl Default for CfaSa {
    fn default() -> Self {
        Self {
            evaluations: 100,
            folds: 3,
            metric: Metric::LogLoss,
            penalty: 0.01,
            population: 12,
            reflection: [-1.0, 2.0],
            visibility: [-1.5, 1.5],
            stretch: [-1.0, 1.0],
            annealing: 0.5,
            swaps: 0.25,
            temperature_start: 0.002,
            temperature_end: 0.0001,
        }
    }
}

impl Parameters for CfaSa {
    const KIND: &'static str = "cfa-sa";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        let ranges = [("reflection", self.reflection), ("visibility", self.visibility), ("stretch", self.stretch)];
        let backwards = ranges.into_iter().filter(|(_, [low, high])| low > high);
        backwards
            .map(|(name, _)| Problem::error(name, format!("`{name}` is empty"), "write the lower end first"))
            .collect()
    }

    fn into_stage(self) -> Stage {
        Stage::Search(Box::new(self))
    }
}

impl Searcher for CfaSa {
    fn inner_folds(&self) -> usize {
        self.folds
    }

    fn fit(&self, judge: &dyn Judge, task: &Task) -> Result<Artifact> {
        let mut subsets = Subsets::new(self, judge)?;
        let for_cuttlefish = (self.evaluations as f64 * (1.0 - self.annealing)).round() as usize;
        moves::cuttlefish(self, &mut subsets, for_cuttlefish.max(1), &mut task.random("cuttlefish"))?;
        moves::anneal(self, &mut subsets, &mut task.random("annealing"))?;
        let (kept, search) = subsets.finish()?;

        let mut artifact = judge.fit(Candidate::Columns(&kept))?;
        let kept = Table::new().with_text("feature", kept);
        // A judge with gates has narrowed the subset further.
        if artifact.table("kept").is_err() {
            artifact.tables.push(("kept".into(), kept.clone()));
        }
        artifact.tables.splice(0..0, [("subset".into(), kept), ("search".into(), search)]);
        Ok(artifact)
    }

    fn restore(&self, artifact: &Artifact, model: Arc<dyn Predictor>) -> Result<Arc<dyn Predictor>> {
        let columns = artifact.table("subset")?.text("feature")?.iter().flatten().map(str::to_owned).collect();
        Ok(Arc::new(Selected::new(columns, model)))
    }

    fn selects_columns(&self) -> bool {
        true
    }

    fn reads_positive(&self) -> bool {
        score::reads_positive(self.metric)
    }
}
