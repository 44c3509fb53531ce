//! Rows that are spread as the training rows are, column by column, and that are nobody's.

use foldwise_api::{Feature, Frame, Task, Values};
use rand::seq::SliceRandom;

const ROWS: usize = 16;
/// A value stands for at least this many rows.
const CROWD: usize = 5;

/// Each column is sorted and cut into equal runs, each run gives one value, and the values are shuffled.
pub fn made_up(training: &Frame) -> Frame {
    let count = (training.rows() / CROWD).clamp(1, ROWS);
    let runs = (0..count).map(|run| run * training.rows() / count..(run + 1) * training.rows() / count);
    let mut random = Task::seeded(0).random("background");
    let mut order = Vec::from_iter(0..count as u32);
    let summarise = |feature: &Feature| {
        let values = match &feature.values {
            Values::Numeric(values) => {
                let mut sorted = values.to_vec();
                sorted.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())));
                Values::Numeric(Vec::from_iter(runs.clone().map(|run| typical(&sorted[run]))).into())
            }
            Values::Categorical { levels, codes } => {
                let mut sorted = codes.to_vec();
                sorted.sort_unstable();
                let codes = Vec::from_iter(runs.clone().map(|run| sorted[run.start.midpoint(run.end)]));
                Values::Categorical { levels: levels.clone(), codes: codes.into() }
            }
            Values::Encoded(_) => unreachable!("loading encodes nothing"),
        };
        order.shuffle(&mut random);
        Feature { name: feature.name.clone(), values }.take(&order)
    };
    Frame { features: training.features.iter().map(summarise).collect() }
}

/// The value that most of an ascending run share, or else its mean. Gaps come last.
fn typical(run: &[f64]) -> f64 {
    let (middle, present) = (run[run.len() / 2], &run[..run.partition_point(|value| !value.is_nan())]);
    if middle.is_nan() || present.iter().filter(|&&value| value == middle).count() * 2 > run.len() {
        return middle;
    }
    present.iter().map(|value| value / present.len() as f64).sum()
}
