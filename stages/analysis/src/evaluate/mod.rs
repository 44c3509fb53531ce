//! The `evaluate` stage.

mod calibration;
mod curves;
mod external;
mod notes;
mod scores;
mod subgroups;

use anyhow::Result;
use foldwise_api::{
    Artifact, Cohorts, OneOrMany, Parameters, Probabilities, Stage, Study, Summariser, Table, Task, TestedFold,
    TestedModel,
};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::calibration::Calibration;
use self::curves::Curves;
use self::scores::FoldScores;
use crate::design::Design;
use crate::lists::repeated;
use crate::metrics::classes_of_interest;

/// Scores models on their test rows, fold by fold.
///
/// `low` and `high` bound a 95% interval that allows for the training rows that folds share. An undefined value is null
/// and is left out of means; `folds` counts the folds that a mean used. Curves and calibration are the positive
/// class's, or with more than two classes each class's against the rest.
///
/// Tables:
/// - `summary` (model, metric, mean, sd, low, high, folds)
/// - `folds` (model, repeat, fold, metric, value)
/// - `classes` (model, class, metric, mean, sd, low, high, folds)
/// - `confusion` (model, label, predicted, count, share, low, high): `share` is of the label's rows
/// - `subgroups` (model, column, level, rows, metric, mean, sd, low, high, folds)
/// - `calibration` (model, class, measure, estimate, low, high): the `slope` and the `intercept`, ideally 1 and 0
/// - `reliability` (model, class, bin, rows, predicted, observed, low, high)
/// - `roc` (model, class, fpr, tpr, low, high)
/// - `precision_recall` (model, class, recall, precision, low, high)
/// - `decision` (model, class, threshold, net_benefit, low, high, treat_all)
/// - `baseline`: as `summary`, for always answering with the classes' shares outside the fold
/// - `external` (model, cohort, metric, value, low, high, rows, patients): with a 95% bootstrap interval
/// - `external_confusion` (model, cohort, label, predicted, count)
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Evaluate {
    /// Feature columns whose subgroups are also scored, such as `[sex]`. A numeric column with more than 10 values is
    /// cut at its quartiles. Rows with no value are a subgroup whose level is null.
    pub by: OneOrMany<String>,
    /// `load` stages with other patients. Each model is fitted on all the study's rows, as `export` fits it, and scored
    /// on each of these cohorts. A cohort that shares a patient with the study is refused.
    pub external: OneOrMany<String>,
    /// The columns that name patients in both the study and a cohort. By default they are the split's `group` and the
    /// columns that look like identifiers. Give `[]` if each table numbers its patients on its own.
    pub identifiers: Option<OneOrMany<String>>,
    /// Accept a cohort that has more rows with the features of a study's row than chance explains.
    pub allow_identical_rows: bool,
    /// How many times a cohort's patients are resampled for its intervals.
    #[schemars(range(min = 100, max = 1_000_000))]
    pub resamples: usize,
}

impl Default for Evaluate {
    fn default() -> Self {
        let (by, external) = Default::default();
        Self { by, external, identifiers: None, allow_identical_rows: false, resamples: 2000 }
    }
}

impl Parameters for Evaluate {
    const KIND: &'static str = "evaluate";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Summary(Box::new(self))
    }
}

impl Summariser for Evaluate {
    fn summarise(&self, study: &dyn Study, task: &Task) -> Result<Artifact> {
        let models = study.models()?;
        let results: Vec<_> = models.par_iter().map(|model| self.score(model)).collect();
        let mut stack = Stack::default();
        for (model, result) in models.iter().zip(results) {
            stack.push("model", &model.name, result?)?;
        }
        let mut scored: Vec<&TestedModel> = Vec::new();
        for model in &models {
            if !scored.iter().any(|other| crate::design::have_same_folds(model, other)) {
                let suffix = if scored.is_empty() { String::new() } else { format!(" (folds of {})", model.name) };
                stack.push("model", &format!("majority class{suffix}"), baseline(model)?)?;
                scored.push(model);
            }
        }
        for tested in study.cohorts()? {
            let mut of_cohort = Stack::default();
            of_cohort.push("cohort", &tested.cohort, external::tables(&tested, self.resamples, task))?;
            stack.push("model", &tested.model, of_cohort.0)?;
        }
        Ok(stack.0)
    }

