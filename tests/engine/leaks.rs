//! Test rows reach no fit, and patients' values reach neither git nor logs.

use std::fs;

use crate::support::{Output, PIPELINE, Study, files, table};

const EVERY_FITTED_ROLE: &str = "  balanced: { kind: smote, from: scaled }
  gates: { kind: gate-train, from: balanced, backbone: mlp, epochs: 3, anneal_epochs: 2 }
  net: { kind: mlp, from: gates, epochs: 2 }
  calibrated: { kind: temperature-scale, from: net }
";

fn pipeline() -> String {
    PIPELINE.replace("folds: 3", "folds: 3, validation: 0.2") + EVERY_FITTED_ROLE
}

#[test]
fn changing_a_test_row_leaves_its_folds_fits_identical() {
    let before = Study::of(&pipeline());
    let digests = before.run("").digests();

    // A fresh cache, so that the fits are really made again.
    let after = Study::of(&pipeline());
    let row = table(90).lines().nth(5).unwrap().to_owned();
    after.edit("table.csv", &row, "1000,,a new level,well");
    let changed = after.run("").digests();
    let fold = before.fold_testing(4);
    assert_eq!(after.fold_testing(4), fold);
    let fits_of =
        |fold: &str| digests.keys().filter(|task| task.ends_with(&format!("\"fit\" 0 {fold}"))).collect::<Vec<_>>();
    assert_eq!(fits_of(&fold.to_string()).len(), 9);
    assert!(fits_of(&fold.to_string()).iter().all(|task| digests[*task] == changed[*task]));
    assert!(fits_of(&((fold + 1) % 3).to_string()).iter().any(|task| digests[*task] != changed[*task]));
    after.foldwise("run study.yaml").says("a level that their training rows lack in `site`");
}

#[test]
fn a_value_in_the_table_reaches_neither_git_nor_a_log() {
    const MARKERS: [&str; 3] = ["MARKED_LEVEL", "31415.926", "MARKED_NAME"];
    let study = Study::of(&pipeline().replace("target: outcome", "target: outcome, drop: [name]"));
    study.add("why: { kind: explain, from: linear, rows: 2 }");
    study.add("tests: { kind: significance-test }");
    study.add("report: { kind: report }");
    let with_name = |(row, line): (usize, &str)| format!("{},{line}\n", if row == 0 { "name" } else { MARKERS[2] });
    let marked = table(90).replace("west", MARKERS[0]) + &format!("{},1,north,ill\n", MARKERS[1]);
    study.write("table.csv", &marked.lines().enumerate().map(with_name).collect::<String>());
    study.git("init");

    let mut logs = String::new();
    for command in ["run study.yaml -vv", "run study.yaml --set linear.c=2 --name other", "status study.yaml --check"] {
        let output = Output::of(study.binary(command).env("RUST_LOG", "trace")).exits(0);
        logs += &(output.stdout + &output.stderr);
    }
    assert!(logs.contains("task{stage=\"linear\""), "{logs}");
    study.git("add -A");
    let added = study.git("ls-files");
    assert_eq!(added, ".gitattributes\nstudy.lock\nstudy.yaml\ntable.csv\n");
    for text in added.lines().filter(|name| *name != "table.csv").map(|name| study.read(name)).chain([logs]) {
        assert!(MARKERS.iter().all(|marker| !text.contains(marker)), "{text}");
    }
    let cache_has = |marker: &str| {
        files(&study.path(".foldwise"))
            .iter()
            .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(marker))
    };
    assert!(cache_has(MARKERS[0]), "a value that is stored can be found this way");
    assert!(!cache_has(MARKERS[2]), "a dropped column is never stored");
}

#[cfg(unix)]
#[test]
fn the_cache_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt;
    let study = Study::new();
    study.run("data");
    assert_eq!(fs::metadata(study.path(".foldwise")).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn no_kind_that_learns_from_rows_can_stand_above_the_split() {
    for kind in ["impute", "encode", "scale", "smote", "gate-train"] {
        let study = Study::of(&PIPELINE.replace("from: data", "from: early"));
        study.add(&format!("early: {{ kind: {kind}, from: data }}"));
        study.foldwise("validate study.yaml").exits(2).says("above `split`");
    }
}
