//! Runs a study's tasks as Slurm job arrays, over a cache that every node can reach.
//!
//! The submitting process loads and splits the table, sends the folds' tasks out, and gathers their results. Jobs read
//! nothing that the user may edit meanwhile: the table is in the cache, and each pass has a folder there with a copy of
//! the program and, per job, an order that holds the pipeline's text.
//!
//! A job appends to its report as its tasks end. The submitter believes a report only if the cache has the result under
//! the key that it works out for itself. Slurm is asked only which jobs are still alive.

mod bundles;
mod commands;
mod folder;
mod job;
mod submitter;

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use folder::Folder;
pub use job::Order;
use submitter::Submitter;

use crate::results::Results;
use crate::schedule::{Observer, Outcome, Request, States};

/// None of these is in a key. What is not given is left to Slurm's defaults and `SBATCH_*` variables.
#[derive(Clone, Debug)]
pub struct Settings {
    pub partition: Option<String>,
    pub account: Option<String>,
    /// As `sbatch --time` takes it.
    pub time: Option<String>,
    /// More options for `sbatch`.
    pub extra: Vec<String>,
    /// Of the jobs that need a GPU.
    pub gres: String,
    pub gpu_partition: Option<String>,
    /// Queued or running at once.
    pub most_jobs: NonZeroUsize,
    /// How much estimated work a job gets for each of its cores.
    pub bundle: Duration,
    /// How often a task is sent out again after its job was lost.
    pub retries: u32,
}

/// Jobs run a copy of this program, which must therefore be one that calls [`crate::cli::main`].
#[derive(Debug)]
pub struct Cluster {
    settings: Settings,
    /// Locked while jobs are submitted, so that cancelling misses none.
    in_use: Mutex<InUse>,
}

#[derive(Debug, Default)]
struct InUse {
    /// From a pass's first job to its end.
    folder: Option<Folder>,
    is_cancelled: bool,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, in_use: Mutex::default() }
    }

    /// Cancels the run's jobs, from any thread. If it had any, `then` is told how that went. The run waits for `then`,
    /// and ends with an error.
    pub fn cancel(&self, then: impl FnOnce(Option<Result<()>>)) {
        let mut in_use = self.lock();
        in_use.is_cancelled = true;
        then(in_use.folder.take().map(|folder| commands::cancel(folder.name())));
    }

    /// As [`crate::schedule::run`]. The request's jobs, memory and accelerators are those of each Slurm job.
    pub(crate) fn run(
        &self,
        results: &Results,
        request: &Request,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Option<Outcome>>> {
        let mut submitter = Submitter::new(self, States::new(results, request, observer));
        submitter.run()?;
        Ok(submitter.states.take_outcomes())
    }

    fn unless_cancelled(&self) -> Result<MutexGuard<'_, InUse>> {
        let in_use = self.lock();
        ensure!(!in_use.is_cancelled, "the run was cancelled");
        Ok(in_use)
    }

    fn lock(&self) -> MutexGuard<'_, InUse> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
