//! McNemar's exact test of two models' errors.

use super::CRITICAL_Z;
use super::sign_flips::sign_flip_p;
use super::sorted::Groups;

/// Which rows a model classifies correctly.
#[derive(Clone, Debug)]
pub struct Hits {
    /// A bit per row of each repeat.
    bits: Vec<u64>,
    /// Over all repeats. Empty where each bit is a group of its own.
    by_group: Vec<i32>,
    rows: usize,
    repeats: usize,
}

impl Hits {
    /// From each test row's place in the table and whether it was right, repeat after repeat.
    pub fn new(rows: impl IntoIterator<Item = (u32, bool)>, repeats: usize, groups: &Groups) -> Self {
        let counted_groups = if repeats == 1 && groups.are_single_rows() { 0 } else { groups.count() };
        let mut hits = Self { bits: Vec::new(), by_group: vec![0; counted_groups], rows: 0, repeats };
        for (row, is_right) in rows {
            hits.bits.resize(hits.rows / 64 + 1, 0);
            hits.bits[hits.rows / 64] |= u64::from(is_right) << (hits.rows % 64);
            if counted_groups > 0 {
                hits.by_group[groups.of_row[row as usize] as usize] += i32::from(is_right);
            }
            hits.rows += 1;
        }
        hits
    }

    fn rows_right_beyond(&self, other: &Self) -> u64 {
        self.bits.iter().zip(&other.bits).map(|(own, other)| u64::from((own & !other).count_ones())).sum()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct McNemar {
    /// The rows that only the first model gets right, as a mean over repeats.
    pub wins: f64,
    /// Those that only the second does.
    pub losses: f64,
    pub p: f64,
    /// The first accuracy minus the second, with Bonett and Price's interval.
    pub difference: f64,
    pub low: f64,
    pub high: f64,
}

/// Swaps the two models' answers for whole groups at a time, across all repeats. With one repeat and no groups that is
/// the exact binomial test.
pub fn mcnemar(first: &Hits, second: &Hits, groups: &Groups) -> McNemar {
    let (wins, losses) = (first.rows_right_beyond(second), second.rows_right_beyond(first));
    let lead = wins as i64 - losses as i64;
    // Each group's lead, tallied by size, and summed with the group's rows as its weight.
    let (mut tally, mut weighted_lead) = (vec![0, wins + losses], lead);
    let mut squared_sizes = first.rows as u64;
    if !first.by_group.is_empty() {
        (tally[1], weighted_lead, squared_sizes) = (0, 0, 0);
        for ((first, second), &size) in first.by_group.iter().zip(&second.by_group).zip(&groups.sizes) {
            let gap = first.abs_diff(*second) as usize;
            if gap >= tally.len() {
                tally.resize(gap + 1, 0);
            }
            tally[gap] += 1;
            weighted_lead += i64::from(first - second) * i64::from(size);
            squared_sizes += u64::from(size).pow(2);
        }
    }

    // The interval adds one win and one loss, so that it has a width when the models agree.
    let repeats = first.repeats as f64;
    let rows = first.rows as f64 / repeats;
    let centre = lead as f64 / repeats / (rows + 2.0);
    let squares: f64 =
        tally.iter().enumerate().map(|(gap, &count)| (gap as f64 / repeats).powi(2) * count as f64).sum();
    let variance =
        squares + 2.0 - 2.0 * centre * weighted_lead as f64 / repeats + centre * centre * (squared_sizes + 2) as f64;
    let margin = CRITICAL_Z * variance.sqrt() / (rows + 2.0);
    McNemar {
        wins: wins as f64 / repeats,
        losses: losses as f64 / repeats,
        p: sign_flip_p(&tally, lead),
        difference: lead as f64 / first.rows as f64,
        low: (centre - margin).max(-1.0),
        high: (centre + margin).min(1.0),
    }
}
