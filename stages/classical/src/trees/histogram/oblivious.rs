//! Grows an oblivious tree, in which all nodes of a level share one cut.
//!
//! A cut is scored as CatBoost scores it: by the cosine between the rows' slopes and the means that the leaves would
//! give them, plus noise. Here the lower half of a sum is the rows' weight, and there is a histogram per output.

use std::f64::consts::TAU;
use std::ops::Range;

use foldwise_api::Random;
use rand::RngExt;

use super::nodes::{Cut, Left, Nodes};
use super::search::first_largest;
use super::sums::{Bins, Histograms, Packed, Sum};
use crate::sums::vectorised;
use crate::trees::boosting::Derivatives;
use crate::trees::model::Grown;
use crate::trees::rows::{below, choose};

/// A leaf that has rows, with its total and histogram for each output.
struct Leaf {
    node: usize,
    outputs: Vec<(Sum<1>, Vec<Sum<1>>)>,
}

pub struct ObliviousGrower<'a> {
    pub depth: usize,
    pub l2: f64,
    /// How many inputs a level chooses from.
    pub max_features: usize,
    bins: &'a Bins,
    nodes: Nodes<'a>,
    all_rows: Vec<u32>,
    histograms: Histograms<'a, 1>,
    packed: Vec<Packed>,
    /// By cut: the cosine's numerator, which then becomes the score, and the square of its denominator.
    scores: Vec<f32>,
    norms: Vec<f32>,
    /// Standard normal numbers. A random window on them is a fresh draw for each of an input's cuts.
    normals: Vec<f32>,
    chosen: Vec<u32>,
}

