//! A frame's inputs (numeric columns and indicators) in a model's tables.

use anyhow::{Result, bail, ensure};
use foldwise_api::{Column, Frame, Table, Text, Values};

/// Adds the columns `feature` and `level`, which name each input, `times` over.
pub fn with_names(table: Table, frame: &Frame, times: usize) -> Table {
    let mut names: Vec<(&str, Option<&str>)> = Vec::new();
    for feature in &frame.features {
        match &feature.values {
            Values::Encoded(indicators) => {
                names.extend(indicators.iter().map(|it| (feature.name.as_str(), Some(it.level.as_str()))));
            }
            _ => names.push((&feature.name, None)),
        }
    }
    let names = names.repeat(times);
    table
        .with_text("feature", names.iter().map(|name| name.0))
        .with("level", Text::from_options(names.iter().map(|name| name.1)))
}

/// The frame's inputs, of which a model was fitted on `width`.
pub fn expect(frame: &Frame, width: usize) -> Result<Vec<&[f64]>> {
    ensure!(frame.width() == width, "the rows do not have the columns that the model was fitted on");
    frame.inputs()
}

/// Numbers stand for the users' names, which could collide once a level is joined to them.
fn column_name(place: usize) -> String {
    format!("x{place}")
}

/// A table with a row per input, which says what each column of [`store`] holds.
pub fn key(frame: &Frame) -> Table {
    with_names(Table::new().with_text("input", (0..frame.width()).map(column_name)), frame, 1)
}

/// Adds a column per input, and marks the table as holding patients' values.
pub fn store(table: Table, frame: &Frame) -> Result<Table> {
    let add = |table: Table, (place, input): (usize, &[f64])| table.with(column_name(place), input.to_vec());
    Ok(frame.inputs()?.into_iter().enumerate().fold(table, add).holding_rows())
}

/// The columns that [`store`] added, given their [`key`].
pub fn stored<'a>(table: &'a Table, key: &Table) -> Result<Vec<&'a [f64]>> {
    let last = &table.columns()[table.columns().len().saturating_sub(key.rows())..];
    ensure!(last.len() == key.rows(), crate::DAMAGED);
    let column = |(place, (name, column)): (usize, &'a (String, Column))| match column {
        Column::Float(values) if *name == column_name(place) => Ok(values.as_slice()),
        _ => bail!(crate::DAMAGED),
    };
    last.iter().enumerate().map(column).collect()
}
