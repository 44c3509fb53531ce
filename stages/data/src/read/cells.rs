//! One column's cells, before its type is known.

use foldhash::HashMap;
use foldwise_api::MISSING;
use unicode_normalization::UnicodeNormalization;

use super::number::{self, Decimal};

/// Cells are stored as text, each distinct text once, until this many have been numbers and few have not. After that a
/// plain number is stored as a number, so that a large table is parsed in one pass and takes eight bytes a cell.
const TEXTS_BEFORE_NUMBERS: usize = 256;
/// Text is a NaN with this top half, and its place in the list of texts as the bottom half.
const TEXT_TAG: u64 = 0xffff_ffff;

#[derive(Clone, Copy)]
enum Cell {
    /// Finite.
    Number(f64),
    /// A place in [`Cells::texts`].
    Text(usize),
}

impl From<u64> for Cell {
    #[inline]
    fn from(bits: u64) -> Self {
        if bits >> 32 == TEXT_TAG { Self::Text(bits as u32 as usize) } else { Self::Number(f64::from_bits(bits)) }
    }
}

#[derive(Default)]
pub struct Cells {
    pub name: String,
    /// Among the first file's columns.
    pub place: usize,
    pub is_unnamed: bool,
    /// Whether the file's format says that the column is categorical.
    pub is_nominal: bool,
    /// Whether every cell stays text.
    pub is_verbatim: bool,
    /// The decimal mark that the settings give, or else that of the first number which can be read in only one way.
    pub decimal: Option<Decimal>,
    /// The distinct texts, trimmed.
    pub texts: Vec<String>,
    /// A [`Cell`] per row.
    pub values: Vec<u64>,
    known: Known,
    /// How many of the texts are numbers, and whether that is enough to store numbers as such.
    numeric_texts: usize,
    stores_numbers: bool,
    /// Then every number stays text, since one without a unit has to be told from the others.
    has_units: bool,
}

/// The cell for each way of writing a text. Most are short, and then fit in a key that is compared in registers.
#[derive(Default)]
struct Known {
    short: HashMap<(u64, u64, u8), u64>,
    long: HashMap<Box<[u8]>, u64>,
}

/// A text of up to 16 bytes as its two ends, which may overlap, and its length.
#[inline]
fn short_key(text: &[u8]) -> Option<(u64, u64, u8)> {
    let (start, end) = match text.len() {
        0 => (0, 0),
        length @ 1..4 => (text[0].into(), u16::from_le_bytes([text[length / 2], text[length - 1]]).into()),
        4..8 => (u32::from_le_bytes(*text.first_chunk()?).into(), u32::from_le_bytes(*text.last_chunk()?).into()),
        8..=16 => (u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?)),
        _ => return None,
    };
    Some((start, end, text.len() as u8))
}

impl Cells {
    pub fn new(name: String, place: usize, is_verbatim: bool, decimal: Option<Decimal>) -> Self {
        Self { name, place, is_verbatim, decimal, ..Self::default() }
    }

    /// Records that the file's format calls the column categorical. Its numbers are then levels, unless some are read.
    pub fn mark_nominal(&mut self) {
        self.is_verbatim |= self.values.is_empty();
        self.is_nominal = self.is_verbatim;
    }

