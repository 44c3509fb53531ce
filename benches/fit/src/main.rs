//! Fits and predicts one model on one fold that `benches/models.py` wrote, and prints the CPU seconds that it took.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use cpu_time::ProcessTime;
use foldwise_api::{Device, Feature, FitData, Frame, Kind, MISSING, Rows, Stage, Task};
use serde::Deserialize;
use serde_json::Value;

const FAMILIES: &[&[Kind]] = &[
    foldwise_classical::KINDS,
    #[cfg(feature = "networks")]
    foldwise_neural::KINDS,
];

/// Read as JSON from standard input.
#[derive(Deserialize)]
struct Job {
    kind: String,
    settings: Value,
    seed: u64,
    /// Holds `train` and `test`, and receives `probabilities`.
    folder: PathBuf,
    classes: usize,
    /// Each column's number of levels, or 0 if it is numeric.
    levels: Vec<usize>,
    /// The fit is repeated until this much time is spent, and the fastest counts.
    least_seconds: f64,
    /// Whether to time the test rows' Shapley values alone, which then take the place of the probabilities.
    #[serde(default)]
    explain: bool,
}

fn main() -> Result<()> {
    let job: Job = serde_json::from_reader(std::io::stdin())?;
    let kind = FAMILIES.iter().copied().flatten().find(|kind| kind.name == job.kind);
    let (stage, _) = (kind.with_context(|| format!("there is no kind `{}`", job.kind))?.build)(&job.settings)?;
    let Stage::Model(learner) = stage else { bail!("`{}` is not a model", job.kind) };
    let data = FitData::new(names(job.classes), read(&job.folder.join("train"), &job.levels)?, None);
    let test = read(&job.folder.join("test"), &job.levels)?;

    let fit = || learner.restore(&learner.fit(&data, &Task::seeded(job.seed))?, Device::Cpu);
    let explained = job.explain.then(fit).transpose()?;
    let (began, mut fastest) = (ProcessTime::now(), f64::INFINITY);
    let answers = loop {
        let start = ProcessTime::now();
        let answers = match &explained {
            Some(model) => model.shapley_values(&test.frame).context("the model has no exact Shapley values")??.values,
            None => fit()?.predict(&test.frame)?.values,
        };
        fastest = fastest.min(start.elapsed().as_secs_f64());
        if began.elapsed().as_secs_f64() >= job.least_seconds {
            break answers;
        }
    };
    let bytes: Vec<u8> = answers.iter().flat_map(|value| value.to_ne_bytes()).collect();
    std::fs::write(job.folder.join("probabilities"), bytes)?;
    println!("{fastest}");
    Ok(())
}

/// Names whose sorted order is their numeric order.
fn names(count: usize) -> Vec<String> {
    (0..count).map(|place| format!("{place:0width$}", width = (count - 1).to_string().len())).collect()
}

/// The file has 64-bit floats, column after column, with the labels last.
fn read(path: &Path, levels: &[usize]) -> Result<Rows> {
    let bytes = std::fs::read(path)?;
    let (cells, _) = bytes.as_chunks();
    let rows = cells.len() / (levels.len() + 1);
    let column = |place: usize| cells[place * rows..][..rows].iter().map(|&cell| f64::from_ne_bytes(cell));
    let codes = |place| column(place).map(|code| if code.is_nan() { MISSING } else { code as u32 }).collect();
    let feature = |(place, &levels): (usize, &usize)| match levels {
        0 => Feature::numeric(format!("x{place}"), column(place).collect()),
        _ => Feature::categorical(format!("x{place}"), names(levels), codes(place)),
    };
    let frame = Frame { features: levels.iter().enumerate().map(feature).collect() };
    Ok(Rows { frame, labels: Arc::new(codes(levels.len())) })
}
