//! `foldwise predict`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde_json::json;

use super::advice::with_options;
use super::grid::printable;
use super::lines::{Field, Lines};
use super::{Context, counted, say};
use crate::model::{DateOrder, Decimal, Form, Input, Model, Request, Scored};

#[derive(Args)]
pub struct Arguments {
    /// A file that `export` wrote
    model: PathBuf,
    /// The rows to score, in any format that `load` reads; - for standard input
    #[arg(required_unless_present = "describe")]
    table: Option<PathBuf>,
    /// A column to pass through [default: the training table's identifiers, if the table has them]
    #[arg(long = "id", value_name = "COLUMN")]
    identifiers: Vec<String>,
    /// Add each row's Shapley values
    #[arg(long)]
    explain: bool,
    /// Write text as it is, even if a spreadsheet would take it for a formula
    #[arg(long)]
    verbatim: bool,
    /// Threads to use [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print the model's provenance and the columns that it reads, as JSON
    #[arg(long, conflicts_with = "table")]
    describe: bool,
    #[command(flatten, next_help_heading = "For a table that is written otherwise than the training table")]
    changes: Changes,
}

#[derive(Args)]
struct Changes {
    /// One character, tab or space
    #[arg(long, value_parser = delimiter)]
    delimiter: Option<String>,
    /// point or comma
    #[arg(long, value_parser = variant::<Decimal>)]
    decimal: Option<Decimal>,
    /// day-first or month-first
    #[arg(long, value_name = "ORDER", value_parser = variant::<DateOrder>)]
    date_order: Option<DateOrder>,
    /// Such as utf-8 or windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// The sheet of a workbook
    #[arg(long)]
    sheet: Option<String>,
    /// Lines to skip at the top
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// One more text that stands for a missing value
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
}

fn variant<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.into_deserializer())
}

fn delimiter(name: &str) -> Result<String, &'static str> {
    foldwise_data::delimiter_named(name).map(|_| name.to_owned()).ok_or("give one ASCII character, tab or space")
}

impl Changes {
    fn apply(&self, form: &mut Form) {
        let layout = &mut form.layout;
        layout.delimiter = self.delimiter.clone().or(layout.delimiter.take());
        layout.decimal = self.decimal.or(layout.decimal);
        layout.encoding = self.encoding.clone().unwrap_or(layout.encoding.clone());
        layout.sheet = self.sheet.clone().or(layout.sheet.take());
        layout.skip = self.skip.unwrap_or(layout.skip);
        layout.is_certain = self.delimiter.is_some() || self.sheet.is_some() || self.skip.is_some();
        for field in &mut form.fields {
            field.date_order = self.date_order.or(field.date_order);
            field.missing.extend_from_slice(&self.missing);
        }
    }
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    super::limit_threads(arguments.jobs);
    let mut model = Model::open(&arguments.model, context.kinds)?;
    let input = match &arguments.table {
        Some(path) if path.as_os_str() == "-" => Input::stream("standard input", std::io::stdin()),
        Some(path) => Input::file(path)?,
        None => {
            let about = json!({ "provenance": model.provenance, "classes": model.classes().names, "thresholds": model.thresholds(), "input": model.form });
            return Ok(writeln!(context.out, "{about:#}")?);
        }
    };
    arguments.changes.apply(&mut model.form);
    let identifiers = Some(arguments.identifiers.clone()).filter(|names| !names.is_empty());
    let request = Request { identifiers, explain: arguments.explain };
    let printer = Printer { model: &model, arguments };
    let (mut rows, mut lines) = (0, Lines::new(context.out));
    let notes = model.score(input, &request, |scored| {
        rows = scored.rows.end;
        printer.print(&scored, &mut lines)
    });
    let notes = notes.map_err(|error| match error.is::<std::io::Error>() {
        true => error,
        false => anyhow!(with_options::<Changes>("predict", &error)),
    })?;
    context.out.flush()?;
    notes.iter().for_each(|note| say(format_args!("note: {}", printable(note))));
    say(format_args!("scored {} with `{}`", counted(rows, "row"), printable(&model.provenance.stage)));
    Ok(())
}

struct Printer<'a> {
    model: &'a Model,
    arguments: &'a Arguments,
}

impl Printer<'_> {
    fn print(&self, scored: &Scored, lines: &mut Lines) -> Result<()> {
        let (classes, verbatim) = (self.model.classes(), self.arguments.verbatim);
        if scored.rows.start == 0 {
            self.header(scored)?.iter().for_each(|name| lines.text(&Field::of(name, verbatim)));
            lines.end()?;
        }
        let names = Vec::from_iter(classes.names.iter().map(|name| Field::of(name, verbatim)));
        let answers = scored.probabilities.rows().zip(scored.probabilities.predicted());
        for (place, (probabilities, predicted)) in answers.enumerate() {
            lines.whole(scored.rows.start + place);
            scored.identifiers.iter().for_each(|(_, cells)| lines.text(&Field::of(cells[place], verbatim)));
            lines.text(&names[predicted as usize]);
            probabilities.iter().for_each(|&value| lines.number(value));
            if let Some(attributions) = &scored.attributions {
                let class = classes.positive.unwrap_or(predicted as usize);
                let features = attributions.values.len() / scored.probabilities.values.len();
                let values = &attributions.values[(place * names.len() + class) * features..][..features];
                lines.text(&names[class]);
                lines.text(&Field::of(if attributions.are_logits { "logit" } else { "probability" }, true));
                std::iter::once(&attributions.baseline[class]).chain(values).for_each(|&value| lines.number(value));
            }
            lines.end()?;
        }
        Ok(())
    }

    fn header(&self, scored: &Scored) -> Result<Vec<String>> {
        let mut header = vec!["row".to_owned(), "predicted".to_owned()];
        header.extend(self.model.classes().names.iter().map(|class| format!("p_{class}")));
        if self.arguments.explain {
            header.extend(["explained", "unit", "baseline"].map(String::from));
            header.extend(self.model.features()?.iter().map(|feature| format!("shap_{feature}")));
        }
        let distinct =
            |name: &str| if header.iter().any(|it| it == name) { format!("input_{name}") } else { name.into() };
        let identifiers = Vec::from_iter(scored.identifiers.iter().map(|(name, _)| distinct(name)));
        header.splice(1..1, identifiers);
        Ok(header)
    }
}
