//! `export` and `predict`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{Output, PIPELINE, Study, files, rot, table};

#[path = "../../examples/keep_a_model.rs"]
mod example;

/// A CSV text's rows, each as its cells.
pub fn cells(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

/// The rows of a CSV text, from the column `predicted` on, with their numbers' bits.
pub fn answers(text: &str) -> Vec<(String, Vec<u64>)> {
    let rows = cells(text);
    let start = rows[0].iter().position(|name| name == "predicted").unwrap();
    let bits = |cells: &[String]| cells.iter().map(|it| it.parse::<f64>().unwrap().to_bits()).collect();
    rows[1..].iter().map(|row| (row[start].clone(), bits(&row[start + 1..]))).collect()
}

impl Study {
    #[track_caller]
    pub fn export(&self, arguments: &str) -> Output {
        self.foldwise(&format!("export study.yaml --output model.foldwise {arguments}")).exits(0)
    }

    #[track_caller]
    pub fn predict(&self, rows: &str, arguments: &str) -> Output {
        self.write("new.csv", rows);
        self.foldwise(&format!("predict model.foldwise new.csv {arguments}"))
    }

    /// Exports a fold of a stage, gives it that fold's lines of the table, and compares its answers with the cached ones.
    #[track_caller]
    fn assert_fold_is_reproduced(&self, stage: &str, fold: u32) {
        let cached = self.foldwise(&format!("show study.yaml {stage} --fold {fold} --format csv")).exits(0).stdout;
        let table = self.read("table.csv");
        let lines: Vec<&str> = table.split_inclusive('\n').collect();
        let tested = cells(&cached).into_iter().skip(1).map(|row| lines[1 + row[0].parse::<usize>().unwrap()]);
        self.export(&format!("{stage} --fold {fold} --include-rows"));
        let predicted = self.predict(&String::from_iter([lines[0]].into_iter().chain(tested)), "").exits(0).stdout;
        assert!(answers(&cached).len() > 10);
        assert_eq!(answers(&predicted), answers(&cached), "{stage}");
    }
}

/// A study with a stage of every kind, and the names of the models.
pub fn every_model() -> (Study, Vec<String>) {
    let study = Study::of(&crate::golden::pipeline());
    let pipeline = study.pipeline();
    let models = pipeline.nodes.iter().filter(|node| node.is_model());
    let names = models.map(|node| node.name.clone()).collect();
    (study, names)
}

#[test]
fn every_kinds_exported_fold_reproduces_its_cached_predictions_exactly() {
    let (study, models) = every_model();
    study.run(&models.join(" "));
    assert!(models.len() >= 20);
    models.iter().for_each(|model| study.assert_fold_is_reproduced(model, 1));
}

#[test]
fn a_fold_of_an_untidy_table_is_reproduced_too() {
    let study = Study::of(&PIPELINE.replace(
        "target: outcome",
        "target: outcome, missing_in: { dose: -1 }, ranges: { age: { max: 70 } }, missing_indicators: dose, \
         types: { seen: date }",
    ));
    let line = |(row, line): (usize, &str)| {
        let (code, seen) = (["01", "1", "x", "?"][row % 4], format!("{}/0{}/2024", 1 + row % 14, 1 + row % 9));
        let line = line.replace(",,", ",-1,").replace(',', ";").replace('.', ",");
        let site = if row == 7 { "only here" } else { "north" };
        format!("{};{code};{seen};P{row}\r\n", line.replace("north", site))
    };
    let rows = String::from_iter(table(90).lines().skip(1).enumerate().map(line));
    study.write("table.csv", &format!("age;dose;site;outcome;code;seen;patient_id\r\n{rows}"));
    study.run("");
    (0..3).for_each(|fold| study.assert_fold_is_reproduced("linear", fold));
}

#[test]
fn the_default_is_fitted_on_all_rows_and_needs_only_its_file() {
    let study = Study::new();
    study.export("bayes").says("`bayes` fitted on all 90 rows");
    let first = fs::read(study.path("model.foldwise")).unwrap();
    fs::remove_dir_all(study.path(".foldwise")).unwrap();
    study.export("bayes --jobs 1");
    assert_eq!(fs::read(study.path("model.foldwise")).unwrap(), first);

    let elsewhere = Study::empty();
    fs::write(elsewhere.path("model.foldwise"), first).unwrap();
    let about = elsewhere.foldwise("predict model.foldwise --describe").exits(0).json();
    assert!(study.read("study.lock").contains(about["provenance"]["recipe"].as_str().unwrap()));
    assert!(about["provenance"]["scores"]["auroc"].as_f64().unwrap() > 0.8);

    // With no feature to go by, naive Bayes answers with the classes' shares of the rows that it was fitted on.
    study.write("table.csv", &("a,outcome\n".to_owned() + &"1,ill\n".repeat(7) + &"1,well\n".repeat(13)));
    study.export("bayes");
    let share = f64::from_bits(answers(&study.predict("a\n1\n", "").exits(0).stdout)[0].1[0]);
    assert!((share - 0.35).abs() < 1e-9, "{share}");
}

#[test]
fn a_model_that_stops_early_keeps_the_validation_share() {
    let study = Study::of(&PIPELINE.replace("folds: 3", "folds: 3, validation: 0.2"));
    study.add("network: { kind: mlp, from: scaled, epochs: 2 }");
    study.export("network").says("fitted on 72 rows and validated on 18 more");
    study.export("network --set network.patience=0").says("fitted on all 90 rows");
    study.export("network --set folds.validation=0").says("fitted on all 90 rows");
    study.export("linear").says("fitted on all 90 rows");
}

#[test]
fn the_folds_ensemble_is_the_mean_of_the_folds() {
    let (study, rows) = (Study::new(), table(12));
    let ill = |scope: &str| {
        study.export(&format!("linear {scope}"));
        Vec::from_iter(answers(&study.predict(&rows, "").exits(0).stdout).iter().map(|it| f64::from_bits(it.1[0])))
    };
    let (folds, mean) = (["--fold 0", "--fold 1", "--fold 2"].map(ill), ill("--folds"));
    for (row, mean) in mean.iter().enumerate() {
        assert!((folds.iter().map(|fold| fold[row]).sum::<f64>() / 3.0 - mean).abs() < 1e-15);
    }
}

#[test]
fn the_folds_of_a_threshold_vote_on_the_class() {
    let (study, rows) = (Study::new(), table(150));
    study.add("careful: { kind: threshold, from: linear, sensitivity: 0.9 }");
    let answered = |scope: &str| {
        study.export(&format!("careful {scope}"));
        answers(&study.predict(&rows, "").exits(0).stdout)
    };
    let (folds, joint) = (["--fold 0", "--fold 1", "--fold 2"].map(answered), answered("--folds"));
    for (row, (class, _)) in joint.iter().enumerate() {
        assert!(folds.iter().filter(|fold| fold[row].0 == *class).count() >= 2);
    }
    assert!(joint.iter().any(|(class, bits)| class == "ill" && f64::from_bits(bits[0]) < 0.5));
}

#[test]
fn a_damaged_cache_is_mended_on_the_way() {
    let study = Study::new();
    study.export("linear --folds");
    let whole = fs::read(study.path("model.foldwise")).unwrap();
    files(&study.path(".foldwise/objects")).iter().for_each(|file| rot(file));
    study.export("linear --folds");
    assert_eq!(fs::read(study.path("model.foldwise")).unwrap(), whole);
}

#[test]
fn the_library_example_runs() {
    example::main().unwrap();
}

#[test]
fn what_cannot_be_exported_is_refused_and_destroys_nothing() {
    let study = Study::new();
    study.add("near: { kind: knn, from: scaled }");
    study.add("deep: { kind: random-forest, from: scaled, trees: 2, each: { max_depth: [2, 3] } }");
    study.add("own: { kind: command, from: folds, run: [absent] }");
    study.add("careful: { kind: threshold, from: own, sensitivity: 0.9 }");
    let export = |arguments: &str| study.foldwise(&format!("export study.yaml {arguments}"));
    export("scaled -o m").exits(2).says("`scaled` is not a model");
    export("careful -o m").exits(2).says("`own` predicts by running a program");
    export("deep -o m").exits(2).says("deep[max_depth=3]");
    export("linear -o m --fold 3").exits(2).says("folds 0 to 2");
    export("linear -o table.csv").exits(2).says("is no model file");
    assert_eq!(study.read("table.csv"), table(90));
    assert!(!study.path(".foldwise").exists());

    study.export("deep[max_depth=3]");
    let before = fs::read(study.path("model.foldwise")).unwrap();
    export("near -o model.foldwise").exits(1).says("which `near` keeps: give --include-rows");
    assert_eq!(fs::read(study.path("model.foldwise")).unwrap(), before);
    study.export("near --include-rows").says("holds values of individual training rows");
}

#[test]
fn columns_go_by_name_and_identifiers_pass_through_as_text() {
    let study = Study::new();
    let numbered = table(90).lines().enumerate().map(|(row, line)| format!("{row},{line}\n")).collect::<String>();
    study.write("table.csv", &numbered.replacen("0,", "patient_id,", 1));
    study.export("linear");
    let plain = study.predict("age,dose,site\n50,1.5,north\n60,,east\n70,?,east\n", "").exits(0);
    let plain = plain.says("`dose` in 2 rows").says("levels that no training row had: `site` in 2 rows");
    assert!(plain.stdout.starts_with("row,predicted,p_ill,p_well\n0,") && !plain.stderr.contains("east"));

    let rows = "site,row,patient_id,dose,age\nnorth,a,007,1.5,50\neast,b,=1+1,,60\neast,c,-5,?,70\n";
    let column = |arguments: &str| {
        let printed = study.predict(rows, arguments).exits(0).stdout;
        assert_eq!(answers(&printed), answers(&plain.stdout));
        Vec::from_iter(cells(&printed).iter().map(|row| row[1].clone())).join(" ")
    };
    assert_eq!(column(""), "patient_id 007 '=1+1 -5");
    assert_eq!(column("--verbatim"), "patient_id 007 =1+1 -5");
    assert_eq!(column("--id row"), "input_row a b c");
    study.predict(rows, "--id name").exits(1).says("no column `name`");
    study.predict("Age,site\n50,north\n", "").exits(1).says("`age` (it has `Age`), `dose`");
    study.predict("age,dose,site\n50,later,north\n", "").exits(1).says("line 2 of new.csv");
    study.predict("age,dose,site\n50,later,north\n", "--missing later").exits(0);
    assert_eq!(study.predict("age,dose,site\n", "--explain").exits(0).stdout.lines().count(), 1);
}

#[test]
fn a_column_that_the_gates_pruned_is_not_asked_for() {
    let study = Study::of(&PIPELINE.replace("folds: 3", "folds: 2, validation: 0.2"));
    study
        .add("gates: { kind: gate-train, from: scaled, backbone: mlp, epochs: 2, anneal_epochs: 1, threshold: 0.999 }");
    study.add("after: { kind: logistic-regression, from: gates }");
    study.export("after").says("which reads 1 column");
    let about = study.foldwise("predict model.foldwise --describe").exits(0).json();
    study.predict(&format!("{}\n1\n", about["input"]["fields"][0]["name"].as_str().unwrap()), "").exits(0);
}

#[test]
fn each_rows_explanation_adds_up_to_its_answer_whatever_its_neighbours() {
    let study = Study::new();
    study.add("boosted: { kind: xgboost, from: encoded, trees: 5 }");
    for (stage, unit) in [("boosted", "logit"), ("linear", "probability"), ("boosted --folds", "probability")] {
        study.export(stage);
        let rows = cells(&study.predict(&table(20), "--explain").exits(0).stdout);
        assert_eq!(rows[0][2..].join(" "), "p_ill p_well explained unit baseline shap_age shap_dose shap_site");
        for row in &rows[1..] {
            let sum: f64 = row[6..].iter().map(|it| it.parse::<f64>().unwrap()).sum();
            let ill = if unit == "logit" { 1.0 / (1.0 + (-sum).exp()) } else { sum };
            assert!(row[4..6] == ["ill", unit] && (ill - row[2].parse::<f64>().unwrap()).abs() < 1e-5, "{row:?}");
        }
        let last = format!("age,dose,site,outcome\n{}", table(20).lines().last().unwrap());
        assert_eq!(cells(&study.predict(&last, "--explain").exits(0).stdout)[1][1..], rows[20][1..]);
    }
}

#[test]
fn an_endless_table_is_answered_as_it_comes_and_a_closed_pipe_is_quiet() {
    let study = Study::new();
    study.export("linear");
    let mut command = study.binary("predict model.foldwise -");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let writer = std::thread::spawn(move || {
        let rows = format!("50,1.5,north,{}\n", " ".repeat(100)).repeat(1000);
        input.write_all(b"age,dose,site,remark\n").unwrap();
        while input.write_all(rows.as_bytes()).is_ok() {}
    });
    assert!(BufReader::new(output).lines().nth(10_001).unwrap().unwrap().starts_with("10000,"));
    let ended = child.wait_with_output().unwrap();
    writer.join().unwrap();
    assert_eq!((ended.status.code(), String::from_utf8(ended.stderr).unwrap()), (Some(0), String::new()));
}

#[test]
fn predict_names_its_own_options_and_quotes_no_patient() {
    let study = Study::new();
    study.export("linear");
    let table = study.read("table.csv");
    study.write("new.csv", table.split_once('\n').unwrap().1);
    let refused = study.foldwise("predict model.foldwise new.csv").exits(1).says("none of the 3 columns");
    assert!(!refused.says("`predict` takes --delimiter").stderr.contains("north"));
    study.write("new.csv", &table.replacen("age", "Age", 1));
    study.foldwise("predict model.foldwise new.csv").exits(1).says("`age` (it has `Age`). Rename");
}
