//! L-BFGS that starts from the true curvature within each class, measured afresh every few steps.
//!
//! The measured curvature makes the steps independent of the columns' scales and correlations. The remembered steps
//! supply what it leaves out, which is the curvature between classes, at the price of a gradient.

use anyhow::{Result, ensure};
use foldwise_api::cholesky::{factorise, solve};

use super::objective::{Curvature, Objective};
use crate::sums::{add_scaled, dot};

/// Stop when a step promises less than this per unit of row weight. Probabilities are then within about 1e-5.
const TOLERANCE: f64 = 1e-12;
/// The share of the promised decrease that a step must deliver (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 1e-4;
const MOST_HALVINGS: i32 = 60;

pub struct Solution {
    pub point: Vec<f64>,
    pub converged: bool,
}

/// A step that was taken, and the change of gradient that it caused.
struct Remembered {
    step: Vec<f64>,
    change: Vec<f64>,
    product: f64,
}

pub fn minimise(objective: &Objective, max_iterations: usize) -> Result<Solution> {
    // Measuring curvature costs about as much as this many gradients.
    let steps_per_measurement = (objective.width() / 16).clamp(4, 16);
    let mut point = vec![0.0; objective.free_classes.len() * objective.width()];
    let mut current = objective.evaluate(&point, true);
    let (mut factors, mut history) = (Vec::new(), Vec::new());
    for iteration in 1..=max_iterations {
        if !current.curvature.is_empty() {
            factors = std::mem::take(&mut current.curvature);
            factors.iter_mut().for_each(|factor| factorise(&mut factor.matrix));
            ensure!(factors.iter().flat_map(|it| &it.matrix).all(|value| value.is_finite()), crate::TOO_LARGE);
        }
        let direction = descent_direction(objective, &current.gradient, &factors, &history);
        let promised = -dot(&direction, &current.gradient);
        if promised <= TOLERANCE * objective.total_weight {
            return Ok(Solution { point, converged: true });
        }

        let measure = iteration % steps_per_measurement == 0;
        let accepted = (0..MOST_HALVINGS).map(|halvings| 0.5f64.powi(halvings)).find_map(|length| {
            let mut trial = point.clone();
            add_scaled(&mut trial, length, &direction);
            let next = objective.evaluate(&trial, measure);
            (next.loss < current.loss - SUFFICIENT_DECREASE * length * promised).then_some((trial, next))
        });
        // The objective is convex, so only rounding can hide a decrease along a descent direction.
        let Some((trial, next)) = accepted else { return Ok(Solution { point, converged: true }) };

        let (step, change) = (difference(&trial, &point), difference(&next.gradient, &current.gradient));
        let product = dot(&step, &change);
        if measure {
            history.clear();
        } else if product > 0.0 {
            history.push(Remembered { step, change, product });
        }
        (point, current) = (trial, next);
    }
    Ok(Solution { point, converged: false })
}

fn difference(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(left, right)| left - right).collect()
}

/// The two-loop recursion (Nocedal and Wright, algorithm 7.4).
fn descent_direction(
    objective: &Objective,
    gradient: &[f64],
    factors: &[Curvature],
    history: &[Remembered],
) -> Vec<f64> {
    let mut direction: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
    let mut shares = Vec::with_capacity(history.len());
    for past in history.iter().rev() {
        let share = dot(&past.step, &direction) / past.product;
        add_scaled(&mut direction, -share, &past.change);
        shares.push(share);
    }
    objective.centre(&mut direction);
    factors.iter().for_each(|factor| solve(&factor.matrix, &mut direction[factor.parameters.clone()]));
    objective.centre(&mut direction);
    for (past, share) in history.iter().zip(shares.iter().rev()) {
        let correction = share - dot(&past.change, &direction) / past.product;
        add_scaled(&mut direction, correction, &past.step);
    }
    direction
}
