//! Some rows to fit on, and the stages fitted on them: an outer fold, an inner fold, or all rows.
//!
//! An outer fold's fits are tasks of the plan. The others are made when they are asked for, by the same code. Their
//! models are cached, and their preprocessing, which is quicker to fit than to read, is not.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use foldwise_api::{Artifact, Classes, Conform, Device, Digest, FitData, Fold, Hasher, Learner, Stage, Task};
use foldwise_cache::Lookup;

use super::keys::{ENGINE_VERSION, derive_seed};
use super::memo::Item;
use super::replay::transformed;
use super::{Facts, Results};
use crate::fitted::{self, Fitted, Step};
use crate::plan::Place;
use crate::spec::NodeId;

const FIRST_FOLD: Place = Place { repeat: 0, fold: 0 };

#[derive(Clone)]
pub struct Sample<'a> {
    pub(super) results: &'a Results<'a>,
    pub(super) split: NodeId,
    /// The outer fold that this is or lies in. For all rows, the first.
    pub(super) place: Place,
    /// Nothing for an outer fold, whose rows are read only if they are needed.
    own_fold: Option<Arc<Fold>>,
    /// Of all that decides the rows, their inner folds and the seeds. No test row's features are in it.
    pub(super) id: Digest,
    /// With the fold's number.
    seed: (u64, u32),
    pub(super) device: Device,
    /// See [`Facts::parts`]. Inner samples share it.
    parts: Arc<Mutex<BTreeSet<Digest>>>,
}

impl Results<'_> {
    /// An outer fold of the stage's split, which must be finished, as must the fits that are asked of it.
    pub fn sample(&self, stage: NodeId, place: Place) -> Sample<'_> {
        let split = self.split_of(stage);
        let seed = (self.node(split).seeds[place.repeat as usize], place.fold);
        let mut id = Hasher::new("sample");
        id.number(ENGINE_VERSION).number(seed.0).number(seed.1.into()).digest(&self.fold_facts(stage, place).fit);
        id.digest(&self.node(split).identity).digest(&self.digest(self.plan.fit(split, place)));
        self.data_facts(stage).groups_of(self.node(split)).iter().for_each(|groups| _ = id.digest(groups));
        let parts = Arc::default();
        Sample { results: self, split, place, own_fold: None, id: id.finish(), seed, device: Device::Cpu, parts }
    }

    /// All rows, less the split's validation share if `model` needs one. Only the split must be finished.
    pub fn final_sample(&self, model: NodeId) -> Result<Sample<'_>> {
        let first = self.sample(model, FIRST_FOLD);
        let (data, needs_validation) = (self.dataset(model)?, self.needs_validation(model));
        let mut id = Hasher::new("all rows");
        id.digest(&first.id).digest(&self.data_facts(model).digest).number(needs_validation.into());
        let mut sample = Sample { id: id.finish(), seed: (first.seed.0, u32::MAX), ..first };
        sample.own_fold = Some(Arc::new(match &self.node(sample.split).stage {
            Stage::Split(splitter) if needs_validation => {
                splitter.whole_fold(data, &self.folds(model, 0)?.groups, &sample.task("split"))?
            }
            _ => Fold { train: (0..data.rows.len() as u32).collect(), ..Fold::default() },
        }));
        Ok(sample)
    }

    fn needs_validation(&self, model: NodeId) -> bool {
        let needs = |id: NodeId| match &self.node(id).stage {
            Stage::Model(learner) => learner.uses_validation(),
            Stage::Search(_) => {
                let mut trials = self.node(id).trials.iter().map(|it| self.node(self.node(id).parents[0]).varied(it));
                trials.any(|trial| trial.is_ok_and(|(learner, _)| learner.needs_validation().is_some()))
            }
            Stage::Combine(combiner) => self.fold_facts(id, FIRST_FOLD).is_validation_enough(combiner.held_out()),
            _ => false,
        };
        self.plan.pipeline.with_ancestors(&[model]).into_iter().any(needs)
    }
}

