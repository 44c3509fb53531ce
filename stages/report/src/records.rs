//! Another stage's table, read row by row.

use anyhow::{Context, Result};
use foldwise_api::{Cell, StageInfo, Study, Table};

/// One row. Its table's columns were checked when it was read, so asking for a value cannot fail.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    table: &'a Table,
    row: usize,
}

pub struct Records(Table);

impl Records {
    /// A table with at least the space-separated `columns`. If the stage has no such table there are no rows.
    pub fn read(study: &dyn Study, stage: &StageInfo, name: &str, columns: &str) -> Result<Self> {
        let Some(table) = study.table(&stage.name, name)? else { return Ok(Self(Table::new())) };
        for column in columns.split(' ') {
            table.column(column).with_context(|| format!("in table `{name}` of stage `{}`", stage.name))?;
        }
        Ok(Self(table))
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        (0..self.0.rows()).map(|row| Record { table: &self.0, row })
    }

    /// The rows in which each named column has the given text.
    pub fn having<'a>(&'a self, wanted: &[(&str, &str)]) -> Vec<Record<'a>> {
        let mut rows: Option<Vec<usize>> = None;
        for (column, text) in wanted {
            let Ok(values) = self.0.text(column) else { return Vec::new() };
            let Some(code) = values.distinct().iter().position(|it| it == text) else { return Vec::new() };
            let matches = |&row: &usize| values.codes()[row] as usize == code;
            rows = Some(match rows {
                Some(rows) => rows.into_iter().filter(matches).collect(),
                None => (0..values.len()).filter(matches).collect(),
            });
        }
        rows.into_iter().flatten().map(|row| Record { table: &self.0, row }).collect()
    }

    pub fn first<'a>(&'a self, wanted: &[(&str, &str)]) -> Option<Record<'a>> {
        self.having(wanted).first().copied()
    }

    /// A text column's values in order of first appearance.
    pub fn distinct(&self, column: &str) -> Vec<&str> {
        self.0.text(column).map_or(Vec::new(), |text| text.distinct().iter().map(String::as_str).collect())
    }
}

impl<'a> Record<'a> {
    fn cell(&self, column: &str) -> Cell<'a> {
        self.table.column(column).map_or(Cell::Null, |column| column.cell(self.row))
    }

    /// Empty if null.
    pub fn text(&self, column: &str) -> &'a str {
        if let Cell::Text(text) = self.cell(column) { text } else { "" }
    }

    /// NaN if null.
    pub fn number(&self, column: &str) -> f64 {
        match self.cell(column) {
            Cell::Float(value) => value,
            Cell::Index(value) => value.into(),
            Cell::Bool(value) => value.into(),
            Cell::Null | Cell::Text(_) => f64::NAN,
        }
    }

    /// A column's value, then `low` and `high`.
    pub fn estimate(&self, column: &str) -> [f64; 3] {
        [column, "low", "high"].map(|column| self.number(column))
    }

    pub fn fold(&self) -> (u32, u32) {
        (self.number("repeat") as u32, self.number("fold") as u32)
    }
}

/// [`Record::estimate`], which is undefined without a record.
pub fn estimate_of(record: Option<Record>, column: &str) -> [f64; 3] {
    record.map_or([f64::NAN; 3], |record| record.estimate(column))
}

/// Items with equal keys, with the groups in order of first appearance.
pub fn grouped<T, K: Ord + Clone>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(K, Vec<T>)> {
    let (mut places, mut groups) = (std::collections::BTreeMap::new(), Vec::new());
    for item in items {
        let key = key(&item);
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}
