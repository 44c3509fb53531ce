//! Sequential minimal optimisation on a few rows, with second-order selection (Fan, Chen and Lin, 2005).

use anyhow::{Result, ensure};

use super::dual::Bounded;
use super::kernel::{Kernel, LANES, Points};
use crate::sums::vectorised;

/// The most rows. Their kernel matrix fits the second-level cache.
pub const SIZE: usize = 512;
/// A round stops here at the latest, so that rows outside it get their turn.
const MOST_STEPS: usize = 20 * SIZE;
/// Stands in for the curvature between two equal points.
const LEAST_CURVATURE: f64 = 1e-12;

const _: () = assert!(SIZE.is_power_of_two() && SIZE.is_multiple_of(LANES));

/// Unused places have bounds of 0, so they never move.
pub struct WorkingSet {
    kernel: Kernel,
    points: Points,
    coefficients: [f64; SIZE],
    lowest: [f64; SIZE],
    highest: [f64; SIZE],
    residuals: [f64; SIZE],
    diagonal: [f64; SIZE],
    /// Rows of the kernel matrix in the order in which they were first needed, and where each is.
    matrix: Vec<[f32; SIZE]>,
    places: [Option<usize>; SIZE],
}

impl WorkingSet {
    pub fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            points: Points::new(0, 1, |_, _| 0.0),
            coefficients: [0.0; SIZE],
            lowest: [0.0; SIZE],
            highest: [0.0; SIZE],
            residuals: [0.0; SIZE],
            diagonal: [0.0; SIZE],
            matrix: Vec::new(),
            places: [None; SIZE],
        }
    }

    pub fn load(&mut self, points: &Points, chosen: &[usize], rows: &[Bounded], residuals: &[f64]) -> Result<()> {
        let mut matrix = std::mem::take(&mut self.matrix);
        matrix.clear();
        *self = Self { points: points.take(chosen), matrix, ..Self::new(self.kernel) };
        for (place, &row) in chosen.iter().enumerate() {
            Bounded {
                coefficient: self.coefficients[place],
                lowest: self.lowest[place],
                highest: self.highest[place],
            } = rows[row];
            self.residuals[place] = residuals[row];
            self.diagonal[place] = self.kernel.of_itself(&self.points, place).into();
        }
        ensure!(self.diagonal.iter().all(|value| value.is_finite()), crate::TOO_LARGE);
        Ok(())
    }

    pub fn coefficients(&self) -> &[f64] {
        &self.coefficients
    }

    /// Moves pairs of coefficients until the gap is below `target`. Returns the number of steps.
    pub fn improve(&mut self, target: f64) -> usize {
        vectorised(
            #[inline(always)]
            || {
                let mut steps = 0;
                while steps < MOST_STEPS && self.step(target) {
                    steps += 1;
                }
                steps
            },
        )
    }

    #[inline(always)]
    fn step(&mut self, target: f64) -> bool {
        let (mut rising, mut falling) = (i64::MIN, i64::MIN);
        for place in 0..SIZE {
            let (coefficient, residual) = (self.coefficients[place], self.residuals[place]);
            rising = rising.max(rank(coefficient < self.highest[place], residual, place));
            falling = falling.max(rank(coefficient > self.lowest[place], -residual, place));
        }
        let (Some(up), Some(lowest)) = (place_of(rising), place_of(falling)) else { return false };
        let top = self.residuals[up];
        if top - self.residuals[lowest] < target {
            return false;
        }

        let up_row = self.row(up);
        let curvature = |place: usize| {
            let curvature = self.diagonal[up] + self.diagonal[place] - 2.0 * f64::from(self.matrix[up_row][place]);
            if curvature > LEAST_CURVATURE { curvature } else { LEAST_CURVATURE }
        };
        let mut best = i64::MIN;
        for place in 0..SIZE {
            let slope = top - self.residuals[place];
            let helps = (self.coefficients[place] > self.lowest[place]) & (slope > 0.0);
            best = best.max(rank(helps, slope * slope / curvature(place), place));
        }
        let Some(down) = place_of(best) else { return false };

        let (above, below) = (self.highest[up] - self.coefficients[up], self.coefficients[down] - self.lowest[down]);
        let length = ((top - self.residuals[down]) / curvature(down)).min(above).min(below);
        // A coefficient that reaches its bound must equal it, whatever the rounding.
        self.coefficients[up] = if length == above { self.highest[up] } else { self.coefficients[up] + length };
        self.coefficients[down] = if length == below { self.lowest[down] } else { self.coefficients[down] - length };
        let down_row = self.row(down);
        for ((residual, &up), &down) in self.residuals.iter_mut().zip(&self.matrix[up_row]).zip(&self.matrix[down_row])
        {
            *residual -= length * (f64::from(up) - f64::from(down));
        }
        true
    }

    /// The place in `matrix` of a point's row.
    fn row(&mut self, point: usize) -> usize {
        *self.places[point].get_or_insert_with(|| {
            let row = self.matrix.push_mut([0.0; SIZE]);
            self.kernel.write_row(&self.points, &self.points.listed([point]), row);
            self.matrix.len() - 1
        })
    }
}

/// An integer that sorts as `value` does and has `place` in its lowest bits, so that a vectorised maximum finds both.
#[inline(always)]
fn rank(eligible: bool, value: f64, place: usize) -> i64 {
    let bits = value.to_bits() as i64;
    let ordered = bits ^ ((bits >> 63) & i64::MAX);
    if eligible { (ordered & -(SIZE as i64)) | place as i64 } else { i64::MIN }
}

#[inline(always)]
fn place_of(rank: i64) -> Option<usize> {
    (rank != i64::MIN).then_some(rank as usize % SIZE)
}
