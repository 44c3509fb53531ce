//! Rows of text, laid out for a terminal or as Markdown.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

pub struct Grid {
    /// The header comes first.
    rows: Vec<Vec<String>>,
    /// Per column. Numbers stand at the right.
    is_numeric: Vec<bool>,
}

impl Grid {
    pub fn new<S: Into<String>>(columns: impl IntoIterator<Item = (S, bool)>) -> Self {
        let (header, is_numeric) = columns.into_iter().map(|(name, is_numeric)| (name.into(), is_numeric)).unzip();
        Self { rows: vec![header], is_numeric }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    pub fn text(&self) -> String {
        let width = |column: usize| self.rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.is_numeric.len()).map(width).collect();
        let mut text = String::new();
        for row in &self.rows {
            for ((cell, width), &is_numeric) in
                row.iter().map(|cell| printable(cell)).zip(&widths).zip(&self.is_numeric)
            {
                let padding = " ".repeat(width - cell.width());
                text.extend(if is_numeric { [&*padding, &cell, "  "] } else { [&cell, &*padding, "  "] });
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }

    /// Cells of text are set as code, so that nothing in a name is markup.
    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let cell = |(cell, &is_numeric): (&String, &bool)| {
            if is_numeric || cell.is_empty() { cell.clone() } else { code(cell) }
        };
        let rule = self.is_numeric.iter().map(|&is_numeric| if is_numeric { "--:" } else { "---" }.to_owned());
        let body = self.rows[1..].iter().map(|row| line(row.iter().zip(&self.is_numeric).map(cell).collect()));
        [line(self.rows[0].clone()), line(rule.collect())].into_iter().chain(body).collect()
    }
}

/// As a Markdown code span that is safe in a table.
pub fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('|', "\\|"))
}

/// With control characters spelled out, so that a cell cannot drive the terminal or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}
