//! `evaluate` on an external cohort.

use std::ops::Range;

use serde_json::Value;

use crate::export::cells;
use crate::support::{Output, PIPELINE, Study, table};

/// Some rows of one long table, each with its own identifier.
fn rows(range: Range<usize>) -> String {
    let table = table(200);
    let lines = Vec::from_iter(table.lines());
    format!("patient_id,{}\n", lines[0]) + &String::from_iter(range.map(|row| format!("P{row},{}\n", lines[1 + row])))
}

fn study() -> Study {
    let study = Study::of(&PIPELINE.replace("kind: evaluate", "kind: evaluate, external: other, resamples: 100"));
    study.add("other: { kind: load, path: other.csv, target: outcome }");
    study.write("table.csv", &rows(0..90));
    study.write("other.csv", &rows(90..150));
    study
}

fn score(study: &Study, metric: &str) -> Value {
    let scores = study.show("scores --table external");
    scores.into_iter().find(|row| row["model"] == "linear" && row["metric"] == metric).unwrap()
}

#[track_caller]
fn refusal(study: &Study) -> Output {
    study.foldwise("run study.yaml").exits(1).says("the external cohort `other`")
}

#[test]
fn the_exported_model_is_the_one_that_is_scored_and_reported() {
    let study = study();
    study.add("report: { kind: report }");
    study.run("");
    study.export("linear");
    let predicted = cells(&study.predict(&rows(90..150), "").exits(0).stdout);
    let error = |(answer, row): (&Vec<String>, &Vec<String>)| {
        (answer[3].parse::<f64>().unwrap() - f64::from(row[4] == "ill")).powi(2)
    };
    let brier = predicted.iter().zip(&cells(&rows(90..150))).skip(1).map(error).sum::<f64>() / 60.0;
    let found = score(&study, "brier");
    let [value, low, high] = ["value", "low", "high"].map(|column| found[column].as_f64().unwrap());
    assert!((value - brier).abs() < 1e-12 && low < value && value < high, "{found}");
    assert!(study.read("results/study/report.html").contains("On the external cohort"));
    assert!(study.read("results/study/tables/external-other.csv").contains("linear"));
    assert!(study.read("results/study/methods.txt").contains("100 bootstrap resamples"));
}

#[test]
fn a_cohort_is_read_with_the_studys_types_and_matched_by_name() {
    let study = study();
    study.run("");
    let expected = score(&study, "log_loss");
    let reversed = |line: &str| Vec::from_iter(line.split(',').rev()).join(";").replace('.', ",") + "\n";
    let other =
        String::from_iter(rows(90..150).lines().map(reversed)).replace("ill;", "z;").replace(";;", ";none done;");
    study.write("other.csv", &other);
    study.edit("study.yaml", "other.csv,", "other.csv, missing: none done,");
    refusal(&study).says("it has the class `z`");
    study.edit("study.yaml", "other.csv,", "other.csv, classes: { well: well, ill: z },");
    study.run("");
    assert_eq!(score(&study, "log_loss"), expected);

    study.write("other.csv", "outcome,site,dose,age\nz,1,,71\nwell,2,,44\n");
    study.foldwise("run study.yaml").exits(0).says("`dose` in all 2 rows").says("had: `site` in 2 rows");
    study.write("other.csv", "outcome,age\nz,71\nwell,44\n");
    refusal(&study).says("lacks 2 columns that the model reads: `dose`, `site`");
}

#[test]
fn patients_who_are_in_both_are_refused() {
    let study = study();
    study.write("other.csv", &rows(90..150).replace("P95,", "p12,"));
    assert!(!refusal(&study).says("1 of its 60 rows (first row 5").says("`patient_id`").stderr.contains("p12"));
    study.run("--set scores.identifiers=[]");

    study.write("other.csv", &rows(88..150).replace('P', "Q"));
    refusal(&study).says("2 of its 62 rows").says("allow_identical_rows");
    study.foldwise("run study.yaml --set scores.allow_identical_rows=true").exits(0).says("the scores flatter");
}

#[test]
fn a_patients_visits_are_resampled_together() {
    let study = study();
    let visits =
        (90..150).fold(rows(90..150), |text, row| text.replace(&format!("P{row},"), &format!("V{},", row / 3)));
    study.write("other.csv", &visits);
    study.run("");
    let found = score(&study, "auroc");
    assert_eq!([&found["rows"], &found["patients"]], [60, 20]);
}

#[test]
fn the_other_commands_know_of_the_cohort() {
    let study = study();
    study.run("");
    study.run("").assert_ran(&[]);
    study.foldwise("cache gc").exits(0).says("Removed 0 results");
    let graph = study.foldwise("graph study.yaml").exits(0).stdout;
    let id = |name: &str| graph.lines().find_map(|line| line.trim().split_once(&format!("[\"{name}<"))).unwrap().0;
    assert!(graph.contains(&format!("{} --> {}\n", id("other"), id("scores"))));

    study.write("other.csv", &rows(90..160));
    study.foldwise("status study.yaml --check").exits(1).says("other");
    study.foldwise("status study.yaml").exits(0).says("scores");
    assert_eq!(study.run("").assert_ran(&["other", "scores"]).reason("scores"), "its cohort `other` changed");
    // No result holds an identifier, and yet a changed one is noticed.
    study.edit("table.csv", "P3,", "P100,");
    refusal(&study);

    study.edit("study.yaml", "external: other", "external: othr");
    study.foldwise("validate study.yaml").exits(2).says("`other`");
    study.edit("study.yaml", "external: othr", "external: data");
    study.foldwise("validate study.yaml").exits(2).says("is the table that `bayes` is fitted on");
    study.edit("study.yaml", "external: data", "external: folds");
    study.foldwise("validate study.yaml").exits(2).says("`folds` is no `load` stage");
}

#[test]
fn shared_patients_are_found_under_another_spelling_of_the_column() {
    let study = study();
    study.write("other.csv", &rows(90..150).replace("patient_id", "Patient ID").replace("P100,", "P7,"));
    refusal(&study).says("1 of its 60 rows");
}

#[test]
fn a_cohorts_setting_that_contradicts_the_study_is_refused() {
    for (setting, cause) in [("drop: [dose]", "which the models read"), ("positive: well", "name one class in both")] {
        let study = study();
        study.edit("study.yaml", "path: other.csv", &format!("path: other.csv, {setting}"));
        refusal(&study).says(cause);
    }
}
