//! Rows that take each column from one of several real rows, which is all that SHAP and LIME ask about.
//!
//! Transforms work column by column, so the real rows go through the chain once and are mixed afterwards. A column's
//! indicators therefore always move together, and a column that the chain drops is not there to be mixed.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use anyhow::Result;
use foldwise_api::{Chain, Feature, Frame, Predictor, Probabilities, Random, Values, mix};
use rand::{RngExt, SeedableRng};

/// About how many values the model is given at a time, so that a batch is still in cache when it is read.
const BATCH_VALUES: usize = 1 << 17;

pub struct Hybrids<'a> {
    predictor: &'a dyn Predictor,
    /// The real rows, as the model takes them.
    pool: Frame,
    /// By column and pool row, a hash of the value. A hybrid's numbers are combined by XOR, and at 128
    /// bits two different hybrids never get one key in practice.
    marks: Vec<Vec<u128>>,
}

impl<'a> Hybrids<'a> {
    /// The pool is the rows of `parts`, one part after another.
    pub fn new(chain: &'a Chain, parts: &[&Frame]) -> Result<Self> {
        let mut pool = chain.prepare(parts[0])?;
        for part in &parts[1..] {
            pool.features.iter_mut().zip(chain.prepare(part)?.features).try_for_each(|(it, more)| it.append(&more))?;
        }
        let marks = pool.features.iter().enumerate().map(|(column, feature)| marks(feature, column)).collect();
        Ok(Self { predictor: &*chain.predictor, pool, marks })
    }

    /// The columns that reach the model.
    pub fn features(&self) -> &[Feature] {
        &self.pool.features
    }

    /// Whether the model can tell two pool rows apart by this column.
    pub fn differ(&self, column: usize, row: u32, other: u32) -> bool {
        self.marks[column][row as usize] != self.marks[column][other as usize]
    }

    /// The probabilities of `count` hybrids, where `source(hybrid, column)` is the pool row that gives that value.
    /// The model sees each distinct hybrid once.
    pub fn predict(&self, count: usize, source: impl Fn(usize, usize) -> u32) -> Result<Probabilities> {
        let mut known = HashMap::<u128, u32, BuildHasherDefault<LowBits>>::default();
        known.reserve(count);
        let mut distinct = Vec::new();
        let mut place = |hybrid: usize| {
            let columns = self.marks.iter().enumerate();
            let key = columns.fold(0, |key, (column, marks)| key ^ marks[source(hybrid, column) as usize]);
            *known.entry(key).or_insert_with(|| {
                distinct.push(hybrid);
                distinct.len() as u32 - 1
            })
        };
        let places: Vec<u32> = (0..count).map(&mut place).collect();

        let (mut classes, mut answers, mut rows) = (1, Vec::new(), Vec::new());
        for batch in distinct.chunks(batch_rows(&self.pool)) {
            let hybrid = |(column, feature): (usize, &Feature)| {
                rows.clear();
                rows.extend(batch.iter().map(|&hybrid| source(hybrid, column)));
                feature.take(&rows)
            };
            let answer = self
                .predictor
                .predict(&Frame { features: self.features().iter().enumerate().map(hybrid).collect() })?;
            classes = answer.classes;
            answers.extend(answer.values);
        }
        let mut values = Vec::with_capacity(count * classes);
        places.iter().for_each(|&place| values.extend_from_slice(&answers[place as usize * classes..][..classes]));
        Ok(Probabilities::new(classes, values))
    }
}

pub fn batch_rows(rows: &Frame) -> usize {
    (BATCH_VALUES / rows.width()).max(256)
}

/// For each row, a hash of its value and of the column's place.
pub fn marks(feature: &Feature, column: usize) -> Vec<u128> {
    let (mut marks, mut random) = (vec![0; feature.rows()], Random::seed_from_u64(column as u64));
    let mut add = |values: &mut dyn Iterator<Item = u64>| {
        let [high, low] = [(); 2].map(|()| random.random::<u64>());
        for (mark, value) in marks.iter_mut().zip(values) {
            *mark ^= u128::from(mix(high, value)) << 64 | u128::from(mix(low, value.reverse_bits()));
        }
    };
    match &feature.values {
        Values::Numeric(values) => add(&mut values.iter().map(|value| value.to_bits())),
        Values::Categorical { codes, .. } => add(&mut codes.iter().map(|&code| code.into())),
        Values::Encoded(indicators) => {
            indicators.iter().for_each(|it| add(&mut it.values.iter().map(|value| value.to_bits())));
        }
    }
    marks
}

/// Keys are random already, so hashing them again would only cost time.
#[derive(Default)]
struct LowBits(u64);

impl Hasher for LowBits {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&bytes| u64::from_ne_bytes(bytes));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
