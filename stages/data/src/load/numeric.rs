//! A column read as numbers.

use std::sync::Arc;

use anyhow::{Result, bail};
use foldwise_api::Values;

use super::column::{Column, FEW};
use crate::read::into_numbers;
use crate::read::number::{self, Decimal};
use crate::words::count;

/// What people and programs write, in any case, where a number is missing.
const PLACEHOLDERS: &[&str] = &[
    "?",
    "??",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "...",
    "*",
    "na",
    "n/a",
    "n.a.",
    "n.a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "(null)",
    "\\n",
    "missing",
    "#n/a",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
    "#name?",
    "#null!",
    "inf",
    "-inf",
    "+inf",
    "infinity",
    "-infinity",
];
/// Gaps among measurements, but levels among a few codes: `None`, `1`, `2`.
const WORDS: &[&str] = &["none", "nil", "unknown", "unk", "nd", "n.d.", "not done", "not available", "not recorded"];

#[derive(Clone, Copy, PartialEq)]
enum Text {
    /// With its unit.
    Number(f64, Option<char>),
    /// Declared, or in no row.
    Gap,
    Placeholder,
    Stray,
}

pub struct Reading {
    texts: Vec<Text>,
    /// Rows whose number is not kept as text, since the file stores numbers or the column has very many.
    pub unwritten: usize,
    /// Rows whose text is no number and no gap.
    pub stray_rows: usize,
    /// The first text that is another number under each decimal mark, if nothing settles the mark.
    ambiguous: Option<usize>,
}

impl Reading {
    pub fn of(column: &Column) -> Self {
        let (cells, decimals) = (&column.cells, column.typing.decimals.as_slice());
        let mut decimal = cells.decimal.unwrap_or(Decimal::Point);
        let is_marked = |text: usize| column.counts[text] > 0 && cells.texts[text].contains(['.', ',']);
        let is_ambiguous = |&text: &usize| is_marked(text) && number::written(&cells.texts[text], decimal).is_some();
        let mut ambiguous = cells.decimal.is_none().then(|| (0..cells.texts.len()).find(is_ambiguous)).flatten();
        if let Some(text) = ambiguous {
            // 1.234 is doubtful only beside decimal commas. 1,234 follows the other columns, if they agree.
            match (cells.texts[text].contains(','), decimals) {
                (false, [] | [Decimal::Point]) => ambiguous = None,
                (true, &[only]) => (decimal, ambiguous) = (only, None),
                _ => {}
            }
        }
        let is_in = |list: &[&str], text: &str| list.iter().any(|known| known.eq_ignore_ascii_case(text));
        let read = |(text, &rows): (&String, &usize)| match number::written(text, decimal) {
            _ if rows == 0 => Text::Gap,
            Some((number, unit)) => Text::Number(number, unit),
            None if is_in(PLACEHOLDERS, text) => Text::Placeholder,
            None => Text::Stray,
        };
        let texts = cells.texts.iter().zip(&column.counts).map(read).collect();
        let unwritten = column.filled() - column.counts.iter().sum::<usize>();
        let mut reading = Self { texts, unwritten, stray_rows: 0, ambiguous };
        if reading.distinct_numbers() > FEW || column.typing.settings.types.contains_key(&cells.name) {
            let words = reading.texts.iter_mut().zip(&cells.texts).filter(|(_, text)| is_in(WORDS, text));
            words.filter(|(read, _)| **read == Text::Stray).for_each(|(read, _)| *read = Text::Placeholder);
        }
        reading.stray_rows = reading.rows(column, Text::Stray);
        reading
    }

    fn rows(&self, column: &Column, kind: Text) -> usize {
        self.texts.iter().zip(&column.counts).filter(|(text, _)| **text == kind).map(|(_, rows)| rows).sum()
    }

    /// At least as many as there are.
    fn distinct_numbers(&self) -> usize {
        self.texts.iter().filter(|text| matches!(text, Text::Number(..))).count() + self.unwritten
    }

