//! A fitted model as plain data, and the one way from there to something that predicts.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use foldwise_api::{Artifact, Chain, Conform, Device, Kind, Predictor, Select, Stage, Transform};
use serde_json::Value as Json;

use crate::spec::build_in;

/// A model with every fitted stage that new rows pass through. Resampling is not among them.
#[derive(Clone)]
pub struct Fitted {
    pub conform: Conform,
    /// Parents first. The last is the model.
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    pub name: String,
    pub kind: Kind,
    pub settings: Json,
    /// For a search, the kind and settings of its model, which restores the artifact.
    pub judge: Option<(Kind, Json)>,
    /// What the paths in the settings are relative to.
    pub folder: PathBuf,
    /// Places in [`Fitted::steps`]: a combination's members, or else the step that its rows come from, if any.
    pub parents: Vec<usize>,
    pub artifact: Arc<Artifact>,
}

impl Fitted {
    /// From rows as they were loaded to the model's answers. `device` is for the networks among the steps.
    pub fn chain(&self, device: Device) -> Result<Chain> {
        let mut chain = self.chain_to(self.steps.len().checked_sub(1).context("the model has no steps")?, device)?;
        chain.transforms.insert(0, Arc::new(self.conform.clone()));
        Ok(chain)
    }

    /// Without the columns that selections keep from every model among the steps, so that new rows may lack them.
    pub fn trimmed(self) -> Result<Self> {
        // Per step, the columns that pass the first selection on each way to it. Nothing means all.
        let mut needs: Vec<Option<HashSet<&str>>> = Vec::new();
        for (place, step) in self.steps.iter().enumerate() {
            let mut above = Vec::new();
            for &parent in self.parents_of(place)? {
                let is_selection =
                    self.steps[parent].stage()?.is_model() && !matches!(step.stage()?, Stage::Combine(_));
                let selected = is_selection.then(|| kept(&self.steps[parent].artifact)).transpose()?;
                above.push(needs[parent].clone().or(selected.map(HashSet::from_iter)));
            }
            let above = above.into_iter().reduce(|all, more| Some(&all? | &more?)).flatten();
            let selects = matches!(step.stage()?, Stage::Search(searcher) if searcher.selects_columns());
            needs.push(above.or(selects.then(|| kept(&step.artifact)).transpose()?.map(HashSet::from_iter)));
        }
        let (needed, mut columns) = (needs.pop().flatten(), self.conform.columns().to_vec());
        columns.retain(|(name, _)| needed.as_ref().is_none_or(|needed| needed.contains(name.as_str())));
        Ok(Self { conform: Conform::of_columns(columns), ..self })
    }

    fn chain_to(&self, place: usize, device: Device) -> Result<Chain> {
        let step = &self.steps[place];
        let parents = self.parents_of(place)?;
        let (transforms, predictor) = match step.stage()? {
            Stage::Combine(combiner) => {
                let mut members = parents.iter().map(|&it| self.chain_to(it, device)).collect::<Result<Vec<_>>>()?;
                match members.pop_if(|_| parents.len() == 1) {
                    Some(only) => (only.transforms, combiner.restore(&step.artifact, vec![only.predictor])?),
                    None => {
                        let members = members.into_iter().map(|chain| Arc::new(chain) as Arc<dyn Predictor>);
                        (Vec::new(), combiner.restore(&step.artifact, members.collect())?)
                    }
                }
            }
            Stage::Search(searcher) => {
                (self.transforms_into(place)?, searcher.restore(&step.artifact, step.predictor(device)?)?)
            }
            _ => (self.transforms_into(place)?, step.predictor(device)?),
        };
        Ok(Chain { transforms, predictor })
    }

    fn transforms_into(&self, mut place: usize) -> Result<Vec<Arc<dyn Transform>>> {
        let mut transforms = Vec::new();
        while let Some(&above) = self.parents_of(place)?.first() {
            transforms.push(transform(&self.steps[above].stage()?, &self.steps[above].artifact)?);
            place = above;
        }
        transforms.reverse();
        Ok(transforms)
    }

    /// Checked, since steps may come from a file.
    fn parents_of(&self, place: usize) -> Result<&[usize]> {
        let step = &self.steps[place];
        anyhow::ensure!(step.parents.iter().all(|&parent| parent < place), "`{}` comes before its input", step.name);
        Ok(&step.parents)
    }
}

impl Step {
    /// The kind and settings that restore the artifact.
    pub fn learner(&self) -> (&Kind, &Json) {
        self.judge.as_ref().map_or((&self.kind, &self.settings), |(kind, settings)| (kind, settings))
    }

    fn stage(&self) -> Result<Stage> {
        Ok(build_in(&self.folder, &self.kind, &self.settings)?.0)
    }

    fn predictor(&self, device: Device) -> Result<Arc<dyn Predictor>> {
        let (kind, settings) = self.learner();
        let Stage::Model(learner) = build_in(&self.folder, kind, settings)?.0 else {
            bail!("`{}` is not a model", self.name);
        };
        learner.restore(&self.artifact, if learner.uses_accelerator() { device } else { Device::Cpu })
    }
}

/// What a transform or a selection does to the rows that pass through it.
pub(crate) fn transform(stage: &Stage, artifact: &Artifact) -> Result<Arc<dyn Transform>> {
    match stage {
        Stage::Transform(transformer) => transformer.restore(artifact),
        _ => Ok(Arc::new(Select(kept(artifact)?.map(str::to_owned).collect()))),
    }
}

fn kept(selection: &Artifact) -> Result<impl Iterator<Item = &str>> {
    let kept = selection.table("kept")?.text("feature")?;
    anyhow::ensure!(!kept.distinct().is_empty(), "a selection keeps no column");
    Ok(kept.iter().flatten())
}
