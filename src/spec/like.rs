//! Replaces each `like` stage by a copy of the chain that it names, with some settings changed.
//!
//! Only stages that change, and those below them, are copied. The copy of `gates` for `no-smote` is `no-smote/gates`.

use std::collections::{HashMap, HashSet};

use super::diagnostics::{Diagnostics, suggest};
use super::document::{Declared, no_such_stage};
use super::limits::{Budget, MAX_CHAIN, MAX_STAGES, MAX_VALUES, chain_is_too_long};
use super::yaml::{Entry, Value, Yaml};

/// A stage that cannot be resolved keeps its `like`, and has been reported.
pub fn resolve(stages: &mut Vec<Declared>, diagnostics: &mut Diagnostics) {
    let mut progress = Progress::default();
    for place in 0..stages.len() {
        resolve_one(place, stages, &mut progress, diagnostics);
    }
}

#[derive(Default)]
struct Progress {
    started: HashSet<usize>,
    /// The stages that are waiting for their originals or their parents to be copied.
    depth: usize,
    budget: Budget,
}

fn resolve_one(place: usize, stages: &mut Vec<Declared>, progress: &mut Progress, diagnostics: &mut Diagnostics) {
    let Some(like) = stages[place].settings.get("like").cloned() else { return };
    if !progress.started.insert(place) || !progress.budget.has_room() || diagnostics.is_full() {
        return;
    }
    let mut own = stages[place].clone();
    let original = like.compact();
    if !stages.iter().any(|stage| stage.name == original) {
        return no_such_stage(&original, &like.span, stages, diagnostics);
    }
    own.settings.remove("like");
    let changes = match own.settings.remove("with").map(|entry| entry.value) {
        None => Vec::new(),
        Some(Yaml { value: Value::Map(changes), .. }) => changes.0,
        Some(other) => {
            return diagnostics.error(
                &other.span,
                "`with` must be a mapping",
                "write `with: { stage.setting: value }`",
            );
        }
    };
    let errors = diagnostics.errors();
    let mut copier = Copier { own: &own, changes: &changes, copies: HashMap::new(), stages, progress, diagnostics };
    let Some((mut copy, _)) = copier.changed(&original) else {
        if diagnostics.errors() == errors {
            let message = format!("`{}` is like `{original}`, which cannot be copied", own.name);
            diagnostics.error(&like.span, message, "stages cannot be like each other in a cycle");
        }
        return;
    };
    let chain: Vec<&str> = copier.copies.keys().map(|name| last_part(name)).collect();
    for change in &changes {
        let stage = change.key.split_once('.').map(|(stage, _)| stage);
        if !stage.is_some_and(|stage| chain.contains(&stage)) {
            let mut chain = chain.clone();
            chain.sort_unstable();
            let message = format!("`{}` is not a setting of a stage in the chain of `{original}`", change.key);
            let help = format!("write `stage.setting`; {}", suggest(stage.unwrap_or_default(), chain));
            copier.diagnostics.error(&change.key_span, message, help);
        }
    }
    own.settings.0.iter().for_each(|entry| copy.set(&entry.key, &entry.key_span, entry.value.clone()));
    stages[place] = Declared { name: own.name, span: own.span, ..copy };
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

struct Copier<'a> {
    own: &'a Declared,
    changes: &'a [Entry],
    /// Each stage of the chain, with the name of its copy if it has one.
    copies: HashMap<String, Option<String>>,
    stages: &'a mut Vec<Declared>,
    progress: &'a mut Progress,
    diagnostics: &'a mut Diagnostics,
}

impl Copier<'_> {
    /// The stage with the changes made to it and above it, and whether there were any.
    fn changed(&mut self, name: &str) -> Option<(Declared, bool)> {
        let place = self.stages.iter().position(|stage| stage.name == name)?;
        if self.progress.depth == MAX_CHAIN {
            chain_is_too_long(&self.own.span, self.diagnostics);
            return None;
        }
        self.progress.depth += 1;
        let changed = self.change(place, name);
        self.progress.depth -= 1;
        changed
    }

    fn change(&mut self, place: usize, name: &str) -> Option<(Declared, bool)> {
        resolve_one(place, self.stages, self.progress, self.diagnostics);
        let original = Some(&self.stages[place].settings).filter(|settings| settings.get("like").is_none())?;
        // A stage counts for more than its settings, since each is searched for among the others.
        let size = original.size() + MAX_VALUES / MAX_STAGES / 2;
        let mut stage =
            self.progress.budget.spend(size, &self.own.span, self.diagnostics).then(|| self.stages[place].clone())?;
        self.copies.insert(name.to_owned(), None);
        let mut differs = false;
        for change in self.changes {
            if let Some((_, setting)) = change.key.split_once('.').filter(|(stage, _)| *stage == last_part(name)) {
                stage.set(setting, &change.key_span, change.value.clone());
                if setting == "path" {
                    stage.folder = self.own.folder.clone();
                }
                differs = true;
            }
        }
        if let Some(mut from) = stage.settings.remove("from") {
            let parents = match &mut from.value.value {
                Value::List(items) => items.iter_mut().map(|item| &mut item.value).collect(),
                other => vec![other],
            };
            for parent in parents {
                let Value::Scalar { text, .. } = parent else { continue };
                let bare = text.split('[').next().unwrap_or_default().to_owned();
                if let Some(copy) = self.copy_of(&bare) {
                    text.replace_range(..bare.len(), &copy);
                    differs = true;
                }
            }
            stage.settings.set(from);
        }
        Some((stage, differs))
    }

    fn copy_of(&mut self, name: &str) -> Option<String> {
        if let Some(known) = self.copies.get(name) {
            return known.clone();
        }
        let (stage, _) = self.changed(name).filter(|(_, differs)| *differs)?;
        let copy = format!("{}/{}", self.own.name, last_part(name));
        self.stages.push(Declared { name: copy.clone(), ..stage });
        self.copies.insert(name.to_owned(), Some(copy.clone()));
        Some(copy)
    }
}
