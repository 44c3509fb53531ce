//! Tries one random cut of an input, as extremely randomised trees do.
//!
//! Rows are numbered class by class and stay in that order, so a class's weight on one side of a cut is a plain count.

use std::ops::Range;

use foldwise_api::Random;
use rand::RngExt;

use super::criterion::{Criterion, NEARLY, Sample};
use super::{Offer, Splitter};
use crate::sums::vectorised;
use crate::trees::inputs::between;
use crate::trees::model::Rule;
use crate::trees::rows::partition;

/// An input in few bytes, since gathering its values is most of the work.
pub enum Spread {
    /// At most two values: 1 marks the higher.
    Flags { flags: Vec<u8>, low: f64, high: f64 },
    /// The [`ordered`] single-precision distance from `origin`, which keeps the digits of values that are far from 0.
    Numbers { numbers: Vec<i32>, origin: f64 },
}

/// Turns the bits of a float into an integer of the same order, and back.
#[inline(always)]
fn ordered(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

fn to_number(distance: f64) -> i32 {
    ordered(((distance as f32).clamp(f32::MIN, f32::MAX) + 0.0).to_bits() as i32)
}

fn to_distance(number: i32) -> f64 {
    f32::from_bits(ordered(number) as u32).into()
}

impl Spread {
    /// `values` has no NaN, and `order` lists the rows class by class.
    pub fn new(values: &[f64], order: &[u32]) -> Self {
        let widen = |(low, high): (f64, f64), &value: &f64| (value.min(low), value.max(high));
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), widen);
        let in_order = order.iter().map(|&row| values[row as usize]);
        if values.iter().all(|&value| (value == low) | (value == high)) {
            return Self::Flags { flags: in_order.map(|value| u8::from(value != low)).collect(), low, high };
        }
        let origin = 0.0_f64.clamp(low, high);
        Self::Numbers { numbers: in_order.map(|value| to_number(value - origin)).collect(), origin }
    }
}

pub struct RandomSplitter<'a, C: Criterion> {
    criterion: C,
    columns: &'a [Spread],
    /// By row, ascending.
    labels: &'a [u32],
    class_weights: &'a [f64],
    rows: Vec<u32>,
    node: Range<usize>,
    /// For each class in the node, its places there and one row of it.
    runs: Vec<(Range<usize>, Sample)>,
    total: C::Tally,
    left: C::Tally,
    ceiling: f64,
    best: Option<Cut>,
    gathered: Vec<i32>,
    spare: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Cut {
    score: f64,
    input: usize,
    /// The largest number or flag that goes left.
    limit: i32,
}

impl<'a, C: Criterion> RandomSplitter<'a, C> {
    pub fn new(criterion: C, columns: &'a [Spread], labels: &'a [u32], class_weights: &'a [f64]) -> Self {
        Self {
            columns,
            labels,
            class_weights,
            rows: Vec::new(),
            node: 0..0,
            runs: Vec::new(),
            total: criterion.empty(),
            left: criterion.empty(),
            criterion,
            ceiling: 0.0,
            best: None,
            gathered: vec![0; labels.len()],
            spare: vec![0; labels.len()],
        }
    }

    /// Puts every row back in the root.
    pub fn restart(&mut self) {
        self.rows.clear();
        self.rows.extend(0..self.labels.len() as u32);
    }

    #[inline(always)]
    fn search(&mut self, input: usize, least: usize, random: &mut Random) -> Offer {
        let (rows, left) = (&self.rows[self.node.clone()], self.left.as_mut());
        left.fill(0.0);
        let mut left_rows = 0;
        let mut add = |count: u32, sample: &Sample| {
            C::add(left, Sample { weight: sample.weight * f64::from(count), ..*sample });
            left_rows += count as usize;
        };
        let limit = match &self.columns[input] {
            Spread::Flags { flags, .. } => {
                for (run, sample) in &self.runs {
                    let high: u32 = rows[run.clone()].iter().map(|&row| u32::from(flags[row as usize])).sum();
                    add(run.len() as u32 - high, sample);
                }
                0
            }
            Spread::Numbers { numbers, .. } => {
                let (numbers, gathered) = (&numbers[..], &mut self.gathered[..rows.len()]);
                let (mut low, mut high) = (i32::MAX, i32::MIN);
                for (slot, &row) in gathered.iter_mut().zip(rows) {
                    *slot = numbers[row as usize];
                    (low, high) = (low.min(*slot), high.max(*slot));
                }
                if low == high {
                    return Offer::Constant;
                }
                let drawn = to_distance(low) + (to_distance(high) - to_distance(low)) * random.random::<f64>();
                let limit = to_number(drawn).min(high - 1).max(low);
                for (run, sample) in &self.runs {
                    add(gathered[run.clone()].iter().map(|&number| u32::from(number <= limit)).sum(), sample);
                }
                limit
            }
        };
        if left_rows == 0 || left_rows == rows.len() {
            return Offer::Constant;
        }
        if left_rows.min(rows.len() - left_rows) < least {
            return Offer::Considered;
        }
        let score = self.criterion.score(left, self.total.as_ref());
        if self.best.is_none_or(|best| score > best.score) {
            self.best = Some(Cut { score, input, limit });
        }
        if score >= self.ceiling * NEARLY { Offer::Perfect } else { Offer::Considered }
    }
}

impl<C: Criterion> Splitter for RandomSplitter<'_, C> {
    fn rows(&self) -> &[u32] {
        &self.rows
    }

    fn open(&mut self, node: Range<usize>) -> bool {
        let rows = &self.rows[node.clone()];
        let label = |row: &u32| self.labels[*row as usize];
        let last = label(&rows[rows.len() - 1]);
        if label(&rows[0]) == last {
            return false;
        }
        self.runs.clear();
        self.total.as_mut().fill(0.0);
        (self.node, self.best, self.ceiling) = (node, None, 0.0);
        let mut start = 0;
        while let Some(class) = rows.get(start).map(label) {
            let rest = &rows[start..];
            let length = if class == last { rest.len() } else { rest.partition_point(|row| label(row) == class) };
            let one = Sample { weight: self.class_weights[class as usize], target: class.into() };
            let all = Sample { weight: one.weight * length as f64, ..one };
            C::add(self.total.as_mut(), all);
            self.ceiling += C::ceiling(all);
            self.runs.push((start..start + length, one));
            start += length;
        }
        true
    }

    fn consider(&mut self, input: usize, min_samples_leaf: usize, random: &mut Random) -> Offer {
        vectorised(
            #[inline(always)]
            || self.search(input, min_samples_leaf, random),
        )
    }

    fn split(&mut self) -> Option<(usize, Rule, usize)> {
        let Cut { input, limit, .. } = self.best?;
        let (rows, spare) = (&mut self.rows[self.node.clone()], &mut self.spare);
        let (threshold, left) = match &self.columns[input] {
            Spread::Flags { flags, low, high } => {
                let flags = &flags[..];
                (between(*low, *high), partition(rows, spare, |row| flags[row] == 0))
            }
            Spread::Numbers { numbers, origin } => {
                let (numbers, distance) = (&numbers[..], between(to_distance(limit), to_distance(limit + 1)));
                (origin + distance, partition(rows, spare, |row| numbers[row] <= limit))
            }
        };
        Some((input, Rule::AtMost { threshold, missing_left: 2 * left > rows.len() }, left))
    }
}
