//! The `command` stage: a program of the user's as a model. `docs/own-code.md` has the contract.

mod exchange;
mod model_files;
mod process;
mod program;
mod workspace;

use std::collections::BTreeMap;
use std::path::Path;

use foldwise_api::{Kind, Parameters, Placement, Problem, Stage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const KINDS: &[Kind] = &[Kind::of::<Command>()];

const SCRIPT_EXTENSIONS: [&str; 8] = ["py", "R", "r", "jl", "sh", "js", "rb", "pl"];

/// A program of your own as a model. It is started once to fit and again to predict, and exchanges Parquet files:
/// `docs/own-code.md` has the contract.
///
/// Tables: `model` (path, bytes) lists the files that the program saved, `content` (word) holds them, and `classes`
/// (class) and `program` (json) say what it was told.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments, as in `[python, model.py]`. It starts in the pipeline's folder, with no shell, and
    /// gets two more arguments: `fit` or `predict`, and a folder.
    #[schemars(length(min = 1))]
    pub run: Vec<String>,
    /// The files whose content decides the results, such as the script and a requirements lock. Editing one runs the
    /// stage again. By default, the scripts that `run` names.
    #[serde(default)]
    pub files: Option<Vec<String>>,
    /// Handed to the program. `each`, `--set` and `tune` name one as `parameters.NAME`.
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
    /// Whether fitting and explaining take turns on a GPU, if there is one. The program is told which.
    #[serde(default)]
    pub gpu: bool,
    /// Whether the program needs validation rows, so that a split without them is an error.
    #[serde(default)]
    pub validation: bool,
    /// Whether the saved model may hold values from the table. Set it to `false` only if you know that it does not, and
    /// `cache push` will share it.
    #[serde(default = "unless_told_otherwise")]
    pub holds_rows: bool,
}

fn unless_told_otherwise() -> bool {
    true
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Parameter {
    One(Scalar),
    List(Vec<Scalar>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Scalar {
    Null(()),
    Bool(bool),
    Whole(i64),
    Number(f64),
    Text(String),
}

impl Command {
    /// The words of the command line that look like scripts beside the pipeline.
    fn scripts(&self) -> impl Iterator<Item = &str> {
        self.run.iter().map(String::as_str).filter(|word| {
            let is_script =
                Path::new(word).extension().is_some_and(|it| SCRIPT_EXTENSIONS.iter().any(|known| it == *known));
            is_script && Path::new(word).is_relative() && !word.starts_with('-')
        })
    }

    fn declared_files(&self) -> Vec<&str> {
        self.files.as_ref().map_or_else(|| self.scripts().collect(), |files| files.iter().map(String::as_str).collect())
    }
}

impl Parameters for Command {
    const KIND: &'static str = "command";
    const VERSION: u32 = 1;

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        let declared = self.declared_files();
        if let [line] = &self.run[..]
            && line.contains(' ')
            && !line.split(' ').next().is_some_and(|first| first.contains(['/', '\\']))
        {
            let help = format!("list its words: [{}]", line.split_whitespace().collect::<Vec<_>>().join(", "));
            return vec![Problem::error("run", "`run` is not given to a shell, so this names one program", help)];
        }
        if self.files.is_none() && declared.is_empty() {
            let help = "list the program's code under `files`, or write `files: []`";
            return vec![Problem::warning(
                "run",
                "no file is declared, so editing the program will rerun nothing",
                help,
            )];
        }
        let is_same = |a: &str, b: &str| Path::new(".").join(a) == Path::new(".").join(b);
        let undeclared = self.scripts().filter(|script| !declared.iter().any(|file| is_same(file, script)));
        let warn =
            |script| Problem::warning("files", format!("editing `{script}` will rerun nothing"), "add it to `files`");
        undeclared.map(warn).collect()
    }

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(program::Program::new(self)))
    }
}
