//! How to make the resampled rows from the real ones. It holds no feature value.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, Feature, FitData, Frame, Indicator, NULL_INDEX, Rows, Table, Text, Values};

use super::space::Space;

pub struct Recipe {
    /// The real rows that stay. They come first.
    pub real: Vec<u32>,
    /// Each synthetic row lies `step` of the way from its base to its neighbour.
    pub bases: Vec<u32>,
    pub neighbours: Vec<u32>,
    steps: Vec<f64>,
    /// For each column that is not interpolated, the real row whose level each synthetic row takes.
    pub donors: Vec<(String, Vec<u32>)>,
}

impl Recipe {
    pub fn of_real_rows(rows: usize, space: &Space) -> Self {
        let donors = space.categories.iter().map(|category| (category.name.to_owned(), Vec::new())).collect();
        Self { real: (0..rows as u32).collect(), bases: Vec::new(), neighbours: Vec::new(), steps: Vec::new(), donors }
    }

    pub fn push(&mut self, base: u32, neighbour: u32, step: f64) {
        self.bases.push(base);
        self.neighbours.push(neighbour);
        self.steps.push(step);
    }

    /// Removes the resulting rows at these places.
    pub fn remove(&mut self, rows: &[u32]) {
        fn keep<T>(values: &mut Vec<T>, stays: &[bool]) {
            let mut stays = stays.iter();
            values.retain(|_| stays.next() == Some(&true));
        }
        let mut stays = vec![true; self.real.len() + self.bases.len()];
        rows.iter().for_each(|&row| stays[row as usize] = false);
        let (real, synthetic) = stays.split_at(self.real.len());
        keep(&mut self.real, real);
        keep(&mut self.bases, synthetic);
        keep(&mut self.neighbours, synthetic);
        keep(&mut self.steps, synthetic);
        self.donors.iter_mut().for_each(|(_, donors)| keep(donors, synthetic));
    }

    pub fn labels(&self, real_labels: &[u32]) -> Vec<u32> {
        self.real.iter().chain(&self.bases).map(|&row| real_labels[row as usize]).collect()
    }

    pub fn make(&self, train: &Rows) -> Result<Rows> {
        let sources = [&self.real, &self.bases, &self.neighbours].into_iter().chain(self.donors.iter().map(|it| &it.1));
        ensure!(sources.flatten().all(|&row| (row as usize) < train.len()), "the resampling was fitted on other rows");
        let make = |feature: &Feature| {
            let donors = self.donors.iter().find(|(name, _)| *name == feature.name).map(|(_, donors)| donors);
            let values = match (&feature.values, donors) {
                (Values::Numeric(values), _) => Values::Numeric(self.interpolate(values)),
                (Values::Encoded(indicators), None) => {
                    let blend =
                        |it: &Indicator| Indicator { level: it.level.clone(), values: self.interpolate(&it.values) };
                    Values::Encoded(indicators.iter().map(blend).collect())
                }
                _ => return feature.take(&[self.real.as_slice(), donors.unwrap_or(&self.bases)].concat()),
            };
            Feature { name: feature.name.clone(), values }
        };
        let frame = Frame { features: train.frame.features.iter().map(make).collect() };
        Ok(Rows { frame, labels: Arc::new(self.labels(&train.labels)) })
    }

    fn interpolate(&self, values: &[f64]) -> Arc<Vec<f64>> {
        let between = |((&base, &neighbour), step): ((&u32, &u32), &f64)| {
            let base = values[base as usize];
            base + step * (values[neighbour as usize] - base)
        };
        let synthetic = self.bases.iter().zip(&self.neighbours).zip(&self.steps).map(between);
        Arc::new(self.real.iter().map(|&row| values[row as usize]).chain(synthetic).collect())
    }

    pub fn store(self, artifact: Artifact, data: &FitData) -> Artifact {
        let (real, synthetic) = (self.real.len(), self.bases.len());
        let rows = Table::new()
            .with("class", Text::from_codes(&data.classes, self.labels(&data.train.labels)))
            .with("synthetic", [vec![false; real], vec![true; synthetic]].concat())
            .with("base", [self.real, self.bases].concat())
            .with("neighbour", [vec![NULL_INDEX; real], self.neighbours].concat())
            .with("step", [vec![f64::NAN; real], self.steps].concat());
        let artifact = artifact.with("rows", rows);
        if self.donors.is_empty() {
            return artifact;
        }
        artifact.with("donors", Table::new().with_all(self.donors))
    }

    pub fn restore(artifact: &Artifact) -> Result<Self> {
        let rows = artifact.table("rows")?;
        let real = rows.bools("synthetic")?.partition_point(|synthetic| !synthetic);
        let donors = artifact.table("donors").map_or(Ok(Vec::new()), crate::fitted::index_columns)?;
        Ok(Self {
            real: rows.indices("base")?[..real].to_vec(),
            bases: rows.indices("base")?[real..].to_vec(),
            neighbours: rows.indices("neighbour")?[real..].to_vec(),
            steps: rows.floats("step")?[real..].to_vec(),
            donors,
        })
    }
}
