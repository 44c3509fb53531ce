//! Rows a second of `gate-train` at the DFSel-FT paper's size, on one thread: `speed [COLUMNS [SETTINGS_JSON]]`.
//!
//! Training is a whole fit, with its shuffling and its tables. Prediction goes from a frame to probabilities.
//! `steps` has the rate of bare training steps on each instruction set that this processor has.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use cpu_time::ProcessTime;
use foldwise_api::{Device, Feature, FitData, Frame, Rows, Stage, Task};
use foldwise_neural::backend::cpu::CpuStack;
use foldwise_neural::backend::{Batches, Blueprint, Examples, Member, Stack, Update};
use foldwise_neural::networks::{Architecture, Transformer};
use foldwise_neural::training::Loss;
use rand::RngExt;
use serde_json::{Value, json};

const BATCH: usize = 128;
const ROWS: usize = BATCH * 50;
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
    println!("{}", json!({ "train": train, "predict": predict, "steps": steps_by_instruction_set(&data)? }));
    Ok(())
}

fn steps_by_instruction_set(data: &FitData) -> Result<Value> {
    let blueprint = Blueprint::new(vec![1; data.train.frame.width()], 3, true);
    let model = Arc::new(Architecture::Transformer(Transformer::default()).build(blueprint, 0.1)?);
    let mut random = Task::seeded(0).random("steps");
    let batches = [Some(Batches {
        size: BATCH,
        order: (0..ROWS as u32).collect(),
        row_keys: (0..ROWS).map(|_| random.random::<u32>() | 1).collect(),
        gate_noise: vec![0.0; ROWS / BATCH * model.blueprint.gate_count()],
        sparsity: 1e-3,
        updates: (1..=ROWS / BATCH).map(|step| Update::new(step, 1e-3, 0.01, 1e-4)).collect(),
    })];
    let member = Member {
        parameters: model.blueprint.starting_parameters(&mut random),
        model,
        train: Examples { inputs: data.train.frame.matrix(|value| value as f32)?, labels: data.train.labels.clone() },
        validation: None,
        loss: Loss { class_weights: vec![1.0; 3], gamma: 2.0 },
    };
    let sets = [
        #[cfg(target_arch = "x86_64")]
        ("AVX2", pulp::x86::V3::try_new().map(pulp::Arch::V3)),
        ("widest", Some(pulp::Arch::new())),
    ];
    let mut rates = json!({});
    for (name, arch) in sets.into_iter().filter_map(|(name, arch)| Some((name, arch?))) {
        let mut stack = CpuStack::new(arch, &[&member]);
        rates[name] = median_rate(ROWS, || stack.train(&batches, 1.0).map(drop))?.into();
    }
    Ok(rates)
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
