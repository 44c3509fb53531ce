//! A study in a temporary folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use foldwise::{KINDS, Pipeline};
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tempfile::TempDir;

/// The models stand apart, so that git can merge edits of them.
pub const PIPELINE: &str = "\
name: study
stages:
  data: { kind: load, path: table.csv, target: outcome }
  folds: { kind: split, from: data, folds: 3 }
  filled: { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  scaled: { kind: scale, from: encoded }
  bayes: { kind: gaussian-nb, from: scaled }

  linear: { kind: logistic-regression, from: scaled, c: 1 }

  scores: { kind: evaluate }
";

/// Two numbers that tell the outcome, one with gaps, and a category.
pub fn table(rows: usize) -> String {
    let mut random = foldwise::api::Random::seed_from_u64(7);
    let mut text = String::from("age,dose,site,outcome\n");
    for row in 0..rows {
        let is_ill = row % 3 == 0;
        let shift = if is_ill { 1.0 } else { 0.0 };
        let age = 40.0 + 12.0 * shift + 25.0 * random.random::<f64>();
        let dose = if row % 11 == 5 { String::new() } else { format!("{:.3}", shift + 2.0 * random.random::<f64>()) };
        let site = ["north", "south", "west"][random.random_range(0..3usize)];
        text += &format!("{age:.2},{dose},{site},{}\n", if is_ill { "ill" } else { "well" });
    }
    text
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn is_blessing() -> bool {
    std::env::var_os("FOLDWISE_BLESS").is_some()
}

/// How often to try something: `full` times under `FOLDWISE_STRESS`.
pub fn tries(usual: usize, full: usize) -> usize {
    if std::env::var_os("FOLDWISE_STRESS").is_some() { full } else { usual }
}

/// One of the readers' sample files.
pub fn fixture(name: &str) -> PathBuf {
    repository().join("stages/data/tests/data/fixtures").join(name)
}

#[track_caller]
pub fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap()
}

/// Damages a file and leaves its size and time as they were, so that only reading it can tell.
pub fn rot(file: &Path) {
    let (mut bytes, modified) = (fs::read(file).unwrap(), file.metadata().unwrap().modified().unwrap());
    bytes[9] ^= 1;
    fs::write(file, bytes).unwrap();
    fs::File::options().write(true).open(file).unwrap().set_modified(modified).unwrap();
}

/// Compares text with a committed file.
#[track_caller]
pub fn assert_is_file(path: &str, actual: &str) {
    let file = repository().join(path);
    if is_blessing() {
        fs::write(&file, actual).unwrap();
    }
    let is_current = fs::read_to_string(&file).is_ok_and(|expected| expected == actual);
    assert!(is_current, "{path} is out of date; if the change is meant, run FOLDWISE_BLESS=1 cargo test\n{actual}");
}

/// Every file below a folder.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub fn copy_folder(from: &Path, to: &Path) {
    for file in files(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(file, target).unwrap();
    }
}

pub struct Study(TempDir);

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn tasks(&self) -> Tasks {
        Tasks(self.json()["tasks"].as_array().unwrap().clone())
    }
}

/// What `run --json` printed.
pub struct Tasks(pub Vec<Value>);

impl Tasks {
    pub fn with_status(&self, status: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |task| task["status"] == status)
    }

    /// The stages that have a task with this status, sorted.
    pub fn stages(&self, status: &str) -> Vec<&str> {
        let stages: BTreeSet<_> = self.with_status(status).map(|task| task["stage"].as_str().unwrap()).collect();
        stages.into_iter().collect()
    }

    #[track_caller]
    pub fn assert_ran(&self, stages: &[&str]) -> &Self {
        assert_eq!(self.stages("ran"), stages);
        self
    }

    pub fn reason(&self, stage: &str) -> &str {
        self.with_status("ran").find(|task| task["stage"] == stage).unwrap()["reason"].as_str().unwrap()
    }

    pub fn digests(&self) -> BTreeMap<String, String> {
        let name = |task: &Value| {
            ["stage", "model", "trial", "phase", "repeat", "fold"].map(|key| task[key].to_string()).join(" ")
        };
        self.0.iter().map(|task| (name(task), task["digest"].as_str().unwrap().to_owned())).collect()
    }
}

impl Study {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn new() -> Self {
        Self::of(PIPELINE)
    }

    pub fn of(pipeline: &str) -> Self {
        let study = Self::empty();
        study.write("table.csv", &table(90));
        study.write("study.yaml", pipeline);
        study
    }

    /// Run once, and committed without its table.
    pub fn in_git() -> Self {
        let study = Self::new();
        study.write(".gitignore", "table.csv\n");
        study.git("init --initial-branch=main");
        study.run_and_commit();
        study
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "no `{old}` in {name}");
        self.write(name, &text.replacen(old, new, 1));
    }

    /// Adds a stage after the others.
    pub fn add(&self, stage: &str) {
        self.write("study.yaml", &format!("{}  {stage}\n", self.read("study.yaml")));
    }

    /// A program that starts in the study's folder, and that the developer's own settings do not reach.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars().filter(|(name, _)| ["GIT_", "FOLDWISE_", "RUST_"].iter().any(|it| name.starts_with(it)))
        {
            command.env_remove(name);
        }
        command.env("GIT_CONFIG_GLOBAL", self.path("absent")).env("GIT_CONFIG_NOSYSTEM", "1");
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// `arguments` are separated by spaces.
    pub fn binary(&self, arguments: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_foldwise"));
        command.args(arguments.split_whitespace());
        command
    }

    pub fn foldwise(&self, arguments: &str) -> Output {
        Output::of(&mut self.binary(arguments))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Tasks {
        self.foldwise(&format!("run study.yaml --json {arguments}")).exits(0).tasks()
    }

    #[track_caller]
    pub fn show(&self, arguments: &str) -> Vec<Value> {
        self.foldwise(&format!("show study.yaml --format json {arguments}")).exits(0).json().as_array().unwrap().clone()
    }

    /// A model's mean score in the table that `show` gives for these arguments.
    #[track_caller]
    pub fn mean(&self, arguments: &str, model: &str, metric: &str) -> f64 {
        number(
            self.show(arguments).iter().find(|row| row["model"] == model && row["metric"] == metric).unwrap(),
            "mean",
        )
    }

    /// The fold that tests a row of the table.
    pub fn fold_testing(&self, row: usize) -> u64 {
        let roles = self.show(&format!("folds --row {row}"));
        roles.iter().find(|it| it["role"] == "test").unwrap()["fold"].as_u64().unwrap()
    }

    /// Through the library.
    #[track_caller]
    pub fn pipeline(&self) -> Pipeline {
        Pipeline::read(&self.path("study.yaml"), &[], &KINDS).unwrap_or_else(|mistakes| panic!("{mistakes}"))
    }

    pub fn git_command(&self, arguments: &str) -> Command {
        let mut git = self.command("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]).args(arguments.split_whitespace());
        git
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        Output::of(&mut self.git_command(arguments)).exits(0).stdout
    }

    #[track_caller]
    pub fn run_and_commit(&self) -> Tasks {
        let tasks = self.run("");
        self.git("add -A");
        self.git("commit -m results");
        tasks
    }

    /// With neither data nor cache.
    pub fn cloned(&self) -> Self {
        let clone = Self::empty();
        Output::of(clone.command("git").arg("clone").arg(self.0.path()).arg(".")).exits(0);
        clone
    }
}
