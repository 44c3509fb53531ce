//! The `logistic-regression` stage.

mod curvature;
mod objective;
mod solver;
mod sparse;

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Stage, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::objective::Objective;
use crate::additive;
use crate::class_weight::ClassWeight;
use crate::sums::dot;

/// Logistic regression with a ridge penalty; multinomial with more than two classes.
///
/// It minimises scikit-learn's objective, and converges whether or not the columns are scaled. The penalty does depend
/// on their scale. It needs numbers with no gaps, so put `impute` and `encode` above it.
///
/// Tables: `coefficients` (class, feature, level, coefficient) and `classes` (class, weight, intercept). With two
/// classes, the first has zeros and the second has the log odds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogisticRegression {
    /// The inverse of the penalty's strength: a smaller value shrinks the coefficients more.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub c: f64,
    /// How much each class's rows count: `none`, `balanced`, or a weight for each class by name.
    pub class_weight: ClassWeight,
    /// The most steps that the solver may take. A note says when they were too few.
    #[schemars(range(min = 1))]
    pub max_iterations: usize,
}

impl Default for LogisticRegression {
    fn default() -> Self {
        Self { c: 1.0, class_weight: ClassWeight::default(), max_iterations: 1000 }
    }
}

impl Parameters for LogisticRegression {
    const KIND: &'static str = "logistic-regression";
    const VERSION: u32 = 2;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for LogisticRegression {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let weights = self.class_weight.per_class(data)?;
        let objective = Objective::new(data.train.frame.inputs()?, &data.train.labels, &weights, 1.0 / self.c);
        let solution = solver::minimise(&objective, self.max_iterations)?;

        let width = objective.means.len();
        let mut coefficients = vec![0.0; weights.len() * width];
        let mut intercepts = vec![0.0; weights.len()];
        for (&class, fitted) in objective.free_classes.iter().zip(solution.point.chunks_exact(width + 1)) {
            coefficients[class * width..][..width].copy_from_slice(&fitted[1..]);
            intercepts[class] = fitted[0] - dot(&fitted[1..], &objective.means);
        }
        ensure!(coefficients.iter().all(|value| value.is_finite()), crate::TOO_LARGE);

        let note = (!solution.converged).then(|| {
            format!("the solver had not converged after {} steps: raise `max_iterations`", self.max_iterations)
        });
        Ok(Artifact::new()
            .with("coefficients", additive::class_by_input(data).with("coefficient", coefficients))
            .with("classes", additive::classes(data, &weights, |class| intercepts[class]))
            .with_notes(note))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        additive::restore_linear(artifact)
    }
}
