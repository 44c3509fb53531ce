//! The top of the page: which model leads, by how much, and whether that is more than noise.

use anyhow::Result;
use foldwise_analysis::metrics::Metric;
use foldwise_api::TestedModel;

use super::explanations;
use crate::page::Page;
use crate::records::grouped;
use crate::sources::{Board, Sources};
use crate::words::{self, counted, name, term};

/// The line under the title.
pub fn summary(sources: &Sources) -> String {
    let describe = |model: &TestedModel| {
        let (data, repeats) = (&model.data, grouped(&model.folds, |fold| fold.repeat).len());
        let folds = counted(model.folds.len() / repeats.max(1), "fold");
        let positive = data.classes.positive.map(|class| format!(" (positive: {})", name(&data.classes.names[class])));
        format!(
            "{}, {} and {}{}; {folds}{}",
            counted(data.rows.len(), "row"),
            counted(data.rows.frame.features.len(), "column"),
            counted(data.classes.names.len(), "class"),
            positive.unwrap_or_default(),
            if repeats > 1 { format!(", repeated {repeats} times") } else { String::new() }
        )
    };
    let designs = grouped(sources.models.iter().map(describe), String::clone);
    let designs = designs.iter().map(|(design, models)| format!("{} on {design}.", counted(models.len(), "model")));
    designs.collect::<Vec<_>>().join(" ")
}

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let is_tested = |board: &Board| !board.tests.is_empty();
    let says_more = |board: &&Board| {
        let is_tested_elsewhere = sources.boards.iter().any(|it| is_tested(it) && it.ranking == board.ranking);
        is_tested(board) || !(board.is_repeat || is_tested_elsewhere)
    };
    let boards: Vec<&Board> = sources.boards.iter().filter(says_more).collect();
    for board in &boards {
        let mut verdicts = Vec::new();
        for test in &board.tests {
            let table = sources.read(test, "verdict", "metric text")?;
            verdicts.extend(table.first(&[("metric", board.metric.name())]).map(|it| with_terms(it.text("text"))));
        }
        if verdicts.is_empty() {
            verdicts.push(untested(board));
        }
        verdicts.iter().for_each(|verdict| page.answer(verdict));
        if let Some(warning) = no_better_than_guessing(sources, board)? {
            page.warning(&warning);
        }
    }
    super::external::answer(sources, page)?;
    for load in sources.of_kind("load").into_iter().filter(|load| sources.model_below(load).is_some()) {
        sources
            .read(load, "checks", "text")?
            .iter()
            .for_each(|check| page.warning(&words::sentence(check.text("text"))));
    }
    if boards.is_empty() {
        page.answer("No model is scored here: name an `evaluate` stage in the report's `from` to see which one leads.");
    }
    if let Some(sentence) = explanations::headline(sources)? {
        page.answer(&sentence);
    }
    if let Some((board, leader)) = boards.first().and_then(|board| Some((board, board.ranking.first()?))) {
        page.facts_are(&format!("Mean test scores of {}, with 95% intervals", name(leader)));
        for metric in board.metrics(&[Metric::Accuracy, Metric::Auroc, Metric::Brier, Metric::MacroF1], 4) {
            let [mean, low, high] = board.score(leader, metric);
            page.fact(words::score(mean), words::heading(metric.name()) + &words::interval(low, high));
        }
    }
    Ok(())
}

/// A verdict with its metric and its minus signs written as the rest of the page writes them.
pub fn with_terms(verdict: &str) -> String {
    let rename = |text: String, metric: &Metric| {
        text.replace(&format!("mean {metric}"), &format!("mean {}", term(metric.name())))
    };
    let restyle = |(place, run): (usize, &str)| {
        if place % 2 == 1 { run.to_owned() } else { Metric::ALL.iter().fold(run.replace(" -0.", " −0."), rename) }
    };
    verdict.split('`').enumerate().map(restyle).collect::<Vec<_>>().join("`")
}

fn untested(board: &Board) -> String {
    let metric = term(board.metric.name());
    let mean = |model: &String| board.score(model, board.metric)[0];
    match &board.ranking.iter().filter(|model| !mean(model).is_nan()).collect::<Vec<_>>()[..] {
        [] => format!("No fold has a defined {metric}."),
        [only] => format!("{} has a mean {metric} of {}.", name(only), words::score(mean(only))),
        [leader, rival, ..] => format!(
            "{} has the best mean {metric}, {}. Its lead over {} is {}. Whether that is more than noise was not tested: \
             that takes a `significance-test` stage that compares `{}`.",
            name(leader),
            words::score(mean(leader)),
            name(rival),
            words::score((mean(leader) - mean(rival)).abs()),
            board.metric
        ),
    }
}

/// A lead means little if even the leader's interval reaches the score of always giving the commonest class.
fn no_better_than_guessing(sources: &Sources, board: &Board) -> Result<Option<String>> {
    let baseline = sources.read(board.stage, "baseline", "metric mean")?;
    // Always giving the classes' shares is perfectly calibrated, and wins or loses the one-sided metrics by fiat.
    let is_fair = !matches!(board.metric, Metric::Ece | Metric::Specificity | Metric::Sensitivity | Metric::Npv);
    let (Some(guess), Some(leader)) = (baseline.first(&[("metric", board.metric.name())]), board.ranking.first())
    else {
        return Ok(None);
    };
    let worst = board.score(leader, board.metric).into_iter().filter(|it| it.is_finite());
    let worst = worst.map(|score| board.metric.merit(score)).fold(f64::INFINITY, f64::min);
    Ok((is_fair && worst <= board.metric.merit(guess.number("mean"))).then(|| {
        format!(
            "Always answering with the majority class scores {}, and the interval of {} does not clear that.",
            words::score(guess.number("mean")),
            name(leader)
        )
    }))
}
