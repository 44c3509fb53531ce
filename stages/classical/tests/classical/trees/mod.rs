//! The tree ensembles.

mod boosting;
mod forests;
mod originals;
mod shapley;
mod storage;

use std::sync::Arc;

use foldwise_api::{Feature, FitData, Frame, Indicator, MISSING, Predictor, Task, Values};
use rand::RngExt;

use crate::support::training;

const FORESTS: [&str; 2] = ["random-forest", "extra-trees"];
const BOOSTERS: [&str; 6] =
    ["adaboost", "gradient-boosting", "hist-gradient-boosting", "xgboost", "lightgbm", "catboost"];

fn categorical(name: &str, levels: u32, codes: Vec<u32>) -> Feature {
    Feature::categorical(name, (0..levels).map(|level| format!("{level:05}")).collect(), codes)
}

fn encoded(name: &str, levels: u32, codes: &[u32]) -> Feature {
    let indicator = |level| Indicator {
        level: format!("{level}"),
        values: Arc::new(codes.iter().map(|&code| f64::from(code == level)).collect()),
    };
    Feature { name: name.into(), values: Values::Encoded((0..levels).map(indicator).collect()) }
}

/// Three numbers and a category, which all bear on the class. If `raw`, there are gaps and nothing is encoded.
fn mixed(rows: usize, classes: u32, raw: bool, seed: u64) -> FitData {
    let mut random = Task::seeded(seed).random("table");
    let labels: Vec<u32> = (0..rows).map(|_| random.random_range(0..classes)).collect();
    let mut features = Vec::new();
    for column in 0..3 {
        let mut value = |&label: &u32| match raw && column == 0 && random.random_bool(0.2) {
            true => f64::NAN,
            false => f64::from((label + column) % classes) + 3.0 * random.random::<f64>(),
        };
        features.push(Feature::numeric(format!("x{column}"), labels.iter().map(&mut value).collect()));
    }
    let mut codes: Vec<u32> = labels.iter().map(|label| (2 * label + random.random_range(0..4)) % 6).collect();
    if raw {
        codes.iter_mut().step_by(9).for_each(|code| *code = MISSING);
    }
    features.push(if raw { categorical("site", 6, codes) } else { encoded("site", 6, &codes) });
    training(Frame { features }, labels)
}

/// Each kind with a table that it takes.
fn each_kind(rows: usize, classes: u32) -> impl Iterator<Item = (&'static str, FitData)> {
    FORESTS.into_iter().chain(BOOSTERS).map(move |kind| (kind, mixed(rows, classes, BOOSTERS.contains(&kind), 1)))
}

fn accuracy(model: &dyn Predictor, data: &FitData) -> f64 {
    let predicted = model.predict(&data.train.frame).unwrap().predicted();
    let right = predicted.iter().zip(data.train.labels.iter()).filter(|(predicted, label)| predicted == label);
    right.count() as f64 / data.train.len() as f64
}
