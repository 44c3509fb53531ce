//! Tables as plain Parquet files, which pandas and DuckDB open.
//!
//! Fresh memory costs more than encoding does, so both directions work on pieces that are small enough to be reused.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, BooleanArray, DictionaryArray, PrimitiveArray, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use foldwise_table::{Column, NULL_INDEX, Table, Text};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::{ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;

/// A power of two, as a batch is, so that no batch spans two groups' dictionaries.
const GROUP_ROWS: usize = 1 << 17;
const BATCH_CELLS: usize = 1 << 17;
/// A page takes over 16 bytes, which bounds the cells that a file of ours has for each byte.
const PAGE_ROWS: usize = 20_000;

pub fn encode(table: &Table) -> Result<Vec<u8>> {
    write(table, Vec::new())
}

pub fn decode(bytes: Vec<u8>) -> Result<Table> {
    read(bytes::Bytes::from(bytes))
}

pub(crate) fn write<W: Write + Send>(table: &Table, to: W) -> Result<W> {
    let field = |(name, column): &(String, Column)| Field::new(name, type_of(column), true);
    let schema = Arc::new(Schema::new(Vec::from_iter(table.columns().iter().map(field))));
    let options = ArrowWriterOptions::new().with_properties(properties(table)).with_skip_arrow_metadata(true);
    let writer = ArrowWriter::try_new_with_options(to, schema.clone(), options)?;
    let (mut file, writers) = writer.into_serialized_writer()?;
    for (number, start) in (0..table.rows()).step_by(GROUP_ROWS).enumerate() {
        let (mut group, rows) = (file.next_row_group()?, start..table.rows().min(start + GROUP_ROWS));
        let columns = schema.fields().iter().zip(table.columns());
        for (mut writer, (field, (_, column))) in writers.create_column_writers(number)?.into_iter().zip(columns) {
            compute_leaves(field, &to_array(column, rows.clone())?)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            writer.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
    }
    Ok(file.into_inner()?)
}

/// Measurements hardly compress, and are read without a copy if they are left as they are.
fn properties(table: &Table) -> WriterProperties {
    const SAMPLE: usize = 64;
    let repeats = |values: &[f64]| {
        let sample = values.iter().step_by(values.len() / SAMPLE + 1).map(|value| value.to_bits());
        sample.clone().collect::<HashSet<_>>().len() * 10 < sample.len() * 9
    };
    let mut all = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false)
        .set_data_page_row_count_limit(PAGE_ROWS);
    for (name, column) in table.columns() {
        let path = || name.as_str().into();
        all = match column {
            Column::Text(_) => {
                all.set_column_dictionary_enabled(path(), true).set_column_compression(path(), Compression::SNAPPY)
            }
            Column::Index(_) => all.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            Column::Float(values) if repeats(values) => all.set_column_compression(path(), Compression::SNAPPY),
            _ => all,
        };
    }
    all.build()
}

pub(crate) fn read(bytes: impl ChunkReader + 'static) -> Result<Table> {
    let file = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())?;
    let fields = file.schema().fields().clone();
    let coded = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Field::clone(field).with_data_type(coded_text()),
        _ => Field::clone(field),
    };
    let options = ArrowReaderOptions::new().with_schema(Schema::new(Vec::from_iter(fields.iter().map(coded))).into());
    let file = ArrowReaderMetadata::try_new(file.metadata().clone(), options)?;
    let rows = file.metadata().file_metadata().num_rows() as usize;
    let is_plausible = rows.saturating_mul(fields.len()) as u64 <= bytes.len().saturating_mul(PAGE_ROWS as u64 / 8);
    ensure!(is_plausible, "it claims more values than a table of its size can have");
    let mut columns = fields.iter().map(|field| Growing::new(field.data_type(), rows)).collect::<Result<Vec<_>>>()?;
    let batch_rows = (BATCH_CELLS / fields.len().max(1)).next_power_of_two().max(256);
    let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, file).with_batch_size(batch_rows);
    for batch in batches.with_limit(rows).build()? {
        columns.iter_mut().zip(batch?.columns()).for_each(|(column, array)| column.add(array));
    }
    Ok(Table::new().with_all(fields.iter().zip(columns).map(|(field, column)| (field.name(), column.end()))))
}

/// The columns' names and the number of cells, from the file's footer.
pub(crate) fn outline(file: &impl ChunkReader) -> Result<(Vec<String>, u64)> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
    let names: Vec<_> = metadata.file_metadata().schema_descr().columns().iter().map(|it| it.name().into()).collect();
    let rows = metadata.row_groups().iter().fold(0_u64, |rows, group| rows.saturating_add(group.num_rows() as u64));
    let cells = rows.max(metadata.file_metadata().num_rows() as u64).saturating_mul(names.len() as u64);
    Ok((names, cells))
}

fn coded_text() -> DataType {
    DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into())
}

