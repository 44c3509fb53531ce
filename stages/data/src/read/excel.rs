//! Excel and OpenDocument workbooks.

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Data, Range, Reader as _, SheetType, SheetVisible};

use super::Reader;
use super::records::{Records, Top};
use crate::load::Load;
use crate::words;

pub fn read(reader: &mut Reader, bytes: &[u8]) -> Result<()> {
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

/// The sheet that the settings name, or else the only visible one that looks like their table.
fn choose_sheet(bytes: &[u8], settings: &Load, notes: &mut Vec<String>) -> Result<(Range<Data>, Top)> {
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).context(
        "it is no workbook that can be opened: it is damaged, has a password, or is another kind of archive",
    )?;
    let all = book.sheets_metadata().to_vec();
    let mut tables = Vec::new();
    for sheet in all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if settings.sheet.as_ref().map_or(sheet.visible == SheetVisible::Visible, |name| *name == sheet.name) {
            let cells = book.worksheet_range(&sheet.name).with_context(|| format!("sheet `{}`", sheet.name))?;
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
