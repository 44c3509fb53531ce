//! Newton's method for the few parameters of a calibration.

use std::ops::RangeInclusive;

use foldwise_api::cholesky;

const MOST_STEPS: usize = 100;
const MOST_HALVINGS: usize = 60;
/// A step that promises less than this share of the loss is the last. The error left is about as small.
const TOLERANCE: f64 = 1e-10;

/// A convex loss at one point.
pub struct Expansion {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// Row by row. Only the lower triangle is read.
    pub hessian: Vec<f64>,
}

/// The minimum of a convex loss whose first parameter stays within `bounds`. It is never worse than `point`.
pub fn minimise(mut point: Vec<f64>, bounds: RangeInclusive<f64>, expand: impl Fn(&[f64]) -> Expansion) -> Vec<f64> {
    let mut here = expand(&point);
    for _ in 0..MOST_STEPS {
        let room = |step: f64| (point[0] + step).clamp(*bounds.start(), *bounds.end()) - point[0];
        let mut step = here.step(false);
        if room(step[0]) == 0.0 {
            step = here.step(true);
        }
        let moved = |length: f64| {
            let mut moved: Vec<f64> = point.iter().zip(&step).map(|(value, step)| value + length * step).collect();
            moved[0] = moved[0].clamp(*bounds.start(), *bounds.end());
            moved
        };
        let promise = -here.gradient.iter().zip(&step).map(|(slope, step)| slope * step).sum::<f64>();
        if promise <= TOLERANCE * here.loss {
            return moved(1.0);
        }
        // A hair too long, so that a step that reaches a bound ends exactly on it.
        let longest = if step[0] == 0.0 { 1.0 } else { (room(step[0]) / step[0] * (1.0 + 1e-12)).min(1.0) };
        let lengths = std::iter::successors(Some(longest), |length| Some(length / 2.0)).take(MOST_HALVINGS);
        let mut trials = lengths.map(moved).map(|trial| (expand(&trial), trial));
        let Some(better) = trials.find(|(there, _)| there.loss < here.loss) else { break };
        (here, point) = better;
    }
    point
}

impl Expansion {
    pub fn zero(parameters: usize) -> Self {
        Self { loss: 0.0, gradient: vec![0.0; parameters], hessian: vec![0.0; parameters * parameters] }
    }

    /// The move to the minimum of the quadratic that matches the loss here.
    pub fn step(&self, hold_first: bool) -> Vec<f64> {
        let size = self.gradient.len();
        let mut step: Vec<f64> = self.gradient.iter().map(|slope| -slope).collect();
        let mut matrix = self.hessian.clone();
        if hold_first {
            step[0] = 0.0;
            matrix.iter_mut().step_by(size).for_each(|entry| *entry = 0.0);
        }
        // Saturated probabilities leave the loss without curvature.
        matrix.iter_mut().step_by(size + 1).for_each(|entry| *entry += 1e-12 * (1.0 + *entry));
        cholesky::factorise(&mut matrix);
        cholesky::solve(&matrix, &mut step);
        step
    }
}
