//! Progress on standard error: bars on a terminal, and plain lines otherwise.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::grid::printable;
use super::{counted, say};
use crate::{NodeId, Observer, Outcome, Plan, Status, TaskId};

/// A log gets a line for each task that is slower than this, so that a long stage is not silent.
const SLOW_SECONDS: f64 = 5.0;
/// A shorter wait for another process is not worth a line.
const LONG_WAIT: Duration = Duration::from_secs(1);
const BAR: &str = "{prefix:24!} {bar:30.cyan/blue} {pos:>3}/{len:3} {elapsed}";

#[derive(Default)]
pub struct Progress {
    bars: MultiProgress,
    stages: HashMap<NodeId, StageProgress>,
    /// Folds often fail alike, and the message is printed once.
    failures: HashSet<(NodeId, String)>,
    waiting_since: Option<Instant>,
    has_said_waiting: bool,
}

#[derive(Default)]
struct StageProgress {
    bar: Option<ProgressBar>,
    finished: HashSet<TaskId>,
    ran: usize,
    /// Summed over the tasks.
    seconds: f64,
    last_times: (f64, f64),
    reason: String,
}

impl Progress {
    fn line(&self, line: String) {
        self.bars.suspend(|| say(line));
    }
}

impl Observer for Progress {
    fn started(&mut self, plan: &Plan, task: TaskId) {
        self.waiting_since = None;
        let node = plan.task(task).node;
        let stage = self.stages.entry(node).or_default();
        if stage.bar.is_none() && !self.bars.is_hidden() {
            let style = ProgressStyle::with_template(BAR).unwrap_or(ProgressStyle::default_bar());
            let bar = self.bars.add(ProgressBar::new(plan.tasks_of(node).len() as u64)).with_style(style);
            bar.set_prefix(plan.pipeline.nodes[node].name.clone());
            bar.set_position(stage.finished.len() as u64);
            bar.enable_steady_tick(Duration::from_secs(1));
            stage.bar = Some(bar);
        }
    }

    fn finished(&mut self, plan: &Plan, task: TaskId, outcome: &Outcome) {
        let node = plan.task(task).node;
        let seconds = outcome.finished - outcome.started;
        match outcome.status {
            Status::Failed if self.failures.insert((node, outcome.reason.clone())) => {
                self.line(format!("error: {}: {}", plan.describe(task), outcome.reason));
            }
            Status::Ran if seconds > SLOW_SECONDS && self.bars.is_hidden() => {
                self.line(format!("{}: {} took {seconds:.1} s", plan.describe(task), plan.task(task).work.phase()));
            }
            _ => {}
        }
        let stage = self.stages.entry(node).or_default();
        let is_new = stage.finished.insert(task);
        if outcome.status == Status::Ran {
            stage.ran += 1;
            // Folds that were fitted together share their time.
            stage.seconds +=
                if stage.last_times.0 == outcome.started { outcome.finished - stage.last_times.1 } else { seconds };
            stage.last_times = (outcome.started, outcome.finished);
            stage.reason.clone_from(&outcome.reason);
        }
        stage.bar.iter().for_each(|bar| bar.set_position(stage.finished.len() as u64));
        if stage.finished.len() == plan.tasks_of(node).len() && (is_new || outcome.status == Status::Ran) {
            stage.bar.take().iter().for_each(|bar| {
                bar.finish_and_clear();
                self.bars.remove(bar);
            });
            if stage.ran > 0 {
                let name = &plan.pipeline.nodes[node].name;
                let tasks = if stage.ran < stage.finished.len() {
                    format!("{} of {}", stage.ran, counted(stage.finished.len(), "task"))
                } else {
                    counted(stage.ran, "task")
                };
                let line = format!("{name}: ran {tasks} in {:.2} s ({})", stage.seconds, stage.reason);
                self.line(line);
            }
        }
    }

    fn note(&mut self, note: &str) {
        self.line(Vec::from_iter(note.lines().map(printable)).join("\n"));
    }

    fn waiting(&mut self, what: &str) {
        if !self.has_said_waiting && self.waiting_since.get_or_insert_with(Instant::now).elapsed() > LONG_WAIT {
            self.has_said_waiting = true;
            self.line(format!("waiting for another foldwise to finish with {what}"));
        }
    }
}
