//! What the tests on rows are given.

/// Rows that are not independent of each other, such as one patient's visits. A row alone is a group too.
#[derive(Clone, Debug)]
pub struct Groups {
    /// By row, numbered from 0.
    pub of_row: Vec<u32>,
    /// By group.
    pub sizes: Vec<u32>,
}

impl Groups {
    /// From a number per row that is equal within a group.
    pub fn new(numbers: &[u32]) -> Self {
        let mut order: Vec<u32> = (0..numbers.len() as u32).collect();
        order.sort_by_key(|&row| numbers[row as usize]);
        let (mut of_row, mut sizes) = (vec![0; numbers.len()], Vec::new());
        for rows in order.chunk_by(|&a, &b| numbers[a as usize] == numbers[b as usize]) {
            rows.iter().for_each(|&row| of_row[row as usize] = sizes.len() as u32);
            sizes.push(rows.len() as u32);
        }
        Self { of_row, sizes }
    }

    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    pub fn are_single_rows(&self) -> bool {
        self.sizes.len() == self.of_row.len()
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
