//! Checked trees with links between their nodes.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use foldwise_api::NULL_INDEX;

use super::grown::{GroupSet, Stored};

/// A link with this bit numbers a leaf, and one without it a split.
pub const LEAF: u32 = 1 << 31;
const MISSING_RIGHT: u32 = 0;
const MISSING_LEFT: u32 = 1;
const FIRST_SET: u32 = 2;

pub struct Linked {
    pub trees: Vec<Tree>,
    pub splits: Vec<Split>,
    /// By split: its threshold, and where missing values go or which set goes left.
    thresholds: Vec<f64>,
    manners: Vec<u32>,
    pub weights: Vec<f32>,
    starts: Vec<u32>,
    sets: Vec<GroupSet>,
    values: Vec<f64>,
}

pub struct Tree {
    pub root: u32,
    /// In preorder, so that a split comes before its children.
    pub splits: Range<usize>,
    /// The classes that a leaf has values for.
    pub classes: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Split {
    /// The threshold in single precision. NaN for a split by a set.
    pub rounded: f32,
    pub input: u32,
    /// Left, then right.
    pub children: [u32; 2],
}

impl Linked {
    pub fn new(stored: &Stored, inputs: usize, classes: usize) -> Result<Self> {
        ensure!(stored.inputs.len() < LEAF as usize, "there are too many nodes");
        ensure!(stored.values.iter().all(|value| value.is_finite()), "a leaf's value is not finite");
        ensure!(stored.weights.iter().all(|weight| (0.0..f32::INFINITY).contains(weight)), "a leaf has no weight");
        let mut trees = Vec::with_capacity(stored.classes.len());
        let mut splits: Vec<Split> = Vec::with_capacity(stored.thresholds.len());
        let mut manners = Vec::with_capacity(stored.thresholds.len());
        let (mut nodes, mut leaves, mut sets) = (stored.inputs.iter(), 0, 0);
        // The links that are still to be filled, as a split and a side. The last is the next node's.
        let mut open: Vec<(usize, usize)> = Vec::new();
        for &class in stored.classes {
            let own = if class == NULL_INDEX { 0..classes } else { class as usize..class as usize + 1 };
            ensure!(own.end <= classes, "a tree is for a class that does not exist");
            let (first_split, first_leaf) = (splits.len(), leaves);
            loop {
                let input = *nodes.next().context("a tree is cut short")?;
                let link = if input == NULL_INDEX { LEAF | leaves as u32 } else { splits.len() as u32 };
                if let Some((parent, side)) = open.pop() {
                    splits[parent].children[side] = link;
                }
                if input == NULL_INDEX {
                    leaves += 1;
                    if open.is_empty() {
                        break;
                    }
                    continue;
                }
                ensure!((input as usize) < inputs, "a split is on an input that does not exist");
                let threshold = *stored.thresholds.get(splits.len()).context("a split has no threshold")?;
                let manner = match (threshold.is_nan(), stored.missing_left[splits.len()]) {
                    (true, _) => FIRST_SET + sets,
                    (false, true) => MISSING_LEFT,
                    (false, false) => MISSING_RIGHT,
                };
                sets += u32::from(threshold.is_nan());
                open.extend([(splits.len(), 1), (splits.len(), 0)]);
                splits.push(Split { rounded: threshold as f32, input, children: [0; 2] });
                manners.push(manner);
            }
            let starts = stored.starts.get(first_leaf..leaves).context("a leaf has no values")?;
            let last_start = starts.iter().copied().max().unwrap_or_default() as usize;
            ensure!(last_start + own.len() <= stored.values.len(), "a leaf has too few values");
            let root = if splits.len() == first_split { LEAF | first_leaf as u32 } else { first_split as u32 };
            trees.push(Tree { root, splits: first_split..splits.len(), classes: own });
        }
        let used = (nodes.len(), splits.len(), leaves, sets as usize);
        ensure!(used == (0, stored.thresholds.len(), stored.starts.len(), stored.sets.len()), "the tables disagree");
        Ok(Self {
            trees,
            splits,
            thresholds: stored.thresholds.to_vec(),
            manners,
            weights: stored.weights.to_vec(),
            starts: stored.starts.to_vec(),
            sets: stored.sets.iter().copied().map(GroupSet).collect(),
            values: stored.values.to_vec(),
        })
    }

    #[inline(always)]
    pub fn goes_left(&self, split: u32, value: f64) -> bool {
        let manner = self.manners[split as usize];
        if manner >= FIRST_SET {
            return self.sets[(manner - FIRST_SET) as usize].contains(value as u8);
        }
        (value <= self.thresholds[split as usize]) | (value.is_nan() & (manner == MISSING_LEFT))
    }

    /// A value for each of the tree's classes.
    #[inline(always)]
    pub fn values(&self, tree: &Tree, leaf: u32) -> &[f64] {
        &self.values[self.starts[(leaf & !LEAF) as usize] as usize..][..tree.classes.len()]
    }
}