    fn cohorts(&self) -> Cohorts<'_> {
        let identifiers = self.identifiers.as_deref();
        Cohorts { stages: &self.external, identifiers, allows_identical_rows: self.allow_identical_rows }
    }

    fn columns(&self) -> Vec<(&'static str, &str)> {
        let identifiers = self.cohorts().identifiers.into_iter().flatten().map(|it| ("identifiers", it.as_str()));
        self.by.iter().map(|column| ("by", column.as_str())).chain(identifiers).collect()
    }
}

impl Evaluate {
    /// One model's tables, without the column `model`.
    fn score(&self, model: &TestedModel) -> Result<Artifact> {
        let design = Design::of(model)?;
        let classes = &model.data.classes;
        let subgroups = subgroups::table(model, &design, &self.by)?;
        let scores = FoldScores::new(model.folds.iter().map(|fold| (&fold.labels[..], &fold.probabilities)), classes);

        let mut by_class = Stack::default();
        for class in classes_of_interest(classes) {
            let (mut curves, mut calibration) = (Curves::default(), Calibration::default());
            for ranking in scores.rankings(class) {
                curves.add_fold(&ranking);
                calibration.add_fold(&ranking);
            }
            by_class.push("class", &classes.names[class], calibration.tables(&design))?;
            by_class.push("class", &classes.names[class], curves.tables(&design))?;
        }

        let values = scores.values();
        let mut artifact = Artifact::new()
            .with("summary", scores.summary(&values, &design))
            .with("folds", scores::fold_table(&values, &model.folds))
            .with("classes", scores.by_class(&design))
            .with("confusion", scores.confusion(&design))
            .with("subgroups", subgroups)
            .with_notes(notes::on_undefined_scores(model, &scores));
        artifact.tables.extend(by_class.0.tables);
        Ok(artifact)
    }
}

/// The summary of a model that knows only how common each class is outside the fold.
fn baseline(model: &TestedModel) -> Result<Artifact> {
    let classes = &model.data.classes;
    let counts = model.data.rows.class_counts(classes.names.len());
    let predict = |fold: &TestedFold| {
        let mut counts = counts.clone();
        fold.labels.iter().for_each(|&label| counts[label as usize] -= 1);
        let rows = counts.iter().sum::<usize>().max(1) as f64;
        let shares: Vec<f64> = counts.iter().map(|&count| count as f64 / rows).collect();
        Probabilities::new(shares.len(), shares.repeat(fold.labels.len()))
    };
    let probabilities: Vec<Probabilities> = model.folds.iter().map(predict).collect();
    let scores = FoldScores::new(model.folds.iter().map(|fold| &fold.labels[..]).zip(&probabilities), classes);
    Ok(Artifact::new().with("baseline", scores.summary(&scores.values(), &Design::of(model)?)))
}

/// Several parts' tables, joined by name under a first column that says which part a row is of.
#[derive(Default)]
struct Stack(Artifact);

impl Stack {
    fn push(&mut self, column: &str, value: &str, part: Artifact) -> Result<()> {
        for (name, table) in part.tables {
            let first = Table::new().with(column, repeated(value, table.rows()));
            let table = first.with_all(table.into_columns());
            match self.0.tables.iter_mut().find(|(known, _)| *known == name) {
                Some((_, stacked)) => stacked.append(&table)?,
                None => self.0.tables.push((name, table)),
            }
        }
        for note in part.notes {
            if !self.0.notes.contains(&note) {
                self.0.notes.push(note);
            }
        }
        Ok(())
    }
}
