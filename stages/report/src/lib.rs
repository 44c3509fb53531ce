//! The `report` stage: one HTML page, with each figure and table also as a file.
//!
//! `sections` read other stages' tables and describe figures (`plot`) and tables (`sheet`) as data. A user's text is
//! escaped only where it is written out: by the template, by plotters, and in `sheet::export`.

mod page;
mod plot;
mod records;
mod sections;
mod sheet;
mod sources;
mod words;

use anyhow::Result;
use foldwise_analysis::metrics::Metric;
use foldwise_api::{Artifact, Kind, Parameters, Stage, Study, Summariser, Table, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::sheet::inert;
use self::sources::Sources;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[Kind::of::<Report>()];

/// Writes `results/<name>/report.html`, which opens offline and starts with the answer in plain words.
///
/// `from` names any of the study's `evaluate`, `significance-test` and `explain` stages. Beside the page, each figure is
/// written as SVG, each table as CSV, Markdown and LaTeX, and a draft of a methods section as text.
///
/// Table: `files` (path, content).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// The page's heading. By default it is the pipeline's name.
    pub title: Option<String>,
    /// The metric that orders the models. By default it is the first that `significance-test` compares, or `macro_f1`.
    pub metric: Option<Metric>,
    /// How many of the best models get a colour and figures of their own. Tables have every model.
    #[schemars(range(min = 1, max = 13))]
    pub models: usize,
    /// How many of the most important columns a figure shows.
    #[schemars(range(min = 1, max = 100))]
    pub columns: usize,
    /// Whether to show single rows: the beeswarms, and one row's explanation with its values. Turn it off for a report
    /// that leaves the people who may see the data.
    pub show_rows: bool,
    /// The row whose explanation is shown, counted from 0 in the source. It must be one that `explain` drew. By default
    /// it is a typical row of the positive or rarest class.
    pub row: Option<u32>,
}

impl Default for Report {
    fn default() -> Self {
        Self { title: None, metric: None, models: 6, columns: 12, show_rows: true, row: None }
    }
}

impl Parameters for Report {
    const KIND: &'static str = "report";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Summary(Box::new(self))
    }
}

impl Summariser for Report {
    fn summarise(&self, study: &dyn Study, _: &Task) -> Result<Artifact> {
        let files = sections::write(&Sources::new(study, self)?)?.into_files()?;
        let table = Table::new()
            .with_text("path", files.iter().map(|(path, _)| path))
            .with_text("content", files.iter().map(|(_, content)| content));
        Ok(Artifact::new().with("files", table.holding_rows()))
    }

    fn gathers_kinds(&self) -> &'static [&'static str] {
        &["evaluate", "significance-test", "explain"]
    }

    fn reads_everything(&self) -> bool {
        true
    }
}
