//! A checked stage, joined to its parents.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use foldwise_api::{Digest, Hasher, Kind, Learner, Stage};
use serde_json::Value as Json;

use super::diagnostics::Span;
use super::document::Declared;
use super::{NodeId, each, yaml};

/// The parameter that holds the digests of a stage's declared files.
const FILES: &str = "file_digests";

/// One stage, or one variant of a stage.
pub struct Node {
    /// With its variant's suffix.
    pub name: String,
    pub kind: Kind,
    pub stage: Stage,
    /// What decides the stage's results, with defaults filled in and keys sorted.
    pub parameters: Json,
    /// Of the kind, its version and the parameters.
    pub identity: Digest,
    /// Of the identity, the seeds and the parents' recipes. It needs no data, and is the same on every machine.
    pub recipe: Digest,
    pub parents: Vec<NodeId>,
    /// The stages whose fits it needs. For a search that is what its model is fitted on, and otherwise its parents.
    pub inputs: Vec<NodeId>,
    /// For a search, each trial's changes to its model's settings.
    pub trials: Vec<Json>,
    pub refit: Refit,
    /// The split that this stage is, or runs under.
    pub split: Option<NodeId>,
    /// For a split, a seed per repeat.
    pub seeds: Vec<u64>,
    /// For a stage that gathers, the models that its parents are or lead to, by name.
    pub models: Vec<NodeId>,
    /// For a stage that gathers, the `load` stages on which its models are also scored. They are its last parents.
    pub cohorts: Vec<NodeId>,
    /// What its paths are relative to.
    pub folder: PathBuf,
    /// Without its variant's suffix.
    pub bare_name: String,
    pub(super) suffix: Vec<String>,
    pub(super) span: Span,
    /// As [`Self::parameters`], with the unkeyed ones too.
    pub settings: Json,
    pub(super) written: yaml::Map,
    pub(super) sound: bool,
    searches_a_selection: bool,
}

/// What fitting a stage and those above it on other rows than an outer fold's comes to.
#[derive(Clone, Copy)]
pub struct Refit {
    /// As a recipe, but from below the split.
    pub method: Digest,
    pub reads_positive: bool,
    pub uses_accelerator: bool,
}

impl Node {
    /// `files` has a digest for each file that the stage declares, if it declares any.
    pub(super) fn new(
        declared: &Declared,
        suffix: Vec<String>,
        kind: Kind,
        stage: Stage,
        settings: &Json,
        files: Option<Json>,
        seed: u64,
    ) -> Self {
        let (mut parameters, identity) = parameters_and_identity(&kind, settings, files.as_ref());
        let seeds = match &stage {
            Stage::Split(splitter) if splitter.seeds().is_empty() => vec![seed],
            Stage::Split(splitter) => splitter.seeds().to_vec(),
            _ => Vec::new(),
        };
        if !seeds.is_empty() {
            parameters["seeds"] = seeds.clone().into();
        }
        Self {
            name: each::full_name(&declared.name, &suffix),
            kind,
            stage,
            parameters,
            identity,
            recipe: identity,
            parents: Vec::new(),
            inputs: Vec::new(),
            trials: Vec::new(),
            refit: Refit { method: identity, reads_positive: false, uses_accelerator: false },
            split: None,
            seeds,
            models: Vec::new(),
            cohorts: Vec::new(),
            folder: declared.folder.clone(),
            bare_name: declared.name.clone(),
            suffix,
            span: declared.span.clone(),
            settings: settings.clone(),
            written: yaml::Map::default(),
            sound: true,
            searches_a_selection: false,
        }
    }

    /// Fills in what follows from the parents, for a node that is about to join `nodes`.
    pub(super) fn attach(&mut self, mut parents: Vec<NodeId>, nodes: &[Node]) {
        // By name, so that the order of stages and of `from` decides nothing.
        let by_name = |ids: &mut Vec<NodeId>| {
            ids.sort_by_key(|&id| &nodes[id].name);
            ids.dedup();
        };
        by_name(&mut parents);
        match self.stage {
            Stage::Split(_) => self.split = Some(nodes.len()),
            Stage::Explain(_) | Stage::Summary(_) => {
                let models_of = |&id: &NodeId| if nodes[id].is_model() { vec![id] } else { nodes[id].models.clone() };
                self.models = parents.iter().flat_map(models_of).collect();
                by_name(&mut self.models);
            }
            _ => self.split = parents.first().and_then(|&parent| nodes[parent].split),
        }
        let mut recipe = Hasher::new("recipe");
        recipe.digest(&self.identity).values(&self.seeds);
        self.recipe = parents.iter().fold(&mut recipe, |recipe, &parent| recipe.digest(&nodes[parent].recipe)).finish();
        self.inputs = match (&self.stage, &parents[..]) {
            (Stage::Search(_), &[model]) => nodes[model].parents.clone(),
            _ => parents.clone(),
        };
        self.searches_a_selection =
            matches!(self.stage, Stage::Search(_)) && parents.iter().any(|&it| nodes[it].passes_rows());
        self.parents = parents;
        self.refit = self.refit_below(nodes);
    }

