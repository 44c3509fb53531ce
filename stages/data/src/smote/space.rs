//! The space in which rows are near or far.

use anyhow::Result;
use foldwise_api::{Feature, Frame, Matrix, Values};

use super::Method;
use crate::encode::{DEFAULT_MAX_LEVELS, pooled_levels};
use crate::fitted::{level_counts, mean_and_deviation, median};
use crate::words;

/// A frame's columns, as those that are interpolated and those that are voted on.
pub struct Space<'a> {
    numbers: Vec<&'a [f64]>,
    pub categories: Vec<Category<'a>>,
}

pub struct Category<'a> {
    pub name: &'a str,
    /// Each row's level. A gap is a level too.
    pub codes: Vec<u32>,
    /// The axis of each level. Past a limit the rarest levels share one, or the points would not fit in memory.
    axes: Vec<usize>,
    width: usize,
    is_pooled: bool,
}

impl<'a> Category<'a> {
    fn of(feature: &'a Feature) -> Option<Self> {
        let (levels, codes): (usize, Vec<u32>) = match &feature.values {
            Values::Numeric(_) => return None,
            Values::Categorical { levels, codes } => {
                (levels.len(), codes.iter().map(|&code| code.min(levels.len() as u32)).collect())
            }
            Values::Encoded(indicators) => {
                let mut codes = vec![indicators.len() as u32; feature.rows()];
                for (level, indicator) in (0..).zip(indicators) {
                    for (code, &value) in codes.iter_mut().zip(indicator.values.iter()) {
                        *code = if value > 0.5 { level } else { *code };
                    }
                }
                (indicators.len(), codes)
            }
        };
        let mut counts = level_counts(levels + 1, &codes);
        counts.pop_if(|gaps| *gaps == 0);
        let pooled = pooled_levels(&counts, DEFAULT_MAX_LEVELS);
        let (width, mut own) = (counts.len().min(DEFAULT_MAX_LEVELS), 0..);
        let axes = pooled.iter().map(|&pooled| if pooled { width - 1 } else { own.next().unwrap_or(0) }).collect();
        Some(Self { name: &feature.name, codes, axes, width, is_pooled: width < counts.len() })
    }
}

impl<'a> Space<'a> {
    pub fn new(frame: &'a Frame, method: Method) -> Result<Self> {
        let mut space = Self { numbers: Vec::new(), categories: Vec::new() };
        for feature in &frame.features {
            match (method == Method::Auto).then(|| Category::of(feature)).flatten() {
                Some(category) => space.categories.push(category),
                None => space.numbers.extend(feature.inputs()?),
            }
        }
        Ok(space)
    }

    pub fn note(&self) -> Option<String> {
        let wide: Vec<_> = self.categories.iter().filter(|it| it.is_pooled).map(|it| it.name).collect();
        (!wide.is_empty()).then(|| {
            format!("distances tell apart only the {DEFAULT_MAX_LEVELS} commonest levels of {}", words::names(wide))
        })
    }

    /// SMOTE-NC's indicator height for a class: a differing level costs as much as a difference of the median standard
    /// deviation of the class's numeric columns.
    pub fn class_penalty(&self, rows: &[u32]) -> f64 {
        if self.numbers.is_empty() || self.categories.is_empty() {
            return 1.0;
        }
        let deviation =
            |values: &&[f64]| mean_and_deviation(&Vec::from_iter(rows.iter().map(|&row| values[row as usize]))).1;
        median(self.numbers.iter().map(deviation).collect()) * std::f64::consts::FRAC_1_SQRT_2
    }

    /// The rows as points: their numbers, then an indicator of this height per level.
    pub fn points(&self, rows: &[u32], height: f64) -> Matrix<f64> {
        // A block of rows stays in cache while each column is written into it.
        const BLOCK: usize = 64;
        let columns = self.numbers.len() + self.categories.iter().map(|it| it.width).sum::<usize>();
        let mut values = vec![0.0; rows.len() * columns];
        for (points, rows) in values.chunks_mut(BLOCK * columns).zip(rows.chunks(BLOCK)) {
            for (axis, numbers) in self.numbers.iter().enumerate() {
                points.chunks_mut(columns).zip(rows).for_each(|(point, &row)| point[axis] = numbers[row as usize]);
            }
            let mut start = self.numbers.len();
            for category in &self.categories {
                for (point, &row) in points.chunks_mut(columns).zip(rows) {
                    point[start + category.axes[category.codes[row as usize] as usize]] = height;
                }
                start += category.width;
            }
        }
        Matrix { rows: rows.len(), columns, values }
    }
}
