//! Permutation importance: how much worse a metric gets when one column is shuffled among the test rows.

use anyhow::Result;
use foldwise_api::{FittedFold, Probabilities, Task};
use rand::seq::SliceRandom;

use super::Explain;
use super::hybrids::Hybrids;
use crate::metrics::Scores;

/// One value per column that reaches the model; NaN if the metric is undefined on these rows.
pub fn importance(settings: &Explain, fold: &FittedFold, task: &Task) -> Result<Vec<f64>> {
    let hybrids = Hybrids::new(fold.chain, &[&fold.test.frame])?;
    let rows = fold.test.len();
    let merit = |probabilities: &Probabilities| {
        let scores = Scores::new(&fold.test.labels, probabilities, fold.classes.positive);
        settings.metric.sign() * scores.overall(settings.metric).unwrap_or(f64::NAN)
    };
    let intact = hybrids.predict(rows, |row, _| row as u32)?;
    let (classes, intact_merit) = (intact.classes, merit(&intact));

    let mut random = task.random("permutation");
    let mut donors: Vec<u32> = (0..rows as u32).collect();
    let mut worsening = |shuffled: usize| {
        // A row whose value a shuffle leaves alone keeps its answer. Each change is a row and its donor.
        let mut changes = Vec::new();
        let mut counts = Vec::new();
        for _ in 0..settings.shuffles {
            donors.shuffle(&mut random);
            let before = changes.len();
            changes
                .extend((0..).zip(donors.iter().copied()).filter(|&(row, donor)| hybrids.differ(shuffled, row, donor)));
            counts.push(changes.len() - before);
        }
        let source = |change: usize, column| if column == shuffled { changes[change].1 } else { changes[change].0 };
        let answers = hybrids.predict(changes.len(), source)?;
        let mut answers = changes.iter().zip(answers.rows());
        let mut total = 0.0;
        for count in counts {
            let mut probabilities = intact.clone();
            for (&(row, _), answer) in answers.by_ref().take(count) {
                probabilities.values[row as usize * classes..][..classes].copy_from_slice(answer);
            }
            total += intact_merit - merit(&probabilities);
        }
        Ok(total / settings.shuffles as f64)
    };
    (0..hybrids.features().len()).map(&mut worsening).collect()
}
