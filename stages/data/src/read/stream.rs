//! Reading a file of any length in bounded memory.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use encoding_rs::Decoder;

use super::delimited::Delimited;
use super::{Drain, Reader, arff, excel, parquet};
use crate::limits::MAX_UNPACKED_BYTES;

/// Bytes read at a time. Their cells are still in cache when a model takes them.
const PIECE: usize = 1 << 19;
/// A piece grows until it has this many lines, which is more than the search for the header looks at.
const LINES_IN_A_PIECE: usize = 128;
const LONGEST_PIECE: usize = 64 << 20;

/// A table to read.
pub struct Input {
    /// For messages only.
    pub name: String,
    bytes: Box<dyn Read>,
    /// Parquet is read from its end, so it needs a file that can be gone back in.
    file: Option<File>,
}

impl Input {
    pub fn file(path: &Path) -> Result<Self> {
        let open = || File::open(path).and_then(|file| Ok((file.metadata()?.is_file(), file.try_clone()?, file)));
        let (can_seek, bytes, file) = open().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { file: can_seek.then_some(file), ..Self::stream(&path.display().to_string(), bytes) })
    }

    /// A pipe, or bytes in memory.
    pub fn stream(name: &str, bytes: impl Read + 'static) -> Self {
        Self { name: name.to_owned(), bytes: Box::new(bytes), file: None }
    }

    /// The first bytes, which are left to be read again.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes.by_ref().take(8).read_to_end(&mut start)?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(std::io::empty()));
        self.bytes = Box::new(Cursor::new(start.clone()).chain(rest));
        Ok(start)
    }

    fn whole(self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.bytes.take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_UNPACKED_BYTES, "it has over 4 GiB: give it as a file that is not gzipped");
        Ok(bytes.into())
    }
}

/// A table whose format is known.
pub enum Opened {
    Text(Pieces),
    Parquet(File),
    ParquetInMemory(Bytes),
    Workbook(Bytes),
}

impl Opened {
    pub fn new(mut input: Input, encoding: &str) -> Result<Self> {
        if super::is_gzip(&input.peek()?) {
            input = Input::stream(&input.name, flate2::read::MultiGzDecoder::new(input.bytes));
        }
        let start = input.peek()?;
        Ok(match (super::is_parquet(&start), input.file.take()) {
            (true, Some(file)) => Self::Parquet(file),
            (true, None) => Self::ParquetInMemory(input.whole()?),
            _ if super::is_workbook(&start) => Self::Workbook(input.whole()?),
            _ => Self::Text(Pieces::first(input.bytes, super::encoding_named(encoding)?.new_decoder())?),
        })
    }

    /// Gives the columns to a reader that wants only their names. It can be called any number of times.
    pub fn header(&self, reader: &mut Reader) -> Result<()> {
        match self {
            Self::Text(pieces) if arff::is_arff(&pieces.text) => arff::begin(reader, &pieces.text).map(drop),
            Self::Text(pieces) => Delimited::begin(reader, &pieces.text).map(drop),
            Self::Parquet(file) => parquet::read(reader, file.try_clone()?, None),
            Self::ParquetInMemory(bytes) => parquet::read(reader, bytes.clone(), None),
            Self::Workbook(bytes) => excel::read(reader, bytes),
        }
    }

    /// Reads the rows, and calls `drain` after each batch of them.
    pub fn read(self, name: &str, reader: &mut Reader, drain: Drain) -> Result<()> {
        reader.places.files.push((name.to_owned(), 0, "line"));
        let mut drain = |reader: &mut Reader| {
            drain(reader)?;
            reader.places.lines.clear();
            Ok(())
        };
        match self {
            Self::Text(mut pieces) if arff::is_arff(&pieces.text) => {
                let mut table = arff::begin(reader, &pieces.text)?;
                pieces.all_but_last(reader, &mut drain, |reader, text| {
                    let whole_lines = text.rfind('\n').map_or(0, |end| end + 1);
                    table.add(reader, &text[..whole_lines]).map(|()| whole_lines)
                })?;
                table.add(reader, &pieces.text)?;
            }
            Self::Text(mut pieces) => {
                let mut table = Delimited::begin(reader, &pieces.text)?;
                pieces.all_but_last(reader, &mut drain, |reader, text| table.add(reader, text, false))?;
                table.finish(reader, &pieces.text)?;
            }
            Self::Parquet(file) => parquet::read(reader, file, Some(&mut drain))?,
            Self::ParquetInMemory(bytes) => parquet::read(reader, bytes, Some(&mut drain))?,
            Self::Workbook(bytes) => excel::read(reader, &bytes)?,
        }
        drain(reader)
    }
}

/// A text that is decoded as it is needed.
pub struct Pieces {
    bytes: Box<dyn Read>,
    decoder: Decoder,
    buffer: Vec<u8>,
    /// Decoded, and not yet parsed.
    text: String,
    /// Line ends decoded so far.
    lines: usize,
    is_last: bool,
}

impl Pieces {
    fn first(bytes: Box<dyn Read>, decoder: Decoder) -> Result<Self> {
        let mut pieces = Self { bytes, decoder, buffer: Vec::new(), text: String::new(), lines: 0, is_last: false };
        pieces.grow()?;
        while arff::is_arff(&pieces.text) && !arff::has_header(&pieces.text) && pieces.can_grow() {
            pieces.grow()?;
        }
        Ok(pieces)
    }

    fn can_grow(&self) -> bool {
        !self.is_last && self.text.len() < LONGEST_PIECE
    }

    fn grow(&mut self) -> Result<()> {
        let mut ends = 0;
        while ends < LINES_IN_A_PIECE && self.can_grow() {
            self.buffer.clear();
            self.is_last = self.bytes.by_ref().take(PIECE as u64).read_to_end(&mut self.buffer)? < PIECE;
            let start = self.text.len();
            self.text.reserve(self.decoder.max_utf8_buffer_length(self.buffer.len()).unwrap_or_default());
            let (_, _, is_malformed) = self.decoder.decode_to_string(&self.buffer, &mut self.text, self.is_last);
            let new = &self.text[start..];
            super::check_text(new, self.decoder.encoding(), is_malformed, self.lines)?;
            let lines = memchr::memchr_iter(b'\n', new.as_bytes()).count();
            self.lines += lines;
            ends += if lines > 0 { lines } else { memchr::memchr_iter(b'\r', new.as_bytes()).count() };
        }
        Ok(())
    }

    /// `add` says how many bytes of a piece it used. The last piece is left in `text`.
    fn all_but_last(
        &mut self,
        reader: &mut Reader,
        drain: Drain,
        mut add: impl FnMut(&mut Reader, &str) -> Result<usize>,
    ) -> Result<()> {
        while !self.is_last {
            let used = add(reader, &self.text)?;
            drain(reader)?;
            self.text.drain(..used);
            if !self.can_grow() {
                let line = self.lines + 1 - self.text.matches('\n').count();
                anyhow::bail!("the row at line {line} does not end within 64 MiB: look for a quote that is not closed");
            }
            self.grow()?;
        }
        Ok(())
    }
}
