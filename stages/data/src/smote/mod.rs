//! The `smote` stage.

mod recipe;
mod space;
mod tomek;

use anyhow::{Result, bail, ensure};
use foldwise_api::{Artifact, FitData, Matrix, Parameters, Random, Resampler, Rows, Stage, Table, Task, Values};
use foldwise_neighbours::{Index, Neighbour};
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::recipe::Recipe;
use self::space::Space;
use crate::fitted::level_counts;
use crate::limits::{MAX_NEIGHBOURS, MAX_VALUES};
use crate::words;

/// Adds synthetic training rows to the smaller classes (SMOTE), and can then remove Tomek links.
///
/// A new row lies between a real row and one of its nearest neighbours in the same class. Validation and test rows are
/// never touched. Distances need filled and scaled numbers, so put `impute` and `scale` above it.
///
/// Tables: `counts` (class, before, synthetic, removed, after); `rows` (class, synthetic, base, neighbour, step), one
/// per resulting row, where `base` and `neighbour` are places among the fold's training rows; and `donors`, which says
/// whose level each synthetic row takes in each categorical column.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Smote {
    /// How categories are treated.
    pub method: Method,
    /// How many nearest neighbours a row chooses among. A class with too few rows uses all its other rows, with a note.
    #[schemars(range(min = 1))]
    pub neighbours: usize,
    /// Each class is raised to this share of the largest one's rows. With 0, only `tomek` acts.
    #[schemars(range(min = 0, max = 1))]
    pub ratio: f64,
    /// What to remove, after oversampling, where two rows of different classes are each other's nearest neighbour.
    pub tomek: Tomek,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// SMOTE-NC when there are categories, before or after `encode`: a new row takes the level that most of the real
    /// row's neighbours have.
    Auto,
    /// Interpolates indicators like numbers, which gives rows that are partly one level and partly another. It needs
    /// `encode` above it.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tomek {
    /// Nothing.
    None,
    /// The row of the class that was largest before oversampling.
    Majority,
    /// Both rows, as imbalanced-learn's SMOTETomek does.
    Both,
}

impl Default for Smote {
    fn default() -> Self {
        Self { method: Method::Auto, neighbours: 5, ratio: 1.0, tomek: Tomek::None }
    }
}

impl Parameters for Smote {
    const KIND: &'static str = "smote";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Resample(Box::new(self))
    }
}

impl Resampler for Smote {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact> {
        let train = &data.train;
        let is_categorical = |values: &Values| matches!(values, Values::Categorical { .. });
        let categorical = train.frame.features.iter().find(|feature| is_categorical(&feature.values));
        if let (Method::Plain, Some(feature)) = (self.method, categorical) {
            bail!(
                "`method: plain` cannot interpolate `{}`: put `encode` above it, or use `method: auto`",
                feature.name
            );
        }
        let space = Space::new(&train.frame, self.method)?;
        let before = data.class_counts();
        let majority = (0..before.len()).rev().max_by_key(|&class| before[class]).unwrap_or(0);
        let target = (before[majority] as f64 * self.ratio).round() as usize;

        let wanted: usize = before.iter().filter(|&&rows| rows > 1).map(|&rows| rows.max(target)).sum();
        let fits = wanted.saturating_mul(train.frame.width()) <= MAX_VALUES;
        ensure!(fits, "raising every class makes {wanted} rows, which would take over 16 GiB: lower `ratio`");

        let mut notes = Vec::from_iter(space.note());
        let mut recipe = Recipe::of_real_rows(train.len(), &space);
        for (class, name) in data.classes.iter().enumerate().filter(|&(class, _)| (1..target).contains(&before[class]))
        {
            let rows: Vec<u32> =
                (0..).zip(train.labels.iter()).filter(|it| *it.1 == class as u32).map(|it| it.0).collect();
            if rows.len() == 1 {
                notes.push(format!("class `{name}` has 1 training row, which has no neighbour, so it is not raised"));
                continue;
            } else if rows.len() <= self.neighbours {
                let (count, used) = (rows.len(), words::count(rows.len() - 1, "neighbour"));
                notes.push(format!(
                    "class `{name}` has {count} training rows, so each has {used}, not {}",
                    self.neighbours
                ));
            }
            ensure!(
                rows.len() * self.neighbours.min(rows.len()) <= MAX_NEIGHBOURS,
                "{} neighbours for each of the {} rows of class `{name}` are too many to hold: lower `neighbours`",
                self.neighbours,
                rows.len()
            );
            let mut random = task.random(&format!("class {name}"));
            self.oversample(&space, &rows, target - rows.len(), &mut recipe, &mut random);
        }

