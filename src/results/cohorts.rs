//! Rows from outside the study: how a model reads them, and its answers for an external cohort.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail, ensure};
use foldwise_api::{Cohorts, Dataset, Device, Digest, Frame, Hasher, Rows, SourceFile, Stage, TestedCohort, Values};
use foldwise_data::{Cohort, Form, Load, Patients, Unseen, copied_rows};
use rayon::prelude::*;
use serde::Deserialize;

use super::{Results, check_answers};
use crate::fitted::Fitted;
use crate::spec::NodeId;

/// With fewer values than this, a column names sites and not patients, and resampling it would say little.
const FEWEST_PATIENTS: usize = 10;

/// A `load` stage's files, read again for what its result leaves out.
struct Reread {
    settings: Load,
    files: Vec<SourceFile>,
}

impl Reread {
    fn with<'a>(&'a self, data: &'a Dataset) -> Cohort<'a> {
        Cohort { settings: &self.settings, files: &self.files, rows: &data.source_rows }
    }
}

/// A cohort as the models of one split meet it.
struct Admitted {
    rows: Rows,
    patients: Vec<u32>,
    notes: Vec<String>,
}

impl Results<'_> {
    /// How to read new rows for the models below a split.
    pub(crate) fn form(&self, stage: NodeId) -> Result<Form> {
        self.form_from(&self.reread(stage)?, stage)
    }

    fn form_from(&self, training: &Reread, stage: NodeId) -> Result<Form> {
        let frame = self.rows_under_split(stage)?.frame;
        let features = frame.features.iter().map(|it| (it.name.as_str(), !matches!(it.values, Values::Numeric(_))));
        let group = self.node(self.split_of(stage)).parameters["group"].as_str();
        training.settings.form(&training.files, &Vec::from_iter(features), group)
    }

    fn reread(&self, stage: NodeId) -> Result<Reread> {
        let source = self.plan.pipeline.source_of(stage);
        let node = self.node(source);
        ensure!(node.kind.name == "load", "new rows can be read only for a table that `load` read");
        let settings = Load::deserialize(&node.settings)?;
        let files = self.reread_files(source, &settings, self.source_key(source))?;
        Ok(Reread { settings, files })
    }

    fn source_key(&self, stage: NodeId) -> Digest {
        self.finished(self.plan.tasks_of(self.plan.pipeline.source_of(stage)).start).record.key
    }

    /// The files' own bytes, since identifiers are in no result, and all that decides each model's fit on all rows.
    pub(super) fn add_cohorts(&self, key: &mut Hasher, gatherer: NodeId) {
        let node = self.node(gatherer);
        for &cohort in &node.cohorts {
            key.text(&self.node(cohort).name).digest(&self.source_key(cohort));
            for &model in &node.models {
                key.digest(&self.source_key(model)).digest(&self.node(model).recipe);
            }
        }
    }

    /// By cohort and then by model, with the keys of the cached fits that they took.
    pub(super) fn tested_cohorts(&self, gatherer: NodeId) -> Result<(Vec<TestedCohort>, Vec<Digest>)> {
        let node = self.node(gatherer);
        let (Stage::Summary(summary), false) = (&node.stage, node.cohorts.is_empty()) else {
            return Ok(Default::default());
        };
        let (mut tested, mut parts) = (Vec::new(), Vec::new());
        for split in BTreeSet::from_iter(node.models.iter().map(|&model| self.split_of(model))) {
            let models = Vec::from_iter(node.models.iter().copied().filter(|&model| self.split_of(model) == split));
            let fit = |&model: &NodeId| {
                let sample = self.final_sample(model)?;
                let fitted = sample.fitted(model).and_then(Fitted::trimmed);
                Ok((fitted.with_context(|| format!("`{}` on all rows", self.node(model).name))?, sample.parts()))
            };
            let (fits, keys): (Vec<Fitted>, Vec<_>) =
                models.par_iter().map(fit).collect::<Result<Vec<_>>>()?.into_iter().unzip();
            parts.extend(keys.concat());
            let needed = fits.iter().flat_map(|it| it.conform.columns()).map(|it| it.0.as_str()).collect();
            for &cohort in &node.cohorts {
                let name = &self.node(cohort).name;
                let admitted = self.admit(cohort, split, &needed, summary.cohorts());
                let admitted = admitted.with_context(|| format!("the external cohort `{name}`"))?;
                for (&model, fitted) in models.iter().zip(&fits) {
                    let answers = self.test(model, fitted, name, &admitted);
                    tested.push(answers.with_context(|| format!("`{}` on `{name}`", self.node(model).name))?);
                }
            }
        }
        tested.sort_by(|a, b| (&a.cohort, &a.model).cmp(&(&b.cohort, &b.model)));
        Ok((tested, parts))
    }

    fn test(&self, model: NodeId, fitted: &Fitted, cohort: &str, admitted: &Admitted) -> Result<TestedCohort> {
        let (classes, mut unseen) = (self.dataset(model)?.classes.clone(), Unseen::default());
        let frame = unseen.conform(&fitted.conform, &admitted.rows.frame)?;
        let probabilities = fitted.chain(Device::Cpu)?.predict(&frame)?;
        check_answers(&probabilities, classes.names.len(), frame.rows())?;
        Ok(TestedCohort {
            model: self.node(model).name.clone(),
            cohort: cohort.to_owned(),
            classes,
            labels: admitted.rows.labels.to_vec(),
            probabilities,
            patients: admitted.patients.clone(),
            notes: admitted.notes.iter().chain(&unseen.note()).map(|note| format!("in `{cohort}`, {note}")).collect(),
        })
    }

    /// Refuses a cohort that shares patients with the split's table.
    fn admit(&self, cohort: NodeId, split: NodeId, needed: &HashSet<&str>, rules: Cohorts) -> Result<Admitted> {
        let (own_data, training_data) = (self.dataset(cohort)?, self.dataset(split)?);
        let (own, training) = (self.reread(cohort)?, self.reread(split)?);
        let (form, study) = (self.form_from(&training, split)?, &self.node(self.plan.pipeline.source_of(split)).name);
        let (own, training) = (own.with(own_data), training.with(training_data));
        let (frame, mut notes) = own.features(&form, |feature| needed.contains(feature))?;
        let labels = labels_by_name(own_data, training_data)?;
        if let [Some(theirs), Some(ours)] = [positive_class(own_data), positive_class(training_data)]
            && theirs != ours
        {
            ensure!(
                own.settings.positive.is_none(),
                "its `positive` is `{theirs}`, and that of `{study}` is `{ours}`: name one class in both"
            );
            notes.push(format!("the scores take `{ours}` as the positive class, as the study does"));
        }
        let found = |rows: &[u32]| {
            let first = own_data.source_rows[rows[0] as usize];
            format!("{} of its {} rows (first row {first}, counted from 0)", rows.len(), frame.rows())
        };

        let compared = rules.identifiers.unwrap_or(&form.identifiers);
        let patients = own.patients(&training, &[compared, &form.identifiers].concat())?;
        let is_compared = |it: &&Patients| it.is_in_both && compared.contains(&it.column);
        for column in rules.identifiers.unwrap_or_default() {
            let is_there = patients.iter().filter(is_compared).any(|it| it.column == *column);
            ensure!(is_there, "`identifiers` names `{column}`, which is not in both it and `{study}`");
        }
        if let Some(Patients { column, shared, .. }) =
            patients.iter().filter(is_compared).find(|it| !it.shared.is_empty())
        {
            bail!(
                "{} have a `{column}` that `{study}` has too: remove those patients from one table or, if each table \
                 numbers its own, leave `{column}` out of `identifiers`, which may be []",
                found(shared)
            );
        }
        if rules.identifiers.is_none() && !patients.iter().any(|it| is_compared(&it)) {
            notes.push(format!("no identifier was compared with those of `{study}`: give it one name in both tables, and list it in `identifiers`"));
        }
        let (copied, are_chance) = copied_rows(&common_features(self.rows_under_split(split)?.frame, &frame), &frame)?;
        if !copied.is_empty() {
            let alike = format!("{} have all the features of a row of `{study}`", found(&copied));
            ensure!(
                are_chance || rules.allows_identical_rows,
                "{alike}, which is more than chance explains: remove those patients from one table or, if they are other \
                 people, set `allow_identical_rows: true`"
            );
            let why = if are_chance { "chance can explain" } else { "`allow_identical_rows` allows" };
            notes.push(format!("{alike}, which {why}: if they are the same patients, the scores flatter the models"));
        }
        let patients = resampled_units(patients, frame.rows(), &mut notes);
        Ok(Admitted { rows: Rows { frame, labels: labels.into() }, patients, notes })
    }
}

