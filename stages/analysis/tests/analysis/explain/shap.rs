use std::collections::BTreeSet;

use foldwise_api::{Attributions, Select};

use super::*;

/// Has interactions of every order.
fn tangled(row: &[f64]) -> f64 {
    let terms = row.iter().zip(row.iter().cycle().skip(1)).enumerate();
    let logit: f64 = terms.map(|(place, (a, b))| (a - 0.5) * (0.3 + b) * (place % 4 + 1) as f64).sum();
    1.0 / (1.0 + (-logit).exp())
}

/// Shapley's formula over every subset of all the columns, with the mean over `background` as a subset's worth.
fn brute_force(model: fn(&[f64]) -> f64, rows: &Frame, background: &Frame) -> Vec<f64> {
    let columns = rows.features.len();
    let factorial = |count: usize| (1..=count).map(|it| it as f64).product::<f64>();
    let background: Vec<Vec<f64>> = (0..background.rows()).map(|row| inputs(background, row)).collect();
    let mut values = Vec::new();
    for row in (0..rows.rows()).map(|row| inputs(rows, row)) {
        let masked = |subset: usize, other: &Vec<f64>| {
            model(&(0..columns).map(|it| if subset >> it & 1 == 1 { row[it] } else { other[it] }).collect::<Vec<_>>())
        };
        let mean = |subset| background.iter().map(|other| masked(subset, other)).sum::<f64>() / background.len() as f64;
        let worth: Vec<f64> = (0..1 << columns).map(mean).collect();
        values.extend((0..columns).map(|column| {
            let gain = |subset: usize| {
                let size = subset.count_ones() as usize;
                let weight = factorial(size) * factorial(columns - size - 1) / factorial(columns);
                weight * (worth[subset | 1 << column] - worth[subset])
            };
            (0..1 << columns).filter(|subset| subset >> column & 1 == 0).map(gain).sum::<f64>()
        }));
    }
    values
}

fn shap_values(case: &Case, settings: &Explain, seed: u64) -> Vec<f64> {
    for_yes(case.explain(settings, seed).unwrap().table("values").unwrap(), "value")
}

#[test]
fn enumeration_equals_brute_force() {
    // With two levels, rows share many values, and some equal a background row.
    for (columns, levels) in (1..=11).flat_map(|columns| [(columns, 2), (columns, 1000)]) {
        let (train, test) = (uniform(6, columns, levels, 1), uniform(3, columns, levels, 2));
        let expected = brute_force(tangled, &test, &train);
        let found = shap_values(&Case::new(Formula::new(tangled), train, test), &only(Method::Shap), 0);
        assert!(largest_gap(&found, &expected) < 1e-12, "{columns} columns of {levels} levels");
    }
}

#[test]
fn sampling_approaches_brute_force_and_always_adds_up() {
    let (train, test) = (uniform(8, 14, 1000, 1), uniform(2, 14, 1000, 2));
    let expected = brute_force(tangled, &test, &train);
    let answers: Vec<f64> = (0..2).map(|row| tangled(&inputs(&test, row))).collect();
    let case = Case::new(Formula::new(tangled), train, test);
    // The largest value is about 0.2.
    for (samples, tolerance) in [(2, 0.1), (200, 0.02), (2048, 0.003), (16_000, 0.001), (16_384, 1e-12)] {
        let artifact = case.explain(&Explain { samples, ..only(Method::Shap) }, 0).unwrap();
        let gap = largest_gap(&for_yes(artifact.table("values").unwrap(), "value"), &expected);
        assert!(gap < tolerance, "{samples} samples are off by {gap}");
        assert!(largest_gap(&for_yes(artifact.table("outputs").unwrap(), "output"), &answers) < 1e-12);
    }
}

