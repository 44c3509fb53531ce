//! `ensemble`, `threshold`, and calibration on inner folds.

use serde_json::Value;

use crate::support::{PIPELINE, Study, files, table};

fn numbers(rows: &[Value], column: &str) -> Vec<f64> {
    rows.iter().map(|row| row[column].as_f64().unwrap()).collect()
}

#[test]
fn an_ensemble_is_the_weighted_mean_of_members_with_chains_of_their_own() {
    let study = Study::new();
    study.write("table.csv", &table(300));
    study.add("poor: { kind: knn, from: encoded, neighbours: 1 }");
    study.add("trees: { kind: xgboost, from: folds, trees: 30 }");
    study.add("best: { kind: ensemble, from: [linear, poor, trees] }");
    study.add("why: { kind: explain, from: best, methods: [shap, lime], rows: 2 }");
    study.run("");
    let (table, best) = (study.show("best --table weights --fold 1"), study.show("best --fold 1"));
    let weights = numbers(&table, "weight");
    assert!(
        (weights.iter().sum::<f64>() - 1.0).abs() < 1e-12 && weights[1] < weights[0].min(weights[2]),
        "{weights:?}"
    );
    let members = ["linear", "poor", "trees"].map(|name| numbers(&study.show(&format!("{name} --fold 1")), "p_ill"));
    for (row, answer) in numbers(&best, "p_ill").into_iter().enumerate() {
        let mean: f64 = members.iter().zip(&weights).map(|(member, weight)| weight * member[row]).sum();
        assert!((answer - mean).abs() < 1e-12);
    }
    let reached = numbers(&study.show("best --table fit --fold 1"), "score")[0];
    assert!(numbers(&table, "score").iter().all(|&alone| reached <= alone + 1e-3));
}

#[test]
fn held_out_predictions_are_cached_per_member_and_outlive_a_clean_up() {
    let study = Study::new();
    study.add("near: { kind: knn, from: scaled }");
    study.add("best: { kind: ensemble, from: [bayes, linear] }");
    study.run("");
    study.foldwise("cache gc").exits(0).says("Removed 0 results");
    let records = || files(&study.path(".foldwise/records")).len();
    let before = records();
    study.edit("study.yaml", "[bayes, linear]", "[bayes, linear, near]");
    let tasks = study.run("");
    assert!(tasks.stages("ran").iter().all(|stage| ["best", "scores"].contains(stage)));
    assert_eq!(records() - before, tasks.with_status("ran").count() + 3, "one more result per fold");
}

#[test]
fn validation_rows_are_used_only_when_there_are_enough() {
    let study = Study::of(&PIPELINE.replace("folds: 3", "folds: 3, validation: 0.25"));
    study.add("best: { kind: ensemble, from: [bayes, linear] }");
    let rows_learnt_from = |rows, arguments: &str| {
        study.write("table.csv", &table(rows));
        study.run(arguments);
        numbers(&study.show(&format!("best --table fit --fold 0 {arguments}")), "rows")[0]
    };
    assert_eq!(rows_learnt_from(90, ""), 45.0);
    assert_eq!(rows_learnt_from(1800, ""), 300.0);
    study.edit("study.yaml", "[bayes, linear]", "[bayes, linear], held_out: inner");
    assert_eq!(rows_learnt_from(1800, ""), 900.0);
}

#[test]
fn a_threshold_meets_its_rate_on_test_rows_and_moves_no_probability() {
    let study = Study::new();
    study.write("table.csv", &table(6000));
    study.add("calibrated: { kind: temperature-scale, from: bayes, held_out: inner }");
    study.add("screen: { kind: threshold, from: calibrated, sensitivity: 0.95 }");
    study.add("confirm: { kind: threshold, from: calibrated, specificity: 0.98 }");
    study.add("youden: { kind: threshold, from: calibrated }");
    study.add("f1: { kind: threshold, from: calibrated, maximise: f1 }");
    study.run("");
    assert!((study.mean("scores", "screen", "sensitivity") - 0.95).abs() < 0.012);
    assert!((study.mean("scores", "confirm", "specificity") - 0.98).abs() < 0.006);
    assert!(study.mean("scores", "calibrated", "sensitivity") < 0.8);
    assert!(study.mean("scores", "youden", "macro_recall") > study.mean("scores", "calibrated", "macro_recall"));
    assert!(
        ["screen", "confirm"].iter().all(|other| study.mean("scores", "f1", "f1") > study.mean("scores", other, "f1"))
    );
    for metric in ["auroc", "log_loss", "ece"] {
        assert_eq!(study.mean("scores", "screen", metric), study.mean("scores", "calibrated", metric));
    }
    let threshold = numbers(&study.show("screen --table threshold --fold 0"), "threshold")[0];
    let follows = |row: &Value| (row["p_ill"].as_f64().unwrap() >= threshold) == (row["predicted"] == "ill");
    assert!(study.show("screen --fold 0").iter().all(follows));
}

