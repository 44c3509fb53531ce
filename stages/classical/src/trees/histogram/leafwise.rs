//! Grows a tree by splitting one leaf at a time.
//!
//! Under a limit on leaves, the leaf with the most to gain goes first. Without one the order does not change the tree,
//! so it is depth first, which gives a depth-wise tree while holding one histogram per level.

use std::collections::BTreeMap;

use anyhow::Result;
use foldwise_api::{FitData, Random, Task};

use super::bins::Binned;
use super::nodes::Nodes;
use super::search::{Choice, Constraints, Search};
use super::sums::{Bins, Histograms, Packed, Sum};
use crate::trees::boosting::{Descent, Round};
use crate::trees::inputs::{Inputs, TrainingColumn, grouped};
use crate::trees::model::Fitted;
use crate::trees::rows::choose;
use crate::trees::settings::MaxFeatures;

#[derive(Clone, Copy)]
pub struct Shape {
    pub max_depth: Option<usize>,
    pub max_leaves: Option<usize>,
    pub max_features: MaxFeatures,
}

/// How a booster makes its trees.
pub struct Splitting {
    pub max_bins: usize,
    pub min_rows_in_bin: usize,
    pub shape: Shape,
    pub constraints: Constraints,
}

impl Splitting {
    pub fn boost(&self, descent: &Descent, data: &FitData, class_weights: &[f64], task: &Task) -> Result<Fitted> {
        let bin = |column: TrainingColumn| Binned::new(column, self.max_bins, self.min_rows_in_bin);
        let (inputs, binned) = Inputs::fit(&data.train.frame, grouped, bin);
        let bins = Bins::new(binned, data.train.len());
        let boosted = if self.constraints.counts_rows && self.constraints.min_rows > 1 {
            let mut grower = Grower::<2>::new(self, &bins);
            descent.run(data, class_weights, &inputs, task, |round| grower.grow(round))
        } else {
            let mut grower = Grower::<1>::new(self, &bins);
            descent.run(data, class_weights, &inputs, task, |round| grower.grow(round))
        };
        Ok(boosted?.on(inputs))
    }
}

/// A leaf that has a split worth making.
struct Open<const WORDS: usize> {
    depth: usize,
    total: Sum<WORDS>,
    histogram: Vec<Sum<WORDS>>,
    choice: Choice<WORDS>,
}

struct Grower<'a, const WORDS: usize> {
    shape: Shape,
    constraints: &'a Constraints,
    bins: &'a Bins,
    nodes: Nodes<'a>,
    histograms: Histograms<'a, WORDS>,
    packed: Packed,
    /// By priority and node. The last goes next.
    open: BTreeMap<(u64, usize), Open<WORDS>>,
    chosen: Vec<u32>,
    merits: Vec<f32>,
}

impl<'a, const WORDS: usize> Grower<'a, WORDS> {
    fn new(splitting: &'a Splitting, bins: &'a Bins) -> Self {
        Self {
            shape: splitting.shape,
            constraints: &splitting.constraints,
            bins,
            nodes: Nodes::new(bins),
            histograms: Histograms::new(bins),
            packed: Packed::default(),
            open: BTreeMap::new(),
            chosen: Vec::new(),
            merits: vec![0.0; bins.cuts],
        }
    }

    fn grow(&mut self, round: Round) {
        self.packed.set(round.derivatives);
        self.nodes.restart(round.rows);
        let total = self.packed.total(round.rows);
        let histogram = self.histograms.of(round.rows, &self.packed, total, None);
        self.offer(Nodes::ROOT, 0, total, histogram, round.random);

        let mut leaves = 1;
        while let Some(((_, node), Open { depth, total, mut histogram, choice })) = self.open.pop_last() {
            if Some(leaves) == self.shape.max_leaves {
                self.histograms.spare.push(histogram);
                continue;
            }
            let [left, right] = self.nodes.split(node, choice.cut, false);
            leaves += 1;
            let mut children = [(left, choice.left), (right, total.minus(choice.left))];
            let is_last = Some(leaves) == self.shape.max_leaves || Some(depth + 1) == self.shape.max_depth;
            if is_last || !children.iter().any(|&(node, total)| self.search(node, total).has_room_for_a_cut()) {
                self.histograms.spare.push(histogram);
                continue;
            }
            children.sort_by_key(|&(node, _)| self.nodes.rows(node).len());
            let [small, large] = children;
            let of_small = self.histograms.of(self.nodes.rows(small.0), &self.packed, small.1, Some(&mut histogram));
            self.offer(large.0, depth + 1, large.1, histogram, round.random);
            self.offer(small.0, depth + 1, small.1, of_small, round.random);
        }
        self.nodes.write(round.grown, round.leaf);
    }

    fn search(&self, node: usize, total: Sum<WORDS>) -> Search<'a, WORDS> {
        Search::new(self.constraints, self.packed.units, total, self.nodes.rows(node).len())
    }

    /// Opens a leaf, if it has a split worth making.
    fn offer(&mut self, node: usize, depth: usize, total: Sum<WORDS>, histogram: Vec<Sum<WORDS>>, random: &mut Random) {
        let (search, inputs) = (self.search(node, total), self.bins.inputs.len());
        choose(self.shape.max_features.of(inputs), inputs, random, &mut self.chosen);
        let best = || search.best(self.bins, &histogram, &self.chosen, &mut self.merits);
        let Some(choice) = search.has_room_for_a_cut().then(best).flatten() else {
            return self.histograms.spare.push(histogram);
        };
        // Gains are positive, so their bits are in their order.
        let priority = if self.shape.max_leaves.is_some() { choice.gain.to_bits() } else { 0 };
        self.open.insert((priority, node), Open { depth, total, histogram, choice });
    }
}
