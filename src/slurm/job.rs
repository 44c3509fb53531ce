//! What a job is told, what it does, and what it tells.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use foldwise_api::{Digest, Kind, Stage};
use foldwise_cache::Cache;
use serde::{Deserialize, Serialize};

use super::folder::report_of;
use crate::plan::{Plan, TaskId};
use crate::results::{Miss, Results};
use crate::schedule::{self, Accelerator, Observer, Outcome, Request, Status};
use crate::spec::{Pipeline, Snapshot};

/// Slurm signals a job's processes one by one, so a stage's own program may die, and fail its task, a moment before the
/// job does. That task is lost and has not failed.
const GRACE_SECONDS: f64 = 1.0;

/// Finds the accelerators that a pipeline can use here.
pub type Devices<'a> = &'a dyn Fn(&Pipeline) -> Result<Vec<Accelerator>>;

/// All that a job needs besides the cache.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub(super) directory: PathBuf,
    pub(super) cache: PathBuf,
    pub(super) pipeline: Snapshot,
    pub(super) run_start: SystemTime,
    pub(super) cpus: usize,
    pub(super) memory: Option<u64>,
    /// The `--device` of a job that has a GPU.
    pub device: Option<String>,
    pub(super) tasks: Vec<TaskId>,
    pub(super) forced: Vec<TaskId>,
    /// The finished tasks above them, with their keys.
    pub(super) inputs: Vec<(TaskId, Digest)>,
}

/// Of a job's report.
#[derive(Serialize, Deserialize)]
pub enum Line {
    Started(TaskId),
    /// With its key, unless it failed.
    Finished(TaskId, Outcome, Option<Digest>),
    /// Each task that has no line by now met a damaged input.
    End,
}

/// The whole lines after `offset`, which moves past them. The file is opened afresh, which is when NFS looks for news.
pub fn read_report(order: &Path, offset: &mut u64) -> io::Result<Vec<Line>> {
    let mut file = BufReader::new(File::open(report_of(order))?);
    file.seek(SeekFrom::Start(*offset))?;
    let (mut lines, mut text) = (Vec::new(), Vec::new());
    while file.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
        let Ok(line) = serde_json::from_slice(&text) else { break };
        lines.push(line);
        *offset += std::mem::take(&mut text).len() as u64;
    }
    Ok(lines)
}

impl Order {
    /// The report is made here too: NFS would remember for a while that the submitter had not found it.
    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let write = || anyhow::Ok((fs::write(path, serde_json::to_vec(self)?)?, File::create(report_of(path))?));
        write().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read the job's order {}", path.display()))
    }

    /// Runs the order at `path`, and says whether no task failed.
    pub fn run(&self, path: &Path, kinds: &[Kind], devices: Devices, log: &mut dyn Observer) -> Result<bool> {
        let entered = std::env::set_current_dir(&self.directory);
        entered.with_context(|| format!("this node cannot enter {}", self.directory.display()))?;
        let (pipeline, cache) = (self.pipeline.pipeline(kinds)?, Cache::at(&self.cache));
        let _sharing = cache.share()?;
        // Slurm has given the card to this job alone, and may call each job's card 0.
        let own = |card| Accelerator { lease: path.with_extension("lease"), ..card };
        let accelerators = Vec::from_iter(devices(&pipeline)?.into_iter().take(1).map(own));
        let results = Results::new(&pipeline, &cache).on(&accelerators);
        let mut reporter = Reporter {
            results: &results,
            log,
            report: report_of(path),
            head_start: self.run_start.elapsed().unwrap_or_default().as_secs_f64(),
            written: Ok(()),
            has_failure: false,
        };
        let start = Instant::now();
        if self.find_inputs(&results)? {
            let request = Request {
                tasks: &self.without_edited_files(&pipeline, &mut reporter),
                is_forced: &|task| self.forced.contains(&task),
                explain_miss: &|_, _| "as ordered".into(),
                jobs: self.cpus,
                memory: self.memory,
                accelerators: &accelerators,
                start,
            };
            schedule::run(&results, &request, &mut reporter)?;
        }
        reporter.write(&Line::End);
        reporter.written.with_context(|| format!("cannot write {}", reporter.report.display()))?;
        Ok(!reporter.has_failure)
    }

    /// False if one is damaged.
    fn find_inputs(&self, results: &Results) -> Result<bool> {
        for (task, key) in &self.inputs {
            match results.fetch_anew(*task, key) {
                Ok(()) => {}
                Err(Miss::Absent) => bail!("the cache here has no result for {}", results.plan.describe(*task)),
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Fails the tasks that would run a script which is no longer the one in their keys, and gives the others.
    fn without_edited_files(&self, pipeline: &Pipeline, reporter: &mut Reporter) -> Vec<TaskId> {
        let edited = |node: &crate::Node| {
            let Stage::Model(learner) = &node.stage else { return None };
            learner.files().into_iter().map(|file| node.folder.join(file)).find(|file| self.pipeline.is_outdated(file))
        };
        let edited: Vec<Option<PathBuf>> = pipeline.nodes.iter().map(edited).collect();
        let plan = &reporter.results.plan;
        let is_sound = |&task: &TaskId| {
            let mut above = pipeline.with_ancestors(&[plan.task(task).node]).into_iter();
            let Some(file) = above.find_map(|stage| edited[stage].as_ref()) else { return true };
            let reason = format!("{} was changed while the job was queued: run again", file.display());
            reporter.finished(plan, task, &Outcome::new(Status::Failed, reason, [0.0; 2]));
            false
        };
        self.tasks.iter().copied().filter(is_sound).collect()
    }
}

struct Reporter<'a> {
    results: &'a Results<'a>,
    log: &'a mut dyn Observer,
    report: PathBuf,
    /// Seconds from the run's start to the job's.
    head_start: f64,
    written: io::Result<()>,
    has_failure: bool,
}

impl Reporter<'_> {
    /// Closes the file each time, which is when NFS sends it on. After an error the report has no gaps, only an end.
    fn write(&mut self, line: &Line) {
        if self.written.is_ok() {
            let append = |text: String| File::options().append(true).open(&self.report)?.write_all(text.as_bytes());
            self.written = serde_json::to_string(line).map_err(io::Error::from).and_then(|text| append(text + "\n"));
        }
    }
}

impl Observer for Reporter<'_> {
    fn started(&mut self, _: &Plan, task: TaskId) {
        self.write(&Line::Started(task));
    }

    fn finished(&mut self, plan: &Plan, task: TaskId, outcome: &Outcome) {
        self.log.finished(plan, task, outcome);
        if outcome.status == Status::Failed {
            self.has_failure = true;
            std::thread::sleep(Duration::from_secs_f64(GRACE_SECONDS.min(outcome.finished - outcome.started)));
        }
        let [started, finished] = [outcome.started, outcome.finished].map(|time| time + self.head_start);
        let key = self.results.record(task).map(|record| record.key);
        self.write(&Line::Finished(task, Outcome { started, finished, ..outcome.clone() }, key));
    }

    fn waiting(&mut self, what: &str) {
        self.log.waiting(what);
    }
}
