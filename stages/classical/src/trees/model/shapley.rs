//! Exact path-dependent Shapley values (TreeSHAP), by quadrature.
//!
//! A known player follows the row at its splits, and an unknown one takes both branches in proportion to their training
//! weight. For a leaf with value `v`, let `z` be the product of those proportions over a player's splits on the path,
//! and let `o` be 1 if the row follows all of them, else 0. Player `i` gets
//!
//! ```text
//! v (o_i - z_i) ∫ Π_{j≠i} f_j(t) dt,   where f_j(t) = z_j (1 - t) + o_j t,   t from 0 to 1.
//! ```
//!
//! The integrand is a polynomial, so a few Gauss points give it exactly. Every factor lies between 0 and 1, which is
//! why depth does no harm: the usual recursion over coalition sizes subtracts large terms. One walk multiplies the
//! factors on the way down and sums `v Π f` on the way up. Each branch then credits its player with that sum times the
//! change that the branch makes to `(o - z) / f`. Only `o` depends on the row, so rows share the walk in SIMD lanes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::linked::{LEAF, Linked, Tree};
use super::quadrature::{self, Point};
use crate::sums::vectorised;
use crate::trees::lanes::lanes;

const LANES: usize = 32;
/// A number for each row of a batch.
type Lanes = [f64; LANES];
/// A bit for each row of a batch.
type Mask = u32;

pub struct Players {
    pub of_input: Vec<usize>,
    pub count: usize,
}

/// The values of the trees' sum by row, class and player, and its expectation by class.
pub fn values(linked: &Linked, classes: usize, columns: &[Cow<[f64]>], players: &Players) -> (Vec<f64>, Vec<f64>) {
    let rows = columns.first().map_or(0, |column| column.len());
    let (mut baseline, per_row) = (vec![0.0; classes], classes * players.count);
    let mut credits = vec![[0.0; LANES]; rows.div_ceil(LANES) * per_row];
    let mut rules = BTreeMap::new();
    let mut walk = Walk {
        linked,
        columns,
        players: players.count,
        products: vec![],
        sums: vec![],
        changes: vec![],
        followed: vec![],
    };
    for tree in &linked.trees {
        let route = Route::new(linked, tree, players, &mut baseline);
        let points = rules.entry(route.most_players.div_ceil(2)).or_insert_with_key(|&count| quadrature::points(count));
        for (batch, credits) in credits.chunks_exact_mut(per_row).enumerate() {
            vectorised(
                #[inline(always)]
                || walk.credit(tree, &route, points, batch * LANES, credits),
            );
        }
    }
    let value = |place: usize| {
        let row = place / per_row;
        credits[row / LANES * per_row + place % per_row][row % LANES]
    };
    ((0..rows * per_row).map(value).collect(), baseline)
}

/// One branch of a split.
#[derive(Clone, Copy)]
struct Branch {
    split: u32,
    side: usize,
    player: usize,
    /// The player's `z` above the split.
    reach: f64,
    /// The branch's part of the split's weight.
    share: f64,
}

#[derive(Clone, Copy)]
enum Step {
    Down(Branch),
    Leaf(u32),
    Up(Branch),
}

/// A depth-first walk of one tree, with all that does not depend on the row.
struct Route {
    steps: Vec<Step>,
    depth: usize,
    /// The most distinct players on one path.
    most_players: usize,
}

impl Route {
    /// Also adds the tree's expectation to `baseline`.
    fn new(linked: &Linked, tree: &Tree, players: &Players, baseline: &mut [f64]) -> Self {
        let mut weights = vec![0.0; tree.splits.len()];
        let weight = |weights: &[f64], link: u32| match link.checked_sub(LEAF) {
            Some(leaf) => f64::from(linked.weights[leaf as usize]),
            None => weights[link as usize - tree.splits.start],
        };
        for (place, split) in linked.splits[tree.splits.clone()].iter().enumerate().rev() {
            weights[place] = split.children.iter().map(|&child| weight(&weights, child)).sum();
        }

        let mut route = Self { steps: Vec::with_capacity(5 * tree.splits.len() + 1), depth: 0, most_players: 0 };
        let (mut reach, mut uses) = (vec![1.0; players.count], vec![0_usize; players.count]);
        // Per level, the share of the tree's weight that gets there.
        let (mut arriving, mut distinct) = (vec![1.0], 0);
        let mut pending = Vec::new();
        let visit = |link: u32, reach: &[f64], pending: &mut Vec<Step>| {
            let Some(split) = linked.splits.get(link as usize) else { return pending.push(Step::Leaf(link)) };
            let (player, total) = (players.of_input[split.input as usize], weight(&weights, link));
            for side in [1, 0] {
                let share = if total > 0.0 { weight(&weights, split.children[side]) / total } else { 0.5 };
                let branch = Branch { split: link, side, player, reach: reach[player], share };
                pending.extend([Step::Up(branch), Step::Down(branch)]);
            }
        };
        visit(tree.root, &reach, &mut pending);
        while let Some(step) = pending.pop() {
            route.steps.push(step);
            let share = arriving[arriving.len() - 1];
            match step {
                Step::Down(branch) => {
                    reach[branch.player] = branch.reach * branch.share;
                    distinct += usize::from(uses[branch.player] == 0);
                    uses[branch.player] += 1;
                    arriving.push(share * branch.share);
                    visit(linked.splits[branch.split as usize].children[branch.side], &reach, &mut pending);
                }
                Step::Leaf(leaf) => {
                    route.depth = route.depth.max(arriving.len() - 1);
                    route.most_players = route.most_players.max(distinct);
                    let sums = baseline[tree.classes.clone()].iter_mut();
                    sums.zip(linked.values(tree, leaf)).for_each(|(sum, value)| *sum += share * value);
                }
                Step::Up(branch) => {
                    reach[branch.player] = branch.reach;
                    uses[branch.player] -= 1;
                    distinct -= usize::from(uses[branch.player] == 0);
                    arriving.pop();
                }
            }
        }
        route
    }
}

