//! One column's cells, before its type is known.

use foldhash::HashMap;

use super::number::{self, Decimal};

/// Cells are stored as text, each distinct text once, until a column has this many. After that a plain number is
/// stored as a number, so that a large table is parsed in one pass and takes eight bytes a cell.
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
    known: HashMap<Box<[u8]>, u64>,
}

impl Cells {
    pub fn new(name: String, place: usize, is_verbatim: bool, decimal: Option<Decimal>) -> Self {
        let (texts, values, known) = Default::default();
        Self { name, place, is_unnamed: false, is_nominal: false, is_verbatim, decimal, texts, values, known }
    }

    /// Adds a cell, as UTF-8.
    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        let is_numeric = self.texts.len() >= TEXTS_BEFORE_NUMBERS && !self.is_verbatim;
        let number = if is_numeric { number::plain(text.trim_ascii(), self.decimal) } else { None };
        let value = number.map_or_else(|| self.intern(text), f64::to_bits);
        self.values.push(value);
    }

    /// Adds a cell that the file stores as a number. NaN is an empty cell.
    #[inline]
    pub fn push_number(&mut self, number: f64) {
        if number.is_finite() && !self.is_verbatim {
            self.values.push(number.to_bits());
        } else {
            self.push(if number.is_nan() { String::new() } else { number.to_string() }.as_bytes());
        }
    }

    pub fn pad_to(&mut self, rows: usize) {
        (self.values.len()..rows).for_each(|_| self.push(b""));
    }

    /// The column with only these rows, which ascend.
    pub fn keeping(mut self, rows: &[u32]) -> Self {
        if rows.len() < self.values.len() {
            self.values = rows.iter().map(|&row| self.values[row as usize]).collect();
        }
        self.known = HashMap::default();
        self
    }

    /// Whether most of the first distinct texts are numbers.
    pub fn looks_numeric(&self, decimal: Decimal) -> bool {
        let texts = self.texts.iter().filter(|text| !text.is_empty()).take(TEXTS_BEFORE_NUMBERS);
        texts.clone().filter(|text| number::written(text, decimal).is_some()).count() * 2 >= texts.count()
    }

    /// How many rows have each text.
    pub fn text_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.texts.len()];
        for &value in &self.values {
            if let Cell::Text(text) = value.into() {
                counts[text] += 1;
            }
        }
        counts
    }

    /// Each row's value, given that of each text.
    pub fn map<T: Copy>(&self, of_texts: &[T], of_number: impl Fn(f64) -> T) -> Vec<T> {
        let value = |&value: &u64| match value.into() {
            Cell::Text(text) => of_texts[text],
            Cell::Number(number) => of_number(number),
        };
        self.values.iter().map(value).collect()
    }

    /// The first row whose text is one of those that `is_sought` takes.
    pub fn first_row(&self, is_sought: impl Fn(usize) -> bool) -> Option<usize> {
        self.values.iter().position(|&value| matches!(value.into(), Cell::Text(text) if is_sought(text)))
    }

    #[inline]
    fn intern(&mut self, written: &[u8]) -> u64 {
        match self.known.get(written) {
            Some(&value) => value,
            None => self.learn(written),
        }
    }

    #[cold]
    fn learn(&mut self, written: &[u8]) -> u64 {
        let text = String::from_utf8_lossy(written);
        let text = tidy(&text);
        let value = if text.len() < written.len() {
            self.intern(text.as_bytes())
        } else {
            self.decimal = self.decimal.or_else(|| number::only_decimal(text));
            self.texts.push(text.to_owned());
            TEXT_TAG << 32 | (self.texts.len() - 1) as u64
        };
        self.known.insert(written.into(), value);
        value
    }
}

/// A cell without its padding, visible or not. A CSV parser takes quotes after padding for text, so they go too.
pub fn tidy(cell: &str) -> &str {
    let is_padding = |it: char| it.is_whitespace() || matches!(it, '\u{feff}' | '\u{200b}');
    let trimmed = cell.trim_matches(is_padding);
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(is_padding)).map_or(trimmed, |inner| inner.trim_matches(is_padding))
}