impl<'a> Sample<'a> {
    /// Fits networks on this device, whose lease the caller holds.
    pub fn on(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// As places in the table.
    pub fn fold(&self) -> Result<Arc<Fold>> {
        let outer =
            || Ok(Arc::new(self.results.folds(self.split, self.place.repeat)?.folds[self.place.fold as usize].clone()));
        self.own_fold.clone().map_or_else(outer, Ok)
    }

    /// The keys of the cached results that it has used so far, besides its tasks'.
    pub fn parts(&self) -> Vec<Digest> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().collect()
    }

    /// Folds of the real training rows.
    pub(super) fn inner(&self, count: usize) -> Result<Vec<Self>> {
        let id = Hasher::new("inner folds").digest(&self.id).number(count as u64).finish();
        let task = self.task("inner folds");
        let folds = self.results.memo.get_or_make(Item::Derived(id), || {
            let Stage::Split(splitter) = &self.results.node(self.split).stage else { bail!("there is no split") };
            let (data, outer) = (self.results.dataset(self.split)?, self.results.folds(self.split, self.place.repeat)?);
            let folds = splitter.inner_folds(data, &outer.groups, &self.fold()?.train, count, &task)?;
            Ok(folds.into_iter().map(Arc::new).collect::<Vec<_>>())
        })?;
        let sample = |(number, fold): (u32, &Arc<Fold>)| Self {
            own_fold: Some(fold.clone()),
            id: Hasher::new("inner fold").digest(&id).number(number.into()).finish(),
            seed: (task.seed, number),
            ..self.clone()
        };
        Ok((0..).zip(folds.iter()).map(sample).collect())
    }

    pub(super) fn is_outer(&self) -> bool {
        self.own_fold.is_none()
    }

    /// On the CPU, with the random stream that a kind has on these rows.
    pub(super) fn task(&self, kind: &str) -> Task {
        Task::seeded(derive_seed(self.seed.0, self.seed.1, kind))
    }

    pub(super) fn task_of(&self, learner: &dyn Learner, kind: &str) -> Task {
        Task { device: if learner.uses_accelerator() { self.device } else { Device::Cpu }, ..self.task(kind) }
    }

    /// As the stage's fits are told them.
    pub(super) fn classes(&self, stage: NodeId) -> Result<Classes> {
        let Classes { names, positive } = self.results.dataset(stage)?.classes.clone();
        Ok(Classes { names, positive: positive.filter(|_| self.results.node(stage).reads_positive()) })
    }

    /// Of all that decides the stage's fit on these rows, or on inner folds of them.
    pub fn refit_key(&self, stage: NodeId) -> Digest {
        let refit = &self.results.node(stage).refit;
        let mut key = Hasher::new("refit");
        key.digest(&self.id).digest(&refit.method);
        if refit.reads_positive {
            self.results.add_positive(&mut key, stage);
        }
        key.finish()
    }

