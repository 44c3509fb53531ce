//! Folds of one fold's training rows, which imitate the outer ones: stratified, by period or by site.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Dataset, Fold, Frame, Rows, Task};

use super::{Split, column};

pub fn folds(
    outer: &Split,
    data: &Dataset,
    groups: &[u32],
    rows: &[u32],
    folds: usize,
    task: &Task,
) -> Result<Vec<Fold>> {
    let pick = |values: &[u32]| rows.iter().map(|&row| values[row as usize]).collect::<Vec<u32>>();
    let mut split = Split { folds, time: None, site: None, ..outer.clone() };
    let mut layout = BTreeMap::new();
    if let Some(name) = outer.layout_column() {
        let (mut values, distinct) = ranks(&pick(column(data, name)?));
        // Rows of one moment or one site can only be stratified.
        if distinct > 1 {
            split = Split { folds: folds.min(distinct - usize::from(outer.time.is_some())), ..outer.clone() };
            if outer.site.is_some() {
                values.iter_mut().for_each(|site| *site %= split.folds as u32);
            }
            layout.insert(name.to_owned(), values);
        }
    }
    let part = Dataset {
        rows: Rows { frame: Frame { features: Vec::new() }, labels: Arc::new(pick(&data.rows.labels)) },
        classes: data.classes.clone(),
        source_rows: pick(&data.source_rows),
        groups: layout,
    };
    let mut folds = split.cut(&part, &ranks(&pick(groups)).0, task, &mut Vec::new())?;
    let places = folds.iter_mut().flat_map(|fold| [&mut fold.train, &mut fold.validation, &mut fold.test]).flatten();
    places.for_each(|place| *place = rows[*place as usize]);
    Ok(folds)
}

/// Each value's place among the distinct ones, and their number.
pub fn ranks(values: &[u32]) -> (Vec<u32>, usize) {
    let mut distinct = values.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    (values.iter().map(|value| distinct.partition_point(|known| known < value) as u32).collect(), distinct.len())
}