fn positive_class(data: &Dataset) -> Option<&String> {
    data.classes.names.get(data.classes.positive?)
}

fn labels_by_name(cohort: &Dataset, training: &Dataset) -> Result<Vec<u32>> {
    let known = &training.classes.names;
    let place = |class: &String| {
        known.iter().position(|it| it == class).with_context(|| {
            format!(
                "it has the class `{class}`, and the models know `{}`: give its labels those names with `classes`",
                known.join("`, `")
            )
        })
    };
    let places = cohort.classes.names.iter().map(place).collect::<Result<Vec<_>>>()?;
    Ok(cohort.rows.labels.iter().map(|&label| places[label as usize] as u32).collect())
}

fn common_features(mut frame: Frame, other: &Frame) -> Frame {
    let names: HashSet<&String> = other.features.iter().map(|feature| &feature.name).collect();
    frame.features.retain(|feature| names.contains(&feature.name));
    frame
}

/// The coarsest identifier, so that a patient's visits stay together, or else each row on its own.
fn resampled_units(columns: Vec<Patients>, rows: usize, notes: &mut Vec<String>) -> Vec<u32> {
    let counted = columns.into_iter().map(|it| (HashSet::<&u32>::from_iter(&it.numbers).len(), it));
    match counted.filter(|(count, _)| (FEWEST_PATIENTS..rows).contains(count)).min_by_key(|(count, _)| *count) {
        Some((count, Patients { column, numbers, .. })) => {
            notes.push(format!("the intervals come from resampling the {count} values of `{column}`, not single rows"));
            numbers
        }
        None => (0..rows as u32).collect(),
    }
}
