//! One input, cut into bins of about equal numbers of rows.

use crate::sums::vectorised;
use crate::trees::inputs::{TrainingColumn, between, of_sort_key, sort_key};

/// Edges come from about this many rows at most.
const SAMPLE: usize = 200_000;

pub struct Binned {
    /// Each row's bin. Missing values have the last.
    pub codes: Vec<u8>,
    /// A value is in the first bin whose edge it does not exceed, or in the one after the last edge.
    pub edges: Vec<f64>,
    pub bins: usize,
    pub has_missing: bool,
    /// If so, the bins are its groups.
    pub is_categorical: bool,
}

impl Binned {
    /// `max_bins` is at most 255, and does not count the bin for missing values.
    pub fn new(column: TrainingColumn, max_bins: usize, least_rows: usize) -> Self {
        let values = &column.values[..];
        if let Some(bins) = column.groups {
            let codes = values.iter().map(|&group| group as u8).collect();
            return Self { codes, edges: Vec::new(), bins, has_missing: false, is_categorical: true };
        }
        vectorised(
            #[inline(always)]
            || {
                let edges = edges(&counted_values(values), max_bins, least_rows);
                let has_missing = values.iter().fold(false, |seen, value| seen | value.is_nan());
                let bins = edges.len() + 1 + usize::from(has_missing);
                Self { codes: codes(values, &edges), edges, bins, has_missing, is_categorical: false }
            },
        )
    }

    /// How many sums a histogram keeps for it: one per cut, or one per group.
    ///
    /// The cuts are each edge with missing values to the right and, if there are any, then the cut that leaves them
    /// alone on the right, then each edge with them to the left.
    pub fn sums(&self) -> usize {
        match (self.is_categorical, self.has_missing) {
            (true, _) => self.bins,
            (false, true) => 2 * self.edges.len() + 1,
            (false, false) => self.edges.len(),
        }
    }
}

/// The distinct values in ascending order, each with its number of rows.
#[inline(always)]
fn counted_values(values: &[f64]) -> Vec<(f64, usize)> {
    let count = |wanted: f64| values.iter().filter(|&&value| value == wanted).count();
    let other = values.iter().copied().find(|&value| value != values[0]).unwrap_or(f64::NAN);
    let mut two = [(values[0], count(values[0])), (other, count(other))];
    if two[0].1 + two[1].1 == values.len() {
        two.sort_by(|one, other| one.0.total_cmp(&other.0));
        return two.into_iter().filter(|&(_, rows)| rows > 0).collect();
    }
    // One row from each stretch, at an irregular place so that rows in a repeating order are sampled fairly.
    let stretches = values.chunks(values.len().div_ceil(SAMPLE)).zip(0_u32..);
    let place = |turn: u32, length: usize| (u64::from(turn.wrapping_mul(0x9e37_79b9)) * length as u64) >> 32;
    let sample = stretches.map(|(stretch, turn)| stretch[place(turn, stretch.len()) as usize]);
    let mut keys: Vec<u64> = sample.filter(|value| !value.is_nan()).map(sort_key).collect();
    keys.sort_unstable();
    keys.chunk_by(u64::eq).map(|run| (of_sort_key(run[0]), run.len())).collect()
}

/// A value with more than a bin's share of the rows gets its own bin, and the other values share the other bins.
fn edges(counted: &[(f64, usize)], max_bins: usize, least_rows: usize) -> Vec<f64> {
    let rows: usize = counted.iter().map(|&(_, rows)| rows).sum();
    let is_heavy = |count: usize| counted.len() <= max_bins || count * max_bins > rows;
    let light = counted.iter().map(|&(_, rows)| rows).filter(|&rows| !is_heavy(rows));
    let (mut light_rows, mut heavy_values) = (light.clone().sum::<usize>(), counted.len() - light.count());
    let (mut edges, mut filled) = (Vec::new(), 0);
    for pair in counted.windows(2) {
        let ((value, count), (next, next_count)) = (pair[0], pair[1]);
        filled += count;
        if is_heavy(count) {
            heavy_values -= 1;
        } else {
            light_rows -= count;
        }
        let later_bins = max_bins - 1 - edges.len();
        let is_full = filled * later_bins.saturating_sub(heavy_values) >= light_rows;
        if later_bins > 0 && filled >= least_rows && (is_full || is_heavy(count) || is_heavy(next_count)) {
            edges.push(between(value, next));
            filled = 0;
        }
    }
    edges
}

#[inline(always)]
fn codes(values: &[f64], edges: &[f64]) -> Vec<u8> {
    let (missing, mut codes) = (edges.len() as u8 + 1, vec![0; values.len()]);
    if let &[edge] = edges {
        let code = |value: f64| if value.is_nan() { missing } else { u8::from(value > edge) };
        codes.iter_mut().zip(values).for_each(|(slot, &value)| *slot = code(value));
        return codes;
    }
    let mut padded = [f64::INFINITY; 256];
    padded[..edges.len()].copy_from_slice(edges);
    // Many binary searches advance together, since each step of one waits for the last.
    const TOGETHER: usize = 64;
    for (codes, values) in codes.chunks_mut(TOGETHER).zip(values.chunks(TOGETHER)) {
        for step in (0..u8::BITS - (edges.len() as u8).leading_zeros()).rev().map(|bit| 1_u8 << bit) {
            for (code, &value) in codes.iter_mut().zip(values) {
                *code |= step * u8::from(value > padded[usize::from(*code | (step - 1))]);
            }
        }
        codes.iter_mut().zip(values).for_each(|(code, value)| *code = if value.is_nan() { missing } else { *code });
    }
    codes
}
