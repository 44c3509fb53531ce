//! Artifacts that have been damaged, and rows that do not fit the model.

use foldwise_api::{Artifact, Column, Device, NULL_INDEX, Stage, Table, Task};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::{each_kind, mixed};
use crate::support::fit;

fn damaged(artifact: &Artifact, seed: u64) -> Artifact {
    let (mut random, mut artifact) = (Task::seeded(seed).random("damage"), artifact.clone());
    let table = random.random_range(0..artifact.tables.len());
    let table = &mut artifact.tables[table].1;
    if table.rows() == 0 {
        return artifact;
    }
    let row = random.random_range(0..table.rows());
    if random.random_bool(0.3) {
        let rows = if random.random_bool(0.5) { Vec::from_iter(0..row) } else { vec![row; table.rows() + 1] };
        *table = table.take(&rows);
        return artifact;
    }
    let float = *[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, -1.0, 0.0].choose(&mut random).unwrap();
    let mut columns = table.clone().into_columns();
    let column = random.random_range(0..columns.len());
    match &mut columns[column].1 {
        Column::Index(values) => {
            values[row] = *[0, 1, 5, 1 << 31, NULL_INDEX - 1, NULL_INDEX].choose(&mut random).unwrap()
        }
        Column::Float(values) => values[row] = float,
        Column::Float32(values) => values[row] = float as f32,
        other => *other = Column::Bool(vec![true; other.len()]),
    }
    *table = Table::new().with_all(columns);
    artifact
}

#[test]
fn a_damaged_artifact_is_refused_or_harmless() {
    for (kind, data) in each_kind(60, 3) {
        let (artifact, _) = fit(kind, &json!({"trees": 2}), &data).unwrap();
        let build = foldwise_classical::KINDS.iter().find(|known| known.name == kind).unwrap().build;
        let Ok((Stage::Model(learner), _)) = build(&json!({})) else { panic!("{kind} is no model") };
        let mut refused = 0;
        for seed in 0..400 {
            let Ok(model) = learner.restore(&damaged(&artifact, seed), Device::Cpu) else {
                refused += 1;
                continue;
            };
            let explained = model.shapley_values(&data.train.frame).unwrap();
            if let Ok(probabilities) = model.predict(&data.train.frame) {
                assert!(explained.is_ok() && probabilities.values.iter().all(|value| value.is_finite()), "{kind}");
            }
        }
        assert!(refused > 100, "{kind} refused only {refused}");
    }
}

#[test]
fn rows_with_other_columns_are_refused() {
    let (_, model) = fit("xgboost", &json!({"trees": 2}), &mixed(60, 2, true, 1)).unwrap();
    let mut shorter = mixed(5, 2, true, 1).train.frame;
    shorter.features.pop();
    for frame in [shorter, mixed(5, 2, false, 1).train.frame] {
        assert!(model.predict(&frame).unwrap_err().to_string().contains("columns that the model was fitted on"));
    }
}

#[test]
fn the_same_seed_gives_the_same_artifact() {
    for (kind, data) in each_kind(200, 2) {
        let digest = || fit(kind, &json!({"trees": 5, "max_features": 0.5}), &data).unwrap().0.digest();
        assert_eq!(digest(), digest(), "{kind}");
    }
}
