//! Times data stages on all rows of a table, for `benches/data.py`.
//!
//! Each argument is a stage as JSON, `{"kind": "load", "path": ...}`. The first is `load`, and each later one is given
//! the loaded rows. A line of JSON per stage gives its least CPU time over `REPEATS` runs, and its notes.

use std::path::Path;

use anyhow::{Context, Result, bail};
use cpu_time::ProcessTime;
use foldwise_api::{Dataset, FitData, SourceFile, Stage, Task};
use serde_json::{Map, Value, json};

fn main() -> Result<()> {
    let repeats: usize = std::env::var("REPEATS").map_or(Ok(1), |it| it.parse())?;
    let mut loaded = None;
    for argument in std::env::args().skip(1) {
        let mut settings: Map<String, Value> = serde_json::from_str(&argument)?;
        let name = settings.remove("kind").context("a stage has no kind")?;
        let kind = foldwise_data::KINDS.iter().find(|kind| name == kind.name).context("unknown kind")?;
        let (stage, _) = (kind.build)(&settings.into())?;
        let (mut seconds, mut outcome) = (f64::INFINITY, (0, Vec::new()));
        for _ in 0..repeats {
            let start = ProcessTime::now();
            outcome = run(&stage, &mut loaded)?;
            seconds = seconds.min(start.elapsed().as_secs_f64());
        }
        println!("{}", json!({ "kind": name, "seconds": seconds, "rows": outcome.0, "notes": outcome.1 }));
    }
    Ok(())
}

/// The rows that result, and the notes.
fn run(stage: &Stage, loaded: &mut Option<Dataset>) -> Result<(usize, Vec<String>)> {
    if let Stage::Source(source) = stage {
        *loaded = None;
        let read = |path| Ok(SourceFile { bytes: std::fs::read(&path)?, path });
        let files = source.locate(Path::new(""), false)?.into_iter().map(read).collect::<Result<_>>()?;
        let artifact = source.read(files, &[])?;
        let notes = artifact.notes.clone();
        return Ok((loaded.insert(source.restore(artifact)?).rows.len(), notes));
    }
    let table = loaded.as_ref().context("the first stage must be `load`")?;
    let (data, task) = (FitData::new(table.classes.names.clone(), table.rows.clone(), None), Task::seeded(1));
    Ok(match stage {
        Stage::Split(splitter) => (table.rows.len(), splitter.split(table, &task)?.notes),
        Stage::Transform(transformer) => {
            let artifact = transformer.fit(&data, &task)?;
            (transformer.restore(&artifact)?.apply(&data.train.frame)?.rows(), artifact.notes)
        }
        Stage::Resample(resampler) => {
            let artifact = resampler.fit(&data, &task)?;
            (resampler.apply(&artifact, &data.train)?.len(), artifact.notes)
        }
        _ => bail!("this is no data stage"),
    })
}
