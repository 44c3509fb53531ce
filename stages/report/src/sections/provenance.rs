//! What was run: the graph, and each stage's settings and digest.

use anyhow::Result;
use foldwise_api::StageInfo;
use serde_json::Value;

use super::graph;
use crate::page::Page;
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words::name;

/// As many as git shows of a commit in a large repository.
const DIGEST_LETTERS: usize = 12;

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let stages = sources.study.stages();
    let caption = "The pipeline, from top to bottom and left to right. Blue stages below a split ran once per fold, and \
                   orange ones gather the folds.";
    page.figure("pipeline", caption, graph::figure(stages))?;

    let row = |stage: &StageInfo| {
        let digest: String = stage.digest.to_string().chars().take(DIGEST_LETTERS).collect();
        [stage.name.clone(), stage.kind.to_owned(), stage.from.join(", "), settings(&stage.settings), digest]
            .map(Entry::from)
    };
    let sheet = Sheet::new(["Stage", "Kind", "From", "Settings", "Digest"], stages.iter().map(row));
    page.appendix("stages", "Each stage's settings, with defaults filled in, and the digest of its results.", sheet)?;

    let is_shown_above = |stage: &&StageInfo| matches!(stage.kind, "load" | "split" | "evaluate" | "significance-test");
    let others = stages.iter().filter(|stage| !is_shown_above(stage));
    page.list(others.flat_map(|stage| stage.notes.iter().map(|note| format!("{}: {note}", name(&stage.name)))));
    Ok(())
}

/// In YAML's flow style, without the settings that are not set.
fn settings(value: &Value) -> String {
    let nested = |value: &Value| if value.is_object() { format!("{{{}}}", settings(value)) } else { settings(value) };
    let is_set = |value: &Value| {
        !value.is_null() && *value != Value::Array(Vec::new()) && *value != Value::Object(Default::default())
    };
    match value {
        Value::Object(map) => {
            let set = map.iter().filter(|(_, value)| is_set(value));
            set.map(|(key, value)| format!("{key}: {}", nested(value))).collect::<Vec<_>>().join(", ")
        }
        Value::Array(items) => format!("[{}]", items.iter().map(nested).collect::<Vec<_>>().join(", ")),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
