//! Compares two lock files: settings, data and scores.

use std::collections::BTreeSet;

use foldwise_analysis::metrics::Metric;
use foldwise_analysis::paired::{NOISE, PairedT, Spread};
use serde::Serialize;
use serde_json::Value as Json;

use crate::lock::{Block, Lock, Measured};
use crate::spec::names;

#[derive(Default, Serialize)]
pub struct Diff {
    pub added: Vec<Stage>,
    pub removed: Vec<Stage>,
    /// Settings, and the digests of tables as the setting `digest` of their `load` stage.
    pub parameters: Vec<Setting>,
    /// For each model that differs.
    pub metrics: Vec<Scores>,
    /// Models with the same results on both sides.
    pub unchanged: Vec<String>,
}

#[derive(Serialize)]
pub struct Stage {
    pub stage: String,
    pub kind: String,
}

#[derive(PartialEq, Serialize)]
pub struct Setting {
    pub stage: String,
    pub setting: String,
    pub before: Json,
    pub after: Json,
}

/// One metric of one model. The means are over the folds where it is defined.
#[derive(Serialize)]
pub struct Scores {
    pub model: String,
    pub metric: Metric,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The mean of the folds' differences if they can be paired, and otherwise the difference of the means.
    pub change: Option<f64>,
    /// Whether both sides tested the same patients in each fold and, where it matters, had the same positive class.
    pub comparable: bool,
    /// The 95% interval and two-sided p of the corrected paired t-test.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub p: Option<f64>,
}

impl Diff {
    pub fn between(before: &Lock, after: &Lock) -> Self {
        let mut diff = Self::default();
        for name in before.blocks.keys().chain(after.blocks.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (before.blocks.get(name), after.blocks.get(name));
            let stage = |block: &Block| Stage { stage: name.clone(), kind: block.definition.kind.clone() };
            match (old, new) {
                (Some(old), Some(new)) => diff.add_settings(name, old, new),
                _ => {
                    diff.removed.extend(old.map(stage));
                    diff.added.extend(new.map(stage));
                }
            }
            let (old, new) = (old.map(|block| &block.measured), new.map(|block| &block.measured));
            match old.zip(new) {
                _ if old.iter().chain(&new).all(|measured| measured.metrics.is_empty()) => {}
                Some((old, new)) if (&old.folds, &old.metrics) == (&new.folds, &new.metrics) => {
                    diff.unchanged.push(name.clone())
                }
                _ => diff.metrics.extend(Metric::ALL.map(|metric| Scores::of(name, metric, old, new))),
            }
        }
        diff
    }

    fn add_settings(&mut self, name: &str, old: &Block, new: &Block) {
        let changes = old.definition.changes_to(&new.definition).into_iter();
        let mut settings: Vec<_> =
            changes.map(|it| (it.step.unwrap_or(name.into()), it.setting, it.before, it.after)).collect();
        if new.definition.from.is_empty() && old.measured.data != new.measured.data {
            let [before, after] = [old, new].map(|block| format!("{:.12}", block.measured.data).into());
            settings.push((name.into(), "digest".into(), before, after));
            let [before, after] = [old, new].map(|block| block.measured.rows.values().flatten().sum::<usize>());
            settings.extend((before != after).then(|| (name.into(), "rows".into(), before.into(), after.into())));
        }
        for (stage, setting, before, after) in settings {
            // Every model below a step reports that step's change.
            let setting = Setting { stage, setting, before, after };
            if !self.parameters.contains(&setting) {
                self.parameters.push(setting);
            }
        }
    }
}