    fn refit_below(&self, nodes: &[Node]) -> Refit {
        let mut method = Hasher::new("method");
        method.digest(&self.identity);
        let mut reads_positive = self.reads_positive();
        let mut uses_accelerator = self.uses_accelerator();
        for parent in self.parents.iter().map(|&id| &nodes[id]).filter(|parent| parent.is_fitted()) {
            method.digest(&parent.refit.method).text(if self.takes_several() { &parent.name } else { "" });
            reads_positive |= parent.refit.reads_positive;
            uses_accelerator |= parent.refit.uses_accelerator;
        }
        Refit { method: method.finish(), reads_positive, uses_accelerator }
    }

    /// This model with some settings changed, and its identity then.
    pub fn varied(&self, changes: &Json) -> Result<(Box<dyn Learner>, Digest)> {
        let (Stage::Model(learner), settings) = build_in(&self.folder, &self.kind, &self.settings_with(changes))?
        else {
            bail!("`{}` is not a model with settings of its own", self.name);
        };
        Ok((learner, parameters_and_identity(&self.kind, &settings, self.parameters.get(FILES)).1))
    }

    pub(super) fn settings_with(&self, changes: &Json) -> Json {
        let mut settings = self.settings.clone();
        if changes.is_object() {
            merge(&mut settings, changes);
        }
        settings
    }

    /// Whether its fits are told the positive class.
    pub fn reads_positive(&self) -> bool {
        match &self.stage {
            Stage::Search(searcher) => searcher.reads_positive(),
            Stage::Combine(combiner) => combiner.reads_positive(),
            _ => false,
        }
    }

    /// Whether it is made of several models.
    pub fn takes_several(&self) -> bool {
        matches!(&self.stage, Stage::Combine(combiner) if combiner.takes_several())
    }

    /// Whether it predicts.
    pub fn is_model(&self) -> bool {
        self.stage.is_model()
    }

    /// Whether it is a model whose own fit takes an accelerator when the run has one.
    pub fn uses_accelerator(&self) -> bool {
        matches!(&self.stage, Stage::Model(learner) if learner.uses_accelerator())
    }

    /// Whether it learns from a fold's rows.
    pub fn is_fitted(&self) -> bool {
        self.is_model() || matches!(self.stage, Stage::Transform(_) | Stage::Resample(_))
    }

    /// Whether it is fitted, and other stages can be fitted on what it makes of the rows.
    pub fn passes_rows(&self) -> bool {
        match &self.stage {
            Stage::Model(learner) => learner.selects_columns(),
            Stage::Search(searcher) => searcher.selects_columns() || self.searches_a_selection,
            other => matches!(other, Stage::Transform(_) | Stage::Resample(_)),
        }
    }

    /// Of a split; otherwise zeros.
    pub fn repeats_and_folds(&self) -> (usize, usize) {
        match &self.stage {
            Stage::Split(splitter) => (self.seeds.len(), splitter.folds()),
            _ => (0, 0),
        }
    }

    /// [`Self::repeats_and_folds`] of the split that it is or runs under.
    pub fn folds_among(&self, nodes: &[Node]) -> (usize, usize) {
        self.split.map_or((0, 0), |split| nodes[split].repeats_and_folds())
    }

    /// Whether it is a split that sets validation rows aside.
    pub fn has_validation(&self) -> bool {
        matches!(&self.stage, Stage::Split(splitter) if splitter.has_validation())
    }

    /// The checksums that a `load` stage demands of its files.
    pub fn checksums(&self) -> Vec<String> {
        let listed = self.settings["sha256"].as_array().into_iter().flatten();
        listed.filter_map(Json::as_str).map(str::to_ascii_lowercase).collect()
    }

    /// The columns that a split cuts by. They are no features below it.
    pub fn group_columns(&self) -> Vec<&str> {
        match &self.stage {
            Stage::Split(splitter) => splitter.columns().into_iter().map(|(_, column)| column).collect(),
            _ => Vec::new(),
        }
    }
}

fn merge(settings: &mut Json, changes: &Json) {
    match changes.as_object().filter(|_| settings.is_object()) {
        Some(changes) => changes.iter().for_each(|(name, value)| merge(&mut settings[name], value)),
        None => *settings = changes.clone(),
    }
}

/// Of the settings that are keyed, sorted.
fn parameters_and_identity(kind: &Kind, settings: &Json, files: Option<&Json>) -> (Json, Digest) {
    let mut parameters = settings.clone();
    if let Some(parameters) = parameters.as_object_mut() {
        parameters.retain(|key, _| !kind.unkeyed.contains(&key.as_str()));
        parameters.extend(files.map(|files| (FILES.to_owned(), files.clone())));
    }
    parameters.sort_all_objects();
    let identity =
        Hasher::new("stage").text(kind.name).number(kind.version.into()).text(&parameters.to_string()).finish();
    (parameters, identity)
}

/// The stage with these settings, whose paths are relative to `folder`, and the settings with defaults filled in.
pub fn build_in(folder: &Path, kind: &Kind, settings: &Json) -> Result<(Stage, Json)> {
    let (mut stage, settings) = (kind.build)(settings)?;
    if let Stage::Model(learner) = &mut stage {
        learner.work_in(folder);
    }
    Ok((stage, settings))
}
