//! Rows ordered by one class's probability, from which every threshold's counts follow.

use foldwise_api::Probabilities;

/// The rows that share one probability.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub probability: f64,
    pub positives: u32,
    pub negatives: u32,
}

/// One class against the rest. Tied rows form one step, so nothing depends on the order of rows.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// From the highest probability down.
    pub steps: Vec<Step>,
    pub positives: u64,
    pub negatives: u64,
}

impl Ranking {
    pub fn of_class(labels: &[u32], probabilities: &Probabilities, class: usize) -> Self {
        Self::new(probabilities.rows().zip(labels).map(|(row, &label)| (row[class], label as usize == class)))
    }

    /// From each row's probability, and whether the row is of the class.
    pub fn new(rows: impl IntoIterator<Item = (f64, bool)>) -> Self {
        // A probability's bits sort as it does, and its sign bit is free to make room for the label.
        let key = |(probability, is_positive): (f64, bool)| probability.to_bits() << 1 | u64::from(is_positive);
        let mut keys: Vec<u64> = rows.into_iter().map(key).collect();
        keys.sort_unstable();
        let step = |tied: &[u64]| {
            let positives = tied.iter().map(|key| (key & 1) as u32).sum();
            Step { probability: f64::from_bits(tied[0] >> 1), positives, negatives: tied.len() as u32 - positives }
        };
        let mut steps = Vec::with_capacity(keys.len());
        steps.extend(keys.chunk_by(|a, b| a >> 1 == b >> 1).rev().map(step));
        let positives = keys.iter().map(|key| key & 1).sum();
        Self { steps, positives, negatives: keys.len() as u64 - positives }
    }

    /// Each step, with the positives and the negatives at or above it.
    pub fn cumulative(&self) -> impl Iterator<Item = (Step, u64, u64)> {
        self.steps.iter().scan((0, 0), |(positives, negatives), &step| {
            *positives += u64::from(step.positives);
            *negatives += u64::from(step.negatives);
            Some((step, *positives, *negatives))
        })
    }

    pub fn has_both_classes(&self) -> bool {
        self.positives > 0 && self.negatives > 0
    }

    /// Pairs are counted in integers, so the area is never outside 0 to 1.
    pub fn auroc(&self) -> Option<f64> {
        let half_wins = self
            .cumulative()
            .map(|(step, above, _)| u64::from(step.negatives) * (2 * above - u64::from(step.positives)));
        self.has_both_classes().then(|| half_wins.sum::<u64>() as f64 / (2 * self.positives * self.negatives) as f64)
    }

    /// The area under the precision-recall steps, without interpolation.
    pub fn average_precision(&self) -> Option<f64> {
        let gains = self
            .cumulative()
            .map(|(step, hits, misses)| f64::from(step.positives) * (hits as f64 / (hits + misses) as f64));
        self.has_both_classes().then(|| gains.sum::<f64>() / self.positives as f64)
    }
}
