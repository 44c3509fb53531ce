//! A task's key covers what decides its result, and nothing else.
//!
//! | Task | Besides the stage's kind, version and parameters |
//! |---|---|
//! | load | the files' bytes; the columns that splits group by |
//! | split | the repeat's seed; the table's content |
//! | fit | the seed; the content of the training and validation rows that reach it; to combine, the fitted models |
//! | a trial, or a fit that uses inner folds | the fold's rows as they were loaded; the split; the settings of the chain above |
//! | predict | (no parameters) the fitted chain; the test rows; the positive class |
//! | explain | the seed; all that decides the fold's predictions |
//! | gather | the models' names and results; with external cohorts, the tables' files and the models' recipes; for a report, every stage above it |
//!
//! Names of stages, paths, times, `--jobs` and the device are in no key, except that tables which name models are keyed
//! by those names.

use anyhow::Result;
use foldwise_api::{Digest, Hasher, Stage};

use super::Results;
use crate::plan::{Place, Task, TaskId, Work};
use crate::spec::NodeId;

/// Raise it when the engine's own tables or facts change: assignments, predictions, fold metrics.
pub(super) const ENGINE_VERSION: u64 = 2;

impl Results<'_> {
    /// The task's inputs must be finished. Only a `load` task can fail, since it reads its files here.
    pub(crate) fn key(&self, task: TaskId, download: bool) -> Result<Digest> {
        let Task { node: id, work } = self.plan.task(task);
        let node = self.node(id);
        let mut key = self.key_start(task);
        match (work, &node.stage) {
            (_, Stage::Source(source)) => return self.hash_files(id, source.as_ref(), download),
            (Work::Trial { trial, place }, _) => return self.sample(id, place).trial_key(id, trial as usize),
            (Work::Fit(place), Stage::Search(_)) => {
                key.digest(&self.passed_on(node.inputs[0], place)).digest(&self.sample(id, place).refit_key(id));
            }
            (Work::Fit(place), Stage::Combine(combiner)) => {
                let fold = self.fold_facts(id, place);
                key.digest(&fold.fit);
                for &member in &node.parents {
                    let name = if node.takes_several() { &self.node(member).name } else { "" };
                    key.text(name).digest(&self.fitted_digest(member, place));
                }
                if node.reads_positive() {
                    self.add_positive(&mut key, id);
                }
                if !fold.is_validation_enough(combiner.held_out()) {
                    key.digest(&self.sample(id, place).refit_key(id));
                }
            }
            (Work::Fit(place), _) => _ = key.digest(&self.passed_on(node.parents[0], place)),
            (Work::Predict(place), _) => {
                let fold = self.fold_facts(id, place);
                self.add_positive(key.digest(&fold.fit).digest(&fold.test), id);
                key.digest(&self.fitted_digest(id, place));
            }
            (Work::Explain { model, place }, _) => {
                _ = key.digest(&self.finished(self.plan.predict(model, place)).record.key)
            }
            (Work::Gather, _) => self.add_gathered(&mut key, task),
            (Work::Load | Work::Split { .. }, _) => {
                let data = self.data_facts(id);
                key.digest(&data.digest);
                data.groups_of(node).iter().for_each(|groups| _ = key.digest(groups));
            }
        }
        Ok(key.finish())
    }

    pub(super) fn key_start(&self, task: TaskId) -> Hasher {
        let Task { node, work } = self.plan.task(task);
        let mut key = Hasher::new(work.phase());
        key.number(ENGINE_VERSION).number(self.seed(task));
        if !matches!(work, Work::Predict(_)) {
            key.digest(&self.node(node).identity);
        }
        key
    }

    /// From the seed's value, the fold and the kind, so that neither scheduling nor other stages move it.
    pub(super) fn seed(&self, task: TaskId) -> u64 {
        let Task { node, work } = self.plan.task(task);
        let of_repeat = |stage: NodeId, repeat: u32| self.node(self.split_of(stage)).seeds[repeat as usize];
        let (seed, fold) = match work {
            Work::Load | Work::Predict(_) => return 0,
            Work::Split { repeat } => (of_repeat(node, repeat), 0),
            Work::Fit(place) | Work::Trial { place, .. } => (of_repeat(node, place.repeat), place.fold),
            Work::Explain { model, place } => (of_repeat(model, place.repeat), place.fold),
            Work::Gather => (self.plan.pipeline.seed, 0),
        };
        derive_seed(seed, fold, self.node(node).kind.name)
    }

    /// The content of the rows that a stage passes on.
    pub(super) fn passed_on(&self, stage: NodeId, place: Place) -> Digest {
        self.facts(self.plan.fit(stage, place)).passes.unwrap_or_else(|| self.fold_facts(stage, place).fit)
    }

    /// Of a stage's artifact in a fold, those above it, and the code that restores them.
    pub(super) fn fitted_digest(&self, stage: NodeId, place: Place) -> Digest {
        let node = self.node(stage);
        let mut hasher = Hasher::new("fitted");
        let judge = matches!(node.stage, Stage::Search(_)).then(|| self.node(node.parents[0]));
        for restorer in judge.into_iter().chain([node]) {
            hasher.text(restorer.kind.name).number(restorer.kind.version.into());
            if matches!(&restorer.stage, Stage::Model(learner) if !learner.files().is_empty()) {
                hasher.digest(&restorer.identity);
            }
        }
        for &input in node.inputs.iter().filter(|&&input| self.node(input).is_fitted()) {
            hasher.digest(&self.fitted_digest(input, place));
        }
        hasher.digest(&self.digest(self.plan.fit(stage, place))).finish()
    }

    pub(super) fn add_positive(&self, key: &mut Hasher, stage: NodeId) {
        key.number(self.data_facts(stage).positive.map_or(u64::MAX, |class| class as u64));
    }

    fn add_gathered(&self, key: &mut Hasher, task: TaskId) {
        let id = self.plan.task(task).node;
        let node = self.node(id);
        for &model in &node.models {
            key.text(&self.node(model).name).digest(&self.data_facts(model).digest);
            self.add_positive(key.digest(&self.stage_digest(self.split_of(model))), model);
            self.plan.places(model).for_each(|place| _ = key.digest(&self.digest(self.plan.predict(model, place))));
        }
        self.add_cohorts(key, id);
        for explained in self.plan.tasks_of(id).start..task {
            self.finished(explained)
                .record
                .notes
                .iter()
                .fold(key.digest(&self.digest(explained)), |key, it| key.text(it));
        }
        if matches!(&node.stage, Stage::Summary(summary) if summary.reads_everything()) {
            key.text(&self.plan.pipeline.name);
            for stage in self.stages_above(id) {
                key.text(&stage.name).text(stage.kind).text(&stage.settings.to_string()).digest(&stage.digest);
                key.text(&stage.from.join("\n")).text(&stage.notes.join("\n"));
            }
        }
    }
}

pub(super) fn derive_seed(seed: u64, fold: u32, purpose: &str) -> u64 {
    Hasher::new("seed").number(seed).number(fold.into()).text(purpose).finish().to_seed()
}
