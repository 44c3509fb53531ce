//! `foldwise show`.

use std::io::Write;

use anyhow::{Context as _, Result, bail};
use clap::{Args, ValueEnum};
use foldwise_api::{Cell, Column, NULL_INDEX, Table};
use serde_json::Value as Json;

use super::grid::Grid;
use super::lines::{Field, Lines};
use super::{Context, PipelineArguments, project, run_command};
use crate::ledger::Ledger;
use crate::results::tables::{self, Part};
use crate::spec::{names, suggest};
use crate::{Project, Results, Usage};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: PipelineArguments,
    /// A stage's bare name means all its variants
    stage: String,
    /// Which of the stage's tables [default: its first]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    /// In CSV, write text as it is, even if a spreadsheet would take it for a formula
    #[arg(long)]
    verbatim: bool,
    /// Only this row of the source, counted from 0
    #[arg(long, value_name = "N")]
    row: Option<u32>,
    /// Only this fold, counted from 0
    #[arg(long, value_name = "N")]
    fold: Option<u32>,
    /// Only this repeat, counted from 0
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// From the run that was given this `--name`
    #[arg(long, conflicts_with = "set")]
    name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Aligned, with numbers rounded
    Table,
    Csv,
    /// An array of row objects
    Json,
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    let (project, variants) = match &arguments.name {
        Some(name) => of_named_run(arguments, name, context)?,
        None => of_pipeline(arguments, context)?,
    };
    let available = tables::names(&variants[0].1);
    let name = arguments.table.as_deref().or(available.first().copied()).context("the stage has no tables")?;
    let mut stacked: Option<Table> = None;
    for (variant, parts) in &variants {
        let is_wanted =
            |wanted: Option<u32>, own: Option<u32>| wanted.zip(own).is_none_or(|(wanted, own)| wanted == own);
        let mut parts = parts.clone();
        parts.retain(|part| is_wanted(arguments.repeat, part.repeat) && is_wanted(arguments.fold, part.fold));
        if parts.is_empty() {
            bail!(Usage(format!("`{variant}` has no such fold or repeat: they are counted from 0")));
        }
        let Some(mut table) = tables::stack(&project.cache, &parts, name)? else { continue };
        if variants.len() > 1 {
            let named = Table::new().with_text("stage", std::iter::repeat_n(variant, table.rows()));
            table = named.with_all(table.into_columns());
        }
        match &mut stacked {
            None => stacked = Some(table),
            Some(all) => all.append(&table).context("cannot stack the variants; name one of them")?,
        }
    }
    let missing = || Usage(format!("`{}` has no table `{name}`: it has {}", arguments.stage, available.join(", ")));
    let mut table = stacked.ok_or_else(missing)?;
    for (column, wanted) in [("row", arguments.row), ("fold", arguments.fold), ("repeat", arguments.repeat)] {
        let Some(wanted) = wanted else { continue };
        let values =
            table.indices(column).map_err(|_| Usage(format!("the table `{name}` has no column `{column}`")))?;
        table = table.take(&(0..values.len()).filter(|&row| values[row] == wanted).collect::<Vec<_>>());
    }
    if let (Some(row), 0) = (arguments.row, table.rows()) {
        bail!(Usage(format!("the table `{name}` has nothing on row {row}: rows are counted from 0")));
    }
    match arguments.format {
        Format::Table => Ok(context.out.write_all(aligned(&table).as_bytes())?),
        Format::Csv => write_csv(&table, arguments.verbatim, context.out),
        Format::Json => write_json(&table, context.out),
    }
}

/// Each variant's name and parts. There is at least one.
type Variants = Vec<(String, Vec<Part>)>;

fn of_pipeline(arguments: &Arguments, context: &Context) -> Result<(Project, Variants)> {
    let (pipeline, project) = arguments.source.open(context)?;
    let stages = pipeline.select(std::slice::from_ref(&arguments.stage))?;
    if project.cache.remote().is_some() {
        project.cache.create()?;
        crate::sharing::consult(&pipeline, &project, &pipeline.with_ancestors(&stages));
    }
    let results = Results::new(&pipeline, &project.cache);
    results.fetch_all(&pipeline.with_ancestors(&stages))?;
    if let Some(&stage) = stages.iter().find(|&&stage| !results.is_complete(stage)) {
        let (name, command) = (&pipeline.nodes[stage].name, run_command(&pipeline, &arguments.source.set));
        bail!("`{name}` has no results for the pipeline as it stands: run {command} first");
    }
    let variants = stages.iter().map(|&stage| (pipeline.nodes[stage].name.clone(), results.parts(stage))).collect();
    Ok((project, variants))
}

