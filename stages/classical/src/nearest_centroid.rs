//! The `nearest-centroid` stage.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Stage, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additive;
use crate::by_class::{ByClass, Priors};

/// Gives a row the class whose mean is nearest.
///
/// The probabilities are scikit-learn's: the softmax of minus the squared distances. They rank rows well, but are far
/// too confident. It needs numbers with no gaps, so put `impute` and `encode` above it.
///
/// Tables: `centroids` (class, feature, level, centre, unit: what a distance along that input is divided by) and
/// `classes` (class, weight, intercept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NearestCentroid {
    /// Whether each input is measured in its standard deviations within classes. scikit-learn does so in
    /// `predict_proba` but not in `predict`: `false` gives the classes that its `predict` gives.
    pub standardise: bool,
    /// How many standard errors each centroid moves towards the overall mean, along each input. An input along which
    /// they all reach it has no say.
    #[schemars(range(min = 0))]
    pub shrinkage: f64,
    /// How likely each class is before a row is seen.
    pub priors: Priors,
}

impl Default for NearestCentroid {
    fn default() -> Self {
        Self { standardise: true, shrinkage: 0.0, priors: Priors::Uniform }
    }
}

impl Parameters for NearestCentroid {
    const KIND: &'static str = "nearest-centroid";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for NearestCentroid {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let rows = ByClass::new(data)?;
        let (mut centres, squares) = rows.moments()?;
        let freedom = rows.counts.iter().map(|count| count.saturating_sub(1)).sum::<usize>().max(1) as f64;
        let spreads: Vec<f64> =
            rows.over_classes(|place| squares[place] / freedom).into_iter().map(f64::sqrt).collect();
        if self.shrinkage > 0.0 {
            self.shrink(&mut centres, &spreads, &rows, data.train.len());
        }
        let unit = |&spread: &f64| if self.standardise && spread.is_normal() { spread } else { 1.0 };
        let units = spreads.iter().map(unit).collect::<Vec<f64>>().repeat(data.classes.len());
        Ok(Artifact::new()
            .with("centroids", rows.table().with("centre", centres).with("unit", units))
            .with("classes", rows.classes(self.priors, |_, prior| 2.0 * prior)?))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        let centroids = additive::pairs(artifact.table("centroids")?, "centre", "unit")?;
        let parameters = centroids.map(|(centre, unit)| (centre, unit.recip())).collect();
        additive::restore(artifact, parameters, |(centre, factor), value| -((value - centre) * factor).powi(2))
    }
}

impl NearestCentroid {
    /// Soft thresholding (Tibshirani and others, 2002). The median spread guards inputs that hardly vary.
    fn shrink(&self, centres: &mut [f64], spreads: &[f64], rows: &ByClass, all_rows: usize) {
        let (overall, width) = (rows.overall(centres), spreads.len());
        let mut sorted = spreads.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[(width - 1) / 2].midpoint(sorted[width / 2]);
        for (place, centre) in centres.iter_mut().enumerate() {
            let share = (rows.count_at(place).max(1.0).recip() - (all_rows as f64).recip()).sqrt();
            let reach = self.shrinkage * share * (spreads[place % width] + median);
            *centre -= (*centre - overall[place % width]).max(-reach).min(reach);
        }
    }
}
