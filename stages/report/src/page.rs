//! The report as it is being written: numbered figures and tables in sections, and the file that each also becomes.

use std::collections::BTreeSet;

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

use crate::plot::Figure;
use crate::sheet::{Sheet, Shown};
use crate::words;

/// A longer table starts folded.
const ROWS_UNFOLDED: usize = 24;
/// The page stops a table here. Its files have every row.
const ROWS_SHOWN: usize = 300;

/// Runs of text, each with whether it is a name.
type Prose = Vec<(String, bool)>;

#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    summary: Prose,
    answer: Vec<Prose>,
    facts_are: Prose,
    facts: Vec<(String, String)>,
    warnings: Vec<Prose>,
    sections: Vec<Section>,
    #[serde(skip)]
    files: Vec<(String, String)>,
    #[serde(skip)]
    figure_names: BTreeSet<String>,
    #[serde(skip)]
    table_names: BTreeSet<String>,
}

#[derive(Serialize)]
struct Section {
    title: &'static str,
    blocks: Vec<Block>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Block {
    Heading {
        text: Prose,
    },
    Paragraph {
        text: Prose,
    },
    List {
        items: Vec<Prose>,
    },
    /// `svg` is the only text that the template does not escape.
    Figure {
        number: usize,
        name: String,
        caption: Prose,
        svg: String,
    },
    Table {
        number: usize,
        name: String,
        caption: Prose,
        headings: Vec<Shown>,
        rows: Vec<Vec<Shown>>,
        length: usize,
        is_folded: bool,
    },
}

impl Page {
    pub fn new(title: &str, summary: &str) -> Self {
        Self { title: words::printable(title), summary: words::runs(summary), ..Self::default() }
    }

    /// Adds a paragraph to the answer that the page opens with.
    pub fn answer(&mut self, text: &str) {
        self.answer.push(words::runs(text));
    }

    /// Says what all the facts are of.
    pub fn facts_are(&mut self, text: &str) {
        self.facts_are = words::runs(text);
    }

    /// Adds a large number, with what it is, under the answer.
    pub fn fact(&mut self, number: String, meaning: String) {
        self.facts.push((number, meaning));
    }

    /// Adds a reason to doubt the answer, right below it.
    pub fn warning(&mut self, text: &str) {
        self.warnings.push(words::runs(text));
    }

    /// Starts a section, which is left out if nothing is added to it.
    pub fn section(&mut self, title: &'static str) {
        self.sections.push(Section { title, blocks: Vec::new() });
    }

    pub fn heading(&mut self, text: &str) {
        self.add(Block::Heading { text: words::runs(text) });
    }

    pub fn paragraph(&mut self, text: &str) {
        self.add(Block::Paragraph { text: words::runs(text) });
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items: Vec<Prose> = items.into_iter().map(|item| words::runs(&item)).collect();
        if !items.is_empty() {
            self.add(Block::List { items });
        }
    }

    /// Adds a figure, unless it has no marks.
    pub fn figure(&mut self, name: &str, caption: &str, figure: Figure) -> Result<()> {
        if !figure.is_empty() {
            let (name, svg) = (file_name(name, &mut self.figure_names), figure.svg()?);
            self.file(format!("figures/{name}.svg"), svg.clone());
            self.add(Block::Figure { number: self.figure_names.len(), name, caption: words::runs(caption), svg });
        }
        Ok(())
    }

    /// Adds a table, unless it has no rows.
    pub fn table(&mut self, name: &str, caption: &str, sheet: Sheet) -> Result<()> {
        self.add_table(name, caption, sheet.len() > ROWS_UNFOLDED, sheet)
    }

    /// Adds a table for looking things up, which starts folded.
    pub fn appendix(&mut self, name: &str, caption: &str, sheet: Sheet) -> Result<()> {
        self.add_table(name, caption, true, sheet)
    }

    pub fn file(&mut self, path: String, content: String) {
        self.files.push((path, content));
    }

    /// Each file's path and content, with the page first.
    pub fn into_files(mut self) -> Result<Vec<(String, String)>> {
        self.sections.retain(|section| !section.blocks.is_empty());
        let mut environment = Environment::new();
        // The name's ending turns escaping on.
        environment.add_template("report.html", include_str!("report.html"))?;
        let html = environment.get_template("report.html")?.render(Serde(&self))?;
        self.files.insert(0, ("report.html".to_owned(), html));
        Ok(self.files)
    }

    fn add_table(&mut self, name: &str, caption: &str, is_folded: bool, sheet: Sheet) -> Result<()> {
        if sheet.len() == 0 {
            return Ok(());
        }
        let name = file_name(name, &mut self.table_names);
        self.file(format!("tables/{name}.csv"), sheet.csv()?);
        self.file(format!("tables/{name}.md"), sheet.markdown(caption));
        self.file(format!("tables/{name}.tex"), sheet.latex(&name, caption));
        self.add(Block::Table {
            number: self.table_names.len(),
            name,
            caption: words::runs(caption),
            headings: sheet.shown_headings(),
            rows: sheet.shown_rows().take(ROWS_SHOWN).collect(),
            length: sheet.len(),
            is_folded,
        });
        Ok(())
    }

    fn add(&mut self, block: Block) {
        self.sections.last_mut().expect("a section is started first").blocks.push(block);
    }
}

/// A name that is safe as a file's on every system, and not yet `taken`.
fn file_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let parts = wanted.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    let mut stem = parts.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(100);
    let mut candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    candidates.find(|name| taken.insert(name.clone())).expect("the candidates never end")
}
