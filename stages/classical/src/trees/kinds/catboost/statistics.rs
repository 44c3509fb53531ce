//! Ordered target statistics: a level becomes the share of a class among that level's rows.
//!
//! A training row's share counts only the rows before it in a random order, so its own label never reaches its inputs.
//! Rows that are predicted count all training rows.

use foldwise_api::Random;
use rand::seq::SliceRandom;

use crate::trees::inputs::{Encoding, TrainingColumn, slot, slots};

/// Each share is made once for each of these, which is what it starts from with the weight of one row.
const PRIORS: [f64; 3] = [0.0, 0.5, 1.0];
/// Shares are rounded down to this many steps, too coarse for a tree to tell single rows apart.
const STEPS: f64 = 15.0;

pub struct OrderedStatistics<'a> {
    labels: &'a [u32],
    classes: Vec<usize>,
    order: Vec<u32>,
}

impl<'a> OrderedStatistics<'a> {
    /// Shares are made for each of `classes`.
    pub fn new(labels: &'a [u32], classes: &[usize], random: &mut Random) -> Self {
        let mut order: Vec<u32> = (0..labels.len() as u32).collect();
        order.shuffle(random);
        Self { labels, classes: classes.to_vec(), order }
    }

    pub fn encode(&self, codes: &[u32], levels: usize) -> Encoding {
        let slot = |row: usize| slot(codes[row], levels);
        let mut counts = vec![0.0; slots(levels)];
        (0..codes.len()).for_each(|row| counts[slot(row)] += 1.0);
        let numbers = |values: Vec<f64>| TrainingColumn { values: values.into(), groups: None };
        let fixed = |lookup: Vec<f64>| {
            let values = (0..codes.len()).map(|row| lookup[slot(row)]).collect();
            (lookup, numbers(values))
        };
        let commonest = (0..counts.len()).max_by(|&one, &other| f64::total_cmp(&counts[one], &counts[other]));
        let commonest = commonest.unwrap_or_default();
        if counts.iter().filter(|&&count| count > 0.0).count() <= 2 {
            let is_the_rarer = |slot: usize| f64::from(slot != commonest && counts[slot] > 0.0);
            return vec![fixed((0..counts.len()).map(is_the_rarer).collect())];
        }

        let rounded = |part: f64, whole: f64| (STEPS * part / (whole + 1.0)).floor();
        let mut inputs = vec![fixed(counts.iter().map(|&count| rounded(count, counts[commonest])).collect())];
        for (&class, prior) in self.classes.iter().flat_map(|class| PRIORS.map(|prior| (class, prior))) {
            let (mut values, mut so_far) = (vec![0.0; codes.len()], vec![(prior, 0.0); counts.len()]);
            for row in self.order.iter().map(|&row| row as usize) {
                let (of_class, all) = &mut so_far[slot(row)];
                values[row] = rounded(*of_class, *all);
                *of_class += f64::from(self.labels[row] as usize == class);
                *all += 1.0;
            }
            inputs.push((so_far.iter().map(|&(of_class, all)| rounded(of_class, all)).collect(), numbers(values)));
        }
        inputs
    }
}
