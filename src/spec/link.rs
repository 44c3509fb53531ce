//! Builds each declared stage's variants and joins them to their parents.

use std::collections::HashMap;

use foldwise_api::{Kind, Stage};
use serde_json::Value as Json;

use super::diagnostics::{Diagnostics, Span, suggest};
use super::document::{Declared, no_such_stage};
use super::each::{self, Variant};
use super::limits::{Budget, MAX_CHAIN, MAX_STAGES, chain_is_too_long};
use super::open::{Open, Reading};
use super::yaml::{self, Map, Yaml};
use super::{Node, NodeId, build_in, cohorts, placement, trials, typed};

pub fn link(stages: &[Declared], kinds: &[Kind], seed: u64, open: Open, diagnostics: &mut Diagnostics) -> Vec<Node> {
    let places = stages.iter().enumerate().map(|(place, stage)| (stage.name.as_str(), place)).collect();
    let mut linker = Linker {
        stages,
        places,
        kinds,
        seed,
        open,
        schemas: HashMap::new(),
        drafts: Vec::new(),
        built: vec![None; stages.len()],
        path: Vec::new(),
        nodes: Vec::new(),
        depths: Vec::new(),
        budget: Budget::default(),
        diagnostics,
    };
    linker.drafts = stages.iter().map(|stage| linker.draft_all(stage)).collect();
    (0..stages.len()).for_each(|place| _ = linker.build(place));
    linker.nodes
}

/// A variant whose settings have been read, before its parents are known.
struct Draft {
    variant: Variant,
    kind: Kind,
    settings: Json,
    /// Whether all settings were accepted. If not, defaults stand in so that the wiring can still be checked.
    sound: bool,
    /// Built once to learn the variant's role, and again for each parent that it follows.
    stage: Stage,
}

struct Linker<'a> {
    stages: &'a [Declared],
    places: HashMap<&'a str, usize>,
    kinds: &'a [Kind],
    seed: u64,
    open: Open<'a>,
    schemas: HashMap<&'static str, Json>,
    drafts: Vec<Vec<Draft>>,
    built: Vec<Option<Vec<NodeId>>>,
    /// The stages that are waiting for their parents, for naming a cycle.
    path: Vec<usize>,
    nodes: Vec<Node>,
    /// By node, the longest chain that ends in it.
    depths: Vec<usize>,
    budget: Budget,
    diagnostics: &'a mut Diagnostics,
}

