//! `foldwise show`.

use std::io::Write;

use anyhow::{Context as _, Result, bail};
use clap::{Args, ValueEnum};
use foldwise_api::{Cell, Column, Table};
use serde_json::Value as Json;

use super::grid::Grid;
use super::{Context, PipelineArguments, project, run_command};
use crate::ledger::Ledger;
use crate::results::Forecast;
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
            table = table.into_columns().into_iter().fold(named, |table, (name, column)| table.with(name, column));
        }
        stacked.get_or_insert_default().append(&table).context("cannot stack the variants; name one of them")?;
    }
    let missing = || Usage(format!("`{}` has no table `{name}`: it has {}", arguments.stage, available.join(", ")));
    let mut table = stacked.ok_or_else(missing)?;
    for (column, wanted) in [("row", arguments.row), ("fold", arguments.fold), ("repeat", arguments.repeat)] {
        let Some(wanted) = wanted else { continue };
        let values =
            table.indices(column).map_err(|_| Usage(format!("the table `{name}` has no column `{column}`")))?;
        table = table.take(&(0..values.len()).filter(|&row| values[row] == wanted).collect::<Vec<_>>());
    }
    match arguments.format {
        Format::Table => Ok(context.out.write_all(aligned(&table).as_bytes())?),
        Format::Csv => write_csv(&table, context.out),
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
    for forecast in results.survey(&pipeline.with_ancestors(&stages)).into_values() {
        if let Forecast::Fails(error) = forecast {
            return Err(error);
        }
    }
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
        other => exact(other),
    };
    for row in 0..table.rows() {
        grid.push(columns.iter().zip(&decimals).map(|((_, column), &decimals)| rounded(column.cell(row), decimals)));
    }
    grid.text()
}

fn exact(cell: Cell) -> String {
    match cell {
        Cell::Null => String::new(),
        Cell::Bool(value) => value.to_string(),
        Cell::Index(value) => value.to_string(),
        Cell::Float(value) => format!("{value:?}"),
        Cell::Text(text) => text.into(),
    }
}

fn write_csv(table: &Table, out: &mut dyn Write) -> Result<()> {
    // Through memory, so that a closed pipe stays recognisable as one.
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(table.columns().iter().map(|(name, _)| name))?;
    for row in 0..table.rows() {
        writer.write_record(table.columns().iter().map(|(_, column)| exact(column.cell(row))))?;
    }
    Ok(out.write_all(&writer.into_inner()?)?)
}

fn write_json(table: &Table, out: &mut dyn Write) -> Result<()> {
    let value = |cell: Cell| match cell {
        Cell::Null => Json::Null,
        Cell::Bool(value) => value.into(),
        Cell::Index(value) => value.into(),
        Cell::Float(value) => value.into(),
        Cell::Text(text) => text.into(),
    };
    write!(out, "[")?;
    for row in 0..table.rows() {
        let object: Json =
            table.columns().iter().map(|(name, column)| (name.clone(), value(column.cell(row)))).collect();
        write!(out, "{}\n{object}", if row == 0 { "" } else { "," })?;
    }
    Ok(writeln!(out, "\n]")?)
}
