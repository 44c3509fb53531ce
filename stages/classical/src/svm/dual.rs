//! The dual problem for two classes, solved a few hundred rows at a time.
//!
//! Each round takes the rows that most violate the optimality conditions, improves their coefficients by sequential
//! minimal optimisation, and then passes the changes on to all rows in one sweep. The sweep is bound by arithmetic
//! rather than by memory, so no kernel values are kept between rounds and memory is linear in the rows.

use anyhow::{Result, ensure};

use super::kernel::{Kernel, Points};
use super::working_set::{SIZE, WorkingSet};

/// A round ends once it has cut the gap by this factor: beyond that, other rows have more to give.
const ROUND_GAIN: f64 = 0.05;

/// One row's part in the problem. Its coefficient has the sign of its class.
#[derive(Clone, Copy, Default)]
pub struct Bounded {
    pub coefficient: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Bounded {
    pub fn can_rise(&self) -> bool {
        self.coefficient < self.highest
    }

    pub fn can_fall(&self) -> bool {
        self.coefficient > self.lowest
    }
}

/// The coefficients always sum to 0.
#[derive(Clone)]
pub struct Dual<'a> {
    kernel: Kernel,
    points: &'a Points,
    pub rows: Vec<Bounded>,
    /// Each row's target (1 or -1), less its decision value without the intercept.
    pub residuals: Vec<f64>,
}

impl<'a> Dual<'a> {
    /// `limits` has each row's cost, with the sign of its class.
    pub fn new(kernel: Kernel, points: &'a Points, limits: &[f64]) -> Self {
        let row = |limit: &f64| Bounded { coefficient: 0.0, lowest: limit.min(0.0), highest: limit.max(0.0) };
        let residuals = limits.iter().map(|limit| limit.signum()).collect();
        Self { kernel, points, rows: limits.iter().map(row).collect(), residuals }
    }

    /// Returns whether the gap fell below `tolerance` within `most_steps`.
    pub fn solve(&mut self, tolerance: f64, most_steps: usize) -> Result<bool> {
        let (mut working, mut steps, mut moved) = (WorkingSet::new(self.kernel), 0, Vec::new());
        loop {
            ensure!(self.residuals.iter().all(|residual| residual.is_finite()), crate::TOO_LARGE);
            let (floor, ceiling) = self.intercept_bounds();
            if floor - ceiling < tolerance || steps >= most_steps {
                return Ok(floor - ceiling < tolerance);
            }
            let chosen = self.choose(moved, floor, ceiling);
            working.load(self.points, &chosen, &self.rows, &self.residuals)?;
            steps += working.improve((ROUND_GAIN * (floor - ceiling)).max(0.5 * tolerance));
            moved = self.set(chosen.iter().copied().zip(working.coefficients().iter().copied()));
            if moved.is_empty() {
                return Ok(false);
            }
        }
    }

    /// The same problem without some rows, from which it is a short way to the solution. Their residuals are kept up.
    pub fn without(&self, held_out: &[usize]) -> Self {
        let mut rows = self.rows.clone();
        let mut excess: f64 = -held_out.iter().map(|&row| std::mem::take(&mut rows[row]).coefficient).sum::<f64>();
        // The class that now outweighs the other gives up the coefficients that are nearest to not being needed.
        let side = excess.signum();
        let mut heavier: Vec<usize> = (0..rows.len()).filter(|&row| rows[row].coefficient * side > 0.0).collect();
        heavier.sort_by(|&a, &b| (side * self.residuals[a]).total_cmp(&(side * self.residuals[b])));
        for row in heavier {
            let given_up = side * rows[row].coefficient.abs().min(excess.abs());
            rows[row].coefficient -= given_up;
            excess -= given_up;
        }
        let mut reduced = self.clone();
        reduced.set(rows.iter().map(|row| row.coefficient).enumerate());
        Self { rows, ..reduced }
    }

    pub fn intercept(&self) -> f64 {
        let free = self.rows.iter().zip(&self.residuals).filter(|(row, _)| row.can_rise() && row.can_fall());
        let (count, sum) = free.fold((0.0, 0.0), |(count, sum), (_, residual)| (count + 1.0, sum + residual));
        match self.intercept_bounds() {
            _ if count > 0.0 => sum / count,
            // With one class, or none, there is no bound on that side.
            (floor, ceiling) => match (floor.is_finite(), ceiling.is_finite()) {
                (true, true) => floor.midpoint(ceiling),
                _ => 0.0f64.max(floor).min(ceiling),
            },
        }
    }

    /// At the optimum, the intercept lies between these. Until then the floor is above the ceiling, by the gap.
    fn intercept_bounds(&self) -> (f64, f64) {
        let (mut floor, mut ceiling) = (f64::NEG_INFINITY, f64::INFINITY);
        for (row, &residual) in self.rows.iter().zip(&self.residuals) {
            floor = if row.can_rise() & (residual > floor) { residual } else { floor };
            ceiling = if row.can_fall() & (residual < ceiling) { residual } else { ceiling };
        }
        (floor, ceiling)
    }

    /// The worst violators on both sides, and those of the rows that just moved which are still between their bounds.
    /// Without the latter, successive rounds would undo each other.
    fn choose(&self, mut chosen: Vec<usize>, floor: f64, ceiling: f64) -> Vec<usize> {
        chosen.retain(|&row| self.rows[row].can_rise() && self.rows[row].can_fall());
        chosen.truncate(SIZE / 2);
        let mut taken = vec![false; self.rows.len()];
        chosen.iter().for_each(|&row| taken[row] = true);
        let each_side = (SIZE - chosen.len()) / 2;
        for rising in [true, false] {
            let mut violators: Vec<(f64, usize)> = Vec::new();
            for (place, (row, &residual)) in self.rows.iter().zip(&self.residuals).enumerate() {
                let (can_move, by) =
                    if rising { (row.can_rise(), residual - ceiling) } else { (row.can_fall(), floor - residual) };
                if can_move & (by > 0.0) & !taken[place] {
                    violators.push((by, place));
                }
            }
            if violators.len() > each_side {
                violators.select_nth_unstable_by(each_side, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                violators.truncate(each_side);
                // The order that selection leaves is the standard library's to change.
                violators.sort_unstable_by_key(|violator| violator.1);
            }
            violators.iter().for_each(|violator| taken[violator.1] = true);
            chosen.extend(violators.iter().map(|violator| violator.1));
        }
        chosen
    }

    /// Gives rows new coefficients, and returns those whose coefficient changed.
    fn set(&mut self, coefficients: impl Iterator<Item = (usize, f64)>) -> Vec<usize> {
        let fall = |(row, new): (usize, f64)| (row, std::mem::replace(&mut self.rows[row].coefficient, new) - new);
        let (moved, falls): (Vec<usize>, Vec<f64>) = coefficients.map(fall).filter(|(_, fall)| *fall != 0.0).unzip();
        self.kernel.add_sums(self.points, &self.points.listed(moved.iter().copied()), &falls, &mut self.residuals);
        moved
    }
}
