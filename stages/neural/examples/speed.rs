//! Rows a second of `gate-train` at the DFSel-FT paper's size, on one thread: `speed [COLUMNS [SETTINGS_JSON]]`.
//!
//! Training is a whole fit, with its shuffling and its tables. Prediction goes from a frame to probabilities.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use cpu_time::ProcessTime;
use foldwise_api::{Device, Feature, FitData, Frame, Rows, Stage, Task};
use rand::RngExt;
use serde_json::{Value, json};

const ROWS: usize = 128 * 50;
const REPEATS: usize = 7;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let columns: usize = arguments.next().map_or(Ok(28), |text| text.parse())?;
    let mut settings: Value = serde_json::from_str(&arguments.next().unwrap_or_else(|| "{}".to_owned()))?;
    let epochs = settings["epochs"].as_u64().unwrap_or(1) as usize;
    (settings["epochs"], settings["loss"]) = (json!(epochs), json!("focal"));
    let kind = foldwise_neural::KINDS.iter().find(|kind| kind.name == "gate-train").context("no gate-train")?;
    let (Stage::Model(learner), _) = (kind.build)(&settings)? else { bail!("gate-train is no model") };

    let task = Task::seeded(0);
    let mut random = task.random("rows");
    let feature = |column| Feature::numeric(format!("x{column}"), (0..ROWS).map(|_| random.random()).collect());
    let frame = Frame { features: (0..columns).map(feature).collect() };
    let labels = Arc::new((0..ROWS).map(|_| random.random_range(0..3)).collect());
    let data = FitData::new(["a", "b", "c"].map(String::from).to_vec(), Rows { frame, labels }, None);

    let predictor = learner.restore(&learner.fit(&data, &task)?, Device::Cpu)?;
    let train = median_rate(ROWS * epochs, || learner.fit(&data, &task).map(drop))?;
    let predict = median_rate(ROWS, || predictor.predict(&data.train.frame).map(drop))?;
    println!("{}", json!({ "train": train, "predict": predict }));
    Ok(())
}

fn median_rate(rows: usize, mut work: impl FnMut() -> Result<()>) -> Result<u64> {
    let mut rates = Vec::new();
    for _ in 0..REPEATS {
        let start = ProcessTime::now();
        work()?;
        rates.push((rows as f64 / start.elapsed().as_secs_f64()) as u64);
    }
    rates.sort_unstable();
    Ok(rates[REPEATS / 2])
}
