//! The `knn` stage.

use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::{
    Artifact, Device, FitData, Frame, Learner, Matrix, Parameters, Predictor, Probabilities, Stage, Table, Task, Text,
};
use foldwise_neighbours::Index;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::inputs;

/// Neighbours that are held at once, over all the rows that are being predicted.
const MOST_HELD: usize = 1 << 22;

/// A vote among the training rows that are nearest by Euclidean distance.
///
/// The search is exact. Among rows at the same distance, the earlier one is nearer. It needs numbers with no gaps and
/// of like scale, so put `impute`, `encode` and `scale` above it.
///
/// Tables: `vote` (neighbours, by_distance), `rows` (class, x0, x1 and so on), `inputs` (input, feature, level) and
/// `classes` (class). The model is its training rows, so it leaves the cache only with `--include-rows`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Knn {
    /// How many rows vote.
    #[schemars(range(min = 1))]
    pub neighbours: usize,
    /// How much each vote counts.
    pub weights: Weights,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Weights {
    /// All alike.
    Uniform,
    /// The inverse of the distance. If some neighbours equal the row, only they vote.
    Distance,
}

impl Default for Knn {
    fn default() -> Self {
        Self { neighbours: 5, weights: Weights::Uniform }
    }
}

impl Parameters for Knn {
    const KIND: &'static str = "knn";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for Knn {
    fn fit(&self, data: &FitData, _: &Task) -> Result<Artifact> {
        let neighbours = self.neighbours.min(data.train.len());
        let note = (neighbours < self.neighbours)
            .then(|| format!("`neighbours` is {}, so all {neighbours} training rows vote", self.neighbours));
        let vote = Table::new().with("neighbours", vec![neighbours as u32]);
        let labels = Table::new().with("class", Text::from_codes(&data.classes, data.train.labels.iter().copied()));
        Ok(Artifact::new()
            .with("vote", vote.with("by_distance", vec![self.weights == Weights::Distance]))
            .with("rows", inputs::store(labels, &data.train.frame)?)
            .with("inputs", inputs::key(&data.train.frame))
            .with("classes", Table::new().with_text("class", &data.classes))
            .with_notes(note))
    }

    fn restore(&self, artifact: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        let (vote, rows, key) = (artifact.table("vote")?, artifact.table("rows")?, artifact.table("inputs")?);
        let classes = artifact.table("classes")?.text("class")?;
        let place = |name| classes.iter().position(|class| class == name);
        let labels: Option<Vec<usize>> = rows.text("class")?.iter().map(place).collect();
        let (Some(labels), &[neighbours @ (1..)], &[by_distance], 1..) =
            (labels, vote.indices("neighbours")?, vote.bools("by_distance")?, key.rows())
        else {
            anyhow::bail!(crate::DAMAGED)
        };
        ensure!(neighbours as usize <= labels.len(), crate::DAMAGED);
        let points = Matrix::of_columns(&inputs::stored(rows, key)?, |value| value);
        ensure!(points.values.iter().fold(true, |all, value| all & !value.is_nan()), crate::DAMAGED);
        let index = Index::new(&points);
        let (classes, width, neighbours) = (classes.len(), key.rows(), neighbours as usize);
        Ok(Arc::new(Fitted { index, labels, classes, width, neighbours, by_distance }))
    }
}

struct Fitted {
    index: Index,
    labels: Vec<usize>,
    classes: usize,
    width: usize,
    neighbours: usize,
    by_distance: bool,
}

impl Predictor for Fitted {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let (inputs, at_once) = (inputs::expect(frame, self.width)?, MOST_HELD.div_ceil(self.neighbours));
        let mut values = Vec::with_capacity(frame.rows() * self.classes);
        for start in (0..frame.rows()).step_by(at_once) {
            let rows = start..frame.rows().min(start + at_once);
            let columns = Vec::from_iter(inputs.iter().map(|input| &input[rows.clone()]));
            let found = self.index.nearest(&Matrix::of_columns(&columns, |value| value), self.neighbours);
            for neighbours in (0..rows.len()).map(|row| found.row(row)) {
                ensure!(neighbours.iter().all(|it| it.squared_distance.is_finite()), crate::TOO_LARGE);
                let mut votes = vec![0.0; self.classes];
                for neighbour in neighbours {
                    votes[self.labels[neighbour.row as usize]] += match neighbour.squared_distance {
                        _ if !self.by_distance => 1.0,
                        squared if neighbours[0].squared_distance == 0.0 => f64::from(squared == 0.0),
                        squared => squared.sqrt().recip(),
                    };
                }
                let total: f64 = votes.iter().sum();
                values.extend(votes.iter().map(|vote| vote / total));
            }
        }
        Ok(Probabilities::new(self.classes, values))
    }
}
