//! How a model's training table was read, so that new rows are read alike.

use std::borrow::Cow;

use anyhow::{Result, bail};
use foldwise_api::{OneOrMany, SourceFile, Values, closest};
use serde::{Deserialize, Serialize};

use super::column::{Column, Typing};
use super::numeric::Reading;
use super::profile::{decimals_shown, indicator_name};
use super::{Load, Range, Type, identifier};
use crate::read::Reader;
use crate::read::date::{self, DateOrder};
use crate::read::number::Decimal;
use crate::read::stream::Opened;
use crate::words;

/// The columns that a model reads, and the rules for their cells. It holds no cell's value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Form {
    pub layout: Layout,
    pub target: String,
    pub fields: Vec<Field>,
    /// The columns that named the training rows or their patients.
    pub identifiers: Vec<String>,
}

/// How a file is written. Each field is the `load` setting of its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Empty unless columns are told by their places.
    pub columns: Vec<String>,
    pub header: Option<bool>,
    pub skip: usize,
    pub delimiter: Option<String>,
    pub decimal: Option<Decimal>,
    pub encoding: String,
    pub sheet: Option<String>,
    /// Whether `skip`, `delimiter` and `sheet` are known to be the new table's, and not just the training table's.
    #[serde(skip)]
    pub is_certain: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    /// The texts that stand for a missing value, besides an empty cell.
    pub missing: Vec<String>,
    pub range: Range,
    /// Whether the model is also told if the value is missing.
    pub has_indicator: bool,
    /// What the training cells showed.
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub is_percent: bool,
    pub is_whole: bool,
}

impl Load {
    /// `features` are the names of a model's features, each with whether it is categorical. `group` is its split's.
    pub fn form(&self, files: &[SourceFile], features: &[(&str, bool)], group: Option<&str>) -> Result<Form> {
        let Reader { columns, places, .. } = self.cells(files, vec![self.target_name()])?;
        let rows = Vec::from_iter(0..places.rows() as u32);
        let typing = Typing { settings: self, places: &places, rows: &rows, decimals: decimals_shown(&columns) };
        let is_placed = !self.columns.is_empty() || self.header == Some(false);
        let layout = Layout {
            columns: columns.iter().filter(|_| is_placed).map(|cells| cells.name.clone()).collect(),
            header: self.header,
            skip: self.skip,
            delimiter: self.delimiter.clone(),
            decimal: self.decimal,
            encoding: self.encoding.clone(),
            sheet: self.sheet.clone(),
            is_certain: false,
        };
        let features: foldhash::HashMap<&str, bool> = features.iter().copied().collect();
        let (mut fields, mut identifiers) = (Vec::new(), Vec::new());
        for cells in columns.into_iter().filter(|cells| cells.name != self.target_name()) {
            let column = Column::new(&typing, cells);
            match features.get(column.cells.name.as_str()) {
                Some(&is_categorical) => fields.push(self.field(&column, is_categorical)),
                None if group == Some(&column.cells.name) || is_identifier(&column) => {
                    identifiers.push(column.cells.name)
                }
                None => {}
            }
        }
        Ok(Form { layout, target: self.target_name().to_owned(), fields, identifiers })
    }

    /// The cells of whole files.
    pub(super) fn cells<'a>(&'a self, files: &[SourceFile], verbatim: Vec<&'a str>) -> Result<Reader<'a>> {
        let files = files.iter().map(|file| (file.path.as_path(), Cow::from(&file.bytes)));
        self.read_cells(files, Reader::new(self, verbatim, false))
    }

    fn field(&self, column: &Column, is_categorical: bool) -> Field {
        let (name, marks) = (&column.cells.name, &column.typing.decimals);
        let kind = match self.types.get(name) {
            Some(&kind) => kind,
            None if is_categorical => Type::Categorical,
            None => Type::Numeric,
        };
        let shown_order = || (kind == Type::Date).then(|| date::order_of(&column.cells.texts)).flatten();
        Field {
            name: name.clone(),
            kind,
            missing: self.markers(name).into_iter().filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            range: self.ranges.get(name).copied().unwrap_or_default(),
            has_indicator: self.missing_indicators.contains(name),
            decimal: column.cells.decimal.or(marks.first().copied().filter(|_| marks.len() == 1)),
            date_order: self.date_order.or_else(shown_order),
            is_percent: kind == Type::Numeric && is_percent(column),
            is_whole: kind == Type::Numeric && is_whole(column),
        }
    }
}

pub(super) fn is_percent(column: &Column) -> bool {
    column.texts().any(|(text, _)| text.contains('%'))
}

