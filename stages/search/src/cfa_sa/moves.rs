//! The two searches. The cuttlefish moves are those of Eesa, Brifcani and Orman (2013).

use anyhow::Result;
use foldwise_api::Random;
use rand::RngExt;
use rand::seq::IteratorRandom;

use super::{CfaSa, Subsets};

/// Moves to known subsets are free, so a table of few columns needs another end to the search.
const MOVES_PER_EVALUATION: usize = 50;

/// A position has a coordinate from 0 to 1 per column, and keeps the columns above one half.
#[derive(Clone)]
struct Cell {
    position: Vec<f64>,
    cost: f64,
}

/// Until `budget` subsets have been evaluated.
pub fn cuttlefish(settings: &CfaSa, subsets: &mut Subsets, budget: usize, random: &mut Random) -> Result<()> {
    let columns = subsets.columns();
    let evaluate = |position: Vec<f64>, subsets: &mut Subsets| {
        let is_kept: Vec<bool> = position.iter().map(|&it| it > 0.5).collect();
        anyhow::Ok(Cell { cost: subsets.cost(&is_kept, "cuttlefish")?, position })
    };
    let mut best = evaluate((0..columns).map(|_| 1.0 - random.random::<f64>() / 2.1).collect(), subsets)?;
    let mut cells = vec![best.clone()];
    for turn in 1..budget * MOVES_PER_EVALUATION {
        if subsets.evaluations() >= budget {
            break;
        }
        let place = turn % settings.population;
        let group = place % 4;
        let mean = best.position.iter().sum::<f64>() / columns as f64;
        let mut within = |[low, high]: [f64; 2]| low + (high - low) * random.random::<f64>();
        let moved =
            (0..columns).map(|column| match (cells.get(place).map(|it| it.position[column]), best.position[column]) {
                (Some(own), best) if group == 0 => within(settings.reflection) * own + (best - own),
                (Some(own), best) if group == 1 => best + within(settings.visibility) * (best - own),
                (Some(_), best) if group == 2 => best + within(settings.stretch) * (best - mean),
                _ => within([0.0, 1.0]),
            });
        let moved = evaluate(moved.map(|it| it.clamp(0.0, 1.0)).collect(), subsets)?;
        if moved.cost < best.cost {
            best = moved.clone();
        }
        match cells.get_mut(place) {
            Some(cell) if moved.cost < cell.cost => *cell = moved,
            Some(_) => {}
            None => cells.push(moved),
        }
    }
    Ok(())
}

/// From the best subset so far, until the whole budget is spent.
pub fn anneal(settings: &CfaSa, subsets: &mut Subsets, random: &mut Random) -> Result<()> {
    let (spent, mut current) = (subsets.evaluations(), subsets.best()?.to_vec());
    let (budget, mut cost) = (settings.evaluations - spent, subsets.cost(&current, "annealing")?);
    for _ in 0..budget * MOVES_PER_EVALUATION {
        let progress = (subsets.evaluations() - spent) as f64 / budget as f64;
        if progress >= 1.0 {
            break;
        }
        let temperature =
            settings.temperature_start * (settings.temperature_end / settings.temperature_start).powf(progress);
        let mut next = current.clone();
        let flipped = random.random_range(0..next.len());
        next[flipped] ^= true;
        if random.random_bool(settings.swaps) {
            let partner = (0..next.len()).filter(|&column| current[column] != current[flipped]).choose(random);
            partner.into_iter().for_each(|partner| next[partner] ^= true);
        }
        let next_cost = subsets.cost(&next, "annealing")?;
        if random.random::<f64>() < ((cost - next_cost) / temperature).exp() {
            (current, cost) = (next, next_cost);
        }
    }
    Ok(())
}
