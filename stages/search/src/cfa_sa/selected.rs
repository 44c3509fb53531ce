//! A model that was fitted on some of the columns that reach it.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Attributions, Frame, Predictor, Probabilities, Select, Transform};

pub struct Selected {
    select: Select,
    model: Arc<dyn Predictor>,
}

impl Selected {
    pub fn new(columns: Vec<String>, model: Arc<dyn Predictor>) -> Self {
        Self { select: Select(columns), model }
    }
}

impl Predictor for Selected {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        self.model.predict(&self.select.apply(frame)?)
    }

    fn weights_classes(&self) -> bool {
        self.model.weights_classes()
    }

    /// A dropped column's value is 0.
    fn shapley_values(&self, frame: &Frame) -> Option<Result<Attributions>> {
        let kept = &self.select.0;
        let places: Vec<_> = frame.features.iter().map(|it| kept.iter().position(|name| *name == it.name)).collect();
        let widened = |it: Attributions| {
            let rows = it.values.chunks_exact(kept.len());
            let values = rows.flat_map(|row| places.iter().map(|place| place.map_or(0.0, |place| row[place])));
            Attributions { values: values.collect(), ..it }
        };
        match self.select.apply(frame) {
            Ok(rows) => Some(self.model.shapley_values(&rows)?.map(widened)),
            Err(error) => Some(Err(error)),
        }
    }
}
