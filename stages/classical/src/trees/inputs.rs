//! The numbers that trees split on, and how they come from the user's columns.
//!
//! A numeric column is one input, and an encoded column is one per indicator. A categorical column is looked up in a
//! table with a number per level: the level's group, or a target statistic.

use std::borrow::Cow;
use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Feature, Frame, MISSING, Table, Values};

/// The most groups that a categorical input has, so that a group's number fits a byte.
pub const MOST_GROUPS: usize = 255;
const OTHER_COLUMNS: &str = "the rows do not have the columns that the model was fitted on";

#[derive(Default)]
pub struct Inputs {
    list: Vec<Input>,
}

struct Input {
    name: String,
    /// The level's name is not stored, so that a model quotes no cell and can be shared.
    is_indicator: bool,
    /// The column's place in the frame.
    feature: u32,
    /// The place among an encoded column's indicators.
    indicator: u32,
    /// By [`slot`]. Empty unless the column is categorical.
    lookup: Vec<f64>,
}

/// One input's values in the training rows. NaN is missing.
pub struct TrainingColumn<'a> {
    pub values: Cow<'a, [f64]>,
    /// For a categorical input, how many groups its values number.
    pub groups: Option<usize>,
}

/// How many entries a lookup has: the levels, then missing, then unseen.
pub fn slots(levels: usize) -> usize {
    levels + 2
}

pub fn slot(code: u32, levels: usize) -> usize {
    if code == MISSING {
        levels
    } else if (code as usize) < levels {
        code as usize
    } else {
        levels + 1
    }
}

/// A categorical column as inputs: each one's lookup and training values.
pub type Encoding = Vec<(Vec<f64>, TrainingColumn<'static>)>;

/// One input whose values are groups: the commonest levels have their own, and rare or unseen ones share the last.
pub fn grouped(codes: &[u32], levels: usize) -> Encoding {
    let mut counts = vec![0_usize; slots(levels)];
    codes.iter().for_each(|&code| counts[slot(code, levels)] += 1);
    let mut common: Vec<usize> = (0..=levels).filter(|&slot| counts[slot] > 0).collect();
    common.sort_by_key(|&slot| Reverse(counts[slot]));
    common.truncate(MOST_GROUPS - 1);
    let mut lookup = vec![common.len() as f64; counts.len()];
    common.iter().enumerate().for_each(|(group, &slot)| lookup[slot] = group as f64);
    let column = TrainingColumn { values: look_up(&lookup, codes, levels).into(), groups: Some(common.len() + 1) };
    vec![(lookup, column)]
}

fn look_up(lookup: &[f64], codes: &[u32], levels: usize) -> Vec<f64> {
    codes.iter().map(|&code| lookup[slot(code, levels)]).collect()
}

impl Inputs {
    /// Passes each input's training values to `prepare`, one at a time so that few are in memory. `encode` is given a
    /// categorical column's codes and number of levels.
    pub fn fit<T>(
        frame: &Frame,
        encode: impl Fn(&[u32], usize) -> Encoding,
        mut prepare: impl FnMut(TrainingColumn) -> T,
    ) -> (Self, Vec<T>) {
        let (mut list, mut prepared) = (Vec::new(), Vec::new());
        for (place, Feature { name, values }) in frame.features.iter().enumerate() {
            let mut add = |is_indicator: bool, indicator: usize, lookup, column| {
                let name = name.clone();
                list.push(Input { name, is_indicator, feature: place as u32, indicator: indicator as u32, lookup });
                prepared.push(prepare(column));
            };
            let numbers = |values| TrainingColumn { values: Cow::Borrowed(values), groups: None };
            match values {
                Values::Numeric(values) => add(false, 0, Vec::new(), numbers(values.as_slice())),
                Values::Encoded(indicators) => {
                    for (place, indicator) in indicators.iter().enumerate() {
                        add(true, place, Vec::new(), numbers(indicator.values.as_slice()));
                    }
                }
                Values::Categorical { levels, codes } => {
                    encode(codes, levels.len()).into_iter().for_each(|(lookup, column)| add(false, 0, lookup, column));
                }
            }
        }
        (Self { list }, prepared)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The place in the frame of each input's column.
    pub fn features(&self) -> Vec<usize> {
        self.list.iter().map(|input| input.feature as usize).collect()
    }

    /// Each input's values in `frame`.
    pub fn columns<'a>(&self, frame: &'a Frame) -> Result<Vec<Cow<'a, [f64]>>> {
        let features = self.list.last().map_or(0, |input| input.feature as usize + 1);
        ensure!(features == frame.features.len(), OTHER_COLUMNS);
        let column = |input: &Input| match &frame.features.get(input.feature as usize)?.values {
            Values::Categorical { levels, codes } if input.lookup.len() == slots(levels.len()) => {
                Some(Cow::Owned(look_up(&input.lookup, codes, levels.len())))
            }
            Values::Numeric(values) if input.lookup.is_empty() && !input.is_indicator => Some(values[..].into()),
            Values::Encoded(indicators) if input.is_indicator => {
                Some(indicators.get(input.indicator as usize)?.values[..].into())
            }
            _ => None,
        };
        self.list.iter().map(|input| column(input).context(OTHER_COLUMNS)).collect()
    }

    pub fn write(&self, artifact: Artifact) -> Artifact {
        let each = |number: fn(&Input) -> u32| self.list.iter().map(number).collect::<Vec<u32>>();
        let inputs = Table::new()
            .with_text("feature", self.list.iter().map(|input| &input.name))
            .with("encoded", self.list.iter().map(|input| input.is_indicator).collect::<Vec<_>>())
            .with("place", each(|input| input.feature))
            .with("indicator", each(|input| input.indicator))
            .with("lookups", each(|input| input.lookup.len() as u32));
        let lookups: Vec<f64> = self.list.iter().flat_map(|input| &input.lookup).copied().collect();
        artifact.with("inputs", inputs).with("lookups", Table::new().with("value", lookups))
    }

    pub fn read(artifact: &Artifact) -> Result<Self> {
        let (table, mut lookups) = (artifact.table("inputs")?, artifact.table("lookups")?.floats("value")?);
        let (names, encoded) = (table.text("feature")?, table.bools("encoded")?);
        let (places, indicators) = (table.indices("place")?, table.indices("indicator")?);
        let mut list = Vec::with_capacity(table.rows());
        for (row, &length) in table.indices("lookups")?.iter().enumerate() {
            list.push(Input {
                name: names.get(row).unwrap_or_default().to_owned(),
                is_indicator: encoded[row],
                feature: places[row],
                indicator: indicators[row],
                lookup: lookups.split_off(..length as usize).context("table `lookups` is too short")?.to_vec(),
            });
        }
        Ok(Self { list })
    }
}

/// A threshold that `low` is at or under and `high` is over.
pub fn between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    if middle < high { middle } else { low }
}

/// A number that sorts as `value` does, with both zeros equal. Not for NaN.
pub fn sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}

/// The inverse of [`sort_key`].
pub fn of_sort_key(key: u64) -> f64 {
    f64::from_bits(key ^ (((!key as i64 >> 63) as u64) | 1 << 63))
}
