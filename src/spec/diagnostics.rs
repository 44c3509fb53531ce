//! Errors and warnings that point into a pipeline's text.

use std::fmt;
use std::sync::Arc;

use foldwise_api::closest;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use super::limits::MAX_REPORTED;

/// A longer line is not shown, since no terminal could show a mark under it.
const LONGEST_SHOWN: usize = 2000;

/// A pipeline file, or the text of a `--set`.
#[derive(Debug)]
pub struct SourceText {
    pub name: String,
    pub text: String,
}

/// A range of bytes in a [`SourceText`].
#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<SourceText>,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The start of a file, for what concerns all of it.
    pub fn start_of(source: &Arc<SourceText>) -> Self {
        Self { source: source.clone(), start: 0, end: 0 }
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.start..self.end]
    }

    /// Both from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = &self.source.text[..self.start];
        (before.matches('\n').count() + 1, before.chars().rev().take_while(|&it| it != '\n').count() + 1)
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub span: Span,
    pub message: String,
    pub help: String,
    pub is_warning: bool,
}

impl Diagnostic {
    pub fn severity(&self) -> &'static str {
        if self.is_warning { "warning" } else { "error" }
    }

    /// The message above the offending line, underlined.
    pub fn render(&self, colour: bool) -> String {
        let Span { source, start, end } = &self.span;
        let (line, column) = self.span.line_and_column();
        let shown = source.text.lines().skip(line.saturating_sub(2)).take(3 + self.span.text().matches('\n').count());
        if shown.clone().any(|line| line.len() > LONGEST_SHOWN) {
            let Self { message, help, .. } = self;
            return format!(
                "  {}: {message}\n   at {}:{line}:{column}\n  help: {help}\n",
                self.severity(),
                source.name
            );
        }
        let diagnostic = MietteDiagnostic::new(&self.message)
            .with_severity(if self.is_warning { miette::Severity::Warning } else { miette::Severity::Error })
            .with_label(LabeledSpan::new_primary_with_span(None, *start..*end))
            .with_help(&self.help);
        let report = Report::new(diagnostic).with_source_code(NamedSource::new(&source.name, source.text.clone()));
        let mut theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        (theme.characters.error, theme.characters.warning) = ("error:".into(), "warning:".into());
        let handler = GraphicalReportHandler::new_themed(theme).with_context_lines(1).with_wrap_lines(false);
        let mut text = String::new();
        handler.render_report(&mut text, report.as_ref()).map_or_else(|_| self.message.clone(), |()| text)
    }
}

/// Everything that is wrong with a pipeline. As an error, it has at least one entry that is not a warning.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn error(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.push(Diagnostic { span: span.clone(), message: message.into(), help: help.into(), is_warning: false });
    }

    /// Variants and copies of a stage share its text, so the same objection is recorded once.
    pub fn push(&mut self, new: Diagnostic) {
        let same = |old: &Diagnostic| {
            (old.span.start, old.span.file(), &old.message) == (new.span.start, new.span.file(), &new.message)
        };
        let alike = if new.is_warning { self.0.len() - self.errors() } else { self.errors() };
        if alike < MAX_REPORTED && !self.0.iter().any(same) {
            self.0.push(new);
        }
    }

    /// Whether further errors would go unreported, so that looking for them is wasted.
    pub fn is_full(&self) -> bool {
        self.errors() >= MAX_REPORTED
    }

    pub fn extend(&mut self, more: Self) {
        more.0.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|diagnostic| !diagnostic.is_warning).count()
    }

    /// In the order of the text.
    pub fn sorted(&self) -> Vec<&Diagnostic> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|diagnostic| (diagnostic.span.file(), diagnostic.span.start));
        sorted
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sorted().iter().try_for_each(|diagnostic| writeln!(formatter, "{}", diagnostic.render(false)))
    }
}

impl std::error::Error for Diagnostics {}

/// The likely correction of `given` or, failing one, all that would be accepted.
pub fn suggest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 40;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(near) = closest(given, candidates.iter().copied()) {
        return format!("did you mean `{near}`?");
    }
    let listed: Vec<String> = candidates.iter().take(MOST_LISTED).map(|candidate| format!("`{candidate}`")).collect();
    match candidates.len() {
        0 => "there is none to choose from".into(),
        1..=MOST_LISTED => format!("choose from {}", listed.join(", ")),
        all => format!("choose from {} and {} more", listed.join(", "), all - MOST_LISTED),
    }
}
