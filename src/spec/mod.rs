//! From YAML to a checked pipeline. No data is read here, and all errors are reported together.

mod cohorts;
mod diagnostics;
mod document;
mod each;
mod like;
mod limits;
mod link;
mod node;
mod open;
mod placement;
pub mod schema;
mod snapshot;
mod trials;
mod typed;
mod yaml;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use diagnostics::{Diagnostic, Diagnostics, suggest};
use document::Document;
pub use document::is_folder_name;
pub use each::names;
use foldwise_api::{Kind, Learner, Stage};
use limits::MAX_STAGE_FOLDS;
pub use node::{Node, build_in};
pub use open::Reading;
pub use snapshot::Snapshot;

use crate::Usage;

const DEFAULT_SEED: u64 = 42;

/// A place in [`Pipeline::nodes`].
pub type NodeId = usize;

pub struct Pipeline {
    pub path: PathBuf,
    pub name: String,
    pub seed: u64,
    /// Where its team shares results. It is in no key.
    pub remote: Option<foldwise_cache::Location>,
    /// Parents come before their children.
    pub nodes: Vec<Node>,
    /// Whether `--set` changed it from what its file says.
    pub overridden: bool,
    pub warnings: Diagnostics,
    pub(crate) snapshot: Snapshot,
}

impl Pipeline {
    /// Reads and checks a pipeline file. Each of `overrides` is a `stage.setting=value`.
    pub fn read(path: &Path, overrides: &[String], kinds: &[Kind]) -> Result<Self, Diagnostics> {
        Self::read_through(&open::from_disk, path, overrides, kinds)
    }

    pub(crate) fn read_through(
        open: open::Open,
        path: &Path,
        overrides: &[String],
        kinds: &[Kind],
    ) -> Result<Self, Diagnostics> {
        let (texts, digests) = (RefCell::new(BTreeMap::new()), RefCell::new(BTreeMap::new()));
        // A file that is asked for twice reads the same both times.
        let open = &|path: &Path, reading| {
            let mut known = if reading == Reading::Text { &texts } else { &digests }.borrow_mut();
            let read = known.get(path).cloned().map_or_else(|| open(path, reading), Ok)?;
            Ok(known.entry(path.to_owned()).or_insert(read).clone())
        };
        let mut diagnostics = Diagnostics::default();
        let mut document = Document::read(path, open, overrides, &mut diagnostics);
        if !document.complete {
            return Err(diagnostics);
        }
        like::resolve(&mut document.stages, &mut diagnostics);
        let seed = document.seed.unwrap_or(DEFAULT_SEED);
        let nodes = link::link(&document.stages, kinds, seed, open, &mut diagnostics);
        check_size(&nodes, &mut diagnostics);
        if diagnostics.errors() > 0 {
            return Err(diagnostics);
        }
        let name = document.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
        let snapshot =
            Snapshot { path: path.into(), overrides: overrides.into(), texts: texts.take(), digests: digests.take() };
        Ok(Self {
            path: path.into(),
            name,
            seed,
            remote: document.remote,
            nodes,
            overridden: !overrides.is_empty(),
            warnings: diagnostics,
            snapshot,
        })
    }

    /// The files that a pipeline file includes, directly or not, as canonical paths.
    pub fn includes(path: &Path) -> Vec<PathBuf> {
        Document::read(path, &open::from_disk, &[], &mut Diagnostics::default()).files.into_iter().skip(1).collect()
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

    /// The `load` stage that `id` comes from, through first parents.
    pub fn source_of(&self, id: NodeId) -> NodeId {
        self.nodes[id].parents.first().map_or(id, |&parent| self.source_of(parent))
    }

    /// The models and searches whose answers a model is made of. Any but a combination is its own.
    pub fn learners_of(&self, model: NodeId) -> BTreeSet<NodeId> {
        match self.nodes[model].stage {
            Stage::Combine(_) => self.nodes[model].parents.iter().flat_map(|&it| self.learners_of(it)).collect(),
            _ => BTreeSet::from([model]),
        }
    }

    /// What fits and restores one of [`Self::learners_of`].
    pub fn learner(&self, id: NodeId) -> &dyn Learner {
        match &self.nodes[id].stage {
            Stage::Model(learner) => learner.as_ref(),
            _ => self.learner(self.nodes[id].parents[0]),
        }
    }

    /// The columns that the splits of a `load` stage group by.
    pub fn group_columns(&self, source: NodeId) -> Vec<String> {
        let splits = self.nodes.iter().filter(|node| node.parents == [source]);
        splits.flat_map(Node::group_columns).map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn check_size(nodes: &[Node], diagnostics: &mut Diagnostics) {
    let folds = |node: &Node| {
        let (repeats, folds) = node.folds_among(nodes);
        repeats.saturating_mul(folds)
    };
    let mut total = 0usize;
    for node in nodes {
        total = node
            .models
            .iter()
            .map(|&model| folds(&nodes[model]))
            .chain([folds(node).saturating_mul(1 + node.trials.len())])
            .fold(total, usize::saturating_add);
        if total > MAX_STAGE_FOLDS {
            let message = format!(
                "with `{}`, stages and trials times folds and repeats are more than {MAX_STAGE_FOLDS}",
                node.bare_name
            );
            return diagnostics.error(&node.span, message, "use fewer variants, folds or seeds");
        }
    }
}

fn lineage(id: NodeId, nodes: &[Node]) -> Vec<NodeId> {
    let mut lineage: Vec<_> = std::iter::successors(Some(id), |&id| nodes[id].parents.first().copied()).collect();
    lineage.reverse();
    lineage
}
