//! The results above a stage that gathers folds, as that stage may see them.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Stage, StageInfo, Study, Table, TestedCohort, TestedFold, TestedModel};

use super::{Results, predictions};
use crate::plan::{Place, Work};
use crate::spec::NodeId;

struct Above<'a> {
    results: &'a Results<'a>,
    gatherer: NodeId,
    stages: Vec<StageInfo>,
    cohorts: Vec<TestedCohort>,
}

impl Results<'_> {
    pub(super) fn study(&self, gatherer: NodeId, cohorts: Vec<TestedCohort>) -> impl Study {
        let reads_everything = matches!(&self.node(gatherer).stage, Stage::Summary(it) if it.reads_everything());
        Above {
            results: self,
            gatherer,
            cohorts,
            stages: if reads_everything { self.stages_above(gatherer) } else { Vec::new() },
        }
    }

    /// By depth and then by name, so that the order of the file decides nothing.
    pub(super) fn stages_above(&self, gatherer: NodeId) -> Vec<StageInfo> {
        let mut above = self.plan.pipeline.with_ancestors(&self.node(gatherer).parents);
        let mut depths = vec![0; self.plan.pipeline.nodes.len()];
        for &id in &above {
            depths[id] = self.node(id).parents.iter().map(|&parent| depths[parent] + 1).max().unwrap_or(0);
        }
        above.sort_by_key(|&id| (depths[id], &self.node(id).name));
        let describe = |id: NodeId| StageInfo {
            name: self.node(id).name.clone(),
            kind: self.node(id).kind.name,
            from: self.plan.pipeline.names_of(&self.node(id).parents),
            settings: self.node(id).parameters.clone(),
            digest: self.stage_digest(id),
            notes: self.notes(id),
        };
        above.into_iter().map(describe).collect()
    }

    /// A stage's notes, each once. One that only some folds have says which.
    pub fn notes(&self, stage: NodeId) -> Vec<String> {
        let mut notes: Vec<(&str, Vec<Work>)> = Vec::new();
        for (task, record) in self.shown_tasks(stage).filter_map(|task| Some((task, self.record(task)?))) {
            for note in &record.notes {
                let place = notes.iter().position(|(known, _)| known == note).unwrap_or_else(|| {
                    notes.push((note, Vec::new()));
                    notes.len() - 1
                });
                notes[place].1.push(self.plan.task(task).work);
            }
        }
        let repeats = self.node(stage).split.map_or(1, |split| self.node(split).seeds.len());
        let label = |work: &Work| match work.repeat_and_fold() {
            (_, Some(fold)) if repeats == 1 => Some(format!("fold {fold}")),
            (Some(repeat), Some(fold)) => Some(format!("repeat {repeat} fold {fold}")),
            (repeat, _) => repeat.map(|repeat| format!("repeat {repeat}")),
        };
        let everywhere = if self.node(stage).is_fitted() { self.plan.places(stage).count() } else { repeats };
        let word = |(note, tasks): &(&str, Vec<Work>)| match tasks.len() {
            some if some >= everywhere => note.to_string(),
            1..=3 => format!("{note} ({})", tasks.iter().filter_map(label).collect::<Vec<_>>().join(", ")),
            some => format!("{note} ({some} times in {everywhere})"),
        };
        notes.iter().map(word).collect()
    }

    fn tested_model(&self, model: NodeId) -> Result<TestedModel> {
        let data = self.dataset(model)?.clone();
        let tested_fold = |place: Place| {
            let facts = self.fold_facts(model, place);
            let rows = self.folds(model, place.repeat)?.folds[place.fold as usize].test.clone();
            Ok(TestedFold {
                repeat: place.repeat,
                fold: place.fold,
                labels: rows.iter().map(|&row| data.rows.labels[row as usize]).collect(),
                rows,
                probabilities: predictions::restore(
                    &*self.artifact(self.plan.predict(model, place))?,
                    &data.classes.names,
                )?,
                fit_rows: facts.train_rows + facts.validation_rows,
                identity: facts.identity,
            })
        };
        let folds = self.plan.places(model).map(tested_fold).collect::<Result<_>>()?;
        let groups = Arc::new(self.folds(model, 0)?.groups.clone());
        Ok(TestedModel { name: self.node(model).name.clone(), data, folds, groups })
    }
}

impl Study for Above<'_> {
    fn models(&self) -> Result<Vec<TestedModel>> {
        self.results.node(self.gatherer).models.iter().map(|&model| self.results.tested_model(model)).collect()
    }

    fn cohorts(&self) -> Result<Vec<TestedCohort>> {
        Ok(self.cohorts.clone())
    }

    fn name(&self) -> &str {
        if self.stages.is_empty() { "" } else { &self.results.plan.pipeline.name }
    }

    fn stages(&self) -> &[StageInfo] {
        &self.stages
    }

    fn table(&self, stage: &str, table: &str) -> Result<Option<Table>> {
        let is_above = self.stages.iter().any(|above| above.name == stage);
        match self.results.plan.pipeline.nodes.iter().position(|node| node.name == stage).filter(|_| is_above) {
            Some(stage) => self.results.table(stage, table),
            None => Ok(None),
        }
    }
}
