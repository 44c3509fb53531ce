//! A declarative, cached, leak-proof engine for tabular classification studies.
//!
//! ```no_run
//! use foldwise::{KINDS, Options, Pipeline, Project};
//!
//! let pipeline = Pipeline::read("study.yaml".as_ref(), &[], &KINDS)?;
//! let project = Project::of(&pipeline.path, None)?;
//! let run = foldwise::run(&pipeline, &project, &Options::default(), &mut ())?;
//! let summary = run.results.table(pipeline.select(&["scores".into()])?[0], "summary")?;
//! # anyhow::Ok(())
//! ```
//!
//! [`model`] keeps a study's model in a file, and scores new rows with it.
//!
//! `docs/architecture.md` has the map of the modules and what must stay true of them.

pub mod cli;
mod diff;
mod estimate;
mod fitted;
mod gc;
mod git;
mod init;
mod ledger;
mod lock;
pub mod model;
mod plan;
mod project;
mod publish;
mod reasons;
mod registry;
mod results;
mod run;
mod schedule;
mod sharing;
pub mod slurm;
mod spec;

pub use fitted::{Fitted, Step};
pub use foldwise_api as api;
pub use plan::{Place, Plan, Task, TaskId, Work};
pub use project::Project;
pub use registry::KINDS;
pub use results::{Results, Sample};
pub use run::{Options, Run, run};
pub use schedule::{Accelerator, Observer, Outcome, Status};
pub use spec::{Diagnostics, Node, NodeId, Pipeline};

/// A request that cannot be met as it is worded. The command line exits with status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
