//! Which subsets of a game's players Kernel SHAP tries, and the regression that turns their worth into Shapley values.
//!
//! Every subset is tried with its complement, so only the smaller of the two is stored. Sizes are taken whole from the
//! extremes inward while the budget allows, and the rest are sampled (Lundberg and Lee, 2017). With every size whole,
//! the regression gives the Shapley values exactly.

use std::collections::BTreeMap;

use foldwise_api::{Random, cholesky};
use rand::RngExt;
use rand::seq::SliceRandom;

pub struct Subset {
    /// Ascending.
    pub members: Vec<u32>,
    weight: f64,
}

pub struct Design {
    players: usize,
    subsets: Vec<Subset>,
    /// The Cholesky factor of the normal equations, which depend on no row.
    factor: Vec<f64>,
}

impl Design {
    /// `samples` counts subsets and complements alike.
    pub fn new(players: usize, samples: usize, random: &mut Random) -> Self {
        let subsets = choose(players, samples / 2, random);
        Self { players, factor: normal_equations(players, &subsets), subsets }
    }

    pub fn subsets(&self) -> &[Subset] {
        &self.subsets
    }

    /// `total` is the worth of all players less that of none, and each gap is a subset's worth less its complement's.
    pub fn shapley_values(&self, total: f64, gaps: impl Iterator<Item = f64>) -> Vec<f64> {
        // Each player starts with an equal share, and the regression moves amounts that sum to zero.
        let (players, mut values) = (self.players as f64, vec![0.0; self.players]);
        let share = total / players;
        for (subset, gap) in self.subsets.iter().zip(gaps) {
            let unexplained = (gap - (2.0 * subset.members.len() as f64 - players) * share) / 2.0;
            subset.members.iter().for_each(|&player| values[player as usize] += subset.weight * unexplained);
        }
        let mean = values.iter().sum::<f64>() / players;
        values.iter_mut().for_each(|value| *value -= mean);
        cholesky::solve(&self.factor, &mut values);
        values.iter_mut().for_each(|value| *value += share);
        values
    }
}

/// At most `budget` subsets, except that all those of one member are always there: they make the regression solvable.
fn choose(players: usize, budget: usize, random: &mut Random) -> Vec<Subset> {
    let sizes = 1..=players / 2;
    // Half of the middle size's subsets are the complements of the other half.
    let kept = |size: usize| if 2 * size == players { 0.5 } else { 1.0 };
    let mass = |size: usize| kept(size) / (size * (players - size)) as f64;
    let can_take_all = 2_f64.powi(players as i32 - 1) - 1.0 <= budget as f64;

    let mut subsets = Vec::new();
    let mut combinations = 1.0;
    for size in sizes.clone() {
        combinations = (combinations * (players + 1 - size) as f64 / size as f64).round();
        let (count, left) = (combinations * kept(size), budget.saturating_sub(subsets.len()));
        let masses: Vec<f64> = (size..=*sizes.end()).map(mass).collect();
        if size > 1 && !can_take_all && left as f64 * masses[0] / masses.iter().sum::<f64>() < count {
            subsets.extend(draw(players, size, &masses, left, random));
            break;
        }
        let whole = all_of_size(players, size).filter(|members| is_stored(members, players));
        subsets.extend(whole.map(|members| Subset { members, weight: masses[0] / count }));
    }
    subsets
}

/// Of a subset and an equally large complement, the one with the first player is stored.
fn is_stored(members: &[u32], players: usize) -> bool {
    2 * members.len() < players || members[0] == 0
}

fn all_of_size(players: usize, size: usize) -> impl Iterator<Item = Vec<u32>> {
    std::iter::successors(Some((0..size as u32).collect::<Vec<u32>>()), move |members| {
        let moved = (0..size).rfind(|&place| (members[place] as usize) < players - size + place)?;
        Some(members[..moved].iter().copied().chain(members[moved] + 1..).take(size).collect())
    })
}

/// `count` distinct subsets of sizes from `smallest` up, drawn by the sizes' `masses`. A repeat adds weight.
fn draw(players: usize, smallest: usize, masses: &[f64], count: usize, random: &mut Random) -> Vec<Subset> {
    let total: f64 = masses.iter().sum();
    let mut everyone: Vec<u32> = (0..players as u32).collect();
    let (mut drawn, mut draws) = (BTreeMap::new(), 0);
    // The limit matters only when the budget is nearly all the subsets there are.
    while drawn.len() < count && draws < 4 * count {
        let mut left = random.random::<f64>() * total;
        let extra = masses.iter().position(|mass| {
            left -= mass;
            left < 0.0
        });
        let (members, others) = everyone.partial_shuffle(random, smallest + extra.unwrap_or(0));
        let is_complement = members.len() == others.len() && !members.contains(&0);
        let mut members = if is_complement { others.to_vec() } else { members.to_vec() };
        members.sort_unstable();
        *drawn.entry(members).or_insert(0.0) += 1.0;
        draws += 1;
    }
    drawn.into_iter().map(|(members, times)| Subset { members, weight: total * times / draws as f64 }).collect()
}

fn normal_equations(players: usize, subsets: &[Subset]) -> Vec<f64> {
    let mut matrix = vec![0.0; players * players];
    for Subset { members, weight } in subsets {
        for &player in members {
            let row = &mut matrix[player as usize * players..][..players];
            members.iter().for_each(|&other| row[other as usize] += weight);
        }
    }
    // Centring confines the solution to sums of zero, and the constant makes the matrix invertible without moving it.
    let means: Vec<f64> = matrix.chunks_exact(players).map(|row| row.iter().sum::<f64>() / players as f64).collect();
    let constant = means.iter().sum::<f64>() / players as f64 + 1.0 / (players * players) as f64;
    for (row, own_mean) in matrix.chunks_exact_mut(players).zip(&means) {
        row.iter_mut().zip(&means).for_each(|(value, mean)| *value += constant - own_mean - mean);
    }
    cholesky::factorise(&mut matrix);
    matrix
}
