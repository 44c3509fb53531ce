//! Shapley values: the model's own if it has them, or else Kernel SHAP.
//!
//! Shapley values are linear in the game, so those against a background are the mean of those against each of its rows.
//! Against one row, only the columns in which the two rows differ are players. That is often few enough to try every
//! subset, where one game over all the columns would have to be sampled.

mod design;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use foldwise_api::sums::add_scaled;
use foldwise_api::{Attributions, Chain, FittedFold, Frame, Random, Task};
use rand::seq::SliceRandom;

use self::design::Design;
use super::hybrids::Hybrids;
use super::{Explain, Explanation, sample};

/// About how many hybrids are made at a time. This bounds memory, and the default budget fits in one go.
const HYBRIDS_AT_A_TIME: usize = 1 << 16;
/// A wide, sparse table has games of hundreds of sizes, and each size's design holds a square matrix.
const DESIGN_VALUES_KEPT: usize = 1 << 24;
/// Trees may sum their leaves in single precision.
const ADDITIVITY_TOLERANCE: f64 = 1e-4;

pub fn explain(settings: &Explain, fold: &FittedFold, rows: &Frame, task: &Task) -> Result<Explanation> {
    let prepared = fold.chain.prepare(rows)?;
    let Attributions { values, baseline, are_logits } = match fold.chain.predictor.shapley_values(&prepared) {
        Some(exact) => checked(exact?, fold.chain, &prepared)?,
        None => {
            let background =
                sample::stratified(&fold.train.labels, settings.background, &mut task.random("background"));
            let hybrids = Hybrids::new(fold.chain, &[rows, &fold.train.frame.take(&background)])?;
            kernel_shap(&hybrids, rows.rows() as u32, settings.samples, &mut task.random("coalitions"))?
        }
    };
    let baselines = baseline.repeat(rows.rows());
    Ok(Explanation { effects: values.clone(), values, fits: vec![f64::NAN; baselines.len()], baselines, are_logits })
}

/// For rows as they were loaded, with the columns that reach the model as features. Each row is explained on its own.
pub fn shapley_values(chain: &Chain, rows: &Frame, background: &Frame) -> Result<Attributions> {
    let prepared = chain.prepare(rows)?;
    if let Some(exact) = chain.predictor.shapley_values(&prepared) {
        return checked(exact?, chain, &prepared);
    }
    let mut all = Attributions { values: Vec::new(), baseline: Vec::new(), are_logits: false };
    for row in 0..rows.rows() as u32 {
        let hybrids = Hybrids::new(chain, &[&rows.take(&[row]), background])?;
        let one = kernel_shap(&hybrids, 1, Explain::default().samples, &mut Task::seeded(0).random("coalitions"))?;
        all.values.extend(one.values);
        all.baseline = one.baseline;
    }
    Ok(all)
}

/// Refuses values that do not add up to the model's answer, which is how TreeSHAP goes wrong on deep trees.
fn checked(exact: Attributions, chain: &Chain, rows: &Frame) -> Result<Attributions> {
    let predicted = chain.predictor.predict(rows)?;
    let totals = exact.values.chunks_exact(rows.features.len()).zip(exact.baseline.iter().cycle());
    let mut sums: Vec<f64> = totals.map(|(values, baseline)| baseline + values.iter().sum::<f64>()).collect();
    ensure!(sums.len() == predicted.values.len(), "the model gave the wrong number of Shapley values");
    if exact.are_logits && predicted.classes == 2 {
        // The second class's value is the log odds, which are infinite if training had only one class.
        sums.as_chunks_mut().0.iter_mut().for_each(|row: &mut [f64; 2]| *row = [0.0, row[1].min(f64::MAX)]);
    }
    if exact.are_logits {
        sums = foldwise_api::Probabilities::from_logits(predicted.classes, sums).values;
    }
    let adds_up = sums.iter().zip(&predicted.values).all(|(sum, answer)| (sum - answer).abs() <= ADDITIVITY_TOLERANCE);
    ensure!(adds_up, "the model's Shapley values do not add up to its predictions");
    Ok(exact)
}

/// One explained row against one background row.
struct Game {
    background: u32,
    /// The columns in which the rows differ. They are shuffled, so that games of one size sample different subsets.
    players: Vec<usize>,
}

/// Explains the first `rows` of the pool against the rest of it.
fn kernel_shap(hybrids: &Hybrids, rows: u32, samples: usize, random: &mut Random) -> Result<Attributions> {
    let (columns, pool) = (hybrids.features().len(), hybrids.features()[0].rows());
    let real = hybrids.predict(pool, |row, _| row as u32)?;
    let classes = real.classes;
    let answer = |row: u32| &real.values[row as usize * classes..][..classes];
    let background = rows..pool as u32;
    let share = 1.0 / background.len() as f64;
    let mut baseline = vec![0.0; classes];
    background.clone().for_each(|row| add_scaled(&mut baseline, share, answer(row)));

    let mut designs: BTreeMap<usize, Design> = BTreeMap::new();
    let mut values = vec![0.0; rows as usize * classes * columns];
    for (row, values) in (0..).zip(values.chunks_exact_mut(classes * columns)) {
        if designs.keys().map(|players| players * players).sum::<usize>() > DESIGN_VALUES_KEPT {
            designs.clear();
        }
        let mut games = Vec::new();
        for background in background.clone() {
            let mut players: Vec<usize> = (0..columns).filter(|&it| hybrids.differ(it, row, background)).collect();
            if !players.is_empty() {
                players.shuffle(random);
                designs.entry(players.len()).or_insert_with(|| Design::new(players.len(), samples, random));
                games.push(Game { background, players });
            }
        }
        for games in games.chunks((HYBRIDS_AT_A_TIME / samples.max(2 * columns)).max(1)) {
            let played = play(hybrids, row, games, &designs)?;
            let mut rest = played.as_slice();
            for game in games {
                let design = &designs[&game.players.len()];
                let (answers, later) = rest.split_at(2 * design.subsets().len() * classes);
                rest = later;
                for (class, values) in values.chunks_exact_mut(columns).enumerate() {
                    let total = answer(row)[class] - answer(game.background)[class];
                    let gaps = answers.chunks_exact(2 * classes).map(|pair| pair[class] - pair[classes + class]);
                    for (&column, value) in game.players.iter().zip(design.shapley_values(total, gaps)) {
                        values[column] += share * value;
                    }
                }
            }
        }
    }
    Ok(Attributions { values, baseline, are_logits: false })
}

/// The probabilities of each game's subsets, each followed by its complement.
fn play(hybrids: &Hybrids, row: u32, games: &[Game], designs: &BTreeMap<usize, Design>) -> Result<Vec<f64>> {
    let columns = hybrids.features().len();
    // Per pair of hybrids: its background row, and for each column whether the first takes it from the explained row.
    let (mut backgrounds, mut known) = (Vec::new(), Vec::new());
    for game in games {
        for subset in designs[&game.players.len()].subsets() {
            let start = known.len();
            known.resize(start + columns, false);
            subset.members.iter().for_each(|&player| known[start + game.players[player as usize]] = true);
            backgrounds.push(game.background);
        }
    }
    let source = |hybrid: usize, column: usize| {
        let (pair, is_complement) = (hybrid / 2, hybrid % 2 == 1);
        std::hint::select_unpredictable(known[pair * columns + column] != is_complement, row, backgrounds[pair])
    };
    Ok(hybrids.predict(2 * backgrounds.len(), source)?.values)
}
