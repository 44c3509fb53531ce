//! Parquet files.

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, make_array};
use arrow_cast::cast;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Cells, Reader};

pub fn read(reader: &mut Reader, bytes: Bytes) -> Result<()> {
    let file = ParquetRecordBatchReaderBuilder::try_new(bytes).context("it is a damaged Parquet file")?;
    let fields = file.schema().fields().clone();
    // The index that pandas writes has no name of the user's.
    let name = |name: &str| if name.starts_with("__index_level_") { String::new() } else { name.trim().to_owned() };
    reader.begin(&Vec::from_iter(fields.iter().map(|field| name(field.name()))), "row")?;
    if reader.names_only {
        return Ok(());
    }
    let mut line = 0;
    for batch in file.with_batch_size(1 << 14).build()? {
        let batch = batch.context("its data cannot be decoded; the compressions read are snappy and zstd")?;
        for (column, array) in reader.columns.iter_mut().zip(batch.columns()) {
            add(column, array).with_context(|| format!("column `{}` cannot be read", column.name))?;
        }
        for _ in 0..batch.num_rows() {
            line += 1;
            reader.end_row(line);
        }
    }
    Ok(())
}

fn add(column: &mut Cells, array: &dyn Array) -> Result<()> {
    match array.data_type() {
        kind if kind.is_floating() || (kind.is_numeric() && !column.is_verbatim) => {
            let numbers = cast(array, &DataType::Float64)?;
            numbers.as_primitive::<Float64Type>().iter().for_each(|it| column.push_number(it.unwrap_or(f64::NAN)));
        }
        DataType::Dictionary(_, values) => {
            column.is_nominal = true;
            column.is_verbatim |= column.values.is_empty();
            add(column, &cast(array, values)?)?;
        }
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
