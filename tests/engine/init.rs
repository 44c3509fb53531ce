//! From a table to a pipeline.

use std::fs;

use crate::support::{Output, Study, fixture, repository, table};

fn with_table(text: &str) -> Study {
    let study = Study::empty();
    study.write("study.csv", text);
    study
}

/// Runs `init` on study.csv, checks that the pipeline draws no warning, and returns it.
#[track_caller]
fn init(study: &Study, arguments: &[&str]) -> String {
    Output::of(study.binary("init study.csv --force").args(arguments)).exits(0);
    assert_eq!(study.foldwise("validate study.yaml --data").exits(0).stderr, "1 pipeline is valid\n");
    study.read("study.yaml")
}

fn rows(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..rows).map(row)).map(|line| line + "\n").collect()
}

/// One column of a table of the stage `data`.
fn loaded(study: &Study, table: &str, column: &str) -> Vec<String> {
    study.run("data");
    study.show(&format!("data --table {table}")).iter().map(|row| row[column].as_str().unwrap().to_owned()).collect()
}

#[test]
fn two_commands_lead_from_visits_to_a_report_that_starts_with_the_leaks() {
    // Three patients are ill, and the last visit is entered twice with two labels.
    let visit = |row: usize| {
        let (patient, is_ill) = (row / 4, row < 12);
        format!("P{patient},{}.5,{},{is_ill}", row * 37 % 101, usize::from(is_ill) * 1000 + row % 7)
    };
    let study = with_table(&(rows("Patient ID,age,bill,ill", 160, visit) + "P0,0.5,1000,false\n"));
    let pipeline = init(&study, &["--target", "ill"]);
    assert!(pipeline.contains("folds: 3, group: Patient ID }"), "{pipeline}");
    assert!(pipeline.contains("CHECK: `bill` alone predicts") && !pipeline.contains("P0"), "{pipeline}");

    let tasks = study.run("");
    for kind in ["logistic-regression", "ensemble", "temperature-scale", "explain", "significance-test"] {
        assert!(tasks.with_status("ran").any(|task| task["kind"] == kind), "{kind}");
    }
    let auroc =
        study.show("scores").into_iter().find(|row| row["model"] == "best" && row["metric"] == "auroc").unwrap();
    assert!(auroc["mean"].as_f64().unwrap() > 0.95 && auroc["folds"] == 3, "{auroc}");
    let report = study.read("results/study/report.html");
    let top = report.split_once("<h2").unwrap().0;
    assert!(top.contains("alone predicts the target") && top.contains("but not its label"), "{top}");
    assert!(study.show("why").iter().all(|row| row["feature"] != "Patient ID"));
}

#[test]
fn a_group_that_is_asked_for_is_no_feature() {
    let study = with_table(&rows("age,family,outcome", 90, |row| format!("{row}.5,f{},{}", row % 9, row % 2)));
    assert!(init(&study, &["--target", "outcome", "--group", "family"]).contains("folds: 9, group: family }"));
    assert_eq!(loaded(&study, "columns", "role"), ["feature", "ignored", "target"]);
    study.foldwise("init study.csv --force --target outcome --group famly").exits(2).says("did you mean `family`?");
    study.foldwise("init study.csv --force --target outcome --group outcome").exits(2).says("is the target");
}

#[test]
fn a_column_of_any_name_is_the_group_if_its_rows_agree_as_visits_do() {
    // Each says what a row's age, sex and label follow: its chart, or the row itself.
    for (follows_chart, is_group) in [([1, 1, 0], true), ([0, 0, 1], true), ([1, 0, 0], false), ([0, 0, 0], false)] {
        let study = with_table(&rows("chart,dose,age,sex,y", 200, |row| {
            let [age, sex, label] = follows_chart.map(|follows| if follows == 1 { row / 4 } else { row });
            format!("K{},{row}.5,{},{},{}", row / 4, 20 + age % 47, ["F", "M"][sex % 2], label % 3)
        }));
        assert_eq!(init(&study, &["--target", "y"]).contains("group: chart }"), is_group, "{follows_chart:?}");
    }
}

#[test]
fn the_rarest_class_that_can_be_tested_sets_the_folds() {
    for (counts, folds) in [(&[40, 40][..], 10), (&[40, 7], 7), (&[40, 2], 2), (&[40, 4, 1], 4), (&[6, 2], 2)] {
        let labels: Vec<usize> = counts.iter().enumerate().flat_map(|(class, &rows)| vec![class; rows]).collect();
        let study = with_table(&rows("x,y", labels.len(), |row| format!("{row}.5,{}", labels[row])));
        assert!(init(&study, &["--target", "y"]).contains(&format!("folds: {folds} }}")), "{counts:?}");
        assert_eq!(loaded(&study, "classes", "class"), ["0", "1"]);
    }
    for (length, refusal) in [(7, "a study needs 8"), (20, "no two classes")] {
        let study = with_table(&rows("x,y", length, |row| format!("{row}.5,{}", row == 3)));
        study.foldwise("init study.csv --target y").exits(2).says(refusal);
    }
}

#[test]
fn odd_names_and_labels_stay_text() {
    let names =
        ["a: b", "#x", "it's", "say \"hi\"", "[0]", "null", "~", "1e3", "a\u{2028}b: c", "\u{1b}[2J", "é\\", "*x"];
    for (place, target) in names.iter().enumerate() {
        let [dropped, group, class] = [1, 2, 3].map(|step| names[(place + step) % names.len()]);
        let class = format!("{class} !");
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let cell = |row: usize, name: &str| match name == *target {
            true => quoted(["No", &class][row % 2]),
            false => format!("{}.5", row / 2),
        };
        let study = with_table(&rows(&names.map(quoted).join(","), 20, |row| names.map(|it| cell(row, it)).join(",")));
        let pipeline = init(&study, &["--target", target, "--drop", dropped, "--group", group, "--positive", &class]);
        assert!(!pipeline.contains(['\u{2028}', '\u{1b}']));
        let roles = loaded(&study, "columns", "role");
        let role = |step: usize| roles[(place + step) % names.len()].as_str();
        assert_eq!([0, 1, 2, 3].map(role), ["target", "ignored", "ignored", "feature"]);
    }
}

