//! Tries every cut of an input, in one sweep over the node's ordered [`keys`].

mod keys;

use std::hint::select_unpredictable;
use std::ops::Range;

use foldwise_api::Random;

use self::keys::{POOLED, rank};
use super::criterion::{CHUNK, Criterion, NEARLY, Sample};
use super::flags::Flag;
use super::ranks::{Column, Columns, Ranked, with_ranks};
use super::{Offer, Splitter};
use crate::sums::vectorised;
use crate::trees::inputs::between;
use crate::trees::model::{GroupSet, Rule};
use crate::trees::rows::{partition, prefetch};

pub struct BestSplitter<'a, C: Criterion> {
    /// By row. The caller sets these and [`Self::rows`] before each tree.
    pub samples: Vec<Sample>,
    pub rows: Vec<u32>,
    criterion: C,
    columns: &'a Columns,
    node: Range<usize>,
    /// By place in the node, and padded with empty samples.
    own: Vec<Sample>,
    /// By word of flags.
    words: Vec<Words>,
    total: C::Tally,
    left: C::Tally,
    ceiling: f64,
    best: Cut,
    keys: Vec<u64>,
    /// Each pool's tally, and its number of rows.
    pools: Vec<f64>,
    pool_rows: Vec<u32>,
    spare_keys: Vec<u64>,
    spare_rows: Vec<u32>,
}

/// One word of flags for the rows of a node.
#[derive(Clone, Default)]
struct Words {
    /// By place in the node, and padded with zeros. Empty until the node needs them.
    own: Vec<u32>,
    /// The flags that differ among them.
    varying: u32,
}

#[derive(Clone, Copy)]
struct Cut {
    score: f64,
    input: usize,
    /// The ranks on either side of the cut.
    ranks: (u32, u32),
    /// Where the node's missing values go, if it has any.
    missing_left: Option<bool>,
    /// For a categorical input.
    groups: GroupSet,
}

impl Cut {
    const NONE: Self = Self { score: f64::MIN, input: 0, ranks: (0, 0), missing_left: None, groups: GroupSet([0; 8]) };
}

impl<'a, C: Criterion> BestSplitter<'a, C> {
    pub fn new(criterion: C, columns: &'a Columns, samples: Vec<Sample>) -> Self {
        let rows = samples.len();
        Self {
            samples,
            rows: Vec::new(),
            columns,
            node: 0..0,
            own: Vec::with_capacity(rows),
            words: vec![Words::default(); columns.flags.words.len()],
            total: criterion.empty(),
            left: criterion.empty(),
            criterion,
            ceiling: 0.0,
            best: Cut::NONE,
            keys: vec![0; rows + 1],
            pools: Vec::new(),
            pool_rows: Vec::new(),
            spare_keys: vec![0; rows + 1],
            spare_rows: vec![0; rows],
        }
    }

    /// The number of keys to the left of the best cut, if it beats the best so far, whose score it then takes.
    #[inline(always)]
    fn sweep(&mut self, count: usize, least: usize) -> Option<usize> {
        let (keys, own, total) = (&self.keys[..count], &self.own[..], self.total.as_ref());
        // A small tally is local, so that it stays in registers.
        let mut local = C::IS_SMALL.then(|| self.criterion.empty());
        let left = local.as_mut().unwrap_or(&mut self.left).as_mut();
        left.fill(0.0);
        let may_cut = |pair: &[u64], rows: usize| {
            (rank(pair[0]) != rank(pair[1])) & (rows >= least) & (rows + least <= self.node.len())
        };
        let class = |key: u64| own.get(key as u32 as usize).map_or(f64::NAN, |sample| sample.target);
        let (mut squares, mut was_cut) = (C::squares(left, total), false);
        // Scores order as their bits do, and comparing integers keeps the chain from one cut to the next short.
        let (mut rows, mut best) = (0, (self.best.score.to_bits() as i64, 0));
        for (place, pair) in keys.windows(2).enumerate() {
            prefetch(own, keys.get(place + 16).map_or(0, |&key| key as u32 as usize));
            if let Some(&sample) = own.get(pair[0] as u32 as usize) {
                C::shift(&mut squares, sample, left, total);
                C::add(left, sample);
                rows += 1;
            } else {
                let pool = (pair[0] as u32 & !POOLED) as usize;
                let sums = &self.pools[pool * total.len()..][..total.len()];
                left.iter_mut().zip(sums).for_each(|(left, sum)| *left += sum);
                squares = C::squares(left, total);
                rows += self.pool_rows[pool] as usize;
            }
            let is_cut = may_cut(pair, rows);
            if self.criterion.is_costly() {
                // The score is convex along a run of rows of one class, so a cut inside it is no better than its ends.
                let is_inside = std::mem::replace(&mut was_cut, is_cut)
                    && class(pair[0]) == class(pair[1])
                    && keys.get(place + 1..place + 3).is_some_and(|next| may_cut(next, rows + 1));
                if is_inside || !is_cut {
                    continue;
                }
            }
            let score = self.criterion.score_with(squares, left, total).to_bits() as i64;
            best = select_unpredictable(is_cut & (score > best.0), (score, place + 1), best);
        }
        self.best.score = f64::from_bits(best.0 as u64);
        (best.1 > 0).then_some(best.1)
    }

