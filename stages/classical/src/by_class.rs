//! What models that summarise each class's rows share: sums within classes, and priors.

use anyhow::{Result, ensure};
use foldwise_api::{FitData, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additive;
use crate::class_weight::{ClassWeight, WeightRule};
use crate::sums::{sum_pairs, vectorised};

/// Rows that stay in cache while each class is summed over them.
const BLOCK: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Priors {
    /// Each class's share of the training rows, after any resampling.
    #[default]
    Empirical,
    /// The same for every class.
    Uniform,
}

/// The training rows. Results have a value per class and input, in that order, and 0 for a class with no row.
pub struct ByClass<'a> {
    data: &'a FitData,
    inputs: Vec<&'a [f64]>,
    pub counts: Vec<usize>,
}

impl<'a> ByClass<'a> {
    pub fn new(data: &'a FitData) -> Result<Self> {
        Ok(Self { data, inputs: data.train.frame.inputs()?, counts: data.class_counts() })
    }

    pub fn width(&self) -> usize {
        self.inputs.len()
    }

    /// The rows of the class that a place in a result belongs to.
    pub fn count_at(&self, place: usize) -> f64 {
        self.counts[place / self.width()] as f64
    }

    /// The sums of `term(value)`.
    pub fn sums(&self, term: impl Fn(f64) -> f64) -> Result<Vec<f64>> {
        self.sums_about(&vec![0.0; self.counts.len() * self.width()], term)
    }

    /// The sums of `term(value - centre)`.
    fn sums_about(&self, centres: &[f64], term: impl Fn(f64) -> f64) -> Result<Vec<f64>> {
        let (mut sums, mut masks) = (vec![0.0; centres.len()], Vec::new());
        vectorised(
            #[inline(always)]
            || {
                for (block, labels) in self.data.train.labels.chunks(BLOCK).enumerate() {
                    let classes = sums.chunks_exact_mut(self.width()).zip(centres.chunks_exact(self.width()));
                    for (class, (sums, centres)) in (0..).zip(classes) {
                        // With a comparison in the inner loop, some terms would compile to a branch for each value.
                        masks.clear();
                        masks.extend(labels.iter().map(|&label| if label == class { u64::MAX } else { 0 }));
                        for ((sum, &centre), input) in sums.iter_mut().zip(centres).zip(&self.inputs) {
                            let masked = |value: f64, mask: u64| f64::from_bits(term(value - centre).to_bits() & mask);
                            *sum += sum_pairs(&input[block * BLOCK..][..labels.len()], &masks, masked);
                        }
                    }
                }
            },
        );
        ensure!(sums.iter().all(|sum| sum.is_finite()), crate::TOO_LARGE);
        Ok(sums)
    }

    /// The means, and the sums of squares about them. Those are exactly 0 where a class has one value.
    pub fn moments(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let first_row = |class| self.data.train.labels.iter().position(|&label| label as usize == class);
        let values = |row: Option<usize>| self.inputs.iter().map(move |input| row.map_or(0.0, |row| input[row]));
        let mut means: Vec<f64> = (0..self.counts.len()).map(first_row).flat_map(values).collect();
        for (place, sum) in self.sums_about(&means, |offset| offset)?.into_iter().enumerate() {
            means[place] += sum / self.count_at(place).max(1.0);
        }
        let squares = self.sums_about(&means, |offset| offset * offset)?;
        Ok((means, squares))
    }

    /// For each input, the sum of `value(place)` over the classes.
    pub fn over_classes(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let places = |column| (column..self.counts.len() * self.width()).step_by(self.width());
        (0..self.width()).map(|column| places(column).map(&value).sum()).collect()
    }

    /// Each input's mean over all rows, from its means within classes.
    pub fn overall(&self, means: &[f64]) -> Vec<f64> {
        self.over_classes(|place| means[place] * self.count_at(place) / self.data.train.len() as f64)
    }

    /// [`additive::class_by_input`]. The summary of a class with one row gives that row away.
    pub fn table(&self) -> Table {
        let table = additive::class_by_input(self.data);
        if self.counts.contains(&1) { table.holding_rows() } else { table }
    }

    /// [`additive::classes`], with `intercept(class, logarithm of its prior)`.
    pub fn classes(&self, priors: Priors, intercept: impl Fn(usize, f64) -> f64) -> Result<Table> {
        let rule = if priors == Priors::Uniform { WeightRule::Balanced } else { WeightRule::None };
        let weights = ClassWeight::Rule(rule).per_class(self.data)?;
        let prior = |class: usize| weights[class] * self.counts[class] as f64 / self.data.train.len() as f64;
        Ok(additive::classes(self.data, &weights, |class| intercept(class, prior(class).ln())))
    }
}
