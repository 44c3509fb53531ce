//! Estimates of the second derivatives among one class's parameters, for dividing gradients by.

use foldwise_api::cholesky::{factorise, solve};

use super::objective::Objective;
use crate::additive::BLOCK;
use crate::sums::{add_scaled, dot, vectorised};

/// Curvature is kept within groups of this many parameters, so that its cost grows only linearly with a wide table.
pub const GROUP: usize = 256;
/// Across groups it is measured in this many directions.
const DIRECTIONS: usize = 32;

pub enum Curvature {
    /// It undoes the columns' scales, for the price of a gradient.
    Diagonal(Vec<f64>),
    /// Each group's Cholesky factor, which also undoes the correlations within it.
    Groups(Vec<Vec<f64>>, Option<Across>),
}

/// The true curvature along some directions: the limited-memory preconditioner of Gratton, Sartenaer and Tshimanga (2011).
pub struct Across {
    directions: Vec<Vec<f64>>,
    /// Of the gradient, along each.
    changes: Vec<Vec<f64>>,
    /// Of the products of the two.
    factor: Vec<f64>,
}

impl Curvature {
    pub fn diagonal(objective: &Objective, spreads: &[f64]) -> Self {
        Self::Diagonal(objective.diagonal(spreads).into_iter().map(|it| it + f64::MIN_POSITIVE).collect())
    }

    pub fn thorough(objective: &Objective, spreads: &[f64]) -> Self {
        let starts = (0..objective.width()).step_by(GROUP);
        let groups = starts.map(|first| factor_of_group(objective, spreads, first)).collect();
        Self::Groups(groups, (objective.width() > GROUP).then(|| Across::measure(objective, spreads)))
    }

    pub fn is_finite(&self) -> bool {
        match self {
            Self::Diagonal(diagonal) => diagonal.iter().all(|value| value.is_finite()),
            Self::Groups(groups, _) => groups.iter().flatten().all(|value| value.is_finite()),
        }
    }

    pub fn divide(&self, vector: &mut [f64]) {
        match self {
            Self::Diagonal(diagonal) => vector.iter_mut().zip(diagonal).for_each(|(value, by)| *value /= by),
            Self::Groups(groups, across) => {
                let within = |vector: &mut [f64]| {
                    groups.iter().zip(vector.chunks_mut(GROUP)).for_each(|(factor, part)| solve(factor, part));
                };
                match across {
                    Some(across) => across.divide(vector, within),
                    None => within(vector),
                }
            }
        }
    }
}

impl Across {
    /// Rows are the directions, since a few dozen of them span what the columns have in common.
    fn measure(objective: &Objective, spreads: &[f64]) -> Self {
        let (diagonal, count) = (objective.diagonal(spreads), DIRECTIONS.min(spreads.len()));
        let direction = |place: usize| {
            let row = place * spreads.len() / count;
            let centred = objective.inputs.iter().zip(&objective.means).map(|(input, mean)| input[row] - mean);
            [0.0].into_iter().chain(centred.zip(&diagonal[1..]).map(|(value, by)| value / by)).collect()
        };
        let directions: Vec<Vec<f64>> = (0..count).map(direction).collect();
        let changes: Vec<_> = directions.iter().map(|direction| objective.change_along(direction, spreads)).collect();
        let mut factor =
            Vec::from_iter(directions.iter().flat_map(|left| changes.iter().map(|right| dot(left, right))));
        // Two of the rows may be copies.
        factor.iter_mut().step_by(count + 1).for_each(|own| *own *= 1.0 + 1e-8);
        factorise(&mut factor);
        Self { directions, changes, factor }
    }

    fn divide(&self, vector: &mut [f64], within: impl Fn(&mut [f64])) {
        let shares = |of: &[Vec<f64>], vector: &[f64]| {
            let mut shares = Vec::from_iter(of.iter().map(|it| dot(it, vector)));
            solve(&self.factor, &mut shares);
            shares
        };
        let along = shares(&self.directions, vector);
        self.changes.iter().zip(&along).for_each(|(change, share)| add_scaled(vector, -share, change));
        within(vector);
        for ((direction, along), again) in self.directions.iter().zip(along).zip(shares(&self.changes, vector)) {
            add_scaled(vector, along - again, direction);
        }
    }
}

fn factor_of_group(objective: &Objective, spreads: &[f64], first: usize) -> Vec<f64> {
    let size = GROUP.min(objective.width() - first);
    let (mut matrix, mut scaled) = (vec![0.0; size * size], vec![[0.0; BLOCK]; size]);
    matrix.iter_mut().step_by(size + 1).skip(usize::from(first == 0)).for_each(|it| *it = objective.penalty);
    vectorised(
        #[inline(always)]
        || {
            let mut roots = [0.0; BLOCK];
            for rows in objective.blocks() {
                roots.iter_mut().zip(&spreads[rows.clone()]).for_each(|(root, spread)| *root = spread.sqrt());
                for (scaled, parameter) in scaled.iter_mut().zip(first..) {
                    let Some(input) = parameter.checked_sub(1) else {
                        *scaled = roots;
                        continue;
                    };
                    let (values, mean) = (&objective.inputs[input][rows.clone()], objective.means[input]);
                    for ((scaled, root), value) in scaled.iter_mut().zip(&roots).zip(values) {
                        *scaled = root * (value - mean);
                    }
                }
                add_products(&scaled, rows.len(), &mut matrix);
            }
        },
    );
    factorise(&mut matrix);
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
