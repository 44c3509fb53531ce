//! L-BFGS that starts from the curvature within each class, measured afresh from time to time.
//!
//! The measured curvature makes the steps independent of the columns' scales and correlations. The remembered steps
//! supply what it leaves out, such as the curvature between classes, at the price of a gradient.

use std::collections::VecDeque;

use anyhow::{Result, ensure};

use super::curvature::Curvature;
use super::objective::Objective;
use crate::sums::{add_scaled, dot};

/// Stop when a step promises less than this per unit of row weight. Probabilities are then within about 1e-5.
const TOLERANCE: f64 = 1e-12;
/// The share of the promised decrease that a step must deliver (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 1e-4;
const MOST_HALVINGS: i32 = 60;
const MOST_REMEMBERED: usize = 32;
/// With more parameters to a class, correlations are measured only if this many steps without them were not enough.
const NARROW: usize = 128;
const STEPS_ON_SCALES: usize = 40;
const MOST_DERIVATIVES: usize = 1 << 23;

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

type Measure = fn(&Objective, &[f64]) -> Curvature;

/// What to measure after so many steps, so that measuring takes no longer than stepping has.
fn measurement(objective: &Objective, steps: usize) -> Option<Measure> {
    let width = objective.width();
    if width <= NARROW {
        return steps.is_multiple_of((width / 16).max(4)).then_some(Curvature::whole);
    } else if steps < STEPS_ON_SCALES {
        return matches!(steps, 0 | 4 | 16).then_some(Curvature::diagonal);
    }
    let is_due = steps.is_multiple_of(STEPS_ON_SCALES) && (steps / STEPS_ON_SCALES).is_power_of_two();
    let is_affordable = width <= 6 * steps && width * width * objective.free_classes.len() <= MOST_DERIVATIVES;
    is_due.then_some(if is_affordable { Curvature::whole } else { Curvature::sketch })
}

pub fn minimise(objective: &Objective, max_iterations: usize) -> Result<Solution> {
    let mut point = vec![0.0; objective.free_classes.len() * objective.width()];
    let mut current = objective.evaluate(&point, true);
    let (mut curvature, mut history) = (Vec::new(), VecDeque::new());
    for steps in 0..max_iterations {
        if let Some(measure) = measurement(objective, steps) {
            curvature = current.spreads.drain(..).map(|spreads| measure(objective, &spreads)).collect();
            ensure!(curvature.iter().all(Curvature::is_finite), crate::TOO_LARGE);
            if is_whole(&curvature) {
                history.clear();
            }
        }
        let direction = descent_direction(objective, &current.gradient, &curvature, &history);
        let promised = -dot(&direction, &current.gradient);
        // Rows that can be separated leave so little loss that it, too, must be large beside the promise.
        if promised <= TOLERANCE * objective.total_weight.min(100.0 * current.loss) {
            return Ok(Solution { point, converged: true });
        }

        let measure = measurement(objective, steps + 1).is_some();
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
        if product > 0.0 {
            history.push_back(Remembered { step, change, product });
            history.drain(..history.len().saturating_sub(MOST_REMEMBERED));
        }
        (point, current) = (trial, next);
    }
    Ok(Solution { point, converged: false })
}

fn is_whole(curvature: &[Curvature]) -> bool {
    matches!(curvature.first(), Some(Curvature::Whole(_)))
}

fn difference(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(left, right)| left - right).collect()
}

/// The two-loop recursion (Nocedal and Wright, algorithm 7.4).
fn descent_direction(
    objective: &Objective,
    gradient: &[f64],
    curvature: &[Curvature],
    history: &VecDeque<Remembered>,
) -> Vec<f64> {
    let divided = |mut vector: Vec<f64>| {
        objective.centre(&mut vector);
        curvature.iter().zip(vector.chunks_exact_mut(objective.width())).for_each(|(it, class)| it.divide(class));
        objective.centre(&mut vector);
        vector
    };
    let mut direction: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
    let mut shares = Vec::with_capacity(history.len());
    for past in history.iter().rev() {
        let share = dot(&past.step, &direction) / past.product;
        add_scaled(&mut direction, -share, &past.change);
        shares.push(share);
    }
    let mut direction = divided(direction);
    if let Some(last) = history.back().filter(|_| !is_whole(curvature)) {
        let scale = last.product / dot(&last.change, &divided(last.change.clone()));
        direction.iter_mut().for_each(|value| *value *= scale);
    }
    for (past, share) in history.iter().zip(shares.iter().rev()) {
        let correction = share - dot(&past.change, &direction) / past.product;
        add_scaled(&mut direction, correction, &past.step);
    }
    direction
}
