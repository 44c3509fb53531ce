//! Tries one random cut of an input, as extremely randomised trees do.
//!
//! Rows are numbered class by class and stay in that order, so a class's weight on one side of a cut is a plain count.
//! The first input that a node draws from a panel has all of that panel's cuts counted.

use std::ops::Range;

use foldwise_api::Random;
use rand::Rng;

use super::criterion::{Criterion, NEARLY, Sample};
use super::panels::{Cuts, LANES, Panels, Place};
use super::{Offer, Splitter};
use crate::sums::vectorised;
use crate::trees::model::Rule;
use crate::trees::rows::{partition, partition_by_place};

pub struct RandomSplitter<'a, C: Criterion> {
    criterion: C,
    panels: &'a Panels,
    /// By input.
    places: &'a [Place],
    /// By row, ascending.
    labels: &'a [u32],
    /// By class: the row after its last, and a row's weight.
    ends: Vec<u32>,
    class_weights: &'a [f64],
    rows: Vec<u32>,
    spare: Vec<u32>,
    node: Range<usize>,
    /// How many nodes have been opened.
    visit: u64,
    /// For each class in the node: its places there, and one row of it.
    runs: Vec<Range<usize>>,
    samples: Vec<Sample>,
    total: C::Tally,
    right: C::Tally,
    ceiling: f64,
    /// The score and the input.
    best: (f64, usize),
    /// For each panel of numbers, then for each word of flags: the visit that its cuts are for, and those.
    cuts: Vec<(u64, Cuts)>,
}

impl<'a, C: Criterion> RandomSplitter<'a, C> {
    pub fn new(criterion: C, panels: &'a Panels, places: &'a [Place], labels: &'a [u32], weights: &'a [f64]) -> Self {
        Self {
            panels,
            places,
            labels,
            ends: (0..weights.len() as u32).map(|class| labels.partition_point(|&it| it <= class) as u32).collect(),
            class_weights: weights,
            rows: Vec::new(),
            spare: vec![0; labels.len()],
            node: 0..0,
            visit: 0,
            runs: Vec::new(),
            samples: Vec::new(),
            total: criterion.empty(),
            right: criterion.empty(),
            criterion,
            ceiling: 0.0,
            best: (f64::MIN, 0),
            cuts: vec![Default::default(); panels.numbers.len() + panels.flags.words.len()],
        }
    }

    /// Puts every row back in the root.
    pub fn restart(&mut self) {
        self.rows.clear();
        self.rows.extend(0..self.labels.len() as u32);
    }

    /// Brings one of [`Self::cuts`] up to date.
    #[inline(never)]
    fn count(&mut self, index: usize, seed: u32) {
        let (panels, rows, runs) = (self.panels, &self.rows[self.node.clone()], &self.runs[..]);
        let (visit, cuts) = &mut self.cuts[index];
        *visit = self.visit;
        vectorised(
            #[inline(always)]
            || match index.checked_sub(panels.numbers.len()) {
                Some(word) => panels.cut_flags(word, rows, runs, cuts),
                None => panels.cut_numbers(index, rows, runs, seed, cuts),
            },
        );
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
        self.samples.clear();
        self.total.as_mut().fill(0.0);
        (self.node, self.visit, self.best, self.ceiling) = (node, self.visit + 1, (f64::MIN, 0), 0.0);
        let mut start = 0;
        while let Some(class) = rows.get(start).map(label) {
            let (rest, end) = (&rows[start..], self.ends[class as usize]);
            let length = if class == last { rest.len() } else { rest.partition_point(|&row| row < end) };
            let one = Sample { weight: self.class_weights[class as usize], target: class.into() };
            let all = Sample { weight: one.weight * length as f64, ..one };
            C::add(self.total.as_mut(), all);
            self.ceiling += C::ceiling(all);
            self.runs.push(start..start + length);
            self.samples.push(one);
            start += length;
        }
        true
    }

    #[inline(always)]
    fn consider(&mut self, input: usize, min_samples_leaf: usize, random: &mut Random) -> Offer {
        let (index, lane) = match self.places[input] {
            Place::Number(number) => (number.panel, number.lane),
            Place::Flag(flag) => (self.panels.numbers.len() + flag.word, flag.bit as usize),
        };
        if self.cuts[index].0 != self.visit {
            self.count(index, random.next_u32());
        }
        let (right, mut rows) = (self.right.as_mut(), 0);
        right.fill(0.0);
        for (counts, &one) in self.cuts[index].1.right.iter().zip(&self.samples) {
            C::add(right, Sample { weight: one.weight * f64::from(counts[lane]), ..one });
            rows += counts[lane] as usize;
        }
        match rows.min(self.node.len() - rows) {
            0 => return Offer::Constant,
            fewer if fewer < min_samples_leaf => return Offer::Considered,
            _ => {}
        }
        let score = self.criterion.score(right, self.total.as_ref());
        self.best = std::hint::select_unpredictable(score > self.best.0, (score, input), self.best);
        if score >= self.ceiling * NEARLY { Offer::Perfect } else { Offer::Considered }
    }

    fn split(&mut self) -> Option<(usize, Rule, usize)> {
        let input = (self.best.0 > f64::MIN).then_some(self.best.1)?;
        let (rows, spare) = (&mut self.rows[self.node.clone()], &mut self.spare);
        let (threshold, left) = match self.places[input] {
            Place::Flag(flag) => (flag.threshold, partition(rows, spare, self.panels.flags.is_low(flag))),
            Place::Number(number) => {
                let (cuts, lane) = (&self.cuts[number.panel].1, number.lane % LANES);
                let goes_right = &cuts.goes_right[..rows.len()];
                let left = partition_by_place(rows, spare, |place, _| goes_right[place][lane] == 0);
                (number.threshold(cuts.limits[lane]), left)
            }
        };
        Some((input, Rule::AtMost { threshold, missing_left: 2 * left > rows.len() }, left))
    }
}
