//! Stacks the folds' tables, and summarises importance across folds.

use std::collections::HashMap;

use anyhow::Result;
use foldwise_api::sums::{dot, mean};
use foldwise_api::{Artifact, ExplainedFold, Table};

use super::Method;
use crate::lists::repeated;
use crate::paired::Spread;
use crate::statistics::mid_ranks;

/// One model's importance by one method, in the order of the model's columns.
struct Importance {
    method: Method,
    spreads: Vec<Spread>,
}

pub fn gather(folds: &[ExplainedFold]) -> Result<Artifact> {
    let (mut importance, mut agreement) = (Table::new(), Table::new());
    for folds in folds.chunk_by(|a, b| a.model == b.model) {
        let (by_method, pairs) = summarise(folds[0].model, &stack(folds, "folds")?)?;
        importance.append(&by_method)?;
        agreement.append(&pairs)?;
    }
    let mut artifact = Artifact::new().with("importance", importance);
    for name in ["values", "local", "outputs", "folds"] {
        artifact = artifact.with(name, stack(folds, name)?);
    }
    Ok(artifact.with("agreement", agreement))
}

fn stack(folds: &[ExplainedFold], name: &str) -> Result<Table> {
    let mut stacked = Table::new();
    for fold in folds {
        let table = fold.artifact.table(name)?;
        let rows = table.rows();
        let keys = Table::new()
            .with("model", repeated(fold.model, rows))
            .with("method", table.column("method")?.clone())
            .with("repeat", vec![fold.repeat; rows])
            .with("fold", vec![fold.fold; rows]);
        let rest = table.columns().iter().filter(|(name, _)| name != "method");
        let keyed = rest.fold(keys, |keyed, (name, column)| keyed.with(name, column.clone()));
        stacked.append(&if table.holds_rows() { keyed.holding_rows() } else { keyed })?;
    }
    Ok(stacked)
}

/// One model's rows of `importance` and of `agreement`.
fn summarise(model: &str, folds: &Table) -> Result<(Table, Table)> {
    let (methods, features) = (folds.text("method")?, folds.text("feature")?);
    let names = features.distinct();
    let mut ever_kept = vec![false; names.len()];
    let mut values: HashMap<&str, Vec<Vec<f64>>> = HashMap::new();
    for (row, (&value, &kept)) in folds.floats("value")?.iter().zip(folds.bools("kept")?).enumerate() {
        let column = features.codes()[row] as usize;
        ever_kept[column] |= kept;
        let by_column = values.entry(methods.get(row).unwrap_or_default()).or_insert_with(|| vec![vec![]; names.len()]);
        by_column[column].extend(Some(value).filter(|value| !value.is_nan()));
    }
    let summary = |method: Method| {
        Some(Importance { method, spreads: values.get(method.name())?.iter().map(|it| Spread::of(it)).collect() })
    };
    let summaries: Vec<Importance> = Method::ALL.into_iter().filter_map(summary).collect();

    let mut rows = Vec::new();
    for Importance { method, spreads } in &summaries {
        let start = rows.len();
        rows.extend(names.iter().zip(spreads).map(|(name, spread)| (method.name(), name, spread)));
        rows[start..].sort_by(|a, b| b.2.mean.total_cmp(&a.2.mean));
    }
    let importance = Table::new()
        .with("model", repeated(model, rows.len()))
        .with_text("method", rows.iter().map(|row| row.0))
        .with_text("feature", rows.iter().map(|row| row.1))
        .with("mean", rows.iter().map(|row| row.2.mean).collect::<Vec<_>>())
        .with("sd", rows.iter().map(|row| row.2.sd).collect::<Vec<_>>());

    let pairs = summaries
        .iter()
        .enumerate()
        .flat_map(|(place, it)| summaries[place + 1..].iter().map(move |other| (it, other)));
    let pairs: Vec<_> = pairs.collect();
    let correlations = |counts: &dyn Fn(usize) -> bool| -> Vec<f64> {
        let means = |it: &Importance| -> Vec<f64> {
            (0..names.len()).filter(|&column| counts(column)).map(|column| it.spreads[column].mean).collect()
        };
        pairs.iter().map(|(one, other)| spearman(&means(one), &means(other))).collect()
    };
    let agreement = Table::new()
        .with("model", repeated(model, pairs.len()))
        .with_text("method", pairs.iter().map(|pair| pair.0.method.name()))
        .with_text("other", pairs.iter().map(|pair| pair.1.method.name()))
        .with("spearman", correlations(&|_| true))
        .with("spearman_kept", correlations(&|column| ever_kept[column]));
    Ok((importance, agreement))
}

/// NaN if either side is constant or undefined.
fn spearman(left: &[f64], right: &[f64]) -> f64 {
    if left.iter().chain(right).any(|value| value.is_nan()) {
        return f64::NAN;
    }
    let [left, right] = [left, right].map(|values| {
        let ranks = mid_ranks(values);
        let centre = mean(&ranks);
        ranks.iter().map(|rank| rank - centre).collect::<Vec<f64>>()
    });
    dot(&left, &right) / (dot(&left, &left) * dot(&right, &right)).sqrt()
}
