//! The `gaussian-nb` stage.

use std::f64::consts::TAU;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Stage, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additive;
use crate::by_class::{ByClass, Priors};

/// Naive Bayes with a normal distribution for each input in each class.
///
/// It needs numbers with no gaps, so put `impute` and `encode` above it. An indicator that never varies in a class
/// rules that class out for any row that differs; a larger `smoothing` softens this.
///
/// Tables: `distributions` (class, feature, level, mean, variance) and `classes` (class, weight, intercept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GaussianNb {
    /// The share of the largest variance of any input that is added to every variance.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub smoothing: f64,
    /// How likely each class is before a row is seen.
    pub priors: Priors,
}

impl Default for GaussianNb {
    fn default() -> Self {
        Self { smoothing: 1e-9, priors: Priors::Empirical }
    }
}

impl Parameters for GaussianNb {
    const KIND: &'static str = "gaussian-nb";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for GaussianNb {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let rows = ByClass::new(data)?;
        let (means, squares) = rows.moments()?;
        let (overall, width) = (rows.overall(&means), rows.width());
        let between = |place: usize| rows.count_at(place) * (means[place] - overall[place % width]).powi(2);
        let largest = rows.over_classes(|place| squares[place] + between(place)).into_iter().fold(0.0, f64::max);
        // When nothing varies, every variance leads to the priors.
        let added = if largest > 0.0 { self.smoothing * largest / data.train.len() as f64 } else { 1.0 };
        let variance = |(place, squares): (usize, &f64)| squares / rows.count_at(place).max(1.0) + added;
        let variances: Vec<f64> = squares.iter().enumerate().map(variance).collect();
        ensure!(variances.iter().all(|variance| variance.is_normal()), crate::TOO_LARGE);

        let classes = rows.classes(self.priors, |class, prior| {
            prior - variances[class * width..][..width].iter().map(|variance| 0.5 * (TAU * variance).ln()).sum::<f64>()
        })?;
        let distributions = rows.table().with("mean", means).with("variance", variances);
        Ok(Artifact::new().with("distributions", distributions).with("classes", classes))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        let distributions = additive::pairs(artifact.table("distributions")?, "mean", "variance")?;
        let parameters = distributions.map(|(mean, variance)| (mean, -0.5 / variance)).collect();
        additive::restore(artifact, parameters, |(mean, factor), value| factor * (value - mean).powi(2))
    }
}
