//! From files to columns of cells that have no type yet.
//!
//! A file's format is told from its bytes and never from its name, which is not part of any key.

mod arff;
mod cells;
pub mod date;
pub mod delimited;
mod excel;
pub mod number;
mod parquet;
mod records;
pub mod stream;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};

use encoding_rs::Encoding;

pub use self::cells::{Cells, into_numbers};
use crate::limits::{MAX_COLUMNS, MAX_VALUES, Unpacked};
use crate::load::Load;
use crate::words;

/// Takes the rows that a reader has so far.
pub type Drain<'a> = &'a mut dyn FnMut(&mut Reader) -> Result<()>;

/// The cells of one or more files.
pub struct Reader<'a> {
    settings: &'a Load,
    /// Columns whose cells must stay as they are written, even if they are numbers.
    verbatim: Vec<&'a str>,
    /// Whether to stop after the header.
    names_only: bool,
    /// How many cells the first row of a text or a sheet has.
    pub first_width: usize,
    pub columns: Vec<Cells>,
    pub places: Places,
    pub notes: Vec<String>,
    /// A note for those who will put the answers beside the rows.
    pub empty_rows: Option<String>,
}

/// Where each row is in the user's files.
#[derive(Default)]
pub struct Places {
    /// Each file's name, its first row, and its word for a row.
    files: Vec<(String, usize, &'static str)>,
    lines: Vec<u32>,
}

impl Places {
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// `line 12 of patients.csv`
    pub fn of(&self, row: usize) -> String {
        let (name, _, unit) = &self.files[self.files.partition_point(|file| file.1 <= row) - 1];
        format!("{unit} {} of {name}", self.lines[row])
    }
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Load, verbatim: Vec<&'a str>, names_only: bool) -> Self {
        let places = Places::default();
        Self {
            settings,
            verbatim,
            names_only,
            first_width: 0,
            columns: Vec::new(),
            places,
            notes: Vec::new(),
            empty_rows: None,
        }
    }

    /// Adds a file's rows below those read so far. Columns are matched by name.
    pub fn add_file(&mut self, name: &str, bytes: Cow<[u8]>) -> Result<()> {
        self.places.files.push((name.to_owned(), self.places.rows(), "line"));
        self.add(bytes).with_context(|| format!("cannot read {name}"))?;
        self.columns.sort_by_key(|column| column.place);
        Ok(())
    }

    fn add(&mut self, mut bytes: Cow<[u8]>) -> Result<()> {
        if is_gzip(&bytes) {
            let (mut unpacked, limit) = (Vec::new(), Unpacked::of(bytes.len() as u64));
            match flate2::bufread::MultiGzDecoder::new(&*bytes).take(limit.most + 1).read_to_end(&mut unpacked) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => bail!("unpacked, it does not fit in memory"),
                read => limit.check(read.context("its gzip data is damaged")? as u64, "unpack it yourself")?,
            }
            bytes = unpacked.into();
        }
        if is_parquet(&bytes) {
            return parquet::read(self, bytes::Bytes::from(bytes.into_owned()), None);
        } else if is_workbook(&bytes) {
            return excel::read(self, &bytes);
        }
        let (text, encoding, is_malformed) = encoding_named(&self.settings.encoding)?.decode(&bytes);
        check_text(&text, encoding, is_malformed, 0)?;
        if arff::is_arff(&text) { arff::read(self, &text) } else { delimited::read(self, &text) }
    }

    /// Puts the columns in the order of a file that has these names. An empty name is a column without one.
    pub fn begin(&mut self, names: &[String], unit: &'static str) -> Result<()> {
        ensure!(names.len() <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} columns");
        if let Some(file) = self.places.files.last_mut() {
            file.2 = unit;
        }
        let is_first = self.columns.is_empty();
        let mut known: HashMap<String, Cells> = self.columns.drain(..).map(|it| (it.name.clone(), it)).collect();
        let mut seen = HashMap::new();
        for (place, written) in names.iter().enumerate() {
            let name = if written.is_empty() { numbered(place) } else { written.clone() };
            if let Some(first) = seen.insert(name.clone(), place) {
                bail!(
                    "columns {} and {} have the same name: rename one. A `load` stage can instead give all names in \
                     `columns`, with `header: true` if the file has a header and without it if not",
                    first + 1,
                    place + 1
                );
            }
            let column = known.remove(&name).or_else(|| {
                let is_verbatim = self.verbatim.contains(&name.as_str());
                let mut new = Cells::new(name.clone(), place, is_verbatim, self.settings.decimal);
                new.is_unnamed = written.is_empty();
                (is_first || new.is_unnamed).then_some(new)
            });
            let mut column = column.ok_or_else(|| anyhow!("its column {} is not in the first file", place + 1))?;
            column.pad_to(self.places.rows());
            self.columns.push(column);
        }
        let mut absent: Vec<_> = known.into_values().filter(|column| !column.is_unnamed).map(|it| it.name).collect();
        absent.sort();
        ensure!(absent.is_empty(), "it lacks {}, which the first file has", words::names(absent));
        Ok(())
    }

    /// Makes room for up to this many more rows. A few bytes can stand for a row of any width, so this is where a vast
    /// table is refused.
    pub fn expect_rows(&mut self, more: usize) -> Result<()> {
        let (rows, columns) = (self.places.rows().saturating_add(more), self.columns.len());
        let is_within = rows.saturating_mul(columns.max(1)) <= MAX_VALUES;
        ensure!(is_within, "{rows} rows of {columns} columns are more than {MAX_VALUES} values");
        if !self.columns.iter_mut().all(|column| column.values.try_reserve_exact(more).is_ok()) {
            // The message needs a little memory too.
            self.columns.clear();
            bail!("{rows} rows of {columns} columns do not fit in memory");
        }
        Ok(())
    }

    /// Records the line of a row whose cells have been added.
    pub fn end_row(&mut self, line: usize) {
        self.places.lines.push(line as u32);
    }
}

fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x1f\x8b")
}

fn is_parquet(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PAR1") && bytes.get(4).is_some_and(u8::is_ascii_control)
}

fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
}

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).with_context(|| format!("unknown encoding `{label}`"))
}

/// Refuses what was not text in this encoding. It comes after `above` lines.
fn check_text(text: &str, encoding: &'static Encoding, is_malformed: bool, above: usize) -> Result<()> {
    let fault = if is_malformed { text.find('\u{fffd}') } else { memchr::memchr(0, text.as_bytes()) };
    let Some(fault) = fault else { return Ok(()) };
    let line = above + 1 + text[..fault].matches('\n').count();
    let is_damaged = !is_malformed && memchr::memchr_iter(0, text.as_bytes()).count() * 10 < text.len();
    ensure!(!is_damaged, "line {line} has a NUL byte, which no text has: the file is damaged, or is no table");
    let likely = if text.contains('\0') { "utf-16le" } else { "windows-1252" };
    bail!(
        "line {line} is not {} text: save the file as UTF-8, or name its encoding, such as `encoding: {likely}`",
        encoding.name()
    );
}

/// The name of a column that the file does not name.
fn numbered(place: usize) -> String {
    format!("column_{}", place + 1)
}
