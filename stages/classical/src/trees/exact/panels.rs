//! Inputs side by side, so that one pass over a node's rows tries a random cut on many of them at once.

use std::array::from_fn;
use std::ops::Range;

use super::flags::{Flag, Flags, PER_WORD};
use crate::trees::inputs::between;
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

    /// Draws a limit for each of a panel's inputs, between its least and greatest number in `rows`. For each run of the
    /// rows, `counts` gets how many are over the limits.
    #[inline(always)]
    pub fn cut_numbers(
        &self,
        panel: usize,
        rows: &[u32],
        runs: &[Range<usize>],
        seed: u32,
        counts: &mut Counts,
    ) -> Line {
        let lines = &self.numbers[panel][..];
        let (mut low, mut high) = ([f32::MAX; LANES], [f32::MIN; LANES]);
        for &row in rows {
            let line = &lines[row as usize].0;
            for lane in 0..LANES {
                low[lane] = if line[lane] < low[lane] { line[lane] } else { low[lane] };
                high[lane] = if line[lane] > high[lane] { line[lane] } else { high[lane] };
            }
        }
        let mut limits = Line::default();
        for lane in 0..LANES {
            let limit = low[lane] + (high[lane] - low[lane]) * uniform(seed, lane as u32);
            limits.0[lane] = if limit < high[lane] { limit } else { low[lane] };
        }
        counts.clear();
        for run in runs {
            let mut over = [0; LANES];
            for &row in &rows[run.clone()] {
                let line = &lines[row as usize].0;
                over = from_fn(|lane| over[lane] + u32::from(line[lane] > limits.0[lane]));
            }
            counts.push(pulp::cast([over, [0_u32; LANES]]));
        }
        limits
    }

    /// For each run of the rows, `counts` gets how many have each of a word's flags.
    #[inline(always)]
    pub fn cut_flags(&self, word: usize, rows: &[u32], runs: &[Range<usize>], counts: &mut Counts) {
        let words = &self.flags.words[word][..];
        counts.clear();
        for run in runs {
            let mut set = [0; PER_WORD];
            for &row in &rows[run.clone()] {
                let word = words[row as usize];
                set = from_fn(|bit| set[bit] + u32::from(word & 1 << bit != 0));
            }
            counts.push(set);
        }
    }
}

/// By run, then by lane or bit.
pub type Counts = Vec<[u32; PER_WORD]>;
