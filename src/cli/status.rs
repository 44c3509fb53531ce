//! `foldwise status`.

use anyhow::Result;
use clap::Args;

use super::grid::Grid;
use super::{Context, PipelineArguments, counted, run_command};
use crate::lock::{self, Lock};
use crate::reasons::Reasons;
use crate::results::Forecast;
use crate::{NodeId, Project, Results, TaskId};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: PipelineArguments,
    /// Fail if the lock file's results are not those of the pipeline and its data. Needs no cache
    #[arg(long, conflicts_with = "set")]
    check: bool,
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<bool> {
    let (pipeline, project) = arguments.source.open(context)?;
    let results = Results::new(&pipeline, &project.cache);
    let (text, passed) =
        if arguments.check { check(&results, &project)? } else { (forecast(&results, &project)?, true) };
    context.print(&text)?;
    Ok(passed)
}

fn forecast(results: &Results, project: &Project) -> Result<String> {
    let plan = &results.plan;
    let stages: Vec<NodeId> = (0..plan.pipeline.nodes.len()).collect();
    crate::sharing::consult(plan.pipeline, project, &stages);
    let (forecasts, reasons) = (results.survey(&stages), Reasons::new(project));
    let mut grid = Grid::new([("stage", false), ("state", false), ("tasks", true), ("why", false)]);
    let is_borrowed = |task| results.record(task).is_some_and(|record| record.is_borrowed);
    for &stage in &stages {
        let pending: Vec<TaskId> =
            plan.tasks_of(stage).filter(|task| !matches!(forecasts[task], Forecast::Cached)).collect();
        let certain = pending.iter().find(|task| !matches!(forecasts[task], Forecast::MayRun));
        let (state, why) = match certain.or(pending.first()).map(|&task| (task, &forecasts[&task])) {
            None if plan.tasks_of(stage).any(is_borrowed) => ("cached", "from the remote".into()),
            None | Some((_, Forecast::Cached)) => ("cached", String::new()),
            Some((_, Forecast::Fails(error))) => ("no data", format!("{error:#}").replace('\n', " ")),
            Some((task, Forecast::Runs(miss))) => ("will run", reasons.of(results, task, *miss)),
            Some((task, Forecast::MayRun)) => {
                let mut unfinished = plan.inputs(task).filter(|&input| results.record(input).is_none());
                let input = unfinished.next().map_or(stage, |input| plan.task(input).node);
                let waits = || format!("it follows `{}`", plan.pipeline.nodes[input].name);
                (
                    if project.cache.exists() { "may run" } else { "will run" },
                    reasons.edit(results, stage).unwrap_or_else(waits),
                )
            }
        };
        let all = plan.tasks_of(stage).len();
        let tasks =
            if [0, all].contains(&pending.len()) { all.to_string() } else { format!("{} of {all}", pending.len()) };
        grid.push([plan.pipeline.nodes[stage].name.clone(), state.into(), tasks, why]);
    }
    let cached = forecasts.values().filter(|forecast| matches!(forecast, Forecast::Cached)).count();
    Ok(match forecasts.len() - cached {
        0 => format!("{}Nothing to run: all {cached} tasks are cached.\n", grid.text()),
        pending => format!("{}Up to {} to run, and {cached} cached.\n", grid.text(), counted(pending, "task")),
    })
}

fn check(results: &Results, project: &Project) -> Result<(String, bool)> {
    let (pipeline, path) = (results.plan.pipeline, project.lock.display());
    let lock = Lock::read(&project.lock)?;
    let advice = format!("Run {} and commit the lock.", run_command(pipeline, &[]));
    if lock.text.is_none() {
        return Ok((format!("There is no {path}. {advice}\n"), false));
    }
    let data = results.data_at_hand()?;
    let absent =
        pipeline.nodes.iter().enumerate().filter(|(stage, node)| node.parents.is_empty() && !data.contains_key(stage));
    let unverified: String =
        absent.map(|(_, node)| format!("The data of `{}` is unverified: it is not here.\n", node.name)).collect();
    let stale = lock::stale(&lock, pipeline, &data);
    let lines: String = stale.iter().map(|(stage, why)| format!("  {stage}: {why}\n")).collect();
    Ok(match stale.is_empty() {
        true => (format!("{path} matches the pipeline.\n{unverified}"), true),
        false => (format!("{path} is stale:\n{lines}{unverified}{advice}\n"), false),
    })
}
