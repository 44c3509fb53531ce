//! Which rows stay on one side of every split.

use anyhow::Result;
use foldhash::{HashMap, HashMapExt};
use foldwise_api::{Dataset, MISSING};

use super::{IdenticalRows, Split};
use crate::copies::Copies;
use crate::words::count;

/// A number per row, from 0 in order of first appearance. Rows that share the group column's value or their features
/// have the same number, and so have rows that a chain of such pairs joins.
pub fn groups(split: &Split, data: &Dataset, notes: &mut Vec<String>) -> Result<Vec<u32>> {
    let mut sets = Sets { parents: (0..data.rows.len() as u32).collect() };
    if let Some(name) = &split.group {
        let values = super::column(data, name)?;
        let groups = sets.join_equal(values);
        notes.push(format!("rows with the same `{name}` stay together, in {}", count(groups, "group")));
        let missing = values.iter().filter(|&&value| value == MISSING).count();
        if missing > 0 {
            notes.push(format!("`{name}` is missing in {}, each taken as a group of its own", count(missing, "row")));
        }
    }

    let copies = Copies::of(&data.rows.frame);
    if copies.repeats() > 0 {
        let found = format!("an earlier row's features are repeated by {}", count(copies.repeats(), "row"));
        notes.push(match split.identical_rows {
            IdenticalRows::Apart => {
                format!("{found}, and `identical_rows: apart` lets a model be tested on copies of its training rows")
            }
            IdenticalRows::Auto if copies.are_chance(&data.rows.frame) => format!(
                "{found}, which chance explains in columns this few and coarse, so they are split like other rows \
                 (`identical_rows: together` overrides this)"
            ),
            _ => {
                sets.join_equal(&copies.patterns);
                format!("{found}; identical rows stay on one side of every split")
            }
        });
    }
    Ok(sets.numbered())
}

/// Disjoint sets of rows. A row's parent is never a later row.
struct Sets {
    parents: Vec<u32>,
}

impl Sets {
    fn root(&mut self, mut row: u32) -> u32 {
        while self.parents[row as usize] != row {
            let grandparent = self.parents[self.parents[row as usize] as usize];
            self.parents[row as usize] = grandparent;
            row = grandparent;
        }
        row
    }

    /// Joins rows with equal values, and counts the distinct values.
    fn join_equal(&mut self, values: &[u32]) -> usize {
        let mut firsts = HashMap::new();
        for (row, &value) in (0..).zip(values).filter(|(_, value)| **value != MISSING) {
            let (first, row) = (self.root(*firsts.entry(value).or_insert(row)), self.root(row));
            self.parents[first.max(row) as usize] = first.min(row);
        }
        firsts.len()
    }

    fn numbered(self) -> Vec<u32> {
        let (mut numbers, mut next) = (self.parents, 0);
        for row in 0..numbers.len() {
            let parent = numbers[row] as usize;
            numbers[row] = if parent == row { next } else { numbers[parent] };
            next += u32::from(parent == row);
        }
        numbers
    }
}
