//! LIME for tables (Ribeiro, Singh and Guestrin, 2016): a weighted ridge regression of the model's probabilities on
//! whether each column is in the explained row's quartile or level.
//!
//! LIME draws its perturbed rows from the training distribution, not around the explained row. One draw, which the
//! model sees once, therefore serves every row of the fold; only the indicators and the weights differ.

use anyhow::{Context, Result};
use foldwise_api::sums::{add_scaled, dot};
use foldwise_api::{Feature, FittedFold, Frame, MISSING, Task, Values, cholesky};
use rand::RngExt;

use super::hybrids::Hybrids;
use super::{Explanation, sample};
use crate::statistics::{quantile, sorted_defined};

const RIDGE_PENALTY: f64 = 1.0;
/// The kernel's width is this times the square root of the number of columns.
const KERNEL_WIDTH: f64 = 0.75;

pub fn explain(samples: usize, fold: &FittedFold, rows: &Frame, task: &Task) -> Result<Explanation> {
    let mut random = task.random("lime");
    let donors = fold.train.frame.take(&sample::stratified(&fold.train.labels, samples, &mut random));
    let hybrids = Hybrids::new(fold.chain, &[rows, &donors])?;
    let explained = rows.rows();

    // By column and sample, the pool row that gives the value. The explained row itself is the last sample.
    let pool = explained as u32..(explained + donors.rows()) as u32;
    let draw = |_| (1..samples).map(|_| random.random_range(pool.clone())).collect();
    let sources: Vec<Vec<u32>> = hybrids.features().iter().map(draw).collect();
    let drawn = hybrids.predict(samples - 1, |sample, column| sources[column][sample])?;
    let own = hybrids.predict(explained, |row, _| row as u32)?;
    let mut targets: Vec<Vec<f64>> = (0..drawn.classes).map(|class| drawn.of_class(class)).collect();

    let mut bins = Vec::new();
    for (feature, sources) in hybrids.features().iter().zip(&sources) {
        let place = rows.features.iter().position(|it| it.name == feature.name);
        let place = place.with_context(|| format!("the table has no column `{}`", feature.name))?;
        let of_pool = bin(&rows.features[place], &donors.features[place]);
        let of_samples: Vec<u32> = sources.iter().map(|&row| of_pool[row as usize]).collect();
        bins.push((of_pool, of_samples));
    }

    let mut explanation = Explanation::default();
    for (row, own) in own.rows().enumerate() {
        let matches = |(of_pool, of_samples): &(Vec<u32>, Vec<u32>)| {
            of_samples.iter().map(|&bin| f64::from(bin == of_pool[row])).chain([1.0]).collect()
        };
        let surrogate = Surrogate::new(bins.iter().map(matches).collect());
        for (target, &own) in targets.iter_mut().zip(own) {
            target.truncate(samples - 1);
            target.push(own);
            surrogate.fit(target, &mut explanation);
        }
    }
    Ok(explanation)
}

/// The bin of each explained row, then of each donor: a level, or a quartile of the donors. Missing is a bin too.
fn bin(explained: &Feature, donors: &Feature) -> Vec<u32> {
    let mut edges = Vec::new();
    if let Values::Numeric(values) = &donors.values {
        let sorted = sorted_defined(values.iter().copied());
        edges.extend([0.25, 0.5, 0.75].map(|share| quantile(&sorted, share)));
    }
    // Equal edges leave empty bins between them, which nothing is ever drawn from.
    let quartile =
        |&value: &f64| if value.is_nan() { MISSING } else { edges.partition_point(|&edge| edge < value) as u32 };
    let bins = |feature: &Feature| match &feature.values {
        Values::Numeric(values) => values.iter().map(quartile).collect(),
        Values::Categorical { codes, .. } => codes.to_vec(),
        Values::Encoded(indicators) => {
            let level = |row| indicators.iter().position(|it| it.values[row] > 0.5).map_or(MISSING, |it| it as u32);
            (0..feature.rows()).map(level).collect()
        }
    };
    [bins(explained), bins(donors)].concat()
}

/// The regression around one row, ready for any class.
struct Surrogate {
    /// Per sample, the square root of its weight.
    roots: Vec<f64>,
    /// Per column, the indicator centred and multiplied by `roots`.
    inputs: Vec<Vec<f64>>,
    means: Vec<f64>,
    factor: Vec<f64>,
}

impl Surrogate {
    /// `inputs` has, by column and sample, 1 where the sample is in the row's bin.
    fn new(mut inputs: Vec<Vec<f64>>) -> Self {
        let columns = inputs.len();
        let mut matches = vec![0.0; inputs[0].len()];
        inputs.iter().for_each(|input| add_scaled(&mut matches, 1.0, input));
        // The weight is exp(-distance² / (2 width²)), and the squared distance is the number of columns that differ.
        let squared_width = KERNEL_WIDTH * KERNEL_WIDTH * columns as f64;
        let root = |same: usize| (-((columns - same) as f64) / (4.0 * squared_width)).exp();
        let by_matches: Vec<f64> = (0..=columns).map(root).collect();
        let roots: Vec<f64> = matches.iter().map(|&same| by_matches[same as usize]).collect();

        let means = inputs.iter_mut().map(|input| centre(input, &roots)).collect();
        let mut factor = vec![0.0; columns * columns];
        for (column, row) in factor.chunks_exact_mut(columns).enumerate() {
            row.iter_mut().zip(&inputs[..=column]).for_each(|(sum, other)| *sum = dot(&inputs[column], other));
            row[column] += RIDGE_PENALTY;
        }
        cholesky::factorise(&mut factor);
        Self { roots, inputs, means, factor }
    }

    fn fit(&self, target: &[f64], explanation: &mut Explanation) {
        let mut target = target.to_vec();
        let mean = centre(&mut target, &self.roots);
        let products: Vec<f64> = self.inputs.iter().map(|input| dot(input, &target)).collect();
        let mut coefficients = products.clone();
        cholesky::solve(&self.factor, &mut coefficients);
        let explained = dot(&coefficients, &products) + RIDGE_PENALTY * dot(&coefficients, &coefficients);
        let variation = dot(&target, &target);
        explanation.fits.push(if variation > 1e-20 { explained / variation } else { f64::NAN });
        explanation.baselines.push(mean - dot(&coefficients, &self.means));
        // The weight of a level that nearly every row has rests on a few samples, and says little about any row.
        explanation.effects.extend(coefficients.iter().zip(&self.means).map(|(weight, share)| weight * (1.0 - share)));
        explanation.values.extend(coefficients);
    }
}

/// Subtracts the weighted mean, which it returns, and multiplies by the roots of the weights.
fn centre(values: &mut [f64], roots: &[f64]) -> f64 {
    values.iter_mut().zip(roots).for_each(|(value, root)| *value *= root);
    let mean = dot(values, roots) / dot(roots, roots);
    add_scaled(values, -mean, roots);
    mean
}
