//! `foldwise cache push` and `pull`, and which remote a command uses.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Args;
use foldwise_cache::{Location, Remote};

use super::grid::Grid;
use super::{Context, counted, project, run_command, say};
use crate::lock::Lock;
use crate::{NodeId, Pipeline, Project, Usage, git, sharing};

#[derive(Args)]
pub struct Choice {
    /// The shared cache: a folder, s3://BUCKET/PREFIX, or `none` [default: FOLDWISE_REMOTE, or the pipeline's `remote`]
    #[arg(long, value_name = "PLACE")]
    remote: Option<String>,
}

impl Choice {
    /// With `is_optional`, a remote that fails is a warning.
    pub fn open(&self, pipeline: &Pipeline, is_optional: bool) -> Result<Project> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let location = match self.remote.clone().or_else(|| variable("FOLDWISE_REMOTE")).as_deref() {
            Some("none") => None,
            Some(text) => Some(
                Location::parse(text, Path::new("")).map_err(|why| Usage(format!("the remote is not valid: {why}")))?,
            ),
            None => pipeline.remote.clone(),
        };
        let mut project = project(&pipeline.path)?;
        if let Some(location) = location {
            let mut remote = Remote::new(location, |warning| say(format_args!("warning: {warning}")));
            remote.is_optional = is_optional;
            if let Some(seconds) = variable("FOLDWISE_REMOTE_TIMEOUT") {
                let seconds = seconds.parse().ok().filter(|it| (0.001..=86_400.0).contains(it));
                let seconds =
                    seconds.ok_or_else(|| Usage("FOLDWISE_REMOTE_TIMEOUT must be a number of seconds".into()))?;
                remote.patience = Duration::from_secs_f64(seconds);
            }
            project.cache = project.cache.with_remote(remote);
        }
        Ok(project)
    }
}

#[derive(Args)]
pub struct Arguments {
    /// The pipeline's YAML file [default: each one that has a lock file, in the current folder or below it in git]
    pipeline: Option<PathBuf>,
    /// Only these stages and what they need
    stages: Vec<String>,
    /// The results of a run with this setting
    #[arg(long, value_name = "STAGE.SETTING=VALUE", requires = "pipeline")]
    set: Vec<String>,
    #[command(flatten)]
    remote: Choice,
}

/// What moves one pipeline's stages. It gives the text to print, and whether all went well.
type Transfer<'a> = &'a dyn Fn(&Pipeline, &Project, &Remote, &[NodeId]) -> Result<(String, bool)>;

impl Arguments {
    fn for_each_pipeline(&self, context: &mut Context, transfer: Transfer) -> Result<bool> {
        let paths = self.pipeline.clone().map_or_else(locked_pipelines, |path| Ok(vec![path]))?;
        let mut passed = Vec::new();
        for path in &paths {
            let pipeline = Pipeline::read(path, &self.set, context.kinds)?;
            let project = self.remote.open(&pipeline, false)?;
            let Some(remote) = project.cache.remote() else { continue };
            let stages = pipeline.with_ancestors(&pipeline.select_or_all(&self.stages)?);
            let (text, is_well) = transfer(&pipeline, &project, remote, &stages)?;
            let heading = if paths.len() > 1 { format!("{}:\n", path.display()) } else { String::new() };
            context.print(&(heading + &text))?;
            passed.push(is_well);
        }
        if passed.is_empty() {
            bail!(Usage("no remote is set: add `remote:` to the pipeline, or give --remote or FOLDWISE_REMOTE".into()));
        }
        Ok(!passed.contains(&false))
    }
}

fn locked_pipelines() -> Result<Vec<PathBuf>> {
    let here = std::env::current_dir()?;
    let mut locks: Vec<PathBuf> = match git::root(&here) {
        Some(_) => git::working_files(&here, ".lock")?,
        None => std::fs::read_dir(&here)?.flatten().map(|file| file.file_name().into()).collect(),
    };
    locks.retain(|path| {
        path.extension().is_some_and(|it| it == "lock")
            && std::fs::read_to_string(path).is_ok_and(|it| Lock::is_ours(&it))
    });
    locks.sort();
    let beside = |lock: &PathBuf| ["yaml", "yml"].map(|it| lock.with_extension(it)).into_iter().find(|it| it.is_file());
    let pipelines: Vec<PathBuf> = locks.iter().filter_map(beside).collect();
    if pipelines.is_empty() {
        bail!(Usage("no pipeline here has a lock file: name the pipeline".into()));
    }
    Ok(pipelines)
}

pub fn push(arguments: &Arguments, include_rows: bool, force: bool, context: &mut Context) -> Result<bool> {
    arguments.for_each_pipeline(context, &|pipeline, project, remote, stages| {
        let (shares, pushed) = sharing::push(pipeline, project, stages, include_rows, force)?;
        let mut grid = Grid::new([("stage", false), ("state", false), ("tables left out", false)]);
        for share in &shares {
            let state = share.is_new.map_or("not run", |is_new| if is_new { "pushed" } else { "already there" });
            let left_out = Vec::from_iter(share.left_out.iter().cloned()).join(", ");
            grid.push([pipeline.nodes[share.stage].name.clone(), state.into(), left_out]);
        }
        let (tables, bytes) = (counted(pushed.tables, "table"), ByteSize(pushed.bytes));
        let mut text = format!(
            "{}Pushed {tables} ({bytes}) to {}, which had {} already.\n",
            grid.text(),
            remote.location,
            pushed.present
        );
        if shares.iter().any(|share| !share.left_out.is_empty()) {
            text += "The tables left out hold patients' rows or values from them. --include-rows sends them too.\n";
        }
        if pushed.unavailable > 0 {
            text += &format!(
                "{} could not be sent: they are damaged, or are a remote's and need a pull and --include-rows.\n",
                counted(pushed.unavailable, "table")
            );
        }
        if shares.iter().any(|share| share.is_new.is_none()) {
            text +=
                &format!("Some stages have no results to push: run {} first.\n", run_command(pipeline, &arguments.set));
        }
        Ok((text, !pushed.sent.is_empty()))
    })
}

pub fn pull(arguments: &Arguments, context: &mut Context) -> Result<bool> {
    arguments.for_each_pipeline(context, &|pipeline, project, remote, stages| {
        let pulled = sharing::pull(pipeline, project, stages)?;
        let mut text = format!("Pulled {}.\n", fetched(remote));
        if pulled.left_out > 0 {
            text += &format!(
                "It was pushed without {}. A run computes those that it needs.\n",
                counted(pulled.left_out, "table")
            );
        }
        if !pulled.has_data {
            text += "The data is not here, so only what the lock file names was pulled.\n";
        }
        if !pulled.missing.is_empty() {
            text += &format!("It has no results for {}.\n", pipeline.names_of(&pulled.missing).join(", "));
        }
        Ok((text, remote.damaged() == 0))
    })
}

/// "20 results and 3 tables (4.1 KiB) from s3://team".
pub fn fetched(remote: &Remote) -> String {
    let (records, tables, bytes) = remote.fetched();
    format!(
        "{} and {} ({}) from {}",
        counted(records, "result"),
        counted(tables, "table"),
        ByteSize(bytes),
        remote.location
    )
}
