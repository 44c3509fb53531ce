//! Checked trees with links between their nodes, and the walk from root to leaf.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use foldwise_api::NULL_INDEX;

use super::grown::{GroupSet, Stored};

/// A link with this bit numbers a leaf, and one without it a split.
pub const LEAF: u32 = 1 << 31;
const MISSING_RIGHT: u32 = 0;
const MISSING_LEFT: u32 = 1;
const FIRST_SET: u32 = 2;
/// Rows that take a tree together. Their steps are independent, so the CPU overlaps them.
const BLOCK: usize = 256;

pub struct Linked {
    pub trees: Vec<Tree>,
    pub splits: Vec<Split>,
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
    threshold: f64,
    pub input: u32,
    /// Where missing values go, or which set goes left.
    manner: u32,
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
                splits.push(Split { threshold, input, manner, children: [0; 2] });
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
            weights: stored.weights.to_vec(),
            starts: stored.starts.to_vec(),
            sets: stored.sets.iter().copied().map(GroupSet).collect(),
            values: stored.values.to_vec(),
        })
    }

    #[inline(always)]
    pub fn goes_left(&self, split: &Split, value: f64) -> bool {
        if split.manner >= FIRST_SET {
            return self.sets[(split.manner - FIRST_SET) as usize].contains(value as u8);
        }
        (value <= split.threshold) | (value.is_nan() & (split.manner == MISSING_LEFT))
    }

    /// A value for each of the tree's classes.
    #[inline(always)]
    pub fn values(&self, tree: &Tree, leaf: u32) -> &[f64] {
        &self.values[self.starts[(leaf & !LEAF) as usize] as usize..][..tree.classes.len()]
    }

    /// Adds every tree's values to `sums`, which is row-major. Each row is summed in the trees' order.
    pub fn add_to(&self, sums: &mut [f64], classes: usize, columns: &[Cow<[f64]>]) {
        // The trees of a batch stay in cache while every block of rows takes them.
        const SPLITS_IN_A_BATCH: usize = 1 << 14;
        let columns: Vec<&[f64]> = columns.iter().map(|column| &**column).collect();
        let batch_of = |tree: &Tree| tree.splits.start / SPLITS_IN_A_BATCH;
        let mut links = [0; BLOCK];
        for batch in self.trees.chunk_by(|one, next| batch_of(one) == batch_of(next)) {
            for (block, sums) in sums.chunks_mut(BLOCK * classes).enumerate() {
                for tree in batch {
                    self.descend(tree, &columns, block * BLOCK, sums.len() / classes, &mut links);
                    let rows = sums.chunks_exact_mut(classes).zip(&links);
                    if tree.classes.len() == 1 {
                        rows.for_each(|(row, &leaf)| row[tree.classes.start] += self.values(tree, leaf)[0]);
                        continue;
                    }
                    for (row, &leaf) in rows {
                        row.iter_mut().zip(self.values(tree, leaf)).for_each(|(sum, value)| *sum += value);
                    }
                }
            }
        }
    }

    /// Leaves in `links` the leaf of each of `rows` rows from `first` on. All take one step at a time, with no branch.
    fn descend(&self, tree: &Tree, columns: &[&[f64]], first: usize, rows: usize, links: &mut [u32; BLOCK]) {
        let Some(root) = self.splits.get(tree.root as usize) else { return links.fill(tree.root) };
        let (mut active, mut count) = ([0_u8; BLOCK], 0);
        for (row, &value) in columns[root.input as usize][first..][..rows].iter().enumerate() {
            let link = root.children[usize::from(!self.goes_left(root, value))];
            (links[row % BLOCK], active[count % BLOCK]) = (link, row as u8);
            count += usize::from(link < LEAF);
        }
        while count > 0 {
            let mut kept = 0;
            for place in 0..count {
                let row = usize::from(active[place % BLOCK]);
                let split = &self.splits[links[row] as usize];
                let value = columns[split.input as usize][first + row];
                let link = split.children[usize::from(!self.goes_left(split, value))];
                (links[row], active[kept % BLOCK]) = (link, row as u8);
                kept += usize::from(link < LEAF);
            }
            count = kept;
        }
    }
}
