//! YAML as a tree that keeps each value's place and its written text.
//!
//! Nothing is typed here. Whether `01` is a number or a label is for the setting that receives it to say.

use std::collections::HashMap;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use super::diagnostics::{Diagnostics, SourceText, Span};
use super::limits::{MAX_NESTING, MAX_VALUES};

const NO_BREAK_SPACE: char = '\u{a0}';

/// Text counts as another value for each 64 bytes.
pub fn size_of_text(text: &str) -> usize {
    text.len() / 64
}

#[derive(Clone, Debug)]
pub struct Yaml {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar { text: String, quoted: bool },
    List(Vec<Yaml>),
    Map(Map),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Yaml,
}

#[derive(Clone, Debug, Default)]
pub struct Map(pub Vec<Entry>);

impl Map {
    /// See [`Yaml::size`].
    pub fn size(&self) -> usize {
        1 + self.0.iter().map(|entry| size_of_text(&entry.key) + entry.value.size()).sum::<usize>()
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.0.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn remove(&mut self, key: &str) -> Option<Entry> {
        self.0.iter().position(|entry| entry.key == key).map(|place| self.0.remove(place))
    }

    /// The value at a dotted `path`. Keys below the first are columns, classes or `stage.setting`, which may have dots
    /// of their own.
    pub fn get_at(&self, path: &str) -> Option<&Yaml> {
        path.split_once('.').map_or_else(|| self.get(path), |(key, inner)| self.get(key)?.map()?.get(inner))
    }

    pub fn remove_at(&mut self, path: &str) {
        let Some((key, inner)) = path.split_once('.') else { return drop(self.remove(path)) };
        if let Some(Value::Map(map)) = self.0.iter_mut().find(|it| it.key == key).map(|it| &mut it.value.value) {
            map.remove(inner);
        }
    }

    pub fn set_at(&mut self, path: &str, span: &Span, value: Yaml) {
        let (key, value) = match path.split_once('.') {
            None => (path, value),
            Some((key, inner)) => {
                let mut map = self.get(key).and_then(Yaml::map).cloned().unwrap_or_default();
                map.set(Entry { key: inner.to_owned(), key_span: span.clone(), value });
                (key, Yaml { span: span.clone(), value: Value::Map(map) })
            }
        };
        self.set(Entry { key: key.to_owned(), key_span: span.clone(), value });
    }

    pub fn set(&mut self, entry: Entry) {
        match self.0.iter_mut().find(|present| present.key == entry.key) {
            Some(present) => *present = entry,
            None => self.0.push(entry),
        }
    }
}

impl Yaml {
    /// How many values it holds, with long text counted as several: a measure of what a copy costs.
    pub fn size(&self) -> usize {
        match &self.value {
            Value::Scalar { text, .. } => 1 + size_of_text(text),
            Value::List(items) => 1 + items.iter().map(Self::size).sum::<usize>(),
            Value::Map(map) => map.size(),
        }
    }

