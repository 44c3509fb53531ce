//! Lays a figure out and draws it with plotters, which escapes all text.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{LONGEST_UPRIGHT_NAME, Scale};
use super::ink::{self, Colour};
use super::lettering::{self, FAMILY, LINE, NORMAL, SMALL, titled};
use super::{Align, Axis, Figure, Key, Mark, Panel, Point, Shape, Symbol};
use crate::words;

/// Plotters rounds to whole units, so a unit is a tenth of a pixel.
const UNITS: f64 = 10.0;
/// Plotters divides a font's size by this.
const FONT_FACTOR: f64 = 1.24;
/// Beside each panel, with room for half of its last tick label.
const GAP: f64 = 18.0;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn units((x, y): Point) -> (i32, i32) {
    ((x * UNITS).round() as i32, (y * UNITS).round() as i32)
}

fn stroke(colour: Colour, width: f64) -> ShapeStyle {
    colour.stroke_width((width * UNITS) as u32)
}

fn font(size: f64, colour: &Colour, align: Align) -> TextStyle<'_> {
    let across = [HPos::Left, HPos::Center, HPos::Right][align as usize];
    (FAMILY, size * UNITS * FONT_FACTOR).into_font().color(colour).pos(Pos::new(across, VPos::Center))
}

fn write(canvas: &Canvas, text: &str, at: Point, style: &TextStyle) -> Result<()> {
    if !text.is_empty() {
        canvas.draw_text(&words::printable(text), style, units(at))?;
    }
    Ok(())
}

/// The sizes that all of a figure's panels share.
struct Layout {
    /// Whether every panel has the same vertical axis, so that only the first of each row labels it.
    shares_y: bool,
    left: f64,
    above: f64,
    area: Point,
    /// For each row of panels, the room that its bottom axes take.
    below: Vec<f64>,
}

impl Layout {
    fn of(figure: &Figure) -> Self {
        let (panels, columns) = (&figure.panels, figure.columns as f64);
        let is_fixed = |axis: &Axis| !matches!(axis.scale, Scale::Numbers { range: None, .. });
        let shares_y = panels.iter().all(|panel| panel.y == panels[0].y && is_fixed(&panel.y));
        let labelled = if shares_y { 1.0 } else { columns };
        let most = |size: &dyn Fn(&Panel) -> f64| panels.iter().map(size).fold(0.0, f64::max);

        let left = most(&|panel| {
            titled(&panel.y.title)
                + match &panel.y.scale {
                    Scale::Numbers { .. } => 38.0,
                    Scale::Names(names) => lettering::widest(names, NORMAL).min(0.4 * figure.width / labelled) + 10.0,
                    Scale::Hidden(_) => 10.0,
                }
        });
        let width = (figure.width - labelled * left) / columns - GAP;
        let below = |row: &[Panel]| row.iter().map(|panel| panel.x.depth(width)).fold(0.0, f64::max);
        let below = panels.chunks(figure.columns).map(below).collect();
        let above = 8.0 + most(&|panel| titled(&panel.title));
        Self { shares_y, left, above, below, area: (width, figure.height.unwrap_or(width)) }
    }

    fn height_of(&self, rows: usize) -> f64 {
        self.below[..rows].iter().map(|below| self.above + self.area.1 + below).sum()
    }

    /// The top left of a panel's plotting area.
    fn corner(&self, row: usize, column: usize) -> Point {
        let step = self.area.0 + GAP + if self.shares_y { 0.0 } else { self.left };
        (self.left + column as f64 * step, self.above + self.height_of(row))
    }
}

impl Figure {
    pub fn svg(&self) -> Result<String> {
        let layout = Layout::of(self);
        let top_of_legend = layout.height_of(layout.below.len());
        let keys = self.place_keys(layout.left.min(56.0));
        let height = (top_of_legend + keys.last().map_or(0.0, |(_, (_, y))| y + LINE)).ceil();
        let (across, down) = units((self.width, height));

        let mut drawn = String::new();
        let canvas = SVGBackend::with_string(&mut drawn, (across as u32, down as u32)).into_drawing_area();
        canvas.fill(&ink::PAPER)?;
        for (place, panel) in self.panels.iter().enumerate() {
            let (row, column) = (place / self.columns, place % self.columns);
            panel.draw(&canvas, &layout, layout.corner(row, column), column == 0 || !layout.shares_y)?;
        }
        for (key, (name, (x, y))) in self.legend.iter().zip(&keys) {
            key.draw(&canvas, name, (*x, top_of_legend + y + 8.0))?;
        }
        canvas.present()?;
        drop(canvas);

        // Plotters' own first line would give the size in units.
        let content = drawn.split_once('\n').map_or("", |(_, content)| content);
        Ok(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{height}\" viewBox=\"0 0 {across} {down}\" \
             stroke-linejoin=\"round\">\n{content}",
            self.width
        ))
    }

    /// Each key's text and place, flowing in lines from `left`.
    fn place_keys(&self, left: f64) -> Vec<(String, Point)> {
        let mut next = (left, 0.0);
        let place = |key: &Key| {
            let name = lettering::shortened(&key.name, NORMAL, self.width - left - 30.0);
            let width = 24.0 + lettering::width(&name, NORMAL);
            let at = if next.0 > left && next.0 + width > self.width { (left, next.1 + LINE) } else { next };
            next = (at.0 + width + 16.0, at.1);
            (name, at)
        };
        self.legend.iter().map(place).collect()
    }
}