        let count = |recipe: &Recipe| level_counts(before.len(), &recipe.labels(&train.labels));
        let raised = count(&recipe);
        if self.tomek != Tomek::None {
            let rows = recipe.make(train)?;
            let mut removed = tomek::linked(&Space::new(&rows.frame, self.method)?, &rows.labels, majority, &recipe);
            removed.retain(|&row| self.tomek == Tomek::Both || rows.labels[row as usize] == majority as u32);
            // A class that is all links would vanish, and no model could then predict it.
            let lost =
                level_counts(before.len(), &Vec::from_iter(removed.iter().map(|&row| rows.labels[row as usize])));
            for class in (0..before.len()).filter(|&class| lost[class] > 0 && lost[class] == raised[class]) {
                removed.retain(|&row| rows.labels[row as usize] != class as u32);
                notes.push(format!("every row of class `{}` is in a Tomek link, so they stay", data.classes[class]));
            }
            recipe.remove(&removed);
        }

        let after = count(&recipe);
        let per_class = |count: &dyn Fn(usize) -> usize| Vec::from_iter((0..before.len()).map(|it| count(it) as u32));
        let counts = Table::new()
            .with_text("class", &data.classes)
            .with("before", per_class(&|class| before[class]))
            .with("synthetic", per_class(&|class| raised[class] - before[class]))
            .with("removed", per_class(&|class| raised[class] - after[class]))
            .with("after", per_class(&|class| after[class]));
        Ok(recipe.store(Artifact::new().with("counts", counts), data).with_notes(notes))
    }

    fn apply(&self, artifact: &Artifact, train: &Rows) -> Result<Rows> {
        Recipe::restore(artifact)?.make(train)
    }
}

impl Smote {
    /// Adds `wanted` rows to the class that has `rows`.
    fn oversample(&self, space: &Space, rows: &[u32], wanted: usize, recipe: &mut Recipe, random: &mut Random) {
        let points = space.points(rows, space.class_penalty(rows));
        let all: Vec<u32> = (0..rows.len() as u32).collect();
        let near = Index::new(&points).nearest_others(&points, &all, self.neighbours);
        let row_of = |neighbour: &Neighbour| rows[neighbour.row as usize];
        let near = Matrix { rows: near.rows, columns: near.columns, values: near.values.iter().map(row_of).collect() };

        let bases: Vec<usize> = (0..wanted).map(|_| random.random_range(0..rows.len() as u32) as usize).collect();
        for &base in &bases {
            let neighbour = near.row(base)[random.random_range(0..near.columns as u32) as usize];
            recipe.push(rows[base], neighbour, random.random());
        }
        for (category, (_, donors)) in space.categories.iter().zip(&mut recipe.donors) {
            let (winners, starts) = commonest(&near, &category.codes);
            donors.extend(bases.iter().map(|&base| match &winners[starts[base]..starts[base + 1]] {
                [only] => *only,
                tied => tied[random.random_range(0..tied.len() as u32) as usize],
            }));
        }
    }
}

/// For each row, a neighbour with each of the levels that most of its neighbours have; and where each row's list starts.
fn commonest(near: &Matrix<u32>, codes: &[u32]) -> (Vec<u32>, Vec<usize>) {
    let (mut winners, mut starts, mut votes) = (Vec::new(), vec![0], Vec::new());
    for base in 0..near.rows {
        votes.clear();
        votes.extend(near.row(base).iter().map(|&row| (codes[row as usize], row)));
        votes.sort_unstable();
        let levels = || votes.chunk_by(|a, b| a.0 == b.0);
        let most = levels().map(<[_]>::len).max();
        winners.extend(levels().filter(|level| Some(level.len()) == most).map(|level| level[0].1));
        starts.push(winners.len());
    }
    (winners, starts)
}
