//! Scores among the rows that share a column's value.

use anyhow::{Result, bail, ensure};
use foldwise_api::{Feature, Probabilities, Table, TestedModel, Text, Values, closest};

use super::scores::{FoldScores, with_estimates};
use crate::design::Design;
use crate::statistics::sorted_defined;

/// A numeric column with more values than this is cut at its quartiles.
const MOST_NUMBERS: usize = 10;
/// A column with more levels than this names patients rather than groups of them.
const MOST_LEVELS: usize = 100;

pub fn table(model: &TestedModel, design: &Design, by: &[String]) -> Result<Table> {
    let classes = &model.data.classes;
    let (mut columns, mut level_names, mut sizes, mut estimates) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let by = crate::lists::distinct(by);
    for column in &by {
        let (levels, codes) = subgroups(find(&model.data.rows.frame.features, column)?)?;
        let nothing = (Vec::new(), Probabilities::new(classes.names.len(), Vec::new()));
        let mut parts = vec![vec![nothing; model.folds.len()]; levels.len() + 1];
        for (place, fold) in model.folds.iter().enumerate() {
            let answers = fold.probabilities.rows().zip(fold.probabilities.predicted());
            for ((&row, &label), (probabilities, predicted)) in fold.rows.iter().zip(&fold.labels).zip(answers) {
                let part = &mut parts[levels.len().min(codes[row as usize] as usize)][place];
                part.0.push(label);
                part.1.values.extend_from_slice(probabilities);
                part.1.decisions.get_or_insert_default().push(predicted);
            }
        }
        for (level, folds) in parts.iter().enumerate() {
            let rows = folds.iter().map(|(labels, _)| labels.len()).sum::<usize>().div_ceil(design.repeats);
            if rows > 0 {
                let scores = FoldScores::new(folds.iter().map(|(labels, part)| (&labels[..], part)), classes);
                estimates.extend(scores.estimates(&scores.values(), design));
                columns.resize(estimates.len(), column);
                level_names.resize(estimates.len(), levels.get(level).cloned());
                sizes.resize(estimates.len(), rows as u32);
            }
        }
    }
    let table = Table::new().with_text("column", columns).with("level", Text::from_options(level_names));
    Ok(with_estimates(table.with("rows", sizes), &estimates))
}

fn find<'a>(features: &'a [Feature], column: &str) -> Result<&'a Feature> {
    if let Some(feature) = features.iter().find(|feature| feature.name == column) {
        return Ok(feature);
    }
    match closest(column, features.iter().map(|feature| feature.name.as_str())) {
        Some(near) => bail!("`by` names `{column}`, which is not a feature column: did you mean `{near}`?"),
        None => {
            bail!("`by` names `{column}`, which is not a feature column: the `load` stage's table `columns` says why")
        }
    }
}

/// The subgroups' names, and each row's place among them: beyond the last for a row with no value.
fn subgroups(feature: &Feature) -> Result<(Vec<String>, Vec<u32>)> {
    match &feature.values {
        Values::Categorical { levels, codes } => {
            let (name, count) = (&feature.name, levels.len());
            ensure!(count <= MOST_LEVELS, "`by` names `{name}`, which has {count} levels: the most is {MOST_LEVELS}");
            Ok((levels.to_vec(), codes.to_vec()))
        }
        Values::Numeric(values) => {
            let (names, tops) = bands(values);
            let code =
                |value: &f64| if value.is_nan() { u32::MAX } else { tops.partition_point(|top| top < value) as u32 };
            Ok((names, values.iter().map(code).collect()))
        }
        Values::Encoded(_) => bail!("`by` names `{}`, which is already encoded", feature.name),
    }
}

/// Each band's name and its highest value.
fn bands(values: &[f64]) -> (Vec<String>, Vec<f64>) {
    let sorted = sorted_defined(values.iter().copied());
    let distinct: Vec<f64> = sorted.chunk_by(|a, b| a == b).map(|tied| tied[0]).take(MOST_NUMBERS + 1).collect();
    if distinct.len() <= MOST_NUMBERS {
        return (distinct.iter().map(f64::to_string).collect(), distinct);
    }
    let mut tops: Vec<f64> = (1..4).map(|quarter| sorted[(quarter * sorted.len()).div_ceil(4) - 1]).collect();
    tops.dedup();
    // Otherwise a column that is mostly its highest value would have one band.
    if tops == [sorted[sorted.len() - 1]] {
        tops = vec![sorted[sorted.partition_point(|&value| value < tops[0]) - 1]];
    }
    let mut names = vec![format!("up to {}", tops[0])];
    names.extend(tops.windows(2).map(|ends| format!("over {} to {}", ends[0], ends[1])));
    names.push(format!("over {}", tops[tops.len() - 1]));
    (names, tops)
}
