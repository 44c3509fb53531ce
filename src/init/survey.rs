//! What a table holds, as `load` and `split` will see it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use foldwise_api::{Dataset, Parameters, Placement, SourceFile, Splitter, Task};
use foldwise_data::{ColumnProfile, Load, Profile, Role, Split};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::{labels, visits};

/// Past this many labels, a target is looked at twice.
const MANY_CLASSES: usize = 20;
/// With fewer independent rows, a fold's training rows may not fill the inner folds.
const FEWEST_GROUPS: usize = 8;

/// Settings of `load`, in the order that they are written.
pub type Settings = Map<String, Json>;

pub struct Survey {
    /// Those that were given, and those that the table calls for.
    pub settings: Settings,
    pub profile: Profile,
    pub group: Option<String>,
    /// Whether only its values, and not its name, mark `group` as an identifier.
    pub is_group_a_guess: bool,
    /// Per class, over how many test folds its rows can be spread: a patient's rows, and copies of a row, count once.
    pub class_groups: Vec<usize>,
    /// Those that `classes` leaves out. No fold both learns and tests one, so its scores would be noise in every mean.
    pub lone_classes: Vec<String>,
    /// Whether `classes` was added to take records' numbers off the labels.
    pub has_numbered_labels: bool,
}

impl Survey {
    /// `tables` stand in for the setting `path`.
    pub fn of(tables: &[PathBuf], mut settings: Settings, group: Option<String>) -> Result<Self> {
        let prepare = |settings: &Settings, group: &[String]| typed(settings)?.prepare(read(tables)?, group);
        let (load, mut loaded) = (typed(&settings)?, prepare(&settings, &[]));
        let mut has_numbered_labels = false;
        if load.classes.is_empty() && !loaded.as_ref().is_ok_and(|it| it.1.class_counts.len() <= MANY_CLASSES) {
            // A file that cannot be read has its error in `loaded` already.
            let labels = load.labels(read(tables)?).unwrap_or_default();
            if let Some(classes) = labels::without_record_numbers(&labels) {
                settings.insert("classes".into(), json!(classes));
                (loaded, has_numbered_labels) = (prepare(&settings, &[]), true);
            } else {
                refuse_measurement(&load, &labels)?;
            }
        }
        let (mut data, mut profile) = loaded?;

        let named = group.or(profile.group.clone());
        let is_group_a_guess = named.is_none();
        let group = named.or_else(|| visits::patients(&data.rows).map(str::to_owned));
        if let Some(name) = &group {
            // The split would hide it from the models anyway. This also keeps its values out of the cache.
            if role_of_group(name, &profile)? == Role::Feature {
                settings.insert("drop".into(), json!([&*load.drop, group.as_slice()].concat()));
            }
            (data, profile) = prepare(&settings, group.as_slice())?;
        }

        let mut class_groups = count_groups(&data, &group)?;
        let (lone, kept): (Vec<_>, Vec<_>) = profile.classes.names.iter().zip(&class_groups).partition(|it| *it.1 == 1);
        ensure!(
            kept.len() > 1,
            "no two classes of `{}` have two independent rows each, one to train on and one to test: choose another \
             `target`, gather its labels with `classes`, or check `group`",
            load.target.unwrap_or_default()
        );
        let lone_classes: Vec<String> = lone.into_iter().map(|it| it.0.clone()).collect();
        if !lone_classes.is_empty() {
            let own = || kept.iter().map(|it| (it.0, regex::escape(it.0))).collect();
            if let Json::Object(classes) = settings.entry("classes").or_insert_with(own) {
                classes.retain(|class, _| !lone_classes.contains(class));
            }
            (data, profile) = prepare(&settings, group.as_slice())?;
            class_groups = count_groups(&data, &group)?;
        }
        Ok(Self { settings, profile, group, is_group_a_guess, class_groups, lone_classes, has_numbered_labels })
    }

    pub fn rows(&self) -> usize {
        self.profile.class_counts.iter().sum()
    }

    pub fn features(&self) -> impl Iterator<Item = &ColumnProfile> {
        self.profile.columns.iter().filter(|column| column.role == Role::Feature)
    }
}

fn typed(settings: &Settings) -> Result<Load> {
    let load = Load::deserialize(settings)?;
    match load.problems(&Placement::default()).first() {
        Some(problem) => bail!("`{}`: {}: {}", problem.setting, problem.message, problem.help),
        None => Ok(load),
    }
}

fn read(tables: &[PathBuf]) -> Result<Vec<SourceFile>> {
    let read = |path: &PathBuf| {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(SourceFile { path: path.clone(), bytes })
    };
    tables.iter().map(read).collect()
}

/// `load` takes ninety ages for ninety classes, which is seldom meant.
fn refuse_measurement(load: &Load, labels: &[String]) -> Result<()> {
    let target = load.target.as_deref().unwrap_or_default();
    let numbers = labels.iter().filter(|label| label.replace(',', ".").parse::<f64>().is_ok()).count();
    ensure!(
        numbers <= MANY_CLASSES || load.types.contains_key(target),
        "`{target}` has {numbers} different numbers, so it looks like a measurement, and foldwise predicts classes: \
         choose another `target`, or gather its values with `classes`. If each number is a class, call the column \
         categorical in `types`"
    );
    Ok(())
}

fn role_of_group(name: &str, profile: &Profile) -> Result<Role> {
    let help = || crate::spec::suggest(name, profile.columns.iter().map(|column| column.name.as_str()));
    match profile.columns.iter().find(|column| column.name == name).map(|column| column.role) {
        None => bail!("the table has no column `{name}` to group by: {}", help()),
        Some(Role::Target) => bail!("`{name}` is the target, so it cannot be the `group`"),
        Some(role) => Ok(role),
    }
}

fn count_groups(data: &Dataset, group: &Option<String>) -> Result<Vec<usize>> {
    let groups = Split { folds: 2, group: group.clone(), ..Split::default() }.split(data, &Task::default())?.groups;
    let count = groups.iter().max().map_or(0, |&last| last as usize + 1);
    ensure!(
        count >= FEWEST_GROUPS,
        "the table has {count} independent rows, counting a group or a row's copies once, and a study needs \
         {FEWEST_GROUPS}"
    );
    let mut pairs: Vec<(u32, u32)> = data.rows.labels.iter().copied().zip(groups).collect();
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).collect())
}
