//! Which columns each explained model relies on, and how far the methods agree.

use anyhow::Result;
use foldwise_analysis::paired::NOISE;

use super::local::Rows;
use crate::page::Page;
use crate::plot::{Axis, FULL_WIDTH, Figure, Panel, ROW, ink};
use crate::records::{Record, Records};
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words::{self, heading, name, term};

const IMPORTANCE: &str = "model method feature mean sd";

/// A model's columns by its most telling method, with the most important first.
fn ranked<'a>(importance: &'a Records, model: &str) -> Vec<Record<'a>> {
    let by = |method| importance.having(&[("model", model), ("method", method)]);
    let is_defined = |rows: &Vec<Record>| rows.iter().any(|row| row.number("mean").is_finite());
    ["shap", "permutation", "lime", "gates"].into_iter().map(by).find(is_defined).unwrap_or_default()
}

/// One sentence on the best explained model.
pub fn headline(sources: &Sources) -> Result<Option<String>> {
    let tables = sources.of_kind("explain").into_iter().map(|stage| sources.read(stage, "importance", IMPORTANCE));
    let tables: Vec<Records> = tables.collect::<Result<_>>()?;
    let best = sources.best_of(tables.iter().flat_map(|table| table.distinct("model")).collect());
    Ok(best.first().and_then(|model| {
        let mut top = tables.iter().map(|table| ranked(table, model)).find(|rows| !rows.is_empty())?;
        top.retain(|row| row.number("mean") > NOISE);
        let method = term(top.first()?.text("method"));
        let columns = words::list(top.iter().take(3).map(|row| name(row.text("feature"))));
        Some(format!("By {method}, {} relies most on {columns}.", name(model)))
    }))
}

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    for stage in sources.of_kind("explain") {
        let importance = sources.read(stage, "importance", IMPORTANCE)?;
        let rows = sources.settings.show_rows.then(|| Rows::read(sources, stage)).transpose()?;
        let metric = term(stage.settings["metric"].as_str().unwrap_or("the metric"));
        let models = sources.best_of(importance.distinct("model"));
        for &model in &models {
            if models.len() > 1 {
                page.heading(&name(model));
            }
            let ranked = ranked(&importance, model);
            let matters = |column: &&str| {
                importance
                    .having(&[("model", model), ("feature", column)])
                    .iter()
                    .any(|it| it.number("mean").abs() > NOISE)
            };
            let columns: Vec<&str> =
                ranked.iter().map(|it| it.text("feature")).filter(matters).take(sources.settings.columns).collect();
            let caption = format!(
                "The columns that {} relies on most ({} of {}): mean ± SD across folds. This describes the model, not \
                 what causes the outcome.",
                name(model),
                columns.len(),
                ranked.len()
            );
            page.figure(&format!("importance-{model}"), &caption, bars(&importance, model, &columns, &metric))?;
            if let Some(rows) = &rows {
                rows.write(sources, model, &columns, page)?;
            }
        }

        let agreement = sources.read(stage, "agreement", "model method other spearman spearman_kept")?;
        super::grids::write_agreement(&agreement, &models, page)?;
        let all = importance.iter().map(|row| {
            let [mean, sd] = ["mean", "sd"].map(|column| Entry::number(row.number(column), words::measure));
            [row.text("model").into(), heading(row.text("method")).into(), row.text("feature").into(), mean, sd]
        });
        let sheet = Sheet::new(["Model", "Method", "Column", "Mean", "SD"], all);
        page.appendix("importance", "Every column's importance by every method, across folds.", sheet)?;
    }
    Ok(())
}

fn bars(importance: &Records, model: &str, columns: &[&str], metric: &str) -> Figure {
    let panel = |(method, unit): (&str, &str)| {
        let rows = importance.having(&[("model", model), ("method", method)]);
        let mut panel = Panel::new(&heading(method), Axis::fitted(unit), Axis::names("", columns.iter().copied()));
        for (place, column) in columns.iter().enumerate() {
            let row = rows.iter().find(|row| row.text("feature") == *column)?;
            let (mean, sd) = (row.number("mean"), row.number("sd"));
            // Only permutation importance can be negative, and a gate is never more than open.
            let low = if method == "permutation" { mean - sd } else { mean - sd.min(mean) };
            let high = if method == "gates" { mean + sd.min(1.0 - mean) } else { mean + sd };
            panel.bar(place, 0.0, mean, ink::blend(ink::PAPER, ink::BLUE, 0.75));
            if sd > 0.0 {
                panel.line([(low, place as f64), (high, place as f64)], ink::TEXT, 1.0);
            }
        }
        Some(panel)
    };
    let worsening = format!("Worsening of {metric}");
    let methods = [
        ("shap", "Mean |SHAP value|"),
        ("lime", "Mean |effect|"),
        ("permutation", &worsening),
        ("gates", "Activation"),
    ];
    let panels: Vec<Panel> = methods.into_iter().filter_map(panel).collect();
    let width = if panels.len() == 1 { 0.7 * FULL_WIDTH } else { FULL_WIDTH };
    Figure::grid(panels, 4, width).with_height(columns.len() as f64 * ROW + 4.0)
}
