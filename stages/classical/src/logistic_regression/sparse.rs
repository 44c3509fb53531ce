//! An input that is mostly zeros, as a rare level's indicator is.

use crate::additive::BLOCK;

/// Below one value in this many, visiting the values is quicker than sweeping the rows.
const RARITY: usize = 16;

pub struct Sparse {
    /// Each value that is not zero, after its row's place in its block.
    values: Vec<(usize, f64)>,
    /// Where each block's values start, and where the last ends.
    starts: Vec<usize>,
}

impl Sparse {
    pub fn of(input: &[f64]) -> Option<Self> {
        let mut sparse = Self { values: Vec::new(), starts: vec![0] };
        for (done, block) in input.chunks(BLOCK).enumerate() {
            // A dense input is given up early, before it has taken memory.
            let more = block.iter().filter(|&&value| value != 0.0).count();
            if (sparse.values.len() + more) * RARITY > input.len().min((done + 4) * BLOCK) {
                return None;
            }
            sparse.values.extend(block.iter().copied().enumerate().filter(|&(_, value)| value != 0.0).take(more));
            sparse.starts.push(sparse.values.len());
        }
        Some(sparse)
    }

    /// The values of the block that begins at this row.
    #[inline(always)]
    pub fn block(&self, row: usize) -> &[(usize, f64)] {
        &self.values[self.starts[row / BLOCK]..self.starts[row / BLOCK + 1]]
    }
}
