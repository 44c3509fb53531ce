//! Takes a batch of queries through the tree together, so that a leaf is read from memory once for all of them.

use std::ops::Range;

use foldwise_api::Matrix;
use pulp::Simd;

use crate::tree::{LEAF, Lanes, Node, Tree};
use crate::{Neighbour, squared_distance};

/// Queries that travel together. A set of them is the bits of a `u64`.
pub const BATCH: usize = LEAF;
/// Queries that meet a leaf at once. With two registers of points, their sums fill eight registers.
const TILE: usize = 4;
/// Columns whose values, for a leaf and for a batch, stay in the first-level cache while every tile takes them.
const BAND: usize = 32;
const MOST_CANDIDATES: usize = 256;

pub struct Search<'a> {
    tree: &'a Tree,
    queries: &'a Matrix<f64>,
    k: usize,
    /// Per column, the batch's rounded values.
    rounded: Vec<Lanes>,
    /// Per query, a rounded squared distance beyond which no point can be among its nearest.
    reach: Lanes,
    /// Per query, how far rounding its coordinates and a near point's can move their distance.
    slack: [f64; BATCH],
    /// Per query, the `k` least rounded squared distances so far, in order.
    least: Vec<Vec<f32>>,
    /// Per query, each point that was within reach when it was met, after its rounded squared distance.
    candidates: Vec<Vec<(f32, u32)>>,
    /// Per query, the nearest rows among the candidates that have been ranked, in order.
    best: Vec<Vec<Neighbour>>,
    /// Per tile and query, the rounded squared distances to a leaf's points.
    distances: Vec<[Lanes; TILE]>,
    /// Per query, its home leaf and its place among all queries.
    batch: &'a [(usize, usize)],
}

impl<'a> Search<'a> {
    pub fn new(tree: &'a Tree, queries: &'a Matrix<f64>, k: usize) -> Self {
        let zeros = Lanes([0.0; BATCH]);
        Self {
            tree,
            queries,
            k,
            rounded: vec![zeros; tree.columns],
            reach: zeros,
            slack: [0.0; BATCH],
            least: vec![Vec::new(); BATCH],
            candidates: vec![Vec::new(); BATCH],
            best: vec![Vec::new(); BATCH],
            distances: vec![[zeros; TILE]; BATCH / TILE],
            batch: &[],
        }
    }

    /// Writes the neighbours of the batch's queries at their places in `found`.
    pub fn run(&mut self, batch: &'a [(usize, usize)], found: &mut [Neighbour]) {
        self.batch = batch;
        self.reach.0.fill(f32::INFINITY);
        for (lane, &(_, query)) in batch.iter().enumerate() {
            let mut norm = 0.0;
            for (lanes, value) in self.rounded.iter_mut().zip(self.tree.round(self.queries.row(query))) {
                lanes.0[lane] = value;
                norm += f64::from(value).powi(2);
            }
            self.slack[lane] = 4.0 * f64::from(f32::EPSILON) * norm.sqrt() + 1e-18;
            self.least[lane].clear();
            self.best[lane].clear();
        }
        pulp::Arch::new().dispatch(&mut *self);
        for (lane, &(_, query)) in batch.iter().enumerate() {
            self.rank_exactly(lane);
            found[query * self.k..][..self.k].copy_from_slice(&self.best[lane]);
        }
    }

    /// Only the few candidates that are still within reach cost an exact distance.
    fn rank_exactly(&mut self, lane: usize) {
        let best = &mut self.best[lane];
        for (rounded, point) in self.candidates[lane].drain(..) {
            if rounded > self.reach.0[lane] {
                continue;
            }
            let (query, point) = (self.queries.row(self.batch[lane].1), point as usize);
            let squared_distance = squared_distance(query, self.tree.points.row(point));
            for &row in self.tree.copies(point) {
                let is_nearer = |it: &Neighbour| (it.squared_distance, it.row) < (squared_distance, row);
                if best.get(self.k - 1).is_some_and(is_nearer) {
                    break;
                }
                best.truncate(self.k - 1);
                best.insert(best.partition_point(is_nearer), Neighbour { row, squared_distance });
            }
        }
    }

