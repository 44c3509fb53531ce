use std::ops::Range;
use std::sync::Arc;

use foldwise_api::{Artifact, Device, Feature, FitData, Frame, Indicator, Learner, Matrix, Rows, Stage, Task, Values};
use foldwise_neural::backend::cpu::CpuStack;
use foldwise_neural::backend::{Batches, Examples, Member, Model, Stack, Update};
use foldwise_neural::training::Loss;
use rand::RngExt;
use serde_json::Value;

pub const TEMPERATURE: f32 = 0.7;
pub const SPARSITY: f32 = 0.05;

/// The values of `pattern` in fixtures/pytorch.py.
pub fn pattern(stream: usize, count: usize) -> Vec<f32> {
    let value = |place: u64| ((place * place * 7919 + place * 104_729) % 65521) as f32 / 32768.0 - 1.0;
    (0..count).map(|place| value((place + 1000 * stream + 1) as u64)).collect()
}

/// A fold with patterned weights and rows, which are also its validation rows.
pub fn patterned(mut model: Model, rows: usize, gamma: f64) -> Member {
    model.blueprint.context = pattern(2, model.blueprint.context_rows * model.blueprint.inputs());
    let blueprint = &model.blueprint;
    let matrix = |(place, (weights, _))| {
        let declared: &_ = &blueprint[weights];
        let scale = (declared.rows as f32).sqrt().recip();
        // A variance is positive.
        let shift = if blueprint.is_statistic(weights) { 1.5 } else { 0.0 };
        pattern(10 + place, declared.size()).into_iter().map(move |value| value * scale + shift)
    };
    let examples = || Examples {
        inputs: Matrix { rows, columns: blueprint.inputs(), values: pattern(0, rows * blueprint.inputs()) },
        labels: Arc::new((0..rows).map(|row| (row % blueprint.classes) as u32).collect()),
    };
    Member {
        parameters: blueprint.learned_matrices().enumerate().flat_map(matrix).collect(),
        train: examples(),
        validation: Some(examples()),
        loss: Loss { class_weights: (1..=blueprint.classes).map(|class| 0.5 * class as f64).collect(), gamma },

        model: Arc::new(model),
    }
}

/// Step `number`, from 1, on these rows.
pub fn one_step(member: &Member, rows: Range<usize>, number: usize) -> Option<Batches> {
    let gates = member.model.blueprint.gate_count();
    let mut random = Task::seeded(number as u64).random("keys");
    Some(Batches {
        size: rows.len(),
        order: rows.clone().map(|row| row as u32).collect(),
        row_keys: rows.map(|_| random.random::<u32>() | 1).collect(),
        gate_noise: pattern(1, number * gates).split_off((number - 1) * gates),
        sparsity: SPARSITY,
        updates: vec![Update::new(number, 1e-3, 0.01, 0.1)],
    })
}

/// The mean loss and the gradients of one step on all rows.
pub fn loss_and_gradients(mut stack: Box<dyn Stack + '_>, member: &Member) -> (f64, Vec<f32>) {
    let loss = stack.train(&[one_step(member, 0..member.train.inputs.rows, 1)], TEMPERATURE).unwrap()[0];
    (loss, stack.gradients().unwrap().remove(0))
}

pub fn on_cpu(member: &Member) -> Box<dyn Stack + '_> {
    Box::new(CpuStack::new(pulp::Arch::new(), &[member]))
}

/// The fold on each instruction set that this processor has, and on each of libtorch's devices.
pub fn on_every_backend(member: &Member) -> Vec<(String, Box<dyn Stack + '_>)> {
    let archs = [
        Some(pulp::Arch::Scalar),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(pulp::Arch::V3),
        Some(pulp::Arch::new()),
    ];
    let name = |arch| format!("{arch:?}").chars().take_while(|&it| it != '(').collect();
    let cpu = archs.into_iter().flatten().map(|it| (name(it), Box::new(CpuStack::new(it, &[member])) as _));
    let stack = |device: Device| (device.to_string(), foldwise_neural::backend::stack(device, &[member]).unwrap());
    cpu.chain(torch_devices().into_iter().map(stack)).collect()
}

pub fn torch_devices() -> Vec<Device> {
    let gpus = (0..foldwise_neural::cuda_devices()).map(Device::Cuda);
    foldwise_neural::HAS_TORCH.then_some(Device::TorchCpu).into_iter().chain(gpus).collect()
}

/// Each value is within `tolerance` of the expected one, relative to the largest that is expected.
#[track_caller]
pub fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[T], tolerance: f64, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(0.0, |largest: f64, &value| largest.max(value.into().abs()));
    for (place, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let (actual, expected): (f64, f64) = (actual.into(), expected.into());
        assert!((actual - expected).abs() <= tolerance * scale, "{what}, value {place}: {actual} is not {expected}");
    }
}

pub fn learner(kind: &str, settings: Value) -> Box<dyn Learner> {
    let kind = foldwise_neural::KINDS.iter().find(|it| it.name == kind).unwrap();
    match (kind.build)(&settings).unwrap().0 {
        Stage::Model(learner) => learner,
        _ => panic!("not a model"),
    }
}

pub fn fit(kind: &str, settings: Value, data: &FitData) -> Artifact {
    learner(kind, settings).fit(data, &Task::seeded(1)).unwrap()
}

/// Numeric columns `x0`… in [0, 1), then a three-level column `site` if asked for. `label` gives a row's class.
pub fn table(seed: u64, rows: usize, columns: usize, with_site: bool, label: impl Fn(&[f64], usize) -> u32) -> Rows {
    let mut random = Task::seeded(seed).random("table");
    let values: Vec<Vec<f64>> = (0..rows).map(|_| (0..columns).map(|_| random.random()).collect()).collect();
    let sites: Vec<usize> = (0..rows).map(|_| random.random_range(0..3)).collect();
    let column = |column| Feature::numeric(format!("x{column}"), values.iter().map(|row| row[column]).collect());
    let mut features: Vec<Feature> = (0..columns).map(column).collect();
    if with_site {
        let indicator = |level: usize| Indicator {
            level: level.to_string(),
            values: Arc::new(sites.iter().map(|&site| f64::from(site == level)).collect()),
        };
        features.push(Feature { name: "site".to_owned(), values: Values::Encoded((0..3).map(indicator).collect()) });
    }
    let labels = values.iter().zip(sites).map(|(row, site)| label(row, site)).collect();
    Rows { frame: Frame { features }, labels: Arc::new(labels) }
}

/// The first four fifths train, and the rest validate.
pub fn with_validation(rows: &Rows, classes: usize) -> FitData {
    let places: Vec<u32> = (0..rows.len() as u32).collect();
    let (train, validation) = places.split_at(rows.len() * 4 / 5);
    let classes = (0..classes).map(|class| format!("c{class}")).collect();
    FitData::new(classes, rows.take(train), Some(rows.take(validation)))
}

pub fn texts(artifact: &Artifact, table: &str, column: &str) -> Vec<String> {
    artifact.table(table).unwrap().text(column).unwrap().iter().map(|it| it.unwrap().to_owned()).collect()
}

pub fn floats<'a>(artifact: &'a Artifact, table: &str, column: &str) -> &'a [f64] {
    artifact.table(table).unwrap().floats(column).unwrap()
}
