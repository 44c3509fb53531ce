//! ROC, precision-recall, reliability and decision curves, and confusion matrices.

use anyhow::Result;

use super::scores::in_order;
use crate::page::Page;
use crate::plot::lettering::SMALL;
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, HALF_WIDTH, Panel, Point, Symbol, extent, ink};
use crate::records::{Record, Records, grouped};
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

    let figure = by_class(board, &roc, true, |class, title| {
        let mut panel = Panel::new(title, Axis::share("1 − specificity"), Axis::share("Sensitivity"));
        panel.dashes([(0.0, 0.0), (1.0, 1.0)], ink::MUTED);
        draw_models(&mut panel, board, &roc, class, ["fpr", "tpr"], 0.0);
        panel
    });
    page.figure("roc", &format!("ROC curves {of}, averaged over folds. {band}"), figure)?;

    let found = read("precision_recall", "recall precision")?;
    let figure = by_class(board, &found, true, |class, title| {
        let mut panel = Panel::new(title, Axis::share("Recall"), Axis::share("Precision"));
        let prevalence = sources.model(leader).and_then(|model| {
            let place = model.data.classes.names.iter().position(|it| it == class)?;
            Some(
                model.data.rows.class_counts(model.data.classes.names.len())[place] as f64
                    / model.data.rows.len() as f64,
            )
        });
        panel.dashes(prevalence.into_iter().flat_map(|share| [(0.0, share), (1.0, share)]), ink::MUTED);
        draw_models(&mut panel, board, &found, class, ["recall", "precision"], 0.0);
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

    write_confusion(sources, board, page)?;
    let calibration = read("calibration", "measure estimate")?;
    let rows = grouped(in_order(board, &calibration), |it| (it.text("model"), it.text("class")));
    let rows = rows.into_iter().map(|((model, class), measures)| {
        let measure = |wanted: &str| measures.iter().find(|it| it.text("measure") == wanted);
        let entry = |wanted| Entry::estimate(measure(wanted).map_or([f64::NAN; 3], |it| it.estimate("estimate")));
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

/// The leader's band, the other models in grey, then the featured ones with the best on top. Nothing is drawn below `floor`.
fn draw_models(panel: &mut Panel, board: &Board, records: &Records, class: &str, [x, y]: [&str; 2], floor: f64) {
    let curves = grouped(records.having(&[("class", class)]), |point| point.text("model"));
    let curve = |model: &str, y: &str| -> Vec<Point> {
        let points = curves.iter().filter(|it| it.0 == model).flat_map(|it| &it.1);
        points.map(|point| (point.number(x), point.number(y))).collect()
    };
    let leader = &board.ranking[0];
    let outline = curve(leader, "low").into_iter().chain(curve(leader, "high").into_iter().rev());
    panel.area(
        outline.map(|(x, y)| (x, if y < floor { floor } else { y })),
        ink::translucent(board.colour(leader), 0.14),
    );
    let others = board.ranking.iter().filter(|model| !board.featured.contains(model)).map(|it| (it, ink::FAINT, 0.9));
    for (model, colour, width) in others.chain(board.featured.iter().rev().map(|it| (it, board.colour(it), 1.7))) {
        above(curve(model, y), floor).into_iter().for_each(|part| panel.line(part, colour, width));
    }
}

/// The parts of a line that are at or above `floor`.
fn above(points: Vec<Point>, floor: f64) -> Vec<Vec<Point>> {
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
    let top =
        extent(points.iter().flat_map(|it| ["net_benefit", "treat_all", "high"].map(|y| it.number(y)))).1.max(1e-3);
    let floor = -0.15 * top;
    let mut panel =
        Panel::new(title, Axis::between("Threshold", 0.0, 1.0), Axis::between("Net benefit", floor, 1.05 * top));
    panel.line([(0.0, 0.0), (1.0, 0.0)], ink::MUTED, 1.0);
    let everyone = points.iter().filter(|it| it.text("model") == board.ranking[0]);
    let everyone = everyone.map(|it| (it.number("threshold"), it.number("treat_all"))).collect();
    above(everyone, floor).into_iter().for_each(|part| panel.dashes(part, ink::MUTED));
    draw_models(&mut panel, board, benefits, class, ["threshold", "net_benefit"], floor);
    panel
}

fn write_confusion(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let cells = sources.read(board.stage, "confusion", "model label predicted count share low high")?;
    let classes = cells.distinct("label");
    let panel = |model: &String| {
        let mut panel =
            Panel::new(model, Axis::names("Predicted", classes.clone()), Axis::names("True", classes.clone()));
        for cell in cells.having(&[("model", model)]) {
            let place =
                |column| classes.iter().position(|it| *it == cell.text(column)).map_or(f64::NAN, |it| it as f64);
            let (x, y, share) = (place("predicted"), place("label"), cell.number("share").max(0.0));
            let colour = ink::blend(ink::TINT, ink::BLUE, share.powf(0.7));
            panel.rectangle((x - 0.485, y - 0.485), (x + 0.485, y + 0.485), colour);
            if cell.number("count") > 0.0 || classes.len() <= 5 {
                let size = if classes.len() > 8 { SMALL - 2.0 } else { SMALL + 1.0 };
                let colour = if share > 0.55 { ink::PAPER } else { ink::TEXT };
                panel.label((x, y), words::count(cell.number("count")), Align::Middle, size, colour);
            }
        }
        panel
    };
    let side = (classes.len() as f64 * 28.0).clamp(190.0, FULL_WIDTH - 150.0);
    let columns = (((FULL_WIDTH - 130.0) / side) as usize).clamp(1, board.featured.len());
    let width = (columns as f64 * (side + 50.0) + 130.0).min(FULL_WIDTH);
    let figure = Figure::grid(board.featured.iter().map(panel).collect(), columns, width).with_height(side * 0.8);
    let caption = "Confusion matrices of all test folds together, shaded by the share of the true class. With repeats, \
                   counts are means.";
    page.figure("confusion", caption, figure)?;

    let rows = in_order(board, &cells).into_iter().map(|cell| {
        let [model, label, predicted] = ["model", "label", "predicted"].map(|column| cell.text(column).into());
        [
            model,
            label,
            predicted,
            Entry::number(cell.number("count"), words::count),
            Entry::estimate(cell.estimate("share")),
        ]
    });
    let sheet = Sheet::new(["Model", "True", "Predicted", "Rows", "Share of the true class"], rows);
    page.appendix("confusion", "Every model's confusion matrix, with 95% intervals.", sheet)
}
