//! What a change reruns, and what it does not.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::support::{PIPELINE, Study, copy_folder, table};

fn after_a_run() -> Study {
    let study = Study::new();
    study.run("");
    study
}

#[test]
fn changing_a_parameter_runs_that_model_and_what_is_below_it_and_says_why() {
    let study = after_a_run();
    study.edit("study.yaml", "c: 1", "c: 0.25");
    study.foldwise("status study.yaml").exits(0).says("will run").says("c changed from 1.0 to 0.25").says("may run");
    let tasks = study.run("");
    tasks.assert_ran(&["linear", "scores"]);
    assert_eq!(tasks.reason("linear"), "c changed from 1.0 to 0.25");
    assert_eq!(tasks.reason("scores"), "its input `linear` changed");
    study.foldwise("status study.yaml").exits(0).says("Nothing to run");
}

#[test]
fn comments_order_spelling_and_defaults_rerun_nothing() {
    let study = after_a_run();
    let lock = study.read("study.lock");
    let (head, stages) = PIPELINE.split_once("stages:\n").unwrap();
    let reversed: String = stages.lines().rev().map(|line| format!("{line} # a comment\r\n")).collect();
    study.write("study.yaml", &format!("\u{feff}seed: 42\nstages:\n{reversed}{head}"));
    study.edit("study.yaml", "c: 1", "c: 10e-1");
    study.edit(
        "study.yaml",
        "{ kind: split, from: data, folds: 3 }",
        "{ validation: 0, folds: 3, from: [data], kind: split }",
    );
    study.edit("study.yaml", "kind: evaluate", "kind: evaluate, from: [linear, bayes]");
    study.run("").assert_ran(&[]);
    assert_eq!(study.read("study.lock"), lock);
}

#[test]
fn renaming_stages_reruns_only_the_tables_that_name_them() {
    let study = after_a_run();
    study.write("study.yaml", &PIPELINE.replace("scaled", "unit").replace("linear", "logit").replace("data", "cohort"));
    study.run("").assert_ran(&["scores"]);
    assert!(study.show("scores").iter().any(|row| row["model"] == "logit"));
}

#[test]
fn touching_or_moving_files_reruns_nothing() {
    let study = after_a_run();
    let later = SystemTime::now() + Duration::from_secs(60);
    File::open(study.path("table.csv")).unwrap().set_modified(later).unwrap();
    study.run("").assert_ran(&[]);

    let moved = Study::empty();
    copy_folder(&study.path(""), &moved.path(""));
    fs::rename(moved.path("table.csv"), moved.path("renamed.csv")).unwrap();
    moved.edit("study.yaml", "table.csv", "renamed.csv");
    moved.run("").assert_ran(&[]);
}

#[test]
fn an_edit_that_keeps_a_files_size_and_time_is_noticed() {
    let study = after_a_run();
    let modified = fs::metadata(study.path("table.csv")).unwrap().modified().unwrap();
    study.edit("table.csv", "north", "south");
    File::open(study.path("table.csv")).unwrap().set_modified(modified).unwrap();
    assert_eq!(study.run("").reason("linear"), "the data changed");
}

#[test]
fn saving_the_same_table_another_way_reruns_only_the_load() {
    let study = after_a_run();
    let lock = study.read("study.lock");
    study.write("table.csv", &table(90).replace('\n', "\r\n"));
    study.run("").assert_ran(&["data"]);
    assert_eq!(study.read("study.lock"), lock);
}

#[test]
fn a_step_whose_rows_come_out_the_same_refits_nothing_below_it() {
    let study = Study::new();
    study.write("table.csv", &table(90).replace(",,", ",1.5,"));
    study.run("");
    let tasks = study.run("--set filled.method=mode");
    let fitted: Vec<_> =
        tasks.with_status("ran").filter(|task| task["phase"] == "fit").map(|it| &it["stage"]).collect();
    assert_eq!(fitted, ["filled"; 3]);
}

#[test]
fn a_change_of_preprocessing_reaches_every_model() {
    let study = after_a_run();
    study.edit("study.yaml", "kind: impute", "kind: impute, method: mode");
    let tasks = study.run("");
    assert!(tasks.stages("ran").contains(&"bayes"));
    assert!(tasks.reason("linear").starts_with("filled.method changed from "), "{}", tasks.reason("linear"));
}

#[test]
fn the_number_of_jobs_and_other_models_change_no_digest() {
    let pipeline = format!(
        "{PIPELINE}  balanced: {{ kind: smote, from: scaled }}\n  net: {{ kind: mlp, from: balanced, epochs: 2 }}\n  \
         why: {{ kind: explain, from: net, rows: 2 }}\n"
    );
    let alone = Study::of(&pipeline).run("--jobs 1").digests();
    assert_eq!(alone, Study::of(&pipeline).run("--jobs 2").digests());
    let study = Study::of(&pipeline.replace("  bayes:", "  early: { kind: mlp, from: scaled, epochs: 1 }\n  bayes:"));
    let beside = study.run("--jobs 8").digests();
    let changed: Vec<_> = alone.keys().filter(|task| alone[*task] != beside[*task]).collect();
    assert!(changed.len() == 1 && changed[0].contains("scores"), "{changed:?}");
}

