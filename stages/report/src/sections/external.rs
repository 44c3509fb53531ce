//! The models that were fitted on all rows, scored on external cohorts.

use anyhow::Result;

use super::scores::headline_metrics;
use crate::page::Page;
use crate::records::{Record, Records, estimate_of, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::{Board, Sources};
use crate::words::{self, counted, heading, name, term};

fn read(sources: &Sources, board: &Board) -> Result<Records> {
    sources.read(board.stage, "external", "model cohort metric value low high rows patients")
}

pub fn write(sources: &Sources, board: &Board, page: &mut Page) -> Result<()> {
    let (scores, metrics) = (read(sources, board)?, headline_metrics(sources, board));
    for cohort in scores.distinct("cohort") {
        let row = |model: &String| {
            let score = |metric: &str| scores.first(&[("cohort", cohort), ("model", model), ("metric", metric)]);
            let estimates = metrics.iter().map(|it| estimate_of(score(it.name()), "value"));
            Vec::from_iter(std::iter::once(model.into()).chain(estimates.map(Entry::estimate)))
        };
        let headings = std::iter::once("model").chain(metrics.iter().map(|it| it.name())).map(heading);
        let caption = format!(
            "External validation on {}: each model fitted on all the study's rows, with 95% bootstrap intervals. The \
             order is that of the cross-validation.",
            scores.first(&[("cohort", cohort)]).map(described).unwrap_or_default()
        );
        page.table(&format!("external-{cohort}"), &caption, Sheet::new(headings, board.ranking.iter().map(row)))?;
    }
    let row = |score: Record| {
        let names = [score.text("cohort").into(), score.text("model").into(), heading(score.text("metric")).into()];
        names.into_iter().chain([Entry::estimate(score.estimate("value"))])
    };
    let headings = ["cohort", "model", "metric", "value"].map(heading);
    let sheet = Sheet::new(headings, board.in_order(&scores).into_iter().map(row));
    page.appendix("external-metrics", "Every metric of every model on the external cohorts.", sheet)
}

/// How the model that led the cross-validation fares elsewhere.
pub fn answer(sources: &Sources, page: &mut Page) -> Result<()> {
    for (board, leader) in sources.boards.iter().filter_map(|board| Some((board, board.ranking.first()?))) {
        for score in read(sources, board)?.having(&[("model", leader), ("metric", board.metric.name())]) {
            let [value, low, high] = score.estimate("value");
            let (value, interval) = (words::score(value), words::interval(low, high));
            let (cohort, metric) = (described(score), term(board.metric.name()));
            page.answer(&format!(
                "On the external cohort {cohort}, the {metric} of {} is {value}{interval}.",
                name(leader)
            ));
        }
    }
    Ok(())
}

/// Sentences for the methods section.
pub fn methods(sources: &Sources) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    for board in &sources.boards {
        let scores = read(sources, board)?;
        let cohorts = grouped(scores.iter(), |score| score.text("cohort"));
        if !cohorts.is_empty() {
            sentences.push(format!(
                "For external validation, each model was fitted on all records, less a validation share if it needs one, \
                 and scored on {}, with 95% percentile intervals from {} bootstrap resamples of patients. [Describe \
                 the external data's source, setting and dates.]",
                words::list(cohorts.iter().map(|(_, scores)| described(scores[0]))),
                board.stage.settings["resamples"]
            ));
        }
    }
    Ok(sentences)
}

fn described(score: Record) -> String {
    let [rows, patients] = ["rows", "patients"].map(|column| score.number(column) as usize);
    let patients = if patients < rows { format!(" of {}", counted(patients, "patient")) } else { String::new() };
    format!("{} ({}{patients})", name(score.text("cohort")), counted(rows, "row"))
}
