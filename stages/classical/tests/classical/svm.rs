//! The SVM on tables that take its solver many rounds, and on those that it cannot solve.

use foldwise_api::{Artifact, FitData, Frame, NULL_INDEX};
use serde_json::json;

use crate::support::{fit, frame, largest_difference, noise, training};

/// Each row's decision value for each pair of classes, worked out plainly from the tables.
pub fn decisions(artifact: &Artifact, rows: &Frame) -> Vec<f64> {
    let floats = |table, column: &str| artifact.table(table).unwrap().floats(column).unwrap();
    let indices = |table, column| artifact.table(table).unwrap().indices(column).unwrap();
    let (gamma, offset) = (floats("kernel", "gamma")[0], floats("kernel", "offset")[0]);
    let (degree, centres) = (indices("kernel", "degree")[0], floats("inputs", "centre"));
    let vectors: Vec<&[f64]> = (0..centres.len()).map(|place| floats("vectors", &format!("x{place}"))).collect();
    let inputs = rows.inputs().unwrap();
    let kernel = |row: usize, vector: usize| {
        let values = (0..centres.len()).map(|it| (inputs[it][row] - centres[it], vectors[it][vector] - centres[it]));
        match degree {
            NULL_INDEX => (-gamma * values.map(|(a, b)| (a - b).powi(2)).sum::<f64>()).exp(),
            _ => (gamma * values.map(|(a, b)| a * b).sum::<f64>() + offset).powi(degree as i32),
        }
    };
    let mut decisions = floats("pairs", "intercept").repeat(rows.rows());
    for (row, decisions) in decisions.chunks_mut(floats("pairs", "intercept").len()).enumerate() {
        let places = indices("coefficients", "pair").iter().zip(indices("coefficients", "vector"));
        for ((&pair, &vector), coefficient) in places.zip(floats("coefficients", "coefficient")) {
            decisions[pair as usize] += coefficient * kernel(row, vector as usize);
        }
    }
    decisions
}

/// Two overlapping classes, in more rows than a round or a block of predictions takes.
fn overlapping() -> FitData {
    let mut data = noise(1500, 4, 2);
    let labels = data.train.frame.matrix(|value| value).unwrap().values;
    data.train.labels =
        labels.chunks(4).map(|row| u32::from(row[1] * row[2] > 1.0 + row[0])).collect::<Vec<_>>().into();
    data.train.frame.features.remove(0);
    data
}

#[test]
fn many_rounds_end_where_the_optimality_conditions_hold() {
    let data = overlapping();
    for (kernel, c) in [("rbf", 1.0), ("rbf", 200.0), ("linear", 10.0)] {
        let (artifact, model) = fit("svm", &json!({"kernel": kernel, "c": c}), &data).unwrap();
        assert_eq!(artifact.notes, [""; 0]);
        let coefficients = artifact.table("coefficients").unwrap();
        let (vectors, coefficients) =
            (coefficients.indices("vector").unwrap(), coefficients.floats("coefficient").unwrap());
        assert!(coefficients.iter().sum::<f64>().abs() < 1e-8);

        let first_inputs = artifact.table("vectors").unwrap().floats("x0").unwrap();
        let decisions = decisions(&artifact, &data.train.frame);
        for (row, value) in data.train.frame.inputs().unwrap()[0].iter().enumerate() {
            let sign = 2.0 * f64::from(data.train.labels[row]) - 1.0;
            let place = vectors.iter().position(|&vector| first_inputs[vector as usize] == *value);
            let (alpha, margin) = (sign * place.map_or(0.0, |place| coefficients[place]), sign * decisions[row]);
            assert!((0.0..=c).contains(&alpha));
            assert!((alpha == c || margin > 0.998) && (alpha == 0.0 || margin < 1.002), "{kernel}: {alpha}, {margin}");
        }

        let pairs = artifact.table("pairs").unwrap();
        let (slope, offset) = (pairs.floats("slope").unwrap()[0], pairs.floats("offset").unwrap()[0]);
        let expected: Vec<f64> = decisions.iter().map(|it| 1.0 / (1.0 + (-slope * it - offset).exp())).collect();
        assert!(largest_difference(&model.predict(&data.train.frame).unwrap().of_class(1), &expected) < 1e-3);
    }
}

#[test]
fn memorising_noise_does_not_make_the_probabilities_confident() {
    let data = noise(400, 6, 2);
    let (artifact, model) = fit("svm", &json!({"c": 100, "gamma": 1}), &data).unwrap();
    let decided: Vec<u32> = decisions(&artifact, &data.train.frame).iter().map(|&it| u32::from(it > 0.0)).collect();
    assert_eq!(decided, *data.train.labels);
    assert!(largest_difference(&model.predict(&data.train.frame).unwrap().values, &[0.5; 800]) < 0.15);
}

#[test]
fn timestamps_keep_their_last_digits() {
    let data = training(frame([(0..40).map(|it| 1.7e9 + f64::from(it)).collect()]), [[0; 20], [1; 20]].concat());
    let (_, model) = fit("svm", &json!({}), &data).unwrap();
    assert_eq!(model.predict(&data.train.frame).unwrap().predicted(), *data.train.labels);
}

#[test]
fn too_few_steps_leave_a_note() {
    let (artifact, _) = fit("svm", &json!({"max_iterations": 1}), &overlapping()).unwrap();
    assert!(artifact.notes[0].contains("raise `max_iterations`"));
}

#[test]
fn classes_that_cannot_be_told_apart_get_their_priors_and_a_note() {
    let data = training(frame([vec![3.0; 100]]), (0..100).map(|row| u32::from(row < 20)).collect());
    let (artifact, model) = fit("svm", &json!({}), &data).unwrap();
    assert!(artifact.notes[0].contains("could not tell `0` from `1`"));
    assert!(largest_difference(&model.predict(&frame([vec![3.0]])).unwrap().values, &[0.8, 0.2]) < 0.01);
}
