//! Estimates of the second derivatives among one class's parameters, for dividing gradients by.

use foldwise_api::cholesky::{factorise, solve};

use super::objective::Objective;
use crate::additive::BLOCK;
use crate::sums::{add_scaled, dot, vectorised};

/// Along this many directions, a wide table's curvature is measured exactly.
const DIRECTIONS: usize = 32;

pub enum Curvature {
    /// It undoes the columns' scales, for the price of a gradient.
    Diagonal(Vec<f64>),
    /// It also undoes what many columns have in common.
    Sketch(Sketch),
    /// The Cholesky factor of all second derivatives.
    Whole(Vec<f64>),
}

/// The limited-memory preconditioner of Gratton, Sartenaer and Tshimanga (2011).
pub struct Sketch {
    directions: Vec<Vec<f64>>,
    /// Of the gradient, along each.
    changes: Vec<Vec<f64>>,
    /// Of the products of the two.
    factor: Vec<f64>,
    /// What the directions leave of the diagonal.
    rest: Vec<f64>,
}

impl Curvature {
    pub fn diagonal(objective: &Objective, spreads: &[f64]) -> Self {
        Self::Diagonal(objective.diagonal(spreads))
    }

    pub fn sketch(objective: &Objective, spreads: &[f64]) -> Self {
        Self::Sketch(Sketch::measure(objective, spreads))
    }

    pub fn whole(objective: &Objective, spreads: &[f64]) -> Self {
        let mut matrix = second_derivatives(objective, spreads);
        factorise(&mut matrix);
        Self::Whole(matrix)
    }

    pub fn is_finite(&self) -> bool {
        let (Self::Diagonal(values) | Self::Sketch(Sketch { factor: values, .. }) | Self::Whole(values)) = self;
        values.iter().all(|value| value.is_finite())
    }

    pub fn divide(&self, vector: &mut [f64]) {
        match self {
            Self::Diagonal(diagonal) => divide_each(vector, diagonal),
            Self::Sketch(sketch) => sketch.divide(vector),
            Self::Whole(factor) => solve(factor, vector),
        }
    }
}

fn divide_each(vector: &mut [f64], diagonal: &[f64]) {
    vector.iter_mut().zip(diagonal).for_each(|(value, by)| *value /= by.max(f64::MIN_POSITIVE));
}

impl Sketch {
    /// Rows are the directions, since a few dozen of them span what the columns have in common.
    fn measure(objective: &Objective, spreads: &[f64]) -> Self {
        let (diagonal, count) = (objective.diagonal(spreads), DIRECTIONS.min(spreads.len()));
        let direction = |place: usize| {
            let row = place * spreads.len() / count;
            let centred = objective.inputs.iter().zip(&objective.means).map(|(input, mean)| input[row] - mean);
            let mut direction = Vec::from_iter([0.0].into_iter().chain(centred));
            divide_each(&mut direction, &diagonal);
            direction
        };
        let directions: Vec<Vec<f64>> = (0..count).map(direction).collect();
        let changes: Vec<_> = directions.iter().map(|direction| objective.change_along(direction, spreads)).collect();
        let mut factor =
            Vec::from_iter(directions.iter().flat_map(|left| changes.iter().map(|right| dot(left, right))));
        // Two of the rows may be copies.
        factor.iter_mut().step_by(count + 1).for_each(|own| *own *= 1.0 + 1e-8);
        factorise(&mut factor);
        let rest = |(parameter, &whole): (usize, &f64)| {
            let own = Vec::from_iter(changes.iter().map(|change| change[parameter]));
            let mut solved = own.clone();
            solve(&factor, &mut solved);
            (whole - dot(&own, &solved)).max(1e-3 * whole).max(objective.penalty.min(whole))
        };
        let rest = diagonal.iter().enumerate().map(rest).collect();
        Self { directions, changes, factor, rest }
    }

    fn divide(&self, vector: &mut [f64]) {
        let shares = |of: &[Vec<f64>], vector: &[f64]| {
            let mut shares = Vec::from_iter(of.iter().map(|it| dot(it, vector)));
            solve(&self.factor, &mut shares);
            shares
        };
        let along = shares(&self.directions, vector);
        self.changes.iter().zip(&along).for_each(|(change, share)| add_scaled(vector, -share, change));
        divide_each(vector, &self.rest);
        for ((direction, along), again) in self.directions.iter().zip(along).zip(shares(&self.changes, vector)) {
            add_scaled(vector, along - again, direction);
        }
    }
}

fn second_derivatives(objective: &Objective, spreads: &[f64]) -> Vec<f64> {
    let size = objective.width();
    let (mut matrix, mut scaled) = (vec![0.0; size * size], vec![[0.0; BLOCK]; size]);
    matrix.iter_mut().step_by(size + 1).skip(1).for_each(|it| *it = objective.penalty);
    vectorised(
        #[inline(always)]
        || {
            for rows in objective.blocks() {
                let (roots, others) = scaled.split_first_mut().expect("there is an intercept");
                roots.iter_mut().zip(&spreads[rows.clone()]).for_each(|(root, spread)| *root = spread.sqrt());
                for ((scaled, input), mean) in others.iter_mut().zip(&objective.inputs).zip(&objective.means) {
                    for ((scaled, root), value) in scaled.iter_mut().zip(&*roots).zip(&input[rows.clone()]) {
                        *scaled = root * (value - mean);
                    }
                }
                add_products(&scaled, rows.len(), &mut matrix);
            }
        },
    );
    matrix
}

/// Adds the dot product of each pair of columns, over their first `rows` values, to a square matrix.
#[allow(unsafe_code)]
fn add_products(columns: &[[f64; BLOCK]], rows: usize, matrix: &mut [f64]) {
    let size = columns.len();
    assert!(rows <= BLOCK && matrix.len() == size * size);
    let (values, stride) = (columns.as_flattened().as_ptr(), BLOCK as isize);
    // SAFETY: gemm has only a pointer interface. By the assertion, the strides stay within both slices.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            size, size, rows,
            matrix.as_mut_ptr(), size as isize, 1, true,
            values, 1, stride,
            values, stride, 1,
            1.0, 1.0, false, false, false, gemm::Parallelism::None,
        );
    }
}
