//! Logistic regression on tables that trouble solvers.

use serde_json::json;

use crate::support::{fit, frame, noise, training};

const KIND: &str = "logistic-regression";

#[test]
fn a_wide_table_with_rare_levels_ends_where_the_gradient_vanishes() {
    let dense = noise(700, 280, 3).train.frame;
    let rare = (0..20).map(|level| Vec::from_iter((0..700).map(|row| f64::from(row % 37 == level) * 2.0)));
    let columns = dense.inputs().unwrap().into_iter().map(<[f64]>::to_vec).chain(rare);
    let data = training(frame(columns), (0..700).map(|row| row % 3).collect());
    let (artifact, model) = fit(KIND, &json!({}), &data).unwrap();
    assert_eq!(artifact.notes, [""; 0]);
    let probabilities = model.predict(&data.train.frame).unwrap();
    let coefficients = artifact.table("coefficients").unwrap().floats("coefficient").unwrap();
    for (class, coefficients) in coefficients.chunks(300).enumerate() {
        let residual = |row: usize| probabilities.values[row * 3 + class] - f64::from(row % 3 == class);
        for (input, coefficient) in data.train.frame.inputs().unwrap().iter().zip(coefficients) {
            let slope = coefficient + (0..700).map(|row| residual(row) * input[row]).sum::<f64>();
            // At the start, slopes are in the hundreds.
            assert!(slope.abs() < 0.02, "{slope}");
        }
    }
}

#[test]
fn wide_tables_of_correlated_and_unscaled_columns_converge_in_few_steps() {
    for width in [200, 600, 2000] {
        let own = noise(400, width, 2).train.frame;
        let own = own.inputs().unwrap();
        // Every column has much of one of ten others, on a scale of its own. The first row comes many times.
        let value = |column: usize, row: usize| {
            let row = if row.is_multiple_of(25) { 0 } else { row };
            (own[column][row] + 30.0 * own[column % 10][row]) * 10f64.powi(column as i32 % 3 - 2)
        };
        let columns = (0..width).map(|column| Vec::from_iter((0..400).map(|row| value(column, row))));
        let data = training(frame(columns), (0..400).map(|row| row % 2).collect());
        let (artifact, model) = fit(KIND, &json!({"max_iterations": 320}), &data).unwrap();
        assert_eq!(artifact.notes, [""; 0], "{width} columns");
        let probabilities = model.predict(&data.train.frame).unwrap().of_class(1);
        let coefficients = &artifact.table("coefficients").unwrap().floats("coefficient").unwrap()[width..];
        for (column, coefficient) in coefficients.iter().enumerate() {
            let pull = |row: usize| (probabilities[row] - (row % 2) as f64) * value(column, row);
            let slope = coefficient + (0..400).map(pull).sum::<f64>();
            assert!(slope.abs() < 0.02, "{width} columns: {slope}");
        }
    }
}

#[test]
fn separable_copies_of_a_column_of_timestamps_converge() {
    let seconds: Vec<f64> = (0..40).map(|day| 1.7e9 + 86400.0 * f64::from(day)).collect();
    let data = training(frame([seconds.clone(), seconds]), (0..40).map(|day| u32::from(day >= 25)).collect());
    let (artifact, model) = fit(KIND, &json!({}), &data).unwrap();
    assert_eq!(artifact.notes, [""; 0]);
    assert_eq!(model.predict(&data.train.frame).unwrap().predicted(), *data.train.labels);
}

#[test]
fn too_few_steps_leave_a_note() {
    let (artifact, _) = fit(KIND, &json!({"max_iterations": 1}), &noise(50, 3, 2)).unwrap();
    assert!(artifact.notes[0].contains("raise `max_iterations`"));
}

#[test]
fn weighting_a_class_that_does_not_exist_lists_the_classes() {
    let error = fit(KIND, &json!({"class_weight": {"sick": 2}}), &noise(50, 3, 2)).err().unwrap();
    assert_eq!(error.to_string(), "`class_weight` names the class `sick`, but the classes are `0`, `1`");
}

#[test]
fn balancing_shifts_priors_only_when_the_counts_differ() {
    let shifts =
        |rows| fit(KIND, &json!({"class_weight": "balanced"}), &noise(rows, 3, 2)).unwrap().1.weights_classes();
    assert!(!shifts(50));
    assert!(shifts(51));
}
