use foldwise_analysis::metrics::{Metric, expected_calibration_error, fold_metrics};
use foldwise_api::{Feature, Probabilities};
use serde_json::json;

use crate::studies::{Trial, expect, is_close, match_fixtures, of_two_classes, select, summarise};

#[test]
fn every_table_matches_scikit_learn_and_statsmodels() {
    match_fixtures("evaluate", json!({"by": "sex"}), "evaluate");
}

#[test]
fn the_first_tables_are_the_summary_and_the_folds() {
    let artifact = Trial::usual().run("evaluate", json!({}));
    let header = |place: usize| {
        let (name, table) = &artifact.tables[place];
        format!("{name}: {}", table.columns().iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(header(0), "summary: model metric mean sd low high folds");
    assert_eq!(header(1), "folds: model repeat fold metric value");
    assert_eq!(artifact.table("subgroups").unwrap().rows(), 0);
    assert_eq!(artifact.notes, [""; 0]);
}

#[test]
fn a_class_with_fewer_rows_than_folds_gives_nulls_and_a_reason() {
    let labels: Vec<u32> = (0..30).map(|row| u32::from(row < 3)).collect();
    let model = (0..30).map(|row| if row < 2 { 0.9 } else { 0.01 * f64::from(row) }).collect();
    let artifact = Trial::binary(&labels, 5, &[("model", model)]).run("evaluate", json!({}));
    assert_eq!(select(&artifact, "folds", &json!({"metric": "auroc", "value": null})).len(), 2);
    expect(&artifact, "summary", json!({"metric": "auroc", "mean": 2.0 / 3.0, "folds": 3}));
    expect(&artifact, "summary", json!({"metric": "accuracy", "folds": 5}));
    assert!(artifact.notes[0].starts_with("class `1` has no test row in 2 of 5 folds"), "{:?}", artifact.notes);
    assert!(artifact.notes[0].ends_with("at most 3 folds can all test it"));
    assert!(artifact.notes[1].starts_with("`model` never predicts class `1` in 3 of 5 folds"));
}

#[test]
fn a_class_that_is_never_predicted_lowers_macro_precision() {
    let probabilities = Probabilities::new(3, vec![0.6, 0.4, 0.0, 0.3, 0.7, 0.0, 0.2, 0.8, 0.0]);
    let metrics = fold_metrics(&[0, 1, 2], &probabilities, None);
    assert!(metrics.contains(&(Metric::MacroPrecision, Some(0.5))));
    let loss = metrics.iter().find(|(metric, _)| *metric == Metric::LogLoss).unwrap().1.unwrap();
    assert!(is_close(loss, -(0.6 * 0.7 * f64::EPSILON).ln() / 3.0));
}

#[test]
fn a_probability_of_one_falls_in_the_last_bin() {
    assert!(is_close(expected_calibration_error(&[1, 0], &of_two_classes(&[0.95, 1.0]), 10), 0.475));
}

#[test]
fn a_perfect_score_on_few_rows_does_not_claim_certainty() {
    let labels: Vec<u32> = (0..50).map(|row| u32::from(row < 10)).collect();
    let model = labels.iter().map(|&label| 0.1 + 0.8 * f64::from(label)).collect();
    let artifact = Trial::binary(&labels, 5, &[("model", model)]).run("evaluate", json!({}));
    // Wilson's interval for 10 of 10.
    expect(&artifact, "summary", json!({"metric": "sensitivity", "mean": 1, "low": 0.7224672, "high": 1}));
    expect(&artifact, "confusion", json!({"label": "1", "predicted": "1", "low": 0.7224672, "high": 1}));
    expect(&artifact, "summary", json!({"metric": "auroc", "mean": 1, "low": null, "high": null}));
    expect(&artifact, "calibration", json!({"measure": "slope", "estimate": null}));
}

#[test]
fn the_baseline_answers_with_the_majority_class() {
    let artifact = Trial::usual().run("evaluate", json!({}));
    for (metric, mean) in [("accuracy", 0.6), ("auroc", 0.5), ("sensitivity", 0.0), ("mcc", 0.0), ("brier", 0.24)] {
        expect(&artifact, "baseline", json!({"model": "majority class", "metric": metric, "mean": mean}));
    }
}

#[test]
fn models_with_other_folds_are_scored_and_get_their_own_baseline() {
    let mut other = Trial::usual();
    other.folds = vec![(0..150).map(|row| row % 3).collect()];
    let models = vec![Trial::usual().tested().remove(0), other.tested().remove(1)];
    let artifact = summarise("evaluate", json!({}), models).unwrap();
    expect(&artifact, "summary", json!({"model": "sharp", "metric": "auroc", "folds": 3}));
    expect(&artifact, "baseline", json!({"model": "majority class (folds of sharp)", "metric": "auroc", "folds": 3}));
}

#[test]
fn repeating_the_same_folds_narrows_no_interval() {
    let mut trial = Trial::usual();
    let once = trial.run("evaluate", json!({"by": "sex"}));
    trial.folds = vec![trial.folds[0].clone(); 3];
    let thrice = trial.run("evaluate", json!({"by": "sex"}));
    for table in ["summary", "confusion", "calibration", "reliability", "subgroups"] {
        for row in select(&once, table, &json!({"model": "coarse"})) {
            expect(&thrice, table, row);
        }
    }
}

#[test]
fn the_area_under_the_roc_curve_is_the_summarys() {
    let artifact = Trial::usual().run("evaluate", json!({}));
    let points = select(&artifact, "roc", &json!({"model": "coarse"}));
    let points: Vec<[f64; 2]> = points.iter().map(|it| ["fpr", "tpr"].map(|axis| it[axis].as_f64().unwrap())).collect();
    let area: f64 = points.windows(2).map(|it| (it[1][0] - it[0][0]) * (it[0][1] + it[1][1]) / 2.0).sum();
    let auroc = expect(&artifact, "summary", json!({"model": "coarse", "metric": "auroc"}))["mean"].as_f64().unwrap();
    assert!((area - auroc).abs() < 1e-3, "{area} is not {auroc}");
    assert_eq!([points[0], points[points.len() - 1]], [[0.0, 0.0], [1.0, 1.0]]);
}

#[test]
fn numeric_subgroups_are_values_or_quartiles_and_gaps_are_one_more() {
    let mut trial = Trial::usual();
    let ages = (1..=150).map(|row| if row > 120 { f64::NAN } else { f64::from(row) });
    trial.features.push(Feature::numeric("age", ages.collect()));
    trial.features.push(Feature::numeric("smokes", (0..150).map(|row| f64::from(row < 50)).collect()));
    let artifact = trial.run("evaluate", json!({"by": ["age", "smokes", "age"]}));
    let found = select(&artifact, "subgroups", &json!({"model": "weak", "metric": "accuracy"}));
    let found: Vec<_> = found.iter().map(|row| json!([row["level"], row["rows"]])).collect();
    let bands = [json!("up to 30"), json!("over 30 to 60"), json!("over 60 to 90"), json!("over 90"), json!(null)];
    assert_eq!(found[..5], bands.map(|level| json!([level, 30])));
    assert_eq!(found[5..], [json!(["0", 100]), json!(["1", 50])]);
}

#[test]
fn bad_input_is_named() {
    let error = |settings, trial: &Trial| format!("{:#}", summarise("evaluate", settings, trial.tested()).unwrap_err());
    let mut trial = Trial::usual();
    assert!(error(json!({"by": "Sex"}), &trial).contains("not a feature column: did you mean `sex`?"));
    trial.models[1].1.values[0] = f64::NAN;
    assert_eq!(error(json!({}), &trial), "`sharp` has probabilities that are not numbers from 0 to 1 in fold 0");
}

#[test]
fn leaving_one_row_out_works() {
    let trial = Trial::binary(&[0, 1, 0, 1], 4, &[("a", vec![0.2, 0.9, 0.6, 0.4]), ("b", vec![0.0, 1.0, 0.0, 1.0])]);
    let artifact = trial.run("evaluate", json!({"by": "age"}));
    expect(&artifact, "summary", json!({"model": "a", "metric": "accuracy", "mean": 0.5}));
    expect(&artifact, "summary", json!({"model": "a", "metric": "auroc", "mean": null, "folds": 0}));
    let artifact = trial.run("significance-test", json!({}));
    expect(&artifact, "verdict", json!({"metric": "auroc", "text": "No fold has a defined auroc."}));
    expect(&artifact, "tests", json!({"test": "delong", "estimate": -0.25}));
}
