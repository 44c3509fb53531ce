//! One fold's tables, which speak of the user's columns whether or not they reached the model.

use std::collections::HashMap;

use anyhow::{Context, Result};
use foldwise_api::{Artifact, Feature, FittedFold, Frame, Table, Text, Values};

use super::{Explanation, Method};
use crate::lists::repeated;

pub struct FoldTables<'a> {
    classes: &'a [String],
    names: Vec<&'a str>,
    /// The explained rows as they were loaded, their places in the source, and their predicted classes.
    rows: Frame,
    source_rows: Vec<u32>,
    predicted: Vec<u32>,
    /// For each column that reaches the model, its place among the user's.
    kept: Vec<usize>,
    folds: Table,
    values: Table,
    local: Table,
    outputs: Table,
}

impl<'a> FoldTables<'a> {
    /// `chosen` are the places of the test rows that are explained one by one.
    pub fn new(fold: &FittedFold<'a>, chosen: &[u32]) -> Result<Self> {
        let rows = fold.test.frame.take(chosen);
        let prepared = fold.chain.prepare(&rows)?;
        let names: Vec<&str> = fold.test.frame.features.iter().map(|feature| feature.name.as_str()).collect();
        let places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let place = |feature: &Feature| {
            let place = places.get(feature.name.as_str()).copied();
            place.with_context(|| format!("the table has no column `{}`", feature.name))
        };
        let mut tables = Self {
            classes: &fold.classes.names,
            kept: prepared.features.iter().map(place).collect::<Result<_>>()?,
            names,
            rows,
            source_rows: chosen.iter().map(|&row| fold.test_source_rows[row as usize]).collect(),
            predicted: fold.chain.predictor.predict(&prepared)?.predicted(),
            folds: Table::new(),
            values: Table::new(),
            local: Table::new(),
            outputs: Table::new(),
        };
        // Every table has its columns even if no method gives it rows.
        tables.folds = tables.importance_table(Method::Shap, Vec::new());
        tables.add_values(Method::Shap, &Explanation::default())?;
        Ok(tables)
    }

    pub fn rows(&self) -> &Frame {
        &self.rows
    }

    /// Spreads runs of one value per kept column over the user's columns, with 0 for the others.
    pub fn by_original_column(&self, values: &[f64]) -> Vec<f64> {
        let mut spread = vec![0.0; values.len() / self.kept.len() * self.names.len()];
        for (target, values) in spread.chunks_exact_mut(self.names.len()).zip(values.chunks_exact(self.kept.len())) {
            self.kept.iter().zip(values).for_each(|(&place, &value)| target[place] = value);
        }
        spread
    }

    /// `importance` has a value for each of the user's columns.
    pub fn add_importance(&mut self, method: Method, importance: Vec<f64>) -> Result<()> {
        self.folds.append(&self.importance_table(method, importance))
    }

    /// Adds each row's values, and the mean size of their effects as the columns' importance.
    pub fn add_rows(&mut self, method: Method, explanation: &Explanation) -> Result<()> {
        let runs = explanation.effects.chunks_exact(self.kept.len());
        let mean_size = |column: usize| runs.clone().map(|run| run[column].abs()).sum::<f64>() / runs.len() as f64;
        let importance: Vec<f64> = (0..self.kept.len()).map(mean_size).collect();
        self.add_importance(method, self.by_original_column(&importance))?;
        self.add_values(method, explanation)
    }

    pub fn finish(self) -> Artifact {
        Artifact::new()
            .with("folds", self.folds)
            .with("values", self.values)
            .with("local", self.local)
            .with("outputs", self.outputs)
    }

    fn importance_table(&self, method: Method, importance: Vec<f64>) -> Table {
        let (columns, mut is_kept) = (0..importance.len(), vec![false; self.names.len()]);
        self.kept.iter().for_each(|&column| is_kept[column] = true);
        Table::new()
            .with("method", repeated(method.name(), columns.len()))
            .with_text("feature", &self.names[columns.clone()])
            .with("kept", is_kept[columns].to_vec())
            .with("value", importance)
    }

    fn add_values(&mut self, method: Method, explanation: &Explanation) -> Result<()> {
        let (classes, columns) = (self.classes.len(), self.names.len());
        let values = self.by_original_column(&explanation.values);
        // A run is one row's values for one class.
        let keys = |runs: &mut dyn Iterator<Item = usize>| {
            let (rows, codes): (Vec<u32>, Vec<u32>) =
                runs.map(|run| (self.source_rows[run / classes], (run % classes) as u32)).unzip();
            let table = Table::new().with("method", repeated(method.name(), rows.len())).with("row", rows);
            table.with("class", Text::from_codes(self.classes, codes))
        };
        let with_features = |places: &[usize]| {
            let features = Text::from_codes(&self.names, places.iter().map(|place| (place % columns) as u32));
            keys(&mut places.iter().map(|place| place / columns)).with("feature", features)
        };

        let mut largest_first = Vec::new();
        for (row, &class) in self.predicted.iter().enumerate().take(explanation.baselines.len() / classes) {
            let start = (row * classes + class as usize) * columns;
            largest_first.extend(start..start + columns);
            largest_first[row * columns..].sort_by(|&a: &usize, &b| values[b].abs().total_cmp(&values[a].abs()));
        }
        let input = |place: &usize| as_written(&self.rows.features[place % columns], place / columns / classes);
        let local = with_features(&largest_first)
            .with("input", Text::from_options(largest_first.iter().map(input)))
            .with("value", largest_first.iter().map(|&place| values[place]).collect::<Vec<_>>());

        let totals = values.chunks_exact(columns).zip(&explanation.baselines);
        let totals: Vec<f64> = totals.map(|(values, baseline)| baseline + values.iter().sum::<f64>()).collect();
        let outputs = keys(&mut (0..totals.len()))
            .with("unit", repeated(if explanation.are_logits { "logit" } else { "probability" }, totals.len()))
            .with("baseline", explanation.baselines.clone())
            .with("output", totals)
            .with("fit", explanation.fits.clone());
        let all = with_features(&(0..values.len()).collect::<Vec<_>>()).with("value", values);

        // A linear model's Shapley values are the row's own values, shifted and scaled.
        self.values.append(&all.holding_rows())?;
        self.local.append(&local.holding_rows())?;
        self.outputs.append(&outputs)
    }
}

fn as_written(feature: &Feature, row: usize) -> Option<String> {
    match &feature.values {
        Values::Numeric(values) => (!values[row].is_nan()).then(|| values[row].to_string()),
        Values::Categorical { levels, codes } => levels.get(codes[row] as usize).cloned(),
        Values::Encoded(indicators) => indicators.iter().find(|it| it.values[row] > 0.5).map(|it| it.level.clone()),
    }
}