    pub fn is_stray(&self, text: usize) -> bool {
        self.texts[text] == Text::Stray
    }

    /// A text's number.
    pub fn number(&self, text: usize) -> Option<f64> {
        if let Text::Number(number, _) = self.texts[text] { Some(number) } else { None }
    }

    /// Whether the column is meant as numbers, even if some of its cells are not.
    pub fn is_numeric(&self, column: &Column) -> bool {
        let (numbers, strays) = (self.distinct_numbers(), self.texts.iter().filter(|it| **it == Text::Stray).count());
        let has_few_strays = strays * 4 <= numbers.min(4 * FEW) || self.stray_rows * 10 <= column.filled();
        (numbers > 0 && strays == 0) || (numbers > FEW && has_few_strays) || (self.unwritten > 0 && strays <= FEW)
    }

    /// The numbers, with NaN for each gap.
    pub fn numbers(&self, cells: Vec<u64>) -> Vec<f64> {
        into_numbers(cells, &Vec::from_iter((0..self.texts.len()).map(|text| self.number(text).unwrap_or(f64::NAN))))
    }

    /// [`Self::numbers`], if every cell is certain, less those that the settings rule out.
    pub fn values(&self, column: &mut Column, notes: &mut Vec<String>) -> Result<Values> {
        self.check(column)?;
        let (name, settings) = (&column.cells.name, column.typing.settings);
        let placeholders = self.rows(column, Text::Placeholder);
        if placeholders > 0 {
            let (rows, first) = (count(placeholders, "row"), column.place_of(|it| self.texts[it] == Text::Placeholder));
            notes.push(format!("`{name}` has a placeholder for a number in {rows}, first {first}, taken as missing"));
        }
        let mut numbers = self.numbers(std::mem::take(&mut column.cells.values));
        let mut blank = |is_gap: &dyn Fn(f64) -> bool| {
            numbers.iter_mut().filter(|number| is_gap(**number)).map(|number| *number = f64::NAN).count()
        };
        // A marker such as -999 also stands for -999.0. Like any number, it may not have been kept as text.
        let marks = [Decimal::Point].into_iter().chain(column.cells.decimal.filter(|&mark| mark != Decimal::Point));
        for mark in marks {
            for marker in settings.markers(name).into_iter().filter_map(|it| number::plain(it.as_bytes(), Some(mark))) {
                blank(&|number| number == marker);
            }
        }
        if let Some(range) = settings.ranges.get(name) {
            let outside = blank(&|number| range.excludes(number));
            if outside > 0 {
                notes.push(format!("`{name}` is outside its range in {}, taken as missing", count(outside, "row")));
            }
        }
        Ok(Values::Numeric(Arc::new(numbers)))
    }

    fn check(&self, column: &Column) -> Result<()> {
        let name = &column.cells.name;
        if self.stray_rows > 0 {
            bail!(
                "`{name}` is numeric, but has text that is no number in {}, first {}: correct it, list it in `missing`, \
                 check `decimal`, or set `types: {{ {name}: categorical }}`",
                count(self.stray_rows, "row"),
                column.place_of(|text| self.is_stray(text))
            );
        }
        if let Some(ambiguous) = self.ambiguous {
            bail!(
                "`{name}` has a number, on {}, whose mark may be decimal or may group thousands: set `decimal: point` \
                 (1,234.5) or `decimal: comma` (1.234,5)",
                column.place_of(|text| text == ambiguous)
            );
        }
        // Zero is zero in any unit.
        let unit = |text: usize| match self.texts[text] {
            Text::Number(number, unit) if number != 0.0 => Some(unit),
            _ => None,
        };
        let first = if self.unwritten > 0 { Some(None) } else { (0..self.texts.len()).find_map(unit) };
        if let Some(other) = (0..self.texts.len()).find(|&text| unit(text).is_some_and(|unit| Some(unit) != first)) {
            let place = column.place_of(|text| text == other);
            bail!("`{name}` changes its per cent or currency sign on {place}: write all its numbers in one unit");
        }
        Ok(())
    }
}
