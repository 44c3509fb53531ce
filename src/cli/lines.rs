//! Lines of CSV. Nearly every field is a number or one of a few texts, so each text is made a field only once.

use std::borrow::Cow;
use std::io::{self, Write};

#[derive(Clone)]
pub struct Field<'a>(Cow<'a, str>);

impl<'a> Field<'a> {
    pub const EMPTY: Self = Self(Cow::Borrowed(""));

    /// Unless it is `verbatim`, a spreadsheet will not take it for a formula.
    pub fn of(text: &'a str, verbatim: bool) -> Self {
        // A number or a lone sign, such as the class `-1` or `+`, is no formula, and programs want it unchanged.
        let is_harmless = || text.trim_start_matches(['+', '-']).bytes().all(|it| it.is_ascii_digit() || it == b'.');
        let text: Cow<str> = if verbatim || is_harmless() { text.into() } else { foldwise_report::inert(text).into() };
        Self(if text.contains([',', '"', '\r', '\n']) {
            format!("\"{}\"", text.replace('"', "\"\"")).into()
        } else {
            text
        })
    }
}

pub struct Lines<'a> {
    out: &'a mut dyn Write,
    /// Each field is followed by a comma until its line ends.
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, line: Vec::new() }
    }

    pub fn text(&mut self, field: &Field) {
        self.add(&field.0);
    }

    pub fn whole(&mut self, number: usize) {
        self.add(itoa::Buffer::new().format(number));
    }

    /// With the fewest digits that read back as the same number. NaN is an empty field.
    pub fn number(&mut self, number: f64) {
        let mut digits = zmij::Buffer::new();
        self.add(if number.is_nan() { "" } else { digits.format(number) });
    }

    pub fn end(&mut self) -> io::Result<()> {
        self.line.pop();
        // Readers skip a line that has nothing in it.
        self.line.extend_from_slice(if self.line.is_empty() { b"\"\"\n" } else { b"\n" });
        let written = self.out.write_all(&self.line);
        self.line.clear();
        written
    }

    #[inline]
    fn add(&mut self, field: &str) {
        self.line.extend_from_slice(field.as_bytes());
        self.line.push(b',');
    }
}
