//! Rebuilds a fold's rows and fitted chain from stored artifacts.
//!
//! The cache holds the table once, and then only row numbers and fitted state. Test rows leave this file only through
//! [`Results::test_rows`], which no fit calls.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldwise_api::{
    Artifact, Chain, Conform, Dataset, Device, FitData, Fold, Folds, Predictor, Rows, Select, Stage, Transform,
};

use super::memo::Item;
use super::{Results, assignment};
use crate::plan::{Place, TaskId, Work};
use crate::spec::NodeId;

impl Results<'_> {
    pub fn artifact(&self, task: TaskId) -> Result<Arc<Artifact>> {
        self.memo.get_or_make(Item::Artifact(task), || self.cache.read(&self.finished(task).record))
    }

    /// Reads the task's table now, so that the threads that need it next do not each read a copy.
    pub(crate) fn preload(&self, task: TaskId) -> Result<()> {
        let task = self.plan.task(task);
        match task.work {
            Work::Load => Ok(()),
            Work::Explain { model, .. } => self.dataset(model).map(drop),
            _ => self.dataset(task.node).map(drop),
        }
    }

    /// The table that a stage comes from.
    pub(super) fn dataset(&self, stage: NodeId) -> Result<&Arc<Dataset>> {
        let id = self.plan.pipeline.source_of(stage);
        if let Some(data) = self.datasets[id].get() {
            return Ok(data);
        }
        let Stage::Source(source) = &self.node(id).stage else { bail!("no `load` stage is above this one") };
        let data = source.restore(self.cache.read(&self.finished(self.plan.tasks_of(id).start).record)?)?;
        Ok(self.datasets[id].get_or_init(|| Arc::new(data)))
    }

    /// The table's rows without the columns that the stage's split cuts by.
    pub(super) fn rows_under_split(&self, stage: NodeId) -> Result<Rows> {
        let mut rows = self.dataset(stage)?.rows.clone();
        let groups = self.node(self.split_of(stage)).group_columns();
        rows.frame.features.retain(|feature| !groups.contains(&feature.name.as_str()));
        ensure!(!rows.frame.features.is_empty(), "the table has no feature besides the columns to split by");
        Ok(rows)
    }

    pub(super) fn folds(&self, stage: NodeId, repeat: u32) -> Result<Arc<Folds>> {
        let split = self.split_of(stage);
        let task = self.plan.fit(split, Place { repeat, fold: 0 });
        self.memo.get_or_make(Item::Folds(task), || {
            let artifact = self.cache.read(&self.finished(task).record)?;
            assignment::restore(&artifact, self.dataset(stage)?, self.node(split).repeats_and_folds().1)
        })
    }

    /// A fold's test rows as they were loaded, and their places in the source.
    pub(super) fn test_rows(&self, stage: NodeId, fold: &Fold) -> Result<(Rows, Vec<u32>)> {
        let source_rows = &self.dataset(stage)?.source_rows;
        let places = fold.test.iter().map(|&row| source_rows[row as usize]).collect();
        Ok((self.rows_under_split(stage)?.take(&fold.test), places))
    }

    /// A fold's training and validation rows, with only the levels that its training rows have.
    pub(super) fn cut(&self, stage: NodeId, fold: &Fold) -> Result<FitData> {
        let rows = self.rows_under_split(stage)?;
        let validation = (!fold.validation.is_empty()).then(|| rows.take(&fold.validation));
        let data = FitData::new(self.dataset(stage)?.classes.names.clone(), rows.take(&fold.train), validation);
        transformed(&data, &Conform::to(&data.train.frame))
    }

    /// What a stage passes on to the fits below it.
    pub(super) fn rows_from(&self, stage: NodeId, place: Place) -> Result<Arc<FitData>> {
        let task = self.plan.fit(stage, place);
        self.memo.get_or_make(Item::Rows(task, place.fold), || match self.node(stage).stage {
            Stage::Split(_) => self.cut(stage, &self.folds(stage, place.repeat)?.folds[place.fold as usize]),
            _ => self.pass_through(stage, &*self.artifact(task)?, &*self.rows_into(stage, place)?),
        })
    }

    /// What a stage is fitted on. For a calibration, that is what its model was fitted on.
    pub(super) fn rows_into(&self, stage: NodeId, place: Place) -> Result<Arc<FitData>> {
        self.rows_from(self.node(self.plan.pipeline.learner_of(stage)).parents[0], place)
    }

    pub(super) fn pass_through(&self, stage: NodeId, artifact: &Artifact, data: &FitData) -> Result<FitData> {
        match &self.node(stage).stage {
            Stage::Resample(resampler) => {
                Ok(FitData { train: resampler.apply(artifact, &data.train)?, ..data.clone() })
            }
            _ => transformed(data, &*self.transform(stage, artifact)?),
        }
    }

    fn transform(&self, stage: NodeId, artifact: &Artifact) -> Result<Arc<dyn Transform>> {
        match &self.node(stage).stage {
            Stage::Transform(transformer) => transformer.restore(artifact),
            _ => {
                let kept = artifact.table("kept")?.text("feature")?;
                Ok(Arc::new(Select(kept.iter().flatten().map(str::to_owned).collect())))
            }
        }
    }

    pub(super) fn predictor(&self, model: NodeId, place: Place, device: Device) -> Result<Arc<dyn Predictor>> {
        let (node, artifact) = (self.node(model), self.artifact(self.plan.fit(model, place))?);
        match &node.stage {
            Stage::Model(learner) => learner.restore(&artifact, device),
            Stage::Calibrate(calibrator) => {
                calibrator.restore(&artifact, self.predictor(node.parents[0], place, device)?)
            }
            _ => bail!("`{}` is not a model", node.name),
        }
    }

    /// From rows as they were loaded to a model's probabilities.
    pub fn chain(&self, model: NodeId, place: Place, device: Device) -> Result<Chain> {
        let folds = self.folds(model, place.repeat)?;
        let conform = Conform::to_rows(&self.rows_under_split(model)?.frame, &folds.folds[place.fold as usize].train);
        let mut transforms: Vec<Arc<dyn Transform>> = vec![Arc::new(conform)];
        let learner = self.plan.pipeline.learner_of(model);
        for stage in self.plan.pipeline.fitted_chain(model).take_while(|&stage| stage != learner) {
            if !matches!(self.node(stage).stage, Stage::Resample(_)) {
                transforms.push(self.transform(stage, &*self.artifact(self.plan.fit(stage, place))?)?);
            }
        }
        Ok(Chain { transforms, predictor: self.predictor(model, place, device)? })
    }
}

fn transformed(data: &FitData, transform: &dyn Transform) -> Result<FitData> {
    let apply = |rows: &Rows| anyhow::Ok(Rows { frame: transform.apply(&rows.frame)?, labels: rows.labels.clone() });
    Ok(FitData {
        train: apply(&data.train)?,
        validation: data.validation.as_ref().map(apply).transpose()?,
        ..data.clone()
    })
}
