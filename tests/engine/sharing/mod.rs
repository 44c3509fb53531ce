//! A team that shares results through a remote.

mod faults;
mod s3;

use std::fs;
use std::path::{Path, PathBuf};

use foldwise::api::{Cell, Column, Digest, Table};
use foldwise_cache::{Cache, Lookup, parquet_file};
use serde_json::Value;

use crate::support::{Output, PIPELINE, Study, Tasks, files, table};

const MODELS: &str = "\
stages:
  data: { kind: load, path: table.csv, target: outcome, drop: [id] }
  folds: { kind: split, from: data, folds: 2, validation: 0.2 }
  filled: { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  scaled: { kind: scale, from: encoded, method: min-max }
  balanced: { kind: smote, from: scaled }
  forest: { kind: random-forest, from: balanced, trees: 5 }
  boosted: { kind: lightgbm, from: folds, trees: 3, min_samples_leaf: 1 }
  network: { kind: mlp, from: balanced, epochs: 2 }
  linear: { kind: logistic-regression, from: encoded }
  near: { kind: knn, from: scaled, neighbours: 3 }
  margin: { kind: svm, from: scaled }
  calibrated: { kind: temperature-scale, from: forest, held_out: inner, folds: 2 }
  scores: { kind: evaluate, by: site }
  why: { kind: explain, from: [forest, network, near], methods: shap, rows: 45, background: 2, samples: 8 }
  report: { kind: report, from: [scores, why] }
";
/// The least and the greatest age, an identifier, a remark and a rare site.
const MARKERS: [&str; 5] = ["-7654.25", "98765.5", "ID-424242", "lives-by-the-mill", "Zzyzx"];

fn marked_table() -> String {
    let mut text = String::from("id,remark,age,dose,site,outcome\n");
    for (row, line) in table(90).lines().skip(1).enumerate() {
        let mut cells: Vec<String> = line.split(',').map(str::to_owned).collect();
        match row {
            3 | 4 => cells[0] = MARKERS[row - 3].into(),
            5..=8 => cells[2] = MARKERS[4].into(),
            _ => {}
        }
        let (id, remark) = if row == 9 {
            (MARKERS[2].into(), MARKERS[3].into())
        } else {
            (format!("ID-{row}"), format!("seen {}", row % 30))
        };
        text += &format!("{id},{remark},{}\n", cells.join(","));
    }
    text
}

/// A study, and the environment of whoever works on it.
struct Machine {
    study: Study,
    environment: Vec<(&'static str, String)>,
}

impl Machine {
    /// Has run the pipeline, committed it without its table, and pushed nothing.
    fn first(pipeline: &str, remote: &str, environment: Vec<(&'static str, String)>) -> Self {
        let study = Study::of(&format!("remote: {remote}\n{pipeline}"));
        study.write("table.csv", &marked_table());
        study.write(".gitignore", "table.csv\n");
        study.git("init --initial-branch=main");
        let machine = Self { study, environment };
        machine.run("--remote none");
        machine.commit();
        machine
    }

    fn commit(&self) {
        self.study.git("add -A");
        self.study.git("commit -m results");
    }

    /// A clone that has the data.
    fn next(&self) -> Self {
        let study = self.study.cloned();
        study.write("table.csv", &self.study.read("table.csv"));
        Self { study, environment: self.environment.clone() }
    }

    fn foldwise(&self, arguments: &str) -> Output {
        let mut command = self.study.binary(arguments);
        let is_foreign = |name: &String| name.starts_with("AWS_") || name.to_lowercase().ends_with("_proxy");
        std::env::vars().map(|(name, _)| name).filter(is_foreign).for_each(|name| _ = command.env_remove(name));
        Output::of(command.envs(self.environment.iter().cloned()))
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Tasks {
        let output = self.foldwise(&format!("run study.yaml --json {arguments}")).exits(0);
        assert!(
            ["warning: ignoring", "warning: cannot"].iter().all(|it| !output.stderr.contains(it)),
            "{}",
            output.stderr
        );
        output.tasks()
    }

    fn tables(&self) -> Vec<Table> {
        tables_in(&self.study.path(".foldwise"))
    }
}

/// A machine that has pushed to a folder, and the folder.
fn pushed(pipeline: &str) -> (Machine, Study) {
    let shared = Study::empty();
    let first = Machine::first(pipeline, &shared.path("remote").to_string_lossy(), Vec::new());
    first.foldwise("cache push").exits(0);
    (first, shared)
}

fn small() -> String {
    PIPELINE.replace("kind: gaussian-nb", "kind: random-forest, trees: 3").replace("bayes:", "forest:")
}

fn tables_in(folder: &Path) -> Vec<Table> {
    files(&folder.join("objects")).iter().map(|file| parquet_file::decode(fs::read(file).unwrap()).unwrap()).collect()
}

/// In any file as text, or in any decoded cell.
fn markers_in(remote: &Path) -> Vec<&'static str> {
    let mut text: String =
        files(remote).iter().map(|it| String::from_utf8_lossy(&fs::read(it).unwrap()).into_owned()).collect();
    for table in tables_in(remote) {
        for cell in table.columns().iter().flat_map(|(_, column)| (0..column.len()).map(|row| column.cell(row))) {
            match cell {
                Cell::Text(value) => text += &format!("{value}\n"),
                Cell::Float(value) => text += &format!("{value}\n"),
                _ => {}
            }
        }
    }
    MARKERS.into_iter().filter(|marker| text.contains(marker)).collect()
}

/// `download` gives a folder with all that the remote holds.
fn a_teammate_trains_nothing_and_no_marker_leaves(first: &Machine, download: &dyn Fn() -> PathBuf) {
    first.foldwise("cache push").exits(0).says("--include-rows").says("local, values");
    assert_eq!(markers_in(&download()), [""; 0]);
    first.foldwise("cache push study.yaml").exits(0).says("Pushed 0 tables").says("already there");

    let second = first.next();
    let tasks = second.run("");
    // `near` is fitted again because it is explained. `linear` and `margin` were left out too, but nothing reads them.
    tasks.assert_ran(&["data", "encoded", "filled", "near", "report", "scaled", "scores", "why"]);
    assert_eq!(tasks.digests(), first.run("").digests());
    assert_eq!(second.study.git("status --porcelain"), "");
    let report = |machine: &Machine| machine.study.read("results/study/report.html");
    assert!(report(&second) == report(first));
    second.run("--remote none").assert_ran(&[]);

    second.study.edit("study.yaml", "trees: 3", "trees: 4");
    second.run("").assert_ran(&["boosted", "report", "scores"]);
    second.commit();
    second.foldwise("cache push").exits(0);
    assert_eq!(markers_in(&download()), [""; 0]);
    assert!(!second.next().run("").stages("ran").contains(&"boosted"));

    first.foldwise("cache push --include-rows").exits(0);
    // A dropped column is not even in the cache.
    assert_eq!(markers_in(&download()), [MARKERS[0], MARKERS[1], MARKERS[3], MARKERS[4]]);
    let third = first.next();
    third.run("").assert_ran(&[]);
    assert!(report(&third) == report(first));
}

#[test]
fn through_a_folder_a_teammate_trains_nothing_and_no_marker_leaves() {
    let shared = Study::empty();
    let first = Machine::first(MODELS, &shared.path("remote").to_string_lossy(), Vec::new());
    a_teammate_trains_nothing_and_no_marker_leaves(&first, &|| shared.path("remote"));
}

#[test]
fn no_kind_of_stage_sends_a_marker_and_only_simple_models_stay_behind() {
    let shared = Study::empty();
    let first = Machine::first(&crate::golden::pipeline(), &shared.path("remote").to_string_lossy(), Vec::new());
    let listing = first.foldwise("cache push").exits(0).stdout;
    assert_eq!(markers_in(&shared.path("remote")), [""; 0]);
    // Networks and tree ensembles have a number of epochs or of trees.
    for kind in foldwise::KINDS.iter().filter(|kind| kind.name != "saint") {
        if ["trees", "epochs"].iter().any(|size| (kind.schema)()["properties"].get(size).is_some()) {
            assert!(listing.lines().any(|line| line.split_whitespace().eq([kind.name, "pushed"])), "{listing}");
        }
    }
}

#[test]
fn a_table_is_fetched_only_when_something_reads_it() {
    let (first, shared) = pushed(&small());
    let has_trees = |machine: &Machine| {
        machine.tables().iter().any(|table| table.column("threshold").is_ok() && table.column("missing_left").is_ok())
    };
    let second = first.next();
    second.foldwise("status study.yaml").exits(0).says("left out of the remote").says("Up to 10 tasks to run");
    assert!(!second.study.path(".foldwise").exists());
    let scores = |machine: &Machine| machine.foldwise("show study.yaml scores").exits(0).stdout;
    assert_eq!(scores(&second), scores(&first));
    assert_eq!(second.tables().len(), 1);
    second.run("").assert_ran(&["data", "encoded", "filled", "scaled"]);
    assert!(!has_trees(&second));
    second.foldwise("cache verify").exits(0);

    // With nothing to fetch, the remote is not even looked for.
    fs::rename(shared.path("remote"), shared.path("away")).unwrap();
    second.run("").assert_ran(&[]);
    second.foldwise("diff study.yaml").exits(0);
    second.foldwise("show study.yaml forest --table splits").exits(1).says("cannot be fetched");
    fs::rename(shared.path("away"), shared.path("remote")).unwrap();
    second.run("").assert_ran(&[]);
    assert!(has_trees(&second));

    second.foldwise("show study.yaml linear --table coefficients").exits(1).says("was left out of the remote");
    assert_eq!(scores(&second), scores(&first));
    second.run("").assert_ran(&["linear"]);
    second.foldwise("show study.yaml linear --table coefficients").exits(0);
}

#[test]
fn after_a_pull_the_remote_is_not_needed() {
    let (first, _shared) = pushed(&small());
    for has_data in [true, false] {
        let second = first.next();
        if !has_data {
            fs::remove_file(second.study.path("table.csv")).unwrap();
        }
        second.foldwise("cache pull").exits(0).says("pushed without");
        second.foldwise("cache pull").exits(0).says("Pulled 0 results and 0 tables");
        second.study.write("table.csv", &marked_table());
        second.study.add("why: { kind: explain, from: forest, methods: shap }");
        let tasks = second.run("--remote none");
        assert!(tasks.stages("ran").contains(&"why") && !tasks.stages("ran").contains(&"forest"));
    }
}

#[test]
fn inner_folds_travel_with_their_stage() {
    let (first, _shared) =
        pushed(&(small() + "  cut: { kind: threshold, from: forest, sensitivity: 0.9, folds: 2 }\n"));
    let second = first.next();
    assert!(second.run("--set cut.sensitivity=0.8 cut").stages("ran").contains(&"cut"));
    let records = files(&second.study.path(".foldwise/records"));
    let own = records.iter().map(|file| fs::read_to_string(file).unwrap()).filter(|it| !it.contains("is_borrowed"));
    // At most the table, three steps, and the threshold's fit and predictions, on three folds: no inner fold.
    assert!(own.count() <= 1 + 3 * 3 + 2 * 3);
}

/// Makes the cached tables that have this column differ in the last digits, as another processor might.
fn round_otherwise(machine: &Machine, column: &str) {
    let cache = Cache::at(machine.study.path(".foldwise"));
    for file in files(&cache.root().join("records")) {
        let key: Digest = file.file_name().unwrap().to_str().unwrap().parse().unwrap();
        let Lookup::Hit(mut record) = cache.lookup::<Value>(&key) else { continue };
        let Ok(mut artifact) = cache.read(&record) else { continue };
        let Some((_, table)) = artifact.tables.iter_mut().find(|it| it.1.floats(column).is_ok()) else { continue };
        let nudged = |(name, values): (String, Column)| match values {
            Column::Float(values) if name == column => {
                (name, Vec::from_iter(values.iter().map(|it| it * (1.0 + 1e-12))).into())
            }
            values => (name, values),
        };
        let columns = table.clone().into_columns().into_iter().map(nudged);
        *table = Table::new().with_all(columns);
        record.facts.get_mut("passes").into_iter().for_each(|passes| *passes = artifact.digest().to_string().into());
        cache.put(key, &artifact, record.facts).unwrap();
    }
}

#[test]
fn of_two_machines_results_the_one_in_the_lock_is_taken() {
    let (first, _shared) = pushed(&small());
    let forest = |tasks: Tasks| Vec::from_iter(tasks.digests().into_iter().filter(|(task, _)| task.contains("forest")));
    let locked = forest(first.run(""));

    let other = first.next();
    other.run("--remote none");
    round_otherwise(&other, "threshold");
    assert_ne!(forest(other.run("--remote none")), locked);
    other.foldwise("cache push").exits(0).says("pushed");

    // Though the other's are newer, and on the other machine are in the cache already.
    assert_eq!(forest(first.next().run("")), locked);
    let tasks = other.run("");
    tasks.assert_ran(&[]);
    assert_eq!(forest(tasks), locked);
    assert_eq!(other.study.git("status --porcelain"), "");
}

#[test]
fn preprocessing_that_rounds_otherwise_trains_no_model_again() {
    let (first, _shared) = pushed(&small());
    round_otherwise(&first, "spread");
    first.run("--remote none --force forest --force linear").assert_ran(&["forest", "linear", "scores"]);
    first.commit();
    first.foldwise("cache push").exits(0);
    let second = first.next();
    second.run("").assert_ran(&["data", "encoded", "filled", "scaled"]);
    second.run("").assert_ran(&[]);
    assert_ne!(second.study.show("scaled"), first.study.show("scaled"));
}

#[test]
fn the_flag_comes_before_the_variable_and_that_before_the_pipeline() {
    let mut machine = Machine::first(&small(), "in-pipeline", Vec::new());
    machine.foldwise("cache push").exits(0).says("in-pipeline");
    machine.environment.push(("FOLDWISE_REMOTE", "in-variable".into()));
    machine.foldwise("cache push").exits(0).says("in-variable");
    machine.foldwise("cache push --remote in-flag").exits(0).says("in-flag");
    machine.foldwise("cache push --remote none").exits(2).says("no remote is set");
    machine.foldwise("cache push --remote not/mounted").exits(1).says("cannot create the remote");
    machine.foldwise("cache push study.yaml --set forest.trees=4").exits(0).says("not run");
    let refused = machine.foldwise("run study.yaml --remote s3://me:hunter2@team").exits(2).says("environment only");
    assert!(!refused.stderr.contains("hunter2"));

    machine.study.edit("study.yaml", "in-pipeline", "elsewhere");
    machine.foldwise("status study.yaml --check").exits(0);
    machine.run("").assert_ran(&[]);
    machine.study.edit("study.yaml", "elsewhere", "gs://team");
    machine.foldwise("validate study.yaml").exits(2).says("s3://BUCKET/PREFIX");
}
