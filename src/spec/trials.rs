//! A search's trials, each checked as if the user had written its settings.

use std::sync::Arc;

use foldwise_api::{Problem, Stage};
use serde_json::Value as Json;

use super::diagnostics::{Diagnostics, SourceText};
use super::{Node, placement, typed, yaml};

/// None if the node is no search, or after reporting what is wrong with them.
pub fn of(node: &Node, nodes: &[Node], diagnostics: &mut Diagnostics) -> Vec<Json> {
    let (Stage::Search(searcher), &[model]) = (&node.stage, &node.parents[..]) else { return Vec::new() };
    let model = &nodes[model];
    if !(node.sound && model.sound) {
        return Vec::new();
    }
    let schema = (model.kind.schema)();
    let checked = |changes: Json| {
        let changes = typed_changes(&changes, model, &schema)?;
        check(&changes, model, nodes).map(|()| changes)
    };
    let trials = searcher.trials(&model.kind, &model.settings).and_then(|it| it.into_iter().map(checked).collect());
    trials.map_err(|problem| diagnostics.push(node.locate(problem))).unwrap_or_default()
}

fn typed_changes(changes: &Json, model: &Node, schema: &Json) -> Result<Json, Problem> {
    let mut found = Diagnostics::default();
    let source = Arc::new(SourceText { name: String::new(), text: changes.to_string() });
    let written = yaml::parse(&source, 0, &mut found);
    let mut schema = schema.clone();
    schema["required"] = Json::Null;
    let owner = format!("`{}`", model.kind.name);
    let read = written.and_then(|it| Some(typed::read_settings(&owner, &it.span, it.map()?, &schema, &mut found).0));
    match found.sorted().first() {
        Some(first) => Err(Problem::error("space", format!("a trial is refused: {}", first.message), &first.help)),
        None => Ok(read.unwrap_or_default()),
    }
}

fn check(changes: &Json, model: &Node, nodes: &[Node]) -> Result<(), Problem> {
    let refuse =
        |why: String, help: &str| Problem::error("space", format!("the trial {changes} is refused: {why}"), help);
    let (learner, _) = model.varied(changes).map_err(|error| refuse(error.to_string(), "narrow `space`"))?;
    if let Some(setting) = learner.needs_validation()
        && model.split.is_some_and(|split| !nodes[split].has_validation())
        && changes.get(setting).is_some()
    {
        return Err(refuse(format!("`{setting}` needs validation rows"), "add `validation: 0.1` to the split"));
    }
    let problems = (model.kind.problems)(&model.settings_with(changes), &placement::below(&model.parents, nodes));
    let first = problems.into_iter().find(|problem| !problem.is_warning);
    first
        .filter(|_| changes != &Json::Object(Default::default()))
        .map_or(Ok(()), |it| Err(refuse(it.message, &it.help)))
}
