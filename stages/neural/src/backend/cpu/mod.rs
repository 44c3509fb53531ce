//! The `cpu` backend: a reverse-mode tape over fused operations.
//!
//! Each lane of a vector belongs to another row. A kernel therefore reads as the scalar code for one row, needs no
//! sums across lanes and no padding of tokens or heads, and cannot let one row affect another by accident.

#![allow(unsafe_code)]

mod among_rows;
mod attention;
mod batch_norm;
mod elementwise;
mod lanes;
mod linear;
mod mask;
mod multiply;
mod norm;
mod operations;
mod rearrange;
mod rescale;
mod sparsemax;
mod store;
mod tape;
mod tokens;

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::Matrix;
use pulp::Arch;

use self::store::{Moments, Store};
use self::tape::Tape;
use super::{Batches, Member, Model, Scorer, Stack};

/// Folds gain nothing from each other here, so they take turns.
pub struct CpuStack<'a>(Vec<Fold<'a>>);

struct Fold<'a> {
    member: &'a Member,
    tape: Tape,
    moments: Moments,
}

impl<'a> CpuStack<'a> {
    pub fn new(arch: Arch, members: &[&'a Member]) -> Self {
        let fold = |&member: &&'a Member| Fold {
            member,
            tape: Tape::new(arch, Store::new(member.model.clone(), &member.parameters)),
            moments: Moments::new(&member.model.blueprint),
        };
        Self(members.iter().map(fold).collect())
    }
}

impl Fold<'_> {
    fn train(&mut self, batches: &Batches, temperature: f32) -> f64 {
        let model = &self.member.model;
        let mut loss = 0.0;
        for (rows, row_keys, noise, update) in batches.steps(model.blueprint.gate_count()) {
            let pass = model.blueprint.group_size(rows.len()).unwrap_or(self.tape.rows_per_pass(model));
            self.tape.store.derive(noise, temperature);
            self.tape.store.clear_gradients();
            for (some_rows, row_keys) in rows.chunks(pass).zip(row_keys.chunks(pass)) {
                loss += self.add_gradients(some_rows, row_keys, (rows.len() as f64).recip());
            }
            self.tape.store.derive_backward(temperature, batches.sparsity);
            self.tape.store.update(self.tape.arch, &mut self.moments, update);
        }
        loss / batches.order.len() as f64
    }

    /// Adds `share` of each row's gradient, and gives the sum of their losses.
    fn add_gradients(&mut self, rows: &[u32], row_keys: &[u32], share: f64) -> f64 {
        let (Member { model, train, loss, .. }, tape) = (self.member, &mut self.tape);
        let logits = tape.forward(model, rows.iter().map(|&row| train.inputs.row(row as usize)), Some(row_keys));
        let shape = tape[logits].shape;
        let (mut gradient, mut values, mut total) = (tape.zeros(shape), Vec::new(), 0.0);
        let members = shape.tokens as f64;
        for (place, &row) in rows.iter().enumerate() {
            for token in 0..shape.tokens {
                values.clear();
                values.extend(tape.read_token(&tape[logits].values, shape, place, token));
                total += loss.replace_with_gradient(&mut values, train.labels[row as usize], share / members);
                tape.write_token(&mut gradient, shape, place, token, &values);
            }
        }
        tape.backward(logits, gradient, share as f32);
        total / members + tape.penalty
    }

    fn validation_logits(&mut self, temperature: f32) -> Vec<f32> {
        let Some(validation) = &self.member.validation else { return Vec::new() };
        self.tape.ready_to_predict(&self.member.model, temperature);
        self.tape.predict(&self.member.model, &validation.inputs)
    }
}

impl Stack for CpuStack<'_> {
    fn train(&mut self, batches: &[Option<Batches>], temperature: f32) -> Result<Vec<f64>> {
        let folds = self.0.iter_mut().zip(batches);
        Ok(folds.map(|(fold, batches)| batches.as_ref().map_or(0.0, |it| fold.train(it, temperature))).collect())
    }

    fn validation_logits(&mut self, temperature: f32) -> Result<Vec<Vec<f32>>> {
        Ok(self.0.iter_mut().map(|fold| fold.validation_logits(temperature)).collect())
    }

    fn parameters(&self) -> Result<Vec<Vec<f32>>> {
        Ok(self.0.iter().map(|fold| fold.tape.store.parameters()).collect())
    }

    fn gradients(&self) -> Result<Vec<Vec<f32>>> {
        Ok(self.0.iter().map(|fold| fold.tape.store.gradients()).collect())
    }
}

pub struct CpuScorer {
    model: Arc<Model>,
    store: Store,
}

impl CpuScorer {
    pub fn new(model: Arc<Model>, parameters: &[f32], temperature: f32) -> Self {
        let mut tape = Tape::new(Arch::new(), Store::new(model.clone(), parameters));
        tape.ready_to_predict(&model, temperature);
        Self { model, store: tape.store }
    }
}

impl Scorer for CpuScorer {
    fn logits(&self, inputs: &Matrix<f32>) -> Result<Vec<f32>> {
        Ok(Tape::new(Arch::new(), self.store.clone()).predict(&self.model, inputs))
    }
}
