//! Deciding what a column is, and giving its cells that type.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldwise_api::{MISSING, Values};
use unicode_normalization::UnicodeNormalization;

use super::identifier;
use super::numeric::Reading;
use super::settings::{Load, Type};
use crate::read::number::Decimal;
use crate::read::{Cells, Places, date, into_numbers};
use crate::words::count;

/// Up to this many distinct values, a column may be a set of codes, whatever they look like.
pub const FEW: usize = 10;

/// What the columns of one table share.
pub struct Typing<'a> {
    pub settings: &'a Load,
    pub places: &'a Places,
    /// The places of the rows that the cells still have.
    pub rows: &'a [u32],
    /// The decimal marks that the table's columns show.
    pub decimals: Vec<Decimal>,
}

/// A column's cells, and which of its texts are values.
pub struct Column<'a> {
    pub typing: &'a Typing<'a>,
    pub cells: Cells,
    /// Per text, the rows that have it as a value: none if it stands for a gap.
    pub counts: Vec<usize>,
    /// Rows whose text stands for a gap.
    pub gaps: usize,
}

/// A feature's values, or why the column is none.
pub enum Verdict {
    Feature(Values),
    Ignored(&'static str),
}

impl<'a> Column<'a> {
    pub fn new(typing: &'a Typing, cells: Cells) -> Self {
        let markers = typing.settings.markers(&cells.name);
        let (mut counts, mut gaps) = (cells.text_counts(), 0);
        for (rows, _) in counts.iter_mut().zip(&cells.texts).filter(|(_, text)| markers.contains(&text.as_str())) {
            gaps += std::mem::take(rows);
        }
        Self { typing, cells, counts, gaps }
    }

    /// Rows that have a value.
    pub fn filled(&self) -> usize {
        self.typing.rows.len() - self.gaps
    }

    /// The texts that are values, with their rows.
    pub fn texts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.cells.texts.iter().zip(&self.counts).filter(|it| *it.1 > 0).map(|(text, &rows)| (text.as_str(), rows))
    }

    /// Where the first value is that `is_sought` takes.
    pub fn place_of(&self, is_sought: impl Fn(usize) -> bool) -> String {
        let row = self.cells.first_row(|text| self.counts[text] > 0 && is_sought(text));
        self.typing.places.of(self.typing.rows[row.unwrap_or(0)] as usize)
    }

    /// Gives the column its type, which may use up its cells.
    pub fn judge(&mut self, reading: &Reading, notes: &mut Vec<String>) -> Result<Verdict> {
        let (name, settings) = (&self.cells.name.clone(), self.typing.settings);
        let values = match settings.types.get(name) {
            Some(Type::Numeric) => reading.values(self, notes)?,
            Some(Type::Categorical) => self.levels(notes),
            Some(Type::Date) => self.dates()?,
            None if self.filled() == 0 => return Ok(Verdict::Ignored("empty")),
            None if self.cells.is_unnamed => return Ok(Verdict::Ignored("no name")),
            None if identifier::by_name(self, reading).is_some() => return Ok(Verdict::Ignored("identifier")),
            None if !self.cells.is_nominal && reading.is_numeric(self) => {
                let values = reading.values(self, notes)?;
                if let Some(reason) = identifier::by_numbers(&values) {
                    return Ok(Verdict::Ignored(reason));
                }
                values
            }
            None => {
                if let Some(reason) = self.reason_against_levels(reading) {
                    return Ok(Verdict::Ignored(reason));
                }
                self.advise_on_levels(reading, notes);
                self.levels(notes)
            }
        };
        let is_numeric = matches!(values, Values::Numeric(_));
        ensure!(is_numeric || !settings.ranges.contains_key(name), "`ranges` names `{name}`, which is not numeric");
        Ok(Verdict::Feature(values))
    }

