//! The `bernoulli-nb` stage.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Stage, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additive;
use crate::by_class::{ByClass, Priors};

/// Naive Bayes on whether each input is above a threshold.
///
/// It suits indicators. It needs numbers with no gaps, so put `impute` and `encode` above it. With the default
/// threshold, a column that is scaled to the range 0 to 1 says almost nothing, and a standardised one says whether a
/// value is above the mean.
///
/// Tables: `coefficients` (class, feature, level, threshold, coefficient: the log odds of being above the threshold)
/// and `classes` (class, weight, intercept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BernoulliNb {
    /// The rows that are added to each count, above the threshold and below it.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub alpha: f64,
    /// A value counts as present when it is greater than this.
    pub threshold: f64,
    /// How likely each class is before a row is seen.
    pub priors: Priors,
}

impl Default for BernoulliNb {
    fn default() -> Self {
        Self { alpha: 1.0, threshold: 0.0, priors: Priors::Empirical }
    }
}

impl Parameters for BernoulliNb {
    const KIND: &'static str = "bernoulli-nb";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for BernoulliNb {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let (rows, threshold) = (ByClass::new(data)?, self.threshold);
        let present = rows.sums(|value| f64::from(value > threshold))?;
        let absent = |place: usize| (rows.count_at(place) - present[place] + self.alpha).ln();
        let odds: Vec<f64> =
            (0..present.len()).map(|place| (present[place] + self.alpha).ln() - absent(place)).collect();
        let classes = rows.classes(self.priors, |class, prior| {
            let all = (rows.counts[class] as f64 + 2.0 * self.alpha).ln();
            prior + (class * rows.width()..).take(rows.width()).map(|place| absent(place) - all).sum::<f64>()
        })?;
        let coefficients = rows.table().with("threshold", vec![threshold; odds.len()]).with("coefficient", odds);
        Ok(Artifact::new().with("coefficients", coefficients).with("classes", classes))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        let parameters = additive::pairs(artifact.table("coefficients")?, "threshold", "coefficient")?.collect();
        additive::restore(artifact, parameters, |(threshold, odds), value| if value > threshold { odds } else { 0.0 })
    }
}