#[test]
fn an_ambiguous_file_is_told_the_option_that_settles_it() {
    let numbers = |last: &str| rows("x;y", 40, |row| format!("{};{}", row * 7 % 31, row % 2)) + last;
    let cases: [(Vec<u8>, &str, &str); 5] = [
        ([numbers("").as_bytes(), b"5;\xe9\n"].concat(), "--encoding windows-1252", "--target y --encoding latin1"),
        (numbers("1,234;0\n").into(), "--decimal", "--target y --decimal comma"),
        (numbers("<5;0\n").into(), "--types COLUMN=TYPE", "--target y --missing <5"),
        (numbers("")[4..].into(), "--header false", "--target column_2 --header false"),
        (numbers("")[4..].into(), "--columns A,B,C", "--target y --columns x,y"),
    ];
    for (bytes, advice, arguments) in cases {
        let study = Study::empty();
        fs::write(study.path("study.csv"), bytes).unwrap();
        study.foldwise("init study.csv --target y").exits(2).says(advice);
        assert!(!study.path("study.yaml").exists());
        init(&study, &arguments.split(' ').collect::<Vec<_>>());
        study.run("folds");
    }
    let (study, workbook) = (Study::empty(), fixture("two_tables.xlsx"));
    Output::of(study.binary("init --target y").arg(&workbook)).exits(2).says("--sheet SHEET");
    Output::of(study.binary("init --target y --sheet Copy").arg(&workbook)).says("4 independent rows");
}

#[test]
fn records_numbers_are_taken_off_the_labels() {
    for (classes, before, after) in [(["negative", "T3 toxic"], ".|", ""), (["-", "C|I"], "[", "]")] {
        let study = with_table(&rows("x,y", 30, |row| format!("{row}.5,{}{before}{row}{after}", classes[row % 2])));
        init(&study, &["--target", "y"]);
        let mut classes = classes.to_vec();
        classes.sort_unstable();
        assert_eq!(loaded(&study, "classes", "class"), classes);
    }
}

#[test]
fn a_measurement_is_no_target_until_it_is_given_classes() {
    let study = with_table(&rows("x,age", 300, |row| format!("{row}.5,{}", 20 + row % 50)));
    study.foldwise("init study.csv --target age").exits(2).says("looks like a measurement").says("--classes");
    init(&study, &["--target", "age", "--classes", "young=2.", "--classes", "young=3.", "--classes", "old=[4-6]."]);
    assert_eq!(loaded(&study, "classes", "class"), ["old", "young"]);
    init(&study, &["--target", "age", "--types", "age=categorical"]);
    assert_eq!(loaded(&study, "classes", "class").len(), 50);
}

#[test]
fn wide_long_and_many_levelled_tables_get_a_short_pipeline() {
    let number = |row: usize, column: usize| format!("{}.5", (row * 31 + column) * (column + 7) % 1009);
    for (length, width, expected) in
        [(2000, 110, "validation"), (30, 3000, "max_features: 0.02"), (900, 1, "max_levels")]
    {
        let header: String = (0..width).map(|column| format!("gene {column},")).collect();
        let cells = |row| (0..width).map(|column| number(row, column) + ",").collect::<String>();
        let study =
            with_table(&rows(&(header + "town,y"), length, |row| format!("{}t{},{}", cells(row), row % 71, row % 2)));
        let pipeline = init(&study, &["--target", "y"]);
        assert!(pipeline.lines().count() < 65 && pipeline.contains(expected), "{pipeline}");
    }
}

#[test]
fn the_table_is_named_from_the_pipelines_folder_and_nothing_is_replaced_unasked() {
    let study = Study::empty();
    study.write("data/visits 2024.csv", &table(60));
    study.write("studies/first.yaml", "mine");
    let init = |arguments: &str| {
        Output::of(study.binary(&format!("init --target outcome {arguments}")).arg("data/visits 2024.csv"))
    };
    init("").exits(0).says("`foldwise run 'visits 2024.yaml'`");
    assert!(study.read("visits 2024.yaml").contains("path: data/visits 2024.csv\n"));
    init("--output studies/first.yaml").exits(2).says("--force");
    init("--output studies/first.csv --force").exits(2).says(".yaml");
    init("--output absent/first.yaml").exits(2).says("there is no folder");
    assert_eq!(study.read("studies/first.yaml"), "mine");
    init("--output studies/first.yaml --force").exits(0);
    assert!(study.read("studies/first.yaml").contains("path: ../data/visits 2024.csv\n"));
    study.foldwise("validate studies/first.yaml --data").exits(0);

    study.write("table.yaml", &table(60));
    study.foldwise("init table.yaml --target outcome --force").exits(2).says("is the table");
    study.foldwise("init data --target outcome").exits(2).says("is no file");
}

#[test]
fn the_quickstart_is_written_out() {
    let study = Study::empty();
    study.foldwise("init --quickstart").exits(0).says("`foldwise run quickstart.yaml`");
    assert_eq!(
        study.read("quickstart.yaml"),
        fs::read_to_string(repository().join("pipelines/quickstart.yaml")).unwrap()
    );
    study.foldwise("init --quickstart").exits(2).says("exists");
    study.foldwise("init --quickstart --target y").exits(2).says("cannot be used with");
}
