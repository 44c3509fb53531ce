//! A k-d tree over the distinct rows.

use std::cmp::Ordering;
use std::ops::Range;

use foldwise_api::Matrix;

/// Points in a leaf: a whole number of register pairs on every CPU.
pub const LEAF: usize = 64;

/// One column of a leaf, or of a batch of queries.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes(pub [f32; LEAF]);

pub enum Node {
    /// The left child is the next node.
    Branch { column: usize, cut: f32, right: usize },
    /// Only the last leaf is short, so `points.start / LEAF` numbers the leaves.
    Leaf { points: Range<usize> },
}

/// A point is a distinct row. Copies are stored once, or a table of categories would tie with most of itself.
pub struct Tree {
    pub columns: usize,
    pub nodes: Vec<Node>,
    /// Per node and column, the least and greatest rounded value.
    bounds: Vec<[f32; 2]>,
    /// Per leaf and column, the rounded values.
    panels: Vec<Lanes>,
    /// The points' exact values.
    pub points: Matrix<f64>,
    /// Per point, its place in `copies`.
    spans: Vec<Range<u32>>,
    /// The rows, with those of one point together and ascending.
    copies: Vec<u32>,
    centre: Vec<f64>,
    /// Brings the centred values within [-1, 1], where single precision cannot overflow.
    pub scale: f64,
}

impl Tree {
    pub fn new(rows: &Matrix<f64>) -> Self {
        let columns = rows.columns;
        let (copies, spans) = distinct(rows);
        let mut centre = vec![0.0; columns];
        let share = 1.0 / rows.rows as f64;
        for row in 0..rows.rows {
            centre.iter_mut().zip(rows.row(row)).for_each(|(centre, value)| *centre += value * share);
        }
        let mut offsets = vec![0f64; columns];
        for row in 0..rows.rows {
            for ((offset, centre), value) in offsets.iter_mut().zip(&centre).zip(rows.row(row)) {
                *offset = offset.max((value - centre).abs());
            }
        }
        let scale = 1.0 / offsets.into_iter().fold(1e-100, f64::max).min(f64::MAX);

        let points = Matrix { rows: 0, columns, values: Vec::new() };
        let (nodes, bounds, panels) = Default::default();
        let mut tree = Self { columns, nodes, bounds, panels, points, spans: Vec::new(), copies, centre, scale };
        let firsts: Vec<u32> = spans.iter().map(|span| tree.copies[span.start as usize]).collect();
        let mut values = Vec::with_capacity(firsts.len() * columns);
        firsts.iter().for_each(|&row| values.extend(tree.round(rows.row(row as usize))));
        let rounded = Matrix { rows: firsts.len(), columns, values };
        let mut order: Vec<(f32, usize)> = (0..firsts.len()).map(|point| (0.0, point)).collect();
        tree.grow(&rounded, &mut order, 0);

        tree.points = crate::take(rows, &order.iter().map(|&(_, point)| firsts[point]).collect::<Vec<_>>());
        tree.spans = order.iter().map(|&(_, point)| spans[point].clone()).collect();
        tree
    }

    /// A row as the tree sees it: centred, scaled and in single precision.
    pub fn round(&self, row: &[f64]) -> impl Iterator<Item = f32> {
        row.iter().zip(&self.centre).map(|(value, centre)| ((value - centre) * self.scale) as f32)
    }

    /// The leaf that a row falls in.
    pub fn home(&self, row: &[f64]) -> usize {
        let mut node = 0;
        while let Node::Branch { column, cut, right } = self.nodes[node] {
            let value = (row[column] - self.centre[column]) * self.scale;
            node = if (value as f32) < cut { node + 1 } else { right };
        }
        node
    }

    pub fn bounds(&self, node: usize) -> &[[f32; 2]] {
        &self.bounds[node * self.columns..][..self.columns]
    }

    pub fn panel(&self, points: &Range<usize>) -> &[Lanes] {
        &self.panels[points.start / LEAF * self.columns..][..self.columns]
    }

    /// The rows that have this point's values, ascending.
    pub fn copies(&self, point: usize) -> &[u32] {
        let span = &self.spans[point];
        &self.copies[span.start as usize..span.end as usize]
    }

    /// Adds the subtree of `order`'s points, of which the first is point `start` of the tree.
    fn grow(&mut self, rounded: &Matrix<f32>, order: &mut [(f32, usize)], start: usize) {
        let node = self.nodes.len();
        self.nodes.push(Node::Leaf { points: start..start + order.len() });
        self.bounds.resize((node + 1) * self.columns, [f32::INFINITY, f32::NEG_INFINITY]);
        if order.len() <= LEAF || self.columns == 0 {
            let first = self.panels.len();
            self.panels.resize(first + self.columns, Lanes([f32::INFINITY; LEAF]));
            for (lane, &(_, point)) in order.iter().enumerate() {
                for (lanes, &value) in self.panels[first..].iter_mut().zip(rounded.row(point)) {
                    lanes.0[lane] = value;
                }
                for ([low, high], &value) in self.bounds[node * self.columns..].iter_mut().zip(rounded.row(point)) {
                    (*low, *high) = (low.min(value), high.max(value));
                }
            }
            return;
        }
        let column = most_varied(rounded, order);
        order.iter_mut().for_each(|(value, point)| *value = rounded.row(*point)[column]);
        let middle = order.len().div_ceil(LEAF) / 2 * LEAF;
        let cut = order.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0)).1.0;
        self.grow(rounded, &mut order[..middle], start);
        let right = self.nodes.len();
        self.grow(rounded, &mut order[middle..], start + middle);
        self.nodes[node] = Node::Branch { column, cut, right };
        for column in 0..self.columns {
            let (left, right) = (self.bounds(node + 1)[column], self.bounds(right)[column]);
            self.bounds[node * self.columns + column] = [left[0].min(right[0]), left[1].max(right[1])];
        }
    }
}

/// The rows in an order that puts copies together, and each run of copies.
fn distinct(rows: &Matrix<f64>) -> (Vec<u32>, Vec<Range<u32>>) {
    let compare = |a: u32, b: u32| {
        let pairs = rows.row(a as usize).iter().zip(rows.row(b as usize));
        pairs.map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut order: Vec<u32> = (0..rows.rows as u32).collect();
    order.sort_by(|&a, &b| compare(a, b));
    let mut end = 0;
    let span = |run: &[u32]| {
        end += run.len() as u32;
        end - run.len() as u32..end
    };
    let spans = order.chunk_by(|&a, &b| compare(a, b).is_eq()).map(span).collect();
    (order, spans)
}

/// The column with the largest variance, judged by a sample.
fn most_varied(rounded: &Matrix<f32>, order: &[(f32, usize)]) -> usize {
    let origin = rounded.row(order[0].1);
    let (mut sums, mut squares) = (vec![0.0; rounded.columns], vec![0.0; rounded.columns]);
    let sample = order.iter().step_by(order.len() / LEAF);
    let count = sample.len() as f32;
    for &(_, point) in sample {
        for (((sum, square), value), origin) in sums.iter_mut().zip(&mut squares).zip(rounded.row(point)).zip(origin) {
            *sum += value - origin;
            *square += (value - origin) * (value - origin);
        }
    }
    let spread = |column: usize| squares[column] - sums[column] * sums[column] / count;
    (0..rounded.columns).max_by(|&a, &b| spread(a).total_cmp(&spread(b))).unwrap_or(0)
}