fn type_of(column: &Column) -> DataType {
    match column {
        Column::Bool(_) => DataType::Boolean,
        Column::Index(_) => DataType::UInt32,
        Column::Float32(_) => DataType::Float32,
        Column::Float(_) => DataType::Float64,
        Column::Text(_) => coded_text(),
    }
}

fn to_array(column: &Column, rows: Range<usize>) -> Result<ArrayRef> {
    fn nullable<T: ArrowPrimitiveType>(values: &[T::Native], is_null: impl Fn(T::Native) -> bool) -> PrimitiveArray<T> {
        // No early exit, so that the scan is vectorised.
        let has_nulls = values.iter().fold(false, |any, &it| any | is_null(it));
        PrimitiveArray::new(values.to_vec().into(), has_nulls.then(|| values.iter().map(|&it| !is_null(it)).collect()))
    }
    let indices = |values| nullable::<UInt32Type>(values, |value| value == NULL_INDEX);
    Ok(match column {
        Column::Bool(values) => Arc::new(BooleanArray::from(values[rows].to_vec())),
        Column::Index(values) => Arc::new(indices(&values[rows])),
        Column::Float32(values) => Arc::new(nullable::<Float32Type>(&values[rows], f32::is_nan)),
        Column::Float(values) => Arc::new(nullable::<Float64Type>(&values[rows], f64::is_nan)),
        Column::Text(text) => {
            let distinct = Arc::new(StringArray::from_iter_values(text.distinct()));
            Arc::new(DictionaryArray::try_new(indices(&text.codes()[rows]), distinct)?)
        }
    })
}

/// A column that is read a batch at a time.
enum Growing {
    Bool(Vec<bool>),
    Index(Vec<u32>),
    Float32(Vec<f32>),
    Float(Vec<f64>),
    Text(Box<GrowingText>),
}

#[derive(Default)]
struct GrowingText {
    known: HashMap<String, u32>,
    codes: Vec<u32>,
    /// The last batch's dictionary, which the next is likely to share, and the code of each of its entries.
    dictionary: Option<ArrayRef>,
    of_entries: Vec<u32>,
}

impl Growing {
    fn new(kind: &DataType, rows: usize) -> Result<Self> {
        fn room<T>(rows: usize) -> Result<Vec<T>> {
            let mut values = Vec::new();
            Ok(values.try_reserve_exact(rows).map(|()| values)?)
        }
        Ok(match kind {
            DataType::Boolean => Self::Bool(room(rows)?),
            DataType::UInt32 => Self::Index(room(rows)?),
            DataType::Float32 => Self::Float32(room(rows)?),
            DataType::Float64 => Self::Float(room(rows)?),
            DataType::Utf8 => Self::Text(Box::new(GrowingText { codes: room(rows)?, ..GrowingText::default() })),
            other => bail!("a stored table has a column of type {other}"),
        })
    }

    fn add(&mut self, array: &ArrayRef) {
        match self {
            Self::Bool(values) => values.extend(array.as_boolean().values()),
            Self::Index(values) => add_filled::<UInt32Type>(values, array.as_primitive(), NULL_INDEX),
            Self::Float32(values) => add_filled::<Float32Type>(values, array.as_primitive(), f32::NAN),
            Self::Float(values) => add_filled::<Float64Type>(values, array.as_primitive(), f64::NAN),
            Self::Text(text) => text.add(array.as_dictionary()),
        }
    }

    fn end(self) -> Column {
        match self {
            Self::Bool(values) => values.into(),
            Self::Index(values) => values.into(),
            Self::Float32(values) => values.into(),
            Self::Float(values) => values.into(),
            Self::Text(text) => {
                let mut levels = vec![""; text.known.len()];
                text.known.iter().for_each(|(level, &code)| levels[code as usize] = level);
                Text::from_codes(&levels, text.codes).into()
            }
        }
    }
}

impl GrowingText {
    fn add(&mut self, array: &DictionaryArray<UInt32Type>) {
        if !self.dictionary.as_ref().is_some_and(|last| last.to_data().ptr_eq(&array.values().to_data())) {
            let code = |entry: Option<&str>| {
                let next = self.known.len() as u32;
                entry.map_or(NULL_INDEX, |entry| *self.known.entry(entry.to_owned()).or_insert(next))
            };
            self.of_entries = array.values().as_string::<i32>().iter().map(code).collect();
            self.dictionary = Some(array.values().clone());
        }
        let start = self.codes.len();
        add_filled(&mut self.codes, array.keys(), NULL_INDEX);
        let code = |entry: u32| self.of_entries.get(entry as usize).copied().unwrap_or(NULL_INDEX);
        self.codes[start..].iter_mut().for_each(|entry| *entry = code(*entry));
    }
}

fn add_filled<T: ArrowPrimitiveType>(values: &mut Vec<T::Native>, array: &PrimitiveArray<T>, null: T::Native) {
    let start = values.len();
    values.extend_from_slice(array.values());
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| values[start + row] = null);
    }
}
