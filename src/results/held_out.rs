//! Models' answers for rows that they were not fitted on, which calibrations, thresholds and ensembles learn from.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Device, Frame, Hasher, HeldOut, HeldOutRequest, Member, Predictor, Probabilities, Stage};
use serde_json::Value as Json;

use super::search::Variant;
use super::{Sample, facts, predictions};
use crate::spec::NodeId;

/// Stands in for a member, so that a fitted combination can be applied to answers that are already known.
struct Recorded(Probabilities);

impl Predictor for Recorded {
    fn predict(&self, _: &Frame) -> Result<Probabilities> {
        Ok(self.0.clone())
    }
}

impl Sample<'_> {
    /// The parents of a combination, with their answers.
    pub(super) fn members(&self, stage: NodeId, request: HeldOutRequest) -> Result<Vec<Member>> {
        let rarest = match self.is_outer() {
            true => self.results.fold_facts(stage, self.place).rarest_in_validation,
            false => facts::rarest_in_validation(&*self.fold()?, self.results.dataset(self.split)?),
        };
        let member = |&model: &NodeId| {
            let held_out = match facts::is_validation_enough(rarest, request) {
                true => self.on_validation_rows(model)?,
                false => self.on_inner_folds(model, request.inner_folds)?,
            };
            Ok(Member {
                name: self.results.node(model).name.clone(),
                held_out,
                is_rebalanced: self.is_rebalanced(model)?,
            })
        };
        self.results.node(stage).parents.iter().map(member).collect()
    }

    fn is_rebalanced(&self, model: NodeId) -> Result<bool> {
        let pipeline = self.results.plan.pipeline;
        for learner in pipeline.learners_of(model) {
            if pipeline.lineage(learner).iter().any(|&above| matches!(pipeline.nodes[above].stage, Stage::Resample(_)))
            {
                let rows = self.rows_into(learner)?;
                if rows.class_counts() != rows.real_counts {
                    return Ok(true);
                }
            }
        }
        Ok(self.fitted(model)?.chain(Device::Cpu)?.weights_classes())
    }

    fn on_validation_rows(&self, model: NodeId) -> Result<HeldOut> {
        let fit = if self.is_outer() { self.results.fitted_digest(model, self.place) } else { self.refit_key(model) };
        let key = Hasher::new("validation predictions").digest(&self.id).digest(&fit).finish();
        self.labelled(&*self.cached(key, || {
            let places = &self.fold()?.validation;
            ensure!(!places.is_empty(), "there are no validation rows: raise `validation` in the split");
            self.tabulate(places, &self.answers(model, places)?)
        })?)
    }

    fn on_inner_folds(&self, model: NodeId, folds: usize) -> Result<HeldOut> {
        let node = self.results.node(model);
        let artifact = match &node.stage {
            Stage::Combine(combiner) => {
                let members = node.parents.iter().map(|&member| self.on_inner_folds(member, folds));
                let members = members.collect::<Result<Vec<_>>>()?;
                let labels = members[0].labels.clone();
                let recorded = members.into_iter().map(|it| Arc::new(Recorded(it.probabilities)) as Arc<dyn Predictor>);
                let combined = combiner.restore(&*self.artifact(model)?, recorded.collect())?;
                return Ok(HeldOut { labels, probabilities: combined.predict(&Frame { features: Vec::new() })? });
            }
            Stage::Search(searcher) => match searcher.chosen(&*self.artifact(model)?)? {
                Some(trial) => self.cached_inner(&self.variant(model, Some(trial))?.0, folds)?,
                // Columns that were chosen with a row's label flatter the answer for it, so each fold chooses its own.
                None => {
                    let key =
                        Hasher::new("inner searches").digest(&self.refit_key(model)).number(folds as u64).finish();
                    self.cached(key, || {
                        self.over_inner_folds(folds, |inner| inner.answers(model, &inner.fold()?.test))
                    })?
                }
            },
            _ => self.cached_inner(&Variant::of(node, &Json::Null)?, folds)?,
        };
        self.labelled(&artifact)
    }

    fn answers(&self, model: NodeId, places: &[u32]) -> Result<Probabilities> {
        let rows = self.results.rows_under_split(model)?.frame.take(places);
        self.fitted(model)?.chain(Device::Cpu)?.predict(&rows)
    }

    /// Each inner fold's answers for the rows that it tests, one fold after another.
    pub(super) fn over_inner_folds(
        &self,
        folds: usize,
        answer: impl Fn(&Self) -> Result<Probabilities>,
    ) -> Result<Artifact> {
        let (mut places, mut values, mut classes) = (Vec::new(), Vec::new(), 0);
        for (number, inner) in self.inner(folds)?.iter().enumerate() {
            let answers = answer(inner).with_context(|| format!("inner fold {number}"))?;
            places.extend(&inner.fold()?.test);
            values.extend(answers.values);
            classes = answers.classes;
        }
        self.tabulate(&places, &Probabilities::new(classes, values))
    }

    fn tabulate(&self, places: &[u32], answers: &Probabilities) -> Result<Artifact> {
        let data = self.results.dataset(self.split)?;
        let pick = |values: &[u32]| places.iter().map(|&place| values[place as usize]).collect::<Vec<_>>();
        predictions::store(&data.classes.names, pick(&data.source_rows), &pick(&data.rows.labels), answers)
    }

    fn labelled(&self, artifact: &Artifact) -> Result<HeldOut> {
        predictions::restore_labelled(artifact, &self.results.dataset(self.split)?.classes.names)
    }
}
