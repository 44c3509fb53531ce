//! The figures that are shaded grids: confusion matrices, and agreement between ways of explaining.

use anyhow::Result;

use crate::page::Page;
use crate::plot::lettering::SMALL;
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, Panel, ink};
use crate::records::Records;
use crate::sheet::{Entry, Sheet};
use crate::sources::{Board, Sources};
use crate::words::{self, heading};

/// Room for a grid's row names and margins.
const MARGIN: f64 = 130.0;

fn place(names: &[&str], name: &str) -> f64 {
    names.iter().position(|it| *it == name).map_or(f64::NAN, |place| place as f64)
}

/// `strength` is from -1 (orange) to 1 (blue).
fn cell(panel: &mut Panel, (x, y): (f64, f64), strength: f64, text: String, size: f64) {
    let depth = strength.abs().max(0.0).powf(0.7);
    let colour = ink::blend(ink::TINT, if strength < 0.0 { ink::RED } else { ink::BLUE }, depth);
    panel.rectangle((x - 0.485, y - 0.485), (x + 0.485, y + 0.485), colour);
    panel.label((x, y), text, Align::Middle, size, if depth > 0.7 { ink::PAPER } else { ink::TEXT });
}

/// As many panels to a row as fit at about `side` pixels each.
fn side_by_side(panels: Vec<Panel>, side: f64) -> Figure {
    let side = side.min(FULL_WIDTH - MARGIN);
    let columns = (((FULL_WIDTH - MARGIN) / side) as usize).min(panels.len()).max(1);
    Figure::grid(panels, columns, (columns as f64 * (side + 50.0) + MARGIN).min(FULL_WIDTH))
}

pub fn write_confusion(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let cells = sources.read(board.stage, "confusion", "model label predicted count share low high")?;
    let classes = cells.distinct("label");
    let size = if classes.len() > 8 { SMALL - 2.0 } else { SMALL + 1.0 };
    let panel = |model: &String| {
        let mut panel =
            Panel::new(model, Axis::names("Predicted", classes.clone()), Axis::names("True", classes.clone()));
        for it in cells.having(&[("model", model)]) {
            let at = (place(&classes, it.text("predicted")), place(&classes, it.text("label")));
            let is_clutter = it.number("count") == 0.0 && classes.len() > 5;
            let text = if is_clutter { String::new() } else { words::count(it.number("count")) };
            cell(&mut panel, at, it.number("share"), text, size);
        }
        panel
    };
    let side = (classes.len() as f64 * 28.0).max(190.0);
    let caption = "Confusion matrices of all test folds together, shaded by the share of the true class. With repeats, \
                   counts are means.";
    let figure = side_by_side(board.featured.iter().map(panel).collect(), side).with_height(0.75 * side);
    page.figure("confusion", caption, figure)?;

    let rows = board.in_order(&cells).into_iter().map(|it| {
        let [model, label, predicted] = ["model", "label", "predicted"].map(|column| it.text(column).into());
        [
            model,
            label,
            predicted,
            Entry::number(it.number("count"), words::count),
            Entry::estimate(it.estimate("share")),
        ]
    });
    let sheet = Sheet::new(["Model", "True", "Predicted", "Rows", "Share of the true class"], rows);
    page.appendix("confusion", "Every model's confusion matrix, with 95% intervals.", sheet)
}

/// `models` are those that get a figure.
pub fn write_agreement(agreement: &Records, models: &[&str], page: &mut Page) -> Result<()> {
    let correlation = |value: f64| words::decimals(value, 2);
    let in_use = |column| {
        let shown = agreement.iter().filter(|pair| models.contains(&pair.text("model")));
        let used: Vec<&str> = shown.map(|pair| pair.text(column)).collect();
        foldwise_analysis::explain::Method::ALL.map(|it| it.name()).into_iter().filter(|it| used.contains(it)).collect()
    };
    let [across, down]: [Vec<&str>; 2] = ["method", "other"].map(in_use);
    let panel = |model: &&str| {
        let axis = |methods: &[&str]| Axis::names("", methods.iter().map(|method| heading(method)));
        let mut panel = Panel::new(model, axis(&across), axis(&down));
        for pair in agreement.having(&[("model", model)]) {
            let (at, value) =
                ((place(&across, pair.text("method")), place(&down, pair.text("other"))), pair.number("spearman_kept"));
            cell(&mut panel, at, value, correlation(value), SMALL + 1.0);
        }
        panel
    };
    let caption = "Agreement between methods: Spearman's correlation of their importances, over the columns that reached \
                   the model in some fold.";
    let figure = side_by_side(models.iter().map(panel).collect(), 220.0).with_height(34.0 * down.len() as f64);
    page.figure("agreement", caption, figure)?;

    let pairs = agreement.iter().map(|pair| {
        let [all, kept] = ["spearman", "spearman_kept"].map(|it| Entry::number(pair.number(it), correlation));
        [pair.text("model").into(), heading(pair.text("method")).into(), heading(pair.text("other")).into(), all, kept]
    });
    let caption =
        "Spearman's correlation between methods. Pruned columns tie at zero, which flatters it over all columns.";
    page.appendix(
        "agreement",
        caption,
        Sheet::new(["Model", "Method", "Against", "All columns", "Kept columns"], pairs),
    )
}
