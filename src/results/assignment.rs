//! One repeat of a split, as tables.

use anyhow::{Context, Result};
use foldwise_api::{Artifact, Dataset, Fold, Folds, Table, Text};

const ROLES: [&str; 3] = ["train", "validation", "test"];

pub fn store(folds: &Folds, data: &Dataset) -> Artifact {
    let [mut rows, mut fold_of, mut roles] = [(); 3].map(|()| Vec::with_capacity(data.rows.len() * folds.folds.len()));
    for (number, fold) in (0u32..).zip(&folds.folds) {
        for (role, members) in (0u32..).zip([&fold.train, &fold.validation, &fold.test]) {
            rows.extend(members.iter().map(|&row| data.source_rows[row as usize]));
            roles.resize(rows.len(), role);
        }
        fold_of.resize(rows.len(), number);
    }
    let assignment = Table::new().with("row", rows).with("fold", fold_of).with("role", Text::from_codes(&ROLES, roles));
    let groups = Table::new().with("row", data.source_rows.clone()).with("group", folds.groups.clone());
    Artifact::new().with("assignment", assignment).with("groups", groups).with_notes(folds.notes.clone())
}

pub fn restore(artifact: &Artifact, data: &Dataset, count: usize) -> Result<Folds> {
    let mut place_of = vec![0; data.source_rows.last().map_or(0, |&last| last as usize + 1)];
    (0u32..).zip(&data.source_rows).for_each(|(place, &row)| place_of[row as usize] = place);
    let table = artifact.table("assignment")?;
    let mut folds = vec![Fold::default(); count];
    let roles = table.text("role")?;
    let of_codes: Vec<_> = roles.distinct().iter().map(|role| ROLES.iter().position(|known| known == role)).collect();
    for ((&row, &fold), &role) in table.indices("row")?.iter().zip(table.indices("fold")?).zip(roles.codes()) {
        let fold = folds.get_mut(fold as usize).context("the stored split has too many folds")?;
        let members = match of_codes.get(role as usize) {
            Some(Some(0)) => &mut fold.train,
            Some(Some(1)) => &mut fold.validation,
            _ => &mut fold.test,
        };
        members.push(*place_of.get(row as usize).context("the stored split has a row that the table lacks")?);
    }
    Ok(Folds { folds, groups: artifact.table("groups")?.indices("group")?.to_vec(), notes: artifact.notes.clone() })
}
