//! Linear systems whose matrix is symmetric and positive definite, stored by rows.

use crate::sums::{add_scaled, dot, vectorised};

/// Replaces the lower triangle by its Cholesky factor. The upper triangle is not read.
pub fn factorise(matrix: &mut [f64]) {
    let size = matrix.len().isqrt();
    vectorised(
        #[inline(always)]
        || {
            for row in 0..size {
                let (above, rest) = matrix.split_at_mut(row * size);
                for (column, earlier) in above.chunks_exact(size).enumerate() {
                    rest[column] = (rest[column] - dot(&rest[..column], &earlier[..column])) / earlier[column];
                }
                // Collinear columns of large values can round a pivot to nothing.
                let floor = 1e-12 * (rest[row] + 1e-12);
                rest[row] = (rest[row] - dot(&rest[..row], &rest[..row])).max(floor).sqrt();
            }
        },
    );
}

/// Divides `vector` by the matrix whose Cholesky factor is given.
pub fn solve(factor: &[f64], vector: &mut [f64]) {
    let rows = factor.chunks_exact(vector.len()).enumerate();
    for (row, values) in rows.clone() {
        vector[row] = (vector[row] - dot(&values[..row], &vector[..row])) / values[row];
    }
    for (row, values) in rows.rev() {
        vector[row] /= values[row];
        let solved = vector[row];
        add_scaled(&mut vector[..row], -solved, values);
    }
}
