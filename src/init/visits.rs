//! Finding a column that tells patients apart although its name does not say so.

use std::collections::HashMap;

use foldwise_api::{Feature, MISSING, Rows, Values};

/// A category has fewer levels than this, or more rows for each.
const FEWEST_PATIENTS: usize = 30;
const MOST_VISITS: usize = 20;
/// The natural logarithm of how unlikely an agreement must be by chance.
const SURPRISE: f64 = 15.0;

/// The first column of many small levels whose rows agree, as a patient's visits do, on the label or on two features.
pub fn patients(rows: &Rows) -> Option<&str> {
    let is_patient = |feature: &&Feature| {
        let Values::Categorical { levels, codes } = &feature.values else { return false };
        if levels.len() < FEWEST_PATIENTS || levels.len() * MOST_VISITS < codes.len() {
            return false;
        }
        let is_fixed = |other: &&Feature| match &other.values {
            _ if other.name == feature.name => false,
            Values::Numeric(values) => is_fixed_by(codes, values.iter().map(|it| (!it.is_nan()).then(|| it.to_bits()))),
            Values::Categorical { codes: own, .. } => {
                is_fixed_by(codes, own.iter().map(|&it| (it != MISSING).then_some(it.into())))
            }
            Values::Encoded(_) => false,
        };
        is_fixed_by(codes, rows.labels.iter().map(|&label| Some(label.into())))
            || rows.frame.features.iter().filter(is_fixed).nth(1).is_some()
    };
    rows.frame.features.iter().find(is_patient).map(|feature| feature.name.as_str())
}

/// Whether rows of one level always have one value, and chance does not explain it.
fn is_fixed_by(levels: &[u32], values: impl Iterator<Item = Option<u64>>) -> bool {
    let (mut firsts, mut counts, mut rows) = (HashMap::new(), HashMap::new(), 0_usize);
    for (&level, value) in levels.iter().zip(values) {
        let Some(value) = value.filter(|_| level != MISSING) else { continue };
        if *firsts.entry(level).or_insert(value) != value {
            return false;
        }
        *counts.entry(value).or_insert(0_usize) += 1;
        rows += 1;
    }
    let chance_of_a_match = counts.values().map(|count| count * count).sum::<usize>() as f64 / (rows * rows) as f64;
    (rows - firsts.len()) as f64 * -chance_of_a_match.ln() > SURPRISE
}
