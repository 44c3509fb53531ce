//! The formats that a table leaves the report in. In each of them a user's text stays text.

use anyhow::Result;

use super::{Content, Sheet, Shown};
use crate::words;

/// A LaTeX table with more rows than this may break across pages.
const ROWS_ON_A_PAGE: usize = 36;

impl Sheet {
    pub fn csv(&self) -> Result<String> {
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        let columns = self.headings.iter().zip(self.rows.first().into_iter().flatten());
        writer.write_record(columns.flat_map(|(heading, entry)| {
            let suffixes: &[&str] =
                if let Content::Estimate(..) = entry.content { &["", " low", " high"] } else { &[""] };
            suffixes.iter().map(move |suffix| inert(heading) + suffix)
        }))?;
        let number = |value: &f64| if value.is_finite() { value.to_string() } else { String::new() };
        for row in &self.rows {
            writer.write_record(row.iter().flat_map(|entry| match &entry.content {
                Content::Text(text) => vec![inert(text)],
                Content::Number(value, _) => vec![number(value)],
                Content::Estimate(values, _) => values.iter().map(number).collect(),
            }))?;
        }
        let text = String::from_utf8(writer.into_inner()?)?;
        // Excel reads a file as UTF-8 only if it starts with a byte-order mark.
        Ok(if text.is_ascii() { text } else { format!("\u{feff}{text}") })
    }

    pub fn markdown(&self, caption: &str) -> String {
        let line = |row: &[Shown]| format!("| {} |\n", join(row, " | ", markdown, ("**", "**")));
        let headings = self.shown_headings();
        let rule: String = headings.iter().map(|it| if it.is_number { "---:|" } else { ":---|" }).collect();
        let rows: String = self.shown_rows().map(|row| line(&row)).collect();
        format!("{}\n\n{}|{rule}\n{rows}", sentence(caption, markdown), line(&headings))
    }

    pub fn latex(&self, name: &str, caption: &str) -> String {
        let line = |row: &[Shown]| format!("{} \\\\\n", join(row, " & ", latex, ("\\textbf{", "}")));
        let headings = self.shown_headings();
        let columns: String = headings.iter().map(|it| if it.is_number { 'r' } else { 'l' }).collect();
        let caption = format!("\\caption{{{}}}\\label{{tab:{name}}}", sentence(caption, latex));
        let head = format!("\\toprule\n{}\\midrule\n", line(&headings));
        let rows: String = self.shown_rows().map(|row| line(&row)).collect();
        if self.len() > ROWS_ON_A_PAGE {
            return format!(
                "% Needs the packages booktabs and longtable.\n{{\\footnotesize\n\\begin{{longtable}}{{{columns}}}\n\
                 {caption} \\\\\n{head}\\endfirsthead\n{head}\\endhead\n{rows}\\bottomrule\n\\end{{longtable}}}}\n"
            );
        }
        format!(
            "% Needs the packages booktabs and graphicx.\n\\begin{{table}}\n\\centering\n{caption}\n\
             \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n\
             \\begin{{tabular}}{{{columns}}}\n{head}{rows}\\bottomrule\n\\end{{tabular}}}}\n\\end{{table}}\n"
        )
    }
}

fn join(row: &[Shown], separator: &str, escape: fn(&str) -> String, (open, close): (&str, &str)) -> String {
    let entry = |entry: &Shown| {
        let text = if entry.is_bold { format!("{open}{}{close}", escape(&entry.text)) } else { escape(&entry.text) };
        entry.interval.iter().fold(text, |text, interval| format!("{text} {}", escape(interval)))
    };
    row.iter().map(entry).collect::<Vec<_>>().join(separator)
}

fn sentence(text: &str, escape: fn(&str) -> String) -> String {
    words::runs(text).iter().map(|(run, _)| escape(run)).collect()
}

/// A spreadsheet would evaluate text that starts like a formula, quoted or not, unless an apostrophe comes first.
pub fn inert(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
    }
    escaped
}

fn latex(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', letter]),
            // At the start of a row, these would be read as arguments of the line break before it.
            '[' | ']' | '*' => escaped.extend(['{', letter, '}']),
            '-' if escaped.ends_with('-') => escaped.push_str("{}-"),
            '\\' => escaped.push_str("\\textbackslash{}"),
            '~' => escaped.push_str("\\textasciitilde{}"),
            '^' => escaped.push_str("\\textasciicircum{}"),
            '<' => escaped.push_str("\\textless{}"),
            '>' => escaped.push_str("\\textgreater{}"),
            '|' => escaped.push_str("\\textbar{}"),
            '`' | 'ˋ' => escaped.push_str("\\textasciigrave{}"),
            '−' => escaped.push_str("$-$"),
            '±' => escaped.push_str("$\\pm$"),
            '≤' => escaped.push_str("$\\leq$"),
            '≥' => escaped.push_str("$\\geq$"),
            '–' => escaped.push_str("\\textendash{}"),
            _ => escaped.push(letter),
        }
    }
    escaped
}
