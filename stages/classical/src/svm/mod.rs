//! The `svm` stage.

mod dual;
mod fitted;
mod kernel;
mod probability;
mod working_set;

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Parameters, Predictor, Random, Stage, Task};
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::dual::Dual;
use self::fitted::{Fitted, Pair, Space};
use self::kernel::{Kernel, Points, Shape};
use self::probability::Sigmoid;
use crate::class_weight::ClassWeight;
use crate::sums::{mean, sum_pairs};

const MAX_DEGREE: u32 = 20;

/// The inner folds whose held-out decision values the sigmoid is fitted on.
const INNER_FOLDS: usize = 5;

/// A support vector machine for each pair of classes, as in LIBSVM and scikit-learn's `SVC`.
///
/// Probabilities come from a sigmoid that is fitted on five inner folds of the training rows. The predicted class is
/// the most probable one, which near the boundary can differ from the sign of the decision value. It needs numbers
/// with no gaps and of like scale, so put `impute`, `encode` and `scale` above it. Time grows with the square of the
/// rows.
///
/// Tables: `pairs` (first, second, vectors, intercept, and the sigmoid's slope and offset), `coefficients` (pair,
/// vector, coefficient), `vectors` (x0, x1 and so on), `inputs` (input, feature, level, centre), `kernel` (gamma,
/// offset, degree) and `classes` (class, rows). The support vectors are training rows, so they leave the cache only
/// with `--include-rows`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Svm {
    /// The cost of a row on the wrong side of the margin: a smaller value gives a smoother boundary.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub c: f64,
    /// How alike two rows are.
    pub kernel: Shape,
    /// The scale of the `rbf` and `polynomial` kernels. By default, 1 / (inputs x the variance of all their values).
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub gamma: Option<f64>,
    /// The power of the `polynomial` kernel.
    #[schemars(range(min = 1, max = MAX_DEGREE))]
    pub degree: u32,
    /// The constant in the `polynomial` kernel.
    #[schemars(range(min = 0))]
    pub offset: f64,
    /// Multiplies `c` for each class's rows: `none`, `balanced`, or a weight for each class by name. It moves the
    /// boundary, but the sigmoid counts all rows alike, so the probabilities keep the training rows' priors.
    pub class_weight: ClassWeight,
    /// The solver stops when the optimality conditions hold to within this.
    #[schemars(range(min = 1e-9))]
    pub tolerance: f64,
    /// The most pairs of coefficients that the solver may move for one machine. A note says when they were too few.
    #[schemars(range(min = 1))]
    pub max_iterations: usize,
}

impl Default for Svm {
    fn default() -> Self {
        Self {
            c: 1.0,
            kernel: Shape::Rbf,
            gamma: None,
            degree: 3,
            offset: 0.0,
            class_weight: ClassWeight::default(),
            tolerance: 1e-3,
            max_iterations: 10_000_000,
        }
    }
}

impl Parameters for Svm {
    const KIND: &'static str = "svm";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for Svm {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact> {
        let (inputs, labels) = (data.train.frame.inputs()?, &data.train.labels);
        let (space, weights) = (self.space(&inputs)?, self.class_weight.per_class(data)?);
        let has_rows: Vec<bool> = weights.iter().map(|&weight| weight > 0.0).collect();
        let mut random = task.random("inner folds");
        let (mut pairs, mut converged) = (Vec::new(), true);
        for classes in fitted::class_pairs(&has_rows) {
            let mut rows = Vec::new();
            let mut limits = Vec::new();
            for (class, sign) in classes.into_iter().zip([-1.0, 1.0]) {
                rows.extend(shuffled_rows(labels, class, &mut random));
                limits.resize(rows.len(), sign * self.c * weights[class]);
            }
            let points = space.points(&inputs, rows.len(), |point| rows[point]);
            let mut pair = self.fit_pair(classes, space.kernel(), &points, &limits, &mut converged)?;
            pair.support.iter_mut().for_each(|point| *point = rows[*point]);
            pairs.push(pair);
        }
        let unconverged =
            "the solver stopped before it converged: scale the columns, lower `c` or raise `max_iterations`";
        let flat = pairs.iter().filter(|pair| pair.sigmoid.slope == 0.0).map(|pair| {
            let [first, second] = pair.classes.map(|class| &data.classes[class]);
            format!("inner folds could not tell `{first}` from `{second}`, so all rows get the same odds between them")
        });
        Ok(fitted::artifact(data, space, &pairs)?.with_notes((!converged).then(|| unconverged.into())).with_notes(flat))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        Ok(Arc::new(Fitted::restore(artifact)?))
    }
}

impl Svm {
    fn space(&self, inputs: &[&[f64]]) -> Result<Space> {
        let mut centres: Vec<f64> = inputs.iter().map(|input| mean(input)).collect();
        let overall = mean(&centres);
        let squares =
            |input: &&[f64]| sum_pairs(input, input, |value, _| (value - overall).powi(2)) / input.len() as f64;
        let spread: f64 = inputs.iter().map(squares).sum();
        ensure!(spread.is_finite(), crate::TOO_LARGE);
        let gamma = self.gamma.unwrap_or(if spread.is_normal() { spread.recip() } else { 1.0 });
        Ok(match self.kernel {
            Shape::Rbf => Space { gamma, power: None, centres },
            // The intercept makes up for centring here, but not in a higher power.
            Shape::Linear => Space { gamma: 1.0, power: Some((0.0, 1)), centres },
            Shape::Polynomial => {
                centres.fill(0.0);
                Space { gamma, power: Some((self.offset, self.degree)), centres }
            }
        })
    }

    /// The points are ordered by class and then at random, so taking every fifth gives stratified folds.
    fn fit_pair(
        &self,
        classes: [usize; 2],
        kernel: Kernel,
        points: &Points,
        limits: &[f64],
        converged: &mut bool,
    ) -> Result<Pair> {
        let mut dual = Dual::new(kernel, points, limits);
        *converged &= dual.solve(self.tolerance, self.max_iterations)?;
        let mut decisions = vec![0.0; limits.len()];
        for fold in 0..INNER_FOLDS {
            let held_out: Vec<usize> = (fold..limits.len()).step_by(INNER_FOLDS).collect();
            // The problem is convex, so starting from the full solution leaves no trace of the rows that are held out.
            let mut inner = dual.without(&held_out);
            *converged &= inner.solve(self.tolerance, self.max_iterations)?;
            let intercept = inner.intercept();
            held_out.iter().for_each(|&row| decisions[row] = limits[row].signum() - inner.residuals[row] + intercept);
        }
        let coefficients = dual.rows.iter().map(|row| row.coefficient).enumerate();
        let (support, coefficients) = coefficients.filter(|(_, coefficient)| *coefficient != 0.0).unzip();
        Ok(Pair {
            classes,
            support,
            coefficients,
            intercept: dual.intercept(),
            sigmoid: Sigmoid::fit(&decisions, limits),
        })
    }
}

fn shuffled_rows(labels: &[u32], class: usize, random: &mut Random) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..labels.len()).filter(|&row| labels[row] as usize == class).collect();
    rows.shuffle(random);
    rows
}
