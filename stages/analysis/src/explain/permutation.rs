//! Permutation importance: how much worse a metric gets when one column is shuffled among the test rows.

use anyhow::Result;
use foldwise_api::{Feature, FittedFold, Frame, Predictor, Probabilities, Task};
use rand::seq::SliceRandom;

use super::Explain;
use super::hybrids::{batch_rows, marks};
use crate::metrics::Scores;

/// One value per column that reaches the model; NaN if the metric is undefined on these rows.
pub fn importance(settings: &Explain, fold: &FittedFold, task: &Task) -> Result<Vec<f64>> {
    let (rows, predictor) = (fold.chain.prepare(&fold.test.frame)?, &*fold.chain.predictor);
    let merit = |probabilities: &Probabilities| {
        let scores = Scores::new(&fold.test.labels, probabilities, fold.classes.positive);
        settings.metric.sign() * scores.overall(settings.metric).unwrap_or(f64::NAN)
    };
    let intact = predictor.predict(&rows)?;
    let intact_merit = merit(&intact);

    let mut random = task.random("permutation");
    let mut donors: Vec<u32> = (0..rows.rows() as u32).collect();
    let mut worsening = |column: usize| {
        let mut shuffle = || {
            donors.shuffle(&mut random);
            donors.clone()
        };
        let shuffles = Vec::from_iter((0..settings.shuffles).map(|_| shuffle()));
        let answers = answers_after(&shuffles, column, &rows, predictor, &intact)?;
        Ok(answers.iter().map(|it| intact_merit - merit(it)).sum::<f64>() / settings.shuffles as f64)
    };
    (0..rows.features.len()).map(&mut worsening).collect()
}

/// The answers under each shuffle, which gives each row the donor of its value in `column`. The model is asked only
/// about values that are new to a row, which for a flag is once at most.
fn answers_after(
    shuffles: &[Vec<u32>],
    column: usize,
    rows: &Frame,
    predictor: &dyn Predictor,
    intact: &Probabilities,
) -> Result<Vec<Probabilities>> {
    let marks = Vec::from_iter(marks(&rows.features[column], column).into_iter().map(|mark| mark as u64));
    // Gathered beforehand, so that their waits for memory overlap.
    let given = Vec::from_iter(shuffles.iter().map(|it| Vec::from_iter(it.iter().map(|&donor| marks[donor as usize]))));
    let mut answers = vec![intact.clone(); shuffles.len()];
    // What to ask, and for each row under each shuffle that changes it, the place of its question.
    let (mut takers, mut donors, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    let (batch, mut asked) = (batch_rows(rows), Vec::new());
    for row in 0..rows.rows() {
        let first = donors.len();
        asked.clear();
        for (shuffle, mark) in given.iter().map(|it| it[row]).enumerate() {
            if mark != marks[row] {
                let place = first
                    + asked.iter().position(|&it| it == mark).unwrap_or_else(|| {
                        takers.push(row as u32);
                        donors.push(shuffles[shuffle][row]);
                        asked.push(mark);
                        asked.len() - 1
                    });
                changes.push((shuffle, row, place));
            }
        }
        if donors.len() < batch && (row + 1 < rows.rows() || donors.is_empty()) {
            continue;
        }
        let take = |(place, feature): (usize, &Feature)| feature.take(if place == column { &donors } else { &takers });
        let answer = predictor.predict(&Frame { features: rows.features.iter().enumerate().map(take).collect() })?;
        for (shuffle, row, place) in changes.drain(..) {
            let Probabilities { classes, values, decisions } = &mut answers[shuffle];
            values[row * *classes..][..*classes].copy_from_slice(&answer.values[place * *classes..][..*classes]);
            if let (Some(decisions), Some(new)) = (decisions, &answer.decisions) {
                decisions[row] = new[place];
            }
        }
        takers.clear();
        donors.clear();
    }
    Ok(answers)
}
