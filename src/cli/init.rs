//! `foldwise init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::Args;
use foldwise_data::Load;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::advice::with_options;
use super::grid::printable;
use super::{Context, print_diagnostics, run_command, say};
use crate::init::{self, Settings, Survey};
use crate::{Pipeline, Usage};

#[derive(Args)]
pub struct Arguments {
    /// CSV, TSV, Excel, OpenDocument, ARFF or Parquet, gzipped or not. Several files are stacked
    #[arg(value_name = "TABLE", required_unless_present = "quickstart")]
    tables: Vec<PathBuf>,
    /// Write a small study of a built-in table instead
    #[arg(long, conflicts_with_all = ["tables", "group", "Reading"])]
    quickstart: bool,
    /// The pipeline to write [default: the table's name with .yaml, in the current folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the pipeline if it exists
    #[arg(long)]
    force: bool,
    /// Keep rows with the same value in this column in one fold [default: an identifier that repeats]
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    group: Option<String>,
    #[command(flatten)]
    reading: Reading,
}

/// Each is the setting of `load` that has its name.
#[derive(Args, Serialize)]
#[command(next_help_heading = "Reading the table")]
struct Reading {
    /// The column to predict
    #[arg(long, value_name = "COLUMN", required_unless_present = "quickstart")]
    target: Option<String>,
    /// The positive one of two classes [default: the rarer]
    #[arg(long, value_name = "CLASS", allow_hyphen_values = true)]
    positive: Option<String>,
    /// A class, and a label or a regular expression for labels that belong to it; once for each
    #[arg(long, value_name = "CLASS=LABEL", value_parser = pair, allow_hyphen_values = true)]
    classes: Vec<(String, String)>,
    /// A column to leave out; once for each
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// Make a column a feature that is numeric, categorical or a date; once for each
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = pair)]
    types: Vec<(String, String)>,
    /// A text that stands for a gap, besides `?`, `NA` and the like; once for each
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The same for one column
    #[arg(long, value_name = "COLUMN=TEXT", value_parser = pair)]
    missing_in: Vec<(String, String)>,
    /// The sheet of a workbook
    #[arg(long)]
    sheet: Option<String>,
    /// Whether there is a header. With `false` and no --columns, the names are column_1, column_2 and so on
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    header: Option<bool>,
    /// The names of all columns, for a file without a header
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Vec<String>,
    /// Lines to skip at the top
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// One character, `tab` or `space`
    #[arg(long)]
    delimiter: Option<String>,
    /// The decimal mark
    #[arg(long, value_name = "point|comma", value_parser = ["point", "comma"], hide_possible_values = true)]
    decimal: Option<String>,
    /// How to read dates such as 01/02/2024
    #[arg(long, value_name = "day-first|month-first", value_parser = ["day-first", "month-first"])]
    #[arg(hide_possible_values = true)]
    date_order: Option<String>,
    /// Of a text file without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long)]
    encoding: Option<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Reading {
    /// Only those that were given.
    fn settings(&self) -> Result<Settings> {
        let mut settings: Settings = serde_json::from_value(json!(self))?;
        settings.retain(|_, value| !value.is_null() && *value != json!([]));
        for (name, pairs) in [("classes", &self.classes), ("types", &self.types), ("missing_in", &self.missing_in)] {
            let values = |key: &String| match &pairs.iter().filter(|it| it.0 == *key).collect::<Vec<_>>()[..] {
                [only] => json!(only.1),
                several => several.iter().map(|it| json!(it.1)).collect(),
            };
            if let Some(setting) = settings.get_mut(name) {
                *setting = pairs.iter().map(|(key, _)| (key, values(key))).collect();
            }
        }
        if let Some(setting) = settings.get_mut("missing") {
            *setting = json!([&*Load::default().missing, &self.missing].concat());
        }
        if let Some(setting) = settings.get_mut("columns") {
            *setting = self.columns.iter().map(|name| name.trim()).collect();
        }
        Ok(settings)
    }
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    let default = || arguments.tables.first().map_or("quickstart.yaml".into(), |table| init::default_output(table));
    let output = arguments.output.clone().unwrap_or_else(default);
    refuse_to_replace(&output, arguments)?;
    let text = match arguments.quickstart {
        true => init::QUICKSTART.to_owned(),
        false => for_table(arguments, &output).map_err(|error| Usage(with_options::<Arguments>("init", &error)))?,
    };
    let pipeline = Pipeline::read_through(&|_, _| Ok(text.clone()), &output, &[], context.kinds)?;
    print_diagnostics(&pipeline.warnings);
    let file = if arguments.force { File::create(&output) } else { File::create_new(&output) };
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", output.display()))?;
    say(format_args!("wrote {}: read it, then {}", output.display(), run_command(&pipeline, &[])));
    Ok(())
}

fn refuse_to_replace(output: &Path, arguments: &Arguments) -> Result<()> {
    let name = output.display();
    let is_output = |table: &PathBuf| table.canonicalize().is_ok_and(|it| output.canonicalize().ok() == Some(it));
    if arguments.tables.iter().any(is_output) {
        bail!(Usage(format!("{name} is the table: name another file with --output")));
    }
    // A slip such as `--output visits.csv --force` must not cost anyone their data.
    if !output.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        bail!(Usage(format!("{name} is no name for a pipeline: end --output in .yaml")));
    }
    if !arguments.force && fs::symlink_metadata(output).is_ok() {
        bail!(Usage(format!("{name} exists: name another file with --output, or replace it with --force")));
    }
    Ok(())
}

fn for_table(arguments: &Arguments, output: &Path) -> Result<String> {
    let folder = output.parent().unwrap_or(Path::new(""));
    let folder = Path::new(".")
        .join(folder)
        .canonicalize()
        .with_context(|| format!("there is no folder {}", folder.display()))?;
    let paths = arguments.tables.iter().map(|table| init::path_from(&folder, table).map(Json::from));
    let path = match &paths.collect::<Result<Vec<_>>>()?[..] {
        [only] => only.clone(),
        several => several.into(),
    };
    let mut settings = Settings::from_iter([("path".to_owned(), path)]);
    settings.extend(arguments.reading.settings()?);
    let survey = Survey::of(&arguments.tables, settings, arguments.group.clone())?;
    survey.profile.notes.iter().for_each(|note| say(format_args!("note: {}", printable(note))));
    for class in &survey.lone_classes {
        say(format_args!("note: class `{}` is left out, since it has one independent row", printable(class)));
    }
    if let Some(group) = &survey.group {
        say(format_args!("note: rows with the same `{}` stay in one fold", printable(group)));
    }
    Ok(init::write(&survey))
}