#[test]
fn a_threshold_follows_the_positive_class_and_says_when_rows_are_too_few() {
    let study = Study::new();
    study.add("screen: { kind: threshold, from: linear, sensitivity: 0.99 }");
    study.foldwise("run study.yaml").exits(0).says("too few held-out rows to promise a sensitivity of 0.99");
    study.edit("study.yaml", "target: outcome", "target: outcome, positive: well");
    study.run("");
    assert_eq!(study.show("screen --table threshold")[0]["class"], "well");
    study.edit("study.yaml", "sensitivity: 0.99", "class: sick");
    study.foldwise("run study.yaml").exits(1).says("one of `ill`, `well`");
}

#[test]
fn the_report_shows_what_the_folds_chose_and_drafts_its_methods() {
    let study = Study::new();
    study.add("tuned: { kind: tune, from: linear, trials: 3 }");
    study.add("chosen: { kind: cfa-sa, from: bayes }");
    study.add("best: { kind: ensemble, from: [tuned, chosen] }");
    study.add("screen: { kind: threshold, from: best, sensitivity: 0.9 }");
    study.add("report: { kind: report }");
    study.run("");
    let (page, methods) = (study.read("results/study/report.html"), study.read("results/study/methods.txt"));
    for caption in ["The weights in", "The probability from which", "The changes of settings", "The columns that"] {
        assert!(page.contains(caption), "{caption}");
    }
    for words in ["screen (an ensemble of chosen and tuned, then threshold)", "up to 3 trials", "a sensitivity of 0.9"]
    {
        assert!(methods.contains(words), "{methods}");
    }
}

#[test]
fn mistakes_in_combinations_are_named() {
    let study = Study::new();
    study.add("again: { kind: split, from: data, folds: 4 }");
    study.add("other: { kind: random-forest, from: again }");
    study.add("best: { kind: ensemble, from: [linear, other] }");
    study.add("screen: { kind: threshold, from: linear, sensitivity: 0.9, specificity: 0.9 }");
    study.add("strict: { kind: threshold, from: linear, held_out: validation }");
    study.add("mean: { kind: ensemble, from: [bayes, strict] }");
    let output = study.foldwise("validate study.yaml").exits(2).says("under different splits");
    output.says("both set the threshold").says("lose the threshold").says("`strict` needs validation rows");
}

#[test]
fn an_exported_threshold_is_stated_and_reads_rows_as_other_programs_save_them() {
    let study = Study::of(&PIPELINE.replace("target: outcome", "target: outcome, types: { site: categorical }"));
    study.write("table.csv", &table(90).replace("north", "TRUE").replace("south", "3"));
    study.add("screen: { kind: threshold, from: linear }");
    study.run("");
    study
        .foldwise("export study.yaml screen --output m.foldwise")
        .exits(0)
        .says("answers `ill` from a probability of 0.");
    assert_eq!(study.foldwise("predict m.foldwise --describe").exits(0).json()["thresholds"][0][0], "ill");
    study.write("new.csv", "age,dose,site\n50,1,TRUE\n50,1,3\n");
    let expected = study.foldwise("predict m.foldwise new.csv").exits(0).stdout;
    study.write("new.csv", "age,dose,site\n50,1,true\n,,\n50,1,3.0\n");
    let output =
        study.foldwise("predict m.foldwise new.csv").exits(0).says("1 line with only empty cells, first line 3");
    assert_eq!(output.stdout, expected);
}
