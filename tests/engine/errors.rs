//! What a bad pipeline is told.

use crate::support::{PIPELINE, Study, assert_is_file};

const EVERY_MISTAKE: &str = "\
name: mistakes
sed: 1
stages:
  data: { kind: load, path: table.csv, target: outcome }
  early: { kind: smote, from: data }
  folds:
    kind: split
    from: data
    folds: 5
    folds: 10
  few: { kind: split, from: data, folds: 1 }
  scaled: { kind: scale, from: folds, method: minmax }
  linear: { kind: logistic-regresion, from: scaled }
  bayes: { kind: gaussian-nb, from: scaeld }
  net: { kind: mlp, from: folds, epochs: many, dropuot: 0.1 }
  plain: { kind: gaussian-nb, from: folds }
  calibrated: { kind: temperature-scale, from: plain }
  hen: { kind: impute, from: egg }
  egg: { kind: encode, from: hen }
  other: { like: plain, with: { fold.folds: 3 } }
";

#[test]
fn every_mistake_is_reported_at_once_with_its_place_and_a_suggestion() {
    let study = Study::of(EVERY_MISTAKE);
    let output = study.foldwise("validate study.yaml").exits(2);
    assert_is_file("tests/engine/expected/every-mistake.txt", &output.stderr);
    let problems = study.foldwise("validate study.yaml --format json").exits(2).json();
    let lines: Vec<_> = problems.as_array().unwrap().iter().map(|problem| problem["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, [2, 5, 10, 11, 12, 13, 14, 15, 15, 17, 19, 20]);
    study.foldwise("run study.yaml").exits(2).says("would leak test rows");
    assert!(!study.path(".foldwise").exists());
}

#[test]
fn what_comes_with_pasted_text_is_named() {
    for (pipeline, cause) in [
        (PIPELINE.replace("name: ", "name:\u{a0}"), "no-break space"),
        (PIPELINE.replace("kind: split", "kind:\u{a0}split"), "no-break space"),
        (format!("```yaml\n{PIPELINE}```"), "Markdown fence"),
        (PIPELINE.replace("c: 1", "<<: { c: 1 }"), "no merge keys"),
    ] {
        Study::of(&pipeline).foldwise("validate study.yaml").exits(2).says(cause);
    }
}

#[test]
fn github_gets_annotations_for_many_files() {
    let study = Study::new();
    study.write("a,b.yaml", &PIPELINE.replace("c: 1", "c: 100%"));
    let output = study.foldwise("validate study.yaml a,b.yaml absent.yaml --format github").exits(2);
    let lines: Vec<_> = output.stdout.lines().collect();
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert!(
        lines[0].starts_with("::error file=a%2Cb.yaml,line=10,col=57::") && lines[0].contains("`100%25`%0A"),
        "{lines:?}"
    );
    assert!(lines[1].starts_with("::error file=absent.yaml,line=1"));
}

#[test]
fn column_names_are_checked_only_when_asked() {
    let study = Study::of(&PIPELINE.replace("outcome", "outcom").replace("folds: 3", "folds: 3, group: sight"));
    study.edit("study.yaml", "kind: evaluate", "kind: evaluate, by: [ages]");
    study.foldwise("validate study.yaml").exits(0);
    study.foldwise("validate study.yaml --data").exits(2).says("`outcome`").says("`sight`").says("did you mean `age`?");
    std::fs::remove_file(study.path("table.csv")).unwrap();
    study.foldwise("validate study.yaml").exits(0);
    study.foldwise("validate study.yaml --data").exits(2).says("table.csv");
}

#[test]
fn labels_are_read_as_they_are_written() {
    for (rare, common) in [("No", "Yes"), ("true", "false"), ("01", "02"), ("1.0", "0.0")] {
        let study = Study::of(&PIPELINE.replace("target: outcome", &format!("target: outcome, positive: {common}")));
        study.write("table.csv", &study.read("table.csv").replace("ill", rare).replace("well", common));
        study.run("bayes");
        assert!(study.show("bayes")[0].get(format!("p_{common}")).is_some());
    }
}

#[test]
fn an_included_file_lends_its_stages_and_its_folder() {
    let study = Study::empty();
    let (shared, own) = PIPELINE.split_once("  bayes").unwrap();
    study.write("common/table.csv", &crate::support::table(60));
    study.write("common/rows.yaml", shared);
    study.write("study.yaml", &format!("include: common/rows.yaml\nstages:\n  bayes{own}"));
    assert!(study.run("").stages("ran").contains(&"linear"));

    study.write("models.yaml", "stages:\n  near: { kind: nearest-centroid, from: scaled }\n");
    study.foldwise("validate models.yaml").exits(2).says("there is no stage `scaled`");
    study.edit("study.yaml", "common/rows.yaml", "[common/rows.yaml, models.yaml]");
    study.foldwise("validate models.yaml study.yaml").exits(0);
    study.add("near: { kind: gaussian-nb, from: scaled }");
    study.foldwise("validate study.yaml").exits(2).says("duplicate stage `near`");
}

#[test]
fn mistakes_on_the_command_line_are_usage_errors() {
    let study = Study::new();
    study.foldwise("run study.yaml liner").exits(2).says("did you mean `linear`?");
    study.foldwise("run study.yaml --set linear.c=-1").exits(2).says("--set");
    study.foldwise("run study.yaml --set linear").exits(2).says("stage.setting=value");
    study.foldwise("run study.yaml --name ../up").exits(2);
    study.foldwise("run study.yaml --jobs 0").exits(2);
    study.foldwise("run study.yaml --device cuda:99").exits(2);
    study.foldwise("run absent.yaml").exits(2).says("cannot read absent.yaml");
}

#[test]
fn a_failed_stage_skips_only_what_depends_on_it() {
    let study = Study::new();
    study.add("raw: { kind: logistic-regression, from: folds }");
    let output = study.foldwise("run study.yaml --json").exits(1).says("error: `raw`, fold");
    let tasks = output.tasks();
    assert_eq!((tasks.stages("failed"), tasks.stages("skipped")), (vec!["raw"], vec!["raw", "scores"]));
    assert_eq!(study.show("linear").len(), 90);
    study.foldwise("show study.yaml scores").exits(1).says("has no results");
}

#[test]
fn a_table_in_a_pipelines_place_is_not_quoted() {
    let study = Study::new();
    study.write("table", &study.read("table.csv"));
    for (file, help) in [("table.csv", "foldwise init"), ("table", "has no stages")] {
        for command in ["run", "validate --format json"] {
            let output = study.foldwise(&format!("{command} {file}")).exits(2);
            let said = output.stdout + &output.stderr;
            assert!(said.contains(help) && !said.contains("north"), "{said}");
        }
    }
}

#[test]
fn a_value_of_the_wrong_shape_is_shown_the_right_one() {
    let study = Study::of(&PIPELINE.replace("target: outcome", "target: outcome, ranges: { age: [0, 110] }"));
    study.add("own: { kind: command, from: folds, run: python3 model.py }");
    study.foldwise("validate study.yaml").exits(2).says("{ min: …, max: … }").says("with commas between its items");
}

#[test]
fn a_misspelt_column_to_split_by_is_found_at_its_own_setting() {
    let study = Study::of(&PIPELINE.replace("folds: 3", "folds: 3, time: agee"));
    let found = study.foldwise("validate study.yaml --data --format json").exits(2).json();
    assert_eq!(found[0]["text"], "agee");
    study.foldwise("run study.yaml").exits(1).says("did you mean `age`?");
}