    /// The queries that a node's box is within reach of.
    #[inline(always)]
    fn reaching<S: Simd>(&self, simd: S, node: usize) -> u64 {
        let mut distances = Lanes([0.0; BATCH]);
        let sums = S::as_mut_simd_f32s(&mut distances.0).0;
        for (&[low, high], lanes) in self.tree.bounds(node).iter().zip(&self.rounded) {
            let (low, high) = (simd.splat_f32s(low), simd.splat_f32s(high));
            for (sum, &values) in sums.iter_mut().zip(S::as_simd_f32s(&lanes.0).0) {
                let gap = simd.sub_f32s(values, simd.min_f32s(simd.max_f32s(values, low), high));
                *sum = simd.mul_add_e_f32s(gap, gap, *sum);
            }
        }
        !bits(|lane| distances.0[lane] > self.reach.0[lane])
    }

    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, points: &Range<usize>, mut active: u64) {
        let (mut lanes, count) = ([0; BATCH], active.count_ones() as usize);
        for lane in &mut lanes[..count] {
            *lane = active.trailing_zeros() as usize;
            active &= active - 1;
        }
        let tiles = &lanes.as_chunks::<TILE>().0[..count.div_ceil(TILE)];
        for (band, (panel, queries)) in self.tree.panel(points).chunks(BAND).zip(self.rounded.chunks(BAND)).enumerate()
        {
            for (&tile, distances) in tiles.iter().zip(&mut self.distances) {
                add_distances(simd, panel, queries, tile, distances, band == 0);
            }
        }
        for (place, &lane) in lanes[..count].iter().enumerate() {
            let distances = &self.distances[place / TILE][place % TILE].0;
            if distances.iter().fold(true, |all, &distance| all & (distance > self.reach.0[lane])) {
                continue;
            }
            let distances = *distances;
            for (point, distance) in points.clone().zip(distances) {
                if distance > self.reach.0[lane] {
                    continue;
                }
                self.offer(lane, point, distance);
            }
        }
    }

    #[inline(never)]
    fn offer(&mut self, lane: usize, point: usize, distance: f32) {
        // Ties, or an outlier that leaves single precision blind, keep every point within reach.
        if self.candidates[lane].len() > MOST_CANDIDATES + 4 * self.k {
            self.rank_exactly(lane);
        }
        self.candidates[lane].push((distance, point as u32));
        let least = &mut self.least[lane];
        let place = least.partition_point(|&known| known <= distance);
        for _ in 0..self.tree.copies(point).len().min(self.k - place) {
            least.truncate(self.k - 1);
            least.insert(place, distance);
        }
        if let Some(&last) = least.get(self.k - 1) {
            // Rounding counts twice: it may have brought the last point nearer, and put a nearer one further.
            let summing_error = 1.0 + (self.tree.columns + 8) as f64 * f64::from(f32::EPSILON);
            let radius = (f64::from(last) * summing_error).sqrt() + 2.0 * self.slack[lane];
            self.reach.0[lane] = (radius * radius * summing_error) as f32;
        }
    }
}

impl pulp::WithSimd for &mut Search<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (tree, batch) = (self.tree, self.batch);
        let mut homes = [usize::MAX; BATCH];
        homes.iter_mut().zip(batch).for_each(|(home, query)| *home = query.0);
        // Each query's own leaf comes first, which gives it a short reach before the walk begins.
        for run in batch.chunk_by(|a, b| a.0 == b.0) {
            if let Node::Leaf { points } = &tree.nodes[run[0].0] {
                self.scan(simd, points, bits(|lane| homes[lane] == run[0].0));
            }
        }
        let guide = batch[batch.len() / 2].1;
        let guide: Vec<f32> = tree.round(self.queries.row(guide)).collect();
        let mut pending = vec![(0, u64::MAX >> (BATCH - batch.len()))];
        while let Some((node, active)) = pending.pop() {
            let active = active & self.reaching(simd, node);
            match &tree.nodes[node] {
                _ if active == 0 => {}
                Node::Leaf { points } => self.scan(simd, points, active & bits(|lane| homes[lane] != node)),
                &Node::Branch { column, cut, right } => {
                    let far_then_near = if guide[column] < cut { [right, node + 1] } else { [node + 1, right] };
                    pending.extend(far_then_near.map(|child| (child, active)));
                }
            }
        }
    }
}

#[inline(always)]
fn bits(is_set: impl Fn(usize) -> bool) -> u64 {
    let mut bits = 0;
    for lane in 0..BATCH {
        bits |= u64::from(is_set(lane)) << lane;
    }
    bits
}

/// Adds a band's share of the squared distances from some queries to a leaf's points. Differences are taken directly,
/// since expanding the square would cancel away the small distances that matter.
#[inline(always)]
fn add_distances<S: Simd>(
    simd: S,
    panel: &[Lanes],
    queries: &[Lanes],
    tile: [usize; TILE],
    distances: &mut [Lanes; TILE],
    is_first: bool,
) {
    for register in (0..LEAF / S::F32_LANES).step_by(2) {
        let mut sums = [[simd.splat_f32s(0.0); 2]; TILE];
        if !is_first {
            for (sums, distances) in sums.iter_mut().zip(&*distances) {
                sums.copy_from_slice(&S::as_simd_f32s(&distances.0).0[register..register + 2]);
            }
        }
        for (points, queries) in panel.iter().zip(queries) {
            let points = S::as_simd_f32s(&points.0).0;
            let points = [points[register], points[register + 1]];
            for (sums, lane) in sums.iter_mut().zip(tile) {
                let query = simd.splat_f32s(queries.0[lane % BATCH]);
                for (sum, points) in sums.iter_mut().zip(points) {
                    let gap = simd.sub_f32s(points, query);
                    *sum = simd.mul_add_e_f32s(gap, gap, *sum);
                }
            }
        }
        for (distances, sums) in distances.iter_mut().zip(sums) {
            S::as_mut_simd_f32s(&mut distances.0).0[register..register + 2].copy_from_slice(&sums);
        }
    }
}
