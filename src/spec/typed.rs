//! Reads YAML as the JSON that a schema asks for, and reports every value that does not fit.
//!
//! Deserialising directly would stop at the first error, and would turn the label `01` into the number 1.

use serde_json::{Number, Value as Json};

use super::diagnostics::{Diagnostics, Span, suggest};
use super::yaml::{Map, Value, Yaml};

/// The value for the setting `name`, or nothing after reporting why not.
pub fn read(name: &str, yaml: &Yaml, schema: &Json, diagnostics: &mut Diagnostics) -> Option<Json> {
    let forms = forms(schema);
    let of_type = |wanted| forms.iter().find(|form| form.type_name == wanted);
    let misfit = match &yaml.value {
        Value::Scalar { .. } => {
            // Any scalar can be text, so text is tried last.
            let (text, others): (Vec<_>, Vec<_>) = forms.iter().partition(|form| form.type_name == "string");
            others.iter().chain(&text).find_map(|form| form.scalar(yaml))
        }
        Value::List(items) => match of_type("array") {
            Some(form) => return read_list(name, &yaml.span, items, form.schema, diagnostics),
            None => None,
        },
        Value::Map(map) => match of_type("object") {
            Some(form) => {
                let (json, whole) = read_settings(&format!("`{name}`"), &yaml.span, map, form.schema, diagnostics);
                return whole.then_some(json);
            }
            None => None,
        },
    };
    misfit.or_else(|| {
        let written = yaml.compact();
        let found = if yaml.is_null() { "nothing".into() } else { format!("`{written}`") };
        let message = format!("`{name}` must be {}, not {found}", describe(schema));
        diagnostics.error(&yaml.span, message, advise(yaml, &forms, schema));
        None
    })
}

/// The settings that fit, and whether all did. `owner` is what messages call the mapping.
pub fn read_settings(
    owner: &str,
    span: &Span,
    map: &Map,
    schema: &Json,
    diagnostics: &mut Diagnostics,
) -> (Json, bool) {
    let known = || schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let free_form = schema.get("additionalProperties").filter(|schema| schema.is_object());
    let mut settings = serde_json::Map::new();
    for entry in &map.0 {
        match schema["properties"].get(&entry.key).or(free_form) {
            Some(schema) => {
                settings.extend(read(&entry.key, &entry.value, schema, diagnostics).map(|it| (entry.key.clone(), it)))
            }
            None => {
                let message = format!("unknown key `{}` in {owner}", entry.key);
                diagnostics.error(&entry.key_span, message, suggest(&entry.key, known()));
            }
        }
    }
    let mut whole = settings.len() == map.0.len();
    for key in schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str) {
        if map.get(key).is_none() {
            let help = format!("add `{key}`: {}", describe(&schema["properties"][key]));
            diagnostics.error(span, format!("{owner} needs `{key}`"), help);
            whole = false;
        }
    }
    (settings.into(), whole)
}

fn read_list(name: &str, span: &Span, items: &[Yaml], schema: &Json, diagnostics: &mut Diagnostics) -> Option<Json> {
    let bound = |key: &str| schema[key].as_u64().map(|bound| bound as usize);
    let (fewest, most) = (bound("minItems").unwrap_or(0), bound("maxItems").unwrap_or(usize::MAX));
    if !(fewest..=most).contains(&items.len()) {
        let (limit, wanted) = if items.len() < fewest { ("at least", fewest) } else { ("at most", most) };
        let message = format!("`{name}` has {} values", items.len());
        diagnostics.error(span, message, format!("give {limit} {wanted}"));
        return None;
    }
    // A tuple has a schema for each place.
    let schema_at = |place: usize| schema["items"].get(place).unwrap_or(&schema["items"]);
    let values: Vec<_> =
        items.iter().enumerate().map(|(place, it)| read(name, it, schema_at(place), diagnostics)).collect();
    values.into_iter().collect()
}

/// What a schema accepts, in words.
pub fn describe(schema: &Json) -> String {
    let forms = forms(schema);
    let mut parts: Vec<String> =
        forms.iter().filter(|form| form.type_name != "null").flat_map(Form::describe).collect();
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} or {last}", parts.join(", ")) }
}