    /// Adds a cell, as UTF-8.
    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        let number = if self.stores_numbers { number::plain(text.trim_ascii(), self.decimal) } else { None };
        let value = number.map_or_else(|| self.intern(text), f64::to_bits);
        self.values.push(value);
    }

    /// Adds the first cell of a line that has no quotes, and returns the others. Parsing a number finds its end, so
    /// the delimiter must be no part of one.
    #[inline(always)]
    pub fn push_first<'a>(&mut self, line: &'a [u8], delimiter: u8) -> &'a [u8] {
        if self.stores_numbers
            && self.decimal == Some(Decimal::Point)
            && let Ok((number, end)) = fast_float2::parse_partial::<f64, _>(line)
            && line.get(end) == Some(&delimiter)
            && number.is_finite()
        {
            self.values.push(number.to_bits());
            return &line[end + 1..];
        }
        let end = line.iter().position(|&byte| byte == delimiter).unwrap_or(line.len());
        self.push(&line[..end]);
        line.get(end + 1..).unwrap_or_default()
    }

    /// Adds cells that the file stores as numbers. NaN is an empty cell.
    pub fn push_numbers(&mut self, numbers: &[f64]) {
        let start = self.values.len();
        self.values.extend(numbers.iter().map(|number| number.to_bits()));
        // No early exit, so that the scan is vectorised.
        if !self.is_verbatim && numbers.iter().fold(true, |all, number| all & (number.abs() < f64::INFINITY)) {
            return;
        }
        for (row, number) in (start..).zip(numbers) {
            if !number.is_finite() || self.is_verbatim {
                self.values[row] =
                    self.intern(if number.is_nan() { String::new() } else { number.to_string() }.as_bytes());
            }
        }
    }

    /// Adds a cell per code, which is a place in `texts`.
    pub fn push_coded<'a>(&mut self, codes: impl Iterator<Item = Option<usize>>, texts: impl Fn(usize) -> &'a str) {
        let mut values = Vec::new();
        for code in codes {
            let place = code.map_or(0, |code| code + 1);
            values.resize(values.len().max(place + 1), None);
            let value = *values[place].get_or_insert_with(|| self.intern(code.map_or("", &texts).as_bytes()));
            self.values.push(value);
        }
    }

    pub fn pad_to(&mut self, rows: usize) {
        (self.values.len()..rows).for_each(|_| self.push(b""));
    }

    /// The column with only these rows, which ascend.
    pub fn keeping(mut self, rows: &[u32]) -> Self {
        if rows.len() < self.values.len() {
            rows.iter().enumerate().for_each(|(place, &row)| self.values[place] = self.values[row as usize]);
            self.values.truncate(rows.len());
        }
        self.known = Known::default();
        self
    }

    /// Takes the cells so far, and keeps what they showed of how the column is written.
    pub fn take_rows(&mut self) -> Self {
        let rest = Self {
            is_unnamed: self.is_unnamed,
            is_nominal: self.is_nominal,
            has_units: self.has_units,
            // The rows of a very wide table come few at a time.
            stores_numbers: self.stores_numbers || self.has_numbers(TEXTS_BEFORE_NUMBERS / 8),
            ..Self::new(self.name.clone(), self.place, self.is_verbatim, self.decimal)
        };
        std::mem::replace(self, rest)
    }

    /// Whether most of the distinct texts are numbers.
    pub fn looks_numeric(&self) -> bool {
        self.numeric_texts * 2 >= self.texts.len()
    }

    fn has_numbers(&self, at_least: usize) -> bool {
        !self.is_verbatim && !self.has_units && self.numeric_texts >= at_least.max(self.texts.len() * 9 / 10)
    }

    /// How many rows have each text.
    pub fn text_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.texts.len()];
        for &value in if counts.is_empty() { &[] } else { &self.values[..] } {
            if let Cell::Text(text) = value.into() {
                counts[text] += 1;
            }
        }
        counts
    }

    /// Each row's code, given that of each text. A number that is not stored as text has none.
    pub fn codes(&self, of_texts: &[u32]) -> Vec<u32> {
        let code = |&value: &u64| if let Cell::Text(text) = value.into() { of_texts[text] } else { MISSING };
        self.values.iter().map(code).collect()
    }

    /// The first row whose text is one of those that `is_sought` takes.
    pub fn first_row(&self, is_sought: impl Fn(usize) -> bool) -> Option<usize> {
        self.values.iter().position(|&value| matches!(value.into(), Cell::Text(text) if is_sought(text)))
    }

    #[inline]
    fn intern(&mut self, written: &[u8]) -> u64 {
        match short_key(written).map_or_else(|| self.known.long.get(written), |key| self.known.short.get(&key)) {
            Some(&value) => value,
            None => self.learn(written),
        }
    }

    #[cold]
    fn learn(&mut self, written: &[u8]) -> u64 {
        let text = tidy(&String::from_utf8_lossy(written));
        let value = if text.as_bytes() != written {
            self.intern(text.as_bytes())
        } else {
            self.decimal = self.decimal.or_else(|| number::only_decimal(&text));
            let number = number::written(&text, self.decimal.unwrap_or(Decimal::Point));
            self.numeric_texts += usize::from(number.is_some());
            self.has_units |= number.is_some_and(|(_, unit)| unit.is_some());
            self.texts.push(text);
            self.stores_numbers |= self.has_numbers(TEXTS_BEFORE_NUMBERS);
            TEXT_TAG << 32 | (self.texts.len() - 1) as u64
        };
        match short_key(written) {
            Some(key) => self.known.short.insert(key, value),
            None => self.known.long.insert(written.into(), value),
        };
        value
    }
}

/// Each cell's number, given that of each text. It reuses the cells' memory.
pub fn into_numbers(cells: Vec<u64>, of_texts: &[f64]) -> Vec<f64> {
    if of_texts.is_empty() {
        return cells.into_iter().map(f64::from_bits).collect();
    }
    let number = |value: u64| match value.into() {
        Cell::Text(text) => of_texts[text],
        Cell::Number(number) => number,
    };
    cells.into_iter().map(number).collect()
}

/// A cell without its padding, visible or not, and with accents in one form. A CSV parser takes quotes after padding for
/// text, so they go too.
pub fn tidy(cell: &str) -> String {
    let is_padding = |it: char| it.is_whitespace() || matches!(it, '\u{feff}' | '\u{200b}');
    let trimmed = cell.trim_matches(is_padding);
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let text =
        unquoted.filter(|_| cell.starts_with(is_padding)).map_or(trimmed, |inner| inner.trim_matches(is_padding));
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}
