//! Digests of rows. They cover names and values, and not how the rows were made.

use std::sync::Arc;

use foldwise_api::{Dataset, Digest, Feature, FitData, Hasher, Rows, Values};

use super::DataFacts;

pub fn of_dataset(data: &Dataset) -> DataFacts {
    let of_groups =
        |(name, groups): (&String, &Vec<u32>)| (name.clone(), Hasher::new("groups").values(groups).finish());
    DataFacts {
        digest: of_placed_rows(&data.classes.names, &data.rows, &data.source_rows),
        groups: data.groups.iter().map(of_groups).collect(),
        class_counts: data.rows.class_counts(data.classes.names.len()),
        positive: data.classes.positive,
    }
}

fn of_placed_rows(classes: &[String], rows: &Rows, source_rows: &[u32]) -> Digest {
    let mut hasher = Hasher::new("placed rows");
    add_names(&mut hasher, classes);
    add_rows(&mut hasher, rows);
    hasher.values(source_rows).finish()
}

/// Leaves out the rows' places in the source and the positive class, which no fit is told.
pub fn of_fit_data(data: &FitData) -> Digest {
    let mut hasher = Hasher::new("fit data");
    add_names(&mut hasher, &data.classes);
    data.real_counts.iter().for_each(|&count| _ = hasher.number(count as u64));
    [&data.train].into_iter().chain(&data.validation).for_each(|rows| add_rows(&mut hasher, rows));
    hasher.finish()
}

/// Whether a step has left the rows as they were, so that they keep their digest. It may miss that they are.
pub fn is_unchanged(before: &FitData, after: &FitData) -> bool {
    fn is_same<T: PartialEq>(a: &Arc<Vec<T>>, b: &Arc<Vec<T>>) -> bool {
        Arc::ptr_eq(a, b) || a == b
    }
    let is_same_feature = |(a, b): (&Feature, &Feature)| match (&a.values, &b.values) {
        _ if a.name != b.name => false,
        (Values::Numeric(a), Values::Numeric(b)) => {
            Arc::ptr_eq(a, b) || a.iter().map(|it| it.to_bits()).eq(b.iter().map(|it| it.to_bits()))
        }
        (Values::Categorical { levels, codes }, Values::Categorical { levels: others, codes: theirs }) => {
            is_same(levels, others) && is_same(codes, theirs)
        }
        (Values::Encoded(a), Values::Encoded(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.level == b.level && Arc::ptr_eq(&a.values, &b.values))
        }
        _ => false,
    };
    let is_same_rows = |a: &Rows, b: &Rows| {
        let (ours, theirs) = (&a.frame.features, &b.frame.features);
        is_same(&a.labels, &b.labels) && ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same_feature)
    };
    is_same_rows(&before.train, &after.train)
        && before.validation.iter().zip(&after.validation).all(|(before, after)| is_same_rows(before, after))
}

/// Leaves out the features, so that models of different columns can be paired.
pub fn of_tested_patients(classes: &[String], labels: &[u32], source_rows: &[u32]) -> Digest {
    let mut hasher = Hasher::new("tested");
    add_names(&mut hasher, classes);
    hasher.values(labels).values(source_rows).finish()
}

fn add_names(hasher: &mut Hasher, names: &[String]) {
    names.iter().fold(hasher.number(names.len() as u64), |hasher, name| hasher.text(name));
}

fn add_rows(hasher: &mut Hasher, rows: &Rows) {
    hasher.values(&rows.labels).number(rows.frame.features.len() as u64);
    for feature in &rows.frame.features {
        hasher.text(&feature.name);
        match &feature.values {
            Values::Numeric(values) => add_numbers(hasher.text("numeric"), values),
            Values::Categorical { levels, codes } => add_names(hasher.text("categorical").values(codes), levels),
            Values::Encoded(indicators) => {
                hasher.text("encoded").number(indicators.len() as u64);
                indicators.iter().for_each(|it| add_indicator(hasher.text(&it.level), &it.values));
            }
        }
    }
}

/// As [`Hasher::floats`], but without a copy where there is no gap.
fn add_numbers(hasher: &mut Hasher, values: &[f64]) {
    // No early exit, so that the scan is vectorised.
    let has_gaps = values.iter().fold(false, |any, value| any | value.is_nan());
    _ = if has_gaps { hasher.floats(values) } else { hasher.values(values) };
}

/// Eight rows at a time: nothing if all are 0, a bit each if all are 0 or 1, and else their values.
fn add_indicator(hasher: &mut Hasher, values: &[f64]) {
    let (mut rows, mut others) = (Vec::new(), Vec::new());
    for (run, start) in values.chunks(8).zip((0_u32..).step_by(8)) {
        if run.iter().fold(0, |bits, value| bits | value.to_bits()) != 0 {
            let ones = run.iter().fold(0, |ones, &value| ones << 1 | u32::from(value == 1.0));
            let is_flags = run.iter().fold(true, |all, &value| all & (value == 1.0 || value.to_bits() == 0));
            rows.push([start, if is_flags { ones } else { 0 }]);
            others.extend_from_slice(if is_flags { &[] } else { run });
        }
    }
    add_numbers(hasher.values(rows.as_flattened()), &others);
}
