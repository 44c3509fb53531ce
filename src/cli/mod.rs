//! The command line. Only this module prints: results to standard output, all else to standard error.

mod advice;
mod cache;
mod device;
mod diff;
mod export;
mod graph;
mod grid;
mod init;
mod lines;
mod predict;
mod progress;
mod run;
mod scores;
mod share;
mod show;
mod slurm;
mod status;
mod validate;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum};
use foldwise_api::{Kind, counted};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::spec::schema;
use crate::{Diagnostics, Pipeline, Project, Usage};

/// Cached, leak-proof studies of tabular classifiers.
#[derive(Parser)]
#[command(name = "foldwise", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log each task and print every note; twice for more. RUST_LOG overrides it
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

const AFTER_HELP: &str = "Exit status: 0 success; 1 a task or a check failed; 2 an invalid pipeline or usage.";

#[derive(Subcommand)]
enum Command {
    /// Write a pipeline for a table
    Init(Box<init::Arguments>),
    /// Run what is not cached
    Run(Box<run::Arguments>),
    /// Check pipelines without their data
    Validate(validate::Arguments),
    /// Say what would run, and why
    Status(status::Arguments),
    /// Print a result
    Show(show::Arguments),
    /// Compare settings and scores between git revisions, with a paired test
    Diff(diff::Arguments),
    /// Write a model, with its preprocessing, to one file
    Export(export::Arguments),
    /// Score a table with an exported model, as CSV
    Predict(predict::Arguments),
    /// Print the stages as a graph
    Graph(graph::Arguments),
    /// Print the JSON Schema of pipelines, or the stage reference
    Schema {
        #[arg(long, default_value = "json")]
        format: SchemaFormat,
    },
    /// Share, check or shrink the cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run one Slurm job of `run --executor slurm`
    #[command(hide = true)]
    Job { order: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemaFormat {
    Json,
    Markdown,
}

/// What every command has at hand.
struct Context<'a> {
    kinds: &'a [Kind],
    out: &'a mut dyn Write,
    verbose: bool,
}

impl Context<'_> {
    /// For commands whose exit status matters more than their output.
    fn print(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(text.as_bytes()).or_else(ignore_closed_pipe)
    }
}

#[derive(Args)]
struct PipelineArguments {
    /// The pipeline's YAML file
    pipeline: PathBuf,
    /// Change a setting for this command only; the lock file is left alone
    #[arg(long, value_name = "STAGE.SETTING=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    remote: share::Choice,
}

impl PipelineArguments {
    fn open(&self, context: &Context) -> Result<(Pipeline, Project)> {
        let pipeline = Pipeline::read(&self.pipeline, &self.set, context.kinds)?;
        self.remote.open(&pipeline, true).map(|project| (pipeline, project))
    }
}

fn chosen_cache() -> Option<PathBuf> {
    std::env::var_os("FOLDWISE_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn project(pipeline: &std::path::Path) -> Result<Project> {
    Project::of(pipeline, chosen_cache().as_deref())
}

/// The whole program, for a binary that has these kinds of stage.
pub fn main(kinds: &[Kind]) -> ExitCode {
    let Cli { command, verbose } = Cli::parse();
    start_logging(verbose);
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    let passed = dispatch(command, &mut Context { kinds, out: &mut out, verbose: verbose > 0 });
    let flushed = out.flush();
    match passed.and_then(|passed| Ok(flushed.or_else(ignore_closed_pipe).map(|()| passed)?)) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            match error.downcast_ref::<Diagnostics>() {
                Some(diagnostics) => print_diagnostics(diagnostics),
                None => say(format_args!("error: {error:#}")),
            }
            ExitCode::from(if error.is::<Diagnostics>() || error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

/// Says whether every task and check passed.
fn dispatch(command: Command, context: &mut Context) -> Result<bool> {
    match command {
        Command::Run(arguments) => return run::run(&arguments, context),
        Command::Job { order } => return slurm::job(&order, context),
        Command::Status(arguments) => return status::run(&arguments, context),
        Command::Diff(arguments) => return diff::run(&arguments, context),
        Command::Cache(command) => return cache::run(&command, context),
        Command::Init(arguments) => init::run(&arguments, context)?,
        Command::Validate(arguments) => validate::run(&arguments, context)?,
        Command::Show(arguments) => show::run(&arguments, context)?,
        Command::Export(arguments) => export::run(&arguments, context)?,
        Command::Predict(arguments) => predict::run(&arguments, context)?,
        Command::Graph(arguments) => graph::run(&arguments, context)?,
        Command::Schema { format: SchemaFormat::Json } => {
            writeln!(context.out, "{:#}", schema::json_schema(context.kinds))?
        }
        Command::Schema { format: SchemaFormat::Markdown } => {
            write!(context.out, "{}", schema::reference(context.kinds))?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "foldwise", &mut script);
            context.out.write_all(&script)?;
        }
    }
    Ok(true)
}

/// The reader, such as `head`, has had enough.
fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

fn ignore_closed_pipe(error: io::Error) -> io::Result<()> {
    if is_closed_pipe(&error) { Ok(()) } else { Err(error) }
}

/// For work outside a run, which has a pool of its own.
fn limit_threads(jobs: Option<std::num::NonZeroUsize>) {
    rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, usize::from)).build_global().ok();
}

fn start_logging(verbose: u8) {
    let level = ["off", "info", "debug"][usize::from(verbose.min(2))];
    let filter = std::env::var("RUST_LOG").unwrap_or(level.into());
    if filter != "off" {
        let logger = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(filter)).with_span_events(FmtSpan::CLOSE);
        logger.with_writer(io::stderr).init();
    }
}

/// Unlike `eprintln!`, this does not panic when the log's disk is full or its pipe is closed.
fn say(line: impl std::fmt::Display) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

fn print_diagnostics(diagnostics: &Diagnostics) {
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    diagnostics.sorted().iter().for_each(|diagnostic| say(diagnostic.render(colour)));
}

/// The command that runs a pipeline, safe to paste into a shell.
fn run_command(pipeline: &Pipeline, overrides: &[String]) -> String {
    let path = pipeline.path.to_string_lossy();
    let words = [&*path].into_iter().chain(overrides.iter().flat_map(|setting| ["--set", setting]));
    format!("`foldwise run {}`", shlex::try_join(words).unwrap_or_default())
}
