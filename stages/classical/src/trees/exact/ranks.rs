//! An input as ranks among its distinct values, which sort in linear time.

use foldwise_api::Frame;

use super::flags::{Flag, Flags};
use crate::trees::inputs::{Inputs, TrainingColumn, grouped, of_sort_key, sort_key};

/// The training rows, as [`super::BestSplitter`] takes them.
pub struct Columns {
    pub by_input: Vec<Column>,
    pub flags: Flags,
}

pub enum Column {
    Flag(Flag),
    Ranked(Ranked),
}

impl Columns {
    pub fn fit(frame: &Frame) -> (Inputs, Self) {
        let mut flags = Flags::default();
        let (inputs, by_input) = Inputs::fit(frame, grouped, |column| {
            let flag = column.groups.is_none().then(|| flags.add(&column.values)).flatten();
            flag.map_or_else(|| Column::Ranked(Ranked::new(column)), Column::Flag)
        });
        (inputs, Self { by_input, flags })
    }
}

pub struct Ranked {
    pub ranks: Ranks,
    /// Ascending. A missing value ranks after them all.
    pub distinct: Vec<f64>,
    /// A rank that many rows have. They are tallied by subtraction, and never sorted.
    pub common: Option<u32>,
    /// If so, ranks are the groups' numbers.
    pub is_categorical: bool,
}

/// Narrow ranks keep more inputs in cache.
pub enum Ranks {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
}

/// Evaluates `$body` with `$ranks` bound to a slice of ranks of any width.
macro_rules! with_ranks {
    ($ranked:expr, $ranks:ident => $body:expr) => {
        match &$ranked.ranks {
            $crate::trees::exact::ranks::Ranks::Bytes($ranks) => $body,
            $crate::trees::exact::ranks::Ranks::Halves($ranks) => $body,
            #[allow(clippy::useless_conversion, reason = "the body widens the narrower ranks")]
            $crate::trees::exact::ranks::Ranks::Words($ranks) => $body,
        }
    };
}
pub(super) use with_ranks;

impl Ranked {
    fn new(column: TrainingColumn) -> Self {
        let (ranks, distinct) = match column.groups {
            Some(groups) => (column.values.iter().map(|&group| group as u32).collect(), vec![0.0; groups]),
            None => rank(&column.values),
        };
        let mut counts = vec![0_usize; distinct.len() + 1];
        ranks.iter().for_each(|&rank| counts[rank as usize] += 1);
        let commonest = (0..counts.len()).max_by_key(|&rank| counts[rank]);
        let common = commonest.filter(|&rank| 4 * counts[rank] >= ranks.len()).map(|rank| rank as u32);
        let ranks = match distinct.len() {
            ..=0xff => Ranks::Bytes(ranks.iter().map(|&rank| rank as u8).collect()),
            0x100..=0xffff => Ranks::Halves(ranks.iter().map(|&rank| rank as u16).collect()),
            _ => Ranks::Words(ranks),
        };
        Self { ranks, distinct, common, is_categorical: column.groups.is_some() }
    }

    /// The rank of a missing value, which is the largest.
    pub fn missing(&self) -> u32 {
        self.distinct.len() as u32
    }
}

fn rank(values: &[f64]) -> (Vec<u32>, Vec<f64>) {
    let present = values.iter().zip(0..).filter(|(value, _)| !value.is_nan());
    let mut sorted: Vec<(u64, u32)> = present.map(|(&value, row)| (sort_key(value), row)).collect();
    sorted.sort_unstable_by_key(|&(key, _)| key);
    let (mut ranks, mut distinct) = (vec![u32::MAX; values.len()], Vec::new());
    for run in sorted.chunk_by(|one, next| one.0 == next.0) {
        run.iter().for_each(|&(_, row)| ranks[row as usize] = distinct.len() as u32);
        distinct.push(of_sort_key(run[0].0));
    }
    ranks.iter_mut().for_each(|rank| *rank = (*rank).min(distinct.len() as u32));
    (ranks, distinct)
}
