//! DeLong's test of two areas under the ROC curve.

use foldwise_api::sums::sum_pairs;

use super::sorted::{Groups, Scored, ties};
use crate::paired::{NOISE, PairedT};

/// An AUROC, with how much each group of rows moves it.
///
/// The squared moves add up to the variance that resampling whole groups gives, to first order (after Obuchowski,
/// 1997). Where each group is one row, that is exactly DeLong's variance.
#[derive(Clone, Debug)]
pub struct Area {
    pub value: f64,
    influence: Vec<f64>,
    freedom: f64,
}

impl Area {
    /// From each repeat's sorted rows. A row's placements are averaged over repeats, so it counts once.
    ///
    /// None unless each class has rows in at least two groups.
    pub fn new(repeats: &[Vec<Scored>], groups: &Groups) -> Option<Self> {
        let mut influence = vec![0.0; groups.count()];
        let mut value = 0.0;
        for rows in repeats {
            value += add_influence(rows, groups, &mut influence, 1.0 / repeats.len() as f64)? / repeats.len() as f64;
        }
        let freedom = if groups.are_single_rows() { f64::INFINITY } else { groups.count() as f64 - 1.0 };
        Some(Self { value: value.min(1.0), influence, freedom })
    }

    /// This area minus the other. None if they differ and yet no row moves the difference.
    pub fn minus(&self, other: &Self) -> Option<PairedT> {
        let error = sum_pairs(&self.influence, &other.influence, |a, b| (a - b) * (a - b)).sqrt();
        PairedT::new(self.value - other.value, if error < NOISE { 0.0 } else { error }, self.freedom)
    }
}

/// Returns the area. Arrays of two are indexed by whether a row is positive.
fn add_influence(rows: &[Scored], groups: &Groups, influence: &mut [f64], weight: f64) -> Option<f64> {
    let (mut totals, mut half_wins) = ([0u64; 2], 0u64);
    for tied in ties(rows) {
        let counts = class_counts(tied);
        half_wins += counts[1] * (2 * totals[0] + counts[0]);
        totals = [totals[0] + counts[0], totals[1] + counts[1]];
    }
    let groups = if groups.are_single_rows() { totals.map(|rows| rows as f64) } else { groups_by_class(rows, groups) };
    if groups[0] < 2.0 || groups[1] < 2.0 {
        return None;
    }
    let area = half_wins as f64 / (2 * totals[0] * totals[1]) as f64;
    let scale = [0, 1].map(|class| weight * (groups[class] / (groups[class] - 1.0)).sqrt() / totals[class] as f64);
    let per_half_row = totals.map(|total| 0.5 / total as f64);
    let mut below = [0u64; 2];
    for tied in ties(rows) {
        let counts = class_counts(tied);
        let beaten = |class: usize| (2 * below[class] + counts[class]) as f64 * per_half_row[class];
        let moves = [(1.0 - beaten(1) - area) * scale[0], (beaten(0) - area) * scale[1]];
        tied.iter().for_each(|row| influence[row.group as usize] += moves[usize::from(row.is_positive)]);
        below = [below[0] + counts[0], below[1] + counts[1]];
    }
    Some(area)
}

fn class_counts(rows: &[Scored]) -> [u64; 2] {
    let positives = rows.iter().filter(|row| row.is_positive).count() as u64;
    [rows.len() as u64 - positives, positives]
}

fn groups_by_class(rows: &[Scored], groups: &Groups) -> [f64; 2] {
    let mut seen = vec![[false; 2]; groups.count()];
    rows.iter().for_each(|row| seen[row.group as usize][usize::from(row.is_positive)] = true);
    [0, 1].map(|class| seen.iter().filter(|seen| seen[class]).count() as f64)
}