    fn reason_against_levels(&self, reading: &Reading) -> Option<&'static str> {
        const SAMPLE: usize = 200;
        let distinct = self.texts().count() + reading.unwritten;
        let mostly =
            |is: fn(&str) -> bool| self.texts().take(SAMPLE).filter(|it| is(it.0)).count() * 2 > distinct.min(SAMPLE);
        if mostly(date::is_date) {
            Some("dates")
        } else if distinct > 3 * FEW && mostly(|text| text.split_whitespace().count() > 4) {
            Some("free text")
        } else if reading.unwritten > 0 || (distinct > FEW && distinct * 2 > self.filled()) {
            Some("identifier or free text")
        } else {
            None
        }
    }

    fn advise_on_levels(&self, reading: &Reading, notes: &mut Vec<String>) {
        let (name, distinct) = (&self.cells.name, self.texts().count());
        if distinct > 3 * FEW && distinct * 10 > self.filled() {
            notes.push(format!(
                "`{name}` has {distinct} levels in {} rows: if it identifies patients, name it as the split's `group`",
                self.filled()
            ));
        }
        if !self.cells.is_nominal && reading.stray_rows * 2 < self.filled() {
            notes.push(format!(
                "`{name}` is categorical, since it has text among its few numbers, first on {}: list that text in \
                 `missing` if it stands for a gap",
                self.place_of(|text| reading.is_stray(text))
            ));
        }
    }

    fn levels(&self, notes: &mut Vec<String>) -> Values {
        let is_level: Vec<bool> = self.counts.iter().map(|&rows| rows > 0).collect();
        let (levels, of_texts) = sorted_levels(&self.cells.texts, &is_level);
        if let Some(pair) = alike(&levels) {
            let [first, second] = pair.map(|level| self.place_of(|text| of_texts[text] == level as u32));
            notes.push(format!(
                "`{}` has two levels that are spelt almost alike, on {first} and {second}",
                self.cells.name
            ));
        }
        Values::Categorical { levels: Arc::new(levels), codes: Arc::new(self.cells.codes(&of_texts)) }
    }

    /// Each text as days since 1970, if it is a date with one meaning.
    pub fn days(&self) -> Vec<Option<f64>> {
        let order = self.typing.settings.date_order.or_else(|| date::order_of(&self.cells.texts));
        self.cells.texts.iter().map(|text| date::days(text, order)).collect()
    }

    fn dates(&self) -> Result<Values> {
        let (name, days) = (&self.cells.name, self.days());
        let unread: Vec<usize> =
            (0..days.len()).filter(|&text| self.counts[text] > 0 && days[text].is_none()).collect();
        if let Some(&first) = unread.first() {
            let place = self.place_of(|text| text == first);
            if date::is_date(&self.cells.texts[first]) {
                bail!("`{name}` has a date that may have the day or the month first, on {place}: set `date_order`");
            }
            let rows = count(unread.iter().map(|&text| self.counts[text]).sum(), "row");
            bail!("`{name}` has no date in {rows}, first {place}: write it as 2024-12-31, or list it in `missing`");
        }
        let days: Vec<f64> =
            days.iter().zip(&self.counts).map(|it| it.0.filter(|_| *it.1 > 0).unwrap_or(f64::NAN)).collect();
        Ok(Values::Numeric(Arc::new(into_numbers(self.cells.values.clone(), &days))))
    }
}

/// The texts that are levels, sorted, and each text's place among them or [`MISSING`].
pub fn sorted_levels(texts: &[String], is_level: &[bool]) -> (Vec<String>, Vec<u32>) {
    let mut order: Vec<usize> = (0..texts.len()).filter(|&text| is_level[text]).collect();
    order.sort_unstable_by_key(|&text| &texts[text]);
    let mut of_texts = vec![MISSING; texts.len()];
    (0..).zip(&order).for_each(|(level, &text)| of_texts[text] = level);
    (order.into_iter().map(|text| texts[text].clone()).collect(), of_texts)
}

/// Two levels that differ only in case or width, in a final full stop, or as `1` does from `1.0`.
pub fn alike(levels: &[String]) -> Option<[usize; 2]> {
    let mut known = HashMap::new();
    levels.iter().enumerate().find_map(|(place, level)| {
        let plain = level
            .strip_suffix(".0")
            .or(level.strip_suffix('.'))
            .unwrap_or(level)
            .nfkc()
            .collect::<String>()
            .to_lowercase();
        known.insert(plain, place).map(|earlier| [earlier, place])
    })
}
