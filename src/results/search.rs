//! A search's model on inner folds: what the search judges its candidates by.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use foldwise_api::{
    Artifact, Candidate, Classes, Device, Digest, Frame, Hasher, HeldOut, Judge, Learner, Select, Stage, Transform,
};
use serde_json::Value as Json;

use super::memo::Item;
use super::replay::transformed;
use super::{Sample, predictions};
use crate::fitted;
use crate::spec::{Node, NodeId};

struct OnSample<'a> {
    sample: &'a Sample<'a>,
    search: NodeId,
    classes: Classes,
}

/// A model's stage, with its settings perhaps changed.
pub(super) struct Variant<'a> {
    node: &'a Node,
    changes: &'a Json,
    learner: Box<dyn Learner>,
    identity: Digest,
}

impl<'a> Variant<'a> {
    pub(super) fn of(node: &'a Node, changes: &'a Json) -> Result<Self> {
        let (learner, identity) = node.varied(changes)?;
        Ok(Self { node, changes, learner, identity })
    }
}

impl<'a> Sample<'a> {
    pub(super) fn judge(&'a self, search: NodeId) -> Result<impl Judge + 'a> {
        Ok(OnSample { sample: self, search, classes: self.classes(search)? })
    }

    /// The search's model as a trial has it, or as it is written, and the number of inner folds.
    pub(super) fn variant(&self, search: NodeId, trial: Option<usize>) -> Result<(Variant<'a>, usize)> {
        let node = self.results.node(search);
        let Stage::Search(searcher) = &node.stage else { bail!("`{}` is not a search", node.name) };
        let changes =
            trial.map_or(Some(&Json::Null), |trial| node.trials.get(trial)).context("there is no such trial")?;
        Ok((Variant::of(self.results.node(node.parents[0]), changes)?, searcher.inner_folds()))
    }

    /// It names neither the search nor the trial, so that all who want these predictions share them.
    fn inner_key(&self, variant: &Variant, folds: usize) -> Digest {
        let mut key = Hasher::new("inner predictions");
        key.digest(&self.refit_key(variant.node.inputs[0])).digest(&variant.identity).number(folds as u64).finish()
    }

    pub(super) fn trial_key(&self, search: NodeId, trial: usize) -> Result<Digest> {
        let (variant, folds) = self.variant(search, Some(trial))?;
        Ok(self.inner_key(&variant, folds))
    }

    pub(super) fn run_trial(&self, search: NodeId, trial: usize) -> Result<Artifact> {
        let (variant, folds) = self.variant(search, Some(trial))?;
        self.predict_inner(&variant, None, folds)
    }

    pub(super) fn cached_inner(&self, variant: &Variant, folds: usize) -> Result<Arc<Artifact>> {
        self.cached(self.inner_key(variant, folds), || self.predict_inner(variant, None, folds))
    }

    fn predict_inner(&self, variant: &Variant, columns: Option<&[String]>, folds: usize) -> Result<Artifact> {
        let answered = self.over_inner_folds(folds, |inner| {
            let rows = inner.tested_rows_from(variant.node.inputs[0])?;
            let kept = columns.map(|columns| present(columns, &rows));
            let model = variant.learner.restore(&inner.fit_variant(variant, kept.as_ref())?, Device::Cpu)?;
            model.predict(&kept.map_or_else(|| Ok(Frame::clone(&rows)), |kept| kept.apply(&rows))?)
        });
        match variant.changes.as_object().is_some_and(|changes| !changes.is_empty()) {
            true => answered.with_context(|| format!("`{}` with {}", variant.node.name, variant.changes)),
            false => answered.with_context(|| format!("`{}`", variant.node.name)),
        }
    }

    fn fit_variant(&self, variant: &Variant, kept: Option<&Select>) -> Result<Artifact> {
        let mut data = self.rows_from(variant.node.inputs[0])?;
        if let Some(kept) = kept {
            data = Arc::new(transformed(&data, kept)?);
        }
        variant.learner.fit(&data, &self.task_of(variant.learner.as_ref(), variant.node.kind.name))
    }

    /// An inner fold's tested rows, as a stage passes them on.
    fn tested_rows_from(&self, stage: NodeId) -> Result<Arc<Frame>> {
        let item = Item::Derived(Hasher::new("tested rows").digest(&self.refit_key(stage)).finish());
        let node = self.results.node(stage);
        self.results.memo.get_or_make(item, || match &node.stage {
            Stage::Split(_) => self.conform()?.apply(&self.results.test_rows(stage, &*self.fold()?)?.0.frame),
            Stage::Resample(_) => Ok(Frame::clone(&*self.tested_rows_from(node.inputs[0])?)),
            other => fitted::transform(other, &*self.artifact(stage)?)?.apply(&*self.tested_rows_from(node.inputs[0])?),
        })
    }
}

/// A selection above may keep other columns in an inner fold than in the outer one. If none is common, all stay.
fn present(columns: &[String], rows: &Frame) -> Select {
    let names = || rows.features.iter().map(|feature| feature.name.clone());
    let common: Vec<String> = names().filter(|name| columns.contains(name)).collect();
    Select(if common.is_empty() { names().collect() } else { common })
}

impl Judge for OnSample<'_> {
    fn classes(&self) -> &Classes {
        &self.classes
    }

    fn columns(&self) -> Result<Vec<String>> {
        Ok(self.sample.rows_into(self.search)?.train.frame.features.iter().map(|it| it.name.clone()).collect())
    }

    fn trials(&self) -> &[Json] {
        &self.sample.results.node(self.search).trials
    }

    fn held_out(&self, candidate: Candidate) -> Result<HeldOut> {
        let artifact = match candidate {
            Candidate::Trial(trial) => {
                let (variant, folds) = self.sample.variant(self.search, Some(trial))?;
                self.sample.cached_inner(&variant, folds)?
            }
            Candidate::Columns(columns) => {
                let (variant, folds) = self.sample.variant(self.search, None)?;
                Arc::new(self.sample.predict_inner(&variant, Some(columns), folds)?)
            }
        };
        predictions::restore_labelled(&artifact, &self.classes.names)
    }

    fn fit(&self, candidate: Candidate) -> Result<Artifact> {
        let (trial, kept) = match candidate {
            Candidate::Trial(trial) => (Some(trial), None),
            Candidate::Columns(columns) => (None, Some(Select(columns.to_vec()))),
        };
        self.sample.fit_variant(&self.sample.variant(self.search, trial)?.0, kept.as_ref())
    }
}
