//! From a frame's numbers to a network's inputs: each input is a curve of one number, less a centre.

use std::iter::repeat_n;

use anyhow::{Context, Result, bail, ensure};
use foldwise_api::{Frame, Matrix, Table, Values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::Blueprint;

/// A bin's edge is the mean of this many neighbouring values, so that a model holds no row's own value.
const ROWS_IN_AN_EDGE: usize = 5;
/// Narrower bins would only fit noise.
const FEWEST_ROWS_IN_A_BIN: usize = 32;
/// The longest and shortest waves of `periodic`, in standard deviations for each radian.
const SPANS: [f64; 2] = [2.0, 0.125];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Embedding {
    /// The number as it is.
    None,
    /// The number's distance from its training mean, in standard deviations.
    Standard,
    /// How far the number is through each of `bins` quantile bins, from 0 to 1. It lets a network find sharp thresholds
    /// in skewed columns, and needs no `scale` stage.
    PiecewiseLinear,
    /// The standardised number, and `bins` sines and cosines of it at fixed frequencies.
    Periodic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Curve {
    Indicator,
    Line,
    Ramp,
    Sine,
    Cosine,
}

/// In the order of [`Curve`].
const CURVES: [(Curve, &str); 5] = [
    (Curve::Indicator, "indicator"),
    (Curve::Line, "line"),
    (Curve::Ramp, "ramp"),
    (Curve::Sine, "sine"),
    (Curve::Cosine, "cosine"),
];

/// `curve((number - start) / span) - centre`.
#[derive(Clone, Copy)]
struct Input {
    /// The number's place among the frame's.
    source: usize,
    curve: Curve,
    start: f64,
    span: f64,
    centre: f32,
}

impl Input {
    fn of(self, number: f64) -> f32 {
        let x = (number - self.start) / self.span;
        let value = match self.curve {
            Curve::Indicator | Curve::Line => x,
            Curve::Ramp => x.clamp(0.0, 1.0),
            Curve::Sine => x.sin(),
            Curve::Cosine => x.cos(),
        };
        value as f32 - self.centre
    }
}

pub struct Inputs {
    inputs: Vec<Input>,
    /// Each column's name, and how many of the inputs are its own.
    columns: Vec<(String, usize)>,
}

impl Inputs {
    /// With `centred` every input has a mean of 0 over these rows. Embedded numbers always do.
    pub fn fit(frame: &Frame, embedding: Embedding, bins: usize, centred: bool) -> Result<Self> {
        let (mut inputs, mut columns, mut source) = (Vec::new(), Vec::new(), 0);
        for feature in &frame.features {
            let (first, is_categorical) = (inputs.len(), matches!(feature.values, Values::Encoded(_)));
            for values in feature.inputs()? {
                ensure!(values.iter().fold(true, |fits, &it| fits & (it as f32).is_finite()), too_large(&feature.name));
                let curves =
                    if is_categorical { vec![(Curve::Indicator, 0.0, 1.0)] } else { curves(values, embedding, bins) };
                for (curve, start, span) in curves {
                    let mut input = Input { source, curve, start, span, centre: 0.0 };
                    if centred || (!is_categorical && embedding != Embedding::None) {
                        input.centre = mean(values.iter().map(|&value| input.of(value).into())) as f32;
                    }
                    inputs.push(input);
                }
                source += 1;
            }
            columns.push((feature.name.clone(), inputs.len() - first));
        }
        Ok(Self { inputs, columns })
    }

    pub fn blueprint(&self, classes: usize, gated: bool) -> Blueprint {
        let mut blueprint = Blueprint::new(self.columns.iter().map(|(_, width)| *width).collect(), classes, gated);
        blueprint.categorical = self.by_column().map(|inputs| inputs[0].curve == Curve::Indicator).collect();
        blueprint
    }

    fn by_column(&self) -> impl Iterator<Item = &[Input]> {
        self.columns.iter().scan(self.inputs.as_slice(), |rest, (_, width)| rest.split_off(..*width))
    }

    /// The rows as a network takes them.
    pub fn of(&self, frame: &Frame) -> Result<Matrix<f32>> {
        // A block of rows stays in cache while each input is written into it.
        const BLOCK: usize = 64;
        let expected = self.by_column().map(|inputs| inputs[inputs.len() - 1].source + 1 - inputs[0].source);
        let widths = frame.features.iter().map(|feature| feature.width());
        ensure!(widths.eq(expected), "the rows have other columns than the network was trained on");

        let (numbers, rows, columns) = (frame.inputs()?, frame.rows(), self.inputs.len());
        let mut values = vec![0.0; rows * columns];
        for (block, target) in values.chunks_mut(BLOCK * columns).enumerate() {
            for (place, input) in self.inputs.iter().enumerate() {
                for (row, &number) in target.chunks_exact_mut(columns).zip(&numbers[input.source][block * BLOCK..]) {
                    row[place] = input.of(number);
                }
            }
        }
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            let place = values.iter().position(|value| !value.is_finite()).unwrap_or(0) % columns;
            bail!(too_large(self.names().nth(place).unwrap_or_default()));
        }
        Ok(Matrix { rows, columns, values })
    }

    /// For each input, its column's name.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().flat_map(|(name, width)| repeat_n(name.as_str(), *width))
    }

    pub fn table(&self) -> Table {
        let inputs = || self.inputs.iter();
        Table::new()
            .with_text("feature", self.names())
            .with_text("curve", inputs().map(|it| CURVES[it.curve as usize].1))
            .with("start", inputs().map(|it| it.start).collect::<Vec<_>>())
            .with("span", inputs().map(|it| it.span).collect::<Vec<_>>())
            .with("centre", inputs().map(|it| it.centre).collect::<Vec<_>>())
    }

    pub fn from_table(table: &Table) -> Result<Self> {
        let (starts, spans, centres) = (table.floats("start")?, table.floats("span")?, table.floats32("centre")?);
        let (mut inputs, mut columns, mut sources) = (Vec::new(), Vec::<(String, usize)>::new(), 0);
        for (place, (name, curve)) in table.text("feature")?.iter().zip(table.text("curve")?.iter()).enumerate() {
            let name = name.context("an input has no column")?;
            let &(curve, _) = CURVES.iter().find(|it| Some(it.1) == curve).context("an input has an unknown curve")?;
            match columns.last_mut().filter(|last| last.0 == name) {
                Some(last) => (last.1, sources) = (last.1 + 1, sources + usize::from(curve == Curve::Indicator)),
                None => {
                    columns.push((name.to_owned(), 1));
                    sources += 1;
                }
            }
            inputs.push(Input {
                source: sources - 1,
                curve,
                start: starts[place],
                span: spans[place],
                centre: centres[place],
            });
        }
        ensure!(!inputs.is_empty(), "the network has no inputs");
        Ok(Self { inputs, columns })
    }
}

