//! The values that a setting may take, and drawing trials from them.

use std::collections::{BTreeMap, HashSet};

use foldwise_api::{Problem, Task};
use rand::RngExt;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Each run of this many draws visits every part of every range once, which a few independent draws would not.
const STRATA: usize = 8;
/// Enough to meet every combination of a space that is no larger than the budget.
const DRAWS_PER_TRIAL: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Dimension {
    Values(#[schemars(length(min = 1))] Vec<Option<Choice>>),
    Range(Range),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Choice {
    Switch(bool),
    Whole(i64),
    Number(f64),
    Word(String),
    Sizes(Vec<u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    pub min: f64,
    pub max: f64,
    /// Whether each factor of ten gets as many trials as any other.
    #[serde(default)]
    pub log: bool,
    /// Whether to draw whole numbers only. It is implied for a setting that takes no others, and is for a program's
    /// parameters, whose types are not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
}

/// Changes to `settings`, of which the first is none. A longer list begins with the shorter one.
pub fn draw(
    space: &BTreeMap<String, Dimension>,
    schema: &Value,
    settings: &Value,
    count: usize,
) -> Result<Vec<Value>, Problem> {
    space.iter().try_for_each(|(name, dimension)| dimension.check(name))?;
    let mut trials = vec![json!({})];
    let written = space.keys().map(|name| name.split('.').fold(settings, |within, key| &within[key]).clone());
    let mut seen = HashSet::from([fingerprint(&written.collect::<Vec<_>>())]);
    for draw in 0..count * DRAWS_PER_TRIAL {
        if trials.len() == count {
            break;
        }
        let value = |(name, it): (&String, &Dimension)| it.at(position(name, draw), takes_whole_numbers(schema, name));
        let values: Vec<Value> = space.iter().map(value).collect();
        if seen.insert(fingerprint(&values)) {
            let mut changes = json!({});
            for (name, value) in space.keys().zip(values) {
                *name.split('.').fold(&mut changes, entry) = value;
            }
            trials.push(changes);
        }
    }
    Ok(trials)
}

fn entry<'a>(within: &'a mut Value, key: &str) -> &'a mut Value {
    if !within.is_object() {
        *within = json!({});
    }
    &mut within[key]
}

/// Equal for 1 and 1.0.
fn fingerprint(values: &[Value]) -> Vec<String> {
    values.iter().map(|value| value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string())).collect()
}

/// From 0 up to 1. The stream is fixed, so that trials are known without a seed and are the same in every fold.
fn position(setting: &str, draw: usize) -> f64 {
    let mut random = Task::seeded((draw / STRATA) as u64).random(setting);
    let mut positions: [f64; STRATA] = std::array::from_fn(|it| (it as f64 + random.random::<f64>()) / STRATA as f64);
    positions.shuffle(&mut random);
    positions[draw % STRATA]
}

fn takes_whole_numbers(schema: &Value, name: &str) -> bool {
    let types = &name.split('.').fold(schema, |within, key| &within["properties"][key])["type"];
    types == "integer" || types.as_array().is_some_and(|types| types.contains(&json!("integer")))
}

impl Dimension {
    fn check(&self, name: &str) -> Result<(), Problem> {
        match *self {
            Self::Range(Range { min, max, .. }) if min > max => {
                Err(Problem::error("space", format!("the range of `{name}` is empty"), "swap `min` and `max`"))
            }
            Self::Range(Range { min, log: true, .. }) if min <= 0.0 => Err(Problem::error(
                "space",
                format!("the range of `{name}` is logarithmic and starts at {min}"),
                "give a `min` above 0, or remove `log`",
            )),
            _ => Ok(()),
        }
    }

    fn at(&self, position: f64, is_whole: bool) -> Value {
        match *self {
            Self::Values(ref values) => {
                json!(values[((position * values.len() as f64) as usize).min(values.len() - 1)])
            }
            Self::Range(Range { min, max, log, whole }) => {
                let is_whole = is_whole || whole;
                let end = if is_whole { max + 1.0 } else { max };
                let value = if log { min * (end / min).powf(position) } else { min + (end - min) * position };
                match is_whole {
                    true => json!(value.min(max).floor() as i64),
                    // Three digits are easy to copy into a pipeline, and the same on every platform.
                    false => json!(format!("{value:.2e}").parse().unwrap_or(value).clamp(min, max)),
                }
            }
        }
    }
}
