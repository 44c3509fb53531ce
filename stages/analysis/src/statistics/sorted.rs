//! What the tests on rows are given.

/// Rows that are not independent of each other, such as one patient's visits. A row alone is a group too.
#[derive(Clone, Debug)]
pub struct Groups {
    /// By row, numbered from 0. Meaningless for a row that was never tested.
    pub of_row: Vec<u32>,
    /// By group, its tested rows.
    pub sizes: Vec<u32>,
    are_single_rows: bool,
}

impl Groups {
    /// From a number per row that is equal within a group.
    pub fn new(numbers: &[u32]) -> Self {
        Self::among(numbers, (0..numbers.len() as u32).collect())
    }

    /// Of these rows only, which may repeat. A split by time tests none of the earliest.
    pub fn among(numbers: &[u32], mut tested: Vec<u32>) -> Self {
        tested.sort_by_key(|&row| (numbers[row as usize], row));
        tested.dedup();
        let (mut of_row, mut sizes) = (vec![0; numbers.len()], Vec::new());
        for rows in tested.chunk_by(|&a, &b| numbers[a as usize] == numbers[b as usize]) {
            rows.iter().for_each(|&row| of_row[row as usize] = sizes.len() as u32);
            sizes.push(rows.len() as u32);
        }
        Self { of_row, are_single_rows: sizes.len() == tested.len(), sizes }
    }

    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    pub fn are_single_rows(&self) -> bool {
        self.are_single_rows
    }
}

/// One row's probability of one class.
#[derive(Clone, Copy, Debug)]
pub struct Scored {
    pub probability: f64,
    pub group: u32,
    pub is_positive: bool,
}

/// Ascending, as [`super::Area`] and [`super::hosmer_lemeshow`] need their rows.
pub fn sort_by_probability(rows: &mut [Scored]) {
    // The shift drops the sign of a negative zero.
    rows.sort_unstable_by_key(|row| row.probability.to_bits() << 1);
}

pub(super) fn ties(rows: &[Scored]) -> impl Iterator<Item = &[Scored]> {
    rows.chunk_by(|a, b| a.probability == b.probability)
}
