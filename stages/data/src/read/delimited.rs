//! CSV, TSV and their relatives.

use std::io::Cursor;

use anyhow::{Result, ensure};
use csv::{ByteRecord, Position, ReaderBuilder};

use super::Reader;
use super::records::{Records, Top};
use crate::limits::MAX_COLUMNS;
use crate::load::Load;

/// In order of preference. A comma comes late, since it also stands within the numbers that the others delimit.
const DELIMITERS: [u8; 4] = *b"\t;,|";

/// The byte that a `delimiter` setting names.
pub fn named(delimiter: &str) -> Option<u8> {
    match delimiter.as_bytes() {
        b"tab" | b"\\t" => Some(b'\t'),
        b"space" => Some(b' '),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Some(byte),
        _ => None,
    }
}

pub fn read(reader: &mut Reader, text: &str) -> Result<()> {
    Delimited::begin(reader, text)?.finish(reader, text)
}

/// A text that is read a piece at a time.
pub struct Delimited {
    delimiter: u8,
    records: Records,
    /// [`Rows::above`] and [`Rows::line`] for the next piece.
    lines: (usize, usize),
}

impl Delimited {
    /// Finds the header in the first piece.
    pub fn begin(reader: &mut Reader, text: &str) -> Result<Self> {
        let settings = reader.settings;
        let delimiter = settings.delimiter.as_deref().and_then(named).unwrap_or_else(|| likeliest(text, settings));
        let records = Records::begin(reader, &top(text, delimiter, settings), "line")?;
        Ok(Self { delimiter, records, lines: (0, 0) })
    }

    /// Adds the last piece.
    pub fn finish(mut self, reader: &mut Reader, text: &str) -> Result<()> {
        if !reader.names_only {
            self.add(reader, text, true)?;
            self.records.end(reader);
        }
        Ok(())
    }

    /// Adds the rows that end within a piece, and says how many bytes they took. The next piece begins with the rest.
    pub fn add(&mut self, reader: &mut Reader, text: &str, is_last: bool) -> Result<usize> {
        let (delimiter, records) = (self.delimiter, &mut self.records);
        let mut rows = Rows::new(text, delimiter);
        (rows.above, rows.line) = self.lines;
        let [feeds, returns] = b"\n\r".map(|end| move || memchr::memchr_iter(end, text.as_bytes()).count());
        let lines = 1 + if text.contains('\n') { feeds() } else { returns() };
        reader.expect_rows(lines.min(text.len() / records.named.max(1)))?;
        loop {
            while let Some(mut line) = rows.plain_line(|number, cells, line| records.surely_admits(number, cells, line))
            {
                reader.columns.iter_mut().for_each(|column| line = column.push_first(line, delimiter));
                reader.end_row(rows.line);
            }
            let used = rows.next.byte() as usize;
            self.lines = (rows.above + rows.next.line() as usize - 1, rows.line);
            if !rows.advance() || (!is_last && rows.next.byte() as usize == text.len()) {
                return Ok(used);
            }
            let record = &rows.record;
            if records.admits(rows.line, record.len(), |place| &record[place])? {
                ensure!(!rows.swallows_rows(), "line {} opens a quote that takes in later rows: close it", rows.line);
                reader.columns.iter_mut().zip(record).for_each(|(column, cell)| column.push(cell));
                reader.columns.iter_mut().skip(record.len()).for_each(|column| column.push(b""));
                reader.end_row(rows.line);
            }
        }
    }
}

fn top(text: &str, delimiter: u8, settings: &Load) -> Top {
    let mut rows = Rows::new(text, delimiter);
    let cells = |record: &ByteRecord| {
        record.iter().take(MAX_COLUMNS + 1).map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
    };
    Top::of(std::iter::from_fn(|| rows.advance().then(|| (rows.line, cells(&rows.record)))), settings)
}

/// The delimiter under which the top of the file names the target, or else has the most rows of one length.
fn likeliest(text: &str, settings: &Load) -> u8 {
    // A wrong delimiter can take the rest of the file for one quoted cell, so it is shown only the beginning.
    let text = &text[..text.floor_char_boundary(1 << 22)];
    let score = |&delimiter: &u8| {
        let top = top(text, delimiter, settings);
        let mut lengths: Vec<usize> = top.0.iter().map(|row| row.1.len()).filter(|&length| length > 1).collect();
        lengths.sort_unstable();
        let agreeing = lengths.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(0);
        (top.fits(settings), agreeing, lengths.len() * 2 > top.0.len())
    };
    let scored = DELIMITERS.iter().rev().map(|delimiter| (score(delimiter), *delimiter));
    match scored.max_by_key(|&(score, _)| score) {
        Some(((fits, _, is_usual), delimiter)) if fits || is_usual => delimiter,
        _ => b' ',
    }
}

struct Rows<'a> {
    text: &'a [u8],
    delimiter: u8,
    parser: csv::Reader<Cursor<&'a [u8]>>,
    /// Where the next record begins, or the line ends before it.
    next: Position,
    record: ByteRecord,
    /// The line on which the last record began.
    line: usize,
    /// The lines that came before the text.
    above: usize,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let text = text.as_bytes();
        let parser =
            ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(Cursor::new(text));
        Self { text, delimiter, parser, next: Position::new(), record: ByteRecord::new(), line: 0, above: 0 }
    }

    /// The byte and the line at which the next record begins.
    fn start(&self) -> (usize, usize) {
        let (mut byte, mut line) = (self.next.byte() as usize, self.above + self.next.line() as usize);
        while let Some(end @ (b'\r' | b'\n')) = self.text.get(byte) {
            (byte, line) = (byte + 1, line + usize::from(*end == b'\n'));
        }
        // A lone CR ends a line too, though the parser does not count it.
        (byte, line.max(self.line + 1))
    }

    /// Takes the next line if it has no quotes, and `admits` takes its number, its count of cells and its text. Such a
    /// line needs no parser.
    #[inline]
    fn plain_line(&mut self, admits: impl Fn(usize, usize, &[u8]) -> bool) -> Option<&'a [u8]> {
        let (start, number) = self.start();
        let end = start + memchr::memchr3(b'\n', b'\r', b'"', &self.text[start..])?;
        let line = &self.text[start..end];
        let is_plain = self.text[end] != b'"' && DELIMITERS.contains(&self.delimiter);
        if !is_plain || !admits(number, 1 + memchr::memchr_iter(self.delimiter, line).count(), line) {
            return None;
        }
        self.next.set_byte(end as u64).set_line((number - self.above) as u64);
        self.line = number;
        Some(line)
    }

    /// Parses the next record, if there is one.
    fn advance(&mut self) -> bool {
        self.line = self.start().1;
        // Reading from memory, with rows of any length, cannot fail.
        let is_placed = self.parser.position() == &self.next || self.parser.seek(self.next.clone()).is_ok();
        let has_record = is_placed && self.parser.read_byte_record(&mut self.record).unwrap_or(false);
        self.next = self.parser.position().clone();
        if self.delimiter == b' ' {
            self.record = self.record.iter().filter(|cell| !cell.is_empty()).collect();
        }
        has_record
    }

    /// Whether a quoted cell has a line that is as long as a whole row, which is what a stray quote leaves.
    fn swallows_rows(&self) -> bool {
        let is_row = |line: &[u8]| 1 + line.iter().filter(|&&byte| byte == self.delimiter).count() == self.record.len();
        let has_row = |cell: &[u8]| cell.split(|&byte| byte == b'\n').skip(1).any(is_row);
        memchr::memchr(b'\n', self.record.as_slice()).is_some() && self.record.iter().any(has_row)
    }
}
