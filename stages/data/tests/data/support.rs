//! Running a kind by name.

use std::sync::Arc;

use anyhow::{Result, bail};
use foldwise_api::{
    Artifact, Cell, Dataset, Feature, FitData, Frame, Placement, Problem, Rows, Source, SourceFile, Stage, Values,
};
use serde_json::{Value, json};

fn kind(name: &str) -> &'static foldwise_api::Kind {
    foldwise_data::KINDS.iter().find(|kind| kind.name == name).unwrap()
}

pub fn stage(name: &str, settings: &Value) -> Stage {
    (kind(name).build)(settings).unwrap().0
}

pub fn problems(name: &str, settings: &Value) -> Vec<Problem> {
    (kind(name).problems)(settings, &Placement::default())
}

/// `load` with these settings, and the target `y` unless they name another.
pub fn source(mut settings: Value) -> Box<dyn Source> {
    if settings.get("builtin").is_none() {
        settings.as_object_mut().unwrap().entry("target").or_insert(json!("y"));
    }
    let Stage::Source(source) = stage("load", &settings) else { unreachable!() };
    source
}

pub fn files(contents: &[impl AsRef<[u8]>]) -> Vec<SourceFile> {
    let file = |(place, bytes): (usize, &[u8])| SourceFile { path: format!("t{place}").into(), bytes: bytes.into() };
    contents.iter().map(AsRef::as_ref).enumerate().map(file).collect()
}

pub fn load(contents: impl AsRef<[u8]>, settings: Value) -> Result<Artifact> {
    source(settings).read(files(&[contents]), &[])
}

pub fn dataset(contents: &str, settings: Value, groups: &[&str]) -> Dataset {
    let (source, groups) = (source(settings), Vec::from_iter(groups.iter().map(|name| name.to_string())));
    source.restore(source.read(files(&[contents]), &groups).unwrap()).unwrap()
}

/// A CSV file with a line per row.
pub fn csv(header: &str, rows: usize, row: impl FnMut(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..rows).map(row)).map(|line| line + "\n").collect()
}

/// A column's cells as text, with spaces between them and `_` for null.
pub fn shown(artifact: &Artifact, table: &str, column: &str) -> String {
    let column = artifact.table(table).unwrap().column(column).unwrap();
    let show = |row| match column.cell(row) {
        Cell::Null => "_".to_owned(),
        Cell::Bool(value) => value.to_string(),
        Cell::Index(value) => value.to_string(),
        Cell::Float(value) => value.to_string(),
        Cell::Text(value) => value.to_owned(),
    };
    Vec::from_iter((0..column.len()).map(show)).join(" ")
}

/// The error's message, which must have all of `parts`.
#[track_caller]
pub fn fails<T>(result: Result<T>, parts: &[&str]) -> String {
    let message = format!("{:#}", result.and_then::<(), _>(|_| bail!("there was no error")).unwrap_err());
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
    message
}

#[track_caller]
pub fn noted(notes: &[String], parts: &[&str]) {
    assert!(notes.iter().any(|note| parts.iter().all(|part| note.contains(part))), "{parts:?} in none of {notes:#?}");
}

/// Training rows whose classes are named `0`, `1` and so on.
pub fn training(features: Vec<Feature>, labels: Vec<u32>) -> FitData {
    let classes = (0..=*labels.iter().max().unwrap()).map(|class| class.to_string()).collect();
    FitData::new(classes, Rows { frame: Frame { features }, labels: Arc::new(labels) }, None)
}

/// A categorical feature with a level per character of `levels`.
pub fn letters(name: &str, levels: &str, codes: Vec<u32>) -> Feature {
    Feature::categorical(name, levels.chars().map(String::from).collect(), codes)
}

pub fn numbers(feature: &Feature) -> &[f64] {
    let Values::Numeric(values) = &feature.values else { panic!("{} is not numeric", feature.name) };
    values
}

pub fn codes(feature: &Feature) -> &[u32] {
    let Values::Categorical { codes, .. } = &feature.values else { panic!("{} is not categorical", feature.name) };
    codes
}

/// What `fixtures/make.py` recorded from scikit-learn and imbalanced-learn.
pub fn oracle() -> Value {
    serde_json::from_str(include_str!("fixtures/scikit_learn.json")).unwrap()
}

/// Numeric features from a list of columns, in which null is a gap.
pub fn recorded(columns: &Value) -> Vec<Feature> {
    let columns: Vec<Vec<Option<f64>>> = serde_json::from_value(columns.clone()).unwrap();
    let numbers = |column: &Vec<Option<f64>>| column.iter().map(|value| value.unwrap_or(f64::NAN)).collect();
    columns.iter().enumerate().map(|(place, column)| Feature::numeric(format!("x{place}"), numbers(column))).collect()
}
