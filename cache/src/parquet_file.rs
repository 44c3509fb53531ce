//! Tables as plain Parquet files, which pandas and DuckDB open.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray, RecordBatch, StringArray, new_empty_array};
use arrow_schema::DataType;
use foldwise_table::{Column, NULL_INDEX, Table, Text};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

pub fn encode(table: &Table) -> Result<Vec<u8>> {
    let arrays = table.columns().iter().map(|(name, column)| (name, to_array(column), true));
    let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false);
    for (name, _) in table.columns().iter().filter(|(_, column)| matches!(column, Column::Text(_))) {
        properties = properties.set_column_dictionary_enabled(name.as_str().into(), true);
    }
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub fn decode(bytes: Vec<u8>) -> Result<Table> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes))?;
    let schema = builder.schema().clone();
    let empty = schema.fields().iter().map(|field| to_column(&new_empty_array(field.data_type())));
    let mut columns = empty.collect::<Result<Vec<_>>>()?;
    for batch in builder.with_batch_size(1 << 16).build()? {
        for (column, array) in columns.iter_mut().zip(batch?.columns()) {
            column.append(&to_column(array)?)?;
        }
    }
    Ok(schema
        .fields()
        .iter()
        .zip(columns)
        .fold(Table::new(), |table, (field, column)| table.with(field.name(), column)))
}

fn to_array(column: &Column) -> ArrayRef {
    fn nullable<T: ArrowPrimitiveType>(values: &[T::Native], is_null: impl Fn(T::Native) -> bool) -> ArrayRef {
        let nulls = values.iter().any(|&it| is_null(it)).then(|| values.iter().map(|&it| !is_null(it)).collect());
        Arc::new(PrimitiveArray::<T>::new(values.to_vec().into(), nulls))
    }
    match column {
        Column::Bool(values) => Arc::new(BooleanArray::from(values.clone())),
        Column::Index(values) => nullable::<UInt32Type>(values, |value| value == NULL_INDEX),
        Column::Float32(values) => nullable::<Float32Type>(values, f32::is_nan),
        Column::Float(values) => nullable::<Float64Type>(values, f64::is_nan),
        Column::Text(text) => Arc::new(text.iter().collect::<StringArray>()),
    }
}

fn to_column(array: &ArrayRef) -> Result<Column> {
    fn filled<T: ArrowPrimitiveType>(array: &ArrayRef, null: T::Native) -> Vec<T::Native> {
        let array = array.as_primitive::<T>();
        match array.null_count() {
            0 => array.values().to_vec(),
            _ => array.iter().map(|value| value.unwrap_or(null)).collect(),
        }
    }
    Ok(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().collect::<Vec<_>>().into(),
        DataType::UInt32 => filled::<UInt32Type>(array, NULL_INDEX).into(),
        DataType::Float32 => filled::<Float32Type>(array, f32::NAN).into(),
        DataType::Float64 => filled::<Float64Type>(array, f64::NAN).into(),
        DataType::Utf8 => Text::from_options(array.as_string::<i32>()).into(),
        other => bail!("a stored table has a column of type {other}"),
    })
}
