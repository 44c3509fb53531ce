//! Figures as data: panels of marks, which `draw` turns into SVG. Sizes are in CSS pixels.

mod axis;
mod bars;
mod draw;
pub mod ink;
pub mod lettering;

pub use self::axis::Axis;
pub use self::bars::{bars_height, labelled_bars};
use self::ink::Colour;

/// The width of the page's text, and of the widest figure.
pub const FULL_WIDTH: f64 = 920.0;
/// Two figures of this width stand side by side.
pub const HALF_WIDTH: f64 = 445.0;
/// The height of one named row.
pub const ROW: f64 = 20.0;

pub type Point = (f64, f64);

/// A grid of panels above a legend.
pub struct Figure {
    panels: Vec<Panel>,
    columns: usize,
    width: f64,
    /// Of each panel's plotting area. Square if not given.
    height: Option<f64>,
    legend: Vec<Key>,
}

pub struct Key {
    pub name: String,
    pub colour: Colour,
    pub symbol: Symbol,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symbol {
    Line,
    Square,
    Dot,
}

impl Figure {
    /// At most `columns` panels share `width`, in rows that are filled as evenly as they can be.
    pub fn grid(panels: Vec<Panel>, columns: usize, width: f64) -> Self {
        let rows = panels.len().div_ceil(columns).max(1);
        Self { columns: panels.len().div_ceil(rows).max(1), panels, width, height: None, legend: Vec::new() }
    }

    pub fn single(panel: Panel, width: f64) -> Self {
        Self::grid(vec![panel], 1, width)
    }

    pub fn with_height(self, height: f64) -> Self {
        Self { height: Some(height), ..self }
    }

    pub fn with_key(mut self, name: &str, colour: Colour, symbol: Symbol) -> Self {
        self.legend.push(Key { name: name.to_owned(), colour, symbol });
        self
    }

    pub fn with_keys<'a>(self, keys: impl IntoIterator<Item = (&'a str, Colour)>, symbol: Symbol) -> Self {
        keys.into_iter().fold(self, |figure, (name, colour)| figure.with_key(name, colour, symbol))
    }

    pub fn is_empty(&self) -> bool {
        self.panels.iter().all(|panel| panel.marks.is_empty())
    }
}

pub struct Panel {
    title: String,
    x: Axis,
    y: Axis,
    marks: Vec<Mark>,
}

struct Mark {
    points: Vec<Point>,
    colour: Colour,
    shape: Shape,
}

enum Shape {
    Line {
        width: f64,
    },
    Dashes,
    Area,
    Rectangle,
    Dot {
        radius: f64,
    },
    Label {
        text: String,
        align: Align,
        size: f64,
    },
    /// A line across the panel at one x.
    Rule,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Start,
    Middle,
    End,
}

/// Each of the methods that adds a mark leaves out the points that are undefined.
impl Panel {
    pub fn new(title: &str, x: Axis, y: Axis) -> Self {
        Self { title: title.to_owned(), x, y, marks: Vec::new() }
    }

    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, colour: Colour, width: f64) {
        self.add(points, 2, colour, Shape::Line { width });
    }

    pub fn dashes(&mut self, points: impl IntoIterator<Item = Point>, colour: Colour) {
        self.add(points, 2, colour, Shape::Dashes);
    }

    pub fn area(&mut self, outline: impl IntoIterator<Item = Point>, colour: Colour) {
        self.add(outline, 3, colour, Shape::Area);
    }

    pub fn rectangle(&mut self, corner: Point, opposite: Point, colour: Colour) {
        self.add([corner, opposite], 2, colour, Shape::Rectangle);
    }

    /// A horizontal bar in a named row.
    pub fn bar(&mut self, row: usize, from: f64, to: f64, colour: Colour) {
        self.rectangle((from, row as f64 - 0.34), (to, row as f64 + 0.34), colour);
    }

    /// An estimate with its interval in a named row.
    pub fn estimate(&mut self, row: usize, [value, low, high]: [f64; 3], colour: Colour) {
        self.line([(low, row as f64), (high, row as f64)], colour, 2.0);
        self.dot((value, row as f64), 3.8, colour);
    }

    pub fn dot(&mut self, at: Point, radius: f64, colour: Colour) {
        self.add([at], 1, colour, Shape::Dot { radius });
    }

    pub fn label(&mut self, at: Point, text: impl Into<String>, align: Align, size: f64, colour: Colour) {
        self.add([at], 1, colour, Shape::Label { text: text.into(), align, size });
    }

    pub fn rule(&mut self, x: f64) {
        self.add([(x, 0.0)], 1, ink::MUTED, Shape::Rule);
    }

    fn add(&mut self, points: impl IntoIterator<Item = Point>, fewest: usize, colour: Colour, shape: Shape) {
        let points: Vec<Point> = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        if points.len() >= fewest {
            self.marks.push(Mark { points, colour, shape });
        }
    }
}

/// The least and the greatest of the values that are defined.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Point {
    let defined = values.into_iter().filter(|value| value.is_finite());
    defined.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}
