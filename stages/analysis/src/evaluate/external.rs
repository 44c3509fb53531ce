//! Scores on an external cohort, with intervals from resampling its patients.

use foldwise_api::{Artifact, Probabilities, Table, Task, TestedCohort};
use rand::RngExt;
use rayon::prelude::*;

use super::scores::{Values, confusion_cells, values_of};
use crate::lists::with_floats;
use crate::metrics::{Metric, Scores};
use crate::statistics::{Groups, quantile, sorted_defined, wilson};

/// One model's tables for one cohort, without the columns that name the two.
pub fn tables(tested: &TestedCohort, resamples: usize, task: &Task) -> Artifact {
    let patients = Groups::new(&tested.patients);
    let scores = Scores::new(&tested.labels, &tested.probabilities, tested.classes.positive);
    let resampled = bootstrap(tested, &patients, resamples, task);
    let estimate = |(place, metric): (usize, Metric)| {
        let Some(value) = scores.overall(metric) else { return [f64::NAN; 3] };
        let values = sorted_defined(resampled.iter().map(|values| values[place]));
        match (quantile(&values, 0.025), quantile(&values, 0.975)) {
            // Resampling inflates the calibration error, so its percentiles may both lie above the value.
            (low, high) if low < high => [value, low.min(value), high.max(value)],
            // Resamples that agree say nothing of the noise: ten cases found out of ten is no proof of perfection.
            _ => {
                let share_of_patients = patients.count() as f64 / tested.labels.len() as f64;
                let (low, high) = wilson(value, scores.rows_behind(metric, None).unwrap_or(0.0) * share_of_patients);
                [value, low, high]
            }
        }
    };
    let metrics = Table::new().with_text("metric", Metric::ALL.map(Metric::name));
    let metrics = with_floats(metrics, ["value", "low", "high"], Metric::ALL.into_iter().enumerate().map(estimate))
        .with("rows", vec![tested.labels.len() as u32; Metric::ALL.len()])
        .with("patients", vec![patients.count() as u32; Metric::ALL.len()]);

    let (confusion, cells) = confusion_cells(&tested.classes.names);
    let counts = cells.map(|(label, predicted)| scores.confusion().count(label, predicted) as u32);
    let confusion = confusion.with("count", counts.collect::<Vec<_>>());
    Artifact::new().with("external", metrics).with("external_confusion", confusion).with_notes(tested.notes.clone())
}

/// The metrics of each resample. Every model gets the same resamples of a cohort.
fn bootstrap(tested: &TestedCohort, patients: &Groups, resamples: usize, task: &Task) -> Vec<Values> {
    let (classes, positive) = (tested.probabilities.classes, tested.classes.positive);
    let (rows, predicted) = (Vec::from_iter(tested.probabilities.rows()), tested.probabilities.predicted());
    // In the order that ranking the positive class wants, so that a resample needs no sorting.
    let ranked = positive.unwrap_or(0);
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&row| (rows[row][ranked].to_bits() << 1, tested.labels[row] as usize == ranked));

    let resample = |number: usize| {
        let mut random = task.random(&format!("resample {number}"));
        let mut draws = vec![0; patients.count()];
        (0..draws.len()).for_each(|_| draws[random.random_range(0..patients.count() as u32) as usize] += 1);
        let copies = |&row: &usize| std::iter::repeat_n(row, draws[patients.of_row[row] as usize]);
        let drawn: Vec<usize> = order.iter().flat_map(copies).collect();
        let labels: Vec<u32> = drawn.iter().map(|&row| tested.labels[row]).collect();
        let mut values = Vec::with_capacity(drawn.len() * classes);
        drawn.iter().for_each(|&row| values.extend_from_slice(rows[row]));
        let decisions = Some(drawn.iter().map(|&row| predicted[row]).collect());
        let probabilities = Probabilities { classes, values, decisions };
        values_of(&Scores::new(&labels, &probabilities, positive))
    };
    (0..resamples).into_par_iter().map(resample).collect()
}