fn of_named_run(arguments: &Arguments, name: &str, context: &Context) -> Result<(Project, Variants)> {
    // The pipeline only names the remote, and a named run outlives it.
    let opened = arguments.source.open(context).map(|(_, project)| project);
    let (project, stage) = (opened.or_else(|_| project(&arguments.source.pipeline))?, &arguments.stage);
    let Some(run) = Ledger::named(&project, name) else {
        let help = suggest(name, Ledger::names(&project)?.iter().map(String::as_str));
        bail!(Usage(format!("there is no run named `{name}`: {help}")));
    };
    let named = run.stages.iter().filter(|(variant, _)| names(stage, variant));
    let variants =
        named.map(|(variant, entry)| Ok((variant.clone(), entry.parts(&project)?))).collect::<Result<Variants>>()?;
    if variants.is_empty() {
        let help = suggest(stage, run.stages.keys().map(String::as_str));
        bail!(Usage(format!("the run `{name}` has no stage `{stage}`: {help}")));
    }
    Ok((project, variants))
}

fn aligned(table: &Table) -> String {
    let columns = table.columns();
    let mut grid = Grid::new(columns.iter().map(|(name, column)| (name, !matches!(column, Column::Text(_)))));
    let is_whole = |column: &Column| matches!(column, Column::Float(values) if values.iter().all(|it| it.is_nan() || it.fract() == 0.0));
    let decimals: Vec<usize> = columns.iter().map(|(_, column)| if is_whole(column) { 0 } else { 4 }).collect();
    let rounded = |cell: Cell, decimals: usize| match cell {
        Cell::Float(value) if value != 0.0 && !(1e-4..1e12).contains(&value.abs()) => format!("{value:.2e}"),
        Cell::Float(value) => format!("{value:.decimals$}"),
        Cell::Null => "-".into(),
        Cell::Bool(value) => value.to_string(),
        Cell::Index(value) => value.to_string(),
        Cell::Text(text) => text.into(),
    };
    for row in 0..table.rows() {
        grid.push(columns.iter().zip(&decimals).map(|((_, column), &decimals)| rounded(column.cell(row), decimals)));
    }
    grid.text()
}

fn write_csv(table: &Table, verbatim: bool, out: &mut dyn Write) -> Result<()> {
    let mut lines = Lines::new(out);
    table.columns().iter().for_each(|(name, _)| lines.text(&Field::of(name, verbatim)));
    lines.end()?;
    let texts = table.columns().iter().map(|(_, column)| match column {
        Column::Text(text) => text.distinct().iter().map(|it| Field::of(it, verbatim)).collect(),
        _ => ["false", "true"].map(|it| Field::of(it, true)).to_vec(),
    });
    let texts: Vec<Vec<Field>> = texts.collect();
    for row in 0..table.rows() {
        for ((_, column), texts) in table.columns().iter().zip(&texts) {
            match column {
                Column::Bool(values) => lines.text(&texts[usize::from(values[row])]),
                Column::Index(values) if values[row] == NULL_INDEX => lines.text(&Field::EMPTY),
                Column::Index(values) => lines.whole(values[row] as usize),
                Column::Float32(values) => lines.number(values[row].into()),
                Column::Float(values) => lines.number(values[row]),
                Column::Text(text) => lines.text(texts.get(text.codes()[row] as usize).unwrap_or(&Field::EMPTY)),
            }
        }
        lines.end()?;
    }
    Ok(())
}

fn write_json(table: &Table, out: &mut dyn Write) -> Result<()> {
    let value = |cell: Cell| match cell {
        Cell::Null => Json::Null,
        Cell::Bool(value) => value.into(),
        Cell::Index(value) => value.into(),
        Cell::Float(value) => value.into(),
        Cell::Text(text) => text.into(),
    };
    let keys = Vec::from_iter(table.columns().iter().map(|(name, _)| Json::from(name.as_str()).to_string()));
    let mut line = b"[".to_vec();
    for row in 0..table.rows() {
        line.extend_from_slice(if row == 0 { b"\n" } else { b",\n" });
        for (place, (key, (_, column))) in keys.iter().zip(table.columns()).enumerate() {
            line.push(if place == 0 { b'{' } else { b',' });
            line.extend_from_slice(key.as_bytes());
            line.push(b':');
            serde_json::to_writer(&mut line, &value(column.cell(row)))?;
        }
        line.push(b'}');
        out.write_all(&line)?;
        line.clear();
    }
    Ok(out.write_all(&[&line[..], b"\n]\n"].concat())?)
}
