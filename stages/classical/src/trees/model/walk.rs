//! Takes rows from each tree's root to a leaf.

use std::borrow::Cow;
use std::ops::Range;

use foldwise_api::Matrix;

use super::linked::{LEAF, Linked, Tree};

/// Rows that take a tree together. Their steps are independent, so the CPU overlaps them.
const BLOCK: usize = 256;

/// Some rows of the inputs, with a row-major copy in single precision.
///
/// Rounding keeps order, so the copy settles every comparison but those that it finds equal or missing.
pub struct Walkers<'a> {
    exact: Vec<&'a [f64]>,
    rounded: Vec<f32>,
}

impl<'a> Walkers<'a> {
    pub fn new(columns: &'a [Cow<[f64]>], rows: Range<usize>) -> Self {
        let exact: Vec<&[f64]> = columns.iter().map(|column| &column[rows.clone()]).collect();
        Self { rounded: Matrix::of_columns(&exact, |value| value as f32).values, exact }
    }

    /// How many rows stay in the second-level cache while the trees pass over them.
    pub fn rows_in_cache(inputs: usize) -> usize {
        ((1 << 17) / inputs.max(1)).next_multiple_of(BLOCK).max(BLOCK)
    }

    /// Adds every tree's values to `sums`, which is row-major. Each row is summed in the trees' order.
    pub fn add(&self, linked: &Linked, sums: &mut [f64], classes: usize) {
        // The trees of a batch stay in cache while every block of rows takes them.
        const SPLITS_IN_A_BATCH: usize = 1 << 11;
        let batch_of = |tree: &Tree| tree.splits.start / SPLITS_IN_A_BATCH;
        let mut links = [0; BLOCK];
        for batch in linked.trees.chunk_by(|one, next| batch_of(one) == batch_of(next)) {
            for (block, sums) in sums.chunks_mut(BLOCK * classes).enumerate() {
                for tree in batch {
                    self.descend(linked, tree.root, block * BLOCK, sums.len() / classes, &mut links);
                    let rows = sums.chunks_exact_mut(classes).zip(&links);
                    if tree.classes.len() == 1 {
                        rows.for_each(|(row, &leaf)| row[tree.classes.start] += linked.values(tree, leaf)[0]);
                        continue;
                    }
                    for (row, &leaf) in rows {
                        row.iter_mut().zip(linked.values(tree, leaf)).for_each(|(sum, value)| *sum += value);
                    }
                }
            }
        }
    }

    /// Leaves in `links` the leaf of each of `rows` rows from `first` on. All take one step at a time.
    #[inline(never)]
    fn descend(&self, linked: &Linked, root: u32, first: usize, rows: usize, links: &mut [u32; BLOCK]) {
        let (width, splits) = (self.exact.len(), &linked.splits[..]);
        let rounded = &self.rounded[first * width..];
        links.fill(root);
        let mut active: [u8; BLOCK] = std::array::from_fn(|row| row as u8);
        let mut count = if root < LEAF { rows } else { 0 };
        while count > 0 {
            let mut kept = 0;
            for place in 0..count {
                let row = usize::from(active[place % BLOCK]);
                let split = &splits[links[row] as usize];
                let value = rounded[row * width + split.input as usize];
                let mut goes_right = value > split.rounded;
                if !(goes_right | (value < split.rounded)) {
                    goes_right = !linked.goes_left(links[row], self.exact[split.input as usize][first + row]);
                }
                let link = split.children[usize::from(goes_right)];
                (links[row], active[kept % BLOCK]) = (link, row as u8);
                kept += usize::from(link < LEAF);
            }
            count = kept;
        }
    }
}