    fn depth(&self) -> usize {
        let deepest = match &self.value {
            Value::Scalar { .. } => None,
            Value::List(items) => items.iter().map(Self::depth).max(),
            Value::Map(Map(entries)) => entries.iter().map(|entry| entry.value.depth()).max(),
        };
        deepest.map_or(0, |depth| depth + 1)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The text of a scalar without quotes: only that can be a number, a boolean or null.
    pub fn plain(&self) -> Option<&str> {
        self.text().filter(|_| matches!(self.value, Value::Scalar { quoted: false, .. }))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// A list's items, or the value itself as the only one.
    pub fn items(&self) -> &[Yaml] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// On one line, however it was laid out.
    pub fn compact(&self) -> String {
        match &self.value {
            Value::Scalar { text, .. } => text.split_whitespace().collect::<Vec<_>>().join(" "),
            Value::List(items) => format!("[{}]", items.iter().map(Self::compact).collect::<Vec<_>>().join(",")),
            Value::Map(Map(entries)) => {
                let entries: Vec<_> = entries.iter().map(|it| format!("{}={}", it.key, it.value.compact())).collect();
                format!("{{{}}}", entries.join(","))
            }
        }
    }
}

/// Reads one document from `source`, starting at the byte `start`. A syntax error ends the reading.
pub fn parse(source: &Arc<SourceText>, start: usize, diagnostics: &mut Diagnostics) -> Option<Yaml> {
    let text = &source.text[start..];
    let offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).map(|it| it + start).collect();
    let parser = Parser::new_from_str(text);
    Reader { source, offsets, parser, anchors: HashMap::new(), values: 0, diagnostics }.document()
}

struct Reader<'a> {
    source: &'a Arc<SourceText>,
    /// The parser counts characters, and spans count bytes.
    offsets: Vec<usize>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Yaml>,
    /// Those that were read or copied so far.
    values: usize,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Option<Yaml> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, span) => {
                    let empty = || Yaml { span, value: Value::Scalar { text: String::new(), quoted: false } };
                    return Some(root.unwrap_or_else(empty));
                }
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, span) => match self.value(event, span, 0)? {
                    first if root.is_none() => root = Some(first),
                    second if second.is_null() => {}
                    second => return self.fail(&second.span, "a second YAML document", "keep one pipeline in a file"),
                },
            }
        }
    }

    fn value(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Option<Yaml> {
        self.make_room(1, depth, &span)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                (Value::Scalar { text: text.into_owned(), quoted }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::List(self.children(&mut span, depth)?), anchor),
            Event::MappingStart(anchor, _) => {
                let children = self.children(&mut span, depth)?;
                (Value::Map(self.pair_up(children)), anchor)
            }
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                self.make_room(self.anchors[&anchor].size(), depth + self.anchors[&anchor].depth(), &span)?;
                return Some(self.anchors[&anchor].clone());
            }
            _ => return self.fail(&span, "an alias inside its own anchor", "write the value out"),
        };
        let yaml = Yaml { span, value };
        if anchor != 0 {
            self.make_room(yaml.size(), depth, &yaml.span)?;
            self.anchors.insert(anchor, yaml.clone());
        }
        Some(yaml)
    }

    fn make_room(&mut self, values: usize, depth: usize, span: &Span) -> Option<()> {
        self.values += values;
        if depth > MAX_NESTING || self.values > MAX_VALUES {
            let help = format!("with aliases written out, it may have {MAX_VALUES} values, nested {MAX_NESTING} deep");
            return self.fail(span, "the YAML is too large or too deeply nested", &help);
        }
        (!self.diagnostics.is_full()).then_some(())
    }

    /// Reads to the end of a list or mapping, and stretches `span` over it if it is on one line.
    fn children(&mut self, span: &mut Span, depth: usize) -> Option<Vec<Yaml>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, last) => {
                    let whole = &self.source.text[span.start..last.end.max(span.start)];
                    span.end = span.start + whole.lines().next().map_or(0, str::len);
                    return Some(children);
                }
                (event, child) => children.push(self.value(event, child, depth + 1)?),
            }
        }
    }

    fn pair_up(&mut self, children: Vec<Yaml>) -> Map {
        let mut places: HashMap<String, usize> = HashMap::new();
        let mut entries: Vec<Entry> = Vec::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(mut value), false) = (children.next(), children.next(), self.diagnostics.is_full()) {
            let Some(text) = key.text() else {
                self.diagnostics.error(&key.span, "a key must be a name", "put it in quotes if it has brackets");
                continue;
            };
            if key.plain().is_some_and(|key| key.starts_with(NO_BREAK_SPACE) || key.contains(":\u{a0}")) {
                self.no_break_space::<()>(&key.span);
            }
            if key.plain() == Some("<<") {
                self.diagnostics.error(&key.span, "YAML 1.2 has no merge keys", "copy a stage with `like: NAME`");
                continue;
            }
            if let Some(&first) = places.get(text) {
                let [first, second] = [&entries[first].key_span, &key.span].map(|span| span.line_and_column().0);
                let message = format!("duplicate key `{text}`, on lines {first} and {second}");
                self.diagnostics.error(&key.span, message, "keep one of the two, or rename one");
                continue;
            }
            if value.is_null() && value.span.text().trim_matches([':', ' ']).is_empty() {
                value.span = key.span.clone();
            }
            places.insert(text.to_owned(), entries.len());
            entries.push(Entry { key: text.to_owned(), key_span: key.span, value });
        }
        Map(entries)
    }

    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        match self.parser.next_event()? {
            Ok((event, span)) => Some((event, self.span(span.start.index(), span.end.index()))),
            Err(error) => self.syntax_error(&error),
        }
    }

    fn syntax_error<T>(&mut self, error: &ScanError) -> Option<T> {
        let span = self.span(error.marker().index(), error.marker().index() + 1);
        let mut suspects = self.source.text[..span.end].match_indices(NO_BREAK_SPACE).map(|(place, _)| place);
        if let Some(start) = suspects.find(|&place| self.source.text[..place].ends_with([':', '-', ' ', '\n'])) {
            return self.no_break_space(&Span { start, end: start + NO_BREAK_SPACE.len_utf8(), ..span });
        }
        let help = match span.text() {
            "`" => "remove the Markdown fence around the pipeline",
            "[" => "put a name with brackets in quotes: \"forest[max_depth=4]\"",
            _ => {
                "indent with spaces, close each bracket and quote, and quote text that has `: `, `#`, `?` or `,` in it"
            }
        };
        self.fail(&span, &format!("this is not valid YAML: {}", error.info()), help)
    }

    /// Text copied from a web page has them, and they look like the spaces that YAML needs.
    fn no_break_space<T>(&mut self, span: &Span) -> Option<T> {
        self.fail(span, "there is a no-break space here", "type an ordinary space in its place")
    }

    fn span(&self, start: usize, end: usize) -> Span {
        let offset = |character: usize| self.offsets[character.min(self.offsets.len() - 1)];
        Span { source: self.source.clone(), start: offset(start), end: offset(end.max(start)) }
    }

    fn fail<T>(&mut self, span: &Span, message: &str, help: &str) -> Option<T> {
        self.diagnostics.error(span, message, help);
        None
    }
}
