//! `foldwise diff`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::{Args, ValueEnum};
use foldwise_analysis::metrics::Metric;

use super::grid::{Grid, code, printable};
use super::scores::HEADLINE;
use super::{Context, project, say};
use crate::diff::{Diff, Gate, Scores, Stage};
use crate::ledger::Ledger;
use crate::lock::{self, Change, Lock};
use crate::spec::{Reading, names, suggest};
use crate::{Pipeline, Project, Results, Usage, git};

#[derive(Args)]
pub struct Arguments {
    /// The pipeline's YAML file. The results come from its lock file
    pipeline: PathBuf,
    /// A git revision, or a run's name (`run:NAME` if a revision has that name too)
    #[arg(default_value = "HEAD")]
    before: String,
    /// Likewise [default: the working tree]
    after: Option<String>,
    #[arg(long, default_value = "text")]
    format: Format,
    /// The metrics to print [default: accuracy,macro_f1,auroc,log_loss,ece]. JSON has them all
    #[arg(long, value_delimiter = ',')]
    metric: Vec<Metric>,
    /// Only this model; may be repeated
    #[arg(long)]
    model: Vec<String>,
    /// Fail if this metric is worse by more than the tolerance, significantly or not, or cannot be compared
    #[arg(long, value_name = "METRIC")]
    fail_on_regression: Option<Metric>,
    /// In the metric's own units
    #[arg(long, default_value = "0", requires = "fail_on_regression", value_parser = parse_tolerance)]
    tolerance: f64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    /// For a pull request
    Markdown,
    Json,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("write a number that is 0 or more, such as 0.005")
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<bool> {
    let project = project(&arguments.pipeline)?;
    let before = lock_at(&project, &arguments.before)?;
    let after = arguments.after.as_ref().map_or_else(|| Lock::read(&project.lock), |after| lock_at(&project, after))?;
    if [&before, &after].iter().all(|lock| lock.blocks.is_empty() && lock.broken.is_empty()) {
        bail!("neither side has results in {}: run the pipeline, and commit that file", project.lock.display());
    }
    let stale = match stale_results(arguments, &project, &after, context) {
        Err(_) if arguments.fail_on_regression.is_none() => Vec::new(),
        stale => stale?,
    };
    let is_known = |given: &&String| before.blocks.keys().chain(after.blocks.keys()).any(|name| names(given, name));
    if let Some(given) = arguments.model.iter().find(|given| !is_known(given) && arguments.fail_on_regression.is_none())
    {
        let help = suggest(given, after.blocks.keys().map(String::as_str));
        bail!(Usage(format!("neither side has a model `{given}`: {help}")));
    }
    stale.iter().for_each(|(stage, why)| say(format_args!("warning: the lock file is stale for {stage}: {why}")));
    for name in before.broken.union(&after.broken) {
        say(format_args!("warning: `{name}` is left out of one side, where its lines in the lock conflict"));
    }

    let gate = Gate {
        metric: arguments.fail_on_regression.unwrap_or(Metric::Accuracy),
        models: &arguments.model,
        tolerance: arguments.tolerance,
    };
    let mut diff = Diff::between(&before, &after);
    diff.metrics.retain(|scores| gate.covers(&scores.model));
    diff.unchanged.retain(|model| gate.covers(model));
    let mut failures = Vec::new();
    if arguments.fail_on_regression.is_some() {
        failures = gate.failures(&before, &after);
        let judged = stale.iter().filter(|(stage, _)| gate.covers(stage) && before.blocks.contains_key(stage));
        failures.extend(judged.map(|(stage, _)| format!("`{stage}` cannot be compared: its results are stale")));
    }
    let text = match arguments.format {
        Format::Json => format!("{:#}\n", serde_json::to_value(&diff)?),
        _ => render(&diff, arguments, &failures),
    };
    context.print(&text)?;
    failures.iter().for_each(|failure| say(format_args!("error: {failure}")));
    Ok(failures.is_empty())
}

/// Without this, a change that was never run would look like no change.
fn stale_results(
    arguments: &Arguments,
    project: &Project,
    after: &Lock,
    context: &Context,
) -> Result<Vec<(String, String)>> {
    let Some(revision) = &arguments.after else {
        let pipeline = Pipeline::read(&arguments.pipeline, &[], context.kinds)?;
        return Ok(lock::stale(after, &pipeline, &Results::new(&pipeline, &project.cache).data_at_hand()?));
    };
    let Some(commit) = git::commit(&project.folder, revision) else { return Ok(Vec::new()) };
    let open = |path: &Path, reading: Reading| {
        let name = path.strip_prefix(&project.folder).unwrap_or(path).to_string_lossy();
        let bytes = git::file_at(&project.folder, &commit, &name).map_err(io::Error::other)?;
        reading.of(&bytes.ok_or(io::ErrorKind::NotFound)?)
    };
    let path = project.folder.join(arguments.pipeline.file_name().unwrap_or_default());
    Ok(lock::stale(after, &Pipeline::read_through(&open, &path, &[], context.kinds)?, &HashMap::new()))
}

fn lock_at(project: &Project, revision: &str) -> Result<Lock> {
    let run = Ledger::named(project, revision.strip_prefix("run:").unwrap_or(revision));
    match (run, git::commit(&project.folder, revision)) {
        (Some(run), None) => Ok(run.to_lock()),
        (None, Some(commit)) => {
            let name = project.lock.file_name().unwrap_or_default().to_string_lossy();
            let bytes = git::file_at(&project.folder, &commit, &name)?.unwrap_or_default();
            Lock::parse(String::from_utf8_lossy(&bytes).into())
                .with_context(|| format!("cannot use {name} at {revision}"))
        }
        (Some(_), Some(commit)) => {
            bail!(Usage(format!("`{revision}` is both a run and a git revision: write run:{revision} or {commit:.12}")))
        }
        (None, None) if git::root(&project.folder).is_none() => {
            bail!(Usage(format!("`{revision}` is not a named run, and the pipeline is not in a git repository")))
        }
        (None, None) if git::commit(&project.folder, "HEAD").is_none() => {
            bail!(Usage("the repository has no commit yet: commit the pipeline and its lock file first".into()))
        }
        (None, None) => bail!(Usage(format!(
            "`{revision}` is neither a git revision nor a named run; in a shallow clone, fetch it first"
        ))),
    }
}

fn render(diff: &Diff, arguments: &Arguments, failures: &[String]) -> String {
    let is_markdown = arguments.format == Format::Markdown;
    let name = |name: &str| if is_markdown { code(name) } else { printable(name).into_owned() };
    let table = |grid: Grid| if is_markdown { grid.markdown() } else { grid.text() };
    let listed =
        |title: &str, names: Vec<String>| (!names.is_empty()).then(|| format!("{title}: {}\n", names.join(", ")));
    let stages =
        |stages: &[Stage]| stages.iter().map(|it| format!("{} ({})", name(&it.stage), name(&it.kind))).collect();

    let after = arguments.after.as_deref().map_or("the working tree".into(), name);
    let heading = if is_markdown { "### " } else { "" };
    let pipeline = name(&arguments.pipeline.to_string_lossy());
    let mut parts = vec![format!("{heading}{pipeline}: from {} to {after}\n", name(&arguments.before))];
    parts.extend(listed("Added", stages(&diff.added)));
    parts.extend(listed("Removed", stages(&diff.removed)));
    let mut settings = Grid::new(["stage", "setting", "before", "after"].map(|column| (column, false)));
    for it in &diff.parameters {
        settings.push([it.stage.clone(), it.setting.clone(), Change::written(&it.before), Change::written(&it.after)]);
    }
    parts.extend((!settings.is_empty()).then(|| table(settings)));

    let wanted = if arguments.metric.is_empty() { &HEADLINE[..] } else { &arguments.metric };
    let is_shown = |it: &&Scores| wanted.contains(&it.metric) || arguments.fail_on_regression == Some(it.metric);
    let numbers = ["before", "after", "change", "95% interval", "p"].map(|column| (column, true));
    let mut scores = Grid::new([("model", false), ("metric", false)].into_iter().chain(numbers));
    diff.metrics.iter().filter(is_shown).for_each(|it| scores.push(score_cells(it)));
    parts.extend((!scores.is_empty()).then(|| table(scores)));
    if diff.metrics.iter().any(|it| it.p.is_some()) {
        parts.push(
            "Intervals and p are from the corrected paired t-test, with no adjustment for their number.\n".into(),
        );
    }
    if parts.len() == 1 {
        parts.push("No changes.\n".into());
    } else {
        parts.extend(listed("Unchanged", diff.unchanged.iter().map(|model| name(model)).collect()));
    }
    parts.extend(
        failures
            .iter()
            .filter(|_| is_markdown)
            .map(|failure| format!("**Fails:** {}\n", code(&failure.replace('`', "")))),
    );
    parts.join("\n")
}

fn score_cells(scores: &Scores) -> [String; 7] {
    let plain = |value: Option<f64>| value.map(|value| format!("{value:.4}")).unwrap_or_default();
    let interval = match scores.low.zip(scores.high) {
        Some((low, high)) => format!("{low:+.4} to {high:+.4}"),
        None if scores.change.is_some() && !scores.comparable => "not comparable".into(),
        None => String::new(),
    };
    let change = scores.change.map(|change| format!("{change:+.4}")).unwrap_or_default();
    let p = if scores.p.is_some_and(|p| p < 1e-4) { "< 0.0001".into() } else { plain(scores.p) };
    [scores.model.clone(), scores.metric.to_string(), plain(scores.before), plain(scores.after), change, interval, p]
}