    /// Takes no claim, since a pool thread may not wait for one. Two threads at worst store the same result.
    pub(super) fn cached(&self, key: Digest, make: impl FnOnce() -> Result<Artifact>) -> Result<Arc<Artifact>> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).insert(key);
        let cache = &self.results.cache;
        self.results.memo.get_or_make(Item::Derived(key), || {
            if let Lookup::Hit(record) = cache.lookup::<Facts>(&key)
                && let Ok(artifact) = cache.read(&record)
            {
                return Ok(artifact);
            }
            let artifact = make()?;
            cache.put(key, &artifact, Facts { device: self.device.to_string(), ..Facts::default() })?;
            Ok(artifact)
        })
    }

    pub(super) fn artifact(&self, stage: NodeId) -> Result<Arc<Artifact>> {
        match self.results.node(stage).is_model() {
            _ if self.is_outer() => self.results.artifact(self.results.plan.fit(stage, self.place)),
            true => self.cached(self.refit_key(stage), || self.fit(stage)),
            false => self.results.memo.get_or_make(Item::Derived(self.refit_key(stage)), || self.fit(stage)),
        }
    }

    pub(super) fn fit(&self, stage: NodeId) -> Result<Artifact> {
        let node = self.results.node(stage);
        let task = self.task(node.kind.name);
        match &node.stage {
            Stage::Transform(transformer) => transformer.fit(&*self.rows_into(stage)?, &task),
            Stage::Resample(resampler) => resampler.fit(&*self.rows_into(stage)?, &task),
            Stage::Model(it) => it.fit(&*self.rows_into(stage)?, &self.task_of(it.as_ref(), node.kind.name)),
            Stage::Search(searcher) => searcher.fit(&self.judge(stage)?, &task),
            Stage::Combine(it) => it.fit(&self.members(stage, it.held_out())?, &self.classes(stage)?, &task),
            _ => bail!("a `{}` stage is not fitted", node.kind.name),
        }
    }

    /// What a stage passes on to the fits below it.
    pub(super) fn rows_from(&self, stage: NodeId) -> Result<Arc<FitData>> {
        let item = match self.is_outer() {
            true => Item::Rows(self.results.plan.fit(stage, self.place), self.place.fold),
            false => Item::Derived(Hasher::new("rows").digest(&self.refit_key(stage)).finish()),
        };
        self.results.memo.get_or_make(item, || match stage == self.split {
            true => self.results.cut(stage, &*self.fold()?),
            false => self.pass_through(stage, &*self.artifact(stage)?),
        })
    }

    /// What any stage but a combination is fitted on.
    pub(super) fn rows_into(&self, stage: NodeId) -> Result<Arc<FitData>> {
        self.rows_from(self.results.node(stage).inputs[0])
    }

    pub(super) fn pass_through(&self, stage: NodeId, artifact: &Artifact) -> Result<FitData> {
        let data = self.rows_into(stage)?;
        match &self.results.node(stage).stage {
            Stage::Resample(it) => Ok(FitData { train: it.apply(artifact, &data.train)?, ..FitData::clone(&data) }),
            other => transformed(&data, &*fitted::transform(other, artifact)?),
        }
    }

    pub(super) fn conform(&self) -> Result<Conform> {
        Ok(Conform::to_rows(&self.results.rows_under_split(self.split)?.frame, &self.fold()?.train))
    }

    /// A model with all that it needs to answer for new rows.
    pub fn fitted(&self, model: NodeId) -> Result<Fitted> {
        let mut steps = Vec::new();
        self.add_step(model, &mut steps, &mut HashMap::new())?;
        Ok(Fitted { conform: self.conform()?, steps })
    }

    /// The place of the last step that new rows pass through on their way out of `stage`.
    fn add_step(
        &self,
        stage: NodeId,
        steps: &mut Vec<Step>,
        places: &mut HashMap<NodeId, usize>,
    ) -> Result<Option<usize>> {
        let node = self.results.node(stage);
        match node.stage {
            Stage::Split(_) => return Ok(None),
            Stage::Resample(_) => return self.add_step(node.inputs[0], steps, places),
            _ if places.contains_key(&stage) => return Ok(places.get(&stage).copied()),
            _ => {}
        }
        let parents = node.inputs.iter().filter_map(|&input| self.add_step(input, steps, places).transpose());
        let parents = parents.collect::<Result<_>>()?;
        let judge = matches!(node.stage, Stage::Search(_)).then(|| self.results.node(node.parents[0]));
        places.insert(stage, steps.len());
        steps.push(Step {
            name: node.name.clone(),
            kind: node.kind,
            settings: node.settings.clone(),
            judge: judge.map(|judge| (judge.kind, judge.settings.clone())),
            folder: judge.unwrap_or(node).folder.clone(),
            parents,
            artifact: self.artifact(stage)?,
        });
        Ok(Some(steps.len() - 1))
    }
}
