//! Answers beside those of scikit-learn, XGBoost, LightGBM, CatBoost and shap, which `originals.py` recorded.

use std::collections::BTreeMap;

use foldwise_api::{Feature, Frame};
use serde::Deserialize;
use serde_json::Value;

use super::categorical;
use crate::support::{fit, largest_difference, training};

#[derive(Deserialize)]
struct Recorded {
    tables: BTreeMap<String, RecordedTable>,
    cases: Vec<Case>,
}

/// The rows beyond the labels are the test rows.
#[derive(Deserialize)]
struct RecordedTable {
    columns: Vec<Vec<Option<f64>>>,
    levels: Vec<u32>,
    labels: Vec<u32>,
}

#[derive(Deserialize)]
struct Case {
    kind: String,
    settings: Value,
    table: String,
    expected: Vec<f64>,
    /// Of the second class, by row and column.
    shapley: Option<Vec<f64>>,
}

impl RecordedTable {
    fn rows(&self, rows: std::ops::Range<usize>) -> Frame {
        let feature = |(column, &levels): (&Vec<Option<f64>>, &u32)| {
            let values = column[rows.clone()].iter().map(|value| value.unwrap_or(f64::NAN));
            match levels {
                0 => Feature::numeric("x", values.collect()),
                _ => categorical("site", levels, values.map(|code| code as u32).collect()),
            }
        };
        Frame { features: self.columns.iter().zip(&self.levels).map(feature).collect() }
    }
}

#[test]
fn boosters_give_their_originals_probabilities_and_shapley_values() {
    let recorded: Recorded = serde_json::from_str(include_str!("originals.json")).unwrap();
    let mut failures = Vec::new();
    for case in &recorded.cases {
        let table = &recorded.tables[&case.table];
        let (train, test) = (table.rows(0..table.labels.len()), table.rows(table.labels.len()..table.columns[0].len()));
        let (_, model) = fit(&case.kind, &case.settings, &training(train, table.labels.clone())).unwrap();
        let mut difference = largest_difference(&model.predict(&test).unwrap().values, &case.expected);
        if let Some(expected) = &case.shapley {
            let values = model.shapley_values(&test).unwrap().unwrap().values;
            let second: Vec<f64> = values.chunks(table.columns.len()).skip(1).step_by(2).flatten().copied().collect();
            difference = difference.max(largest_difference(&second, expected));
        }
        // XGBoost works in single precision.
        if difference > 1e-5 {
            failures.push(format!("{} {} on {} is off by {difference}", case.kind, case.settings, case.table));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
