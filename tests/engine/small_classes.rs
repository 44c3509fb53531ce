//! Rare classes and sparse columns, from the table to what the user is shown.

use serde_json::Value;

use crate::support::{PIPELINE, Study, number};

/// Rows sorted by class. Only the first has a value for `tbg`.
fn study(counts: &[usize], split: &str) -> Study {
    let labels = counts.iter().zip('a'..).flat_map(|(&rows, class)| vec![class; rows]).enumerate();
    let line = |(row, class): (usize, char)| format!("{row}.5,{},{class}\n", if row == 0 { "30" } else { "" });
    let study = Study::of(&PIPELINE.replace("folds: 3", split));
    study.write("table.csv", &("age,tbg,outcome\n".to_owned() + &labels.map(line).collect::<String>()));
    study
}

#[test]
fn a_column_that_only_a_test_row_has_is_named_with_its_fold() {
    let study = study(&[20, 10], "folds: 3");
    let output = study.foldwise("run study.yaml").exits(0);
    let fold = study.fold_testing(0);
    let note = output.stderr.lines().find(|line| line.contains("no value in `tbg`")).unwrap();
    assert!(note.contains(&format!("fold {fold}")), "{note}");
    assert_eq!(study.show("filled").iter().filter(|row| row["feature"] == "tbg").count(), 3);
}

#[test]
fn three_positives_in_five_folds_run_and_are_told_how_many_folds_they_allow() {
    let study = study(&[40, 3], "folds: 5");
    study.foldwise("run study.yaml").exits(0).says("class `b` is missing from 2 of 5").says("`folds: 3`");
    let scores = study.show("scores --table folds");
    let is_undefined = |row: &&Value| row["model"] == "linear" && row["metric"] == "auroc" && row["value"].is_null();
    assert_eq!(scores.iter().filter(is_undefined).count(), 2);
}

#[test]
fn a_class_that_a_fold_never_trains_on_keeps_its_column_of_probabilities() {
    // The second class's rows are copies, so that one fold tests both.
    let study = study(&[50, 2, 48], "folds: 3, identical_rows: together");
    study.edit("table.csv", "\n51.5,", "\n50.5,");
    study.foldwise("run study.yaml").exits(0).says("class `b` has no training row in 1 fold");
    let predictions = study.show("linear");
    assert!(
        predictions
            .iter()
            .all(|row| (["p_a", "p_b", "p_c"].map(|it| number(row, it)).iter().sum::<f64>() - 1.0).abs() < 1e-6)
    );
    assert!(predictions.iter().filter(|row| row["row"] == 99).all(|row| number(row, "p_c") > 0.9));
}

#[test]
fn validation_rows_are_stratified_and_cut_before_smote_whose_counts_are_shown() {
    let study = study(&[220, 86], "folds: 2, validation: 0.2");
    study.add("balanced: { kind: smote, from: scaled }");
    study.run("balanced");
    let held: Vec<_> = study.show("folds --fold 0").into_iter().filter(|row| row["role"] == "validation").collect();
    assert_eq!((held.len(), held.iter().filter(|row| number(row, "row") >= 220.0).count()), (31, 9));
    let counts = |row: &Value| ["fold", "before", "synthetic", "after"].map(|column| number(row, column) as u32);
    let counts: Vec<_> = study.show("balanced").iter().map(counts).collect();
    assert_eq!(counts, [[0, 88, 0, 88], [0, 34, 54, 88], [1, 88, 0, 88], [1, 34, 54, 88]]);
    assert_eq!(study.show("balanced --table rows --fold 0").iter().filter(|row| row["synthetic"] == true).count(), 54);
}

#[test]
fn smote_names_the_class_the_fold_and_the_count_that_lower_its_neighbours() {
    // One fold trains on six of the rare rows, and the other on five.
    let study = study(&[40, 11], "folds: 2");
    study.add("balanced: { kind: smote, from: scaled }");
    let output = study.foldwise("run study.yaml balanced").exits(0);
    let note = output.stderr.lines().find(|line| line.contains("class `b` has 5 training rows")).unwrap();
    assert!(note.contains("fold ") && note.contains("4 neighbours, not 5"), "{note}");
}