#[test]
fn a_linear_model_gets_a_value_for_every_column() {
    for (columns, samples) in [(15, 2048), (200, 100)] {
        let weight = move |column: usize| (column + 1) as f64 / (columns * columns) as f64;
        let model = Formula::new(move |row| row.iter().enumerate().map(|(column, x)| weight(column) * x).sum());
        let (train, test) = (uniform(5, columns, 1000, 1), uniform(1, columns, 1000, 2));
        let mean = |column: usize| (0..5).map(|row| inputs(&train, row)[column]).sum::<f64>() / 5.0;
        let expected: Vec<f64> = (0..columns).map(|it| weight(it) * (inputs(&test, 0)[it] - mean(it))).collect();
        let found = shap_values(&Case::new(model, train, test), &Explain { samples, ..only(Method::Shap) }, 0);
        assert!(largest_gap(&found, &expected) < 1e-12);
    }
}

#[test]
fn the_model_sees_each_masked_row_once_and_no_pruned_column() {
    let model = Formula::new(tangled);
    let kept = Select(["x1", "x20", "x3", "x39"].map(String::from).to_vec());
    let case = Case::new(model.clone(), uniform(100, 40, 2, 1), uniform(1, 40, 2, 2)).through(kept);
    let values = shap_values(&case, &only(Method::Shap), 0);
    let used: Vec<usize> = (0..40).filter(|&column| values[column] != 0.0).collect();
    assert_eq!(used, [1, 3, 20, 39]);
    // Four binary columns make 16 rows: once as masked rows, once as real rows, and the row's own prediction.
    assert!(model.seen.lock().unwrap().len() <= 2 * 16 + 1);
}

#[test]
fn the_background_is_seeded_and_has_only_training_rows() {
    let model = Formula::new(tangled);
    let (train, test) = (uniform(200, 3, 1 << 30, 1), uniform(50, 3, 1 << 30, 2));
    let firsts = |frame: &Frame| (0..frame.rows()).map(|row| inputs(frame, row)[0].to_bits()).collect::<BTreeSet<_>>();
    let (of_train, of_test) = (firsts(&train), firsts(&test));
    let case = Case::new(model.clone(), train, test);
    let settings = Explain { rows: 2, ..only(Method::Shap) };
    let first = shap_values(&case, &settings, 0);
    let seen: BTreeSet<u64> = model.seen.lock().unwrap().iter().map(|row| row[0].to_bits()).collect();
    assert_eq!((seen.intersection(&of_train).count(), seen.intersection(&of_test).count()), (20, 2));
    assert_eq!(first, shap_values(&case, &settings, 0));
    assert_ne!(first, shap_values(&case, &settings, 1));
}

/// Has log odds of 1 + x0, and claims that x0's Shapley value is `factor` times x0.
struct OwnValues {
    factor: f64,
}

impl Predictor for OwnValues {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        Ok(Probabilities::from_logits(2, frame.inputs()?[0].iter().flat_map(|x| [0.0, 1.0 + x]).collect()))
    }

    fn shapley_values(&self, frame: &Frame) -> Option<Result<Attributions>> {
        let values = frame.inputs().unwrap()[0].iter().flat_map(|x| [0.0, self.factor * x]).collect();
        Some(Ok(Attributions { values, baseline: vec![0.0, 1.0], are_logits: true }))
    }
}

#[test]
fn a_models_own_values_are_used_if_they_add_up() {
    let test = uniform(4, 1, 1000, 2);
    let case = |factor| Case::new(Arc::new(OwnValues { factor }), uniform(9, 1, 1000, 1), test.clone());
    let artifact = case(1.0).explain(&only(Method::Shap), 0).unwrap();
    assert_eq!(for_yes(artifact.table("values").unwrap(), "value"), test.inputs().unwrap()[0]);
    assert_eq!(artifact.table("outputs").unwrap().text("unit").unwrap().distinct(), ["logit"]);
    let error = case(1.1).explain(&only(Method::Shap), 0).unwrap_err();
    assert!(error.to_string().contains("do not add up"), "{error}");
}
