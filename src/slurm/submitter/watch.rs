//! Follows the jobs through their reports, and through the queue for those that die.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{BETWEEN_QUEUES, Job, Submitter};
use crate::plan::TaskId;
use crate::schedule::{Outcome, Status};
use crate::slurm::commands::Queue;
use crate::slurm::folder::log_of;
use crate::slurm::job::{Line, read_report};

/// A controller may be away for this long, as it is during an upgrade.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);
const LOG_LINES: usize = 15;

pub struct Watch {
    last_look: Instant,
    last_answer: Instant,
    said: HashSet<String>,
    /// An `sbatch` that timed out may have submitted its jobs all the same.
    pub may_have_strays: bool,
}

impl Watch {
    pub fn new() -> Self {
        Self { last_look: Instant::now(), last_answer: Instant::now(), said: HashSet::new(), may_have_strays: false }
    }
}

impl Submitter<'_> {
    pub(super) fn watch(&mut self) -> Result<()> {
        // The queue first: a job that had ended by then has nothing more to report.
        let queue = self.look_at_queue()?;
        for mut job in std::mem::take(&mut self.jobs) {
            let has_ended = self.read(&mut job);
            match queue.as_ref().and_then(|queue| queue.ending(&job.id)) {
                _ if has_ended => self.close(&job),
                Some(ending) => self.lose(&job, ending),
                None => self.jobs.push(job),
            }
        }
        let delays: Option<BTreeSet<&str>> = self.jobs.iter().map(|job| queue.as_ref()?.delay(&job.id)).collect();
        if let Some(delays) = delays.filter(|delays| !delays.is_empty() && !delays.contains("None")) {
            self.note_once(format!("every job is waiting ({})", Vec::from_iter(delays).join(", ")));
        }
        Ok(())
    }

    fn look_at_queue(&mut self) -> Result<Option<Queue>> {
        let name = self.cluster.unless_cancelled()?.folder.as_ref().map(|folder| folder.name().to_owned());
        let is_due = !self.jobs.is_empty() && self.watch.last_look.elapsed() >= self.pause(BETWEEN_QUEUES);
        let Some(name) = name.filter(|_| is_due) else { return Ok(None) };
        let queue = Queue::of(&name);
        self.watch.last_look = Instant::now();
        match queue {
            Ok(_) => self.watch.last_answer = Instant::now(),
            Err(error) if self.watch.last_answer.elapsed() > LONGEST_SILENCE => return Err(error),
            Err(ref error) => self.note_once(format!("{error:#}; asking again later")),
        }
        Ok(queue.ok())
    }

    pub(super) fn note_once(&mut self, note: String) {
        if self.watch.said.insert(note.clone()) {
            self.states.observer.note(&format!("Slurm: {note}"));
        }
    }

    /// Says whether the report has come to its end. One that cannot be read now is read later, or its job is lost.
    fn read(&mut self, job: &mut Job) -> bool {
        for line in read_report(&job.order, &mut job.bytes_read).unwrap_or_default() {
            match line {
                Line::Started(task) if self.states.is_open(task) => {
                    job.started.insert(task);
                    self.states.observer.started(&self.states.results.plan, task);
                }
                Line::Finished(task, outcome, key) if self.states.is_open(task) => {
                    job.has_progressed = true;
                    job.has_failure |= outcome.status == Status::Failed;
                    self.states.adopt(task, Outcome { job: Some(job.id.clone()), ..outcome }, key);
                }
                Line::End => return true,
                _ => {}
            }
        }
        false
    }

    /// Gives the job's tasks that are not finished.
    fn release(&mut self, job: &Job) -> Vec<TaskId> {
        self.is_full = false;
        job.tasks.iter().for_each(|task| _ = self.away.remove(task));
        job.tasks.iter().copied().filter(|&task| self.states.is_open(task)).collect()
    }

    fn close(&mut self, job: &Job) {
        self.release(job).into_iter().for_each(|task| self.states.settle(task, None));
        if job.has_failure {
            let note = format!("Slurm: a task of job {} failed. {}", job.id, self.log(job, 0));
            self.states.observer.note(&note);
        }
    }

    /// Only the tasks that were running count the loss, or the first ones of a job that got nowhere. So a bundle that
    /// was too long for its time limit still makes headway.
    fn lose(&mut self, job: &Job, ending: &str) {
        let unfinished = self.release(job);
        let mut suspects: Vec<TaskId> = unfinished.iter().copied().filter(|task| job.started.contains(task)).collect();
        if suspects.is_empty() && !job.has_progressed {
            suspects.extend(unfinished.iter().filter(|&&task| self.states.has_inputs(task)));
        }
        if !unfinished.is_empty() || job.has_failure {
            let left = foldwise_api::counted(unfinished.len(), "task");
            let note = format!("Slurm: job {} {ending}, with {left} to go. {}", job.id, self.log(job, LOG_LINES));
            self.states.observer.note(&note);
        }
        for task in suspects {
            let losses = self.losses.entry(task).or_default();
            *losses += 1;
            if *losses > self.cluster.settings.retries {
                let reason =
                    format!("{} lost with it; the last {ending}", foldwise_api::counted(*losses as usize, "Slurm job"));
                let outcome = Outcome::new(Status::Failed, reason, [self.now(); 2]);
                self.states.settle(task, Some(Outcome { job: Some(job.id.clone()), ..outcome }));
            }
        }
        unfinished.into_iter().for_each(|task| self.states.reconsider(task));
    }

    /// Where the job's log is, and its last lines. The log then outlives the run.
    fn log(&self, job: &Job, lines: usize) -> String {
        let path = log_of(&job.order);
        let Ok(bytes) = fs::read(&path) else {
            return "It has no log: it never started, or its node cannot reach the cache".into();
        };
        self.cluster.lock().folder.iter_mut().for_each(|folder| folder.keeps_logs = true);
        let text = String::from_utf8_lossy(&bytes);
        let last = text.lines().skip(text.lines().count().saturating_sub(lines));
        format!("Its log is {}{}", path.display(), String::from_iter(last.flat_map(|line| ["\n  | ", line])))
    }
}
