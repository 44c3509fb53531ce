//! `foldwise export`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use foldwise_cache::Damaged;

use super::grid::printable;
use super::progress::Progress;
use super::{Context, PipelineArguments, counted, device, print_diagnostics, say};
use crate::Options;
use crate::model::{Model, Provenance, Scope};
use crate::run::MOST_PASSES;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: PipelineArguments,
    /// A model stage, or one variant of it
    stage: String,
    /// The model file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Average the folds' models, in place of one that is fitted on all rows
    #[arg(long, conflicts_with = "fold")]
    folds: bool,
    /// Only this fold's model, counted from 0
    #[arg(long, value_name = "N")]
    fold: Option<u32>,
    /// The repeat of that fold, counted from 0 [default: 0]
    #[arg(long, value_name = "N", requires = "fold")]
    repeat: Option<u32>,
    /// Allow a model that keeps training rows, such as knn or svm
    #[arg(long)]
    include_rows: bool,
    /// Tasks to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where the folds' networks train, if they are not cached
    #[arg(long, default_value = "auto")]
    device: device::Choice,
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    let Arguments { stage, output, jobs, .. } = arguments;
    super::limit_threads(*jobs);
    let (pipeline, project) = arguments.source.open(context)?;
    print_diagnostics(&pipeline.warnings);
    let scope = match arguments.fold {
        Some(fold) => Scope::Fold { repeat: arguments.repeat.unwrap_or(0), fold },
        None if arguments.folds => Scope::Folds,
        None => Scope::AllRows,
    };
    let id = Model::stage(&pipeline, stage, scope)?;
    Model::check_destination(output)?;
    let accelerators = arguments.device.accelerators_for(&pipeline)?;
    let options = Options { stages: vec![stage.clone()], jobs: *jobs, accelerators, ..Options::default() };
    let mut passes = 1..MOST_PASSES;
    let model = loop {
        let run = crate::run(&pipeline, &project, &options, &mut Progress::default())?;
        anyhow::ensure!(run.results.is_complete(id), "`{stage}` failed, so nothing was exported");
        if let Err(error) = &run.recorded {
            say(format_args!("warning: {error:#}"));
        }
        match Model::of(&run.results, stage, scope) {
            // A table that is damaged, or that a remote lacks, is a miss in the next run.
            Err(error) if error.is::<Damaged>() && passes.next().is_some() => {}
            model => break model?,
        }
    };
    model.save(output, arguments.include_rows)?;
    if let [(class, threshold)] = model.thresholds()[..] {
        say(format_args!("note: it answers `{}` from a probability of {threshold:.4}", printable(class)));
    }
    model.notes().iter().for_each(|note| say(format_args!("note: {}", printable(note))));
    if !model.steps_with_rows().is_empty() {
        say("note: the file holds values of individual training rows");
    }
    let (size, columns) = (ByteSize(output.metadata()?.len()), counted(model.form.fields.len(), "column"));
    say(format_args!("wrote {} ({size}): {}, which reads {columns}", output.display(), described(&model.provenance)));
    Ok(())
}

fn described(provenance: &Provenance) -> String {
    let (stage, training, validation) = (&provenance.stage, provenance.training_rows[0], provenance.validation_rows[0]);
    let rows = match validation {
        0 => counted(training, "row"),
        _ => format!("{} and validated on {validation} more", counted(training, "row")),
    };
    match provenance.scope {
        Scope::AllRows => format!("`{stage}` fitted on {}{rows}", if validation == 0 { "all " } else { "" }),
        Scope::Folds => format!("the mean of `{stage}` over {}", counted(provenance.training_rows.len(), "fold")),
        Scope::Fold { fold, .. } => format!("`{stage}` of fold {fold}, fitted on {rows}"),
    }
}
