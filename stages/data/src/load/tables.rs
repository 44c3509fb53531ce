//! A data set as the tables of an artifact, and back.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use foldwise_api::{
    Artifact, Classes, Column, Dataset, Feature, Frame, MISSING, NULL_INDEX, Rows, Table, Text, Values,
};

use super::column::sorted_levels;
use super::{Profile, Role};

pub fn store(data: Dataset, profile: Profile) -> Artifact {
    let (mut rows, mut features) = (Table::new().holding_rows(), data.rows.frame.features.into_iter());
    for column in &profile.columns {
        let values: Column = match (column.role == Role::Feature).then(|| features.next()).flatten().map(|it| it.values)
        {
            Some(Values::Numeric(values)) => Arc::unwrap_or_clone(values).into(),
            Some(Values::Categorical { levels, codes }) => Text::from_codes(&levels, codes.iter().copied()).into(),
            _ if column.role == Role::Target => {
                Text::from_codes(&data.classes.names, data.rows.labels.iter().copied()).into()
            }
            _ => continue,
        };
        rows = rows.with(&column.name, values);
    }
    let is_positive = |class| data.classes.positive == Some(class);
    let classes = Table::new()
        .with_text("class", &data.classes.names)
        .with("rows", indices(profile.class_counts.iter().copied()))
        .with("positive", Vec::from_iter((0..data.classes.names.len()).map(is_positive)));
    let left = [profile.rows_without_label, profile.rows_in_no_class, data.source_rows.len()];
    let flow = Table::new()
        .with_text("step", ["read", "no label", "in no class", "kept"])
        .with("rows", indices([left.iter().sum()].into_iter().chain(left)));
    let checks = Table::new()
        .with_text("check", profile.checks.iter().map(|it| it.check))
        .with("column", Text::from_options(profile.checks.iter().map(|it| it.column.as_ref())))
        .with("value", Vec::from_iter(profile.checks.iter().map(|it| it.value)))
        .with_text("text", profile.checks.iter().map(|it| &it.text));
    let artifact = Artifact::new()
        .with("columns", columns(&profile))
        .with("rows", rows)
        .with("classes", classes)
        .with("flow", flow)
        .with("checks", checks)
        .with("origin", Table::new().with("row", data.source_rows))
        .with_notes(profile.notes);
    if data.groups.is_empty() {
        return artifact;
    }
    artifact.with("groups", Table::new().with_all(data.groups))
}

fn indices(numbers: impl Iterator<Item = usize>) -> Vec<u32> {
    numbers.map(|number| number as u32).collect()
}

fn columns(profile: &Profile) -> Table {
    let columns = || profile.columns.iter();
    let words = |role| match role {
        Role::Feature => ("feature", None),
        Role::Target => ("target", None),
        Role::Ignored(reason) => ("ignored", Some(reason)),
    };
    Table::new()
        .with_text("name", columns().map(|it| &it.name))
        .with_text("type", columns().map(|it| if it.is_numeric { "numeric" } else { "categorical" }))
        .with_text("role", columns().map(|it| words(it.role).0))
        .with("missing", indices(columns().map(|it| it.missing)))
        .with("levels", indices(columns().map(|it| it.levels.unwrap_or(NULL_INDEX as usize))))
        .with("reason", Text::from_options(columns().map(|it| words(it.role).1)))
}

pub fn restore(mut artifact: Artifact) -> Result<Dataset> {
    let columns = artifact.table("columns")?;
    let target = columns.text("role")?.iter().position(|role| role == Some("target"));
    let target =
        target.and_then(|row| columns.text("name").ok()?.get(row)).context("no column is the target")?.to_owned();
    let positive = artifact.table("classes")?.bools("positive")?.iter().position(|&is_positive| is_positive);
    let source_rows = artifact.table("origin")?.indices("row")?.to_vec();
    let groups = artifact.table("groups").map_or(Ok(Vec::new()), crate::fitted::index_columns)?.into_iter().collect();

    let rows = artifact.tables.iter_mut().find(|(name, _)| name == "rows").context("there are no rows")?;
    let (mut features, mut names, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    for (name, column) in std::mem::take(&mut rows.1).into_columns() {
        match column {
            Column::Float(values) => features.push(Feature::numeric(name, values)),
            Column::Text(text) => {
                let (levels, of_texts) = sorted_levels(text.distinct(), &vec![true; text.distinct().len()]);
                let codes = text.codes().iter().map(|&code| *of_texts.get(code as usize).unwrap_or(&MISSING)).collect();
                if name == target {
                    (names, labels) = (levels, codes);
                } else {
                    features.push(Feature::categorical(name, levels, codes));
                }
            }
            _ => bail!("column `{name}` is neither numeric nor categorical"),
        }
    }
    let rows = Rows { frame: Frame { features }, labels: Arc::new(labels) };
    Ok(Dataset { rows, classes: Classes { names, positive }, source_rows, groups })
}
