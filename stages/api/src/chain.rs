//! The one path from rows as they were loaded to probabilities.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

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

/// The features with these names, which are most often in this order already.
fn named<'a>(frame: &'a Frame, names: impl Iterator<Item = &'a String>) -> impl Iterator<Item = Result<&'a Feature>> {
    let by_name = OnceCell::<HashMap<_, _>>::new();
    names.enumerate().map(move |(place, name)| {
        let all = || frame.features.iter().rev().map(|feature| (&feature.name, feature)).collect();
        let in_place = frame.features.get(place).filter(|feature| feature.name == *name);
        in_place
            .or_else(|| by_name.get_or_init(all).get(name).copied())
            .with_context(|| format!("the rows have no column `{name}`"))
    })
}

/// Keeps the named columns.
pub struct Select(pub Vec<String>);

impl Transform for Select {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        Ok(Frame { features: named(frame, self.0.iter()).map(Result::<&Feature>::cloned).collect::<Result<_>>()? })
    }
}

/// The first transform of every chain: gives rows the columns and levels of the fold's training rows.
///
/// Without it, a level that only test rows have would reach the fit through the list of levels.
#[derive(Clone, Debug)]
pub struct Conform {
    columns: Vec<ConformedColumn>,
    /// Per column, each level's code. It is made when first needed.
    codes: Vec<OnceLock<HashMap<String, u32>>>,
}

/// A column's name, with its sorted levels if it is categorical.
pub type ConformedColumn = (String, Option<Arc<Vec<String>>>);

impl Conform {
    pub fn of_columns(columns: Vec<ConformedColumn>) -> Self {
        Self { codes: vec![OnceLock::new(); columns.len()], columns }
    }

    pub fn columns(&self) -> &[ConformedColumn] {
        &self.columns
    }

    /// A level's code in the column at this place, which may be [`UNSEEN`].
    pub fn code(&self, column: usize, level: &str) -> u32 {
        let all = || self.columns[column].1.iter().flat_map(|levels| levels.iter().cloned().zip(0..)).collect();
        *self.codes[column].get_or_init(all).get(level).unwrap_or(&UNSEEN)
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
            let (mut used, mut unused) = (vec![false; levels.len()], levels.len());
            for code in rows.clone().map(|row| codes[row]).filter(|&code| code < UNSEEN) {
                unused -= usize::from(!std::mem::replace(&mut used[code as usize], true));
                if unused == 0 {
                    return Some(levels.clone());
                }
            }
            Some(Arc::new(levels.iter().zip(used).filter(|(_, used)| *used).map(|(level, _)| level.clone()).collect()))
        };
        Self::of_columns(table.features.iter().map(|feature| (feature.name.clone(), levels_in_use(feature))).collect())
    }
}

impl Transform for Conform {
    fn apply(&self, frame: &Frame) -> Result<Frame> {
        let mut features = Vec::with_capacity(self.columns.len());
        let found = named(frame, self.columns.iter().map(|(name, _)| name));
        for (place, ((name, known), feature)) in self.columns.iter().zip(found).enumerate() {
            let feature = feature?;
            let values = match (&feature.values, known) {
                (Values::Numeric(_) | Values::Encoded(_), None) => feature.values.clone(),
                (Values::Categorical { levels, .. }, Some(known)) if levels == known => feature.values.clone(),
                (Values::Categorical { levels, codes }, Some(known)) => {
                    let recoded: Vec<u32> = levels.iter().map(|level| self.code(place, level)).collect();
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
