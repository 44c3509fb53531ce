//! The Parquet files that go to the program and come back.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use foldwise_api::{Frame, MISSING, Probabilities, Values};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::{Value as Json, json};

/// Stands for a level that the training rows do not have.
const UNSEEN_LEVEL: &str = "(unseen)";
/// Single precision, summed over many classes.
const SUM_TOLERANCE: f64 = 1e-3;

/// An indicator is named `feature=level`. A name that is taken gets underscores until it is not.
fn names(frame: &Frame) -> Vec<String> {
    let mut taken: HashSet<String> = frame.features.iter().map(|feature| feature.name.clone()).collect();
    let mut names = Vec::new();
    for feature in &frame.features {
        let Values::Encoded(indicators) = &feature.values else {
            names.push(feature.name.clone());
            continue;
        };
        for mut name in indicators.iter().map(|indicator| format!("{}={}", feature.name, indicator.level)) {
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            names.push(name);
        }
    }
    names
}

/// An entry for each column that [`write_rows`] writes.
pub fn describe(frame: &Frame) -> Vec<Json> {
    let mut columns = Vec::new();
    for feature in &frame.features {
        let column = |kind: &str| json!({"name": null, "feature": feature.name, "type": kind});
        match &feature.values {
            Values::Numeric(_) => columns.push(column("numeric")),
            Values::Encoded(indicators) => columns.extend(indicators.iter().map(|_| column("indicator"))),
            Values::Categorical { levels, .. } => {
                columns.push(column("categorical"));
                columns.last_mut().into_iter().for_each(|column| column["levels"] = json!(levels));
            }
        }
    }
    columns.iter_mut().zip(names(frame)).for_each(|(column, name)| column["name"] = name.into());
    columns
}

pub fn write_rows(path: &Path, frame: &Frame) -> Result<()> {
    let numbers = |values: &[f64]| -> ArrayRef {
        let nulls = values.iter().any(|it| it.is_nan()).then(|| values.iter().map(|it| !it.is_nan()).collect());
        Arc::new(Float64Array::new(values.to_vec().into(), nulls))
    };
    let mut arrays = Vec::new();
    for feature in &frame.features {
        match &feature.values {
            Values::Numeric(values) => arrays.push(numbers(values)),
            Values::Encoded(indicators) => arrays.extend(indicators.iter().map(|it| numbers(&it.values))),
            Values::Categorical { levels, codes } => {
                let level =
                    |&code: &u32| (code != MISSING).then(|| levels.get(code as usize).map_or(UNSEEN_LEVEL, |it| it));
                arrays.push(Arc::new(codes.iter().map(level).collect::<StringArray>()));
            }
        }
    }
    write(path, names(frame), arrays)
}

pub fn write_labels(path: &Path, labels: &[u32]) -> Result<()> {
    write(path, vec!["label".into()], vec![Arc::new(Int64Array::from_iter_values(labels.iter().map(|&it| it.into())))])
}

/// Plainly, since the file is read once.
fn write(path: &Path, names: Vec<String>, arrays: Vec<ArrayRef>) -> Result<()> {
    let batch = RecordBatch::try_from_iter_with_nullable(names.iter().zip(arrays).map(|(name, it)| (name, it, true)))?;
    let plain =
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).set_dictionary_enabled(false);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(plain.build()))?;
    writer.write(&batch)?;
    std::fs::write(path, writer.into_inner()?).with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_probabilities(path: &Path, classes: &[String], rows: usize) -> Result<Probabilities> {
    let file = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?).context("it is not a Parquet file")?;
    let found = file.metadata().file_metadata().num_rows();
    ensure!(found == rows as i64, "it has {found} rows, and rows.parquet has {rows}");
    let wanted: Vec<String> = classes.iter().map(|class| format!("p_{class}")).collect();
    let names: Vec<String> = file.schema().fields().iter().map(|field| field.name().clone()).collect();
    let advice = || format!("write a column for each class: {}", wanted.join(", "));
    if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
        anyhow::bail!("it has no column `{name}`: {}", advice());
    } else if let Some(name) = names.iter().find(|name| name.starts_with("p_") && !wanted.contains(name)) {
        anyhow::bail!("`{}` is no class: {}", name.escape_debug(), advice());
    }

    let mut values = Vec::with_capacity(rows * classes.len());
    for batch in file.with_batch_size(1 << 16).build()? {
        let batch = batch?;
        let column = |name: &String| {
            let array = batch.column_by_name(name).filter(|array| array.data_type().is_numeric());
            let array =
                arrow_cast::cast(array.with_context(|| format!("`{name}` is not numeric"))?, &DataType::Float64)?;
            Ok(array.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect())
        };
        let columns = wanted.iter().map(column).collect::<Result<Vec<Vec<f64>>>>()?;
        values.extend((0..batch.num_rows()).flat_map(|row| columns.iter().map(move |column| column[row])));
    }
    ensure!(values.len() == rows * classes.len(), "it has other rows than its footer says");
    for (number, row) in values.chunks_exact_mut(classes.len()).enumerate() {
        for (name, value) in wanted.iter().zip(&*row) {
            ensure!(!value.is_nan(), "`{name}` is null or NaN in row {number}");
            let is_probability = (0.0..=1.0 + SUM_TOLERANCE).contains(value);
            ensure!(is_probability, "`{name}` is outside 0 to 1 in row {number}: give probabilities, not scores");
        }
        let sum: f64 = row.iter().sum();
        ensure!((sum - 1.0).abs() <= SUM_TOLERANCE, "the probabilities of row {number} add up to {sum:.4}, not 1");
        row.iter_mut().for_each(|value| *value /= sum);
    }
    Ok(Probabilities::new(classes.len(), values))
}
