//! The stages, each with its settings and its way of using the engine.

mod adaboost;
mod catboost;
mod forests;
mod gradient_boosting;
mod hist_gradient_boosting;
mod lightgbm;
mod xgboost;

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Predictor, Task};

pub use self::adaboost::AdaBoost;
pub use self::catboost::CatBoost;
pub use self::forests::{ExtraTrees, RandomForest};
pub use self::gradient_boosting::GradientBoosting;
pub use self::hist_gradient_boosting::HistGradientBoosting;
pub use self::lightgbm::LightGbm;
pub use self::xgboost::XgBoost;
use super::model::{Fitted, Model};
use crate::class_weight::ClassWeight;

/// Sums of gradients are 32-bit integers, with room for each row's rounding.
const MOST_ROWS: usize = 1 << 29;

trait Ensemble: Send + Sync {
    /// There is at least one training row, and a class weighs 0 exactly when it has none.
    fn grow(&self, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted>;

    fn patience(&self) -> Option<usize> {
        None
    }
}

struct Trees<E> {
    class_weight: ClassWeight,
    ensemble: E,
}

impl<E: Ensemble> Learner for Trees<E> {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact> {
        let rows = data.train.len();
        ensure!((1..=MOST_ROWS).contains(&rows), "trees need from 1 to {MOST_ROWS} training rows, and got {rows}");
        let class_weights = self.class_weight.per_class(data)?;
        self.ensemble.grow(data, &class_weights, task)?.into_artifact(data, class_weights)
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        Ok(Arc::new(Model::restore(artifact)?))
    }

    fn needs_validation(&self) -> Option<&'static str> {
        self.ensemble.patience().map(|_| "patience")
    }
}

/// Makes an [`Ensemble`] with a `class_weight` setting a kind of stage.
macro_rules! kind {
    ($settings:ident, $name:literal) => {
        impl foldwise_api::Parameters for $settings {
            const KIND: &'static str = $name;
            const VERSION: u32 = 1;

            fn into_stage(self) -> foldwise_api::Stage {
                let class_weight = self.class_weight.clone();
                foldwise_api::Stage::Model(Box::new(super::Trees { class_weight, ensemble: self }))
            }
        }
    };
}
use kind;

/// The last paragraph of every ensemble's documentation.
macro_rules! tables {
    () => {
        " Tables: `classes` (class, weight and, for a booster, intercept), `inputs`, `lookups`, `trees`, `nodes`, \
         `splits`, `sets`, `leaves` and `values`. `docs/trees.md` describes their columns."
    };
}
use tables;
