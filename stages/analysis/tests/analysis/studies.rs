//! Studies made of given predictions, and the fixtures that say what to expect of them.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use foldwise_api::{
    Artifact, Cell, Classes, Dataset, Feature, Frame, Hasher, Kind, Probabilities, Rows, Stage, Task, TestedFold,
    TestedModel,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Written by `fixtures/scores_and_tests.py`.
pub static FIXTURE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../fixtures/scores_and_tests.json")).unwrap());

pub fn read<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

pub fn kind(name: &str) -> &'static Kind {
    foldwise_analysis::KINDS.iter().find(|kind| kind.name == name).unwrap()
}

/// Rows with one prediction per model, which every repeat reuses.
#[derive(Clone)]
pub struct Trial {
    pub labels: Vec<u32>,
    /// By repeat, each row's fold.
    pub folds: Vec<Vec<u32>>,
    pub groups: Vec<u32>,
    pub features: Vec<Feature>,
    pub models: Vec<(String, Probabilities)>,
}

impl Trial {
    pub fn from_fixture(study: &Value) -> Self {
        let model = |(name, weights): (&String, &Value)| {
            let weights: Vec<Vec<f64>> = read(weights);
            let values = weights.iter().flat_map(|row| row.iter().map(|weight| weight / row.iter().sum::<f64>()));
            (name.clone(), Probabilities::new(weights[0].len(), values.collect()))
        };
        let labels: Vec<u32> = read(&study["labels"]);
        Self {
            groups: (0..labels.len() as u32).collect(),
            labels,
            folds: vec![read(&study["folds"])],
            features: vec![Feature::categorical("sex", vec!["F".into(), "M".into()], read(&study["sex"]))],
            models: study["weights"].as_object().unwrap().iter().map(model).collect(),
        }
    }

    /// The fixture with two classes. Its models are `coarse`, `sharp` and `weak`.
    pub fn usual() -> Self {
        Self::from_fixture(&FIXTURE["studies"][0])
    }

    /// Each model gives the probability of class 1. Rows are dealt to the folds in turn.
    pub fn binary(labels: &[u32], folds: u32, models: &[(&str, Vec<f64>)]) -> Self {
        let rows = 0..labels.len() as u32;
        Self {
            labels: labels.to_vec(),
            folds: vec![rows.clone().map(|row| row % folds).collect()],
            groups: rows.clone().collect(),
            features: vec![Feature::numeric("age", rows.map(f64::from).collect())],
            models: models.iter().map(|(name, positive)| (name.to_string(), of_two_classes(positive))).collect(),
        }
    }

    pub fn tested(&self) -> Vec<TestedModel> {
        let classes = self.models[0].1.classes;
        let names = (0..classes).map(|class| class.to_string()).collect();
        let data = Arc::new(Dataset {
            rows: Rows { frame: Frame { features: self.features.clone() }, labels: Arc::new(self.labels.clone()) },
            classes: Classes { names, positive: (classes == 2).then_some(1) },
            source_rows: (0..self.labels.len() as u32).collect(),
            groups: Default::default(),
        });
        let model = |(name, probabilities): &(String, Probabilities)| {
            let mut folds = Vec::new();
            for (repeat, fold_of) in (0..).zip(&self.folds) {
                for fold in 0..=*fold_of.iter().max().unwrap() {
                    let rows: Vec<u32> = (0..).zip(fold_of).filter(|it| *it.1 == fold).map(|it| it.0).collect();
                    let values =
                        rows.iter().flat_map(|&row| &probabilities.values[row as usize * classes..][..classes]);
                    folds.push(TestedFold {
                        repeat,
                        fold,
                        labels: rows.iter().map(|&row| self.labels[row as usize]).collect(),
                        probabilities: Probabilities::new(classes, values.copied().collect()),
                        fit_rows: self.labels.len() - rows.len(),
                        identity: Hasher::new("fold").text(&format!("{rows:?}")).finish(),
                        rows,
                    });
                }
            }
            TestedModel { name: name.clone(), data: data.clone(), folds, groups: Arc::new(self.groups.clone()) }
        };
        self.models.iter().map(model).collect()
    }

    pub fn run(&self, kind: &str, settings: Value) -> Artifact {
        summarise(kind, settings, self.tested()).unwrap()
    }
}

pub fn of_two_classes(positive: &[f64]) -> Probabilities {
    Probabilities::new(2, positive.iter().flat_map(|&it| [1.0 - it, it]).collect())
}

pub fn summarise(name: &str, settings: Value, models: Vec<TestedModel>) -> Result<Artifact> {
    let (Stage::Summary(stage), _) = (kind(name).build)(&settings)? else { panic!("{name} gathers no folds") };
    stage.summarise(&models, &Task::default())
}

/// The rows of a table that have these cells. Numbers match to 1e-6, and those below 1 to that share of themselves.
pub fn select(artifact: &Artifact, table: &str, cells: &Value) -> Vec<Value> {
    let table = artifact.table(table).unwrap();
    let value = |cell| match cell {
        Cell::Null => Value::Null,
        Cell::Bool(value) => json!(value),
        Cell::Index(value) => json!(value),
        Cell::Float(value) => json!(value),
        Cell::Text(value) => json!(value),
    };
    let matches = |&row: &usize| {
        cells.as_object().unwrap().iter().all(|(name, wanted)| {
            let found = value(table.column(name).unwrap().cell(row));
            found.as_f64().zip(wanted.as_f64()).map_or(found == *wanted, |(found, wanted)| is_close(found, wanted))
        })
    };
    let object = |row| table.columns().iter().map(|(name, column)| (name.clone(), value(column.cell(row)))).collect();
    (0..table.rows()).filter(matches).map(|row| Value::Object(object(row))).collect()
}

pub fn is_close(found: f64, wanted: f64) -> bool {
    (found - wanted).abs() <= 1e-6 * wanted.abs().min(1.0) + 1e-12
}

/// The only row that has these cells.
#[track_caller]
pub fn expect(artifact: &Artifact, table: &str, cells: Value) -> Value {
    let mut found = select(artifact, table, &cells);
    if found.len() != 1 {
        let keys = cells.as_object().unwrap().clone().into_iter().filter(|(_, value)| value.is_string()).collect();
        panic!("`{table}` should have one {cells}, and has {}", json!(select(artifact, table, &Value::Object(keys))));
    }
    found.remove(0)
}

/// Runs a stage on each fixture, and finds every row that the fixture lists under `expected`.
pub fn match_fixtures(kind: &str, settings: Value, expected: &str) {
    for study in FIXTURE["studies"].as_array().unwrap() {
        let artifact = Trial::from_fixture(study).run(kind, settings.clone());
        let rows: Vec<(String, Value)> = read(&study[expected]);
        assert!(rows.len() > 30);
        for (table, cells) in rows {
            expect(&artifact, &table, cells);
        }
    }
}
