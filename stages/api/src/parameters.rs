//! How a kind of stage declares its settings, and objects to them.

use anyhow::Result;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Stage;

/// The settings of one kind of stage.
///
/// The type's JSON Schema is the one source of validation, editor completion and the stage reference, so its doc
/// comments are written for users. Derive it with `#[serde(default, deny_unknown_fields)]`, and give ranges with
/// `#[schemars(range(min = 1))]` or `#[schemars(extend("exclusiveMinimum" = 0))]`. A setting may be a boolean, a
/// number, text, a unit enum, an `Option`, a `Vec`, a `BTreeMap`, a struct or an untagged enum of those. Text is read
/// as written, so `01` and `true` reach a `String` unchanged.
pub trait Parameters: Serialize + DeserializeOwned + JsonSchema + 'static {
    /// The name in pipelines.
    const KIND: &'static str;
    /// Part of every key. Raise it whenever the same settings and rows give another result.
    const VERSION: u32;
    /// Settings that say where something is, and so stay out of keys and lock files.
    const UNKEYED: &'static [&'static str] = &[];

    /// What the schema cannot say: settings that conflict with each other or with the stage's place in the pipeline.
    fn problems(&self, _placement: &Placement) -> Vec<Problem> {
        Vec::new()
    }

    fn into_stage(self) -> Stage;
}

/// What is known of a stage's surroundings without any data.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// For a stage that works fold by fold, its `from` stage. For one that gathers, each model that it gathers.
    pub upstream: Vec<Upstream>,
}

#[derive(Clone, Debug)]
pub struct Upstream {
    /// With its variant's suffix, if it has one.
    pub name: String,
    /// The kinds from `load` down to this stage.
    pub kinds: Vec<&'static str>,
    /// Folds per repeat; 0 above a split.
    pub folds: usize,
    pub repeats: usize,
}

/// An objection to a stage's settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The setting to point at.
    pub setting: &'static str,
    pub message: String,
    /// What to write instead.
    pub help: String,
    /// A warning does not stop the run.
    pub is_warning: bool,
}

impl Problem {
    pub fn error(setting: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { setting, message: message.into(), help: help.into(), is_warning: false }
    }

    pub fn warning(setting: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::error(setting, message, help) }
    }
}

/// The candidate that `given` is most likely a slip for, if any is near.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let scored = candidates.into_iter().map(|it| (strsim::jaro_winkler(&given, &it.to_lowercase()), it));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// An entry of the registry: a [`Parameters`] type with the type erased.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub version: u32,
    pub unkeyed: &'static [&'static str],
    /// The settings' JSON Schema, with no references in it.
    pub schema: fn() -> Value,
    /// The stage with these settings, and the settings with defaults filled in.
    pub build: fn(&Value) -> Result<(Stage, Value)>,
    /// [`Parameters::problems`] of settings that `build` accepts.
    pub problems: fn(&Value, &Placement) -> Vec<Problem>,
}

impl Kind {
    pub const fn of<P: Parameters>() -> Self {
        Self {
            name: P::KIND,
            version: P::VERSION,
            unkeyed: P::UNKEYED,
            schema: || {
                let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
                settings.into_generator().into_root_schema_for::<P>().to_value()
            },
            build: |settings| {
                let parameters = P::deserialize(settings)?;
                let resolved = serde_json::to_value(&parameters)?;
                Ok((parameters.into_stage(), resolved))
            },
            problems: |settings, placement| P::deserialize(settings).map_or(Vec::new(), |it| it.problems(placement)),
        }
    }
}

/// A list that may be written as its only item. Both spellings have one key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct OneOrMany<T>(pub Vec<T>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Written<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::Many(items) => items,
            Written::One(item) => vec![item],
        }))
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("OneOrMany_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Written::<T>::json_schema(generator)
    }
}
