//! A pipeline file's top level: its name, its seed, the files that it includes, and `--set`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldwise_cache::Location;
use serde_json::json;

use super::diagnostics::{Diagnostics, SourceText, Span, suggest};
use super::limits::{Budget, MAX_BYTES, MAX_FILES, MAX_WRITTEN_STAGES};
use super::open::{Open, Reading};
use super::typed;
use super::yaml::{self, Entry, Map, Value, Yaml};

const TOP_LEVEL_KEYS: [&str; 5] = ["name", "seed", "remote", "include", "stages"];
const TABLE_ENDINGS: [&str; 13] =
    ["csv", "tsv", "tab", "txt", "dat", "data", "xlsx", "xlsm", "xls", "ods", "arff", "parquet", "gz"];

/// A stage as it is written.
#[derive(Clone)]
pub struct Declared {
    pub name: String,
    pub span: Span,
    /// The folder of the file that declares it, which its paths are relative to.
    pub folder: PathBuf,
    pub settings: Map,
}

impl Declared {
    /// Sets the setting at a dotted `path`. It replaces any variation of that setting.
    pub fn set(&mut self, path: &str, span: &Span, value: Yaml) {
        if let Some(Entry { value: Yaml { value: Value::Map(varied), .. }, .. }) =
            self.settings.0.iter_mut().find(|entry| entry.key == "each")
        {
            varied.0.retain(|entry| entry.key != path && entry.key.split_once('.').is_none_or(|(key, _)| key != path));
        }
        if let Some(varied) = path.strip_prefix("each.") {
            self.settings.remove_at(varied);
        }
        self.settings.set_at(path, span, value);
    }
}

#[derive(Default)]
pub struct Document {
    pub name: Option<String>,
    pub seed: Option<u64>,
    pub remote: Option<Location>,
    pub stages: Vec<Declared>,
    /// The pipeline's own file, then those that it includes.
    pub files: Vec<PathBuf>,
    /// Whether every file could be read and parsed. If not, any stage may seem to be missing.
    pub complete: bool,
    /// Of the files so far, and of the values in them.
    bytes: usize,
    values: Budget,
}

impl Document {
    pub fn read(path: &Path, open: Open, overrides: &[String], diagnostics: &mut Diagnostics) -> Self {
        let mut document = Self { complete: true, ..Self::default() };
        let whole_file =
            Span::start_of(&Arc::new(SourceText { name: path.display().to_string(), text: String::new() }));
        document.add_file(path, open, &whole_file, diagnostics);
        if document.complete {
            overrides.iter().for_each(|text| document.apply_override(text, diagnostics));
        }
        document
    }

