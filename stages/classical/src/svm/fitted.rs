//! A fitted SVM: its tables, and prediction from them.

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, FitData, Frame, Predictor, Probabilities, Table};

use super::kernel::{Kernel, Points};
use super::probability::{Sigmoid, couple};
use crate::inputs;

/// Rows whose decision values are held at once.
const BLOCK: usize = 1024;

/// A kernel, and how inputs become its points.
pub struct Space {
    pub gamma: f64,
    /// The offset and the degree, unless the kernel is radial.
    pub power: Option<(f64, u32)>,
    /// Subtracted from each input, which saves single precision's digits for what varies.
    pub centres: Vec<f64>,
}

impl Space {
    pub fn kernel(&self) -> Kernel {
        self.power.map_or(Kernel::Radial, |(offset, degree)| Kernel::Power { offset: offset as f32, degree })
    }

    /// `count` rows of `inputs`, of which `row` gives the numbers.
    pub fn points(&self, inputs: &[&[f64]], count: usize, row: impl Fn(usize) -> usize) -> Points {
        let factor = self.gamma.sqrt();
        let value = |point, input: usize| (factor * (inputs[input][row(point)] - self.centres[input])) as f32;
        Points::new(count, inputs.len(), value)
    }
}

/// The machine that tells two classes apart. Its decision value is positive for the second.
pub struct Pair {
    pub classes: [usize; 2],
    /// The support vectors, as places among some rows.
    pub support: Vec<usize>,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub sigmoid: Sigmoid,
}

/// `pairs` refer to the training rows.
pub fn artifact(data: &FitData, space: Space, pairs: &[Pair]) -> Result<Artifact> {
    let support = || pairs.iter().flat_map(|pair| &pair.support).map(|&row| row as u32);
    let mut kept: Vec<u32> = support().collect();
    kept.sort_unstable();
    kept.dedup();
    let vectors: Vec<u32> = support().map(|row| kept.partition_point(|&other| other < row) as u32).collect();
    let owners: Vec<u32> = (0..).zip(pairs).flat_map(|(place, pair)| vec![place; pair.support.len()]).collect();
    let coefficients: Vec<f64> = pairs.iter().flat_map(|pair| pair.coefficients.clone()).collect();

    let each = |value: fn(&Pair) -> f64| pairs.iter().map(value).collect::<Vec<f64>>();
    let summary = Table::new()
        .with_text("first", pairs.iter().map(|pair| &data.classes[pair.classes[0]]))
        .with_text("second", pairs.iter().map(|pair| &data.classes[pair.classes[1]]))
        .with("vectors", pairs.iter().map(|pair| pair.support.len() as u32).collect::<Vec<u32>>())
        .with("intercept", each(|pair| pair.intercept))
        .with("slope", each(|pair| pair.sigmoid.slope))
        .with("offset", each(|pair| pair.sigmoid.offset));
    let (offset, degree) = space.power.unwrap_or((f64::NAN, foldwise_api::NULL_INDEX));
    let kernel =
        Table::new().with("gamma", vec![space.gamma]).with("offset", vec![offset]).with("degree", vec![degree]);
    let counts: Vec<u32> = data.class_counts().into_iter().map(|count| count as u32).collect();
    Ok(Artifact::new()
        .with("pairs", summary)
        .with(
            "coefficients",
            Table::new().with("pair", owners).with("vector", vectors).with("coefficient", coefficients),
        )
        .with("vectors", inputs::store(Table::new(), &data.train.frame.take(&kept))?)
        .with("inputs", inputs::key(&data.train.frame).with("centre", space.centres))
        .with("kernel", kernel)
        .with("classes", Table::new().with_text("class", &data.classes).with("rows", counts)))
}

/// Each two classes that have rows, in the order in which their machines are stored.
pub fn class_pairs(has_rows: &[bool]) -> Vec<[usize; 2]> {
    let present = || (0..has_rows.len()).filter(|&class| has_rows[class]);
    present().flat_map(|first| present().filter(move |&second| first < second).map(move |it| [first, it])).collect()
}

