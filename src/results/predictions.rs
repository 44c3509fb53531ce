//! A model's answers for rows that it was not fitted on, as a table.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, HeldOut, Probabilities, Table, Text};

pub fn store(
    classes: &[String],
    source_rows: Vec<u32>,
    labels: &[u32],
    probabilities: &Probabilities,
) -> Result<Artifact> {
    check_answers(probabilities, classes.len(), labels.len())?;
    let table = Table::new()
        .with("row", source_rows)
        .with("label", Text::from_codes(classes, labels.iter().copied()))
        .with("predicted", Text::from_codes(classes, probabilities.predicted()));
    let with_class = |table: Table, (class, name)| table.with(format!("p_{name}"), probabilities.of_class(class));
    Ok(Artifact::new().with("predictions", classes.iter().enumerate().fold(table, with_class)))
}

pub fn check_answers(probabilities: &Probabilities, classes: usize, rows: usize) -> Result<()> {
    let is_distribution = |row: &[f64]| row.iter().all(|&p| p >= 0.0) && (row.iter().sum::<f64>() - 1.0).abs() < 1e-4;
    let are_classes = |decisions: &Vec<u32>| decisions.len() == rows && decisions.iter().all(|&it| it < classes as u32);
    let has_shape = classes > 0 && probabilities.classes == classes && probabilities.values.len() == rows * classes;
    ensure!(
        has_shape && probabilities.rows().all(is_distribution) && probabilities.decisions.iter().all(are_classes),
        "the model's answers are not probabilities: look for extreme values among the test rows, or scale the features"
    );
    Ok(())
}

pub fn restore(artifact: &Artifact, classes: &[String]) -> Result<Probabilities> {
    let table = artifact.table("predictions")?;
    let columns = classes.iter().map(|name| table.floats(&format!("p_{name}"))).collect::<Result<Vec<_>>>()?;
    let values = (0..table.rows()).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
    let probabilities = Probabilities::new(classes.len(), values);
    let predicted = class_codes(artifact, "predicted", classes)?;
    Ok(Probabilities { decisions: (predicted != probabilities.most_probable()).then_some(predicted), ..probabilities })
}

pub fn restore_labelled(artifact: &Artifact, classes: &[String]) -> Result<HeldOut> {
    Ok(HeldOut { labels: class_codes(artifact, "label", classes)?, probabilities: restore(artifact, classes)? })
}

fn class_codes(artifact: &Artifact, column: &str, classes: &[String]) -> Result<Vec<u32>> {
    let codes: HashMap<&str, u32> = classes.iter().map(String::as_str).zip(0..).collect();
    let names = artifact.table("predictions")?.text(column)?;
    let of_names: Vec<_> = names.distinct().iter().map(|name| codes.get(name.as_str()).copied()).collect();
    let rows = names.codes().iter().map(|&name| *of_names.get(name as usize)?);
    rows.collect::<Option<_>>().context("stored predictions name a class that the table lacks")
}
