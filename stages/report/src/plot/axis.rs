//! A panel's axis: what it spans, where it is labelled, and the room that it takes.

use plotters::coord::ranged1d::Ranged;

use super::lettering::{self, SMALL, titled};
use super::{Point, extent};
use crate::words;

pub const LONGEST_UPRIGHT_NAME: f64 = 110.0;

#[derive(Clone, PartialEq)]
pub struct Axis {
    pub(super) title: String,
    pub(super) scale: Scale,
}

#[derive(Clone, PartialEq)]
pub(super) enum Scale {
    /// Without a range it fits the marks.
    Numbers {
        range: Option<Point>,
        whole: bool,
    },
    /// Name `i` is at `i`, counted from the left or the top.
    Names(Vec<String>),
    Hidden(Point),
}

impl Axis {
    pub fn fitted(title: &str) -> Self {
        Self { title: title.to_owned(), scale: Scale::Numbers { range: None, whole: false } }
    }

    pub fn between(title: &str, low: f64, high: f64) -> Self {
        Self { title: title.to_owned(), scale: Scale::Numbers { range: Some((low, high)), whole: false } }
    }

    /// From 0 to 1, with room for a line along either end.
    pub fn share(title: &str) -> Self {
        Self::between(title, -0.02, 1.02)
    }

    /// Labels whole numbers only.
    pub fn whole(mut self) -> Self {
        if let Scale::Numbers { whole, .. } = &mut self.scale {
            *whole = true;
        }
        self
    }

    pub fn names(title: &str, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { title: title.to_owned(), scale: Scale::Names(names.into_iter().map(Into::into).collect()) }
    }

    /// `start` is at the left or the bottom.
    pub fn hidden(start: f64, end: f64) -> Self {
        Self { title: String::new(), scale: Scale::Hidden((start, end)) }
    }

    /// The values at the left and the right, or at the bottom and the top.
    pub(super) fn ends(&self, values: impl Iterator<Item = f64>, is_vertical: bool) -> Point {
        let (low, high) = match &self.scale {
            Scale::Hidden(ends) => return *ends,
            Scale::Names(names) if is_vertical => return (names.len().max(1) as f64 - 0.5, -0.5),
            Scale::Names(names) => return (-0.5, names.len().max(1) as f64 - 0.5),
            Scale::Numbers { range: Some(range), .. } => *range,
            Scale::Numbers { range: None, .. } => {
                let (low, high) = extent(values);
                (low - 0.04 * (high - low), high + 0.04 * (high - low))
            }
        };
        // Plotters' search for ticks does not end on a range that is empty, infinite or lost in rounding.
        if !(high - low).is_finite() || high < low {
            (0.0, 1.0)
        } else if high - low <= 1e-9 * low.abs().max(1.0) {
            (low - 0.05 * low.abs().max(1.0), high + 0.05 * low.abs().max(1.0))
        } else {
            (low, high)
        }
    }

    /// The labelled places between `ends`, on an axis with room for about `most`.
    pub(super) fn ticks(&self, (start, end): Point, most: f64) -> Vec<(f64, String)> {
        match &self.scale {
            Scale::Numbers { whole, .. } => {
                let range = plotters::coord::types::RangedCoordf64::from(start..end);
                let ticks = (most.max(3.0) as usize..12).map(|most| range.key_points(most)).find(|it| it.len() > 1);
                let ticks = ticks.unwrap_or_else(|| range.key_points(11));
                let ticks: Vec<f64> = ticks.into_iter().filter(|it| !whole || (it - it.round()).abs() < 1e-6).collect();
                ticks.iter().copied().zip(words::tick_labels(&ticks)).collect()
            }
            Scale::Names(names) => names.iter().enumerate().map(|(place, name)| (place as f64, name.clone())).collect(),
            Scale::Hidden(_) => Vec::new(),
        }
    }

    /// Whether names along the bottom must be turned upright to fit in `width`.
    pub(super) fn is_crowded(&self, width: f64) -> bool {
        matches!(&self.scale, Scale::Names(names) if lettering::widest(names, SMALL) + 4.0 > width / names.len() as f64)
    }

    /// The room that the axis takes below a panel of this width.
    pub(super) fn depth(&self, width: f64) -> f64 {
        titled(&self.title)
            + match &self.scale {
                Scale::Names(names) if self.is_crowded(width) => {
                    lettering::widest(names, SMALL).min(LONGEST_UPRIGHT_NAME) + 14.0
                }
                Scale::Hidden(_) => 4.0,
                _ => 26.0,
            }
    }

    pub(super) fn is_numeric(&self) -> bool {
        matches!(self.scale, Scale::Numbers { .. })
    }
}
