//! How two definitions of a stage differ, setting by setting.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value as Json;

use super::Definition;

impl Definition {
    /// Nothing if the recipes agree, so that renaming a stage above is no change.
    pub fn changes_to(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut compare = |step: Option<&String>, setting: &str, before: Json, after: Json| {
            changes.extend((before != after).then(|| Change {
                step: step.cloned(),
                setting: setting.into(),
                before,
                after,
            }));
        };
        if self.recipe == new.recipe {
            return Vec::new();
        }
        compare(None, "kind", self.kind.clone().into(), new.kind.clone().into());
        let mut settings = Vec::new();
        if self.kind == new.kind {
            compare(None, "version", self.version.into(), new.version.into());
            settings.push((None, &self.parameters, &new.parameters));
        }
        compare(None, "from", self.from.join(", ").into(), new.from.join(", ").into());
        let shared = new.steps.iter().filter_map(|(name, after)| Some((Some(name), self.steps.get(name)?, after)));
        for (step, before, after) in settings.into_iter().chain(shared) {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                match (before.get(key), after.get(key)) {
                    (Some(Json::Object(before)), Some(Json::Object(after))) => {
                        for inner in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                            let [before, after] = [before, after].map(|it| it.get(inner).cloned().into());
                            compare(step, &format!("{key}.{inner}"), before, after);
                        }
                    }
                    (before, after) => compare(step, key, before.cloned().into(), after.cloned().into()),
                }
            }
        }
        if self.from == new.from {
            let [before, after] = [self, new].map(|it| it.steps.keys().cloned().collect::<Vec<_>>().join(", "));
            compare(None, "steps", before.into(), after.into());
        }
        changes
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The step above the stage that the setting belongs to, if it is not the stage's own.
    pub step: Option<String>,
    pub setting: String,
    pub before: Json,
    pub after: Json,
}

impl Change {
    /// A value as a pipeline would write it.
    pub fn written(value: &Json) -> String {
        match value {
            Json::Null => "unset".into(),
            Json::String(text) if text.is_empty() => "none".into(),
            Json::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_VALUE: usize = 80;
        let step = self.step.as_ref().map(|step| format!("{step}.")).unwrap_or_default();
        let [before, after] = [&self.before, &self.after].map(Self::written);
        write!(formatter, "{step}{} changed", self.setting)?;
        if before.len().max(after.len()) > LONGEST_VALUE {
            Ok(())
        } else {
            write!(formatter, " from {before} to {after}")
        }
    }
}

pub fn list_changes(changes: &[Change]) -> String {
    changes.iter().map(Change::to_string).collect::<Vec<_>>().join("; ")
}
