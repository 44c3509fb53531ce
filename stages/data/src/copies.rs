//! Finding rows with identical features.

use foldhash::{HashMap, HashMapExt};
use foldwise_api::sums::vectorised;
use foldwise_api::{Feature, Frame, Task, Values, mix};
use rand::seq::SliceRandom;

/// Which rows have the same features.
pub struct Copies {
    /// A number per row, counted from 0 in order of first appearance.
    pub patterns: Vec<u32>,
    /// How many numbers there are.
    pub distinct: usize,
}

impl Copies {
    pub fn of(frame: &Frame) -> Self {
        Self::of_columns(frame.rows(), frame.features.iter().cloned())
    }

    /// How many rows repeat an earlier one.
    pub fn repeats(&self) -> usize {
        self.patterns.len() - self.distinct
    }

    /// Whether the table is so coarse that different patients would look as alike as these rows do. Shuffling each
    /// column on its own shows how many rows chance makes alike.
    pub fn are_chance(&self, frame: &Frame) -> bool {
        // Not the repeat's seed: every repeat must reach the same verdict.
        let mut random = Task::seeded(0).random("columns shuffled");
        let mut order: Vec<u32> = (0..frame.rows() as u32).collect();
        let shuffle = |feature: &Feature| {
            order.shuffle(&mut random);
            feature.take(&order)
        };
        let shuffled = Self::of_columns(frame.rows(), frame.features.iter().map(shuffle));
        let is_saturated = shuffled.distinct * 10 <= self.patterns.len();
        // Stacking a table twice halves its distinct rows, which the second condition notices among chance copies.
        is_saturated || (shuffled.repeats() * 2 >= self.repeats() && self.distinct * 10 >= shuffled.distinct * 7)
    }

    /// Rows are compared by a 64-bit hash. A collision only keeps two more rows together.
    fn of_columns(rows: usize, features: impl Iterator<Item = Feature>) -> Self {
        let mut hashes = vec![0; rows];
        for feature in features {
            match &feature.values {
                Values::Numeric(values) => mix_in(&mut hashes, values, number_key),
                Values::Categorical { codes, .. } => mix_in(&mut hashes, codes, u64::from),
                Values::Encoded(indicators) => {
                    indicators.iter().for_each(|it| mix_in(&mut hashes, &it.values, number_key))
                }
            }
        }
        let mut known = HashMap::with_capacity(hashes.len());
        let pattern = |hash| {
            let next = known.len() as u32;
            *known.entry(hash).or_insert(next)
        };
        Self { patterns: hashes.into_iter().map(pattern).collect(), distinct: known.len() }
    }
}

/// Equal for equal numbers, both zeros included, and for all gaps.
#[inline(always)]
fn number_key(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

fn mix_in<T: Copy>(hashes: &mut [u64], values: &[T], key: impl Fn(T) -> u64) {
    vectorised(
        #[inline(always)]
        || {
            for (hash, &value) in hashes.iter_mut().zip(values) {
                *hash = mix(*hash, key(value));
            }
        },
    );
}
