//! The tables of metrics and the confusion matrix.

use foldwise_api::{Classes, Probabilities, Table, TestedFold};

use crate::design::{Design, Estimate};
use crate::lists::with_floats;
use crate::metrics::{Metric, Ranking, Scores};
use crate::statistics::wilson;

/// One fold's value of each of [`Metric::ALL`]. NaN is undefined.
pub type Values = [f64; Metric::ALL.len()];

/// The scores of each of a model's folds.
pub struct FoldScores<'a> {
    pub folds: Vec<Scores<'a>>,
    classes: &'a Classes,
}

impl<'a> FoldScores<'a> {
    pub fn new(folds: impl Iterator<Item = (&'a [u32], &'a Probabilities)>, classes: &'a Classes) -> Self {
        let folds = folds.map(|(labels, probabilities)| Scores::new(labels, probabilities, classes.positive));
        Self { folds: folds.collect(), classes }
    }

    pub fn rankings(&self, class: usize) -> impl Iterator<Item = Ranking> {
        self.folds.iter().map(move |scores| scores.ranking(class))
    }

    pub fn values(&self) -> Vec<Values> {
        self.folds.iter().map(values_of).collect()
    }

    pub fn estimates(&self, values: &[Values], design: &Design) -> Vec<(Metric, Estimate)> {
        let estimate = |(place, metric)| (metric, self.estimate(design, metric, None, |fold| values[fold][place]));
        Metric::ALL.into_iter().enumerate().map(estimate).collect()
    }

    pub fn summary(&self, values: &[Values], design: &Design) -> Table {
        with_estimates(Table::new(), &self.estimates(values, design))
    }

    pub fn by_class(&self, design: &Design) -> Table {
        let (mut names, mut estimates) = (Vec::new(), Vec::new());
        for (class, name) in self.classes.names.iter().enumerate() {
            for metric in Metric::OF_A_CLASS {
                let value_of = |fold: usize| self.folds[fold].of_class(metric, class).unwrap_or(f64::NAN);
                names.push(name);
                estimates.push((metric, self.estimate(design, metric, Some(class), value_of)));
            }
        }
        with_estimates(Table::new().with_text("class", names), &estimates)
    }

    /// Counts are means over repeats, so that they add up to the number of rows.
    pub fn confusion(&self, design: &Design) -> Table {
        let (table, cells) = confusion_cells(&self.classes.names);
        let row = |(label, predicted)| {
            let confusions = self.folds.iter().map(Scores::confusion);
            let counts = confusions.map(|it| (it.count(label, predicted), it.labelled(label)));
            let count = counts.clone().map(|(count, _)| count).sum::<f64>() / design.repeats as f64;
            let [share, low, high] = design.share(counts);
            [count, share, low, high]
        };
        with_floats(table, ["count", "share", "low", "high"], cells.map(row))
    }

    fn estimate(
        &self,
        design: &Design,
        metric: Metric,
        class: Option<usize>,
        value_of: impl Fn(usize) -> f64,
    ) -> Estimate {
        let mut estimate = design.estimate(value_of).within(metric.range(self.classes.names.len()));
        if estimate.sd == 0.0 {
            // Folds that agree say nothing of the noise: ten cases found out of ten is no proof of perfection.
            let rows: Option<f64> = self.folds.iter().map(|scores| scores.rows_behind(metric, class)).sum();
            (estimate.low, estimate.high) = wilson(estimate.mean, rows.unwrap_or(f64::NAN) / design.repeats as f64);
        }
        estimate
    }
}

pub fn values_of(scores: &Scores) -> Values {
    Metric::ALL.map(|metric| scores.overall(metric).unwrap_or(f64::NAN))
}

/// The columns `label` and `predicted` of a confusion matrix, and each row's two classes.
pub fn confusion_cells(names: &[String]) -> (Table, impl Iterator<Item = (usize, usize)>) {
    let cells = (0..names.len()).flat_map(|label| (0..names.len()).map(move |predicted| (label, predicted)));
    let table = Table::new()
        .with_text("label", cells.clone().map(|(label, _)| &names[label]))
        .with_text("predicted", cells.clone().map(|(_, predicted)| &names[predicted]));
    (table, cells)
}

pub fn with_estimates(table: Table, rows: &[(Metric, Estimate)]) -> Table {
    let table = table.with_text("metric", rows.iter().map(|(metric, _)| metric.name()));
    with_floats(table, ["mean", "sd", "low", "high"], rows.iter().map(|(_, it)| [it.mean, it.sd, it.low, it.high]))
        .with("folds", rows.iter().map(|(_, it)| it.folds as u32).collect::<Vec<_>>())
}

pub fn fold_table(values: &[Values], folds: &[TestedFold]) -> Table {
    let of_each_row = |number: fn(&TestedFold) -> u32| -> Vec<u32> {
        folds.iter().flat_map(|fold| [number(fold); Metric::ALL.len()]).collect()
    };
    Table::new()
        .with("repeat", of_each_row(|fold| fold.repeat))
        .with("fold", of_each_row(|fold| fold.fold))
        .with_text("metric", folds.iter().flat_map(|_| Metric::ALL.map(Metric::name)))
        .with("value", values.concat())
}
