//! Named, typed columns of equal length.

use anyhow::{Result, anyhow, bail, ensure};

use crate::{Digest, Hasher, Text};

/// The null of an index column.
pub const NULL_INDEX: u32 = u32::MAX;

/// NaN in a float column and [`NULL_INDEX`] in an index column are stored and shown as null.
#[derive(Clone, Debug)]
pub enum Column {
    Bool(Vec<bool>),
    /// Row numbers, counts and codes.
    Index(Vec<u32>),
    Float32(Vec<f32>),
    Float(Vec<f64>),
    Text(Text),
}

/// One value of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Index(u32),
    Float(f64),
    Text(&'a str),
}

/// Evaluates `$body` with `$values` bound to the column's values, whatever their type.
macro_rules! with_values {
    ($column:expr, $values:ident => $body:expr) => {
        match $column {
            Column::Bool($values) => $body,
            Column::Index($values) => $body,
            Column::Float32($values) => $body,
            Column::Float($values) => $body,
            Column::Text($values) => $body,
        }
    };
}

impl Column {
    pub fn len(&self) -> usize {
        with_values!(self, values => values.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        let float = |value: f64| if value.is_nan() { Cell::Null } else { Cell::Float(value) };
        match self {
            Self::Bool(values) => Cell::Bool(values[row]),
            Self::Index(values) if values[row] == NULL_INDEX => Cell::Null,
            Self::Index(values) => Cell::Index(values[row]),
            Self::Float32(values) => float(values[row].into()),
            Self::Float(values) => float(values[row]),
            Self::Text(values) => values.get(row).map_or(Cell::Null, Cell::Text),
        }
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| values[row]).collect()
        }
        match self {
            Self::Bool(values) => pick(values, rows).into(),
            Self::Index(values) => pick(values, rows).into(),
            Self::Float32(values) => pick(values, rows).into(),
            Self::Float(values) => pick(values, rows).into(),
            Self::Text(text) => Text::from_codes(text.distinct(), pick(text.codes(), rows)).into(),
        }
    }

    /// Adds the rows of a column of the same type.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Bool(values), Self::Bool(more)) => values.extend(more),
            (Self::Index(values), Self::Index(more)) => values.extend(more),
            (Self::Float32(values), Self::Float32(more)) => values.extend(more),
            (Self::Float(values), Self::Float(more)) => values.extend(more),
            (Self::Text(values), Self::Text(more)) => values.append(more),
            _ => bail!("the columns differ in type"),
        }
        Ok(())
    }

    fn hash(&self, hasher: &mut Hasher) {
        match self {
            Self::Bool(values) => hasher.text("bool").values(values),
            Self::Index(values) => hasher.text("index").values(values),
            Self::Float32(values) => hasher.text("float32").floats(values),
            Self::Float(values) => hasher.text("float").floats(values),
            Self::Text(text) => {
                hasher.text("text").values(text.codes());
                text.distinct().iter().fold(hasher, |hasher, value| hasher.text(value))
            }
        };
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    columns: Vec<(String, Column)>,
    holds_rows: bool,
}

/// Defines the conversion into a column of one type, and the accessor that reads it back.
macro_rules! column_type {
    ($variant:ident, $owned:ty, $accessor:ident, $borrowed:ty) => {
        impl From<$owned> for Column {
            fn from(values: $owned) -> Self {
                Self::$variant(values)
            }
        }

        impl Table {
            pub fn $accessor(&self, name: &str) -> Result<&$borrowed> {
                match self.column(name)? {
                    Column::$variant(values) => Ok(values),
                    _ => bail!("column `{name}` does not hold {}", stringify!($accessor)),
                }
            }
        }
    };
}

column_type!(Bool, Vec<bool>, bools, [bool]);
column_type!(Index, Vec<u32>, indices, [u32]);
column_type!(Float32, Vec<f32>, floats32, [f32]);
column_type!(Float, Vec<f64>, floats, [f64]);
column_type!(Text, Text, text, Text);

impl Table {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column at the right.
    ///
    /// # Panics
    /// If its length differs from the other columns'.
    pub fn with(mut self, name: impl Into<String>, column: impl Into<Column>) -> Self {
        let (name, column) = (name.into(), column.into());
        assert!(self.columns.is_empty() || column.len() == self.rows(), "column `{name}` has another length");
        self.columns.push((name, column));
        self
    }

    /// Adds columns at the right.
    pub fn with_all(self, columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Column>)>) -> Self {
        columns.into_iter().fold(self, |table, (name, column)| table.with(name, column))
    }

    /// Adds a column of text at the right.
    pub fn with_text<S: AsRef<str>>(self, name: impl Into<String>, values: impl IntoIterator<Item = S>) -> Self {
        self.with(name, Text::from_iter(values))
    }

    /// Marks the table as containing feature values of individual rows, which must not leave the cache unasked.
    pub fn holding_rows(mut self) -> Self {
        self.holds_rows = true;
        self
    }

    pub fn holds_rows(&self) -> bool {
        self.holds_rows
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |(_, column)| column.len())
    }

    pub fn columns(&self) -> &[(String, Column)] {
        &self.columns
    }

    pub fn into_columns(self) -> Vec<(String, Column)> {
        self.columns
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        let found = self.columns.iter().find(|(known, _)| known == name);
        found.map(|(_, column)| column).ok_or_else(|| anyhow!("the table has no column `{name}`"))
    }

    pub fn take(&self, rows: &[usize]) -> Self {
        let columns = self.columns.iter().map(|(name, column)| (name.clone(), column.take(rows))).collect();
        Self { columns, holds_rows: self.holds_rows }
    }

    /// Adds the rows of a table with the same columns. A table without columns takes the other's.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        self.holds_rows |= other.holds_rows;
        if self.columns.is_empty() {
            self.columns = other.columns.clone();
            return Ok(());
        }
        let same_names = self.columns.iter().map(|(name, _)| name).eq(other.columns.iter().map(|(name, _)| name));
        ensure!(same_names, "the tables have different columns");
        self.columns.iter_mut().zip(&other.columns).try_for_each(|((_, column), (_, more))| column.append(more))
    }

    /// A digest of names, types and values, whatever file they are stored in.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::new("table");
        for (name, column) in &self.columns {
            column.hash(hasher.text(name));
        }
        hasher.finish()
    }
}