impl<'a> ObliviousGrower<'a> {
    pub fn new(bins: &'a Bins, depth: usize, l2: f64, max_features: usize, random: &mut Random) -> Self {
        let normal = |_| (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos();
        Self {
            depth,
            l2,
            max_features,
            bins,
            nodes: Nodes::new(bins),
            all_rows: (0..bins.rows as u32).collect(),
            histograms: Histograms::new(bins),
            packed: Vec::new(),
            scores: vec![0.0; bins.cuts],
            norms: vec![0.0; bins.cuts],
            normals: (0..4096).map(normal).map(|number| number as f32).collect(),
            chosen: Vec::new(),
        }
    }

    /// Adds a tree's nodes to `grown`. `outputs` has each row's weighted slope and weight, and `noise` is the standard
    /// deviation of a score's noise. `leaf` is given a leaf's rows, which may be none, and pushes the leaf.
    pub fn grow(
        &mut self,
        outputs: &[Vec<Derivatives>],
        noise: f64,
        random: &mut Random,
        grown: &mut Grown,
        mut leaf: impl FnMut(&[u32], &mut Grown),
    ) {
        self.packed.resize_with(outputs.len(), Packed::default);
        self.packed.iter_mut().zip(outputs).for_each(|(packed, output)| packed.set(output));
        self.nodes.restart(&self.all_rows);
        let of_root = |packed: &Packed| {
            let total = packed.total(&self.all_rows);
            (total, self.histograms.of(&self.all_rows, packed, total, None))
        };
        let mut leaves = vec![Leaf { node: Nodes::ROOT, outputs: self.packed.iter().map(of_root).collect() }];
        for level in 1..=self.depth {
            let best = vectorised(
                #[inline(always)]
                || self.best_cut(&leaves, noise, random),
            );
            let Some((input, place)) = best else { break };
            let cut = Cut { input, left: Left::OfCut(place - self.bins.spans[input].start), extra_l2: 0.0 };
            for index in 0..leaves.len() {
                let children = self.nodes.split(leaves[index].node, cut, true);
                if level < self.depth {
                    let sibling = self.divide(&mut leaves[index], children, place);
                    leaves.extend(sibling);
                }
            }
        }
        self.histograms.spare.extend(leaves.into_iter().flat_map(|leaf| leaf.outputs).map(|(_, histogram)| histogram));
        self.nodes.write(grown, |rows, _, grown| leaf(rows, grown));
    }

    /// Makes `leaf` its larger child, and returns the smaller if that has rows.
    fn divide(&mut self, leaf: &mut Leaf, [left, right]: [usize; 2], place: usize) -> Option<Leaf> {
        let left_is_small = self.nodes.rows(left).len() < self.nodes.rows(right).len();
        let node;
        (node, leaf.node) = if left_is_small { (left, right) } else { (right, left) };
        let rows = Some(self.nodes.rows(node)).filter(|rows| !rows.is_empty())?;
        let outputs = leaf.outputs.iter_mut().zip(&self.packed).map(|((total, histogram), packed)| {
            let own = if left_is_small { histogram[place] } else { total.minus(histogram[place]) };
            *total = total.minus(own);
            (own, self.histograms.of(rows, packed, own, Some(histogram)))
        });
        Some(Leaf { node, outputs: outputs.collect() })
    }

    /// The input and the place in a histogram of the best cut, unless it divides no leaf.
    #[inline(always)]
    fn best_cut(&mut self, leaves: &[Leaf], noise: f64, random: &mut Random) -> Option<(usize, usize)> {
        let noise = (noise / self.score_cuts(leaves)) as f32;
        choose(self.max_features, self.bins.inputs.len(), random, &mut self.chosen);
        let mut best = (f32::MIN, None);
        for &input in &self.chosen {
            let Range { start, end } = self.bins.spans[input as usize];
            if start == end {
                continue;
            }
            // Noise picks the input's cut, and then a second draw picks among the inputs.
            let normals = &self.normals[below(self.normals.len() - (end - start), random)..];
            let noisy = &mut self.norms[start..end];
            for ((noisy, score), normal) in noisy.iter_mut().zip(&self.scores[start..end]).zip(&normals[1..]) {
                *noisy = score + noise * normal;
            }
            let place = start + first_largest(noisy).unwrap_or_default();
            let score = self.scores[place] + noise * normals[0];
            if score > best.0 {
                best = (score, Some((input as usize, place)));
            }
        }
        let divides = |(total, histogram): &(Sum<1>, Vec<Sum<1>>), place: usize| {
            (1..total.curvature()).contains(&histogram[place].curvature())
        };
        best.1.filter(|&(_, place)| leaves.iter().any(|leaf| divides(&leaf.outputs[0], place)))
    }

    /// Scores every cut, and returns what a score of 1 stands for.
    ///
    /// Weights and slopes are scaled to totals of about 1, which keeps single precision in range.
    #[inline(always)]
    fn score_cuts(&mut self, leaves: &[Leaf]) -> f64 {
        const UNIT: f64 = 1.0 / (1 << 30) as f64;
        let largest = self.packed.iter().map(|packed| packed.units[0]).fold(0.0, f64::max);
        let weight_unit = self.packed[0].units[1];
        let l2 = (self.l2 / weight_unit * UNIT).clamp(1e-12, 1e6) as f32;
        self.scores.fill(0.0);
        self.norms.fill(f32::MIN_POSITIVE);
        for ((total, histogram), packed) in leaves.iter().flat_map(|leaf| leaf.outputs.iter().zip(&self.packed)) {
            let slope_scale = (packed.units[0] / largest * UNIT) as f32;
            let scaled = |sum: Sum<1>| (sum.slope() as f32 * slope_scale, sum.curvature() as f32 * UNIT as f32);
            for ((score, norm), &left) in self.scores.iter_mut().zip(&mut self.norms).zip(histogram) {
                let ((g, a), (h, b)) = (scaled(left), scaled(total.minus(left)));
                let inverse = 1.0 / ((a + l2) * (b + l2));
                let means = (g * (b + l2) * inverse, h * (a + l2) * inverse);
                *score += means.0 * g + means.1 * h;
                *norm += means.0 * means.0 * a + means.1 * means.1 * b;
            }
        }
        self.scores.iter_mut().zip(&self.norms).for_each(|(score, norm)| *score /= norm.sqrt());
        largest / (weight_unit * UNIT).sqrt()
    }
}
