//! The `multinomial-nb` and `complement-nb` stages, which read each input as a count.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Stage, Table, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additive;
use crate::by_class::{ByClass, Priors};

/// Naive Bayes for counts: each class has a share of its total in each input.
///
/// It needs numbers with no gaps and none below 0, so put `impute`, `encode` and a `min-max` `scale` above it.
///
/// Tables: `coefficients` (class, feature, level, coefficient: the logarithm of the share) and `classes` (class,
/// weight, intercept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MultinomialNb {
    /// What is added to each class's total of each input.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub alpha: f64,
    /// How likely each class is before a row is seen.
    pub priors: Priors,
}

impl Default for MultinomialNb {
    fn default() -> Self {
        Self { alpha: 1.0, priors: Priors::Empirical }
    }
}

impl Parameters for MultinomialNb {
    const KIND: &'static str = "multinomial-nb";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for MultinomialNb {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let (rows, mut coefficients) = totals(data)?;
        coefficients.chunks_exact_mut(rows.width()).for_each(|totals| to_log_shares(totals, self.alpha));
        Ok(artifact(&rows, coefficients, rows.classes(self.priors, |_, prior| prior)?))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        additive::restore_linear(artifact)
    }
}

/// Naive Bayes for counts, which judges a class by how badly the rows of all the other classes fit.
///
/// It has no priors, so with two classes it is `multinomial-nb` with uniform ones. It needs numbers with no gaps and
/// none below 0, so put `impute`, `encode` and a `min-max` `scale` above it.
///
/// Tables: `coefficients` (class, feature, level, coefficient) and `classes` (class, weight, intercept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ComplementNb {
    /// What is added to the other classes' total of each input.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub alpha: f64,
    /// Whether each class's coefficients are scaled to sum to 1.
    pub normalise: bool,
}

impl Default for ComplementNb {
    fn default() -> Self {
        Self { alpha: 1.0, normalise: false }
    }
}

impl Parameters for ComplementNb {
    const KIND: &'static str = "complement-nb";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for ComplementNb {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let (rows, mut coefficients) = totals(data)?;
        let of_all = rows.over_classes(|place| coefficients[place]);
        for class in coefficients.chunks_exact_mut(rows.width()) {
            class.iter_mut().zip(&of_all).for_each(|(total, of_all)| *total = of_all - *total);
            to_log_shares(class, self.alpha);
            // The sum is 0 when there is one input.
            let divisor = if self.normalise { class.iter().sum::<f64>().min(-f64::MIN_POSITIVE) } else { -1.0 };
            class.iter_mut().for_each(|coefficient| *coefficient /= divisor);
        }
        Ok(artifact(&rows, coefficients, rows.classes(Priors::Uniform, |_, _| 0.0)?))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        additive::restore_linear(artifact)
    }
}

/// Each class's total of each input.
fn totals(data: &FitData) -> Result<(ByClass<'_>, Vec<f64>)> {
    let rows = ByClass::new(data)?;
    // A negative value spoils its sum, so that one pass both adds and checks.
    let totals = rows.sums(|value| if value < 0.0 { f64::NAN } else { value });
    if totals.is_err() {
        for feature in &data.train.frame.features {
            ensure!(
                feature.inputs()?.iter().all(|input| input.iter().all(|&value| value >= 0.0)),
                "column `{}` has negative values, and this model reads values as counts: \
                 put a `scale` stage with `method: min-max` above it",
                feature.name
            );
        }
    }
    Ok((rows, totals?))
}

fn to_log_shares(totals: &mut [f64], alpha: f64) {
    let all = totals.iter().map(|total| total + alpha).sum::<f64>().ln();
    totals.iter_mut().for_each(|total| *total = (*total + alpha).ln() - all);
}

fn artifact(rows: &ByClass, coefficients: Vec<f64>, classes: Table) -> Artifact {
    Artifact::new().with("coefficients", rows.table().with("coefficient", coefficients)).with("classes", classes)
}
