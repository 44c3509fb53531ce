//! ROC, precision-recall, reliability and decision curves.

use anyhow::Result;
use foldwise_analysis::metrics::Metric;

use crate::page::Page;
use crate::plot::ink::{self, Colour};
use crate::plot::lettering::SMALL;
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, HALF_WIDTH, Panel, Point, Symbol, extent};
use crate::records::{Record, Records, estimate_of, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::{Board, Sources};
use crate::words::{self, name};

pub fn write(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let Some(leader) = board.ranking.first() else { return Ok(()) };
    let read =
        |table: &str, columns: &str| sources.read(board.stage, table, &format!("model class low high {columns}"));
    let roc = read("roc", "fpr tpr")?;
    let of = match &roc.distinct("class")[..] {
        [class] => format!("for class {}", name(class)),
        _ => "for each class against the rest".to_owned(),
    };
    let band = format!("The band is the 95% interval of {}.", name(leader));

    // The inset would cover the curve of a weak model.
    let auroc = |model: &String| board.score(model, Metric::Auroc)[0];
    let is_magnified =
        roc.distinct("class").len() <= 3 && auroc(leader) > 0.96 && board.featured.iter().all(|it| auroc(it) > 0.85);
    let figure = by_class(board, &roc, true, |class, title| {
        let mut panel = Panel::new(title, Axis::share("1 − specificity"), Axis::share("Sensitivity"));
        panel.dashes([(0.0, 0.0), (1.0, 1.0)], ink::MUTED);
        let curves = Curves::of(board, &roc, class, ["fpr", "tpr"]);
        curves.draw(&mut panel, 0.0, |point| point);
        if is_magnified {
            curves.magnify_corner(&mut panel);
        }
        panel
    });
    let inset = if is_magnified { " The inset magnifies the top left corner." } else { "" };
    page.figure("roc", &format!("ROC curves {of}, averaged over folds. {band}{inset}"), figure)?;

    let found = read("precision_recall", "recall precision")?;
    let figure = by_class(board, &found, true, |class, title| {
        let mut panel = Panel::new(title, Axis::share("Recall"), Axis::share("Precision"));
        let prevalence = sources.model(leader).map(|model| {
            let labels = model.folds.iter().flat_map(|fold| &fold.labels);
            let of_class = labels.clone().filter(|&&label| model.data.classes.names[label as usize] == class);
            of_class.count() as f64 / labels.count() as f64
        });
        panel.dashes(prevalence.into_iter().flat_map(|share| [(0.0, share), (1.0, share)]), ink::MUTED);
        Curves::of(board, &found, class, ["recall", "precision"]).draw(&mut panel, 0.0, |point| point);
        panel
    });
    let caption = format!("Precision and recall {of}, averaged over folds. The dashed line is the class's share.");
    page.figure("precision-recall", &caption, figure)?;

    let bins = read("reliability", "rows predicted observed")?;
    let figure = by_class(board, &bins, false, |class, title| reliability(board, &bins, class, title));
    let caption = format!(
        "Reliability {of}: a calibrated model lies on the diagonal. Larger dots hold more rows, and the bars are the 95% \
         intervals of {}.",
        name(leader)
    );
    page.figure("reliability", &caption, figure)?;

    let benefits = read("decision", "threshold net_benefit treat_all")?;
    let figure = by_class(board, &benefits, true, |class, title| decision(board, &benefits, class, title));
    let caption = format!(
        "Decision curves {of}. A model is useful at the thresholds where it is above both treating every row (dashed) and \
         treating none (zero)."
    );
    page.figure("decision", &caption, figure)?;

    super::grids::write_confusion(sources, board, page)?;
    let calibration = read("calibration", "measure estimate")?;
    let rows = grouped(board.in_order(&calibration), |it| (it.text("model"), it.text("class")));
    let rows = rows.into_iter().map(|((model, class), measures)| {
        let measure = |wanted: &str| measures.iter().copied().find(|it| it.text("measure") == wanted);
        let entry = |wanted| Entry::estimate(estimate_of(measure(wanted), "estimate"));
        [model.into(), class.into(), entry("slope"), entry("intercept")]
    });
    let caption = "Calibration slope and intercept, ideally 1 and 0, with 95% intervals.";
    page.appendix("calibration", caption, Sheet::new(["Model", "Class", "Slope", "Intercept"], rows))
}

/// A panel per class, each made from the class and the panel's title.
fn by_class(board: &Board, records: &Records, has_others: bool, panel: impl Fn(&str, &str) -> Panel) -> Figure {
    let classes = records.distinct("class");
    let figure = match classes[..] {
        [class] => Figure::single(panel(class, ""), HALF_WIDTH).with_height(320.0),
        _ => Figure::grid(classes.iter().map(|class| panel(class, class)).collect(), 5, FULL_WIDTH),
    };
    let others = board.ranking.len() - board.featured.len();
    let others = (has_others && others > 0).then(|| words::counted(others, "other model"));
    figure.with_keys(board.keys().chain(others.as_deref().map(|others| (others, ink::FAINT))), Symbol::Line)
}

/// One class's curves.
struct Curves {
    /// The outline of the leader's interval.
    band: Vec<Point>,
    /// Each with its colour and width: the grey models, then the featured ones with the best last.
    lines: Vec<(Vec<Point>, Colour, f64)>,
}

impl Curves {
    fn of(board: &Board, records: &Records, class: &str, [x, y]: [&str; 2]) -> Self {
        let curves = grouped(records.having(&[("class", class)]), |point| point.text("model"));
        let curve = |model: &str, y: &str| -> Vec<Point> {
            let points = curves.iter().filter(|it| it.0 == model).flat_map(|it| &it.1);
            points.map(|point| (point.number(x), point.number(y))).collect()
        };
        let leader = &board.ranking[0];
        let others =
            board.ranking.iter().filter(|it| !board.featured.contains(it)).map(|it| (curve(it, y), ink::FAINT, 0.9));
        Self {
            band: curve(leader, "low").into_iter().chain(curve(leader, "high").into_iter().rev()).collect(),
            lines: others.chain(board.featured.iter().rev().map(|it| (curve(it, y), board.colour(it), 1.7))).collect(),
        }
    }

    /// Draws what is at or above `floor`, with each point moved by `place`.
    fn draw(&self, panel: &mut Panel, floor: f64, place: impl Fn(Point) -> Point) {
        let band = self.band.iter().map(|&(x, y)| place((x, if y < floor { floor } else { y })));
        panel.area(band, ink::translucent(ink::series(0), 0.14));
        for (line, colour, width) in &self.lines {
            above(line, floor).into_iter().for_each(|part| panel.line(part.into_iter().map(&place), *colour, *width));
        }
    }

    /// Good models differ only in the top left corner of a ROC plot, and leave its bottom right empty for a copy.
    fn magnify_corner(mut self, panel: &mut Panel) {
        const CORNER: f64 = 0.2;
        const LEFT: f64 = 0.4;
        const BOTTOM: f64 = 0.12;
        const SIDE: f64 = 0.56;
        let place = |(x, y): Point| (LEFT + SIDE * x / CORNER, BOTTOM + SIDE * (y - 1.0 + CORNER) / CORNER);
        let (right, top) = (LEFT + SIDE, BOTTOM + SIDE + 0.02);
        panel.rectangle((LEFT - 0.13, BOTTOM - 0.09), (right + 0.05, top + 0.02), ink::PAPER);
        panel.line([(LEFT - 0.02, top), (LEFT - 0.02, BOTTOM), (right, BOTTOM)], ink::MUTED, 0.8);
        for step in [0.0, 0.5 * CORNER, CORNER] {
            let (x, y) = place((step, 1.0 - step));
            panel.label((x, BOTTOM - 0.045), format!("{step:.1}"), Align::Middle, SMALL - 1.0, ink::MUTED);
            panel.label((LEFT - 0.02, y), format!("{:.1}", 1.0 - step), Align::End, SMALL - 1.0, ink::MUTED);
        }
        let turn =
            |points: &[Point], sign: f64| points.iter().map(|&(x, y)| (sign * y, -sign * x)).collect::<Vec<Point>>();
        for (line, ..) in &mut self.lines {
            *line = turn(&above(&turn(line, 1.0), -CORNER)[0], -1.0);
        }
        self.band.retain(|point| point.0 <= CORNER + 1e-9);
        self.draw(panel, 1.0 - CORNER, place);
    }
}

/// The parts of a line that are at or above `floor`.
fn above(points: &[Point], floor: f64) -> Vec<Vec<Point>> {
    let mut parts = vec![Vec::new()];
    for (place, &(x, y)) in points.iter().enumerate() {
        let (last_x, last_y) = points[place.saturating_sub(1)];
        let last = parts.len() - 1;
        if (y < floor) != (last_y < floor) {
            parts[last].push((last_x + (x - last_x) * (floor - last_y) / (y - last_y), floor));
        }
        if y >= floor {
            parts[last].push((x, y));
        } else if !parts[last].is_empty() {
            parts.push(Vec::new());
        }
    }
    parts
}

fn reliability(board: &Board, bins: &Records, class: &str, title: &str) -> Panel {
    let mut panel = Panel::new(title, Axis::share("Predicted probability"), Axis::share("Observed share"));
    panel.dashes([(0.0, 0.0), (1.0, 1.0)], ink::MUTED);
    for (place, model) in board.featured.iter().enumerate().rev() {
        let (bins, colour) = (bins.having(&[("model", model), ("class", class)]), board.colour(model));
        let at = |bin: &Record, y: &str| (bin.number("predicted"), bin.number(y));
        let fullest = extent(bins.iter().map(|bin| bin.number("rows"))).1;
        let opacity = if place == 0 { 1.0 } else { 0.55 };
        panel.line(bins.iter().map(|bin| at(bin, "observed")), ink::translucent(colour, opacity), 0.4 + 1.3 * opacity);
        for bin in &bins {
            if place == 0 {
                panel.line([at(bin, "low"), at(bin, "high")], ink::translucent(colour, 0.45), 1.0);
            }
            panel.dot(at(bin, "observed"), 1.6 + 3.0 * (bin.number("rows") / fullest).sqrt(), colour);
        }
    }
    panel
}

fn decision(board: &Board, benefits: &Records, class: &str, title: &str) -> Panel {
    let points = benefits.having(&[("class", class)]);
    let top = extent(points.iter().flat_map(|it| ["net_benefit", "treat_all"].map(|y| it.number(y)))).1.max(1e-3);
    let floor = -0.15 * top;
    let mut panel =
        Panel::new(title, Axis::between("Threshold", 0.0, 1.0), Axis::between("Net benefit", floor, 1.1 * top));
    panel.line([(0.0, 0.0), (1.0, 0.0)], ink::MUTED, 1.0);
    let everyone = points.iter().filter(|it| it.text("model") == board.ranking[0]);
    let everyone: Vec<Point> = everyone.map(|it| (it.number("threshold"), it.number("treat_all"))).collect();
    above(&everyone, floor).into_iter().for_each(|part| panel.dashes(part, ink::MUTED));
    Curves::of(board, benefits, class, ["threshold", "net_benefit"]).draw(&mut panel, floor, |point| point);
    panel
}
