//! Parquet files.

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{Array, make_array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::ChunkReader;

use super::{Cells, Drain, Reader};
use crate::limits::Unpacked;

/// With `drain`, the rows are handed on a few thousand at a time.
pub fn read(reader: &mut Reader, bytes: impl ChunkReader + 'static, mut drain: Option<Drain>) -> Result<()> {
    let file = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new()).context("it is a damaged Parquet file")?;
    let fields = file.schema().fields().clone();
    // The index that pandas writes has no name of the user's.
    let name = |name: &str| if name.starts_with("__index_level_") { String::new() } else { name.trim().to_owned() };
    reader.begin(&Vec::from_iter(fields.iter().map(|field| name(field.name()))), "row")?;
    if reader.names_only {
        return Ok(());
    }
    let groups = file.metadata().row_groups();
    let total = |of: fn(&RowGroupMetaData) -> i64| groups.iter().map(|it| of(it) as u64).fold(0, u64::saturating_add);
    let rows = total(RowGroupMetaData::num_rows);
    if drain.is_none() {
        reader.expect_rows(rows as usize)?;
        // The cells have their own limit, and text may be long.
        let beyond_cells = total(RowGroupMetaData::total_byte_size).saturating_sub(16 * rows * fields.len() as u64);
        Unpacked::of(bytes.len()).check(beyond_cells, "leave out its long texts")?;
    }
    for (column, field) in reader.columns.iter_mut().zip(&fields) {
        if matches!(field.data_type(), DataType::Dictionary(..)) {
            column.mark_nominal();
        }
    }
    // Text is mostly stored as codes, and is much quicker to read as such.
    let coded = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            Field::clone(field).with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
        }
        _ => Field::clone(field),
    };
    let options = ArrowReaderOptions::new().with_schema(Schema::new(Vec::from_iter(fields.iter().map(coded))).into());
    let file = ArrowReaderMetadata::try_new(file.metadata().clone(), options)?;
    // Few enough that each batch reuses the memory of the last.
    let (batch_rows, mut line) = (((1 << 19) / fields.len().max(1)).clamp(256, 1 << 12), 0);
    for batch in ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, file).with_batch_size(batch_rows).build()? {
        let batch =
            batch.context("its data cannot be decoded; the compressions read are snappy, gzip, LZ4 and zstd")?;
        ensure!(
            (line + batch.num_rows()) as u64 <= rows,
            "it is a damaged Parquet file: it has more rows than it says"
        );
        for (column, array) in reader.columns.iter_mut().zip(batch.columns()) {
            add(column, array).with_context(|| format!("column `{}` cannot be read", column.name))?;
        }
        for _ in 0..batch.num_rows() {
            line += 1;
            reader.end_row(line);
        }
        drain.iter_mut().try_for_each(|drain| drain(reader))?;
    }
    Ok(())
}

fn add(column: &mut Cells, array: &dyn Array) -> Result<()> {
    match array.data_type() {
        kind if kind.is_floating() || (kind.is_numeric() && !column.is_verbatim) => {
            let numbers = cast(array, &DataType::Float64)?;
            let numbers = numbers.as_primitive::<Float64Type>();
            match numbers.null_count() {
                0 => column.push_numbers(numbers.values()),
                _ => column.push_numbers(&Vec::from_iter(numbers.iter().map(|it| it.unwrap_or(f64::NAN)))),
            }
        }
        DataType::Dictionary(codes, texts) if **codes == DataType::Int32 && **texts == DataType::Utf8 => {
            let coded = array.as_dictionary::<Int32Type>();
            let texts = coded.values().as_string::<i32>();
            column.push_coded(coded.keys_iter(), |code| texts.value(code));
        }
        DataType::Dictionary(_, values) => add(column, &cast(array, values)?)?,
        // The values are in UTC whatever the zone, whose name would need a database of zones.
        DataType::Timestamp(unit, Some(_)) => {
            let naive = array.to_data().into_builder().data_type(DataType::Timestamp(*unit, None));
            add(column, &make_array(naive.build()?))?;
        }
        // Lists and the like are no cells. The column is left empty, and so is ignored with a note.
        kind if kind.is_nested() => column.pad_to(column.values.len() + array.len()),
        _ => {
            let texts = cast(array, &DataType::Utf8)?;
            texts.as_string::<i32>().iter().for_each(|text| column.push(text.unwrap_or_default().as_bytes()));
        }
    }
    Ok(())
}
