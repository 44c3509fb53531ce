//! New rows as a model's features. A column has the type that it had in training, whatever these rows have in it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use foldwise_api::{Feature, Frame, Text, Values};

use super::column::{Column, Typing, Verdict};
use super::form::{Field, Form, is_percent};
use super::numeric::Reading;
use super::profile::{decimals_shown, gaps, indicator};
use super::{Load, Type};
use crate::read::number::{self, Decimal};
use crate::read::stream::{Input, Opened};
use crate::read::{Cells, Places, Reader, date};
use crate::words::{self, count};

/// Consecutive rows of a table.
pub struct Batch {
    /// The first row's place among the table's rows, from 0.
    pub first_row: usize,
    pub frame: Frame,
    /// The columns that are passed through, as they are written.
    pub identifiers: Vec<(String, Text)>,
}

impl Form {
    /// Gives `each` the table's rows, a batch at a time, and returns notes on them. `identifiers` are the columns to pass
    /// through: by default those of [`Self::identifiers`] that the table has. A table without rows gives one empty batch.
    pub fn read(
        &self,
        input: Input,
        identifiers: Option<&[String]>,
        mut each: impl FnMut(Batch) -> Result<()>,
    ) -> Result<Vec<String>> {
        let name = input.name.clone();
        let cannot_read = || format!("cannot read {name}");
        let table = Opened::new(input, &self.layout.encoding).with_context(cannot_read)?;
        let (settings, names) = self.settings_for(&table).with_context(cannot_read)?;
        let mut passed = identifiers.unwrap_or(&self.identifiers).to_vec();
        for absent in passed.extract_if(.., |wanted| !names.contains(wanted)) {
            ensure!(identifiers.is_none(), "{name} has no column `{absent}` to pass through");
        }

        let verbatim = self.textual().chain(passed.iter().map(String::as_str)).collect();
        let (mut reader, mut typist) = (Reader::new(&settings, verbatim, false), Typist::new(self));
        let mut is_callers_error = false;
        let mut drain = |reader: &mut Reader, is_last: bool| {
            if reader.places.rows() == 0 && !(is_last && typist.rows == 0) {
                return Ok(());
            }
            let as_written = |name: &String| {
                let cells = reader.columns.iter().find(|cells| cells.name == *name)?;
                let codes = cells.codes(&Vec::from_iter(0..cells.texts.len() as u32));
                Some((name.clone(), Text::from_codes(&cells.texts, codes)))
            };
            let (first_row, identifiers) = (typist.rows, passed.iter().filter_map(as_written).collect());
            let rows = Vec::from_iter(0..reader.places.rows() as u32);
            let batch = Batch { first_row, frame: typist.frame(reader, &rows)?, identifiers };
            each(batch).inspect_err(|_| is_callers_error = true)
        };
        let read = table.read(&name, &mut reader, &mut |reader| drain(reader, false));
        match read.and_then(|()| drain(&mut reader, true)) {
            Err(error) if !is_callers_error => Err(error.context(cannot_read())),
            read => read.map(|()| [reader.notes, Vec::from_iter(reader.empty_rows), typist.notes()].concat()),
        }
    }

    /// The columns whose cells must stay as they are written.
    pub(super) fn textual(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|field| field.kind != Type::Numeric).map(|field| field.name.as_str())
    }
}

/// Gives one batch of cells after another their types, and counts what becomes of them.
pub(super) struct Typist<'a> {
    tallies: Vec<Tally<'a>>,
    /// The decimal marks that the table has shown so far.
    marks: Vec<Decimal>,
    rows: usize,
}

struct Tally<'a> {
    field: &'a Field,
    settings: Load,
    missing: usize,
    outside: usize,
}

impl<'a> Typist<'a> {
    pub fn new(form: &'a Form) -> Self {
        let tally = |field: &'a Field| Tally { field, settings: field.settings(), missing: 0, outside: 0 };
        Self { tallies: form.fields.iter().map(tally).collect(), marks: Vec::new(), rows: 0 }
    }

