//! One fold's way through training: its random draws, its learning rate, when it stops and what it keeps.

use anyhow::{Result, ensure};
use foldwise_api::Random;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Ready, Recipe, sigmoid};
use crate::backend::{Batches, Member, Update};

const DEFAULT_PATIENCE: usize = 10;

pub struct Epoch {
    pub train_loss: f64,
    /// NaN without validation rows.
    pub validation_loss: f64,
    pub learning_rate: f64,
    /// For each gate, the chance that it is open.
    pub activations: Vec<f64>,
}

/// The lowest loss so far, and the epochs since it fell by more than a margin.
struct Lowest {
    loss: f64,
    waited: usize,
}

impl Lowest {
    const NONE: Self = Self { loss: f64::INFINITY, waited: 0 };

    fn see(&mut self, loss: f64, margin: f64) {
        *self = if loss < self.loss - margin {
            Self { loss, waited: 0 }
        } else {
            Self { waited: self.waited + 1, ..*self }
        };
    }
}

pub struct Progress<'a> {
    recipe: &'a Recipe,
    member: &'a Member,
    sparsity: f64,
    random: Random,
    steps: usize,
    learning_rate: f64,
    for_stopping: Lowest,
    for_plateau: Lowest,
    pub history: Vec<Epoch>,
    /// The epoch to return, counted from 1, and its parameters.
    pub best: (usize, Vec<f32>),
}

impl<'a> Progress<'a> {
    pub fn new(recipe: &'a Recipe, fold: &'a Ready) -> Self {
        Self {
            recipe,
            member: &fold.member,
            sparsity: recipe.gates.as_ref().map_or(0.0, |gates| gates.sparsity(fold.data.real_counts.iter().sum())),
            random: fold.task.random("batches"),
            steps: 0,
            learning_rate: recipe.training.learning_rate,
            for_stopping: Lowest::NONE,
            for_plateau: Lowest::NONE,
            history: Vec::new(),
            best: (0, Vec::new()),
        }
    }

    /// None if the fold does not stop early.
    fn patience(&self) -> Option<usize> {
        let patience = self.recipe.training.patience.unwrap_or(DEFAULT_PATIENCE);
        (patience > 0 && self.member.validation.is_some()).then_some(patience)
    }

    /// The next epoch's batches, unless training is over.
    pub fn next_batches(&mut self) -> Option<Batches> {
        let settings = &self.recipe.training;
        if self.history.len() >= settings.epochs || self.patience().is_some_and(|it| self.for_stopping.waited >= it) {
            return None;
        }
        let rows = self.member.train.inputs.rows;
        let mut order: Vec<u32> = (0..rows as u32).collect();
        order.shuffle(&mut self.random);
        let row_keys = (0..rows).map(|_| self.random.random::<u32>() | 1).collect();
        let steps = rows.div_ceil(settings.batch_size);
        // Where rows are mixed, a last batch of one or two would be a step on nonsense.
        let size = if self.member.model.blueprint.group.is_some() { rows.div_ceil(steps) } else { settings.batch_size };
        let logistic = |_| {
            let chance = self.random.random::<f32>().clamp(1e-6, 1.0 - 1e-6);
            (chance / (1.0 - chance)).ln()
        };
        let gate_noise = (0..steps * self.member.model.blueprint.gate_count()).map(logistic).collect();

        let cut = self.learning_rate / settings.learning_rate;
        let gate_rate = self.recipe.gates.as_ref().map_or(0.0, |gates| gates.gate_learning_rate * cut);
        let clip = (settings.clip > 0.0).then_some(settings.clip as f32);
        let update = |step| Update {
            clip,
            ..Update::new(self.steps + step, self.learning_rate, gate_rate, settings.weight_decay)
        };
        let updates = (1..=steps).map(update).collect();
        self.steps += steps;
        let sparsity = (self.sparsity * self.recipe.penalty_share(self.history.len() + 1)) as f32;
        Some(Batches { size, order, row_keys, gate_noise, sparsity, updates })
    }

    pub fn end_epoch(&mut self, train_loss: f64, validation_logits: Vec<f32>, parameters: Vec<f32>) -> Result<()> {
        let (number, member) = (self.history.len() + 1, self.member);
        let validation_loss = member.validation.as_ref().map(|rows| member.loss.mean(validation_logits, &rows.labels));
        ensure!(
            train_loss.is_finite() && parameters.iter().fold(true, |finite, value| finite & value.is_finite()),
            "training diverged in epoch {number}: lower `learning_rate`, or put a `scale` stage above this one"
        );
        ensure!(
            validation_loss.is_none_or(f64::is_finite),
            "the validation loss overflowed in epoch {number}: lower `learning_rate`, or tame extreme values with \
             `scale` and `method: quantile`"
        );
        let logits = &parameters[..member.model.blueprint.gate_count()];
        let activations: Vec<f64> = logits.iter().map(|&logit| sigmoid(logit).into()).collect();
        let penalty = self.sparsity * activations.iter().sum::<f64>();
        let (validation_loss, learning_rate) = (validation_loss.unwrap_or(f64::NAN), self.learning_rate);
        self.history.push(Epoch { train_loss, validation_loss, learning_rate, activations });
        if number < self.recipe.anneal_epochs() {
            return Ok(());
        }

        self.for_stopping.see(validation_loss + penalty, 0.0);
        if self.patience().is_none() || self.for_stopping.waited == 0 {
            self.best = (number, parameters);
        }
        if let Some(plateau) = self.recipe.training.plateau {
            self.for_plateau.see(validation_loss + penalty, 1e-4);
            if self.for_plateau.waited >= plateau.patience {
                self.learning_rate = (learning_rate * plateau.factor).max(plateau.floor.min(learning_rate));
                self.for_plateau.waited = 0;
            }
        }
        Ok(())
    }
}
