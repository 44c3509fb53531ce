//! Users' own programs as models.

mod program;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Output, Study, copy_folder, repository};

/// `model.txt` stands for the program's source.
fn study(settings: &str) -> Study {
    let study = Study::of(&format!(
        "stages:
  data: {{ kind: load, path: table.csv, target: outcome }}
  folds: {{ kind: split, from: data, folds: 2, validation: 0.3 }}
  own: {{ kind: command, from: folds, run: {}, files: [model.txt], {settings} }}
",
        program::command_line()
    ));
    study.write("model.txt", "first version\n");
    study
}

/// What the program was told at each start since this was last asked.
fn starts(study: &Study, step: &str) -> Vec<Value> {
    let log = fs::read_to_string(study.path("starts.log")).unwrap_or_default();
    log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|it| it["step"] == step).collect()
}

#[test]
fn a_program_is_scored_and_fits_on_no_test_row() {
    program::act();
    let study = study("parameters: { depth: 3, rate: 0.5, name: '01', sizes: [4, 2], on: true }");
    study.run("--jobs 1");
    let ages: Vec<f64> = study.show("data --table rows").iter().map(|row| row["age"].as_f64().unwrap()).collect();
    let fits = starts(&study, "fit");
    assert_eq!((fits.len(), starts(&study, "predict").len()), (2, 2));
    for (fold, fit) in fits.iter().enumerate() {
        let rows = study.show(&format!("folds --fold {fold}"));
        let untested =
            rows.iter().filter(|row| row["role"] != "test").map(|row| ages[row["row"].as_u64().unwrap() as usize]);
        assert_eq!(fit["seen"], json!(Vec::from_iter(untested)));
        let tables = fit["files"].as_array().unwrap().iter().filter(|name| name.as_str().unwrap().ends_with("parquet"));
        assert_eq!(tables.count(), 4);
        assert!(!Path::new(fit["folder"].as_str().unwrap()).exists());
    }
    assert_eq!(fits[0]["parameters"], json!({"depth": 3, "rate": 0.5, "name": "01", "sizes": [4, 2], "on": true}));
    let site = json!({"name": "site", "feature": "site", "type": "categorical", "levels": ["north", "south", "west"]});
    assert_eq!((&fits[0]["columns"][2], &fits[0]["classes"]), (&site, &json!(["ill", "well"])));
    assert_eq!((&fits[0]["device"], &fits[0]["gpus"]), (&json!("cpu"), &json!("-1")));
    assert_ne!(fits[0]["seed"], fits[1]["seed"]);

    // The older are ill, and the answer's columns are matched by name.
    for row in study.show("own") {
        let age = ages[row["row"].as_u64().unwrap() as usize];
        assert!((55.0..62.0).contains(&age) || (row["predicted"] == "ill") == (age > 58.0), "{row}");
    }
}

#[test]
fn a_program_is_calibrated_tuned_combined_and_explained() {
    let study = study("parameters: { stays: true }");
    study.add("boosted: { kind: lightgbm, from: folds, trees: 2 }");
    study.add("both: { kind: ensemble, from: [own, boosted], held_out: validation }");
    study.add("calibrated: { kind: temperature-scale, from: own, held_out: validation }");
    study.add("tuned: { kind: tune, from: own, trials: 3, folds: 2, space: { parameters.softness: [4, 4000] } }");
    study.run("");
    let tried: Vec<Value> = starts(&study, "fit").into_iter().map(|it| it["parameters"].clone()).collect();
    assert!(tried.contains(&json!({"stays": true, "softness": 4000})), "{tried:?}");

    let explained = |settings: &str| {
        fs::remove_file(study.path("starts.log")).unwrap();
        study.run(&format!("why {settings}"));
        (study.show(&format!("why {settings}")), starts(&study, "predict").len())
    };
    study.add("why: { kind: explain, from: calibrated, methods: [shap, permutation], rows: 2, background: 2 }");
    let (importance, few) = explained("");
    assert_eq!(few, 2);
    assert!(importance.iter().all(|row| (row["mean"].as_f64().unwrap().abs() > 1e-6) == (row["feature"] == "age")));
    let (again, many) = explained("--set own.parameters.stays=false");
    assert!(again == importance && many > 10);
}

#[test]
fn an_edited_program_is_noticed_and_only_a_run_starts_it() {
    let study = study("");
    study.write(".gitignore", "starts.log\n");
    study.git("init --initial-branch=main");
    study.run_and_commit();
    study.write("model.txt", "first version\r\n");
    study.run("").assert_ran(&[]);

    fs::remove_file(study.path("starts.log")).unwrap();
    fs::write(study.path("model.txt"), b"now a binary: \xff\x00").unwrap();
    study.foldwise("validate study.yaml --data").exits(0);
    study.foldwise("status study.yaml").exits(0).says("will run").says("model.txt");
    study.foldwise("status study.yaml --check").exits(1).says("model.txt");
    study.foldwise("diff study.yaml").exits(0).says("stale for own");
    study.foldwise("show study.yaml own").exits(1);
    study.foldwise("graph study.yaml").exits(0);
    study.foldwise("cache push --remote shared").exits(0).says("not run");
    study.git("commit -am edit");
    study.foldwise("diff study.yaml HEAD~ HEAD").exits(0).says("stale for own");
    assert!(!study.foldwise("diff study.yaml HEAD~ HEAD~").exits(0).stderr.contains("stale"));
    assert!(!study.path("starts.log").exists());

    // It saves the same model, but may now predict otherwise from it.
    assert_eq!(study.run_and_commit().with_status("ran").count(), 4);
    assert!(!study.foldwise("diff study.yaml HEAD~ HEAD").exits(0).says("model.txt").stderr.contains("stale"));
    study.edit("study.yaml", "\"--nocapture\"", "\"--quiet\"");
    assert_eq!(study.run("").with_status("ran").count(), 4);
    fs::remove_file(study.path("model.txt")).unwrap();
    study.foldwise("validate study.yaml").exits(2).says("model.txt");
}

