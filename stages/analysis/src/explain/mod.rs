//! The `explain` stage.

mod gather;
mod hybrids;
mod lime;
mod permutation;
mod sample;
mod shap;
mod tables;

use anyhow::{Context, Result, ensure};
use foldwise_api::{
    Artifact, Cell, ExplainedFold, Explainer, FittedFold, OneOrMany, Parameters, Placement, Problem, Stage, Task,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::shap::shapley_values;
use self::tables::FoldTables;
use crate::metrics::Metric;

const GATE_KIND: &str = "gate-train";

/// Which columns a model relies on, and why it gave a row its answer.
///
/// Each fold's model is explained on that fold's test rows, with a background of its real training rows. A column is
/// one feature however it was encoded, and a column that was pruned gets 0. SHAP is exact TreeSHAP for a tree model and
/// Kernel SHAP for any other.
///
/// Tables: `importance` (model, method, feature, mean, sd: across folds); `values` (model, method, repeat, fold, row,
/// class, feature, value); `local` (the same for the predicted class, largest first, with the row's own `input`);
/// `outputs` (model, method, repeat, fold, row, class, unit, baseline, output, fit); `folds` (model, method, repeat,
/// fold, feature, kept, value); `agreement` (model, method, other, spearman, spearman_kept).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Explain {
    /// Any of `gates`, `shap`, `lime` and `permutation`. By default all of them, with `gates` only below `gate-train`.
    pub methods: Option<OneOrMany<Method>>,
    /// How many of each fold's test rows SHAP and LIME explain. They are drawn in proportion to the classes, with at
    /// least one of each.
    #[schemars(range(min = 1))]
    pub rows: usize,
    /// How many training rows stand in for unknown values in Kernel SHAP.
    #[schemars(range(min = 1))]
    pub background: usize,
    /// The most subsets of columns that Kernel SHAP tries against each background row, though never fewer than two per
    /// column. The default is exact wherever the two rows differ in 11 columns or fewer.
    #[schemars(range(min = 2, max = 1_048_576))]
    pub samples: usize,
    /// How many perturbed rows LIME fits its linear model to.
    #[schemars(range(min = 10, max = 1_000_000))]
    pub lime_samples: usize,
    /// How many times permutation importance shuffles each column among the fold's test rows.
    #[schemars(range(min = 1, max = 1000))]
    pub shuffles: usize,
    /// The metric whose worsening is a column's permutation importance.
    pub metric: Metric,
}

/// A way to explain a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Gates,
    Shap,
    Lime,
    Permutation,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Gates, Self::Shap, Self::Lime, Self::Permutation];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gates => "gates",
            Self::Shap => "shap",
            Self::Lime => "lime",
            Self::Permutation => "permutation",
        }
    }
}

impl Default for Explain {
    fn default() -> Self {
        Self {
            methods: None,
            rows: 30,
            background: 20,
            samples: 2048,
            lime_samples: 5000,
            shuffles: 5,
            metric: Metric::Brier,
        }
    }
}

impl Parameters for Explain {
    const KIND: &'static str = "explain";
    const VERSION: u32 = 2;

    fn problems(&self, placement: &Placement) -> Vec<Problem> {
        let Some(methods) = &self.methods else { return Vec::new() };
        if methods.is_empty() {
            return vec![Problem::error("methods", "no method is listed", "leave `methods` out to use all of them")];
        }
        let ungated = placement.upstream.iter().filter(|model| !model.kinds.contains(&GATE_KIND));
        let ungated: Vec<String> = ungated.map(|model| format!("`{}`", model.name)).collect();
        if !methods.contains(&Method::Gates) || ungated.is_empty() {
            return Vec::new();
        }
        let problem = if ungated.len() == placement.upstream.len() { Problem::error } else { Problem::warning };
        vec![problem(
            "methods",
            format!("`gates` needs a `{GATE_KIND}` stage, and there is none at or above {}", ungated.join(", ")),
            "remove `gates`, or leave `methods` out to use those that apply to each model",
        )]
    }

    fn into_stage(self) -> Stage {
        Stage::Explain(Box::new(self))
    }
}

/// One method's account of some rows.
#[derive(Default)]
struct Explanation {
    /// By row, class and column, counting only the columns that reach the model.
    values: Vec<f64>,
    /// As `values`: how far each moves the row's answer from an average row's. Their mean size is importance.
    effects: Vec<f64>,
    /// By row and class: what the values are added to.
    baselines: Vec<f64>,
    /// By row and class: the share of the model's variance that a surrogate explains. NaN for an exact sum.
    fits: Vec<f64>,
    are_logits: bool,
}

impl Explainer for Explain {
    fn explain(&self, fold: &FittedFold, task: &Task) -> Result<Artifact> {
        ensure!(!fold.test.is_empty(), "the fold has no test rows to explain");
        let chosen = sample::with_every_class(&fold.test.labels, self.rows, &mut task.random("rows"));
        let mut tables = FoldTables::new(fold, &chosen)?;
        let rows = tables.rows().clone();
        let wanted = |method: &Method| self.methods.as_ref().is_none_or(|methods| methods.contains(method));
        let mut notes = Vec::new();
        for method in Method::ALL.into_iter().filter(wanted) {
            match method {
                Method::Gates => match fold.fitted.iter().rfind(|(kind, _)| *kind == GATE_KIND) {
                    Some((_, artifact)) => tables.add_importance(method, activations(artifact, fold)?)?,
                    None => continue,
                },
                Method::Shap => tables.add_rows(method, &shap::explain(self, fold, &rows, task)?)?,
                Method::Lime => tables.add_rows(method, &lime::explain(self.lime_samples, fold, &rows, task)?)?,
                Method::Permutation => {
                    let importance = permutation::importance(self, fold, task)?;
                    if importance.iter().any(|value| value.is_nan()) {
                        notes.push(format!("{} is undefined here, so permutation importance is null", self.metric));
                    }
                    tables.add_importance(method, tables.by_original_column(&importance))?;
                }
            }
        }
        Ok(tables.finish().with_notes(notes))
    }

    fn gather(&self, folds: &[ExplainedFold]) -> Result<Artifact> {
        gather::gather(folds)
    }
}

/// Each original column's gate. A column that an earlier selection dropped has none, and gets 0.
fn activations(gate_train: &Artifact, fold: &FittedFold) -> Result<Vec<f64>> {
    let gates = gate_train.table("gates").context("the gates cannot be read")?;
    let (names, activations) = (gates.text("feature")?, gates.column("activation")?);
    let activation = |name: &str| match names.iter().position(|it| it == Some(name)).map(|row| activations.cell(row)) {
        Some(Cell::Float(activation)) => activation,
        _ => 0.0,
    };
    Ok(fold.test.frame.features.iter().map(|feature| activation(&feature.name)).collect())
}
