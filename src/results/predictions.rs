//! A model's answers for one fold's test rows, as a table.

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Probabilities, Table, Text};

pub fn store(
    classes: &[String],
    source_rows: Vec<u32>,
    labels: &[u32],
    probabilities: &Probabilities,
) -> Result<Artifact> {
    let is_distribution = |row: &[f64]| row.iter().all(|&p| p >= 0.0) && (row.iter().sum::<f64>() - 1.0).abs() < 1e-4;
    let has_shape =
        probabilities.classes == classes.len() && probabilities.values.len() == labels.len() * classes.len();
    ensure!(
        has_shape && probabilities.rows().all(is_distribution),
        "the model's answers are not probabilities: look for extreme values among the test rows, or scale the features"
    );
    let table = Table::new()
        .with("row", source_rows)
        .with("label", Text::from_codes(classes, labels.iter().copied()))
        .with("predicted", Text::from_codes(classes, probabilities.predicted()));
    let with_class = |table: Table, (class, name)| table.with(format!("p_{name}"), probabilities.of_class(class));
    Ok(Artifact::new().with("predictions", classes.iter().enumerate().fold(table, with_class)))
}

pub fn restore(artifact: &Artifact, classes: &[String]) -> Result<Probabilities> {
    let table = artifact.table("predictions")?;
    let columns = classes.iter().map(|name| table.floats(&format!("p_{name}"))).collect::<Result<Vec<_>>>()?;
    let values = (0..table.rows()).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
    Ok(Probabilities { classes: classes.len(), values })
}
