//! Feature values, grouped by the user's column that they came from.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

/// The code of a missing category.
pub const MISSING: u32 = u32::MAX;
/// The code of a level that the fold's training rows do not have.
pub const UNSEEN: u32 = u32::MAX - 1;

/// One of the user's columns. Values are shared, so a transform pays only for the columns that it changes.
#[derive(Clone, Debug)]
pub struct Feature {
    pub name: String,
    pub values: Values,
}

#[derive(Clone, Debug)]
pub enum Values {
    /// NaN is a missing value.
    Numeric(Arc<Vec<f64>>),
    /// Each code is a place in the sorted `levels`, or [`MISSING`] or [`UNSEEN`].
    Categorical { levels: Arc<Vec<String>>, codes: Arc<Vec<u32>> },
    /// A categorical column after `encode`: at least one indicator.
    Encoded(Vec<Indicator>),
}

#[derive(Clone, Debug)]
pub struct Indicator {
    pub level: String,
    pub values: Arc<Vec<f64>>,
}

impl Feature {
    pub fn numeric(name: impl Into<String>, values: Vec<f64>) -> Self {
        Self { name: name.into(), values: Values::Numeric(Arc::new(values)) }
    }

    pub fn categorical(name: impl Into<String>, levels: Vec<String>, codes: Vec<u32>) -> Self {
        Self { name: name.into(), values: Values::Categorical { levels: Arc::new(levels), codes: Arc::new(codes) } }
    }

    pub fn rows(&self) -> usize {
        match &self.values {
            Values::Numeric(values) => values.len(),
            Values::Categorical { codes, .. } => codes.len(),
            Values::Encoded(indicators) => indicators[0].values.len(),
        }
    }

    /// How many values a row has in this column.
    pub fn width(&self) -> usize {
        match &self.values {
            Values::Encoded(indicators) => indicators.len(),
            _ => 1,
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Arc<Vec<T>> {
            Arc::new(rows.iter().map(|&row| values[row as usize]).collect())
        }
        let values = match &self.values {
            Values::Numeric(values) => Values::Numeric(pick(values, rows)),
            Values::Categorical { levels, codes } => {
                Values::Categorical { levels: levels.clone(), codes: pick(codes, rows) }
            }
            Values::Encoded(indicators) => Values::Encoded(
                indicators
                    .iter()
                    .map(|it| Indicator { level: it.level.clone(), values: pick(&it.values, rows) })
                    .collect(),
            ),
        };
        Self { name: self.name.clone(), values }
    }

    /// Adds the rows of the same column of other rows, which has the same levels.
    pub fn append(&mut self, more: &Self) -> Result<()> {
        fn extend<T: Copy>(values: &mut Arc<Vec<T>>, more: &[T]) {
            Arc::make_mut(values).extend_from_slice(more);
        }
        match (&mut self.values, &more.values) {
            (Values::Numeric(values), Values::Numeric(more)) => extend(values, more),
            (Values::Categorical { codes, .. }, Values::Categorical { codes: more, .. }) => extend(codes, more),
            (Values::Encoded(indicators), Values::Encoded(more)) => {
                indicators.iter_mut().zip(more).for_each(|(it, more)| extend(&mut it.values, &more.values));
            }
            _ => bail!("column `{}` has one type in the training rows and another in the other rows", self.name),
        }
        Ok(())
    }

    /// The column's numbers, one slice per input, for a model that takes neither categories nor missing values.
    pub fn inputs(&self) -> Result<Vec<&[f64]>> {
        let name = &self.name;
        let inputs: Vec<&[f64]> = match &self.values {
            Values::Numeric(values) => vec![values],
            Values::Encoded(indicators) => indicators.iter().map(|it| it.values.as_slice()).collect(),
            Values::Categorical { .. } => {
                bail!("column `{name}` is categorical, and this stage needs numbers: put an `encode` stage above it")
            }
        };
        // No early exit, so that the scan is vectorised.
        let missing = inputs.iter().any(|values| values.iter().fold(false, |seen, value| seen | value.is_nan()));
        ensure!(!missing, "column `{name}` has missing values: put an `impute` stage above this one");
        Ok(inputs)
    }
}

/// The features of some rows. There is always at least one feature.
#[derive(Clone, Debug)]
pub struct Frame {
    pub features: Vec<Feature>,
}

/// Numbers in row-major order.
#[derive(Clone, Debug)]
pub struct Matrix<T> {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<T>,
}

impl<T> Matrix<T> {
    /// From columns of one length, with each value through `convert`.
    pub fn of_columns<S: Copy>(inputs: &[&[S]], convert: impl Fn(S) -> T) -> Self
    where
        T: Copy + Default,
    {
        // A block of rows stays in cache while each column is written into it.
        const BLOCK: usize = 64;
        let (rows, columns) = (inputs.first().map_or(0, |input| input.len()), inputs.len());
        let mut values = vec![T::default(); rows * columns];
        for (block, target) in values.chunks_mut(BLOCK * columns.max(1)).enumerate() {
            for (column, input) in inputs.iter().enumerate() {
                for (row, &value) in target.chunks_exact_mut(columns).zip(&input[block * BLOCK..]) {
                    row[column] = convert(value);
                }
            }
        }
        Self { rows, columns, values }
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.columns..][..self.columns]
    }
}

impl Frame {
    pub fn rows(&self) -> usize {
        self.features.first().map_or(0, Feature::rows)
    }

    /// How many values a row has, with each indicator counted.
    pub fn width(&self) -> usize {
        self.features.iter().map(Feature::width).sum()
    }

    /// The given rows, in the given order. A row may repeat.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self { features: self.features.iter().map(|feature| feature.take(rows)).collect() }
    }

    /// Every feature's [`Feature::inputs`], in order.
    pub fn inputs(&self) -> Result<Vec<&[f64]>> {
        let mut inputs = Vec::with_capacity(self.width());
        for feature in &self.features {
            inputs.extend(feature.inputs()?);
        }
        Ok(inputs)
    }

    /// [`Self::inputs`] in row-major order, each through `convert` (`|value| value as f32`, for instance).
    pub fn matrix<T: Copy + Default>(&self, convert: impl Fn(f64) -> T) -> Result<Matrix<T>> {
        Ok(Matrix::of_columns(&self.inputs()?, convert))
    }
}
