//! Writes `results/<name>/`: the scores, and the files that stages such as `report` made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldwise_analysis::metrics::Metric;
use foldwise_analysis::paired::Spread;
use foldwise_api::Stage;
use serde::Serialize;

use crate::lock::Block;
use crate::spec::NodeId;
use crate::{Project, Results};

const REPORT: &str = "report.html";
/// The folder for a run with `--set` and no `--name`.
const UNNAMED_RUN: &str = "latest";

#[derive(Serialize)]
struct Score {
    mean: f64,
    sd: f64,
    /// In how many the metric is defined.
    folds: usize,
}

/// Returns the report if there is one, and otherwise the folder. A run with `--set` has one of its own.
pub fn write(results: &Results, project: &Project, run_name: Option<&str>) -> Result<PathBuf> {
    let pipeline = results.plan.pipeline;
    let mut folder = project.results.join(&pipeline.name);
    // First, since reports show patients.
    write_if_changed(&folder.join(".gitignore"), "*\n")?;
    if pipeline.overridden {
        folder = folder.join("runs").join(run_name.unwrap_or(UNNAMED_RUN));
    }
    // A run of some stages leaves the others' results in, if they are still current.
    let stages: Vec<NodeId> = (0..pipeline.nodes.len()).collect();
    let is_complete = stages.iter().all(|&stage| results.is_complete(stage));
    if !is_complete {
        results.survey(&stages);
    }
    let mut files = BTreeMap::from([("metrics.json".to_owned(), scores(results)?)]);
    files.extend(stage_files(results)?);

    // Lists what this pipeline wrote, so that it removes its own outdated files and nobody else's.
    let manifest_path = folder.join(format!(".{}.files", pipeline.path.file_name().unwrap_or_default().display()));
    let manifest = fs::read_to_string(&manifest_path).unwrap_or_default();
    let mut listed: BTreeSet<&str> = manifest.lines().filter(|path| is_inside(path)).collect();
    if is_complete {
        listed
            .extract_if(.., |path| !files.contains_key(*path))
            .for_each(|path| _ = fs::remove_file(folder.join(path)));
    }
    listed.extend(files.keys().map(String::as_str));
    write_if_changed(&manifest_path, &listed.into_iter().flat_map(|path| [path, "\n"]).collect::<String>())?;
    files.iter().try_for_each(|(path, content)| write_if_changed(&folder.join(path), content))?;
    Ok(if files.contains_key(REPORT) { folder.join(REPORT) } else { folder })
}

fn scores(results: &Results) -> Result<String> {
    let mut models = BTreeMap::new();
    for (stage, node) in results.plan.pipeline.nodes.iter().enumerate() {
        if node.is_model() && results.is_complete(stage) {
            let measured = Block::of(results, stage).measured;
            let score = |metric| {
                let Spread { count, mean, sd } = Spread::of(&measured.defined(metric));
                (metric, Score { mean, sd, folds: count })
            };
            models.insert(&node.name, BTreeMap::from(Metric::ALL.map(score)));
        }
    }
    Ok(serde_json::to_string_pretty(&models)? + "\n")
}

/// If several stages could make files, each has a folder.
fn stage_files(results: &Results) -> Result<Vec<(String, String)>> {
    let nodes = &results.plan.pipeline.nodes;
    let mut files = Vec::new();
    for (stage, node) in nodes.iter().enumerate().filter(|(_, node)| matches!(node.stage, Stage::Summary(_))) {
        let Some(table) = results.table(stage, "files")? else { continue };
        let is_alone = nodes.iter().filter(|other| other.kind.name == node.kind.name).count() == 1;
        let folder = if is_alone { String::new() } else { node.name.replace(['/', '\\', ':'], "-") + "/" };
        for (path, content) in table.text("path")?.iter().zip(table.text("content")?.iter()) {
            let path = format!("{folder}{}", path.unwrap_or_default());
            ensure!(is_inside(&path), "`{}` names a file outside its folder: {path}", node.name);
            files.push((path, content.unwrap_or_default().to_owned()));
        }
    }
    Ok(files)
}

fn is_inside(path: &str) -> bool {
    !path.is_empty()
        && !path.contains('\n')
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

/// In place: a torn file differs, so the next run mends it.
fn write_if_changed(path: &Path, content: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content.as_bytes()) {
        return Ok(());
    }
    let written = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}
