//! A grid as people lay it out, in a text file or a sheet: a title, a header, rows, empty rows and footnotes.

use anyhow::{Result, bail, ensure};

use super::cells::tidy;
use super::{Reader, numbered};
use crate::load::Load;
use crate::words::count;

/// How many rows at the top are looked at to find the header.
pub const SAMPLE: usize = 100;

/// The first rows that are not empty, tidied, each with its line.
pub struct Top(pub Vec<(usize, Vec<String>)>);

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

impl Top {
    pub fn of(rows: impl Iterator<Item = (usize, Vec<String>)>, settings: &Load) -> Self {
        let tidied = |(line, cells): (usize, Vec<String>)| (line, Vec::from_iter(cells.iter().map(|it| tidy(it))));
        Self(
            rows.filter(|row| row.0 > settings.skip)
                .map(tidied)
                .filter(|row| filled(&row.1) > 0)
                .take(SAMPLE)
                .collect(),
        )
    }

    /// The most cells that a row fills.
    pub fn width(&self) -> usize {
        self.0.iter().map(|row| filled(&row.1)).max().unwrap_or(0)
    }

    /// The rows that are too wide for a title.
    fn wide(&self) -> impl Iterator<Item = &(usize, Vec<String>)> {
        let width = self.width();
        self.0.iter().filter(move |row| filled(&row.1) * 2 > width)
    }

    fn naming_target(&self, settings: &Load) -> Option<&(usize, Vec<String>)> {
        let target = settings.target.as_ref().filter(|_| settings.columns.is_empty())?;
        self.wide().find(|row| row.1.contains(target))
    }

    /// Whether the header is the first row of any width. In a list that explains the columns, the target comes later.
    pub fn begins_with_header(&self, settings: &Load) -> bool {
        self.naming_target(settings).is_some_and(|row| Some(row) == self.wide().next())
    }

    /// Whether these rows look like the table that the settings speak of.
    pub fn fits(&self, settings: &Load) -> bool {
        let has_columns = self.wide().any(|row| row.1.len() == settings.columns.len());
        self.width() > 1 && (has_columns || self.naming_target(settings).is_some())
    }
}

/// Takes a grid's rows one by one.
pub struct Records {
    /// The last line that is not data.
    header_line: usize,
    names: Vec<String>,
    /// Columns up to the last that has a name.
    pub named: usize,
    unit: &'static str,
    /// Lines that are one remark, or the header again.
    skipped: Vec<usize>,
    /// How many lines have cells that are all empty, and the first.
    empty: Option<(usize, usize)>,
}

impl Records {
    pub fn begin(reader: &mut Reader, top: &Top, unit: &'static str) -> Result<Self> {
        let settings = reader.settings;
        let Some(first) = top.naming_target(settings).or(top.wide().next()) else { bail!("it is empty") };
        let has_header = settings.header.unwrap_or(settings.columns.is_empty() || settings.columns == first.1);
        let names = match (has_header, settings.columns.is_empty()) {
            (_, false) => settings.columns.clone(),
            (true, true) => first
                .1
                .iter()
                .map(|name| {
                    name.split(['\r', '\n']).filter(|it| !it.is_empty()).map(str::trim).collect::<Vec<_>>().join(" ")
                })
                .collect(),
            (false, true) => (0..first.1.len()).map(numbered).collect(),
        };
        if has_header && first.0 > top.0[0].0 {
            reader.notes.push(format!("the header is {unit} {}, and what is above it is skipped", first.0));
        }
        let numbers = first.1.iter().filter(|name| name.parse::<f64>().is_ok_and(f64::is_finite)).count();
        // A cell of data may happen to spell the target's name, as `y` does. Then other rows are like it.
        let target = first.1.iter().position(|name| Some(name) == settings.target.as_ref());
        let is_alike = |row: &&(usize, Vec<String>)| {
            let repeats_name = target.is_some_and(|place| row.1.get(place) == first.1.get(place));
            row.1 != first.1 && (repeats_name || (row.0 < first.0 && row.1.len() == first.1.len()))
        };
        let names_target = top.naming_target(settings).is_some() && !top.wide().any(|row| is_alike(&row));
        let is_data = settings.header.is_none() && !names_target && numbers * 5 >= names.len();
        ensure!(
            !(has_header && settings.columns.is_empty() && is_data && settings.target.is_some()),
            "{unit} {} looks like data, not like a header that names the target: give the names in `columns`, or set \
             `header: false` to call them column_1 to column_{}",
            first.0,
            names.len()
        );
        reader.begin(&names, unit)?;
        reader.first_width = first.1.len();
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let header_line = if has_header { first.0 } else { settings.skip };
        Ok(Self { header_line, names, named, unit, skipped: Vec::new(), empty: None })
    }

    /// Whether a row holds data. One that does has a cell for each named column, and none beyond the columns.
    #[inline]
    pub fn admits<'a>(&mut self, line: usize, cells: usize, cell: impl Fn(usize) -> &'a [u8]) -> Result<bool> {
        let is_filled = |place: &usize| !cell(*place).trim_ascii().is_empty();
        let filled = (0..cells).filter(is_filled).take(2).count();
        if line <= self.header_line || filled == 0 {
            if line > self.header_line && cells > 1 {
                self.empty.get_or_insert((0, line)).0 += 1;
            }
            return Ok(false);
        }
        let is_remark = cells < self.named && ((cells == 1 && self.named > 2) || cell(0).starts_with(b"#"));
        let is_name = |place: usize| place < cells && cell(place).trim_ascii() == self.names[place].as_bytes();
        if is_remark || (0..self.named).all(is_name) {
            self.skipped.push(line);
            return Ok(false);
        }
        let used = (self.names.len()..cells).rfind(is_filled).map_or(cells.min(self.named), |last| last + 1);
        ensure!(
            used == self.named,
            "{} {line} has {}, and the table has {}: {}",
            self.unit,
            count(used, "value"),
            count(self.named, "column"),
            if used > self.named {
                "put quotes around a value that contains the delimiter, or check `delimiter` and `columns`"
            } else {
                "give an empty value its delimiter, or check for an unclosed quote, `delimiter` and `columns`"
            }
        );
        Ok(true)
    }

    /// Whether [`Self::admits`] would take a line of text, as far as can be told without cutting it into cells.
    #[inline]
    pub fn surely_admits(&self, line: usize, cells: usize, text: &[u8]) -> bool {
        let may_be_header =
            || self.names.first().is_some_and(|name| text.trim_ascii_start().starts_with(name.as_bytes()));
        line > self.header_line
            && cells == self.names.len()
            && text.iter().any(u8::is_ascii_alphanumeric)
            && !may_be_header()
    }

    pub fn end(self, reader: &mut Reader) {
        reader.empty_rows = self.empty.map(|(rows, first)| {
            let (rows, unit) = (count(rows, self.unit), self.unit);
            format!("skipped {rows} with only empty cells, first {unit} {first}: `row` counts the others")
        });
        if let Some(first) = self.skipped.first() {
            let (rows, unit) = (count(self.skipped.len(), self.unit), self.unit);
            reader.notes.push(format!("skipped {rows} with only a remark or the header again, first {unit} {first}"));
        }
    }
}
