//! Runs the stages that gather folds without the engine.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use foldwise_api::{
    Artifact, Classes, Dataset, Feature, Frame, Hasher, Probabilities, Rows, Stage, Task, TestedFold, TestedModel,
};
use serde_json::Value;

pub fn stage(kind: &str, settings: &Value) -> Result<Stage> {
    let mut kinds = foldwise_analysis::KINDS.iter().chain(foldwise_classical::KINDS);
    Ok((kinds.find(|known| known.name == kind).with_context(|| format!("no kind `{kind}`"))?.build)(settings)?.0)
}

pub fn summarise(kind: &str, settings: &Value, models: &Vec<TestedModel>) -> Result<Artifact> {
    let Stage::Summary(summariser) = stage(kind, settings)? else { bail!("`{kind}` gathers no folds") };
    summariser.summarise(models, &Task::default())
}

/// Labelled rows, and for each repeat the fold that tests each of them.
pub struct Trial {
    data: Arc<Dataset>,
    groups: Arc<Vec<u32>>,
    repeats: Vec<Vec<u32>>,
}

impl Trial {
    pub fn new(labels: Vec<u32>, classes: usize, repeats: Vec<Vec<u32>>) -> Self {
        let source_rows: Vec<u32> = (0..labels.len() as u32).collect();
        let frame = Frame { features: vec![Feature::numeric("x", vec![0.0; labels.len()])] };
        let names = (0..classes).map(|class| class.to_string()).collect();
        let classes = Classes { names, positive: (classes == 2).then_some(1) };
        let (rows, groups) = (Rows { frame, labels: Arc::new(labels) }, Arc::new(source_rows.clone()));
        Self { data: Arc::new(Dataset { rows, classes, source_rows, groups: Default::default() }), groups, repeats }
    }

    pub fn data(&self) -> &Dataset {
        &self.data
    }

    /// `predict` is given each fold's training rows and test rows.
    pub fn test(&self, name: String, predict: impl Fn(&[u32], &[u32]) -> Result<Probabilities>) -> Result<TestedModel> {
        let mut folds = Vec::new();
        for (repeat, fold_of) in (0..).zip(&self.repeats) {
            for fold in 0..=fold_of.iter().copied().max().unwrap_or(0) {
                let (rows, train): (Vec<u32>, Vec<u32>) =
                    (0..fold_of.len() as u32).partition(|&row| fold_of[row as usize] == fold);
                folds.push(TestedFold {
                    repeat,
                    fold,
                    labels: rows.iter().map(|&row| self.data.rows.labels[row as usize]).collect(),
                    probabilities: predict(&train, &rows)?,
                    fit_rows: train.len(),
                    identity: Hasher::new("fold").values(&rows).finish(),
                    rows,
                });
            }
        }
        Ok(TestedModel { name, data: self.data.clone(), folds, groups: self.groups.clone() })
    }
}
