//! Small helpers for building tables.

use foldwise_api::{Table, Text};

/// Adds a column of floats for each name.
pub fn with_floats<const N: usize>(table: Table, names: [&str; N], rows: impl IntoIterator<Item = [f64; N]>) -> Table {
    let rows: Vec<[f64; N]> = rows.into_iter().collect();
    let column = |place: usize| rows.iter().map(|row| row[place]).collect::<Vec<f64>>();
    names.into_iter().enumerate().fold(table, |table, (place, name)| table.with(name, column(place)))
}

/// A column that has one text in every row.
pub fn repeated(text: &str, rows: usize) -> Text {
    Text::from_codes(&[text], std::iter::repeat_n(0, rows))
}

/// The first of each item, in order.
pub fn distinct<T: PartialEq + Clone>(items: &[T]) -> Vec<T> {
    items.iter().enumerate().filter(|&(place, item)| !items[..place].contains(item)).map(|(_, it)| it.clone()).collect()
}
