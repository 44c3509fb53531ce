//! The `explain` stage, on models that are formulas.

mod lime;
mod shap;
mod tables;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use foldwise_analysis::explain::{Explain, Method};
use foldwise_api::{
    Artifact, Chain, Classes, Explainer, Feature, FittedFold, Frame, OneOrMany, Predictor, Probabilities, Rows, Table,
    Task, Transform, Values,
};
use rand::RngExt;

type OfRow = dyn Fn(&[f64]) -> f64 + Send + Sync;

/// The probability of class `yes` from a row's inputs. It remembers each row that it is asked about.
struct Formula {
    probability: Box<OfRow>,
    seen: Mutex<Vec<Vec<f64>>>,
}

impl Formula {
    fn new(probability: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { probability: Box::new(probability), seen: Mutex::default() })
    }
}

fn inputs(frame: &Frame, row: usize) -> Vec<f64> {
    let of_feature = |feature: &Feature| match &feature.values {
        Values::Numeric(values) => vec![values[row]],
        Values::Categorical { codes, .. } => vec![codes[row].into()],
        Values::Encoded(indicators) => indicators.iter().map(|it| it.values[row]).collect(),
    };
    frame.features.iter().flat_map(of_feature).collect()
}

impl Predictor for Formula {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let rows: Vec<Vec<f64>> = (0..frame.rows()).map(|row| inputs(frame, row)).collect();
        let values = rows.iter().map(|row| (self.probability)(row)).flat_map(|p| [1.0 - p, p]).collect();
        self.seen.lock().unwrap().extend(rows);
        Ok(Probabilities::new(2, values))
    }
}

struct Case {
    chain: Chain,
    fitted: Vec<(&'static str, Arc<Artifact>)>,
    train: Rows,
    test: Rows,
}

impl Case {
    /// Every tenth row is a `yes`.
    fn new(model: Arc<dyn Predictor>, train: Frame, test: Frame) -> Self {
        let labelled = |frame: Frame| {
            let labels = (0..frame.rows()).map(|row| u32::from(row % 10 == 9)).collect();
            Rows { frame, labels: Arc::new(labels) }
        };
        let chain = Chain { transforms: Vec::new(), predictor: model };
        Self { chain, fitted: Vec::new(), train: labelled(train), test: labelled(test) }
    }

    fn through(mut self, transform: impl Transform + 'static) -> Self {
        self.chain.transforms.push(Arc::new(transform));
        self
    }

    /// Test rows are numbered from 1000 in the source.
    fn explain(&self, settings: &Explain, seed: u64) -> Result<Artifact> {
        let fold = FittedFold {
            chain: &self.chain,
            fitted: &self.fitted,
            classes: &Classes { names: vec!["no".into(), "yes".into()], positive: Some(1) },
            train: &self.train,
            test: &self.test,
            test_source_rows: &(1000..).take(self.test.len()).collect::<Vec<u32>>(),
        };
        settings.explain(&fold, &Task::seeded(seed))
    }
}

fn only(method: Method) -> Explain {
    Explain { methods: Some(OneOrMany(vec![method])), ..Explain::default() }
}

/// Columns `x0`, `x1` and so on, each with `levels` equally likely values from 0 to below 1.
fn uniform(rows: usize, columns: usize, levels: u32, seed: u64) -> Frame {
    let mut random = Task::seeded(seed).random("table");
    let mut values = || (0..rows).map(|_| f64::from(random.random_range(0..levels)) / f64::from(levels)).collect();
    Frame { features: (0..columns).map(|column| Feature::numeric(format!("x{column}"), values())).collect() }
}

/// A column's values in the rows of class `yes`.
fn for_yes(table: &Table, column: &str) -> Vec<f64> {
    let rows = table.floats(column).unwrap().iter().zip(table.text("class").unwrap().iter());
    rows.filter(|(_, class)| *class == Some("yes")).map(|(&value, _)| value).collect()
}

fn largest_gap(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().all(|value| value.is_finite()), "{found:?}");
    found.iter().zip(expected).map(|(found, expected)| (found - expected).abs()).fold(0.0, f64::max)
}
