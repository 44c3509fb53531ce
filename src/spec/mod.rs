//! From YAML to a checked pipeline. No data is read here, and all errors are reported together.

mod diagnostics;
mod document;
mod each;
mod like;
mod link;
mod placement;
pub mod schema;
mod typed;
mod yaml;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub use diagnostics::{Diagnostic, Diagnostics, Span, suggest};
pub use document::is_folder_name;
use document::{Declared, Document};
pub use each::names;
use foldwise_api::{Digest, Hasher, Kind, Stage};
use serde_json::Value as Json;

use crate::Usage;

const DEFAULT_SEED: u64 = 42;
const MAX_STAGE_FOLDS: usize = 2_000_000;

/// A place in [`Pipeline::nodes`].
pub type NodeId = usize;

pub struct Pipeline {
    pub path: PathBuf,
    pub name: String,
    pub seed: u64,
    /// Parents come before their children.
    pub nodes: Vec<Node>,
    /// Whether `--set` changed it from what its file says.
    pub overridden: bool,
    pub warnings: Diagnostics,
}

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
    /// The split that this stage is, or runs under.
    pub split: Option<NodeId>,
    /// For a split, a seed per repeat.
    pub seeds: Vec<u64>,
    /// For a stage that gathers, the models that its parents are or lead to, by name.
    pub models: Vec<NodeId>,
    /// What its paths are relative to.
    pub folder: PathBuf,
    /// Without its variant's suffix.
    pub bare_name: String,
    suffix: Vec<String>,
    span: Span,
    /// As [`Self::parameters`], with the unkeyed ones too.
    settings: Json,
    written: yaml::Map,
    sound: bool,
}

impl Pipeline {
    /// Reads and checks a pipeline file. Each of `overrides` is a `stage.setting=value`.
    pub fn read(path: &Path, overrides: &[String], kinds: &[Kind]) -> Result<Self, Diagnostics> {
        Self::read_through(&|path| fs::read_to_string(path), path, overrides, kinds)
    }

    pub(crate) fn read_through(
        open: document::Open,
        path: &Path,
        overrides: &[String],
        kinds: &[Kind],
    ) -> Result<Self, Diagnostics> {
        let mut diagnostics = Diagnostics::default();
        let mut document = Document::read(path, open, overrides, &mut diagnostics);
        if !document.complete {
            return Err(diagnostics);
        }
        like::resolve(&mut document.stages, &mut diagnostics);
        let seed = document.seed.unwrap_or(DEFAULT_SEED);
        let nodes = link::link(&document.stages, kinds, seed, &mut diagnostics);
        check_size(&nodes, &mut diagnostics);
        if diagnostics.errors() > 0 {
            return Err(diagnostics);
        }
        let name = document.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
        Ok(Self { path: path.into(), name, seed, nodes, overridden: !overrides.is_empty(), warnings: diagnostics })
    }

    /// The files that a pipeline file includes, directly or not, as canonical paths.
    pub fn includes(path: &Path) -> Vec<PathBuf> {
        Document::read(path, &|path| fs::read_to_string(path), &[], &mut Diagnostics::default())
            .files
            .into_iter()
            .skip(1)
            .collect()
    }

    /// The stages with these names. A bare name means all its variants.
    pub fn select(&self, given: &[String]) -> Result<Vec<NodeId>, Usage> {
        let mut selected = Vec::new();
        for name in given {
            let before = selected.len();
            selected.extend((0..self.nodes.len()).filter(|&id| names(name, &self.nodes[id].name)));
            if selected.len() == before {
                let help = suggest(name, self.nodes.iter().map(|node| node.name.as_str()));
                return Err(Usage(format!("there is no stage `{name}`: {help}")));
            }
        }
        Ok(selected)
    }

    /// As [`Self::select`], but no names mean every stage.
    pub fn select_or_all(&self, given: &[String]) -> Result<Vec<NodeId>, Usage> {
        if given.is_empty() { Ok((0..self.nodes.len()).collect()) } else { self.select(given) }
    }

    pub fn names_of(&self, stages: &[NodeId]) -> Vec<String> {
        stages.iter().map(|&id| self.nodes[id].name.clone()).collect()
    }

    /// These stages and all above them, parents first.
    pub fn with_ancestors(&self, stages: &[NodeId]) -> Vec<NodeId> {
        let mut found = BTreeSet::new();
        let mut unvisited = stages.to_vec();
        while let Some(id) = unvisited.pop() {
            if found.insert(id) {
                unvisited.extend(&self.nodes[id].parents);
            }
        }
        found.into_iter().collect()
    }