#[test]
fn a_program_that_misbehaves_is_told_how() {
    let study = study("");
    let faults = [
        ("crash", "line 499\n  | ValueError: no good"),
        ("no-model", "saved no file in the `model` folder"),
        ("silent", "wrote no probabilities.parquet"),
        ("csv", "it is not a Parquet file"),
        ("short", "it has 44 rows, and rows.parquet has 45"),
        ("classes", "it has no column `p_well`: write a column for each class: p_ill, p_well"),
        ("nan", "`p_ill` is null or NaN in row 2"),
        ("scores", "give probabilities, not scores"),
        ("sum", "add up to 1.0100, not 1"),
        ("edit", "model.txt was changed during the run"),
    ];
    for (fault, message) in faults {
        let output =
            study.foldwise(&format!("run study.yaml --set own.parameters.fault={fault}")).exits(1).says(message);
        assert!(!output.stderr.contains("line 400"));
    }
    study.foldwise("run study.yaml --set own.run=[./absent]").exits(1).says("cannot start `./absent`");
}

#[test]
fn a_command_line_is_checked_and_its_scripts_are_keyed_unasked() {
    let study = Study::new();
    study.write("model.py", "");
    study.add("own: { kind: command, from: folds, run: [python3 model.py] }");
    study.foldwise("validate study.yaml").exits(2).says("[python3, model.py]");
    study.edit("study.yaml", "python3 model.py]", "python3, model.py], files: []");
    study.foldwise("validate study.yaml").exits(0).says("editing `model.py` will rerun nothing");
    study.edit("study.yaml", ", files: []", "");
    fs::remove_file(study.path("model.py")).unwrap();
    study.foldwise("validate study.yaml").exits(2).says("model.py");
}

#[test]
fn a_programs_model_is_shared_only_if_it_is_said_to_hold_no_rows() {
    for (settings, is_left_out) in [("", true), ("holds_rows: false", false)] {
        let study = study(settings);
        study.run("");
        assert_eq!(study.foldwise("cache push --remote shared").exits(0).stdout.contains("content"), is_left_out);
        fs::remove_dir_all(study.path(".foldwise")).unwrap();
        study.run("--remote shared").assert_ran(&["data"]);
        study.add("why: { kind: explain, from: own, methods: permutation }");
        assert_eq!(study.run("--remote shared").stages("ran").contains(&"own"), is_left_out);
    }
}

#[cfg(all(unix, not(feature = "cuda")))]
#[test]
fn a_program_takes_turns_on_a_gpu_that_this_builds_networks_cannot_use() {
    use std::os::unix::fs::PermissionsExt;
    let study = study("gpu: true");
    study.add("filled: { kind: impute, from: folds }");
    study.add("encoded: { kind: encode, from: filled }");
    study.add("network: { kind: mlp, from: encoded, epochs: 1 }");
    study.write("bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: Mock (UUID: GPU-a)'\necho 'GPU 1: Mock (UUID: GPU-b)'\n");
    fs::set_permissions(study.path("bin/nvidia-smi"), PermissionsExt::from_mode(0o755)).unwrap();
    let run = |arguments: &str, visible: &str| {
        let mut command = study.binary(&format!("run study.yaml --json {arguments}"));
        command
            .env("PATH", study.path("bin"))
            .env("FOLDWISE_LEASES", study.path(""))
            .env("CUDA_VISIBLE_DEVICES", visible);
        Output::of(&mut command)
    };
    run("--device cuda:1", "1").exits(2).says("there is no cuda:1");
    for task in run("--device cuda:1", "0,1").exits(0).tasks().0 {
        assert_eq!(task["device"], if task["stage"] == "own" && task["phase"] == "fit" { "cuda:1" } else { "cpu" });
    }
    assert!(study.path("foldwise-cuda-1.lease").exists());
    let told = |step| Vec::from_iter(starts(&study, step).iter().map(|it| format!("{} {}", it["device"], it["gpus"])));
    assert_eq!((told("fit"), told("predict")), (vec![r#""cuda:1" "0,1""#.into(); 2], vec![r#""cpu" "-1""#.into(); 2]));
    assert!(run("--force own", "").exits(0).tasks().with_status("ran").all(|task| task["device"] == "cpu"));
}

#[test]
#[ignore = "needs the Python packages of examples/xgboost"]
fn the_real_xgboost_scores_as_ours_does() {
    let study = Study::empty();
    copy_folder(&repository().join("examples/xgboost"), &study.path(""));
    study.run("");
    let auroc = |model: &str| study.mean("scores", model, "auroc");
    assert!(auroc("real") > 0.97 && (auroc("real") - auroc("built-in")).abs() < 0.01);
    assert!(
        study.show("why")[0]["mean"].as_f64().unwrap() > 0.01 && study.path("results/own-xgboost/report.html").exists()
    );
}
