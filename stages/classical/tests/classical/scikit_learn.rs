//! Answers beside scikit-learn's, which `scikit_learn.py` recorded.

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
    output: Output,
    expected: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Output {
    Probabilities,
    Classes,
    Decisions,
}

fn assert_matches(kind: &str, output: Output, tolerance: f64) {
    let recorded: Recorded = serde_json::from_str(include_str!("scikit_learn.json")).unwrap();
    let cases: Vec<&Case> = recorded.cases.iter().filter(|case| case.kind == kind && case.output == output).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let RecordedTable { columns, labels } = &recorded.tables[&case.table];
        let train = frame(columns.iter().map(|column| column[..labels.len()].to_vec()));
        let test = frame(columns.iter().map(|column| column[labels.len()..].to_vec()));
        let (artifact, model) = fit(kind, &case.settings, &training(train, labels.clone())).unwrap();
        let probabilities = model.predict(&test).unwrap();
        let answers = match output {
            Output::Probabilities => probabilities.values,
            Output::Classes => probabilities.predicted().into_iter().map(f64::from).collect(),
            Output::Decisions => crate::svm::decisions(&artifact, &test),
        };
        let difference = largest_difference(&answers, &case.expected);
        assert!(difference < tolerance, "{kind} {} on {} is off by {difference}", case.settings, case.table);
        assert!(!artifact.notes.iter().any(|note| note.contains("converge")));
    }
}

#[test]
fn logistic_regression_reaches_the_optimum_on_scaled_and_unscaled_columns() {
    assert_matches("logistic-regression", Output::Probabilities, 1e-4);
}

#[test]
fn models_with_a_closed_form_agree_to_the_recorded_digits() {
    for kind in ["gaussian-nb", "bernoulli-nb", "multinomial-nb", "complement-nb", "nearest-centroid", "knn"] {
        assert_matches(kind, Output::Probabilities, 1e-7);
    }
}

#[test]
fn nearest_centroid_without_standardising_gives_the_classes_of_predict() {
    assert_matches("nearest-centroid", Output::Classes, 0.5);
}

#[test]
fn svm_has_the_same_decision_values_with_each_kernel() {
    assert_matches("svm", Output::Decisions, 1e-3);
}

#[test]
fn svm_probabilities_differ_only_as_inner_folds_do() {
    // scikit-learn's own draws stray this far from their mean.
    assert_matches("svm", Output::Probabilities, 0.06);
}
