//! Writing users' names into YAML, so that they stay text.

use serde_json::Value as Json;

const WIDTH: usize = 118;
/// What this or another YAML reader takes for something other than text.
const RESERVED: &[&str] = &["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

/// In flow style, on one line.
pub fn value(json: &Json) -> String {
    match json {
        Json::String(it) => text(it),
        Json::Array(items) => format!("[{}]", items.iter().map(value).collect::<Vec<_>>().join(", ")),
        Json::Object(map) => format!("{{ {} }}", entries(map).join(", ")),
        other => other.to_string(),
    }
}

/// A setting of a stage in block style. What is too long for one line gets a line per item.
pub fn setting(name: &str, json: &Json) -> String {
    let line = format!("    {name}: {}\n", value(json));
    let items: Vec<String> = match json {
        Json::Array(items) if line.len() > WIDTH => items.iter().map(|item| format!("- {}", value(item))).collect(),
        Json::Object(map) if line.len() > WIDTH => entries(map),
        _ => return line,
    };
    format!("    {name}:\n      {}\n", items.join("\n      "))
}

fn entries(map: &serde_json::Map<String, Json>) -> Vec<String> {
    map.iter().map(|(key, item)| format!("{}: {}", text(key), value(item))).collect()
}

pub fn text(text: &str) -> String {
    let is_plain = (text.starts_with(|it: char| it.is_alphabetic() || it == '/') || text.starts_with("../"))
        && text.chars().all(|it| it.is_alphanumeric() || " _-./".contains(it))
        && !text.ends_with(' ')
        && !RESERVED.contains(&text.to_lowercase().as_str());
    if is_plain {
        text.to_owned()
    } else if text.contains(is_unprintable) {
        format!("\"{}\"", spelt_out(&text.replace('\\', "\\\\").replace('"', "\\\"")))
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

/// Lines that no name in `text` can break out of.
pub fn comment(indent: usize, text: &str) -> String {
    let start = format!("{}# ", " ".repeat(indent));
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(&start)
        .subsequent_indent(&start)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&spelt_out(text), options) + "\n"
}

/// Whether YAML forbids it, some reader ends a line at it, or it turns the text around in an editor.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn spelt_out(text: &str) -> String {
    text.chars().map(|it| if is_unprintable(it) { format!("\\u{:04x}", it as u32) } else { it.into() }).collect()
}
