//! The lock file's text: lines of `stage.field: JSON`, which is also YAML.
//!
//! Every line names its stage, and the reader takes lines in any order. So however git interleaves two branches' lines,
//! a block is either whole or known to be broken.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::{Block, Definition, Lock, Measured};

const FORMAT: &str = "foldwise-lock: ";
const VERSION: &str = "1";
const ADVICE: &str = "# Written by `foldwise run`. Commit it. If a merge leaves it stale, run again.";

impl Lock {
    /// A file that is absent or empty has no blocks.
    pub fn read(path: &Path) -> Result<Self> {
        match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => read
                .map_err(anyhow::Error::from)
                .and_then(Self::parse)
                .with_context(|| format!("cannot use {}", path.display())),
        }
    }

    /// Whether the text is a foldwise lock, of any version.
    pub fn is_ours(text: &str) -> bool {
        text.lines().any(|line| line.starts_with(FORMAT))
    }

    pub fn parse(text: String) -> Result<Self> {
        if !Self::is_ours(&text) && !text.trim().is_empty() {
            bail!("it is not a foldwise lock file, and will not be replaced: move it, or rename the pipeline");
        }
        let mut lock = Self::default();
        let mut stages: BTreeMap<String, Json> = BTreeMap::new();
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match (line.strip_prefix(FORMAT), parse_line(line)) {
                (Some(VERSION), _) => {}
                (Some(version), _) => {
                    bail!("it has format {version}, and this foldwise reads {VERSION}: upgrade foldwise")
                }
                (None, None) => lock.has_stray_lines = true,
                (None, Some((stage, field, value))) => {
                    let fields = stages.entry(stage.clone()).or_default();
                    if !value.is_some_and(|value| insert(fields, &field, value)) {
                        lock.broken.insert(stage);
                    }
                }
            }
        }
        for (stage, fields) in stages {
            match (Definition::deserialize(&fields), Measured::deserialize(&fields)) {
                (Ok(definition), Ok(measured)) if !lock.broken.contains(&stage) && is_whole(&measured) => {
                    lock.blocks.insert(stage, Block { definition, measured });
                }
                _ => _ = lock.broken.insert(stage),
            }
        }
        Ok(Self { text: Some(text), ..lock })
    }

    pub fn render(&self) -> Result<String> {
        let mut text = format!("{ADVICE}\n{FORMAT}{VERSION}\n");
        for (stage, block) in &self.blocks {
            let mut fields = Map::new();
            for part in [serde_json::to_value(&block.definition)?, serde_json::to_value(&block.measured)?] {
                fields.extend(if let Json::Object(part) = part { part } else { Map::new() });
            }
            // A block begins and ends with lines that rarely change, so that edits of neighbours never touch.
            fields.shift_remove("version").map(|version| fields.insert("version".into(), version));
            text.push('\n');
            for (field, value) in &fields {
                match value {
                    Json::Object(inner) => inner
                        .iter()
                        .try_for_each(|(key, it)| write_line(&mut text, format!("{stage}.{field}.{key}"), it))?,
                    other => write_line(&mut text, format!("{stage}.{field}"), other)?,
                }
            }
        }
        Ok(text)
    }
}

fn write_line(text: &mut String, key: String, value: &Json) -> std::fmt::Result {
    let is_plain = key.chars().all(|it| it.is_alphanumeric() || "-_./[]=,+".contains(it));
    if is_plain { writeln!(text, "{key}: {value}") } else { writeln!(text, "{}: {value}", Json::from(key)) }
}

/// The stage, the field and, if it can be read, the value.
fn parse_line(line: &str) -> Option<(String, String, Option<Json>)> {
    let (key, value) = if line.starts_with('"') {
        let mut quoted = serde_json::Deserializer::from_str(line).into_iter::<String>();
        (quoted.next()?.ok()?, line[quoted.byte_offset()..].strip_prefix(": ")?)
    } else {
        line.split_once(": ").filter(|(key, _)| !key.contains(' ')).map(|(key, value)| (key.to_owned(), value))?
    };
    // A variant's suffix may have dots, and a field has no brackets.
    let after_suffix = key.rfind(']').unwrap_or(0);
    let dot = after_suffix + key[after_suffix..].find('.')?;
    Some((key[..dot].to_owned(), key[dot + 1..].to_owned(), serde_json::from_str(value).ok()))
}

/// Says whether the value agrees with any that the field already has.
fn insert(fields: &mut Json, field: &str, value: Json) -> bool {
    let mut target = fields;
    let (outer, key) = field.split_once('.').map_or((None, field), |(outer, key)| (Some(outer), key));
    if let Some(outer) = outer {
        target = &mut target[outer];
    }
    if target.is_null() {
        *target = Map::new().into();
    }
    target.as_object_mut().is_some_and(|map| map.insert(key.to_owned(), value).is_none_or(|old| old == map[key]))
}

fn is_whole(measured: &Measured) -> bool {
    measured.metrics.values().all(|values| values.len() == measured.folds.len())
}
