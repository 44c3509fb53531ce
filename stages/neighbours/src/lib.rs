//! Exact nearest neighbours by Euclidean distance, in memory that grows with the rows and not with their square.
//!
//! A k-d tree prunes where the columns are few, and degrades to a blocked scan where they are many. Both work in
//! single precision and only rule points out: every distance that is reported or compared is summed in double
//! precision in column order, so answers are the same on every CPU.

mod search;
mod tree;

use foldwise_api::Matrix;

use crate::search::{BATCH, Search};
use crate::tree::Tree;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Neighbour {
    /// A place among the indexed rows.
    pub row: u32,
    pub squared_distance: f64,
}

/// Rows that can be searched. Their values must be finite.
pub struct Index {
    tree: Tree,
    rows: usize,
}

impl Index {
    pub fn new(rows: &Matrix<f64>) -> Self {
        Self { tree: Tree::new(rows), rows: rows.rows }
    }

    /// For each query its `k` nearest rows, or all rows if they are fewer: nearest first, then lowest row first.
    ///
    /// # Panics
    /// If the queries have another width than the indexed rows.
    pub fn nearest(&self, queries: &Matrix<f64>, k: usize) -> Matrix<Neighbour> {
        assert_eq!(queries.columns, self.tree.columns, "the queries have another width than the index");
        let k = k.min(self.rows);
        let mut values = vec![Neighbour::default(); queries.rows * k];
        if k > 0 {
            // Queries from one part of the tree visit the same leaves, so they travel together.
            let mut order: Vec<(usize, usize)> =
                (0..queries.rows).map(|query| (self.tree.home(queries.row(query)), query)).collect();
            order.sort_unstable();
            let mut search = Search::new(&self.tree, queries, k);
            for batch in order.chunks(BATCH) {
                search.run(batch, &mut values);
            }
        }
        Matrix { rows: queries.rows, columns: k, values }
    }

    /// [`Self::nearest`] for some of the indexed rows, each leaving out itself but not its copies. `rows` is what the
    /// index was made from.
    pub fn nearest_others(&self, rows: &Matrix<f64>, queries: &[u32], k: usize) -> Matrix<Neighbour> {
        let k = k.min(self.rows.saturating_sub(1));
        let found = self.nearest(&take(rows, queries), k + 1);
        let others = |(place, &query): (usize, &u32)| {
            found.row(place).iter().filter(move |neighbour| neighbour.row != query).take(k).copied()
        };
        Matrix { rows: queries.len(), columns: k, values: queries.iter().enumerate().flat_map(others).collect() }
    }
}

/// Some of a matrix's rows.
pub fn take(matrix: &Matrix<f64>, rows: &[u32]) -> Matrix<f64> {
    let mut values = Vec::with_capacity(rows.len() * matrix.columns);
    rows.iter().for_each(|&row| values.extend_from_slice(matrix.row(row as usize)));
    Matrix { rows: rows.len(), columns: matrix.columns, values }
}

/// The distance by which neighbours are ranked.
#[inline]
pub fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).fold(0.0, |sum, (left, right)| sum + (left - right) * (left - right))
}
