//! Signs that a table will flatter or mislead any model. They are reported, and change nothing.

use foldwise_api::{Feature, Rows, Values};

use crate::copies::Copies;
use crate::words::count;

/// The balanced accuracy from which one column is suspect.
const TOO_GOOD: f64 = 0.98;
/// Rows of each class that a column is judged on.
const SAMPLE: usize = 2000;

#[derive(Clone, Debug)]
pub struct Check {
    /// `predicts target`, `conflicting labels` or `repeated identifier`.
    pub check: &'static str,
    pub column: Option<String>,
    /// A balanced accuracy, or a number of rows.
    pub value: f64,
    pub text: String,
}

pub fn repeated_identifier(name: &str, repeats: usize) -> Check {
    let text = format!(
        "`{name}` looks like an identifier, and repeats in {}: if this table is split, name it as the split's `group`, \
         or a model will be tested on patients that it was trained on",
        count(repeats, "row")
    );
    Check { check: "repeated identifier", column: Some(name.to_owned()), value: repeats as f64, text }
}

pub fn conflicting_labels(rows: &Rows) -> Option<Check> {
    let copies = Copies::of(&rows.frame);
    let (mut firsts, mut is_mixed) = (vec![None; copies.distinct], vec![false; copies.distinct]);
    for (&pattern, &label) in copies.patterns.iter().zip(rows.labels.iter()) {
        is_mixed[pattern as usize] |= *firsts[pattern as usize].get_or_insert(label) != label;
    }
    let mixed = copies.patterns.iter().filter(|&&pattern| is_mixed[pattern as usize]).count();
    (mixed > 0).then(|| {
        let cause = match copies.are_chance(&rows.frame) {
            true => "in columns this few and coarse, different patients can look alike",
            false => "they may be records that were entered twice",
        };
        let text = format!(
            "{mixed} rows have the features of another row but not its label, so no model gets them all right: {cause}"
        );
        Check { check: "conflicting labels", column: None, value: mixed as f64, text }
    })
}

pub fn predicting_columns(rows: &Rows, counts: &[usize]) -> Vec<Check> {
    // Evenly spaced rows of each class that has enough of them to judge by.
    let mut seen = vec![0_usize; counts.len()];
    let is_sampled = |&row: &u32| {
        let class = rows.labels[row as usize] as usize;
        seen[class] += 1;
        counts[class] >= 5 && (seen[class] - 1).is_multiple_of(counts[class].div_ceil(SAMPLE))
    };
    let sample = rows.take(&Vec::from_iter((0..rows.len() as u32).filter(is_sampled)));
    let counts = sample.class_counts(counts.len());
    if counts.iter().filter(|&&rows| rows > 0).count() < 2 {
        return Vec::new();
    }
    let check = |feature: &Feature| {
        let (name, value) = (&feature.name, suspect_accuracy(feature, &sample.labels, &counts)?);
        let text = format!(
            "`{name}` alone predicts the target, with a balanced accuracy of {value:.3}: `drop` it if it is known only \
             after the outcome"
        );
        Some(Check { check: "predicts target", column: Some(name.clone()), value, text })
    };
    sample.frame.features.iter().filter_map(check).collect()
}

/// The column's balanced accuracy, if it is too good.
fn suspect_accuracy(feature: &Feature, labels: &[u32], counts: &[usize]) -> Option<f64> {
    let (values, is_numeric): (Vec<f64>, bool) = match &feature.values {
        Values::Numeric(values) => {
            (values.iter().map(|&it| if it.is_nan() { f64::INFINITY } else { it }).collect(), true)
        }
        Values::Categorical { codes, .. } => (codes.iter().map(|&code| code.into()).collect(), false),
        Values::Encoded(_) => return None,
    };
    let mut pairs: Vec<(f64, usize)> =
        values.iter().zip(labels).map(|(&it, &label)| (it + 0.0, label as usize)).collect();
    // Most columns go wrong so often among their least values that the others need no sorting.
    let few = pairs.len() / 8;
    let (least, ..) = pairs.select_nth_unstable_by(few, |a, b| a.0.total_cmp(&b.0));
    if recalled(least, is_numeric, counts, false)[1] > 1.001 - TOO_GOOD {
        return None;
    }
    Some(recalled(&mut pairs, is_numeric, counts, true)[0]).filter(|&accuracy| accuracy >= TOO_GOOD)
}

/// The balanced shares of the rows that are right and wrong. Unless these are all rows, the greatest values are not
/// judged, since what lies beside them is unknown.
///
/// Leave-one-out: a row is given the class that has the largest share of its other rows at the same value or, for a
/// number that no other row has, at the nearest value.
fn recalled(pairs: &mut [(f64, usize)], is_numeric: bool, counts: &[usize], is_all: bool) -> [f64; 2] {
    pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let runs: Vec<&[(f64, usize)]> = pairs.chunk_by(|a, b| a.0 == b.0).collect();
    let wins = |run: &[(f64, usize)], class: usize, left_out: usize| {
        let share = |rows: &[(f64, usize)]| {
            (rows.len() - if rows[0].1 == class { left_out } else { 0 }) as f64 / counts[rows[0].1] as f64
        };
        let best = run.chunk_by(|a, b| a.1 == b.1).max_by(|a, b| share(a).total_cmp(&share(b)));
        best.is_some_and(|best| best[0].1 == class && share(best) > 0.0)
    };
    let mut recalls = [0.0; 2];
    for (place, run) in runs.iter().enumerate().take(runs.len().saturating_sub(if is_all { 0 } else { 2 })) {
        for rows in run.chunk_by(|a, b| a.1 == b.1) {
            let (value, class) = rows[0];
            let beside = [place.wrapping_sub(1), place + 1].into_iter().filter_map(|place| runs.get(place));
            let nearest = beside.min_by(|a, b| (a[0].0 - value).abs().total_cmp(&(b[0].0 - value).abs()));
            let is_right = match nearest {
                Some(nearest) if is_numeric && run.len() == 1 => wins(nearest, class, 0),
                _ => wins(run, class, 1),
            };
            recalls[usize::from(!is_right)] += rows.len() as f64 / counts[class] as f64;
        }
    }
    recalls.map(|sum| sum / counts.iter().filter(|&&rows| rows > 0).count() as f64)
}
