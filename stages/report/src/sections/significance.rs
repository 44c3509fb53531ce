//! The significance tests, and the critical-difference diagram.

use std::collections::HashMap;

use anyhow::Result;
use foldwise_api::StageInfo;

use super::answer::with_terms;
use crate::page::Page;
use crate::plot::lettering::{self, NORMAL, SMALL};
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, Panel, ROW, Symbol, ink};
use crate::records::{Record, Records, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::{Board, Sources, listed};
use crate::words::{self, heading, name, term};

const COLUMNS: &str = "test metric class model reference estimate low high statistic p p_holm effect note";

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let stages: Vec<_> = sources.boards.iter().flat_map(|it| it.tests.iter().map(move |stage| (it, *stage))).collect();
    for &(board, stage) in &stages {
        if stages.len() > 1 {
            page.heading(&format!("Stage {}", name(&stage.name)));
        }
        write_stage(sources, board, stage, page)?;
    }
    Ok(())
}

fn write_stage(sources: &Sources, board: &Board, stage: &StageInfo, page: &mut Page) -> Result<()> {
    page.list(sources.read(stage, "verdict", "text")?.iter().map(|verdict| with_terms(verdict.text("text"))));
    let tests = sources.read(stage, "tests", COLUMNS)?;
    let metrics = listed(stage, "metrics");
    let metric =
        if metrics.contains(&board.metric.name()) { board.metric.name() } else { metrics.first().unwrap_or(&"") };
    let alpha = stage.settings["alpha"].as_f64().unwrap_or(f64::NAN);

    let comparisons = sources.read(stage, "comparisons", COLUMNS)?;
    if let Some((anchor, figure)) = differences(board, &comparisons, metric, alpha) {
        let caption = format!(
            "Each model's {} minus that of {}, with the corrected t-test's 95% interval. Intervals are not widened for \
             the number of comparisons; the p-values on the right are, by Holm's method.",
            term(metric),
            name(anchor)
        );
        page.figure("differences", &caption, figure)?;
    }
    let ranks = sources.read(stage, "ranks", "metric model rank critical_difference")?;
    if let Some(figure) = critical_differences(board, ranks.having(&[("metric", metric)])) {
        let caption = format!(
            "Mean ranks by {} over folds. A bar joins models whose ranks differ by less than Nemenyi's critical \
             difference (CD). Folds are not independent data sets, so this describes and does not test.",
            term(metric)
        );
        page.figure("critical-difference", &caption, figure)?;
    }

    for (test, findings) in grouped(tests.iter(), |finding| finding.text("test")) {
        let caption = format!("{}. {}", heading(test), caveat(test));
        let sheet = sheet(&findings, alpha);
        if test == "corrected-t" { page.table(test, &caption, sheet)? } else { page.appendix(test, &caption, sheet)? }
    }
    Ok(())
}

fn caveat(test: &str) -> &'static str {
    match test {
        "corrected-t" => "It allows for shared training rows. The estimate is the model's score minus the reference's.",
        "paired-t" | "wilcoxon" => "It treats folds as independent, so it finds differences too easily.",
        "delong" | "mcnemar" => "It compares predictions row by row, and misses the variation between trainings.",
        "friedman" | "nemenyi" => "It treats folds as independent data sets, so read it as a description.",
        "hosmer-lemeshow" => "A small p-value is evidence of poor calibration; a large one is not proof of good.",
        _ => "",
    }
}

fn sheet(findings: &[Record], alpha: f64) -> Sheet {
    let row = |finding: &Record| {
        let number = |column, format| Entry::number(finding.number(column), format);
        [
            heading(finding.text("metric")).into(),
            finding.text("class").into(),
            finding.text("model").into(),
            finding.text("reference").into(),
            Entry::estimate(finding.estimate("estimate")),
            number("statistic", words::measure),
            number("p", words::p_value),
            number("p_holm", words::p_value).bold_if(finding.number("p_holm") < alpha),
            number("effect", |effect| words::decimals(effect, 2)),
            finding.text("note").into(),
        ]
    };
    let headings =
        ["Metric", "Class", "Model", "Reference", "Estimate", "Statistic", "p", "p (Holm)", "Effect", "Note"];
    Sheet::new(headings, findings.iter().map(row)).without_empty_columns()
}

