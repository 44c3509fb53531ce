//! Turns `each` into one variant of a stage per combination of values.

use std::collections::HashSet;

use super::diagnostics::Diagnostics;
use super::document::Declared;
use super::limits::{Budget, MAX_STAGES};
use super::yaml::{Entry, Map, Value, size_of_text};

#[derive(Clone)]
pub struct Variant {
    /// `setting=value` for each varied setting, sorted so that reordering `each` renames nothing.
    pub suffix: Vec<String>,
    pub settings: Map,
}

impl Variant {
    /// See [`super::yaml::Yaml::size`].
    pub fn size(&self) -> usize {
        self.settings.size() + self.suffix.iter().map(|label| size_of_text(label)).sum::<usize>()
    }
}

pub fn variants(stage: &Declared, budget: &mut Budget, diagnostics: &mut Diagnostics) -> Vec<Variant> {
    const HELP: &str = "write `each: { max_depth: [4, 8] }`";
    let mut settings = stage.settings.clone();
    let each = settings.remove("each");
    let mut variants = vec![Variant { suffix: Vec::new(), settings }];
    let Some(Entry { value: each, .. }) = each else { return variants };
    let Value::Map(Map(mut varied)) = each.value else {
        diagnostics.error(&each.span, "`each` must be a mapping from settings to lists", HELP);
        return variants;
    };
    varied.sort_by(|a, b| a.key.cmp(&b.key));
    for Entry { key, key_span, value } in &varied {
        let values = value.items();
        if !matches!(value.value, Value::List(_)) || values.is_empty() {
            diagnostics.error(&value.span, format!("`each` needs a list of values for `{key}`"), HELP);
            continue;
        }
        if variants.len() * values.len() > MAX_STAGES {
            diagnostics.error(key_span, format!("`each` makes more than {MAX_STAGES} variants"), "list fewer values");
            continue;
        }
        // Each variant so far is copied for each value.
        let copied = values.len() * variants.iter().map(Variant::size).sum::<usize>();
        if !budget.spend(copied + variants.len() * value.size(), key_span, diagnostics) {
            return Vec::new();
        }
        if stage.settings.get_at(key).is_some() {
            diagnostics.error(key_span, format!("`{key}` is both set and under `each`"), "keep one of the two");
        }
        if let Some((parent, _)) = key.split_once('.')
            && (varied.iter().any(|it| it.key == parent)
                || stage.settings.get(parent).is_some_and(|it| it.map().is_none()))
        {
            diagnostics.error(
                key_span,
                format!("`{key}` would replace what `{parent}` is given"),
                "keep one of the two",
            );
        }
        let labels: Vec<String> = values.iter().map(|value| format!("{key}={}", value.compact())).collect();
        let mut seen = HashSet::new();
        for place in (0..values.len()).filter(|&place| !seen.insert(&labels[place])) {
            diagnostics.error(&values[place].span, format!("`each` lists `{}` twice", labels[place]), "remove one");
        }
        let vary = |base: &Variant| -> Vec<Variant> {
            let with = |(value, label): (&_, &String)| {
                let mut variant = base.clone();
                variant.suffix.push(label.clone());
                variant.settings.set_at(key, key_span, Clone::clone(value));
                variant
            };
            values.iter().zip(&labels).map(with).collect()
        };
        variants = variants.iter().flat_map(vary).collect();
    }
    variants
}

pub fn full_name(bare: &str, suffix: &[String]) -> String {
    if suffix.is_empty() { bare.to_owned() } else { format!("{bare}[{}]", suffix.join(",")) }
}

/// Whether `given` is the stage called `name`, or the bare name of all its variants.
pub fn names(given: &str, name: &str) -> bool {
    name.strip_prefix(given).is_some_and(|rest| rest.is_empty() || (rest.starts_with('[') && !given.contains('[')))
}
