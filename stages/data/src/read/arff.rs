//! Weka's ARFF files, dense or sparse.

use anyhow::{Context, Result, bail, ensure};

use super::Reader;
use crate::words::count;

pub fn is_arff(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, line)| after_keyword(line, "@relation").is_some())
}

/// The lines that are neither empty nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('%'))
}

fn after_keyword<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    line.split_at_checked(keyword.len()).filter(|(start, _)| start.eq_ignore_ascii_case(keyword)).map(|(_, rest)| rest)
}

pub fn read(reader: &mut Reader, text: &str) -> Result<()> {
    begin(reader, text)?.add(reader, text)
}

/// Whether a text that is only the beginning of a file has all the attributes.
pub fn has_header(text: &str) -> bool {
    lines(text).any(|(_, line)| after_keyword(line, "@data").is_some())
}

/// A text that is read a piece at a time.
pub struct Arff {
    first_levels: Vec<Option<String>>,
    header_lines: usize,
    /// The lines of the pieces so far.
    above: usize,
}

/// Reads the header from the first piece.
pub fn begin(reader: &mut Reader, text: &str) -> Result<Arff> {
    let mut lines = lines(text).skip(1);
    // Each attribute's name, with its first level if it is nominal.
    let (mut names, mut first_levels) = (Vec::new(), Vec::new());
    let header_lines = loop {
        let (number, line) = lines.next().context("it has no `@data` line")?;
        if after_keyword(line, "@data").is_some() {
            break number;
        }
        let attribute = attribute(line).with_context(|| format!("line {number} is no attribute that can be read"))?;
        names.push(attribute.0);
        first_levels.push(attribute.1);
    };
    ensure!(!names.is_empty(), "it has no attributes");
    reader.begin(&names, "line")?;
    for (column, _) in reader.columns.iter_mut().zip(&first_levels).filter(|(_, level)| level.is_some()) {
        column.mark_nominal();
    }
    Ok(Arff { first_levels, header_lines, above: 0 })
}

impl Arff {
    /// Adds the rows of a piece that ends with a line.
    pub fn add(&mut self, reader: &mut Reader, text: &str) -> Result<()> {
        let rows = lines(text).map(|(number, line)| (self.above + number, line)).filter(|it| it.0 > self.header_lines);
        let rows = Vec::from_iter(rows.take(if reader.names_only { 0 } else { usize::MAX }));
        reader.expect_rows(rows.len())?;
        for (number, line) in rows {
            let cells = row(line, &self.first_levels).with_context(|| format!("line {number}"))?;
            reader.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell.as_bytes()));
            reader.end_row(number);
        }
        self.above += memchr::memchr_iter(b'\n', text.as_bytes()).count();
        Ok(())
    }
}

fn attribute(line: &str) -> Result<(String, Option<String>)> {
    let mut rest = after_keyword(line, "@attribute").context("it does not begin with `@attribute`")?;
    let name = token(&mut rest, &[' ', '\t', '{'])?;
    if let Some(mut levels) = rest.strip_prefix('{') {
        return Ok((name, Some(token(&mut levels, &[',', '}'])?)));
    }
    let is_known = ["numeric", "real", "integer", "string", "date"].iter().any(|it| after_keyword(rest, it).is_some());
    ensure!(is_known, "its type is not numeric, nominal, string or date");
    Ok((name, None))
}

fn row(line: &str, first_levels: &[Option<String>]) -> Result<Vec<String>> {
    if let Some(mut rest) = line.strip_prefix('{') {
        let mut cells: Vec<String> = first_levels.iter().map(|level| level.as_deref().unwrap_or("0").into()).collect();
        while !rest.trim_start().starts_with('}') {
            let place: Option<usize> = token(&mut rest, &[' ', '\t'])?.parse().ok();
            let cell =
                place.and_then(|place| cells.get_mut(place)).context("it has an index that is no attribute's")?;
            *cell = token(&mut rest, &[',', '}'])?;
            rest = rest.strip_prefix(',').unwrap_or(rest);
        }
        return Ok(cells);
    }
    let mut rest = line;
    let mut cells = vec![token(&mut rest, &[',', '%'])?];
    while let Some(more) = rest.strip_prefix(',') {
        rest = more;
        cells.push(token(&mut rest, &[',', '%'])?);
    }
    ensure!(rest.is_empty() || rest.starts_with('%'), "it has text after a closing quote");
    cells.pop_if(|last| last.is_empty() && line.ends_with(','));
    let (found, expected) = (count(cells.len(), "value"), count(first_levels.len(), "attribute"));
    ensure!(cells.len() == first_levels.len(), "it has {found}, and the table has {expected}");
    Ok(cells)
}

/// Takes a quoted value, or one that runs to any of `ends`, and the space after it. A bare `?` becomes empty.
fn token(rest: &mut &str, ends: &[char]) -> Result<String> {
    let text = rest.trim_start();
    let Some(quote) = text.chars().next().filter(|it| matches!(it, '\'' | '"')) else {
        let (value, after) = text.split_at(text.find(ends).unwrap_or(text.len()));
        *rest = after.trim_start();
        return Ok(if value.trim_end() == "?" { "" } else { value.trim_end() }.to_owned());
    };
    let (mut value, mut characters) = (String::new(), text[1..].chars());
    while let Some(character) = characters.next() {
        if character == quote {
            *rest = characters.as_str().trim_start();
            return Ok(value);
        }
        value.extend(match character {
            '\\' => characters.next().map(|escaped| if matches!(escaped, 'n' | 'r' | 't') { ' ' } else { escaped }),
            _ => Some(character),
        });
    }
    bail!("it has a quote that is not closed")
}
