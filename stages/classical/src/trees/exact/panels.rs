//! Inputs side by side, so that one pass over a node's rows tries a random cut on many of them at once.

use std::ops::Range;

use super::flags::{Flag, Flags, PER_WORD};
use crate::trees::inputs::between;
use crate::trees::lanes::lanes;
use crate::trees::rows::uniform;

/// A row's numbers in one panel fill a cache line, and the widest register.
pub const LANES: usize = 16;
/// What an input's largest distance from its origin is stored as. It leaves room below for the smallest.
const FULL_SCALE: f64 = 1e30;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Line(pub [f32; LANES]);

#[derive(Default)]
pub struct Panels {
    /// By panel and row.
    pub numbers: Vec<Vec<Line>>,
    pub flags: Flags,
    count: usize,
}

#[derive(Clone, Copy)]
pub enum Place {
    Flag(Flag),
    Number(Number),
}

/// An input that is stored as its scaled distance from `origin`, which keeps the digits of values far from 0.
#[derive(Clone, Copy)]
pub struct Number {
    pub panel: usize,
    pub lane: usize,
    origin: f64,
    reach: f64,
}

impl Number {
    /// The largest value that is stored as `limit` or less.
    pub fn threshold(&self, limit: f32) -> f64 {
        self.origin + between(limit.into(), limit.next_up().into()) / FULL_SCALE * self.reach
    }
}

impl Panels {
    /// `values` has no NaN, and `order` gives each row here its place in `values`.
    pub fn add(&mut self, values: &[f64], order: &[u32]) -> Place {
        let values: Vec<f64> = order.iter().map(|&row| values[row as usize]).collect();
        if let Some(flag) = self.flags.add(&values) {
            return Place::Flag(flag);
        }
        let widen = |(low, high): (f64, f64), &value: &f64| (value.min(low), value.max(high));
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), widen);
        let origin = 0.0_f64.clamp(low, high);
        let reach = (high - origin).max(origin - low).min(f64::MAX);
        let (panel, lane) = (self.count / LANES, self.count % LANES);
        self.count += 1;
        self.numbers.resize_with(panel + 1, || vec![Line::default(); values.len()]);
        for (line, value) in self.numbers[panel].iter_mut().zip(values) {
            line.0[lane] = (((value - origin) / reach).clamp(-1.0, 1.0) * FULL_SCALE) as f32;
        }
        Place::Number(Number { panel, lane, origin, reach })
    }

    /// Draws a limit for each of a panel's inputs, between its least and greatest number in `rows`, and cuts there.
    #[inline(always)]
    pub fn cut_numbers(&self, panel: usize, rows: &[u32], runs: &[Range<usize>], seed: u32, cuts: &mut Cuts) {
        let lines = &self.numbers[panel][..];
        let (mut low, mut high) = ([f32::MAX; LANES], [f32::MIN; LANES]);
        // Backwards, so that the second pass starts with lines that are still in cache.
        for &row in rows.iter().rev() {
            let line = &lines[row as usize].0;
            for lane in 0..LANES {
                low[lane] = if line[lane] < low[lane] { line[lane] } else { low[lane] };
                high[lane] = if line[lane] > high[lane] { line[lane] } else { high[lane] };
            }
        }
        let mut limits = [0.0; LANES];
        for lane in 0..LANES {
            let limit = low[lane] + (high[lane] - low[lane]) * uniform(seed, lane as u32);
            limits[lane] = if limit < high[lane] { limit } else { low[lane] };
        }
        cuts.limits = limits;
        cuts.right.clear();
        if cuts.goes_right.len() < rows.len() {
            cuts.goes_right.resize(rows.len(), [0; LANES]);
        }
        for run in runs {
            let mut over = [0; LANES];
            for (&row, goes_right) in rows[run.clone()].iter().zip(&mut cuts.goes_right[run.clone()]) {
                let line = lines[row as usize].0;
                let is_over: [u32; LANES] = lanes(|lane| u32::from(line[lane] > limits[lane]));
                over = lanes(|lane| over[lane] + is_over[lane]);
                *goes_right = lanes(|lane| is_over[lane] as u8);
            }
            cuts.right.push(pulp::cast([over, [0_u32; LANES]]));
        }
    }

    #[inline(always)]
    pub fn cut_flags(&self, word: usize, rows: &[u32], runs: &[Range<usize>], cuts: &mut Cuts) {
        let words = &self.flags.words[word][..];
        cuts.right.clear();
        for run in runs {
            let mut set = [0; PER_WORD];
            for &row in &rows[run.clone()] {
                let word = words[row as usize];
                set = lanes(|bit| set[bit] + u32::from(word & 1 << bit != 0));
            }
            cuts.right.push(set);
        }
    }
}

/// One node's cuts of a panel's numbers, or of a word's flags.
#[derive(Clone, Default)]
pub struct Cuts {
    /// By run of the rows, then by lane or bit: how many rows go right.
    pub right: Vec<[u32; PER_WORD]>,
    /// Of numbers only: the largest that goes left and, by place in the node, who goes right. Reading that back is
    /// quicker than fetching the rows' lines again.
    pub limits: [f32; LANES],
    pub goes_right: Vec<[u8; LANES]>,
}
