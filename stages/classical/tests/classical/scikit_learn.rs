//! Probabilities beside scikit-learn's, which `scikit_learn.py` recorded.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::support::{fit, frame, largest_difference, training};

#[derive(Deserialize)]
struct Recorded {
    tables: BTreeMap<String, RecordedTable>,
    cases: Vec<Case>,
}

/// The rows beyond the labels are the test rows.
#[derive(Deserialize)]
struct RecordedTable {
    columns: Vec<Vec<f64>>,
    labels: Vec<u32>,
}

#[derive(Deserialize)]
struct Case {
    kind: String,
    settings: Value,
    table: String,
    expected: Vec<f64>,
}

fn assert_matches(kind: &str, tolerance: f64) {
    let recorded: Recorded = serde_json::from_str(include_str!("scikit_learn.json")).unwrap();
    let cases: Vec<&Case> = recorded.cases.iter().filter(|case| case.kind == kind).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let RecordedTable { columns, labels } = &recorded.tables[&case.table];
        let train = frame(columns.iter().map(|column| column[..labels.len()].to_vec()));
        let test = frame(columns.iter().map(|column| column[labels.len()..].to_vec()));
        let (artifact, model) = fit(kind, &case.settings, &training(train, labels.clone())).unwrap();
        let difference = largest_difference(&model.predict(&test).unwrap().values, &case.expected);
        assert!(difference < tolerance, "{} on {} is off by {difference}", case.settings, case.table);
        assert_eq!(artifact.notes, [""; 0]);
    }
}

#[test]
fn logistic_regression_reaches_the_optimum_on_scaled_and_unscaled_columns() {
    assert_matches("logistic-regression", 1e-4);
}
