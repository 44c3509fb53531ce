//! From cells to a data set, and an account of what became of each column and row.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Classes, Dataset, Feature, Frame, MISSING, Rows, Values};

use super::checks::{self, Check};
use super::column::{Column, Typing, Verdict};
use super::numeric::Reading;
use super::target::Target;
use super::{Load, identifier};
use crate::fitted::missing_count;
use crate::read::number::Decimal;
use crate::read::{Cells, Reader};
use crate::words;

/// What `load` makes of a table. It holds no cell's value, bar the names of the classes.
#[derive(Clone, Debug)]
pub struct Profile {
    /// In the file's order.
    pub columns: Vec<ColumnProfile>,
    pub classes: Classes,
    /// Rows per class.
    pub class_counts: Vec<usize>,
    /// Rows that are left out because their label is missing, or is in none of the `classes`.
    pub rows_without_label: usize,
    pub rows_in_no_class: usize,
    /// An identifier that repeats, by which a split should group. One that names patients comes before any other.
    pub group: Option<String>,
    pub checks: Vec<Check>,
    /// Sentences for the user, with those of `checks` among them.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ColumnProfile {
    pub name: String,
    pub is_numeric: bool,
    pub role: Role,
    /// Among the rows that have a class.
    pub missing: usize,
    /// How many levels a categorical feature or the target has.
    pub levels: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Feature,
    Target,
    /// With the reason, such as `dropped`, `identifier`, `row counter`, `dates`, `free text` or `empty`.
    Ignored(&'static str),
}

pub fn prepare(settings: &Load, reader: Reader, group_columns: &[String]) -> Result<(Dataset, Profile)> {
    let Reader { columns: mut all, places, mut notes, .. } = reader;
    ensure!(places.rows() > 0, "the table has a header and no rows");
    all.retain(|cells| !cells.is_unnamed || cells.texts != [""] || cells.text_counts() != [places.rows()]);
    let labels = all.iter().find(|cells| cells.name == settings.target_name()).context("the target is empty")?;
    let target = Target::of(labels, &places, settings, &mut notes)?;
    let typing = Typing { settings, places: &places, rows: &target.rows, decimals: decimals_shown(&all) };

    let (mut columns, mut features, mut groups, mut repeating) = (vec![], vec![], BTreeMap::new(), vec![]);
    let mut remarks = Vec::new();
    for cells in all {
        let (name, mut column) = (cells.name.clone(), Column::new(&typing, cells.keeping(&target.rows)));
        let reading = Reading::of(&column);
        let is_group = group_columns.contains(&name);
        if is_group {
            groups.insert(name.clone(), identifier::numbered(&column, &reading));
        }
        if name == settings.target_name() {
            let levels = Some(target.counts.len());
            columns.push(ColumnProfile { name, is_numeric: false, role: Role::Target, missing: 0, levels });
            continue;
        }
        if let Some(found) = identifier::by_name(&column, &reading).filter(|it| it.distinct < column.filled()) {
            repeating.push((!found.is_personal, name.clone(), column.filled() - found.distinct));
        }
        let verdict = match settings.drop.contains(&name) {
            true => Verdict::Ignored("dropped"),
            false => match column.judge(&reading, &mut remarks) {
                Err(_) if is_group => Verdict::Ignored("identifier"),
                verdict => verdict?,
            },
        };
        let (role, is_numeric, missing, levels) = match &verdict {
            Verdict::Feature(Values::Numeric(values)) => (Role::Feature, true, missing_count(values), None),
            Verdict::Feature(Values::Categorical { levels, codes }) => {
                (Role::Feature, false, codes.iter().filter(|&&code| code == MISSING).count(), Some(levels.len()))
            }
            Verdict::Feature(Values::Encoded(_)) => unreachable!("loading encodes nothing"),
            Verdict::Ignored(reason) => (Role::Ignored(reason), reading.is_numeric(&column), column.gaps, None),
        };
        columns.push(ColumnProfile { name: name.clone(), is_numeric, role, missing, levels });
        if let Verdict::Feature(values) = verdict {
            features.push(Feature { name, values });
        }
    }

    notes.extend(words::first_notes(remarks));
    add_indicators(settings, &mut columns, &mut features)?;

    let ignored = columns.iter().filter(|it| !group_columns.contains(&it.name)).filter_map(|it| match it.role {
        Role::Ignored(reason) if reason != "dropped" => Some(format!("`{}` ({reason})", it.name)),
        _ => None,
    });
    let ignored = Some(words::list(ignored)).filter(|list| !list.is_empty());
    let ignored = ignored.map(|list| format!("ignored {list}; a column that `types` names is a feature"));
    ensure!(!features.is_empty(), "the table has no feature{}", ignored.map_or(String::new(), |it| format!(": {it}")));
    notes.extend(ignored);

    let rows = Rows { frame: Frame { features }, labels: Arc::new(target.labels) };
    repeating.sort_by_key(|found| found.0);
    let ungrouped = repeating.first().filter(|found| !group_columns.contains(&found.1));
    let mut checks = Vec::from_iter(ungrouped.map(|(_, name, repeats)| checks::repeated_identifier(name, *repeats)));
    checks.extend(checks::conflicting_labels(&rows));
    checks.extend(checks::predicting_columns(&rows, &target.counts));
    notes.extend(words::first_notes(checks.iter().map(|check| check.text.clone()).collect()));
    let profile = Profile {
        columns,
        classes: target.classes.clone(),
        class_counts: target.counts,
        rows_without_label: target.without_label,
        rows_in_no_class: target.unmapped,
        group: repeating.into_iter().next().map(|found| found.1),
        checks,
        notes,
    };
    Ok((Dataset { rows, classes: target.classes, source_rows: target.rows, groups }, profile))
}

/// Adds the features that `missing_indicators` asks for. Each looks at its own row only, so nothing is fitted.
fn add_indicators(settings: &Load, columns: &mut Vec<ColumnProfile>, features: &mut Vec<Feature>) -> Result<()> {
    for source in settings.missing_indicators.iter() {
        let name = indicator_name(source);
        ensure!(columns.iter().all(|it| it.name != name), "`missing_indicators` would make a second `{name}`");
        let found = features.iter().find(|feature| feature.name == *source);
        let found = found.with_context(|| format!("`missing_indicators` names `{source}`, which is no feature"))?;
        features.push(indicator(found));
        columns.push(ColumnProfile { name, is_numeric: false, role: Role::Feature, missing: 0, levels: Some(2) });
    }
    Ok(())
}

pub(super) fn indicator_name(source: &str) -> String {
    format!("{source} missing")
}

pub(super) fn indicator(source: &Feature) -> Feature {
    let codes = gaps(source).map(u32::from).collect();
    Feature::categorical(indicator_name(&source.name), vec!["no".into(), "yes".into()], codes)
}

/// Whether each row lacks a value.
pub(super) fn gaps(feature: &Feature) -> impl Iterator<Item = bool> {
    (0..feature.rows()).map(|row| match &feature.values {
        Values::Numeric(values) => values[row].is_nan(),
        Values::Categorical { codes, .. } => codes[row] == MISSING,
        Values::Encoded(_) => false,
    })
}

/// The decimal marks that the numeric columns show.
pub(super) fn decimals_shown(columns: &[Cells]) -> Vec<Decimal> {
    let is_shown = |mark: &Decimal| columns.iter().any(|cells| cells.decimal == Some(*mark) && cells.looks_numeric());
    [Decimal::Point, Decimal::Comma].into_iter().filter(is_shown).collect()
}