impl Scores {
    fn of(model: &str, metric: Metric, old: Option<&Measured>, new: Option<&Measured>) -> Self {
        let mean = |values: &[f64]| Some(Spread::of(values).mean).filter(|mean| mean.is_finite());
        let [before, after] = [old, new].map(|side| mean(&side?.defined(metric)));
        let pairs = old.zip(new).and_then(|(old, new)| pair_folds(metric, old, new));
        let differences: Vec<f64> = pairs.iter().flatten().filter_map(|&(old, new)| Some(new? - old?)).collect();
        let test: Option<PairedT> = new.and_then(|new| {
            Spread::of(&differences).test_of_repeats(new.test_to_train(), new.folds.len() / new.repeats.max(1))
        });
        Self {
            model: model.into(),
            metric,
            before,
            after,
            change: if pairs.is_some() {
                mean(&differences)
            } else {
                after.zip(before).map(|(after, before)| after - before)
            },
            comparable: pairs.is_some(),
            low: test.map(|test| test.low),
            high: test.map(|test| test.high),
            p: test.map(|test| test.p),
        }
    }
}

type Pair = (Option<f64>, Option<f64>);

/// Nothing unless both sides have the same folds, in whatever order, and mean the same by the metric.
fn pair_folds(metric: Metric, old: &Measured, new: &Measured) -> Option<Vec<Pair>> {
    use Metric::{Auprc, F1, Npv, Precision, Sensitivity, Specificity};
    if old.positive != new.positive && matches!(metric, Precision | Sensitivity | F1 | Specificity | Npv | Auprc) {
        return None;
    }
    let sorted = |side: &Measured| {
        let mut folds: Vec<_> = side.folds.iter().cloned().zip(side.metrics.get(&metric)?.iter().copied()).collect();
        folds.sort_by(|a, b| a.0.cmp(&b.0));
        Some(folds.into_iter().unzip::<_, _, Vec<_>, Vec<_>>())
    };
    let ((old_folds, old_values), (new_folds, new_values)) = (sorted(old)?, sorted(new)?);
    (old_folds == new_folds).then(|| old_values.into_iter().zip(new_values).collect())
}

/// A rule that a change must pass to be merged.
pub struct Gate<'a> {
    pub metric: Metric,
    /// With none, every model that both sides have.
    pub models: &'a [String],
    pub tolerance: f64,
}

impl Gate<'_> {
    pub fn covers(&self, model: &str) -> bool {
        self.models.is_empty() || self.models.iter().any(|given| names(given, model))
    }

    /// Why the change does not pass. Whatever cannot be judged is a failure.
    pub fn failures(&self, before: &Lock, after: &Lock) -> Vec<String> {
        let is_model =
            |lock: &Lock, name: &str| lock.blocks.get(name).is_some_and(|it| !it.measured.metrics.is_empty());
        let is_shared = |name: &&String| self.covers(name) && is_model(before, name) && is_model(after, name);
        let shared: Vec<&String> = before.blocks.keys().filter(is_shared).collect();
        let judge = |&name: &&String| self.judge(name, &before.blocks[name].measured, &after.blocks[name].measured);
        let mut failures: Vec<String> = shared.iter().filter_map(judge).collect();
        let broken = before.broken.union(&after.broken).filter(|name| self.covers(name));
        failures.extend(broken.map(|name| format!("`{name}` cannot be compared: its lines in the lock conflict")));
        let absent = self.models.iter().filter(|given| !shared.iter().any(|name| names(given, name)));
        failures.extend(absent.map(|given| format!("`{given}` cannot be compared: it is not a model on both sides")));
        if shared.is_empty() && failures.is_empty() {
            failures.push("nothing can be compared: no model is on both sides".into());
        }
        failures
    }

    fn judge(&self, model: &str, old: &Measured, new: &Measured) -> Option<String> {
        let metric = self.metric;
        let Some(pairs) = pair_folds(metric, old, new) else {
            return Some(format!("`{model}` cannot be compared: its test folds differ, or its positive class"));
        };
        let change = Scores::of(model, metric, Some(old), Some(new)).change;
        let Some(change) = change.filter(|_| !pairs.iter().any(|(old, new)| old.is_some() && new.is_none())) else {
            return Some(format!("`{model}` cannot be compared: {metric} is undefined in some of its folds"));
        };
        let (loss, verb) = if metric.higher_is_better() { (-change, "fell") } else { (change, "rose") };
        (loss > self.tolerance + NOISE)
            .then(|| format!("{metric} of `{model}` {verb} by {loss:.6}, and the tolerance is {}", self.tolerance))
    }
}
