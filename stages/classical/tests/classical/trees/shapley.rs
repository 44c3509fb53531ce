//! TreeSHAP beside the definition of Shapley values.

use foldwise_api::{Artifact, Attributions, Frame, MISSING, NULL_INDEX, Probabilities, Task, Values};
use rand::RngExt;
use serde_json::json;

use super::{FORESTS, each_kind};
use crate::support::{fit, frame, largest_difference, training};

/// Reads an artifact as `docs/trees.md` describes it, with none of the crate's code.
struct Reader<'a> {
    artifact: &'a Artifact,
    frame: &'a Frame,
    row: usize,
    /// A bit for each known column.
    known: usize,
    /// The next node, split, set and leaf.
    next: [usize; 4],
}

impl<'a> Reader<'a> {
    fn indices(&self, table: &str, column: &str) -> &'a [u32] {
        self.artifact.table(table).unwrap().indices(column).unwrap()
    }

    fn floats(&self, table: &str, column: &str) -> &'a [f64] {
        self.artifact.table(table).unwrap().floats(column).unwrap()
    }

    fn take(&mut self, counter: usize) -> usize {
        self.next[counter] += 1;
        self.next[counter] - 1
    }

    fn value(&self, input: usize) -> f64 {
        match &self.frame.features[self.indices("inputs", "place")[input] as usize].values {
            Values::Numeric(values) => values[self.row],
            Values::Encoded(levels) => levels[self.indices("inputs", "indicator")[input] as usize].values[self.row],
            Values::Categorical { levels, codes } => {
                let start: u32 = self.indices("inputs", "lookups")[..input].iter().sum();
                let slot = if codes[self.row] == MISSING { levels.len() } else { codes[self.row] as usize };
                self.floats("lookups", "value")[start as usize + slot]
            }
        }
    }

    /// The next subtree's weight, and its expected values given the known columns.
    fn subtree(&mut self, width: usize) -> (f64, Vec<f64>) {
        let input = self.indices("nodes", "input")[self.take(0)];
        if input == NULL_INDEX {
            let leaf = self.take(3);
            let weight = self.artifact.table("leaves").unwrap().floats32("weight").unwrap()[leaf];
            let start = self.indices("leaves", "start")[leaf] as usize;
            return (weight.into(), self.floats("values", "value")[start..][..width].to_vec());
        }
        let (split, value) = (self.take(1), self.value(input as usize));
        let threshold = self.floats("splits", "threshold")[split];
        let goes_left = match (threshold.is_nan(), value.is_nan()) {
            (true, _) => {
                self.indices("sets", "bits")[8 * self.take(2) + value as usize / 32] >> (value as u32 % 32) & 1 == 1
            }
            (_, true) => self.artifact.table("splits").unwrap().bools("missing_left").unwrap()[split],
            _ => value <= threshold,
        };
        let (left, right) = (self.subtree(width), self.subtree(width));
        let weight = left.0 + right.0;
        let share = match self.known >> self.indices("inputs", "place")[input as usize] & 1 {
            1 => f64::from(goes_left),
            _ if weight == 0.0 => 0.5,
            _ => left.0 / weight,
        };
        (weight, left.1.iter().zip(right.1).map(|(left, right)| share * left + (1.0 - share) * right).collect())
    }

    /// The sum of the trees, by class.
    fn worth(mut self, classes: usize) -> Vec<f64> {
        let mut sums = vec![0.0; classes];
        for &class in self.indices("trees", "class") {
            let own = if class == NULL_INDEX { &mut sums[..] } else { &mut sums[class as usize..][..1] };
            let values = self.subtree(own.len()).1;
            own.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        sums
    }
}

