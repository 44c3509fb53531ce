//! A table for readers, which the page shows and `export` writes as CSV, Markdown and LaTeX.

mod export;

use serde::Serialize;

pub use self::export::inert;
use crate::words;

pub struct Sheet {
    headings: Vec<String>,
    rows: Vec<Vec<Entry>>,
}

pub struct Entry {
    content: Content,
    is_bold: bool,
}

enum Content {
    Text(String),
    /// The value, which CSV keeps in full, and how the other formats write it.
    Number(f64, fn(f64) -> String),
    /// A value and the ends of its interval. CSV gives them a column each.
    Estimate([f64; 3], fn(f64) -> String),
}

impl<T: AsRef<str>> From<T> for Entry {
    fn from(text: T) -> Self {
        Self { content: Content::Text(words::printable(text.as_ref())), is_bold: false }
    }
}

impl Entry {
    pub fn number(value: f64, format: fn(f64) -> String) -> Self {
        Self { content: Content::Number(value, format), is_bold: false }
    }

    pub fn count(count: usize) -> Self {
        Self::number(count as f64, words::count)
    }

    pub fn estimate(values: [f64; 3]) -> Self {
        Self { content: Content::Estimate(values, words::score), is_bold: false }
    }

    pub fn bold_if(self, is_bold: bool) -> Self {
        Self { is_bold, ..self }
    }

    fn shown(&self) -> Shown {
        let (text, interval) = match &self.content {
            Content::Text(text) => (text.clone(), None),
            Content::Number(value, format) if value.is_finite() => (format(*value), None),
            Content::Number(..) => (words::UNDEFINED.to_owned(), None),
            Content::Estimate([value, low, high], format) => {
                let is_defined = low.is_finite() && high.is_finite();
                (format(*value), is_defined.then(|| format!("({}, {})", format(*low), format(*high))))
            }
        };
        Shown { text, interval, is_bold: self.is_bold, is_number: !matches!(self.content, Content::Text(_)) }
    }
}

/// An entry as it is printed.
#[derive(Serialize)]
pub struct Shown {
    text: String,
    interval: Option<String>,
    is_bold: bool,
    is_number: bool,
}

impl Sheet {
    /// Each row has an entry per heading, and a column's entries are of one type.
    pub fn new(
        headings: impl IntoIterator<Item = impl AsRef<str>>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = Entry>>,
    ) -> Self {
        Self {
            headings: headings.into_iter().map(|heading| words::printable(heading.as_ref())).collect(),
            rows: rows.into_iter().map(Vec::from_iter).collect(),
        }
    }

    /// Drops the columns that say nothing in any row.
    pub fn without_empty_columns(mut self) -> Self {
        let is_empty = |entry: &Entry| match &entry.content {
            Content::Text(text) => text.is_empty(),
            Content::Number(value, _) | Content::Estimate([value, ..], _) => value.is_nan(),
        };
        for column in (0..self.headings.len()).rev() {
            if self.rows.iter().all(|row| is_empty(&row[column])) {
                self.headings.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn shown_headings(&self) -> Vec<Shown> {
        let first = self.shown_rows().next().unwrap_or_default();
        let heading =
            |(text, entry): (&String, Shown)| Shown { is_number: entry.is_number, ..Entry::from(text).shown() };
        self.headings.iter().zip(first).map(heading).collect()
    }

    pub fn shown_rows(&self) -> impl Iterator<Item = Vec<Shown>> {
        self.rows.iter().map(|row| row.iter().map(Entry::shown).collect())
    }
}
