//! A tree on bins while it grows: which rows each node has, and how it was split.

use std::ops::Range;

use super::sums::Bins;
use crate::trees::model::{GroupSet, Grown, Rule};
use crate::trees::rows::partition;

#[derive(Clone, Copy)]
pub struct Cut {
    pub input: usize,
    pub left: Left,
    /// More ridge penalty for the two sides, if they stay leaves.
    pub extra_l2: f64,
}

#[derive(Clone, Copy)]
pub enum Left {
    /// A place among the input's [`super::Binned::sums`].
    OfCut(usize),
    Groups(GroupSet),
}

struct Node {
    places: Range<usize>,
    extra_l2: f64,
    /// The input, the rule and the left child, which the right one follows.
    split: Option<(usize, Rule, usize)>,
}

pub struct Nodes<'a> {
    bins: &'a Bins,
    rows: Vec<u32>,
    spare: Vec<u32>,
    nodes: Vec<Node>,
}

impl<'a> Nodes<'a> {
    pub const ROOT: usize = 0;

    pub fn new(bins: &'a Bins) -> Self {
        Self { bins, rows: Vec::new(), spare: vec![0; bins.rows], nodes: Vec::new() }
    }

    pub fn restart(&mut self, rows: &[u32]) {
        rows.clone_into(&mut self.rows);
        self.nodes.clear();
        self.nodes.push(Node { places: 0..rows.len(), extra_l2: 0.0, split: None });
    }

    pub fn rows(&self, node: usize) -> &[u32] {
        &self.rows[self.nodes[node].places.clone()]
    }

    /// Splits a node, and returns its children. If no training row lacks the input, missing values are to go left when
    /// `missing_low`, and otherwise with most of the rows.
    pub fn split(&mut self, node: usize, cut: Cut, missing_low: bool) -> [usize; 2] {
        let (places, binned) = (self.nodes[node].places.clone(), &self.bins.inputs[cut.input]);
        let (rows, spare, codes) = (&mut self.rows[places.clone()], &mut self.spare[..], &binned.codes[..]);
        let (rule, left) = match cut.left {
            Left::Groups(groups) => (Rule::Among(groups), partition(rows, spare, |row| groups.contains(codes[row]))),
            Left::OfCut(place) => {
                let missing = binned.edges.len() + 1;
                let (last, missing_left) = ((place % missing) as u8, place >= missing);
                let left = if missing_left {
                    partition(rows, spare, |row| (codes[row] <= last) | (codes[row] == missing as u8))
                } else {
                    partition(rows, spare, |row| codes[row] <= last)
                };
                let threshold = binned.edges.get(usize::from(last)).copied().unwrap_or(f64::INFINITY);
                let missing_left = if binned.has_missing { missing_left } else { missing_low || 2 * left > rows.len() };
                (Rule::AtMost { threshold, missing_left }, left)
            }
        };
        let (child, middle) = (self.nodes.len(), places.start + left);
        self.nodes[node].split = Some((cut.input, rule, child));
        self.nodes.extend([places.start..middle, middle..places.end].map(|places| Node {
            places,
            extra_l2: cut.extra_l2,
            split: None,
        }));
        [child, child + 1]
    }

    /// Adds the nodes to `grown`. `leaf` is given a leaf's rows and [`Cut::extra_l2`], and pushes the leaf.
    pub fn write(&self, grown: &mut Grown, mut leaf: impl FnMut(&[u32], f64, &mut Grown)) {
        let mut pending = vec![Self::ROOT];
        while let Some(node) = pending.pop() {
            match self.nodes[node].split {
                Some((input, rule, child)) => {
                    grown.push_split(input, rule);
                    pending.extend([child + 1, child]);
                }
                None => leaf(self.rows(node), self.nodes[node].extra_l2, grown),
            }
        }
    }
}