fn too_large(name: &str) -> String {
    format!("column `{name}` has a value too large for a network: use `scale` with `method: quantile`")
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// The curve, start and span of each input that a numeric column becomes: at least one.
fn curves(values: &[f64], embedding: Embedding, bins: usize) -> Vec<(Curve, f64, f64)> {
    let standard = || {
        let centre = mean(values.iter().copied());
        let spread = mean(values.iter().map(|value| (value - centre).powi(2))).sqrt();
        // A constant column's spread is only rounding.
        (Curve::Line, centre, if spread > 1e-9 * centre.abs() { spread } else { 1.0 })
    };
    match embedding {
        Embedding::None => vec![(Curve::Line, 0.0, 1.0)],
        Embedding::Standard => vec![standard()],
        Embedding::PiecewiseLinear => match edges(values, bins) {
            edges if edges.len() < 2 => vec![standard()],
            edges => edges.windows(2).map(|bin| (Curve::Ramp, bin[0], bin[1] - bin[0])).collect(),
        },
        Embedding::Periodic => {
            let (line @ (_, centre, spread), last) = (standard(), (bins.div_ceil(2) - 1).max(1) as f64);
            let wave = |wave: usize| {
                let span = SPANS[0] * (SPANS[1] / SPANS[0]).powf((wave / 2) as f64 / last);
                ([Curve::Sine, Curve::Cosine][wave % 2], centre, span * spread)
            };
            std::iter::once(line).chain((0..bins).map(wave)).collect()
        }
    }
}

/// Evenly spaced quantiles from the lowest values to the highest, without repeats.
fn edges(values: &[f64], bins: usize) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let (bins, rows) = (bins.min(values.len() / FEWEST_ROWS_IN_A_BIN).max(1), ROWS_IN_AN_EDGE.min(values.len()));
    let edge = |bin: usize| mean(sorted[bin * (values.len() - rows) / bins..][..rows].iter().copied());
    let mut edges: Vec<f64> = (0..=bins).map(edge).collect();
    edges.dedup();
    edges
}
