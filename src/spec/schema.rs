//! The JSON Schema of pipeline files and the stage reference, both from the stages' parameter types.

use std::fmt::Write;

use foldwise_api::Kind;
use serde_json::{Value as Json, json};

use super::typed::describe;

/// A kind's schema, with the keys that every stage has.
pub(super) fn with_common_keys(kind: &Kind) -> Json {
    let mut schema = (kind.schema)();
    schema["properties"]["kind"] = json!({"const": kind.name, "type": "string"});
    schema["properties"]["from"] = json!({
        "description": "The stage, or stages, whose results this one takes.",
        "type": ["string", "array"],
        "items": {"type": "string"},
    });
    schema["properties"]["each"] = json!({
        "description": "Settings with a list of values each. There is a variant of the stage per combination.",
        "type": "object",
        "additionalProperties": {"type": "array"},
    });
    schema
}

/// For editors: completion, documentation and most of `validate`'s checks on single stages.
pub fn json_schema(kinds: &[Kind]) -> Json {
    let settings_of = |kind: &Kind| {
        let mut settings = with_common_keys(kind);
        settings.as_object_mut().map(|schema| schema.shift_remove("$schema"));
        admit_unquoted_text(&mut settings);
        json!({"if": {"properties": {"kind": {"const": kind.name}}, "required": ["kind"]}, "then": settings})
    };
    let stage = json!({
        "type": "object",
        "properties": {
            "kind": {"enum": kinds.iter().map(|kind| kind.name).collect::<Vec<_>>()},
            "like": {"description": "A stage whose whole chain this one copies.", "type": "string"},
            "with": {"description": "What differs in the copy, as `stage.setting: value`.", "type": "object"},
        },
        "anyOf": [{"required": ["kind"]}, {"required": ["like"]}, {"required": ["each"]}],
        "if": {"required": ["like"]},
        "else": {"allOf": kinds.iter().map(settings_of).collect::<Vec<_>>()},
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "foldwise pipeline",
        "type": "object",
        "properties": {
            "name": {"description": "Names the folder under results/. The file's name by default.", "type": "string"},
            "seed": {"description": "Decides the folds and every random choice.", "type": "integer", "minimum": 0, "default": super::DEFAULT_SEED},
            "remote": {"description": "The shared cache: a folder, or s3://BUCKET/PREFIX.", "type": "string"},
            "include": {"description": "Files whose stages join these.", "type": ["string", "array"], "items": {"type": "string"}},
            "stages": {"type": "object", "additionalProperties": stage},
        },
        "additionalProperties": false,
    })
}

/// `positive: 1` is text to us, but a number to an editor.
fn admit_unquoted_text(schema: &mut Json) {
    let lists_words = schema.get("enum").or(schema.get("const")).is_some();
    match schema {
        Json::Object(keywords) => {
            for (keyword, value) in keywords {
                let mut types = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
                if keyword == "type" && !lists_words && types.contains(&json!("string")) {
                    types.extend([json!("number"), json!("boolean")]);
                    *value = types.into();
                } else {
                    admit_unquoted_text(value);
                }
            }
        }
        Json::Array(schemas) => schemas.iter_mut().for_each(admit_unquoted_text),
        _ => {}
    }
}

/// Every kind with its settings, as Markdown.
pub fn reference(kinds: &[Kind]) -> String {
    let cell = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    let links: Vec<String> = kinds.iter().map(|kind| format!("[`{0}`](#{0})", kind.name)).collect();
    let mut page = format!(
        "# Stages\n\n<!-- Written by `foldwise schema --format markdown`. Edit the parameter types instead. -->\n\n\
         Every stage also takes `kind`, `from` and `each`: see [pipelines](pipelines.md).\n\n{}\n",
        links.join(" · ")
    );
    for kind in kinds {
        let schema = (kind.schema)();
        _ = write!(page, "\n## {}\n\n{}\n", kind.name, schema["description"].as_str().unwrap_or_default());
        for (place, (name, setting)) in schema["properties"].as_object().into_iter().flatten().enumerate() {
            if place == 0 {
                page += "\n| Setting | Takes | Default | Meaning |\n|---|---|---|---|\n";
            }
            let default = match &setting["default"] {
                Json::Null => String::new(),
                Json::String(word) if word.is_empty() => String::new(),
                Json::String(word) => format!("`{word}`"),
                other => format!("`{other}`"),
            };
            let meaning = setting["description"].as_str().unwrap_or_default().to_owned() + &choices(setting);
            _ = writeln!(page, "| `{name}` | {} | {} | {} |", cell(&describe(setting)), cell(&default), cell(&meaning));
        }
    }
    page
}

/// The documented words of a setting, or of a list's items.
fn choices(schema: &Json) -> String {
    let own = schema["const"]
        .as_str()
        .zip(schema["description"].as_str())
        .map(|(word, meaning)| format!("<br>`{word}`: {meaning}"));
    let alternatives = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut nested: Vec<String> = alternatives.chain(schema.get("items")).map(choices).collect();
    nested.dedup();
    own.unwrap_or_default() + &nested.concat()
}
