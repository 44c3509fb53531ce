//! Experiments in real git repositories.

use std::fs;

use serde_json::Value;

use crate::support::{Study, table};

fn scores<'a>(diff: &'a Value, model: &str, metric: &str) -> &'a Value {
    diff["metrics"].as_array().unwrap().iter().find(|it| it["model"] == model && it["metric"] == metric).unwrap()
}

#[test]
fn two_branches_merge_and_a_clone_without_data_can_check_and_compare_them() {
    let study = Study::in_git();
    study.git("tag start");
    study.git("switch -c weaker");
    study.edit("study.yaml", "c: 1", "c: 0.01");
    study.run_and_commit().assert_ran(&["linear", "scores"]);
    study.git("switch -c nearest main");
    study.add("near: { kind: nearest-centroid, from: scaled }");
    study.run_and_commit().assert_ran(&["near", "scores"]);
    study.git("switch main");
    study.git("merge weaker");
    study.git("merge nearest --no-edit");

    study.run("").assert_ran(&["scores"]);
    assert_eq!(study.git("status --porcelain"), "");

    let clone = study.cloned();
    let diff = clone.foldwise("diff study.yaml start --format json").exits(0).json();
    assert_eq!(diff["added"], serde_json::json!([{"stage": "near", "kind": "nearest-centroid"}]));
    assert_eq!(
        diff["parameters"],
        serde_json::json!([{"stage": "linear", "setting": "c", "before": 1.0, "after": 0.01}])
    );
    assert_eq!(diff["unchanged"], serde_json::json!(["bayes"]));
    assert!(scores(&diff, "linear", "log_loss")["change"].as_f64().unwrap() > 0.1);
    assert!(scores(&diff, "linear", "log_loss")["p"].is_f64());
    clone.foldwise("diff study.yaml start HEAD --format markdown").exits(0).says("| `linear` | `c` | `1.0` | `0.01` |");
    clone.foldwise("diff study.yaml").exits(0).says("No changes");
    clone.foldwise("status study.yaml --check").exits(0).says("unverified");
    clone.edit("study.yaml", "kind: impute", "kind: impute, method: mode");
    clone.foldwise("status study.yaml --check").exits(1).says("linear: filled.method changed");
    assert!(!clone.path(".foldwise").exists());
}

#[test]
fn branches_that_add_neighbouring_blocks_merge() {
    let study = Study::in_git();
    study.git("switch -c one");
    study.add("near-a: { kind: nearest-centroid, from: scaled }");
    study.run_and_commit();
    study.git("switch main");
    study.edit("study.yaml", "  filled:", "  near-b: { kind: nearest-centroid, from: scaled }\n  filled:");
    study.run_and_commit();
    study.git("merge one --no-edit");
    assert!(!study.foldwise("status study.yaml --check").exits(0).stdout.contains("unverified"));
    study.run("");
    assert_eq!(study.git("status --porcelain"), "");
}

#[test]
fn two_edits_of_one_model_merge_to_a_stale_lock_that_a_run_mends() {
    let study = Study::in_git();
    study.git("switch -c one");
    study.edit("study.yaml", "c: 1", "c: 2");
    study.run_and_commit();
    study.git("switch main");
    study.edit("study.yaml", "kind: impute", "kind: impute, method: mode");
    study.run_and_commit();
    study.git("merge one --no-edit");
    study.foldwise("status study.yaml --check").exits(1).says("linear: its lines in the lock conflict");
    study.foldwise("diff study.yaml HEAD~1 HEAD --fail-on-regression auroc --tolerance 1").exits(1);
    study.run("");
    study.foldwise("status study.yaml --check").exits(0);

    let mended = study.read("study.lock");
    study.edit("study.lock", "linear.kind", "<<<<<<< HEAD\n=======\n>>>>>>> one\nlinear.kind");
    study.foldwise("status study.yaml --check").exits(1).says("conflict markers");
    study.run("");
    assert_eq!(study.read("study.lock"), mended);
}

#[test]
fn a_teammate_who_rounds_differently_leaves_the_lock_alone_unless_forced() {
    let study = Study::in_git();
    let ours = study.read("study.lock");
    let line = ours.lines().find(|line| line.starts_with("linear.metrics.brier")).unwrap();
    let theirs = ours.replace(line, "linear.metrics.brier: [0.1,0.2,0.3]").replace('\n', "\r\n");
    let teammate = study.cloned();
    teammate.write("table.csv", &table(90));
    teammate.write("study.lock", &theirs);
    assert!(teammate.run("").stages("cached").is_empty());
    assert_eq!(teammate.read("study.lock"), theirs);
    teammate.run("--force scaled");
    assert_eq!(teammate.read("study.lock"), ours);
}