    /// Takes the reader's cells, and keeps these of its rows.
    pub fn frame(&mut self, reader: &mut Reader, rows: &[u32]) -> Result<Frame> {
        for mark in decimals_shown(&reader.columns) {
            self.marks.extend((!self.marks.contains(&mark)).then_some(mark));
        }
        let mut columns: HashMap<String, &mut Cells> =
            reader.columns.iter_mut().map(|cells| (cells.name.clone(), cells)).collect();
        let mut features = Vec::with_capacity(self.tallies.len());
        for tally in &mut self.tallies {
            let field = tally.field;
            let cells = columns.remove(&field.name).with_context(|| format!("it has no column `{}`", field.name))?;
            if field.kind == Type::Numeric && cells.decimal.is_none() {
                cells.decimal = likely_mark(cells, &self.marks, field);
            }
            features.push(tally.feature(cells.take_rows().keeping(rows), &reader.places, rows)?);
            features.extend(features.last().filter(|_| field.has_indicator).map(indicator));
        }
        columns.into_values().for_each(|unread| drop(unread.take_rows()));
        self.rows += rows.len();
        Ok(Frame { features })
    }

    pub fn notes(&self) -> Vec<String> {
        let list = |what: &str, rows: fn(&Tally) -> usize| {
            let counted = self.tallies.iter().filter(|tally| rows(tally) > 0).map(|tally| match rows(tally) {
                all if all == self.rows && all > 1 => format!("`{}` in all {all} rows", tally.field.name),
                some => format!("`{}` in {}", tally.field.name, count(some, "row")),
            });
            Some(words::list(counted)).filter(|list| !list.is_empty()).map(|list| format!("{what}: {list}"))
        };
        let outside = list("values outside their range, taken as missing", |tally| tally.outside);
        list("missing values", |tally| tally.missing).into_iter().chain(outside).collect()
    }
}

/// The decimal mark of a column whose numbers, such as `1,234`, can be read under either. Nothing if it stays in doubt.
fn likely_mark(cells: &Cells, shown: &[Decimal], field: &Field) -> Option<Decimal> {
    let trained = field.decimal;
    let is_doubtful = |text: &&String| text.contains(['.', ',']) && number::written(text, Decimal::Point).is_some();
    match (cells.texts.iter().find(is_doubtful)?.contains(','), shown, trained) {
        (_, _, Some(trained)) if shown.contains(&trained) => Some(trained),
        (true, &[only], _) => Some(only),
        (true, [], _) => trained,
        // Among whole numbers, 1.234 may well have a point for its thousands.
        (false, [], _) if field.is_whole => None,
        (false, [Decimal::Point], _) | (false, [], None | Some(Decimal::Point)) => Some(Decimal::Point),
        _ => None,
    }
}

impl Tally<'_> {
    fn feature(&mut self, cells: Cells, places: &Places, rows: &[u32]) -> Result<Feature> {
        let Field { name, kind, range, .. } = self.field;
        if *kind == Type::Date {
            self.settings.date_order = self.settings.date_order.or_else(|| date::order_of(&cells.texts));
        }
        // With both marks, a column that has none of its own stays in doubt.
        let typing = Typing { settings: &self.settings, places, rows, decimals: vec![Decimal::Point, Decimal::Comma] };
        let mut column = Column::new(&typing, cells);
        let reading = Reading::of(&column);
        if *kind == Type::Numeric {
            check_numbers(self.field, &column, &reading)?;
        }
        let Verdict::Feature(mut values) = column.judge(&reading, &mut Vec::new())? else {
            anyhow::bail!("`{name}` cannot be read")
        };
        if let (Values::Numeric(numbers), Type::Numeric, Some(_)) = (&mut values, kind, range.min.or(range.max)) {
            let outside = Arc::make_mut(numbers).iter_mut().filter(|number| range.excludes(**number));
            self.outside += outside.map(|number| *number = f64::NAN).count();
        }
        let feature = Feature { name: name.clone(), values };
        self.missing += gaps(&feature).filter(|&is_gap| is_gap).count();
        Ok(feature)
    }
}

fn check_numbers(field: &Field, column: &Column, reading: &Reading) -> Result<()> {
    let name = &field.name;
    ensure!(
        reading.stray_rows == 0,
        "`{name}` was numeric in training, and has text that is no number on {}: correct it, list it in `missing`, or \
         check `decimal`",
        column.place_of(|text| reading.is_stray(text))
    );
    // Zero is zero in any unit.
    let is_nonzero = |text: usize| reading.number(text).is_some_and(|number| number != 0.0);
    let has_numbers = reading.unwritten > 0 || (0..column.counts.len()).any(is_nonzero);
    ensure!(
        !has_numbers || is_percent(column) == field.is_percent,
        "`{name}` was written {} per cent signs in training: write it so here too, since 45% may be 45 or 0.45",
        if field.is_percent { "with" } else { "without" }
    );
    Ok(())
}