impl Key {
    fn draw(&self, canvas: &Canvas, name: &str, (x, y): Point) -> Result<()> {
        let (ends, fill) = ([units((x, y)), units((x + 18.0, y))], self.colour.filled());
        match self.symbol {
            Symbol::Line => canvas.draw(&PathElement::new(ends, stroke(self.colour, 2.4)))?,
            Symbol::Dot => canvas.draw(&Circle::new(units((x + 13.0, y)), 40, fill))?,
            Symbol::Square => {
                canvas.draw(&Rectangle::new([units((x + 7.0, y - 5.5)), units((x + 18.0, y + 5.5))], fill))?
            }
        }
        write(canvas, name, (x + 24.0, y), &font(NORMAL, &ink::TEXT, Align::Start))
    }
}

impl Panel {
    fn draw(&self, canvas: &Canvas, layout: &Layout, (left, top): Point, labels_y: bool) -> Result<()> {
        let (width, height) = layout.area;
        let points = || self.marks.iter().flat_map(|mark| &mark.points);
        let (x, y) = (self.x.ends(points().map(|it| it.0), false), self.y.ends(points().map(|it| it.1), true));
        let area = canvas.clone().shrink(units((left, top)), units(layout.area));
        let chart = ChartBuilder::on(&area).build_cartesian_2d(x.0..x.1, y.0..y.1)?;
        let plot = chart.plotting_area();
        let pixel = |point: Point| {
            let (x, y) = chart.backend_coord(&point);
            (f64::from(x) / UNITS, f64::from(y) / UNITS)
        };

        let (bottom, grid, rim) = (top + height, stroke(ink::GRID, 1.0), stroke(ink::MUTED, 0.8));
        for (at, text) in self.x.ticks(x, width / 43.0) {
            let across = pixel((at, y.0)).0;
            if self.x.is_numeric() {
                plot.draw(&PathElement::new([(at, y.0), (at, y.1)], grid))?;
                canvas.draw(&PathElement::new([units((across, bottom)), units((across, bottom + 3.5))], rim))?;
            }
            if self.x.is_crowded(width) {
                let style = font(SMALL, &ink::TEXT, Align::End).transform(FontTransform::Rotate270);
                write(
                    canvas,
                    &lettering::shortened(&text, SMALL, LONGEST_UPRIGHT_NAME),
                    (across, bottom + 6.0),
                    &style,
                )?;
            } else {
                write(canvas, &text, (across, bottom + 13.0), &font(SMALL, &ink::TEXT, Align::Middle))?;
            }
        }
        let room = layout.left - 10.0 - titled(&self.y.title);
        for (at, text) in self.y.ticks(y, (height / 26.0).min(8.0)) {
            let (text, size) =
                if self.y.is_numeric() { (text, SMALL) } else { (lettering::shortened(&text, NORMAL, room), NORMAL) };
            if self.y.is_numeric() {
                plot.draw(&PathElement::new([(x.0, at), (x.1, at)], grid))?;
            }
            if labels_y {
                write(canvas, &text, (left - 6.0, pixel((x.0, at)).1), &font(size, &ink::TEXT, Align::End))?;
            }
        }

        for Mark { points, colour, shape } in &self.marks {
            match shape {
                Shape::Line { width } => plot.draw(&PathElement::new(points.clone(), stroke(*colour, *width)))?,
                Shape::Dashes => plot.draw(&DashedPathElement::new(points.clone(), 45, 35, stroke(*colour, 1.1)))?,
                Shape::Area => plot.draw(&Polygon::new(points.clone(), colour.filled()))?,
                Shape::Rectangle => plot.draw(&Rectangle::new([points[0], points[1]], colour.filled()))?,
                Shape::Dot { radius } => {
                    plot.draw(&Circle::new(points[0], (radius * UNITS) as u32, colour.filled()))?
                }
                Shape::Rule => plot.draw(&PathElement::new([(points[0].0, y.0), (points[0].0, y.1)], rim))?,
                Shape::Label { text, align, size } => {
                    let (x, y) = pixel(points[0]);
                    write(canvas, text, (x + [4.0, 0.0, -4.0][*align as usize], y), &font(*size, colour, *align))?;
                }
            }
        }
        for (axis, end) in [(&self.x, (x.1, y.0)), (&self.y, (x.0, y.1))] {
            if axis.is_numeric() {
                plot.draw(&PathElement::new([(x.0, y.0), end], rim))?;
            }
        }

        let centred = font(NORMAL, &ink::TEXT, Align::Middle);
        let fitted = |text: &str, room: f64| lettering::shortened(text, NORMAL, room);
        write(
            canvas,
            &fitted(&self.x.title, width + GAP),
            (left + width / 2.0, bottom + self.x.depth(width) - 13.0),
            &centred,
        )?;
        if labels_y {
            let upright = centred.transform(FontTransform::Rotate270);
            write(canvas, &self.y.title, (left - layout.left + 8.0, top + height / 2.0), &upright)?;
        }
        // Bold letters are about a tenth wider.
        let bold = TextStyle { font: centred.font.style(FontStyle::Bold), ..centred.clone() };
        write(canvas, &fitted(&self.title, (width + GAP) / 1.12), (left + width / 2.0, top - 12.0), &bold)
    }
}