struct Walk<'a> {
    linked: &'a Linked,
    columns: &'a [Cow<'a, [f64]>],
    players: usize,
    /// By level and point: `Π f` down to the node.
    products: Vec<Lanes>,
    /// By level, class and point: `v Π f` summed over the node's leaves so far.
    sums: Vec<Lanes>,
    /// By level and point: the weighted change in `(o - z) / f`, for a row that leaves and for one that stays.
    changes: Vec<(f64, f64)>,
    /// By player: `o`.
    followed: Vec<Mask>,
}

/// What the walk remembers of the branch that it took at one level.
#[derive(Clone, Copy, Default)]
struct Level {
    goes_left: Mask,
    /// The player's `o` above the split, and below the branch.
    before: Mask,
    after: Mask,
}

impl Level {
    /// Each row's choice: it had left the player's path already, leaves it here, or stays on it.
    #[inline(always)]
    fn pick(self, gone: f64, leaving: f64, staying: f64) -> Lanes {
        let off_path: Lanes = lanes(|lane| if self.before & 1 << lane != 0 { leaving } else { gone });
        lanes(|lane| if self.after & 1 << lane != 0 { staying } else { off_path[lane] })
    }
}

impl Walk<'_> {
    /// Adds one tree's values, for a batch of rows from `first` on, to `credits` by class and player.
    #[inline(always)]
    fn credit(&mut self, tree: &Tree, route: &Route, points: &[Point], first: usize, credits: &mut [Lanes]) {
        if points.is_empty() {
            return;
        }
        let (width, wide) = (points.len(), points.len() * tree.classes.len());
        self.products.resize((route.depth + 1) * width, [0.0; LANES]);
        self.sums.resize((route.depth + 1) * wide, [0.0; LANES]);
        self.changes.resize(route.depth * width, (0.0, 0.0));
        self.followed.resize(self.players, Mask::MAX);
        self.products[..width].fill([1.0; LANES]);
        let (mut levels, mut depth) = (vec![Level::default(); route.depth], 0);
        for &step in &route.steps {
            match step {
                Step::Down(Branch { split, side, player, reach, share }) => {
                    let level = &mut levels[depth];
                    if side == 0 {
                        level.goes_left = self.goes_left(split, first);
                    }
                    level.before = self.followed[player];
                    level.after = level.before & if side == 0 { level.goes_left } else { !level.goes_left };
                    self.followed[player] = level.after;
                    let (above, below) = self.products[depth * width..].split_at_mut(width);
                    let changes = self.changes[depth * width..].iter_mut().zip(points);
                    for ((above, below), (change, &Point { at, weight })) in above.iter().zip(below).zip(changes) {
                        let (unknown, inverse) = (reach * share * (1.0 - at), 1.0 / (reach * (1.0 - at) + at));
                        let factors = level.pick(share, unknown * inverse, (unknown + at) * inverse);
                        *below = lanes(|lane| above[lane] * factors[lane]);
                        let (was, off_path) = ((1.0 - reach) * inverse, -1.0 / (1.0 - at));
                        *change = (weight * (off_path - was), weight * ((1.0 - reach * share) / (unknown + at) - was));
                    }
                    depth += 1;
                }
                Step::Leaf(leaf) => {
                    let by_class = self.sums[depth * wide..].chunks_exact_mut(width);
                    for (sums, &value) in by_class.zip(self.linked.values(tree, leaf)) {
                        let products = self.products[depth * width..].as_flattened();
                        sums.as_flattened_mut()
                            .iter_mut()
                            .zip(products)
                            .for_each(|(sum, product)| *sum = value * product);
                    }
                }
                Step::Up(Branch { side, player, .. }) => {
                    depth -= 1;
                    self.followed[player] = levels[depth].before;
                    let (above, below) = self.sums[depth * wide..].split_at_mut(wide);
                    let (level, changes) = (levels[depth], &self.changes[depth * width..][..width]);
                    for (own, class) in tree.classes.clone().enumerate() {
                        let mut credit = credits[class * self.players + player];
                        let sums = above[own * width..].iter_mut().zip(&below[own * width..]);
                        for ((above, &below), &(leaving, staying)) in sums.zip(changes) {
                            let changes = level.pick(0.0, leaving, staying);
                            credit = lanes(|lane| credit[lane] + below[lane] * changes[lane]);
                            *above = if side == 0 { below } else { lanes(|lane| above[lane] + below[lane]) };
                        }
                        credits[class * self.players + player] = credit;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn goes_left(&self, split: u32, first: usize) -> Mask {
        let input = self.linked.splits[split as usize].input;
        let mut mask = 0;
        for (lane, &value) in (0..LANES).zip(&self.columns[input as usize][first..]) {
            mask |= Mask::from(self.linked.goes_left(split, value)) << lane;
        }
        mask
    }
}