/// Every model against the best one that was compared with them all: the reference if there is one, or else the leader.
fn differences<'a>(board: &'a Board, tests: &Records, metric: &str, alpha: f64) -> Option<(&'a str, Figure)> {
    let mut findings = HashMap::new();
    for finding in tests.having(&[("metric", metric)]) {
        let ([estimate, low, high], p) = (finding.estimate("estimate"), finding.number("p_holm"));
        let (model, reference) = (finding.text("model"), finding.text("reference"));
        findings.insert((model, reference), ([estimate, low, high], p));
        findings.insert((reference, model), ([-estimate, -high, -low], p));
    }
    let against = |anchor: &str| -> Vec<(&String, [f64; 3], f64)> {
        let compare = |model: &'a String| findings.get(&(model.as_str(), anchor)).map(|it| (model, it.0, it.1));
        board.ranking.iter().filter_map(compare).collect()
    };
    let (anchor, rows) = board.ranking.iter().rev().map(|it| (it, against(it))).max_by_key(|(_, rows)| rows.len())?;
    let (low, high) = crate::plot::extent(rows.iter().flat_map(|row| row.1).chain([0.0]));
    let span = (high - low).max(1e-3);
    let (start, end) = (low - 0.04 * span, high + 0.18 * span);
    let x = Axis::between(&format!("Difference in {} from {anchor}", term(metric)), start, end);
    let mut panel = Panel::new("", x, Axis::names("", rows.iter().map(|row| row.0)));
    panel.rule(0.0);
    for (row, &(_, difference, p)) in rows.iter().enumerate() {
        panel.estimate(row, difference, if p < alpha { ink::RED } else { ink::MUTED });
        let text = if p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {}", words::p_value(p)) };
        panel.label((end, row as f64), text, Align::End, SMALL, ink::TEXT);
    }
    let figure = Figure::single(panel, FULL_WIDTH)
        .with_height(rows.len() as f64 * ROW + 16.0)
        .with_keys([("More than noise", ink::RED), ("Could be noise", ink::MUTED)], Symbol::Dot);
    (!rows.is_empty()).then_some((anchor, figure))
}

/// Demšar's diagram, drawn in pixels from the top left.
fn critical_differences(board: &Board, mut ranks: Vec<Record>) -> Option<Figure> {
    const AXIS: f64 = 48.0;
    const BAR_STEP: f64 = 7.0;
    ranks.sort_by(|a, b| a.number("rank").total_cmp(&b.number("rank")));
    let critical = ranks.first()?.number("critical_difference");
    let (models, rank) = (ranks.len(), |place: usize| ranks[place].number("rank"));
    if models < 3 || !critical.is_finite() {
        return None;
    }
    // Each run of models within the critical difference of its first, unless an earlier run contains it.
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for first in 0..models {
        let last = (first..models).rfind(|&last| rank(last) - rank(first) < critical).unwrap_or(first);
        if last > first && runs.last().is_none_or(|run| run.1 < last) {
            runs.push((first, last));
        }
    }

    let (width, on_the_left) = (FULL_WIDTH - 28.0, models.div_ceil(2));
    let first_label = AXIS + 24.0 + runs.len() as f64 * BAR_STEP;
    let height = first_label + on_the_left as f64 * ROW - 6.0;
    let room = lettering::widest(ranks.iter().map(|it| it.text("model")), NORMAL).clamp(120.0, 240.0);
    let margin = room + 48.0;
    let across = |rank: f64| margin + (rank - 1.0) / (models - 1) as f64 * (width - 2.0 * margin);
    let mut panel = Panel::new("", Axis::hidden(0.0, width), Axis::hidden(height, 0.0));

    panel.line([(margin, AXIS), (width - margin, AXIS)], ink::TEXT, 1.0);
    for tick in (1..=models).step_by(models.div_ceil(20)) {
        let x = across(tick as f64);
        panel.line([(x, AXIS - 5.0), (x, AXIS)], ink::TEXT, 1.0);
        panel.label((x, AXIS - 14.0), tick.to_string(), Align::Middle, SMALL, ink::TEXT);
    }
    let end = across(1.0 + critical).min(width);
    panel.line([(margin, 8.0), (margin, 14.0), (margin, 11.0), (end, 11.0), (end, 8.0), (end, 14.0)], ink::TEXT, 1.0);
    panel.label((margin - 4.0, 11.0), format!("CD = {critical:.2}"), Align::End, SMALL, ink::TEXT);
    for (place, model) in ranks.iter().map(|it| it.text("model")).enumerate() {
        let (row, edge, outward, align) = match place < on_the_left {
            true => (place, margin - 44.0, 1.0, Align::End),
            false => (models - 1 - place, width - margin + 44.0, -1.0, Align::Start),
        };
        let (x, y) = (across(rank(place)), first_label + row as f64 * ROW);
        panel.line([(x, AXIS), (x, y), (edge, y)], board.colour(model), 1.2);
        panel.label(
            (edge + outward * 18.0, y - 7.0),
            format!("{:.2}", rank(place)),
            Align::Middle,
            SMALL - 1.0,
            ink::MUTED,
        );
        panel.label((edge, y), lettering::shortened(model, NORMAL, room), align, NORMAL, ink::TEXT);
    }
    for (place, &(first, last)) in runs.iter().enumerate() {
        let y = AXIS + 10.0 + place as f64 * BAR_STEP;
        panel.line([(across(rank(first)) - 3.0, y), (across(rank(last)) + 3.0, y)], ink::TEXT, 3.2);
    }
    Some(Figure::single(panel, FULL_WIDTH).with_height(height))
}
