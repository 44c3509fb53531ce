//! `foldwise validate`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use foldwise_api::{Problem, Stage};
use serde_json::{Value as Json, json};

use super::{Context, counted, print_diagnostics, say};
use crate::results::read_files;
use crate::spec::{Diagnostic, suggest};
use crate::{Diagnostics, Pipeline, Usage};

#[derive(Args)]
pub struct Arguments {
    /// Pipeline files. One that another of them includes is checked as part of that one
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[arg(long, default_value = "text")]
    format: Format,
    /// Also check the names of columns against the tables
    #[arg(long)]
    data: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// An array of problems
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    let includes: Vec<Vec<PathBuf>> = arguments.files.iter().map(|file| Pipeline::includes(file)).collect();
    let included: HashSet<&PathBuf> = includes.iter().flatten().collect();
    let mut files: Vec<&PathBuf> = arguments.files.iter().collect();
    let is_included = |file: &PathBuf| file.canonicalize().is_ok_and(|file| included.contains(&file));
    // Files that include each other would otherwise all go unchecked.
    let reached: HashSet<&PathBuf> =
        files.iter().zip(&includes).filter(|(file, _)| !is_included(file)).flat_map(|(_, theirs)| theirs).collect();
    files.retain(|file| !file.canonicalize().is_ok_and(|file| reached.contains(&file)));

    let mut found = Diagnostics::default();
    for file in &files {
        match Pipeline::read(file, &[], context.kinds) {
            Ok(pipeline) => {
                if arguments.data {
                    check_columns(&pipeline, &mut found);
                }
                found.extend(pipeline.warnings);
            }
            Err(diagnostics) => found.extend(diagnostics),
        }
    }
    match arguments.format {
        Format::Text => print_diagnostics(&found),
        Format::Json => writeln!(context.out, "{:#}", found.sorted().into_iter().map(as_json).collect::<Json>())?,
        Format::Github => {
            found.sorted().into_iter().try_for_each(|it| writeln!(context.out, "{}", as_annotation(it)))?
        }
    }
    if found.errors() > 0 {
        bail!(Usage(format!(
            "found {} in {}",
            counted(found.errors(), "error"),
            counted(arguments.files.len(), "file")
        )));
    }
    say(format_args!("{} {} valid", counted(files.len(), "pipeline"), if files.len() == 1 { "is" } else { "are" }));
    Ok(())
}

fn check_columns(pipeline: &Pipeline, found: &mut Diagnostics) {
    for (id, node) in pipeline.nodes.iter().enumerate() {
        let Stage::Source(source) = &node.stage else { continue };
        let checked = read_files(source.as_ref(), &node.folder, true).and_then(|files| source.check_columns(&files));
        let (columns, problems) = match checked {
            Ok(checked) => checked,
            Err(error) => {
                let help = "without --data, the pipeline is checked on its own";
                found.push(node.locate(Problem::error("path", format!("{error:#}"), help)));
                continue;
            }
        };
        problems.into_iter().for_each(|problem| found.push(node.locate(problem)));
        for (_, below) in pipeline.nodes.iter().enumerate().filter(|(below, _)| pipeline.source_of(*below) == id) {
            for (setting, column) in
                below.stage.columns().into_iter().filter(|(_, it)| !columns.iter().any(|known| known == it))
            {
                let help = suggest(column, columns.iter().map(String::as_str));
                found.push(below.locate(Problem::error(setting, format!("the table has no column `{column}`"), help)));
            }
        }
    }
}

fn as_json(diagnostic: &Diagnostic) -> Json {
    let (line, column) = diagnostic.span.line_and_column();
    json!({
        "file": diagnostic.span.file(),
        "line": line,
        "column": column,
        "text": diagnostic.span.text(),
        "severity": diagnostic.severity(),
        "message": diagnostic.message,
        "help": diagnostic.help,
    })
}

fn as_annotation(diagnostic: &Diagnostic) -> String {
    let escape = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = escape(diagnostic.span.file().trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
    let (line, column) = diagnostic.span.line_and_column();
    let message = escape(&format!("{}\n{}", diagnostic.message, diagnostic.help));
    format!("::{} file={file},line={line},col={column}::{message}", diagnostic.severity())
}