#[test]
fn partial_and_failed_runs_keep_the_other_blocks() {
    let study = Study::in_git();
    let lines_of = |stage: &str| {
        study.read("study.lock").lines().filter(|it| it.starts_with(stage)).collect::<Vec<_>>().join("\n")
    };
    let (bayes, linear) = (lines_of("bayes."), lines_of("linear."));
    study.edit("study.yaml", "c: 1", "c: 2");
    study.edit("study.yaml", "gaussian-nb, from: scaled", "gaussian-nb, from: folds");
    study.run("linear");
    assert!(lines_of("bayes.") == bayes && lines_of("linear.") != linear);
    study.foldwise("run study.yaml").exits(1);
    assert_eq!(lines_of("bayes."), bayes);
    study.edit("study.yaml", "  bayes:", "  # bayes:");
    study.foldwise("status study.yaml --check").exits(1).says("bayes: it is no longer in the pipeline");
    study.run("");
    assert_eq!(lines_of("bayes."), "");
}

#[test]
fn new_data_makes_the_lock_stale_even_after_a_partial_run() {
    let study = Study::in_git();
    study.write("table.csv", &table(93));
    study.foldwise("status study.yaml --check").exits(1).says("data: the data changed");
    study.run("linear");
    fs::remove_file(study.path("table.csv")).unwrap();
    let output = study.foldwise("status study.yaml --check").exits(1).says("bayes: the data changed");
    assert!(!output.stdout.contains("linear"));
    study.foldwise("diff study.yaml").exits(0).says("digest").says("not comparable");
}

#[test]
fn another_checksum_makes_the_lock_stale_without_the_data() {
    let study = Study::in_git();
    study.edit("study.yaml", "target: outcome", &format!("target: outcome, sha256: {}", "a".repeat(64)));
    let refusal = study.foldwise("run study.yaml").exits(1).stderr;
    let is_real_sum = |word: &&str| word.len() == 64 && *word != "a".repeat(64);
    let real = refusal.split(|it: char| !it.is_ascii_hexdigit()).find(is_real_sum).unwrap();
    study.edit("study.yaml", &"a".repeat(64), real);
    study.run_and_commit().assert_ran(&[]);
    let clone = study.cloned();
    clone.foldwise("status study.yaml --check").exits(0);
    clone.edit("study.yaml", real, &"b".repeat(64));
    clone.foldwise("status study.yaml --check").exits(1).says("data: sha256 changed");
}

#[test]
fn a_run_with_set_leaves_the_lock_alone_and_a_name_keeps_it() {
    let study = Study::in_git();
    let plain = study.show("linear");
    study.run("--set linear.c=0.01 --name weak");
    assert_eq!(study.git("status --porcelain"), "");
    assert_eq!(study.show("linear"), plain);
    let weak = study.show("linear --set linear.c=0.01");
    study.edit("study.yaml", "c: 1", "c: 5");
    assert!(study.show("linear --name weak") == weak && weak != plain);
    study.foldwise("diff study.yaml HEAD weak").exits(0).says("0.01");
    study.foldwise("show study.yaml linear --name week").exits(2).says("did you mean `weak`?");
    study.foldwise("run study.yaml bayes --name weak").exits(1).says("still names the earlier run");
    assert_eq!(study.show("linear --name weak"), weak);
    study.foldwise("diff study.yaml --model liner").exits(2).says("did you mean `linear`?");
    study.foldwise("show study.yaml linear --set linear.c=8").exits(1).says("linear.c=8");
    study.git("branch weak");
    study.foldwise("diff study.yaml HEAD weak").exits(2).says("run:weak");
    study.foldwise("diff study.yaml HEAD run:weak").exits(0).says("0.01");
    study.foldwise("diff study.yaml nowhere").exits(2);
}

#[test]
fn diff_gives_the_test_that_significance_test_gives() {
    let study = Study::in_git();
    study.edit("study.yaml", "folds: 3", "folds: 3, seeds: [1, 2]");
    study.run_and_commit();
    study.edit("study.yaml", "c: 1", "c: 0.1");
    study.add("old: { like: linear, c: 1 }");
    study.add("tests: { kind: significance-test, reference: old, tests: [corrected-t], metrics: [brier] }");
    study.run("");
    let diff = study.foldwise("diff study.yaml --format json").exits(0).json();
    let (ours, theirs) = (
        scores(&diff, "linear", "brier"),
        study.show("tests --table comparisons").into_iter().find(|it| it["model"] == "linear").unwrap(),
    );
    for (our_name, their_name) in [("change", "estimate"), ("low", "low"), ("high", "high"), ("p", "p")] {
        assert!(
            (ours[our_name].as_f64().unwrap() - theirs[their_name].as_f64().unwrap()).abs() < 1e-12,
            "{ours} {theirs}"
        );
    }
}

