//! `tune` and `cfa-sa`.

use foldwise::KINDS;
use foldwise::api::Stage;
use serde_json::{Value, json};

use crate::support::{PIPELINE, Study, number, table};

#[test]
fn raising_the_budget_runs_only_the_new_trials() {
    let study = Study::new();
    study.add("tuned: { kind: tune, from: linear, trials: 4 }");
    study.run("");
    let before = study.show("tuned --table trials --fold 0");
    study.edit("study.yaml", "trials: 4", "trials: 6");
    let tasks = study.run("");
    let trials = |status| {
        let of_fold = tasks.with_status(status).filter(|task| task["phase"] == "trial" && task["fold"] == 0);
        of_fold.map(|task| task["trial"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!((trials("cached"), trials("ran")), (vec![0, 1, 2, 3], vec![4, 5]));
    let after = study.show("tuned --table trials --fold 0");
    assert!(before.iter().zip(&after).all(|(a, b)| (&a["settings"], &a["score"]) == (&b["settings"], &b["score"])));
    study.foldwise("cache gc").exits(0);
    study.run("").assert_ran(&[]);
}

#[test]
fn a_tuned_model_is_the_model_with_the_best_trials_settings() {
    let study = Study::new();
    study.add("tuned: { kind: tune, from: linear, metric: brier, space: { c: [0.0001, 1, 0.01, 30] } }");
    study.run("");
    for fold in 0..3 {
        let trials = study.show(&format!("tuned --table trials --fold {fold}"));
        assert_eq!(trials.len(), 4, "the written `c` is not tried twice");
        let best = trials.iter().min_by(|a, b| number(a, "score").total_cmp(&number(b, "score"))).unwrap();
        assert_eq!(best["chosen"], true);
        let settings: Value = serde_json::from_str(best["settings"].as_str().unwrap()).unwrap();
        let set = format!("--set linear.c={} --name plain", settings.get("c").unwrap_or(&json!(1)));
        study.run(&format!("linear {set}"));
        assert_eq!(
            study.show(&format!("tuned --fold {fold}")),
            study.show(&format!("linear --fold {fold} --name plain"))
        );
        std::fs::remove_dir_all(study.path(".foldwise/runs")).unwrap();
    }
}

#[test]
fn a_bad_space_is_refused_before_any_data_is_read() {
    for (space, message) in [
        ("{ cc: [1, 2] }", "unknown key `cc`"),
        ("{ c: [-1, 2] }", "`c` must be a number (above 0)"),
        ("{ c: { min: 0, max: 1, log: true } }", "is logarithmic and starts at 0"),
        ("{ c: { min: 2, max: 1 } }", "the range of `c` is empty"),
        ("{ c: [] }", "has 0 values"),
    ] {
        let study = Study::new();
        study.add(&format!("tuned: {{ kind: tune, from: linear, space: {space} }}"));
        study.foldwise("validate study.yaml").exits(2).says(message).says("study.yaml:13");
    }
    let study = Study::new();
    study.add("tuned: { kind: tune, from: scaled }");
    study.foldwise("validate study.yaml").exits(2).says("`tuned` cannot follow `scaled`");
}

#[test]
fn every_model_with_no_program_of_its_own_has_a_usual_space() {
    let is_model = |kind: &&foldwise::api::Kind| matches!((kind.build)(&json!({})), Ok((Stage::Model(_), _)));
    let study = Study::new();
    let kinds: Vec<_> = KINDS.iter().filter(is_model).map(|kind| kind.name).filter(|&name| name != "command").collect();
    study.add(&format!("model: {{ from: scaled, each: {{ kind: [{}] }} }}", kinds.join(", ")));
    study.add("tuned: { kind: tune, from: model, trials: 12 }");
    let pipeline = study.pipeline();
    let trials: Vec<_> =
        pipeline.nodes.iter().filter(|node| node.kind.name == "tune").map(|it| it.trials.len()).collect();
    assert_eq!(trials, vec![12; kinds.len()]);
}

/// The table's two telling columns among others that tell nothing.
fn with_noise(rows: usize, columns: usize) -> String {
    let mut random = foldwise::api::Task::seeded(3).random("noise");
    let mut widen = |(row, line): (usize, &str)| {
        let cell = |column| {
            if row == 0 {
                format!("noise{column}")
            } else {
                rand::RngExt::random_range(&mut random, 0.0..1.0f32).to_string()
            }
        };
        format!("{},{line}\n", (0..columns).map(cell).collect::<Vec<_>>().join(","))
    };
    table(rows).lines().enumerate().map(&mut widen).collect()
}

#[test]
fn cfa_sa_finds_the_columns_that_matter_within_its_budget() {
    let study = Study::new();
    study.write("table.csv", &with_noise(600, 10));
    study.add("chosen: { kind: cfa-sa, from: bayes, evaluations: 80, penalty: 0.1 }");
    study.add("below: { kind: gaussian-nb, from: chosen }");
    study.run("");
    for fold in 0..3 {
        let kept = study.show(&format!("chosen --table kept --fold {fold}"));
        let kept: Vec<_> = kept.iter().map(|row| row["feature"].as_str().unwrap()).collect();
        assert!(kept.contains(&"age") && kept.contains(&"dose") && kept.len() <= 4, "{kept:?}");
        let search = study.show(&format!("chosen --table search --fold {fold}"));
        let of_phase = |phase: &str| search.iter().filter(|row| row["phase"] == phase).count();
        assert_eq!((of_phase("cuttlefish"), &search[0]["columns"]), (40, &json!(13)));
        assert!((20..=40).contains(&of_phase("annealing")));
    }
    assert_eq!(study.show("chosen"), study.show("below"));
}

#[test]
fn cfa_sa_ends_when_it_has_seen_every_subset_and_its_trees_are_explained() {
    let study = Study::of(&PIPELINE.replace("gaussian-nb,", "random-forest, trees: 5,"));
    study.add("chosen: { kind: cfa-sa, from: bayes, penalty: 100 }");
    study.add("why: { kind: explain, from: chosen, methods: [shap], rows: 4 }");
    study.run("");
    assert_eq!(study.show("chosen --table search --fold 0").len(), 7);
    let kept = &study.show("chosen --table kept --fold 0")[0]["feature"];
    let values = study.show("why --table values --fold 0");
    assert!(values.iter().all(|row| &row["feature"] == kept || number(row, "value") == 0.0));
    assert!(values.iter().any(|row| number(row, "value") != 0.0));
}