    #[inline(always)]
    fn search_flag(&mut self, input: usize, flag: Flag, least: usize) -> Offer {
        let (words, mask) = (&mut self.words[flag.word], 1 << flag.bit);
        if words.own.is_empty() {
            let all = &self.columns.flags.words[flag.word][..];
            words.own.extend(self.rows[self.node.clone()].iter().map(|&row| all[row as usize]));
            words.varying = words.own.iter().fold(0, |varying, word| varying | (word ^ words.own[0]));
            words.own.extend([0; CHUNK]);
        }
        if words.varying & mask == 0 {
            return Offer::Constant;
        }
        if least > 1 {
            let flagged = words.own.iter().filter(|&word| word & mask != 0).count();
            if flagged.min(self.node.len() - flagged) < least {
                return Offer::Considered;
            }
        }
        self.left.as_mut().fill(0.0);
        C::add_flagged(self.left.as_mut(), self.own.as_chunks().0, words.own.as_chunks().0, mask);
        let score = self.criterion.score(self.left.as_ref(), self.total.as_ref());
        let best = (self.best.score, self.best.input);
        (self.best.score, self.best.input) = select_unpredictable(score > best.0, (score, input), best);
        Offer::Considered
    }

    #[inline(always)]
    fn search_ranks(&mut self, input: usize, column: &Ranked, least: usize) -> Offer {
        let count = match self.gather(column) {
            0 => return Offer::Constant,
            count => self.order(column, count),
        };
        if rank(self.keys[0]) == rank(self.keys[count - 1]) {
            return Offer::Constant;
        }
        let missing = self.keys[..count].iter().rev().take_while(|&&key| rank(key) == column.missing()).count();
        for missing_left in [false, true].into_iter().take(1 + missing.min(1)) {
            if missing_left {
                self.keys[..count].rotate_right(missing);
            }
            let Some(left) = self.sweep(count, least) else { continue };
            let mut ranks = (rank(self.keys[left - 1]), rank(self.keys[left]));
            let mut missing_left = (missing > 0).then_some(missing_left);
            if ranks.0 == column.missing() {
                // The missing values alone are a side, and that side is written as the right one.
                (ranks, missing_left) = ((rank(self.keys[count - 1]), ranks.0), Some(false));
            }
            self.best = Cut { input, ranks, missing_left, ..self.best };
            if column.is_categorical {
                // The shorter list goes left, so that groups which the node lacks join the longer.
                let (front, back) = self.keys[..count].split_at(left);
                let listed = if front.len() <= back.len() { front } else { back };
                self.best.groups = listed.iter().map(|&key| rank(key) as usize).collect();
            }
        }
        Offer::Considered
    }
}

impl<C: Criterion> Splitter for BestSplitter<'_, C> {
    fn rows(&self) -> &[u32] {
        &self.rows
    }

    fn open(&mut self, node: Range<usize>) -> bool {
        let samples = &self.samples[..];
        self.own.clear();
        self.own.extend(self.rows[node.clone()].iter().map(|&row| samples[row as usize]));
        let (mut total, mut ceiling, mut varies) = (self.criterion.empty(), 0.0, false);
        for &sample in &self.own {
            C::add(total.as_mut(), sample);
            ceiling += C::ceiling(sample);
            varies |= sample.target != self.own[0].target;
        }
        self.own.extend([Sample::default(); CHUNK - 1]);
        self.words.iter_mut().for_each(|words| words.own.clear());
        (self.node, self.total, self.ceiling, self.best) = (node, total, ceiling, Cut::NONE);
        varies
    }

    fn consider(&mut self, input: usize, min_samples_leaf: usize, _: &mut Random) -> Offer {
        let offer = match &self.columns.by_input[input] {
            Column::Flag(flag) => vectorised(
                #[inline(always)]
                || self.search_flag(input, *flag, min_samples_leaf),
            ),
            Column::Ranked(column) => vectorised(
                #[inline(always)]
                || self.search_ranks(input, column, min_samples_leaf),
            ),
        };
        if self.best.score >= self.ceiling * NEARLY { Offer::Perfect } else { offer }
    }

    fn split(&mut self) -> Option<(usize, Rule, usize)> {
        let Cut { score, input, ranks: (below, above), missing_left, groups } = self.best;
        if score == Cut::NONE.score {
            return None;
        }
        let (rows, spare) = (&mut self.rows[self.node.clone()], &mut self.spare_rows);
        let column = match &self.columns.by_input[input] {
            Column::Ranked(column) => column,
            Column::Flag(flag) => {
                let left = partition(rows, spare, self.columns.flags.is_low(*flag));
                return Some((
                    input,
                    Rule::AtMost { threshold: flag.threshold, missing_left: 2 * left > rows.len() },
                    left,
                ));
            }
        };
        let also_left = if missing_left == Some(true) { column.missing() } else { below };
        let left = with_ranks!(column, ranks => {
            let ranks = &ranks[..];
            let rank = |row: usize| u32::from(ranks[row]);
            if column.is_categorical {
                let left = partition(rows, spare, |row| groups.contains(rank(row) as u8));
                return Some((input, Rule::Among(groups), left));
            }
            partition(rows, spare, |row| (rank(row) <= below) | (rank(row) == also_left))
        });
        let high = column.distinct.get(above as usize);
        let threshold = high.map_or(f64::INFINITY, |&high| between(column.distinct[below as usize], high));
        Some((input, Rule::AtMost { threshold, missing_left: missing_left.unwrap_or(2 * left > rows.len()) }, left))
    }
}
