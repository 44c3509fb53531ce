//! The leaderboard, and the scores of classes and subgroups.

use anyhow::Result;
use foldwise_analysis::metrics::Metric::{self, *};
use foldwise_analysis::paired::NOISE;

use crate::page::Page;
use crate::plot::{Axis, FULL_WIDTH, Figure, Panel, ROW, ink};
use crate::records::{Record, Records, estimate_of, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::{Board, Sources};
use crate::words::{self, heading, name, term};

pub fn write(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let baseline = sources.read(board.stage, "baseline", "model metric mean sd low high folds")?;
    let caption = format!(
        "The models by {}: means over the test folds, with 95% intervals that allow for shared training rows. The best \
         of each column is bold.",
        term(board.metric.name())
    );
    page.table("leaderboard", &caption, leaderboard(board, &baseline, &headline_metrics(sources, board)))?;

    let folds = sources.read(board.stage, "folds", "model metric value")?;
    let panels = board.metrics(&[Auroc, Brier, MacroF1], 3).into_iter().map(|it| by_fold(board, &folds, it)).collect();
    let figure = Figure::grid(panels, 3, FULL_WIDTH).with_height(rows_height(board.ranking.len()));
    page.figure("scores", "Each model's mean score and 95% interval. The small dots are single folds.", figure)?;

    let every = board.in_order(&board.summary).into_iter().chain(baseline.iter());
    page.appendix("all-metrics", "Every metric of every model.", long_form(&["model", "metric"], every))?;
    let classes = sources.read(board.stage, "classes", "model class metric mean sd low high folds")?;
    let caption = "Each class against the rest: means over the test folds, with 95% intervals.";
    page.appendix("classes", caption, wide_form(&["model", "class"], board.in_order(&classes)))?;
    page.list(board.stage.notes.iter().map(|note| words::sentence(note)));
    Ok(())
}

pub fn headline_metrics(sources: &Sources, board: &Board) -> Vec<Metric> {
    let is_binary =
        board.ranking.first().and_then(|it| sources.model(it)).is_some_and(|it| it.data.classes.positive.is_some());
    let shown: &[Metric] = match is_binary {
        true => &[Accuracy, Auroc, Auprc, Sensitivity, Specificity, Brier, MacroF1],
        false => &[Accuracy, Auroc, Auprc, Mcc, Brier, Ece, MacroF1],
    };
    board.metrics(shown, 7)
}

fn rows_height(rows: usize) -> f64 {
    rows as f64 * if rows < 8 { 1.4 * ROW } else { ROW } + 6.0
}

fn leaderboard(board: &Board, baseline: &Records, metrics: &[Metric]) -> Sheet {
    let is_best = |metric: Metric, score: f64| {
        let mut scores = board.ranking.iter().map(|model| metric.merit(board.score(model, metric)[0]));
        board.ranking.len() > 1 && score.is_finite() && scores.all(|other| other <= metric.merit(score) + NOISE)
    };
    let models = board.ranking.iter().map(|model| (model.as_str(), &board.summary, true));
    let guesses = baseline.distinct("model").into_iter().map(|model| (model, baseline, false));
    let rows = models.chain(guesses).map(|(model, records, competes)| {
        let entry = move |&metric: &Metric| {
            let score = estimate_of(records.first(&[("model", model), ("metric", metric.name())]), "mean");
            Entry::estimate(score).bold_if(competes && is_best(metric, score[0]))
        };
        std::iter::once(model.into()).chain(metrics.iter().map(entry))
    });
    Sheet::new(std::iter::once("model").chain(metrics.iter().map(|it| it.name())).map(heading), rows)
}

fn by_fold(board: &Board, folds: &Records, metric: Metric) -> Panel {
    let direction = if metric.higher_is_better() { "" } else { " (lower is better)" };
    let mut panel =
        Panel::new("", Axis::fitted(&(heading(metric.name()) + direction)), Axis::names("", &board.ranking));
    for (row, model) in board.ranking.iter().enumerate() {
        let colour = board.colour(model);
        for (place, fold) in folds.having(&[("model", model), ("metric", metric.name())]).iter().enumerate() {
            let offset = [-0.2, 0.2, -0.1, 0.1][place % 4];
            panel.dot((fold.number("value"), row as f64 + offset), 1.8, ink::translucent(colour, 0.35));
        }
        panel.estimate(row, board.score(model, metric), colour);
    }
    panel
}

/// A row per score.
fn long_form<'a>(keys: &[&str], scores: impl Iterator<Item = Record<'a>>) -> Sheet {
    let row = |score: Record| {
        let key = |&key: &&str| if key == "metric" { heading(score.text(key)).into() } else { score.text(key).into() };
        let numbers = ["mean", "sd", "low", "high"].map(|column| Entry::number(score.number(column), words::score));
        let folds = Entry::number(score.number("folds"), words::count);
        keys.iter().map(key).chain(numbers).chain([folds]).collect::<Vec<Entry>>()
    };
    Sheet::new(keys.iter().chain(&["mean", "SD", "low", "high", "folds"]).map(|it| heading(it)), scores.map(row))
}

/// A row per combination of `keys`, and a column per metric.
fn wide_form(keys: &[&str], scores: Vec<Record>) -> Sheet {
    let metrics: Vec<&str> = grouped(&scores, |score| score.text("metric")).into_iter().map(|it| it.0).collect();
    let groups = grouped(&scores, |score| keys.iter().map(|key| score.text(key)).collect::<Vec<_>>());
    let rows = groups.into_iter().map(|(keys, scores)| {
        let of = |metric: &&str| scores.iter().find(|score| score.text("metric") == *metric).map(|it| **it);
        let estimates = metrics.iter().map(|it| Entry::estimate(estimate_of(of(it), "mean")));
        keys.into_iter().map(Entry::from).chain(estimates).collect::<Vec<_>>()
    });
    Sheet::new(keys.iter().chain(&metrics).map(|it| heading(it)), rows)
}

pub fn write_subgroups(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let subgroups = sources.read(board.stage, "subgroups", "model column level rows metric mean sd low high folds")?;
    let Some(leader) = board.ranking.first() else { return Ok(()) };
    let panel = |metric: Metric| {
        let scores = subgroups.having(&[("model", leader), ("metric", metric.name())]);
        let label = |score: &Record| {
            let level = if score.text("level").is_empty() { "missing" } else { score.text("level") };
            format!("{}: {level} (n = {})", score.text("column"), words::count(score.number("rows")))
        };
        let mut panel =
            Panel::new("", Axis::fitted(&heading(metric.name())), Axis::names("", scores.iter().map(label)));
        if !scores.is_empty() {
            panel.rule(board.score(leader, metric)[0]);
        }
        for (row, score) in scores.iter().enumerate() {
            panel.estimate(row, score.estimate("mean"), board.colour(leader));
        }
        (panel, scores.len())
    };
    let (panels, rows): (Vec<_>, Vec<_>) = board.metrics(&[Auroc, Brier, MacroF1], 3).into_iter().map(panel).unzip();
    let caption = format!("{} in each subgroup, with 95% intervals. The line is its score on all rows.", name(leader));
    page.figure("subgroups", &caption, Figure::grid(panels, 3, FULL_WIDTH).with_height(rows_height(rows[0])))?;
    let sheet = long_form(&["model", "column", "level", "metric"], board.in_order(&subgroups).into_iter());
    page.appendix("subgroups", "Every model in each subgroup. A blank level is the rows with no value.", sheet)
}