fn is_recased(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

fn is_whole(column: &Column) -> bool {
    let numbers = Reading::of(column).numbers(column.cells.values.clone());
    !column.texts().any(|(text, _)| text.contains(['.', ',']))
        && numbers.iter().all(|it| it.is_nan() || it.fract() == 0.0)
}

fn is_identifier(column: &Column) -> bool {
    let reading = Reading::of(column);
    let numbers = || Values::Numeric(reading.numbers(column.cells.values.clone()).into());
    let is_named = identifier::by_name(column, &reading).is_some();
    !column.cells.is_unnamed && (is_named || identifier::by_numbers(&numbers()) == Some("identifier"))
}

impl Form {
    /// Leaves out the columns that none of these features comes from.
    pub fn keep(&mut self, is_used: impl Fn(&str) -> bool) {
        self.fields.iter_mut().for_each(|field| field.has_indicator &= is_used(&indicator_name(&field.name)));
        self.fields.retain(|field| field.has_indicator || is_used(&field.name));
    }

    /// The settings under which a table has every field, and the names of all its columns.
    ///
    /// A header is looked for first, with and without the training file's layout. Only a file that has none is taken to
    /// have the training file's columns, with or without the target.
    pub(super) fn settings_for(&self, table: &Opened) -> Result<(Load, Vec<String>)> {
        let Layout { columns, header, skip, delimiter, decimal, encoding, sheet, is_certain } = self.layout.clone();
        // The header is the row that names the target, for which a field stands in.
        let target = self.fields.first().map(|field| field.name.clone());
        let named = Load { target, header: Some(true), decimal, encoding, ..Load::default() };
        let as_trained = Load { skip, delimiter, sheet, ..named.clone() };
        let mut candidates = vec![as_trained.clone()];
        candidates.extend((!is_certain).then(|| named.clone()));
        // No delimiter shows in a single column.
        candidates
            .extend((self.fields.len() == 1 && !is_certain).then(|| Load { delimiter: Some("tab".into()), ..named }));
        if !columns.is_empty() {
            let unlabelled = columns.iter().filter(|name| **name != self.target).cloned().collect();
            let placed = |columns| Load { columns, header, target: None, ..as_trained.clone() };
            candidates.extend([placed(unlabelled), placed(columns)]);
        }

        let (mut best, mut failure): (Option<Vec<String>>, _) = (None, None);
        for settings in candidates {
            let mut reader = Reader::new(&settings, Vec::new(), true);
            if let Err(error) = table.header(&mut reader) {
                failure.get_or_insert(error);
                continue;
            }
            let (is_placed, width) = (!settings.columns.is_empty(), reader.first_width);
            let names: Vec<String> = reader.columns.into_iter().map(|column| column.name).collect();
            let absent = self.absent(&names).len();
            // A header that lacks a few of the names is still a header, and no row of data.
            let has_header = best.as_ref().is_some_and(|best| self.absent(best).len() * 2 <= self.fields.len());
            if is_placed && (has_header || (names.len() < self.layout.columns.len() && names.len() != width)) {
                continue;
            } else if absent == 0 {
                return Ok((settings, names));
            } else if best.as_ref().is_none_or(|best| absent < self.absent(best).len()) {
                best = Some(names);
            }
        }
        Err(match (best, failure) {
            (None, Some(failure)) => failure,
            (best, _) => self.lacking(&best.unwrap_or_default()),
        })
    }

    fn absent(&self, names: &[String]) -> Vec<&str> {
        let names: foldhash::HashSet<&String> = names.iter().collect();
        self.fields.iter().filter(|field| !names.contains(&field.name)).map(|field| field.name.as_str()).collect()
    }

    pub(super) fn check_columns(&self, names: &[String]) -> Result<()> {
        if !self.absent(names).is_empty() {
            bail!(self.lacking(names));
        }
        Ok(())
    }

    fn lacking(&self, names: &[String]) -> anyhow::Error {
        let known: foldhash::HashSet<&String> = self.fields.iter().map(|field| &field.name).collect();
        let others: Vec<&str> = names.iter().filter(|name| !known.contains(name)).map(String::as_str).collect();
        let absent = self.absent(names);
        // Then the names may well be a patient's values, which no message quotes.
        if absent.len() == self.fields.len() && absent.len() > 1 && !names.iter().any(|it| is_recased(it, absent[0])) {
            return anyhow::anyhow!(
                "it has none of the {} columns that the model reads, such as `{}`: give it a header with their names, \
                 or check `delimiter`, `skip` and `sheet`",
                absent.len(),
                absent[0]
            );
        }
        // Only the first few are shown, and a wide table has many names to compare.
        let describe = |(place, name): (usize, &&str)| match (place < 20).then(|| closest(name, others.clone())) {
            Some(Some(near)) => format!("`{name}` (it has `{near}`)"),
            _ => format!("`{name}`"),
        };
        anyhow::anyhow!(
            "it lacks {} that the model reads: {}. Rename a column that it has under another name. Only one \
             that was not measured should be added empty",
            words::count(absent.len(), "column"),
            words::list(absent.iter().enumerate().map(describe))
        )
    }
}

impl Field {
    /// The settings that read this column alone, bar its range.
    pub(super) fn settings(&self) -> Load {
        Load {
            types: [(self.name.clone(), self.kind)].into(),
            missing: OneOrMany(self.missing.clone()),
            date_order: self.date_order,
            ..Load::default()
        }
    }
}
