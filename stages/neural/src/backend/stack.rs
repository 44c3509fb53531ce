//! What the training loop and fitted models ask of a device.

use std::sync::Arc;

use anyhow::Result;
use foldwise_api::{Device, Matrix};

use super::{Blueprint, Network, cpu};
use crate::training::Loss;

/// A network with the weights that it declared.
pub struct Model {
    pub blueprint: Blueprint,
    pub network: Box<dyn Network>,
}

pub struct Examples {
    pub inputs: Matrix<f32>,
    pub labels: Arc<Vec<u32>>,
}

/// One fold of a stack. Members differ in rows, class weights and, if their blueprints allow it, columns.
pub struct Member {
    pub model: Arc<Model>,
    /// Before training.
    pub parameters: Vec<f32>,
    pub train: Examples,
    pub validation: Option<Examples>,
    pub loss: Loss,
}

/// All that is random or scheduled in one fold's epoch.
pub struct Batches {
    /// Rows in a batch. The last may have fewer.
    pub size: usize,
    /// Training rows, in the order that they are used.
    pub order: Vec<u32>,
    /// An odd dropout key for each entry of `order`.
    pub row_keys: Vec<u32>,
    /// For each batch, logistic noise for each gate.
    pub gate_noise: Vec<f32>,
    /// What each open gate adds to the loss.
    pub sparsity: f32,
    /// One for each batch.
    pub updates: Vec<Update>,
}

impl Batches {
    /// Each batch's rows, their keys, its noise for this many gates, and its update.
    pub(super) fn steps(&self, gates: usize) -> impl Iterator<Item = (&[u32], &[u32], &[f32], Update)> {
        let batches = self.order.chunks(self.size).zip(self.row_keys.chunks(self.size)).zip(&self.updates).enumerate();
        batches
            .map(move |(step, ((rows, keys), &update))| (rows, keys, &self.gate_noise[step * gates..][..gates], update))
    }
}

/// One AdamW step: `value = value · decay - step · mean / (sqrt(square) · correction + ε)`.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub decay: f32,
    pub step: f32,
    /// The gates' `step`. They do not decay.
    pub gate_step: f32,
    pub correction: f32,
    /// A longer gradient is first cut to this length.
    pub clip: Option<f32>,
    /// How far running statistics move towards the batch's.
    pub statistics_rate: f32,
}

impl Update {
    /// The share of the gradient in its running mean, and of its square in the square's.
    pub(super) const MEAN_RATE: f64 = 0.1;
    pub(super) const SQUARE_RATE: f64 = 0.001;
    pub(super) const EPSILON: f64 = 1e-8;
    /// What clipping adds to the gradient's length, as PyTorch does.
    pub(super) const CLIP_EPSILON: f32 = 1e-6;

    /// `number` counts from 1.
    pub fn new(number: usize, learning_rate: f64, gate_learning_rate: f64, weight_decay: f64) -> Self {
        let seen = |rate: f64| 1.0 - (1.0 - rate).powf(number as f64);
        Self {
            decay: (1.0 - learning_rate * weight_decay) as f32,
            step: (learning_rate / seen(Self::MEAN_RATE)) as f32,
            gate_step: (gate_learning_rate / seen(Self::MEAN_RATE)) as f32,
            correction: seen(Self::SQUARE_RATE).sqrt().recip() as f32,
            clip: None,
            // A plain mean at first, so that a table of few steps keeps nothing of the starting values.
            statistics_rate: (number as f32).recip().max(0.1),
        }
    }
}

/// Folds that train side by side. Every list has an entry for each member, and `temperature` is the gates'.
pub trait Stack {
    /// Trains for an epoch, leaving the members without batches as they are. Gives the mean loss of each member's
    /// rows, without the gates' penalty.
    fn train(&mut self, batches: &[Option<Batches>], temperature: f32) -> Result<Vec<f64>>;

    /// Row-major, without dropout or noise. Empty for a member without validation rows.
    fn validation_logits(&mut self, temperature: f32) -> Result<Vec<Vec<f32>>>;

    fn parameters(&self) -> Result<Vec<Vec<f32>>>;

    /// Of the stack's last step, with the penalty and before clipping.
    fn gradients(&self) -> Result<Vec<Vec<f32>>>;
}

/// A fitted network on a device.
pub trait Scorer: Send + Sync {
    fn logits(&self, inputs: &Matrix<f32>) -> Result<Vec<f32>>;
}

pub fn stack<'a>(device: Device, members: &[&'a Member]) -> Result<Box<dyn Stack + 'a>> {
    match device {
        Device::Cpu => Ok(Box::new(cpu::CpuStack::new(pulp::Arch::new(), members))),
        #[cfg(feature = "cuda")]
        _ => Ok(Box::new(super::torch::TorchStack::new(device, members)?)),
        #[cfg(not(feature = "cuda"))]
        _ => without_torch(device),
    }
}

pub fn scorer(device: Device, model: Arc<Model>, parameters: &[f32], temperature: f32) -> Result<Box<dyn Scorer>> {
    match device {
        Device::Cpu => Ok(Box::new(cpu::CpuScorer::new(model, parameters, temperature))),
        #[cfg(feature = "cuda")]
        _ => Ok(Box::new(super::torch::TorchScorer::new(device, model, parameters, temperature)?)),
        #[cfg(not(feature = "cuda"))]
        _ => without_torch(device),
    }
}

#[cfg(not(feature = "cuda"))]
fn without_torch<T>(device: Device) -> Result<T> {
    anyhow::bail!(
        "this build cannot use the device `{device}`: build it with scripts/build-cuda, or use `--device cpu`"
    )
}