pub struct Fitted {
    space: Space,
    has_rows: Vec<bool>,
    /// Each with its support vectors, listed.
    pairs: Vec<(Pair, Vec<f32>)>,
}

impl Fitted {
    pub fn restore(artifact: &Artifact) -> Result<Self> {
        let (kernel, key, summary) = (artifact.table("kernel")?, artifact.table("inputs")?, artifact.table("pairs")?);
        ensure!(kernel.rows() == 1 && key.rows() > 0, crate::DAMAGED);
        let (offset, degree) = (kernel.floats("offset")?[0], kernel.indices("degree")?[0]);
        ensure!(offset.is_nan() || degree <= super::MAX_DEGREE, crate::DAMAGED);
        let power = (!offset.is_nan()).then_some((offset, degree));
        let space = Space { gamma: kernel.floats("gamma")?[0], power, centres: key.floats("centre")?.to_vec() };
        let vectors = artifact.table("vectors")?;
        let points = space.points(&inputs::stored(vectors, key)?, vectors.rows(), |row| row);

        let has_rows: Vec<bool> = artifact.table("classes")?.indices("rows")?.iter().map(|&rows| rows > 0).collect();
        let (classes, coefficients) = (class_pairs(&has_rows), artifact.table("coefficients")?);
        ensure!(classes.len() == summary.rows() && has_rows.contains(&true), crate::DAMAGED);
        let mut pairs = Vec::new();
        for (place, classes) in classes.into_iter().enumerate() {
            let sigmoid = Sigmoid { slope: summary.floats("slope")?[place], offset: summary.floats("offset")?[place] };
            let intercept = summary.floats("intercept")?[place];
            pairs.push(Pair { classes, support: Vec::new(), coefficients: Vec::new(), intercept, sigmoid });
        }
        let places = coefficients.indices("pair")?.iter().zip(coefficients.indices("vector")?);
        for ((&pair, &vector), &coefficient) in places.zip(coefficients.floats("coefficient")?) {
            ensure!((pair as usize) < pairs.len() && (vector as usize) < vectors.rows(), crate::DAMAGED);
            pairs[pair as usize].support.push(vector as usize);
            pairs[pair as usize].coefficients.push(coefficient);
        }
        let with_vectors = |pair: Pair| {
            let listed = points.listed(pair.support.iter().copied());
            (pair, listed)
        };
        Ok(Self { space, has_rows, pairs: pairs.into_iter().map(with_vectors).collect() })
    }
}

impl Predictor for Fitted {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let (inputs, classes) = (inputs::expect(frame, self.space.centres.len())?, self.has_rows.len());
        let mut values = self.has_rows.iter().map(|&it| f64::from(it)).collect::<Vec<f64>>().repeat(frame.rows());
        let mut scratch = Vec::new();
        for (block, values) in values.chunks_mut(BLOCK * classes).enumerate() {
            let count = values.len() / classes;
            let points = self.space.points(&inputs, count, |row| block * BLOCK + row);
            let mut decisions = vec![0.0; self.pairs.len() * count];
            for ((pair, listed), decisions) in self.pairs.iter().zip(decisions.chunks_exact_mut(count)) {
                decisions.fill(pair.intercept);
                self.space.kernel().add_sums(&points, listed, &pair.coefficients, decisions);
            }
            ensure!(decisions.iter().all(|decision| decision.is_finite()), crate::TOO_LARGE);
            for (row, shares) in values.chunks_exact_mut(classes).enumerate() {
                let pairs = self.pairs.iter().zip(decisions.chunks_exact(count)).map(|((pair, _), decisions)| {
                    (pair.classes[0], pair.classes[1], pair.sigmoid.probability(decisions[row]))
                });
                couple(pairs, shares, &mut scratch);
            }
        }
        Ok(Probabilities::new(classes, values))
    }
}
