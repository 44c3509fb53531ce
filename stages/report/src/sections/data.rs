//! Where the rows went: from the file, through the folds, to resampling.

use anyhow::Result;
use foldwise_analysis::statistics::Groups;
use foldwise_api::{Dataset, StageInfo};

use super::distributions;
use crate::page::Page;
use crate::plot::lettering::SMALL;
use crate::plot::{Align, Axis, Figure, HALF_WIDTH, Panel, Symbol, bars_height, ink, labelled_bars};
use crate::records::grouped;
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words::{self, name};

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let loads = sources.of_kind("load");
    for load in &loads {
        let Some(data) = sources.model_below(load).map(|model| &*model.data) else { continue };
        if loads.len() > 1 {
            page.heading(&format!("Stage {}", name(&load.name)));
        }
        let below = |kind| {
            let mut stages = sources.of_kind(kind);
            stages.retain(|stage| sources.chain(&stage.name)[0].name == load.name);
            stages
        };
        let (splits, resamplers) = (below("split"), below("smote"));
        let notes = std::iter::once(load).chain(&splits).flat_map(|stage| &stage.notes);
        page.list(grouped(notes, |note| *note).iter().map(|(note, _)| words::sentence(note)));
        let caption = "The flow of rows. Below a split, counts are means over its folds.";
        page.table("rows", caption, flow(sources, load, data, &splits, &resamplers)?)?;

        page.figure("classes", "Rows of each class.", classes(data))?;
        for stage in resamplers.iter().take(sources.settings.models) {
            let caption = format!("Training rows before and after {}, as means over folds.", name(&stage.name));
            page.figure(&format!("resampling-{}", stage.name), &caption, resampling(sources, stage)?)?;
        }
        distributions::write(sources, data, page)?;
    }
    Ok(())
}

fn flow(
    sources: &Sources,
    load: &StageInfo,
    data: &Dataset,
    splits: &[&StageInfo],
    resamplers: &[&StageInfo],
) -> Result<Sheet> {
    let mut rows = Vec::new();
    let mut add = |stage: &StageInfo, step: &str, count: f64| {
        rows.push([Entry::from(&stage.name), step.into(), Entry::number(count, words::count)]);
    };
    let steps = sources.read(load, "flow", "step rows")?;
    let steps: Vec<_> = steps.iter().collect();
    if let [read, left_out @ .., _] = &steps[..] {
        add(load, "Read", read.number("rows"));
        for step in left_out.iter().filter(|step| step.number("rows") > 0.0) {
            add(load, &format!("Left out: {}", step.text("step")), step.number("rows"));
        }
    }
    add(load, "In the study", data.rows.len() as f64);
    for split in splits {
        let (Some(model), Some(assignment)) =
            (sources.model_below(split), sources.study.table(&split.name, "assignment")?)
        else {
            continue;
        };
        let together = model.groups.len() - Groups::new(&model.groups).count();
        if together > 0 {
            add(split, "Kept with an earlier row, as its copy or in its group", together as f64);
        }
        let roles = assignment.text("role")?;
        for (role, step) in [("train", "Training"), ("validation", "Validation"), ("test", "Test")] {
            let Some(code) = roles.distinct().iter().position(|it| it == role) else { continue };
            let count = roles.codes().iter().filter(|&&it| it as usize == code).count();
            add(split, step, count as f64 / model.folds.len() as f64);
        }
    }
    for stage in resamplers {
        let counts = sources.read(stage, "counts", "repeat fold synthetic removed after")?;
        let folds = grouped(counts.iter(), |count| count.fold()).len() as f64;
        for (column, step) in [
            ("synthetic", "Synthetic rows added"),
            ("removed", "Removed as Tomek links"),
            ("after", "Training, resampled"),
        ] {
            let total: f64 = counts.iter().map(|count| count.number(column)).sum();
            if total > 0.0 {
                add(stage, step, total / folds);
            }
        }
    }
    Ok(Sheet::new(["Stage", "Step", "Rows"], rows))
}

fn classes(data: &Dataset) -> Figure {
    let counts = data.rows.class_counts(data.classes.names.len());
    let is_coloured = counts.len() <= distributions::MOST_CLASSES;
    let bars = data.classes.names.iter().zip(counts).enumerate().map(|(place, (class, count))| {
        let label =
            format!("{} ({})", words::count(count as f64), words::percent(count as f64 / data.rows.len() as f64));
        (class.as_str(), count as f64, label, ink::series(if is_coloured { place } else { 0 }))
    });
    labelled_bars("Rows", &bars.collect::<Vec<_>>())
}

fn resampling(sources: &Sources, stage: &StageInfo) -> Result<Figure> {
    let counts = sources.read(stage, "counts", "class before after")?;
    let classes = grouped(counts.iter(), |count| count.text("class"));
    let means: Vec<[f64; 2]> = classes
        .iter()
        .map(|(_, folds)| {
            ["before", "after"].map(|it| folds.iter().map(|fold| fold.number(it)).sum::<f64>() / folds.len() as f64)
        })
        .collect();
    let longest = means.iter().flatten().copied().fold(0.0, f64::max);
    let names = Axis::names("", classes.iter().map(|class| class.0));
    let mut panel = Panel::new("", Axis::between("Rows", 0.0, 1.4 * longest), names);
    for (row, &[before, after]) in means.iter().enumerate() {
        let y = row as f64;
        panel.rectangle((0.0, y - 0.34), (before, y), ink::FAINT);
        panel.rectangle((0.0, y), (after, y + 0.34), ink::BLUE);
        let label = format!("{} to {}", words::count(before.round()), words::count(after.round()));
        panel.label((before.max(after), y), label, Align::Start, SMALL, ink::TEXT);
    }
    let figure = Figure::single(panel, HALF_WIDTH).with_height(bars_height(means.len()));
    Ok(figure.with_keys([("Before", ink::FAINT), ("After", ink::BLUE)], Symbol::Square))
}
