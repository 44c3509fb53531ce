//! Computes a task and stores its result.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use foldwise_analysis::metrics::fold_metrics;
use foldwise_api::{Artifact, Dataset, Device, Digest, ExplainedFold, Explainer, FittedFold, Source, Splitter, Stage};
use rayon::prelude::*;

use super::memo::Item;
use super::row_digests::RowDigests;
use super::{DataFacts, Facts, FoldFacts, Results, Sample, assignment, content, predictions, read_files};
use crate::plan::{Place, Task, TaskId, Work};
use crate::spec::NodeId;

impl Results<'_> {
    pub(crate) fn execute(&self, task: TaskId, key: Digest, device: Device) -> Result<()> {
        let Task { node, work } = self.plan.task(task);
        let context = self.context(task, device);
        let mut facts = Facts::default();
        let artifact = match (work, &self.node(node).stage) {
            (Work::Load, Stage::Source(source)) => return self.load(task, key, source.as_ref()),
            (Work::Split { .. }, Stage::Split(splitter)) => return self.split(task, key, splitter.as_ref()),
            (Work::Trial { trial, place }, _) => {
                let sample = self.sample(node, place).on(device);
                let artifact = sample.run_trial(node, trial as usize)?;
                return self.store(task, key, &artifact, Facts { parts: sample.parts(), ..facts }, device);
            }
            (Work::Fit(place), _) => {
                let sample = self.sample(node, place).on(device);
                return self.store_fit(task, key, sample.fit(node)?, &sample);
            }
            (Work::Predict(place), _) => self.predict(node, place, &mut facts)?,
            (Work::Explain { model, place }, Stage::Explain(it)) => {
                self.explain(it.as_ref(), model, place, &context)?
            }
            (Work::Gather, Stage::Explain(explainer)) => self.gather(task, explainer.as_ref())?,
            (Work::Gather, Stage::Summary(summary)) => {
                let cohorts;
                (cohorts, facts.parts) = self.tested_cohorts(node)?;
                summary.summarise(&self.study(node, cohorts), &context)?
            }
            _ => bail!("a `{}` stage has no {} task", self.node(node).kind.name, work.phase()),
        };
        self.store(task, key, &artifact, facts, device)?;
        self.memo.keep(Item::Artifact(task), artifact);
        Ok(())
    }

    /// Fits one model on several folds at once. Each fold is stored, or fails, on its own.
    pub(crate) fn fit_together(&self, tasks: &[(TaskId, Digest)], device: Device) -> Result<Vec<Result<()>>> {
        let node = self.plan.task(tasks[0].0).node;
        let Stage::Model(learner) = &self.node(node).stage else { bail!("only a model is fitted on folds together") };
        let sample = |&(task, _): &_| Ok(self.sample(node, self.place(task)?).on(device));
        let samples = tasks.iter().map(sample).collect::<Result<Vec<_>>>()?;
        let rows = samples.iter().map(|sample| sample.rows_into(node)).collect::<Result<Vec<_>>>()?;
        let folds: Vec<_> = rows.iter().zip(tasks).map(|(rows, it)| (&**rows, self.context(it.0, device))).collect();
        let artifacts = learner.fit_together(&folds);
        ensure!(artifacts.len() == tasks.len(), "the model answered for {} of {} folds", artifacts.len(), tasks.len());
        let fitted = tasks.iter().zip(artifacts).zip(&samples);
        Ok(fitted.map(|((&(task, key), artifact), sample)| self.store_fit(task, key, artifact?, sample)).collect())
    }

    fn context(&self, task: TaskId, device: Device) -> foldwise_api::Task {
        foldwise_api::Task { seed: self.seed(task), device }
    }

    fn place(&self, task: TaskId) -> Result<Place> {
        let (repeat, fold) = self.plan.task(task).work.repeat_and_fold();
        repeat.zip(fold).map(|(repeat, fold)| Place { repeat, fold }).context("the task has no fold")
    }

    fn store(&self, task: TaskId, key: Digest, artifact: &Artifact, facts: Facts, device: Device) -> Result<()> {
        self.finish(task, self.put(task, key, artifact, Facts { device: device.to_string(), ..facts })?);
        Ok(())
    }

    fn load(&self, task: TaskId, key: Digest, source: &dyn Source) -> Result<()> {
        let node = self.plan.task(task).node;
        let files = self.take_files(node).map_or_else(|| self.reread_files(node, source, key), Ok)?;
        let artifact = source.read(files, &self.plan.pipeline.group_columns(node))?;
        // The tables are written first, so that their values can then be moved and need no copy.
        let (tables, notes) = (self.cache.put_tables(&artifact)?, artifact.notes.clone());
        let data = source.restore(artifact)?;
        let facts =
            Facts { data: Some(content::of_dataset(&data)), device: Device::Cpu.to_string(), ..Facts::default() };
        self.datasets[node].get_or_init(|| Arc::new(data));
        self.finish(task, self.cache.put_written(key, tables, notes, facts)?);
        Ok(())
    }

    /// What each `load` stage whose files are here gives now. Stores and downloads nothing.
    pub(crate) fn data_at_hand(&self) -> Result<HashMap<NodeId, DataFacts>> {
        let mut data = HashMap::new();
        for (id, node) in self.plan.pipeline.nodes.iter().enumerate() {
            if let Stage::Source(source) = &node.stage
                && source.locate(&node.folder, false).is_ok()
            {
                data.insert(id, self.inspect_data(id, source.as_ref()).with_context(|| format!("`{}`", node.name))?);
            }
        }
        Ok(data)
    }

    fn inspect_data(&self, node: NodeId, source: &dyn Source) -> Result<DataFacts> {
        self.survey(&[node]);
        if self.is_complete(node) {
            return Ok(self.data_facts(node).clone());
        }
        let files = self.take_files(node).map_or_else(|| read_files(source, &self.node(node).folder, false), Ok)?;
        Ok(content::of_dataset(&source.restore(source.read(files, &self.plan.pipeline.group_columns(node))?)?))
    }

    fn split(&self, task: TaskId, key: Digest, splitter: &dyn Splitter) -> Result<()> {
        let node = self.plan.task(task).node;
        let data = Dataset { rows: self.rows_under_split(node)?, ..Dataset::clone(self.dataset(node)?) };
        let folds = splitter.split(&data, &self.context(task, Device::Cpu))?;
        ensure!(folds.folds.len() == splitter.folds(), "the split made {} folds", folds.folds.len());
        let digests = RowDigests::of(&data.classes.names, &data.rows);
        let measured = folds.folds.par_iter().map(|fold| FoldFacts::of(fold, &data, &digests)).collect();
        let facts = Facts { folds: measured, ..Facts::default() };
        let artifact = assignment::store(&folds, &data);
        self.memo.keep(Item::Folds(task), folds);
        self.store(task, key, &artifact, facts, Device::Cpu)
    }

    fn store_fit(&self, task: TaskId, key: Digest, artifact: Artifact, sample: &Sample) -> Result<()> {
        let (node, place) = (self.plan.task(task).node, self.place(task)?);
        let mut facts = Facts { parts: sample.parts(), ..Facts::default() };
        if self.node(node).passes_rows() {
            let (before, rows) = (sample.rows_into(node)?, sample.pass_through(node, &artifact)?);
            facts.passes = Some(match content::is_unchanged(&before, &rows) {
                true => self.passed_on(self.node(node).inputs[0], place),
                false => content::of_fit_data(&rows),
            });
            self.memo.keep(Item::Rows(task, place.fold), rows);
        }
        self.store(task, key, &self.memo.keep(Item::Artifact(task), artifact), facts, sample.device)
    }

    fn predict(&self, model: NodeId, place: Place, facts: &mut Facts) -> Result<Artifact> {
        let (test, source_rows) =
            self.test_rows(model, &self.folds(model, place.repeat)?.folds[place.fold as usize])?;
        let probabilities = self.sample(model, place).fitted(model)?.chain(Device::Cpu)?.predict(&test.frame)?;
        let classes = &self.dataset(model)?.classes;
        let artifact = predictions::store(&classes.names, source_rows, &test.labels, &probabilities)?;
        facts.metrics = fold_metrics(&test.labels, &probabilities, classes.positive).into_iter().collect();
        Ok(artifact)
    }

    fn explain(
        &self,
        explainer: &dyn Explainer,
        model: NodeId,
        place: Place,
        context: &foldwise_api::Task,
    ) -> Result<Artifact> {
        let folds = self.folds(model, place.repeat)?;
        let fold = &folds.folds[place.fold as usize];
        let (test, test_source_rows) = self.test_rows(model, fold)?;
        let fitted = self.sample(model, place).fitted(model)?;
        let artifacts: Vec<_> =
            fitted.steps.iter().map(|step| (step.learner().0.name, step.artifact.clone())).collect();
        let fold = FittedFold {
            chain: &fitted.chain(context.device)?,
            fitted: &artifacts,
            classes: &self.dataset(model)?.classes,
            train: &self.rows_under_split(model)?.take(&fold.train),
            test: &test,
            test_source_rows: &test_source_rows,
        };
        explainer.explain(&fold, context)
    }

    fn gather(&self, task: TaskId, explainer: &dyn Explainer) -> Result<Artifact> {
        let mut folds = Vec::new();
        for explained in self.plan.tasks_of(self.plan.task(task).node) {
            if let Work::Explain { model, place: Place { repeat, fold } } = self.plan.task(explained).work {
                folds.push(ExplainedFold {
                    model: &self.node(model).name,
                    repeat,
                    fold,
                    artifact: self.artifact(explained)?,
                });
            }
        }
        explainer.gather(&folds)
    }
}