fn brute_force(artifact: &Artifact, frame: &Frame, row: usize, classes: usize) -> Vec<f64> {
    let players = frame.features.len();
    let worth = |known| Reader { artifact, frame, row, known, next: [0; 4] }.worth(classes);
    let worths: Vec<Vec<f64>> = (0..1 << players).map(worth).collect();
    let factorial = |n: usize| (1..=n).product::<usize>() as f64;
    let value = |place: usize| {
        let (class, player) = (place / players, 1 << (place % players));
        let gain = |others: usize| {
            let size = others.count_ones() as usize;
            factorial(size) * factorial(players - size - 1) * (worths[others | player][class] - worths[others][class])
        };
        (0..1 << players).filter(|others| others & player == 0).map(gain).sum::<f64>() / factorial(players)
    };
    (0..classes * players).map(value).collect()
}

fn totals(attributions: &Attributions, players: usize) -> Vec<f64> {
    let baselines = attributions.baseline.iter().cycle();
    attributions.values.chunks(players).zip(baselines).map(|(values, base)| base + values.iter().sum::<f64>()).collect()
}

#[test]
fn values_equal_brute_force_with_a_column_as_one_player() {
    const TREES: usize = 4;
    for (kind, data) in each_kind(200, 3) {
        let settings = json!({"trees": TREES, "max_depth": 6, "class_weight": {"1": 2}});
        let (artifact, model) = fit(kind, &settings, &data).unwrap();
        // More rows than go through a tree together.
        let rows = data.train.frame.take(&Vec::from_iter(0..35));
        let attributions = model.shapley_values(&rows).unwrap().unwrap();
        let scale = if FORESTS.contains(&kind) { TREES as f64 } else { 1.0 };
        let expected = (0..35).flat_map(|row| brute_force(&artifact, &rows, row, 3)).map(|value| value / scale);
        let difference = largest_difference(&attributions.values, &Vec::from_iter(expected));
        assert!(difference < 1e-12, "{kind} is off by {difference}");
        assert!(attributions.values.iter().any(|value| value.abs() > 0.01), "{kind}");

        let totals = totals(&attributions, 4);
        let totals = if attributions.are_logits { Probabilities::from_logits(3, totals).values } else { totals };
        assert!(largest_difference(&totals, &model.predict(&rows).unwrap().values) < 1e-12, "{kind}");
    }
}

#[test]
fn with_two_classes_a_booster_explains_each_ones_log_odds() {
    for (kind, data) in each_kind(200, 2).filter(|(kind, _)| !FORESTS.contains(kind)) {
        let (_, model) = fit(kind, &json!({"trees": 5}), &data).unwrap();
        let attributions = model.shapley_values(&data.train.frame).unwrap().unwrap();
        let probabilities = model.predict(&data.train.frame).unwrap().values;
        let log_odds: Vec<f64> = probabilities.iter().map(|chance| (chance / (1.0 - chance)).ln()).collect();
        assert!(attributions.are_logits && largest_difference(&totals(&attributions, 4), &log_odds) < 1e-9, "{kind}");
    }
}

#[test]
fn values_add_up_on_the_very_deep_trees_of_a_sparse_table() {
    let mut random = Task::seeded(3).random("table");
    let mut cell = |_| if random.random_bool(0.05) { random.random() } else { 0.0 };
    let columns: Vec<Vec<f64>> = (0..100).map(|_| (0..300).map(&mut cell).collect()).collect();
    let data = training(frame(columns), (0..300).map(|row| row % 2).collect());
    for kind in FORESTS {
        let (artifact, model) = fit(kind, &json!({"trees": 3, "max_features": 0.01}), &data).unwrap();
        let mut pending = vec![0];
        let depth_of = |&input: &u32| {
            let depth = pending.pop().unwrap_or(0);
            pending.extend([depth + 1; 2].iter().filter(|_| input != NULL_INDEX));
            depth
        };
        let deepest = artifact.table("nodes").unwrap().indices("input").unwrap().iter().map(depth_of).max().unwrap();
        assert!(deepest > 40, "{kind} is only {deepest} deep");
        let attributions = model.shapley_values(&data.train.frame).unwrap().unwrap();
        let expected = model.predict(&data.train.frame).unwrap().values;
        assert!(largest_difference(&totals(&attributions, 100), &expected) < 1e-12, "{kind}");
        assert!(attributions.values.iter().all(|value| value.abs() <= 1.0));
    }
}
