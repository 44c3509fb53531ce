//! Times `evaluate` and `significance-test` on the predictions that benches/evaluation.py wrote. Prints JSON.

use std::path::PathBuf;

use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use foldwise_api::{Probabilities, TestedModel};
use foldwise_bench_statistics::{Trial, summarise};
use serde_json::json;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args().nth(1).context("give the folder of the predictions")?);
    let read = |name: &str| -> Result<Vec<f64>> {
        Ok(std::fs::read(folder.join(name))?.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect())
    };
    let whole = |name| Ok::<Vec<u32>, anyhow::Error>(read(name)?.into_iter().map(|value| value as u32).collect());
    let (labels, values) = (whole("labels")?, read("probabilities")?);
    let classes = 1 + *labels.iter().max().context("there are no rows")? as usize;
    let (per_model, trial) = (labels.len() * classes, Trial::new(labels, classes, vec![whole("folds")?]));
    let model = |(place, values): (usize, &[f64])| {
        trial.test(place.to_string(), |_, test| {
            let values = test.iter().flat_map(|&row| &values[row as usize * classes..][..classes]);
            Ok(Probabilities::new(classes, values.copied().collect()))
        })
    };
    let models: Vec<TestedModel> = values.chunks_exact(per_model).enumerate().map(model).collect::<Result<_>>()?;

    let mut results = json!({});
    for (kind, table, column) in [("evaluate", "summary", "mean"), ("significance-test", "tests", "statistic")] {
        let start = ProcessTime::now();
        let artifact = summarise(kind, &json!({}), &models)?;
        results[kind] =
            json!({"seconds": start.elapsed().as_secs_f64(), "first": artifact.table(table)?.floats(column)?[0]});
    }
    println!("{results}");
    Ok(())
}