    /// `cause` is where to point if the file cannot be read.
    fn add_file(&mut self, path: &Path, open: Open, cause: &Span, diagnostics: &mut Diagnostics) {
        let identity = path.canonicalize().unwrap_or(path.into());
        // A file that two others include counts once, which also ends a circle of includes.
        if self.files.contains(&identity) || diagnostics.is_full() {
            return;
        }
        // Not parsed, since a mistake is shown with its lines, and those would be patients.
        if path.extension().is_some_and(|ending| TABLE_ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it))) {
            let help = "`foldwise init TABLE --target COLUMN` writes a pipeline for it";
            diagnostics.error(cause, format!("{} is a table, and no pipeline", path.display()), help);
            self.complete = false;
            return;
        }
        let text = match open(path, Reading::Text) {
            Ok(read) => read,
            Err(error) => {
                let message = format!("cannot read {}: {error}", path.display());
                diagnostics.error(cause, message, "check the path, and that the file is saved as UTF-8");
                self.complete = false;
                return;
            }
        };
        self.files.push(identity);
        self.bytes += text.len();
        if self.files.len() > MAX_FILES || self.bytes > MAX_BYTES {
            let help = format!("a pipeline may have {MAX_FILES} files, of {} MiB in all", MAX_BYTES >> 20);
            diagnostics.error(cause, format!("with {}, the pipeline is too large", path.display()), help);
            self.complete = false;
            return;
        }
        let is_included = self.files.len() > 1;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned();
        let source = Arc::new(SourceText { name: path.display().to_string(), text });
        let root = self.values.has_room().then(|| yaml::parse(&source, 0, diagnostics)).flatten();
        let Some(root) = root.filter(|root| self.values.spend(root.size(), &root.span, diagnostics)) else {
            self.complete = false;
            return;
        };
        let top = root.map().cloned().unwrap_or_default();
        let folder = path.parent().unwrap_or(Path::new(""));
        for entry in &top.0 {
            match entry.key.as_str() {
                "stages" => self.add_stages(&entry.value, folder, diagnostics),
                "include" => {}
                // The including file's own name, seed and remote come first.
                "name" if is_included => {}
                "seed" if self.seed.is_some() => {}
                "remote" if self.remote.is_some() => {}
                "remote" => match Location::parse(entry.value.text().unwrap_or_default(), folder) {
                    Ok(location) => self.remote = Some(location),
                    Err(why) => diagnostics.error(&entry.key_span, "`remote` is not valid", why),
                },
                _ => self.set_top_level(entry, diagnostics),
            }
        }
        for item in top.get("include").map_or(&[][..], Yaml::items) {
            if let Some(relative) = typed::read("include", item, &json!({"type": "string"}), diagnostics) {
                self.add_file(&folder.join(relative.as_str().unwrap_or_default()), open, &item.span, diagnostics);
            }
        }
        if !is_included && self.stages.is_empty() && diagnostics.errors() == 0 {
            let help = "add `stages:` and, below it, `data: { kind: load, path: table.csv, target: class }`";
            let place = if root.map().is_some() { &root.span } else { cause };
            diagnostics.error(place, "the pipeline has no stages", help);
        }
    }

    fn set_top_level(&mut self, Entry { key, key_span, value }: &Entry, diagnostics: &mut Diagnostics) {
        match key.as_str() {
            "seed" => {
                let seed = typed::read(key, value, &json!({"type": "integer", "minimum": 0}), diagnostics);
                self.seed = seed.and_then(|seed| seed.as_u64());
            }
            "name" => match value.text().filter(|name| is_folder_name(name)) {
                Some(name) => self.name = Some(name.to_owned()),
                None => diagnostics.error(
                    &value.span,
                    "`name` must be text that can name a folder under results/",
                    "write a name that has no slash and does not begin with a dot, or leave the line out",
                ),
            },
            _ => diagnostics.error(key_span, format!("unknown key `{key}`"), suggest(key, TOP_LEVEL_KEYS)),
        }
    }

    fn add_stages(&mut self, stages: &Yaml, folder: &Path, diagnostics: &mut Diagnostics) {
        let Some(Map(entries)) = stages.map() else {
            let help = "write a line per stage, as in `folds: { kind: split, from: data }`";
            return diagnostics.error(&stages.span, "`stages` must be a mapping from names to stages", help);
        };
        let from_other_files = self.stages.len();
        if let Some(first_over) = entries.get(MAX_WRITTEN_STAGES - from_other_files) {
            self.complete = false;
            let message = format!("the pipeline has more than {MAX_WRITTEN_STAGES} stages written out");
            return diagnostics.error(&first_over.key_span, message, "vary a stage with `each`, or divide the study");
        }
        for Entry { key: name, key_span, value } in entries {
            if name.is_empty() || !name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it)) {
                diagnostics.error(
                    key_span,
                    format!("`{name}` cannot name a stage"),
                    "use letters, digits, `-` and `_`",
                );
            }
            if let Some(first) = self.stages[..from_other_files].iter().find(|stage| stage.name == *name) {
                let (file, line) = (first.span.file(), first.span.line_and_column().0);
                let message = format!("duplicate stage `{name}`: line {line} of {file} has one too");
                diagnostics.error(key_span, message, "rename one; `like` makes a changed copy of a stage");
                continue;
            }
            let settings = value.map().cloned().unwrap_or_default();
            self.stages.push(Declared { name: name.clone(), span: key_span.clone(), folder: folder.into(), settings });
        }
    }

    fn apply_override(&mut self, text: &str, diagnostics: &mut Diagnostics) {
        let source = Arc::new(SourceText { name: "--set".into(), text: text.to_owned() });
        let (path, has_value) = text.split_once('=').map_or((text, false), |(path, _)| (path, true));
        let span = Span { source: source.clone(), start: 0, end: path.len() };
        let target = path.split_once('.');
        if !has_value || (target.is_none() && !["name", "seed"].contains(&path)) {
            let help = "write `stage.setting=value` or `seed=value`; a stage's variants are set together";
            return diagnostics.error(&span, format!("`{text}` does not set anything"), help);
        }
        let Some(value) = yaml::parse(&source, path.len() + 1, diagnostics) else { return };
        let Some((name, setting)) = target else {
            return self.set_top_level(&Entry { key: path.to_owned(), key_span: span, value }, diagnostics);
        };
        match self.stages.iter_mut().find(|stage| stage.name == name) {
            Some(stage) => stage.set(setting, &span, value),
            None => no_such_stage(name, &span, &self.stages, diagnostics),
        }
    }
}

pub fn no_such_stage(name: &str, span: &Span, stages: &[Declared], diagnostics: &mut Diagnostics) {
    if diagnostics.is_full() {
        return;
    }
    let help = suggest(name, stages.iter().map(|stage| stage.name.as_str()));
    diagnostics.error(span, format!("there is no stage `{name}`"), help);
}

/// Whether `name` is one visible component of a path.
pub fn is_folder_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(|it: char| it.is_control() || "/\\:".contains(it))
}