#[test]
fn the_merge_gate_fails_on_a_drop_and_on_whatever_it_cannot_judge() {
    let study = Study::in_git();
    let gate = |arguments: &str| study.foldwise(&format!("diff study.yaml --fail-on-regression {arguments}"));
    gate("log_loss").exits(0);
    study.edit("study.yaml", "c: 1", "c: 0.1");
    gate("log_loss").exits(1).says("its results are stale");
    study.run("");
    gate("log_loss").exits(1).says("log_loss of `linear` rose");
    gate("log_loss --tolerance 0.2").exits(0);
    gate("log_loss --model bayes").exits(0);
    gate("log_loss --model absent").exits(1).says("not a model on both sides");
    gate("logloss").exits(2);
    let diff = study.foldwise("diff study.yaml --format json").json();
    assert!(
        scores(&diff, "linear", "log_loss")["p"].as_f64().unwrap() > 0.05,
        "the drop that failed is not significant"
    );
    study.run_and_commit();
    study.foldwise("diff study.yaml HEAD HEAD~1 --fail-on-regression log_loss").exits(0);
    study.edit("study.yaml", "name: study", "seed: 1");
    study.run("");
    gate("log_loss --tolerance 9").exits(1).says("its test folds differ");
}

#[test]
fn another_tools_lock_file_is_never_replaced() {
    let study = Study::new();
    study.write("study.lock", "schema: '2.0'\n");
    study.foldwise("run study.yaml").exits(1).says("not a foldwise lock file");
    study.write("study.lock", "foldwise-lock: 99\n");
    study.foldwise("run study.yaml").exits(1).says("upgrade foldwise");
    assert_eq!(study.read("study.lock"), "foldwise-lock: 99\n");
}

#[test]
fn pipelines_in_subfolders_share_the_cache_at_the_git_root() {
    let study = Study::in_git();
    study.write("deep/er/my study.yaml", &study.read("study.yaml").replace("table.csv", "../../table.csv"));
    study.write("deep/er/.gitattributes", "*.csv -text");
    let with_pipeline =
        |command: &str| crate::support::Output::of(study.binary(command).arg("deep/er/my study.yaml")).exits(0);
    with_pipeline("run --json").tasks().assert_ran(&[]);
    assert_eq!(study.read("deep/er/.gitattributes"), "*.csv -text\n/my?study.lock merge=union\n");
    with_pipeline("diff").says("Added: bayes");
    study.run_and_commit();
    with_pipeline("diff").says("No changes");
}

#[cfg(unix)]
#[test]
fn the_pre_commit_hook_refuses_a_pipeline_without_its_results() {
    use std::path::Path;
    let study = Study::in_git();
    fs::copy(crate::support::repository().join("examples/ci/pre-commit"), study.path(".git/hooks/pre-commit")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_foldwise")).parent().unwrap().display();
    let commit = |files: &str| {
        study.git(&format!("add {files}"));
        let mut git = study.git_command("commit -m change");
        crate::support::Output::of(git.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap())))
    };
    study.edit("study.yaml", "c: 1", "cc: 2");
    commit("study.yaml").exits(1).says("unknown key `cc`");
    study.edit("study.yaml", "cc: 2", "c: 2");
    study.run("");
    commit("study.yaml").exits(1).says("c changed from 1.0 to 2.0");
    commit("study.lock").exits(0);
    study.write("table.csv", &table(93));
    commit("--force table.csv").exits(1).says("the data changed");
}

#[test]
fn the_merge_gate_does_not_take_a_change_that_was_never_run_for_no_change() {
    let study = Study::in_git();
    let gate =
        |revisions: &str| study.foldwise(&format!("diff study.yaml {revisions} --fail-on-regression sensitivity"));
    let (shared, own) = crate::support::PIPELINE.split_once("  bayes").unwrap();
    study.write("parts/rows.yaml", &shared.replace("table.csv", "../table.csv"));
    study.write("study.yaml", &format!("include: parts/rows.yaml\nstages:\n  bayes{own}"));
    study.run_and_commit();
    gate("HEAD~1 HEAD").exits(0);

    study.git("switch -c unrun");
    study.edit("parts/rows.yaml", "kind: impute", "kind: impute, method: mode");
    study.git("commit -am edit");
    study.git("switch main");
    gate("main unrun").exits(1).says("its results are stale");

    study.edit("study.yaml", "c: 1", "cc: 1");
    gate("").exits(2).says("unknown key `cc`");
    study.git("restore .");
    study.write("table.csv", &table(90).replacen("north", "south", 1));
    gate("").exits(1).says("the data changed");
    study.write("table.csv", &table(90));
    study.edit("parts/rows.yaml", "target: outcome", "target: outcome, positive: well");
    study.run("");
    gate("").exits(1).says("its positive class");
    study.foldwise("diff study.yaml --fail-on-regression accuracy").exits(0);
}
