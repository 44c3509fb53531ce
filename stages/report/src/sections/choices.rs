//! What the folds chose for themselves: settings, columns, weights and operating points.

use std::cmp::Reverse;

use anyhow::Result;
use foldwise_api::StageInfo;

use crate::page::Page;
use crate::records::{Record, grouped};
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words::{self, name, term};

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    for stage in sources.of_kind("ensemble") {
        let weights = sources.read(stage, "weights", "model weight")?;
        let members = grouped(weights.iter(), |it| it.text("model"));
        let rows = members.iter().map(|(model, folds)| spread(model, folds, "weight"));
        let caption = format!("The weights in {}, over the folds.", name(&stage.name));
        page.table(
            &format!("weights-{}", stage.name),
            &caption,
            Sheet::new(["Model", "Mean", "Lowest", "Highest"], rows),
        )?;
    }
    for stage in sources.of_kind("threshold") {
        let thresholds = sources.read(stage, "threshold", "class threshold")?;
        let classes = grouped(thresholds.iter(), |it| it.text("class"));
        let rows = classes.iter().map(|(class, folds)| spread(class, folds, "threshold"));
        let caption =
            format!("The probability from which {} answers with the class, over the folds.", name(&stage.name));
        let sheet = Sheet::new(["Class", "Mean", "Lowest", "Highest"], rows);
        page.table(&format!("threshold-{}", stage.name), &caption, sheet)?;
    }
    for stage in sources.of_kind("tune") {
        let trials = sources.read(stage, "trials", "settings chosen")?;
        let chosen = trials.iter().filter(|it| it.number("chosen") == 1.0).map(|it| match it.text("settings") {
            "{}" => "none",
            changes => changes,
        });
        let caption = format!("The changes of settings that {} chose.", name(&stage.name));
        page.appendix(&format!("tuning-{}", stage.name), &caption, tally("Changes", chosen))?;
    }
    for stage in sources.of_kind("cfa-sa") {
        let kept = sources.read(stage, "kept", "feature")?;
        let caption = format!("The columns that {} kept.", name(&stage.name));
        page.appendix(
            &format!("kept-{}", stage.name),
            &caption,
            tally("Column", kept.iter().map(|it| it.text("feature"))),
        )?;
    }
    Ok(())
}

fn spread(label: &str, folds: &[Record], column: &str) -> [Entry; 4] {
    let values = || folds.iter().map(|fold| fold.number(column));
    let (lowest, highest) = crate::plot::extent(values());
    let [mean, lowest, highest] =
        [values().sum::<f64>() / folds.len() as f64, lowest, highest].map(|value| Entry::number(value, words::score));
    [label.into(), mean, lowest, highest]
}

fn tally<'a>(heading: &'a str, choices: impl Iterator<Item = &'a str>) -> Sheet {
    let mut counted = grouped(choices, |choice| *choice);
    counted.sort_by_key(|(_, folds)| Reverse(folds.len()));
    Sheet::new([heading, "Folds"], counted.iter().map(|(choice, folds)| [(*choice).into(), Entry::count(folds.len())]))
}

/// A sentence for a paper's methods, if the stage makes a choice.
pub fn method(stage: &StageInfo) -> Option<String> {
    let (settings, own) = (&stage.settings, name(&stage.name));
    let metric = term(settings["metric"].as_str().unwrap_or_default());
    let inner = format!("{} inner folds of the training records", settings["folds"]);
    let held_out = match settings["held_out"].as_str() {
        Some("validation") => "the validation records".to_owned(),
        Some("inner") => inner.clone(),
        _ => format!("the validation records or, where those were too few, on {inner}"),
    };
    Some(match stage.kind {
        "tune" => format!(
            "The settings of {own} were chosen among up to {} trials by {metric} on {inner}.",
            settings["trials"]
        ),
        "cfa-sa" => format!(
            "The predictors of {own} were chosen by cuttlefish search and simulated annealing among up to {} subsets, by \
             {metric} on {inner}.",
            settings["evaluations"]
        ),
        "ensemble" => format!("The weights in {own} were chosen by forward selection for {metric} on {held_out}."),
        "temperature-scale" => format!("The calibration of {own} was fitted on {held_out}."),
        "threshold" => {
            let required = ["sensitivity", "specificity"].into_iter().find_map(|it| Some((it, settings[it].as_f64()?)));
            let aim = match required {
                Some((rate, value)) => format!("a {rate} of {value}"),
                None if settings["maximise"] == "f1" => "the highest F1".to_owned(),
                None => "the highest Youden index".to_owned(),
            };
            format!("The operating point of {own} was chosen for {aim} on {held_out}.")
        }
        _ => return None,
    })
}