    /// The stages from a `load` down to `id`, through first parents.
    pub fn lineage(&self, id: NodeId) -> Vec<NodeId> {
        lineage(id, &self.nodes)
    }

    /// The stages below the split, down to `id`.
    pub fn fitted_chain(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.lineage(id).into_iter().filter(|&id| self.nodes[id].is_fitted())
    }

    /// The `load` stage that `id` comes from, through first parents.
    pub fn source_of(&self, id: NodeId) -> NodeId {
        self.nodes[id].parents.first().map_or(id, |&parent| self.source_of(parent))
    }

    /// The model that a calibration adjusts. Any other stage is its own.
    pub fn learner_of(&self, id: NodeId) -> NodeId {
        match self.nodes[id].stage {
            Stage::Calibrate(_) => self.learner_of(self.nodes[id].parents[0]),
            _ => id,
        }
    }

    /// The columns that the splits of a `load` stage group by.
    pub fn group_columns(&self, source: NodeId) -> Vec<String> {
        let splits = self.nodes.iter().filter(|node| node.parents == [source]);
        splits.flat_map(Node::group_columns).map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn check_size(nodes: &[Node], diagnostics: &mut Diagnostics) {
    let folds =
        |node: &Node| node.split.map(|split| nodes[split].repeats_and_folds()).map_or(0, |(r, k)| r.saturating_mul(k));
    let mut total = 0usize;
    for node in nodes {
        total = node
            .models
            .iter()
            .map(|&model| folds(&nodes[model]))
            .chain([folds(node)])
            .fold(total, usize::saturating_add);
        if total > MAX_STAGE_FOLDS {
            let message =
                format!("with `{}`, stages times folds and repeats are more than {MAX_STAGE_FOLDS}", node.bare_name);
            return diagnostics.error(&node.span, message, "use fewer variants, folds or seeds");
        }
    }
}

fn lineage(id: NodeId, nodes: &[Node]) -> Vec<NodeId> {
    let mut lineage: Vec<_> = std::iter::successors(Some(id), |&id| nodes[id].parents.first().copied()).collect();
    lineage.reverse();
    lineage
}

impl Node {
    fn new(declared: &Declared, suffix: Vec<String>, kind: Kind, stage: Stage, settings: &Json, seed: u64) -> Self {
        let mut parameters = settings.clone();
        if let Some(parameters) = parameters.as_object_mut() {
            parameters.retain(|key, _| !kind.unkeyed.contains(&key.as_str()));
        }
        parameters.sort_all_objects();
        let identity =
            Hasher::new("stage").text(kind.name).number(kind.version.into()).text(&parameters.to_string()).finish();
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
            split: None,
            seeds,
            models: Vec::new(),
            folder: declared.folder.clone(),
            bare_name: declared.name.clone(),
            suffix,
            span: declared.span.clone(),
            settings: settings.clone(),
            written: yaml::Map::default(),
            sound: true,
        }
    }

    /// Fills in what follows from the parents, for a node that is about to join `nodes`.
    fn attach(&mut self, mut parents: Vec<NodeId>, nodes: &[Node]) {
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
        self.parents = parents;
    }

    /// Whether it predicts.
    pub fn is_model(&self) -> bool {
        matches!(self.stage, Stage::Model(_) | Stage::Calibrate(_))
    }

    /// Whether it learns from a fold's rows.
    pub fn is_fitted(&self) -> bool {
        self.is_model() || matches!(self.stage, Stage::Transform(_) | Stage::Resample(_))
    }

    /// Whether it is fitted, and other stages can be fitted on what it makes of the rows.
    pub fn passes_rows(&self) -> bool {
        match &self.stage {
            Stage::Model(learner) => learner.selects_columns(),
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

    /// The checksums that a `load` stage demands of its files.
    pub fn checksums(&self) -> Vec<String> {
        let listed = self.settings["sha256"].as_array().into_iter().flatten();
        listed.filter_map(Json::as_str).map(str::to_ascii_lowercase).collect()
    }

    /// The columns that a split cuts by. They are no features below it.
    pub fn group_columns(&self) -> Vec<&str> {
        match &self.stage {
            Stage::Split(splitter) => splitter.columns(),
            _ => Vec::new(),
        }
    }
}
