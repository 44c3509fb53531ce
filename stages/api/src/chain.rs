//! The one path from rows as they were loaded to probabilities.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::{Feature, Frame, MISSING, Predictor, Probabilities, Transform, UNSEEN, Values};

/// A fold's fitted transforms, then its model.
#[derive(Clone)]
pub struct Chain {
    pub transforms: Vec<Arc<dyn Transform>>,
    pub predictor: Arc<dyn Predictor>,
}

impl Chain {
    /// The rows as the model takes them. Features keep their names, and those that were not selected are absent.
    pub fn prepare(&self, frame: &Frame) -> Result<Frame> {
        self.transforms.iter().try_fold(frame.clone(), |frame, transform| transform.apply(&frame))
    }

    pub fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        self.predictor.predict(&self.prepare(frame)?)
    }
}

impl Predictor for Chain {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        Chain::predict(self, frame)
    }

    fn weights_classes(&self) -> bool {
        self.predictor.weights_classes()
    }
}

fn find<'a>(frame: &'a Frame, name: &str, usual_place: usize) -> Result<&'a Feature> {
    let in_place = frame.features.get(usual_place).filter(|feature| feature.name == name);
    in_place
        .or_else(|| frame.features.iter().find(|feature| feature.name == name))
        .with_context(|| format!("the rows have no column `{name}`"))
}

/// Keeps the named columns.
pub struct Select(pub Vec<String>);

impl Transform for Select {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        let kept = self.0.iter().enumerate().map(|(place, name)| find(frame, name, place).cloned());
        Ok(Frame { features: kept.collect::<Result<_>>()? })
    }
}

/// The first transform of every chain: gives rows the columns and levels of the fold's training rows.
///
/// Without it, a level that only test rows have would reach the fit through the list of levels.
#[derive(Clone, Debug)]
pub struct Conform {
    columns: Vec<ConformedColumn>,
}

/// A column's name, with its sorted levels if it is categorical.
pub type ConformedColumn = (String, Option<Arc<Vec<String>>>);

impl Conform {
    pub fn of_columns(columns: Vec<ConformedColumn>) -> Self {
        Self { columns }
    }

    pub fn columns(&self) -> &[ConformedColumn] {
        &self.columns
    }

    pub fn to(train: &Frame) -> Self {
        Self::to_places(train, 0..train.rows())
    }

    /// As [`Self::to`], for training rows that have not been taken out of their table.
    pub fn to_rows(table: &Frame, train: &[u32]) -> Self {
        Self::to_places(table, train.iter().map(|&row| row as usize))
    }

    fn to_places(table: &Frame, rows: impl Iterator<Item = usize> + Clone) -> Self {
        let levels_in_use = |feature: &Feature| {
            let Values::Categorical { levels, codes } = &feature.values else { return None };
            let mut used = vec![false; levels.len()];
            for code in rows.clone().map(|row| codes[row]).filter(|&code| code < UNSEEN) {
                used[code as usize] = true;
            }
            Some(Arc::new(levels.iter().zip(used).filter(|(_, used)| *used).map(|(level, _)| level.clone()).collect()))
        };
        Self { columns: table.features.iter().map(|feature| (feature.name.clone(), levels_in_use(feature))).collect() }
    }
}

impl Transform for Conform {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        let mut features = Vec::with_capacity(self.columns.len());
        for (place, (name, known)) in self.columns.iter().enumerate() {
            let feature = find(frame, name, place)?;
            let values = match (&feature.values, known) {
                (Values::Numeric(_) | Values::Encoded(_), None) => feature.values.clone(),
                (Values::Categorical { levels, .. }, Some(known)) if levels == known => feature.values.clone(),
                (Values::Categorical { levels, codes }, Some(known)) => {
                    let place_of = |level| known.binary_search(level).map_or(UNSEEN, |place| place as u32);
                    let recoded: Vec<u32> = levels.iter().map(place_of).collect();
                    let recode =
                        |&code: &u32| if matches!(code, MISSING | UNSEEN) { code } else { recoded[code as usize] };
                    Values::Categorical { levels: known.clone(), codes: Arc::new(codes.iter().map(recode).collect()) }
                }
                _ => bail!("column `{name}` has another type than it had in the training rows"),
            };
            features.push(Feature { name: name.clone(), values });
        }
        Ok(Frame { features })
    }
}
