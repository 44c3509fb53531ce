//! Horizontal bars with a label at the end of each.

use super::lettering::SMALL;
use super::{Align, Axis, Figure, HALF_WIDTH, Panel, ROW, ink};

/// Each bar has its name, its length, its label and its colour.
pub fn labelled_bars(unit: &str, bars: &[(&str, f64, String, ink::Colour)]) -> Figure {
    let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    let mut panel =
        Panel::new("", Axis::between(unit, 0.0, 1.45 * longest), Axis::names("", bars.iter().map(|bar| bar.0)));
    for (row, (_, length, label, colour)) in bars.iter().enumerate() {
        panel.bar(row, 0.0, *length, *colour);
        panel.label((*length, row as f64), label, Align::Start, SMALL, ink::TEXT);
    }
    Figure::single(panel, HALF_WIDTH).with_height(bars_height(bars.len()))
}

pub fn bars_height(rows: usize) -> f64 {
    (rows as f64 * ROW).max((rows as f64 * 2.0 * ROW).min(120.0))
}