fn advise(yaml: &Yaml, forms: &[Form], schema: &Json) -> String {
    let unquoted =
        yaml.text().map(|text| Yaml { value: Value::Scalar { text: text.into(), quoted: false }, ..yaml.clone() });
    let words: Vec<&str> = forms.iter().flat_map(Form::words).collect();
    let takes = |type_name| forms.iter().any(|form| form.type_name == type_name);
    match (&yaml.value, schema.get("default").filter(|default| !default.is_null())) {
        _ if unquoted.is_some_and(|it| forms.iter().any(|form| form.scalar(&it).is_some())) => {
            "remove the quotes".into()
        }
        (Value::Scalar { text, .. }, _) if !words.is_empty() => suggest(text, words),
        (Value::Scalar { text, .. }, _) if takes("array") && !yaml.is_null() => {
            format!("write a list, with commas between its items: [{text}]")
        }
        (Value::List(_), _) if forms.iter().all(|form| ["object", "null"].contains(&form.type_name)) => {
            let keys = forms.iter().filter_map(|form| form.schema["properties"].as_object()).flat_map(|it| it.keys());
            let keys = Vec::from_iter(keys.map(|key| format!("{key}: …")));
            format!("write a mapping: {{ {} }}", if keys.is_empty() { "NAME: …".into() } else { keys.join(", ") })
        }
        (Value::List(_), _) => "give one value; to try several, list them under `each`".into(),
        (_, Some(default)) => format!("write such a value, or leave the setting out for its default, {default}"),
        _ => format!("write {}", describe(schema)),
    }
}

/// One of the types that a schema allows, with the part of the schema that constrains it.
struct Form<'a> {
    type_name: &'a str,
    schema: &'a Json,
}

fn forms(schema: &Json) -> Vec<Form<'_>> {
    if let Some(alternatives) = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].as_array()) {
        return alternatives.iter().flat_map(forms).collect();
    }
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    types.iter().map(|type_name| Form { type_name: type_name.as_str().unwrap_or("null"), schema }).collect()
}

/// Each keyword that bounds a number, its wording, and its test.
type Bound = (&'static str, &'static str, fn(&f64, &f64) -> bool);
const BOUNDS: [Bound; 4] = [
    ("minimum", "at least", f64::ge),
    ("exclusiveMinimum", "above", f64::gt),
    ("maximum", "at most", f64::le),
    ("exclusiveMaximum", "below", f64::lt),
];

impl<'a> Form<'a> {
    /// The only texts that are allowed, if the schema lists them.
    fn words(&self) -> Vec<&'a str> {
        let listed = self.schema["enum"].as_array().map_or(std::slice::from_ref(&self.schema["const"]), Vec::as_slice);
        listed.iter().filter(|_| self.type_name == "string").filter_map(Json::as_str).collect()
    }

    fn scalar(&self, yaml: &Yaml) -> Option<Json> {
        match self.type_name {
            "null" => yaml.is_null().then_some(Json::Null),
            "boolean" => match yaml.plain()? {
                "true" | "True" | "TRUE" => Some(true.into()),
                "false" | "False" | "FALSE" => Some(false.into()),
                _ => None,
            },
            "integer" | "number" => self.number(yaml.plain()?).map(Json::Number),
            "string" => {
                let (text, words) = (yaml.text().filter(|_| yaml.plain() != Some(""))?, self.words());
                (words.is_empty() || words.contains(&text)).then(|| text.into())
            }
            _ => None,
        }
    }

    fn number(&self, text: &str) -> Option<Number> {
        let value: f64 = text.parse().ok()?;
        let within = |(key, _, holds): &Bound| self.schema[key].as_f64().is_none_or(|bound| holds(&value, &bound));
        if !BOUNDS.iter().all(within) {
            return None;
        }
        match self.type_name {
            "number" => Number::from_f64(value),
            // Parsed again, since a float does not hold every seed. `1e3` is whole too.
            _ => {
                text.parse::<u64>().map(Number::from).ok().or_else(|| {
                    (value.fract() == 0.0 && value.abs() < 2f64.powi(53)).then(|| Number::from(value as i64))
                })
            }
        }
    }

    fn describe(&self) -> Vec<String> {
        let bounded = |noun: &str| {
            let bound = |(key, words, _): &Bound| Some(format!("{words} {}", self.schema[key].as_f64()?));
            let bounds: Vec<String> = BOUNDS.iter().filter_map(bound).collect();
            if bounds.is_empty() { noun.to_owned() } else { format!("{noun} ({})", bounds.join(" and ")) }
        };
        match self.type_name {
            "boolean" => vec!["`true`".into(), "`false`".into()],
            "integer" => vec![bounded("a whole number")],
            "number" => vec![bounded("a number")],
            "string" if self.words().is_empty() => vec!["text".into()],
            "string" => self.words().iter().map(|word| format!("`{word}`")).collect(),
            "array" => vec!["a list".into()],
            _ => vec!["a mapping".into()],
        }
    }
}
