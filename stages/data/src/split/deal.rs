//! Dealing whole groups of rows into parts, so that each part has its share of each class.

use std::cmp::Reverse;

use foldwise_api::{Dataset, Random};
use rand::seq::SliceRandom;

pub struct Groups<'a> {
    /// Each row's group, numbered from 0 with none unused.
    of_row: &'a [u32],
    labels: &'a [u32],
    classes: usize,
    len: usize,
}

/// Some rows of one group: `size` labels, from `start` in a list of them.
#[derive(Clone, Copy, Default)]
struct Hand {
    group: u32,
    start: u32,
    size: u32,
    first_label: u32,
}

impl<'a> Groups<'a> {
    pub fn of(of_row: &'a [u32], data: &'a Dataset) -> Self {
        let (labels, classes) = (&data.rows.labels, data.classes.names.len());
        Self { of_row, labels, classes, len: of_row.iter().max().map_or(0, |&last| last as usize + 1) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// How many groups have a row of this class.
    pub fn with_class(&self, class: u32) -> usize {
        let mut has_class = vec![false; self.len];
        for (&group, &label) in self.of_row.iter().zip(self.labels) {
            has_class[group as usize] |= label == class;
        }
        has_class.into_iter().filter(|&has| has).count()
    }

    /// The part of each of `rows`. Groups go largest first, each to the part where it adds least to the sum over parts
    /// and classes of (the part's fraction of the class)² / (the part's share). For single rows and equal shares that
    /// deals each class round the table, so that parts differ by at most one row, in each class and in all.
    pub fn deal(&self, rows: &[u32], shares: &[f64], random: &mut Random) -> Vec<u32> {
        let (mut hands, labels) = self.hands(rows);
        hands.shuffle(random);
        hands.sort_by_key(|hand| (Reverse(hand.size), hand.first_label));
        let totals = crate::fitted::level_counts(self.classes, &labels);

        let mut held = vec![0.0; shares.len() * self.classes];
        let mut sizes = vec![0.0; shares.len()];
        let mut costs = vec![0.0; shares.len()];
        let mut part_of = vec![0; self.len];
        for hand in hands {
            let single = [hand.first_label];
            let labels = if hand.size == 1 { &single } else { &labels[hand.start as usize..][..hand.size as usize] };
            let classes = || labels.chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len() as f64));
            costs.fill(0.0);
            for (class, count) in classes() {
                let weight = count / (totals[class] as f64 * totals[class] as f64);
                for ((cost, held), share) in costs.iter_mut().zip(&held[class * shares.len()..]).zip(shares) {
                    *cost += weight * (2.0 * held + count) / share;
                }
            }
            let is_better = |part: usize, best: usize| (costs[part], sizes[part]) < (costs[best], sizes[best]);
            let part = (1..shares.len()).fold(0, |best, part| if is_better(part, best) { part } else { best });
            classes().for_each(|(class, count)| held[class * shares.len() + part] += count);
            sizes[part] += f64::from(hand.size);
            part_of[hand.group as usize] = part as u32;
        }
        rows.iter().map(|&row| part_of[self.of_row[row as usize] as usize]).collect()
    }

    /// The groups that `rows` have, and the rows' labels, sorted by group and then by label.
    fn hands(&self, rows: &[u32]) -> (Vec<Hand>, Vec<u32>) {
        let mut pairs: Vec<_> =
            rows.iter().map(|&row| (self.of_row[row as usize], self.labels[row as usize])).collect();
        pairs.sort_unstable();
        let mut start = 0;
        let hand = |run: &[(u32, u32)]| {
            let hand = Hand { group: run[0].0, start, size: run.len() as u32, first_label: run[0].1 };
            start += hand.size;
            hand
        };
        (pairs.chunk_by(|a, b| a.0 == b.0).map(hand).collect(), pairs.iter().map(|pair| pair.1).collect())
    }
}