#[test]
fn adding_a_seed_keeps_the_other_repeats() {
    let study = Study::new();
    study.run("--set seed=123");
    let tasks = study.run("--set folds.seeds=[42,123]");
    assert!(tasks.with_status("ran").all(|task| task["repeat"] == 0 || task["stage"] == "scores"));
    assert_eq!(tasks.with_status("ran").filter(|task| task["stage"] == "linear").count(), 6);
}

#[test]
fn naming_the_other_class_positive_refits_nothing() {
    let study = after_a_run();
    let tasks = study.run("--set data.positive=well");
    assert!(tasks.with_status("ran").all(|task| task["phase"] != "fit"));
    let score = |arguments, metric| study.mean(arguments, "bayes", metric);
    assert_eq!(score("scores", "sensitivity"), score("scores --set data.positive=well", "specificity"));
}

#[test]
fn force_runs_a_cached_stage_and_an_equal_result_stops_there() {
    let tasks = after_a_run().run("--force scaled");
    assert_eq!(tasks.assert_ran(&["scaled"]).reason("scaled"), "forced");
}

#[test]
fn variants_and_ablations_share_what_they_can() {
    let study = after_a_run();
    study.edit("study.yaml", "c: 1", "each: { c: [1, 2] }");
    study.add("same: { like: bayes }");
    study.add("modes: { like: bayes, with: { filled.method: mode } }");
    let tasks = study.run("");
    assert!(tasks.stages("ran").starts_with(&["linear[c=2]", "modes"]));
    assert!(["linear[c=1]", "same", "filled"].iter().all(|stage| !tasks.stages("ran").contains(stage)));
    assert_eq!(study.show("linear").len(), 2 * 90);
    assert_eq!(study.show("linear[c=2]").len(), 90);
}

#[test]
fn status_in_a_clone_with_a_shared_cache_foresees_no_work() {
    let study = after_a_run();
    let clone = Study::new();
    let mut status = clone.binary("status study.yaml");
    crate::support::Output::of(status.env("FOLDWISE_CACHE", study.path(".foldwise"))).exits(0).says("Nothing to run");
}

#[test]
fn every_setting_of_every_kind_is_in_its_key_unless_it_says_where_something_is() {
    for kind in foldwise::KINDS.iter() {
        let required =
            if kind.name == "command" { serde_json::json!({"run": ["true"]}) } else { serde_json::json!({}) };
        let (schema, (_, resolved)) = ((kind.schema)(), (kind.build)(&required).unwrap());
        for setting in schema["properties"].as_object().into_iter().flat_map(|settings| settings.keys()) {
            assert!(resolved.get(setting).is_some(), "`{setting}` of `{}` is not hashed", kind.name);
        }
        // Seeds and checksums are keyed by value and by content instead.
        assert!(
            kind.unkeyed.iter().all(|setting| ["path", "url", "sha256", "seeds"].contains(setting)),
            "{}",
            kind.name
        );
    }
}

#[test]
fn stages_follow_each_variant_of_a_kind_up_to_evaluate() {
    let study = Study::of(
        &PIPELINE
            .replace("folds: 3", "folds: 3, validation: 0.2")
            .replace("kind: evaluate", "kind: evaluate, from: sure"),
    );
    study.add("simple: { from: scaled, each: { kind: [knn, nearest-centroid] } }");
    study.add("sure: { kind: temperature-scale, from: simple }");
    study.add("tests: { kind: significance-test, reference: \"sure[kind=knn]\", tests: [mcnemar] }");
    study.run("tests");
    let test = &study.show("tests")[0];
    assert_eq!([&test["model"], &test["reference"]], ["sure[kind=nearest-centroid]", "sure[kind=knn]"]);
    assert!(study.read("study.lock").contains("\nsure[kind=knn].from: [\"simple[kind=knn]\"]\n"));
}

#[test]
fn an_exponent_without_a_dot_is_the_number_that_it_spells() {
    let study = Study::of(&PIPELINE.replace("c: 1", "c: 1e-4"));
    study.run("");
    study.run("--set linear.c=0.0001").assert_ran(&[]);
}

#[test]
fn another_background_is_another_explanation_and_the_spread_across_folds_is_shown() {
    let study = Study::new();
    study.add("why: { kind: explain, from: linear, methods: shap, rows: 2, background: 3 }");
    study.run("");
    assert!(study.show("why").iter().all(|row| row["sd"].as_f64().unwrap() > 0.0));
    study.run("--set why.background=4").assert_ran(&["why"]);
}

#[test]
fn no_budget_is_counted_in_time_or_memory() {
    for kind in foldwise::KINDS.iter() {
        for setting in (kind.schema)()["properties"].as_object().into_iter().flat_map(|settings| settings.keys()) {
            let is_of_the_machine = ["seconds", "minutes", "time_", "_time", "memory", "threads"];
            assert!(!is_of_the_machine.iter().any(|word| setting.contains(word)), "`{setting}` of `{}`", kind.name);
        }
    }
}
