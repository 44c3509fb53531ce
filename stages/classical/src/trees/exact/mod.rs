//! Grows a tree depth first on the values themselves, as scikit-learn does.

mod best;
mod criterion;
mod flags;
mod panels;
mod random;
mod ranks;
mod sorting;

use std::ops::Range;

use foldwise_api::Random;

pub use self::best::BestSplitter;
pub(super) use self::criterion::{Classes, with_criterion};
pub use self::criterion::{Criterion, Sample, Variance};
pub use self::panels::Panels;
pub use self::random::RandomSplitter;
pub use self::ranks::Columns;
use super::model::{Grown, Rule};
use super::rows::below;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_depth: Option<usize>,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    /// How many inputs a node draws.
    pub max_features: usize,
}

/// What one input has to offer at a node.
#[derive(PartialEq)]
pub enum Offer {
    /// It has one value there, and so in every node below.
    Constant,
    Considered,
    /// Both sides of its cut are pure, so no other input can do better.
    Perfect,
}

/// Finds one node's split. A node is a range of [`Self::rows`].
pub trait Splitter {
    fn rows(&self) -> &[u32];

    /// Starts on a node, unless it is pure.
    fn open(&mut self, node: Range<usize>) -> bool;

    fn consider(&mut self, input: usize, min_samples_leaf: usize, random: &mut Random) -> Offer;

    /// Reorders the node's rows by the best cut so far. Gives its input, its rule and how many rows go left.
    fn split(&mut self) -> Option<(usize, Rule, usize)>;
}

/// Adds a tree's nodes to `grown`. `leaf` is given a leaf's rows, and pushes the leaf.
pub fn grow(
    splitter: &mut impl Splitter,
    inputs: usize,
    limits: Limits,
    random: &mut Random,
    grown: &mut Grown,
    mut leaf: impl FnMut(&[u32], &mut Grown),
) {
    let least_rows = limits.min_samples_split.max(limits.min_samples_leaf.saturating_mul(2));
    let mut order: Vec<u32> = (0..inputs as u32).collect();
    // A node's rows, its depth, and how many inputs at the front of `order` are known to be constant in it.
    let mut pending = vec![(0..splitter.rows().len(), 0, 0)];
    while let Some((node, depth, mut constants)) = pending.pop() {
        let may_split = node.len() >= least_rows && limits.max_depth.is_none_or(|limit| depth < limit);
        if may_split && splitter.open(node.clone()) {
            constants = search(splitter, &mut order, constants, limits, random);
            if let Some((input, rule, left)) = splitter.split() {
                grown.push_split(input, rule);
                pending.push((node.start + left..node.end, depth + 1, constants));
                pending.push((node.start..node.start + left, depth + 1, constants));
                continue;
            }
        }
        leaf(&splitter.rows()[node], grown);
    }
}

/// Draws inputs without replacement, and returns the new number of known constants. A constant input uses up a draw,
/// but drawing goes on until one input varies.
#[inline(always)]
fn search(splitter: &mut impl Splitter, order: &mut [u32], known: usize, limits: Limits, random: &mut Random) -> usize {
    let (mut undrawn_constants, mut undrawn) = (known, known..order.len());
    let mut drawn = 0;
    while !undrawn.is_empty() && (drawn < limits.max_features || undrawn.end == order.len()) {
        if drawn >= limits.max_features || limits.max_features == order.len() {
            undrawn_constants = 0;
        }
        drawn += 1;
        let draw = below(undrawn.len() + undrawn_constants, random);
        if draw >= undrawn.len() {
            undrawn_constants -= 1;
            continue;
        }
        let place = undrawn.start + draw;
        match splitter.consider(order[place] as usize, limits.min_samples_leaf, random) {
            Offer::Constant => {
                order.swap(place, undrawn.start);
                undrawn.start += 1;
            }
            Offer::Considered => {
                undrawn.end -= 1;
                order.swap(place, undrawn.end);
            }
            Offer::Perfect => break,
        }
    }
    undrawn.start
}
