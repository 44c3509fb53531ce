//! How often each test claims a difference between equally good models. Prints a Markdown table.
//!
//!     cargo run --release -p foldwise-bench-statistics --bin false-claims [STUDIES]
//!
//! Each study draws a new table and cross-validates one learner ten times, each time on five columns of its own. All
//! sets of columns are drawn alike, so the ten models are equally good in expectation while their training rows overlap
//! as in any cross-validation. The study of two models takes the first two.

use anyhow::{Result, bail};
use foldwise_api::{Artifact, Device, Feature, FitData, Frame, Random, Rows, Stage, Task, TestedModel};
use foldwise_bench_statistics::{Trial, stage, summarise};
use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde_json::{Value, json};

const ROWS: usize = 200;
const POSITIVE_SHARE: f64 = 0.3;
const COLUMNS: usize = 5;
const MODELS: [usize; 2] = [2, 10];
const TESTS: [&str; 6] = ["corrected-t", "paired-t", "wilcoxon", "delong", "mcnemar", "nemenyi"];

#[derive(Clone)]
struct Scenario {
    kind: &'static str,
    settings: Value,
    folds: u32,
    repeats: usize,
    /// How far apart the classes' means are in each column, in standard deviations.
    signal: f64,
    /// The same for the first model's columns.
    first_signal: f64,
}

fn scenarios() -> Vec<Scenario> {
    let usual = Scenario {
        kind: "logistic-regression",
        settings: json!({}),
        folds: 10,
        repeats: 1,
        signal: 0.5,
        first_signal: 0.5,
    };
    vec![
        usual.clone(),
        Scenario { folds: 5, ..usual.clone() },
        Scenario { folds: 5, repeats: 5, ..usual.clone() },
        Scenario { repeats: 10, ..usual.clone() },
        Scenario { signal: 0.0, first_signal: 0.0, ..usual.clone() },
        Scenario { kind: "knn", settings: json!({"neighbours": 1}), ..usual.clone() },
        // Not a false claim: this one shows that the tests can find something.
        Scenario { first_signal: 1.0, ..usual },
    ]
}

fn main() -> Result<()> {
    let studies: u64 = std::env::args().nth(1).map_or(Ok(2000), |given| given.parse())?;
    println!("| Learner | Folds | Signal | Models | Verdict | {} |\n|{}", TESTS.join(" | "), "---|".repeat(11));
    for scenario in scenarios() {
        let claims: Vec<_> = (0..studies).into_par_iter().map(|seed| scenario.study(seed)).collect::<Result<_>>()?;
        let Scenario { kind, folds, repeats, signal, first_signal, .. } = scenario;
        let signal =
            if signal == first_signal { signal.to_string() } else { format!("{signal}, first {first_signal}") };
        for (size, models) in MODELS.iter().enumerate() {
            let rate = |test: usize| claims.iter().filter(|study| study[size][test]).count() as f64 / studies as f64;
            let mut rates: Vec<String> = (0..=TESTS.len()).map(|test| format!("{:.1}%", 100.0 * rate(test))).collect();
            if *models < 3 {
                // Nemenyi's test needs three.
                rates[TESTS.len()].clear();
            }
            println!("| {kind} | {repeats} x {folds} | {signal} | {models} | {} |", rates.join(" | "));
        }
    }
    Ok(())
}

impl Scenario {
    /// For each number of models: whether the verdict calls any model beaten, then whether each test does for any pair.
    fn study(&self, seed: u64) -> Result<Vec<Vec<bool>>> {
        let Stage::Model(learner) = stage(self.kind, &self.settings)? else { bail!("`{}` is no model", self.kind) };
        let task = Task::seeded(seed);
        let mut random = task.random("table");
        let labels: Vec<u32> = (0..ROWS).map(|_| random.random_bool(POSITIVE_SHARE).into()).collect();
        let repeats = (0..self.repeats).map(|_| stratified(&labels, self.folds, &mut random));
        let trial = Trial::new(labels.clone(), 2, repeats.collect());

        let mut models: Vec<TestedModel> = Vec::new();
        for model in 0..MODELS[1] {
            let signal = if model == 0 { self.first_signal } else { self.signal };
            let column = |place: usize| {
                let values = labels.iter().map(|&label| signal * f64::from(label) + normal(&mut random));
                Feature::numeric(place.to_string(), values.collect())
            };
            let rows =
                Rows { frame: Frame { features: (0..COLUMNS).map(column).collect() }, ..trial.data().rows.clone() };
            models.push(trial.test(model.to_string(), |train, test| {
                let data = FitData::new(trial.data().classes.names.clone(), rows.take(train), None);
                learner.restore(&learner.fit(&data, &task)?, Device::Cpu)?.predict(&rows.frame.take(test))
            })?);
        }
        MODELS
            .iter()
            .map(|&count| claims(&summarise("significance-test", &json!({}), &models[..count].to_vec())?))
            .collect()
    }
}

/// The tests on folds are read on the verdict's metric.
fn claims(artifact: &Artifact) -> Result<Vec<bool>> {
    let (verdict, table) = (artifact.table("verdict")?, artifact.table("tests")?);
    let (tests, metrics, p_holm) = (table.text("test")?, table.text("metric")?, table.floats("p_holm")?);
    let metric = verdict.text("metric")?.get(0);
    let claims = TESTS.map(|test| {
        let counts =
            |row| tests.get(row) == Some(test) && (metrics.get(row) == metric || ["delong", "mcnemar"].contains(&test));
        (0..table.rows()).any(|row| counts(row) && p_holm[row] < 0.05)
    });
    Ok([&[verdict.indices("beaten")?[0] > 0][..], &claims].concat())
}

fn stratified(labels: &[u32], folds: u32, random: &mut Random) -> Vec<u32> {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.shuffle(random);
    order.sort_by_key(|&row| labels[row]);
    let mut fold_of = vec![0; labels.len()];
    order.into_iter().zip((0..folds).cycle()).for_each(|(row, fold)| fold_of[row] = fold);
    fold_of
}

/// By Box and Muller's method.
fn normal(random: &mut Random) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * random.random::<f64>()).cos()
}
