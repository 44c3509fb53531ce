//! `foldwise run`.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::grid::printable;
use super::progress::Progress;
use super::{Context, PipelineArguments, counted, device, print_diagnostics, say, scores, slurm};
use crate::{Options, Outcome, Run, Status, Task, TaskId, Work};

const NOTES_PER_STAGE: usize = 6;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: PipelineArguments,
    /// Run only these stages and what they need
    stages: Vec<String>,
    /// Tasks to run at once [default: the number of cores], or Slurm jobs to have at once [default: 100]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Hold tasks back to stay within this, as in 8GiB [default: what the machine has]. Under Slurm, each job's memory
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
    /// Where the folds' tasks run
    #[arg(long, default_value = "local")]
    executor: Executor,
    /// Where networks train: auto, cpu, cuda, cuda:N, or torch-cpu to try the GPU code without a GPU
    #[arg(long, default_value = "auto")]
    device: device::Choice,
    /// Run a stage even if it is cached, and record its new results in the lock file
    #[arg(long, value_name = "STAGE")]
    force: Vec<String>,
    /// Keep this run under a name, for `show --name` and `diff`
    #[arg(long)]
    name: Option<String>,
    /// Print every task as JSON instead of the table of scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    slurm: slurm::Arguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Executor {
    Local,
    Slurm,
}

/// A bare number would be bytes here and megabytes to those who know Slurm.
fn memory(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().filter(|size| size.as_u64() > 0 && text.ends_with(char::is_alphabetic));
    size.map(|size| size.as_u64()).ok_or("write a size with its unit, as in 8GiB or 500MB")
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<bool> {
    let start = Instant::now();
    let (pipeline, project) = arguments.source.open(context)?;
    print_diagnostics(&pipeline.warnings);
    let (jobs, accelerators, cluster) = match arguments.executor {
        Executor::Local => {
            arguments.slurm.refuse_if_given()?;
            (arguments.jobs, arguments.device.accelerators_for(&pipeline)?, None)
        }
        Executor::Slurm => {
            let cpus = arguments.slurm.cpus.unwrap_or(NonZeroUsize::MIN);
            (Some(cpus), arguments.device.to_ask_of_slurm(&pipeline)?, Some(arguments.slurm.cluster(arguments.jobs)?))
        }
    };
    let options = Options {
        stages: arguments.stages.clone(),
        force: arguments.force.clone(),
        jobs,
        memory: arguments.memory,
        cluster,
        accelerators,
        name: arguments.name.clone(),
    };
    let run = crate::run(&pipeline, &project, &options, &mut Progress::default())?;

    print_notes(&run, context.verbose);
    let statuses =
        [(Status::Ran, "ran"), (Status::Cached, "cached"), (Status::Failed, "failed"), (Status::Skipped, "skipped")];
    let shown = statuses.iter().filter(|(status, _)| run.count(*status) > 0 || *status == Status::Ran);
    let counts: Vec<String> = shown.map(|(status, word)| format!("{} {word}", run.count(*status))).collect();
    let (tasks, seconds) = (counted(run.outcomes.len(), "task"), start.elapsed().as_secs_f64());
    say(format_args!("{tasks} in {seconds:.2} s: {}", counts.join(", ")));
    if let Some(remote) = project.cache.remote().filter(|remote| remote.fetched() != (0, 0, 0)) {
        say(format_args!("fetched {}", super::share::fetched(remote)));
    }
    match &run.recorded {
        Ok(path) => say(format_args!("results: {}", path.display())),
        Err(error) => say(format_args!("error: {error:#}")),
    }
    let text = if arguments.json { json(&run)? } else { scores::table(&run) };
    context.print(&text)?;
    Ok(run.count(Status::Failed) == 0 && run.recorded.is_ok())
}

/// Variants and copies of a stage tend to say the same, which is printed once.
fn print_notes(run: &Run, all: bool) {
    let mut said = HashSet::new();
    for &stage in &run.stages {
        let node = &run.results.plan.pipeline.nodes[stage];
        let mut notes = run.results.notes(stage);
        notes.retain(|note| all || said.insert((node.bare_name.rsplit('/').next(), note.clone())));
        let shown = if all { notes.len() } else { NOTES_PER_STAGE };
        notes.iter().take(shown).for_each(|note| say(format_args!("note: {}: {}", node.name, printable(note))));
        if notes.len() > shown {
            say(format_args!("note: {}: -v prints {} more", node.name, notes.len() - shown));
        }
    }
}

#[derive(Serialize)]
struct TaskLine<'a> {
    stage: &'a str,
    kind: &'a str,
    repeat: Option<u32>,
    fold: Option<u32>,
    phase: &'a str,
    /// The model that an `explain` task explains.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trial: Option<u32>,
    status: Status,
    reason: &'a str,
    device: &'a str,
    /// The Slurm job that had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<&'a str>,
    started: f64,
    finished: f64,
    /// Of the task's tables.
    digest: Option<foldwise_api::Digest>,
}

fn json<'a>(run: &'a Run) -> Result<String> {
    let plan = &run.results.plan;
    let line = |(task, outcome): &'a (TaskId, Outcome)| {
        let Task { node, work } = plan.task(*task);
        let (node, (repeat, fold)) = (&plan.pipeline.nodes[node], work.repeat_and_fold());
        serde_json::to_string(&TaskLine {
            stage: &node.name,
            kind: node.kind.name,
            repeat,
            fold,
            phase: work.phase(),
            model: if let Work::Explain { model, .. } = work { Some(&plan.pipeline.nodes[model].name) } else { None },
            trial: if let Work::Trial { trial, .. } = work { Some(trial) } else { None },
            status: outcome.status,
            reason: &outcome.reason,
            device: &outcome.device,
            job: outcome.job.as_deref(),
            started: outcome.started,
            finished: outcome.finished,
            digest: matches!(outcome.status, Status::Ran | Status::Cached).then(|| run.results.digest(*task)),
        })
    };
    Ok(format!("{{\"tasks\": [\n{}\n]}}\n", run.outcomes.iter().map(line).collect::<Result<Vec<_>, _>>()?.join(",\n")))
}
