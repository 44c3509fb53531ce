//! Excel and OpenDocument workbooks.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, bail};
use calamine::{Cell, Data, DataRef, Range, Reader as _, SheetType, SheetVisible, Sheets};

use super::Reader;
use super::records::{Records, Top};
use crate::limits::Unpacked;
use crate::load::Load;
use crate::words;

const ADVICE: &str = "delete stray cells far from the table, or save it as CSV";

pub fn read(reader: &mut Reader, bytes: &[u8]) -> Result<()> {
    check_archive(bytes)?;
    let (sheet, top) = choose_sheet(bytes, reader.settings, &mut reader.notes)?;
    let mut records = Records::begin(reader, &top, "row")?;
    for (line, row) in rows(&sheet).take(if reader.names_only { 0 } else { usize::MAX }) {
        let texts: Vec<String> = row.iter().map(text).collect();
        if records.admits(line, row.len(), |place| texts[place].as_bytes())? {
            for ((column, cell), text) in reader.columns.iter_mut().zip(row).zip(&texts) {
                match cell {
                    Data::Float(number) => column.push_numbers(&[*number]),
                    _ => column.push(text.as_bytes()),
                }
            }
            reader.end_row(line);
        }
    }
    records.end(reader);
    Ok(())
}

/// Unpacks each part into nothing, since the size that it declares binds no one.
fn check_archive(bytes: &[u8]) -> Result<()> {
    let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bytes)) else { return Ok(()) };
    let (limit, mut total) = (Unpacked::of(bytes.len() as u64), 0_u64);
    for place in 0..archive.len() {
        let Ok(part) = archive.by_index(place) else { continue };
        limit.check(total.saturating_add(part.size()), ADVICE)?;
        total += io::copy(&mut part.take(limit.most + 1), &mut io::sink()).context("it is a damaged workbook")?;
        limit.check(total, ADVICE)?;
    }
    Ok(())
}

/// A sheet as a grid, whose bytes are added to `total`. One far cell makes a vast grid, and many cells may share a long
/// text, so where the format allows it the cells are counted first.
fn grid(book: &mut Sheets<Cursor<&[u8]>>, name: &str, limit: Unpacked, total: &mut u64) -> Result<Range<Data>> {
    let Sheets::Xlsx(book) = book else { return Ok(book.worksheet_range(name)?) };
    let (mut reader, mut cells) = (book.worksheet_cells_reader(name)?, Vec::new());
    let (mut first, mut last) = ((u32::MAX, u32::MAX), (0, 0));
    let bytes = |cells: u64| cells.saturating_mul(size_of::<Data>() as u64);
    while let Some(cell) = reader.next_cell()? {
        match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::SharedString(text) => *total += text.len() as u64,
            _ => {}
        }
        limit.check(*total + bytes(cells.len() as u64), ADVICE)?;
        let (row, column) = cell.get_position();
        (first, last) = ((first.0.min(row), first.1.min(column)), (last.0.max(row), last.1.max(column)));
        cells.push(Cell::new((row, column), Data::from(cell.get_value().clone())));
    }
    let span = |first: u32, last: u32| (u64::from(last) + 1).saturating_sub(first.into());
    *total = total.saturating_add(bytes(span(first.0, last.0).saturating_mul(span(first.1, last.1))));
    limit.check(*total, ADVICE)?;
    Ok(Range::from_sparse(cells)?)
}

/// The sheet that the settings name, or else the only visible one that looks like their table.
fn choose_sheet(bytes: &[u8], settings: &Load, notes: &mut Vec<String>) -> Result<(Range<Data>, Top)> {
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).context(
        "it is no workbook that can be opened: it is damaged, has a password, or is another kind of archive",
    )?;
    let all = book.sheets_metadata().to_vec();
    let (mut tables, mut total) = (Vec::new(), 0);
    for sheet in all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if settings.sheet.as_ref().map_or(sheet.visible == SheetVisible::Visible, |name| *name == sheet.name) {
            let cells = grid(&mut book, &sheet.name, Unpacked::of(bytes.len() as u64), &mut total);
            let cells = cells.with_context(|| format!("sheet `{}`", sheet.name))?;
            let top = Top::of(rows(&cells).map(|(line, row)| (line, row.iter().map(text).collect())), settings);
            tables.push((&sheet.name, cells, top));
        }
    }
    let rank = |top: &Top| (top.begins_with_header(settings), top.fits(settings), top.width().min(2));
    let best = tables.iter().map(|table| rank(&table.2)).max();
    tables.retain(|table| Some(rank(&table.2)) == best);
    if tables.len() > 1 {
        bail!("{} could each be the table: name one with `sheet`", words::names(tables.iter().map(|table| table.0)));
    }
    let names = words::names(all.iter().map(|sheet| &sheet.name));
    let (name, cells, top) = tables.pop().with_context(|| format!("set `sheet` to one of its sheets: {names}"))?;
    if all.len() > 1 && settings.sheet.is_none() {
        notes.push(format!("the table is taken from sheet `{name}`: `sheet` names another"));
    }
    Ok((cells, top))
}

/// Each row with its number in the sheet.
fn rows(sheet: &Range<Data>) -> impl Iterator<Item = (usize, &[Data])> {
    (sheet.start().map_or(1, |(row, _)| row as usize + 1)..).zip(sheet.rows())
}

fn text(cell: &Data) -> String {
    match cell {
        Data::DateTime(moment) if moment.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        // As Excel shows them, and writes them in a CSV file.
        Data::Bool(value) => if *value { "TRUE" } else { "FALSE" }.to_owned(),
        _ => cell.to_string(),
    }
}
