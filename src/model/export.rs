//! From a study's results to a model.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use foldwise_analysis::metrics::Metric;
use foldwise_analysis::paired::Spread;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Model, Provenance, RUNS_A_PROGRAM, background};
use crate::lock::Block;
use crate::{NodeId, Pipeline, Place, Results, Usage, git};

/// The rows that a model is fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// All rows, less the split's validation share if the model needs one.
    AllRows,
    /// Each fold's model, with their probabilities averaged.
    Folds,
    Fold {
        repeat: u32,
        fold: u32,
    },
}

impl Model {
    /// The model stage with this name, if it can be exported so. It needs no results, so ask before running anything.
    pub fn stage(pipeline: &Pipeline, name: &str, scope: Scope) -> Result<NodeId> {
        let stages = pipeline.select(&[name.to_owned()])?;
        let &[stage] = &stages[..] else {
            bail!(Usage(format!(
                "`{name}` has several variants: name one of {}",
                pipeline.names_of(&stages).join(", ")
            )));
        };
        let node = &pipeline.nodes[stage];
        let Some(split) = node.split.filter(|_| node.is_model()) else {
            let models = pipeline.nodes.iter().filter(|node| node.is_model()).map(|node| node.name.as_str());
            bail!(Usage(format!("`{name}` is not a model: the models are {}", Vec::from_iter(models).join(", "))));
        };
        let mut above = pipeline.with_ancestors(&[stage]).into_iter().map(|id| &pipeline.nodes[id]);
        if let Some(program) = above.find(|node| node.kind.name == RUNS_A_PROGRAM) {
            bail!(Usage(format!(
                "`{name}` cannot be exported, since `{}` predicts by running a program, and a model file is only data",
                program.name
            )));
        }
        let (repeats, folds) = pipeline.nodes[split].repeats_and_folds();
        if matches!(scope, Scope::Fold { repeat, fold } if repeat as usize >= repeats || fold as usize >= folds) {
            bail!(Usage(format!("`{name}` has folds 0 to {} and repeats 0 to {}", folds - 1, repeats - 1)));
        }
        Ok(stage)
    }

    /// Of a stage that has run. A fit on all rows is made now, on the CPU, unless it is cached.
    pub fn of(results: &Results, name: &str, scope: Scope) -> Result<Self> {
        let stage = Self::stage(results.plan.pipeline, name, scope)?;
        ensure!(results.is_complete(stage), "`{name}` has no results: run it first");
        let samples = match scope {
            Scope::AllRows => vec![results.final_sample(stage)?],
            Scope::Folds => results.plan.places(stage).map(|place| results.sample(stage, place)).collect(),
            Scope::Fold { repeat, fold } => vec![results.sample(stage, Place { repeat, fold })],
        };
        let members = samples.iter().map(|sample| sample.fitted(stage)?.trimmed()).collect::<Result<Vec<_>>>()?;
        let folds = samples.iter().map(|sample| sample.fold()).collect::<Result<Vec<_>>>()?;

        let used: HashSet<&str> = members.iter().flat_map(|it| it.conform.columns()).map(|it| it.0.as_str()).collect();
        let mut form = results.form(stage)?;
        form.keep(|feature| used.contains(feature));
        let rows = results.rows_under_split(stage)?.frame;
        let background = background::made_up(&if scope == Scope::Folds { rows } else { rows.take(&folds[0].train) });
        let provenance = Provenance {
            training_rows: folds.iter().map(|fold| fold.train.len()).collect(),
            validation_rows: folds.iter().map(|fold| fold.validation.len()).collect(),
            ..provenance(results, stage, scope)
        };
        Self::new(provenance, form, results.dataset(stage)?.classes.clone(), members, &background)
    }
}

fn provenance(results: &Results, stage: NodeId, scope: Scope) -> Provenance {
    let (pipeline, measured) = (results.plan.pipeline, Block::of(results, stage).measured);
    let node = &pipeline.nodes[stage];
    let score = |metric: Metric| {
        (metric.name().to_owned(), Some(Spread::of(&measured.defined(metric)).mean).filter(|mean| mean.is_finite()))
    };
    let describe = |id: NodeId| {
        let (above, from) = (&pipeline.nodes[id], pipeline.names_of(&pipeline.nodes[id].parents));
        (above.name.clone(), json!({ "kind": above.kind.name, "from": from, "settings": above.parameters }))
    };
    Provenance {
        foldwise: env!("CARGO_PKG_VERSION").to_owned(),
        pipeline: pipeline.name.clone(),
        stage: node.name.clone(),
        recipe: node.recipe,
        data: measured.data,
        commit: git::commit(&node.folder, "HEAD"),
        scope,
        class_rows: results.data_facts(stage).class_counts.clone(),
        training_rows: Vec::new(),
        validation_rows: Vec::new(),
        scores: Metric::ALL.map(score).into(),
        stages: pipeline.with_ancestors(&[stage]).into_iter().map(describe).collect(),
    }
}
