//! Learning curves and gate trajectories, for the stages that record them.

use std::collections::HashMap;

use anyhow::Result;
use foldwise_api::StageInfo;

use crate::page::Page;
use crate::plot::{Axis, FULL_WIDTH, Figure, HALF_WIDTH, Panel, Symbol, extent, ink};
use crate::records::{Record, Records, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words::{self, name};

/// As many columns as have colours that are easy to tell apart.
const NAMED_GATES: usize = 10;

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let mut histories: Vec<(&StageInfo, Records)> = Vec::new();
    let mut models = 0;
    for model in sources.in_order_of_merit(sources.models.iter().map(|model| model.name.as_str()).collect()) {
        let before = histories.len();
        for stage in sources.chain(model) {
            if models < sources.settings.models && histories.iter().all(|(known, _)| known.name != stage.name) {
                let history = sources.read(stage, "history", "repeat fold")?;
                if history.iter().any(|it| it.number("epoch").is_finite()) {
                    histories.push((stage, history));
                }
            }
        }
        models += usize::from(histories.len() > before);
    }

    let panels = histories.iter().map(|(stage, history)| learning_curves(stage, history)).collect();
    let figure = Figure::grid(panels, 3, if histories.len() > 1 { FULL_WIDTH } else { HALF_WIDTH })
        .with_height(200.0)
        .with_keys([("Training", ink::BLUE), ("Validation", ink::RED)], Symbol::Line)
        .with_key("Epoch kept", ink::TEXT, Symbol::Dot);
    page.figure("learning-curves", "The loss after each epoch, with a line per fold.", figure)?;
    histories.iter().try_for_each(|(stage, _)| write_gates(sources, stage, page))
}

fn learning_curves(stage: &StageInfo, history: &Records) -> Panel {
    let losses = history.iter().flat_map(|epoch| ["train_loss", "validation_loss"].map(|it| epoch.number(it)));
    let y = Axis::between("Loss", 0.0, 1.04 * extent(losses).1);
    let mut panel = Panel::new(&stage.name, Axis::fitted("Epoch").whole(), y);
    let at = |epoch: &Record, loss| (epoch.number("epoch"), epoch.number(loss));
    for (_, epochs) in grouped(history.iter(), Record::fold) {
        for (loss, colour) in [("train_loss", ink::BLUE), ("validation_loss", ink::RED)] {
            panel.line(epochs.iter().map(|epoch| at(epoch, loss)), ink::translucent(colour, 0.6), 1.1);
        }
    }
    for best in history.iter().filter(|epoch| epoch.number("best") == 1.0) {
        let loss = if best.number("validation_loss").is_nan() { "train_loss" } else { "validation_loss" };
        panel.dot(at(&best, loss), 2.4, ink::TEXT);
    }
    panel
}

fn write_gates(sources: &Sources, stage: &StageInfo, page: &mut Page) -> Result<()> {
    let history = sources.read(stage, "gate_history", "repeat fold epoch feature activation")?;
    let (gates, kept) = (sources.read(stage, "gates", "feature activation")?, sources.read(stage, "kept", "feature")?);
    let mean = |values: &mut dyn Iterator<Item = f64>| {
        let (total, count) = values.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
        total / count
    };
    let columns = grouped(gates.iter(), |gate| gate.text("feature"));
    let mut columns: Vec<(&str, f64, usize)> = columns
        .iter()
        .map(|(column, folds)| {
            (
                *column,
                mean(&mut folds.iter().map(|it| it.number("activation"))),
                kept.having(&[("feature", column)]).len(),
            )
        })
        .collect();
    columns.sort_by(|a, b| b.1.total_cmp(&a.1));
    let named: Vec<&str> =
        columns.iter().filter(|column| column.2 > 0).take(NAMED_GATES).map(|column| column.0).collect();

    let mut panel = Panel::new("", Axis::fitted("Epoch").whole(), Axis::share("Activation"));
    let by_column: HashMap<_, _> = grouped(history.iter(), |it| it.text("feature")).into_iter().collect();
    for (column, ..) in columns.iter().rev() {
        let folds = grouped(by_column.get(column).into_iter().flatten(), |epoch| epoch.fold());
        let epochs = folds.iter().map(|fold| &fold.1).max_by_key(|epochs| epochs.len());
        let line = epochs.into_iter().flatten().enumerate().map(|(place, epoch)| {
            let mut activations =
                folds.iter().map(|(_, epochs)| epochs[place.min(epochs.len() - 1)].number("activation"));
            (epoch.number("epoch"), mean(&mut activations))
        });
        match named.iter().position(|it| it == column) {
            Some(place) => panel.line(line, ink::series(place), 1.8),
            None => panel.line(line, ink::FAINT, 0.9),
        }
    }
    let keys = named.iter().enumerate().map(|(place, &column)| (column, ink::series(place)));
    let others = (columns.len() > named.len()).then_some(("Other columns", ink::FAINT));
    let figure = Figure::single(panel, FULL_WIDTH).with_height(230.0).with_keys(keys.chain(others), Symbol::Line);
    let caption = format!(
        "The gates of {} during training, averaged over folds. A fold that has stopped keeps its last value.",
        name(&stage.name)
    );
    page.figure(&format!("gates-{}", stage.name), &caption, figure)?;

    let rows = columns
        .iter()
        .map(|&(column, mean, kept)| [column.into(), Entry::number(mean, words::score), Entry::count(kept)]);
    let caption = format!("The columns that {} kept.", name(&stage.name));
    page.appendix(
        &format!("gates-{}", stage.name),
        &caption,
        Sheet::new(["Column", "Mean activation", "Folds that kept it"], rows),
    )
}