impl Linker<'_> {
    fn draft_all(&mut self, stage: &Declared) -> Vec<Draft> {
        if stage.settings.get("like").is_some() {
            return Vec::new();
        }
        let variants = each::variants(stage, &mut self.budget, self.diagnostics);
        variants.into_iter().filter_map(|variant| self.draft(stage, variant)).collect()
    }

    fn draft(&mut self, declared: &Declared, variant: Variant) -> Option<Draft> {
        if self.diagnostics.is_full() {
            return None;
        }
        let kind = self.kind_of(declared, &variant.settings)?;
        let mut own = variant.settings.clone();
        own.0.retain(|entry| !["kind", "from"].contains(&entry.key.as_str()));
        let schema = self.schemas.entry(kind.name).or_insert_with(|| super::schema::with_common_keys(&kind));
        let owner = format!("this `{}` stage", kind.name);
        let (settings, sound) = typed::read_settings(&owner, &declared.span, &own, schema, self.diagnostics);
        match (kind.build)(&settings) {
            Ok((stage, settings)) => Some(Draft { variant, kind, settings, sound, stage }),
            Err(_) if !sound => None,
            Err(error) => {
                let help = format!("`foldwise schema --format markdown` lists the settings of `{}`", kind.name);
                self.diagnostics.error(&declared.span, format!("`{}`: {error}", declared.name), help);
                None
            }
        }
    }

    fn kind_of(&mut self, declared: &Declared, settings: &Map) -> Option<Kind> {
        let Some(written) = settings.get("kind") else {
            let help = "write it as `name: { kind: split, from: data }`, or copy another stage with `like`";
            self.diagnostics.error(&declared.span, format!("stage `{}` has no `kind`", declared.name), help);
            return None;
        };
        let name = written.compact();
        let kind = self.kinds.iter().find(|kind| kind.name == name).copied();
        if kind.is_none() {
            let help = suggest(&name, self.kinds.iter().map(|kind| kind.name));
            self.diagnostics.error(&written.span, format!("unknown kind `{name}`"), help);
        }
        kind
    }

    /// The nodes of a declared stage. There are none if it or a stage above it is beyond checking.
    fn build(&mut self, place: usize) -> Vec<NodeId> {
        if let Some(built) = &self.built[place] {
            return built.clone();
        }
        let declared = &self.stages[place];
        if self.path.len() == MAX_CHAIN {
            chain_is_too_long(&declared.span, self.diagnostics);
            self.built[place] = Some(Vec::new());
            return Vec::new();
        }
        self.path.push(place);
        let drafts = std::mem::take(&mut self.drafts[place]);
        if drafts.is_empty() {
            // Its `from` may still be wrong, which the user wants to know now.
            declared.settings.get("from").iter().for_each(|from| _ = self.resolve_all(from));
        }
        let built: Vec<NodeId> = drafts.iter().flat_map(|draft| self.build_variant(declared, draft)).collect();
        self.drafts[place] = drafts;
        self.path.pop();
        self.built[place] = Some(built.clone());
        built
    }

    fn build_variant(&mut self, declared: &Declared, draft: &Draft) -> Vec<NodeId> {
        if !self.budget.has_room() {
            return Vec::new();
        }
        let from = draft.variant.settings.get("from");
        let span = from.map_or(&declared.span, |from| &from.span);
        let parents = match (from, &draft.stage) {
            (Some(from), _) => self.resolve_all(from),
            (None, Stage::Summary(_)) => self.all_that_fit(&draft.stage),
            (None, _) => Some(Vec::new()),
        };
        let Some(parents) = parents else { return Vec::new() };
        let one_name =
            from.and_then(Yaml::text).or_else(|| from.filter(|from| from.items().len() == 1)?.items()[0].text());
        match one_name.filter(|_| !placement::joins_variants(&draft.stage)) {
            // A stage follows each variant of its parent, unless it names one of them.
            Some(name) => {
                let inherited = |node: &Node| if name.contains('[') { Vec::new() } else { node.suffix.clone() };
                let follow = |&parent: &NodeId| {
                    let suffix = inherited(&self.nodes[parent]);
                    self.add(declared, draft, suffix, vec![parent], span)
                };
                parents.iter().filter_map(follow).collect()
            }
            None => self.add(declared, draft, Vec::new(), parents, span).into_iter().collect(),
        }
    }

    fn add(
        &mut self,
        declared: &Declared,
        draft: &Draft,
        inherited: Vec<String>,
        parents: Vec<NodeId>,
        from: &Span,
    ) -> Option<NodeId> {
        if self.nodes.len() == MAX_STAGES {
            let message = format!("with its variants, the pipeline has more than {MAX_STAGES} stages");
            self.diagnostics.error(&declared.span, message, "list fewer values under `each`");
            return None;
        }
        let suffix = [inherited, draft.variant.suffix.clone()].concat();
        let depth = 1 + parents.iter().map(|&parent| self.depths[parent]).max().unwrap_or(0);
        if depth > MAX_CHAIN {
            chain_is_too_long(&declared.span, self.diagnostics);
            return None;
        }
        let gathered: usize = parents.iter().map(|&parent| self.nodes[parent].models.len().max(1)).sum();
        let size = draft.variant.size() + yaml::size_of_text(&suffix.concat()) + gathered;
        if !self.budget.spend(size, &declared.span, self.diagnostics) {
            return None;
        }
        let (stage, _) = build_in(&declared.folder, &draft.kind, &draft.settings).ok()?;
        let files = self.file_digests(declared, &stage);
        let named = draft.variant.settings.get(cohorts::SETTING).filter(|_| cohorts::are_named_by(&stage));
        let external = named.and_then(|names| self.resolve_all(names)).unwrap_or_default();
        let mut node = Node::new(declared, suffix, draft.kind, stage, &draft.settings, files, self.seed);
        node.written = draft.variant.settings.clone();
        node.sound = draft.sound;
        node.attach(parents, &self.nodes);
        placement::check(&node, from, &self.nodes, self.diagnostics).then(|| {
            node.trials = trials::of(&node, &self.nodes, self.diagnostics);
            self.budget.spend(node.trials.len(), &declared.span, self.diagnostics);
            cohorts::attach(&mut node, external, &self.nodes, self.diagnostics);
            self.nodes.push(node);
            self.depths.push(depth);
            self.nodes.len() - 1
        })
    }

    /// Read with the pipeline, so that an edited file changes recipes as an edited setting does.
    fn file_digests(&mut self, declared: &Declared, stage: &Stage) -> Option<Json> {
        let Stage::Model(learner) = stage else { return None };
        let mut digests = serde_json::Map::new();
        for file in learner.files() {
            match (self.open)(&declared.folder.join(file), Reading::Digest) {
                Ok(digest) => _ = digests.insert(file.into(), format!("{digest:.32}").into()),
                Err(error) => {
                    let span = declared.settings.get("files").map_or(&declared.span, |files| &files.span);
                    let help = "paths are relative to the pipeline file";
                    self.diagnostics.error(span, format!("cannot read `{file}`: {error}"), help);
                }
            }
        }
        (!digests.is_empty()).then(|| digests.into())
    }

    /// Nothing if any name leads nowhere.
    fn resolve_all(&mut self, from: &Yaml) -> Option<Vec<NodeId>> {
        let resolved: Vec<_> = from.items().iter().map(|name| self.resolve(name)).collect();
        (!resolved.iter().any(Vec::is_empty)).then(|| resolved.concat())
    }

    fn resolve(&mut self, written: &Yaml) -> Vec<NodeId> {
        let name = written.compact();
        let bare = name.split('[').next().unwrap_or_default();
        let Some(&place) = self.places.get(bare) else {
            no_such_stage(bare, &written.span, self.stages, self.diagnostics);
            return Vec::new();
        };
        if let Some(start) = self.path.iter().position(|&waiting| waiting == place) {
            let cycle: Vec<_> =
                self.path[start..].iter().chain([&place]).map(|&it| self.stages[it].name.as_str()).collect();
            let help = "change one `from`, so that the chain leads up to a `load` stage";
            self.diagnostics.error(&written.span, format!("the stages form a cycle: {}", cycle.join(" <- ")), help);
            return Vec::new();
        }
        let variants = self.build(place);
        let named: Vec<_> = variants.iter().copied().filter(|&id| each::names(&name, &self.nodes[id].name)).collect();
        if named.is_empty() && !variants.is_empty() {
            let help = suggest(&name, variants.iter().map(|&id| self.nodes[id].name.as_str()));
            self.diagnostics.error(&written.span, format!("`{bare}` has no variant `{name}`"), help);
        }
        named
    }

    /// The parents of a gathering stage that has no `from`. Nothing if a stage that might be one is broken.
    fn all_that_fit(&mut self, gatherer: &Stage) -> Option<Vec<NodeId>> {
        let fits = |drafts: &Vec<Draft>| drafts.iter().any(|it| placement::gathers(gatherer, &it.stage, it.kind.name));
        let places: Vec<usize> = (0..self.stages.len()).filter(|&place| fits(&self.drafts[place])).collect();
        let parents: Vec<NodeId> = places.into_iter().flat_map(|place| self.build(place)).collect();
        (!parents.is_empty() || self.diagnostics.errors() == 0).then_some(parents)
    }
}
