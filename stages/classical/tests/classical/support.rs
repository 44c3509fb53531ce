//! Fitting a kind by name.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Artifact, Device, Feature, FitData, Frame, Predictor, Rows, Stage, Task};
use rand::RngExt;
use serde_json::Value;

pub fn frame(columns: impl IntoIterator<Item = Vec<f64>>) -> Frame {
    let feature = |(place, values)| Feature::numeric(format!("x{place}"), values);
    Frame { features: columns.into_iter().enumerate().map(feature).collect() }
}

/// Training rows whose classes are named `0`, `1` and so on.
pub fn training(frame: Frame, labels: Vec<u32>) -> FitData {
    let classes = (0..=*labels.iter().max().unwrap()).map(|class| class.to_string()).collect();
    FitData::new(classes, Rows { frame, labels: Arc::new(labels) }, None)
}

/// Columns that say nothing of the class. The first spans 0 to 1, the second 0 to 2, and so on up to 50.
pub fn noise(rows: usize, columns: usize, classes: u32) -> FitData {
    let mut random = Task::seeded(7).random("table");
    let mut column = |place: usize| (0..rows).map(|_| random.random::<f64>() * (1 + place % 50) as f64).collect();
    let columns: Vec<Vec<f64>> = (0..columns).map(&mut column).collect();
    training(frame(columns), (0..rows as u32).map(|row| row % classes).collect())
}

pub fn fit(kind: &str, settings: &Value, data: &FitData) -> Result<(Artifact, Arc<dyn Predictor>)> {
    let kind = foldwise_classical::KINDS.iter().find(|known| known.name == kind).unwrap();
    let (Stage::Model(learner), _) = (kind.build)(settings)? else { panic!("{} is no model", kind.name) };
    let artifact = learner.fit(data, &Task::seeded(1))?;
    let predictor = learner.restore(&artifact, Device::Cpu)?;
    Ok((artifact, predictor))
}

pub fn largest_difference(left: &[f64], right: &[f64]) -> f64 {
    assert_eq!(left.len(), right.len());
    left.iter().zip(right).map(|(left, right)| (left - right).abs()).max_by(f64::total_cmp).unwrap()
}
