//! Training all the folds of a stack in the same launches.
//!
//! The rows stay on the device. An epoch's order, keys and schedules go up before its first step and its losses come
//! down after its last, so no step waits for the device.

use anyhow::Result;
use foldwise_api::{Device, Matrix};
use tch::{Kind, Tensor};

use super::layout::Layout;
use super::pass::{self, Frozen, Step, Trained};
use super::{Torch, download, number, run, torch_device};
use crate::backend::{Batches, Blueprint, Member, Stack, Update};

pub struct TorchStack<'a> {
    members: Vec<&'a Member>,
    layout: Layout,
    /// Every member's training rows, one after another, then a row of zeros to pad batches with.
    train: Tensor,
    /// Folds by rows by inputs.
    validation: Option<Tensor>,
    /// These four are folds by padded parameters.
    parameters: Tensor,
    gradients: Tensor,
    means: Tensor,
    squares: Tensor,
    /// For each padded parameter, whether it is a gate.
    is_gate: Tensor,
    /// The same for running statistics, if there are any.
    is_statistic: Option<Tensor>,
}

/// An epoch on the device. The first dimensions of each tensor but `sparsity` are steps by folds.
struct Epoch {
    steps: usize,
    rows: Tensor,
    labels: Tensor,
    row_keys: Tensor,
    /// See [`Step`].
    shares: Tensor,
    groups: Tensor,
    /// A row's share times its class's weight.
    weights: Tensor,
    gate_noise: Tensor,
    /// Folds by gates, with 0 for padding.
    sparsity: Tensor,
    /// See [`coefficients`].
    updates: Tensor,
    clip: Option<f32>,
}

/// The numbers of one AdamW step. Those of a fold that has no batch leave its parameters and moments as they are.
fn coefficients(update: Option<&Update>) -> [f32; 8] {
    let epsilon = Update::EPSILON as f32;
    update.map_or([0.0, 0.0, 1.0, 0.0, 0.0, 1.0, epsilon, 0.0], |it| {
        [
            Update::MEAN_RATE as f32,
            Update::SQUARE_RATE as f32,
            it.decay,
            -it.step,
            -it.gate_step,
            it.correction,
            epsilon,
            -it.statistics_rate,
        ]
    })
}

/// Adds the rows, each padded to `width`.
fn push_padded(padded: &mut Vec<f32>, inputs: &Matrix<f32>, width: usize) {
    for row in inputs.values.chunks_exact(inputs.columns) {
        padded.extend(row);
        padded.resize(padded.len() + width - row.len(), 0.0);
    }
}

impl<'a> TorchStack<'a> {
    pub fn new(device: Device, members: &[&'a Member]) -> Result<Self> {
        let device = torch_device(device)?;
        run(|| {
            let layout = Layout::new(device, members.iter().map(|member| member.model.clone()).collect())?;
            let (width, mut train, mut validation) = (layout.inputs, Vec::new(), Vec::new());
            let most_validation = members.iter().filter_map(|it| Some(it.validation.as_ref()?.inputs.rows)).max();
            for (fold, member) in members.iter().enumerate() {
                push_padded(&mut train, &member.train.inputs, width);
                member.validation.iter().for_each(|rows| push_padded(&mut validation, &rows.inputs, width));
                validation.resize((fold + 1) * most_validation.unwrap_or(0) * width, 0.0);
            }
            train.resize(train.len() + width, 0.0);
            let parameters = layout.pack(&members.iter().map(|it| it.parameters.as_slice()).collect::<Vec<_>>())?;
            let blueprint = &members[0].model.blueprint;
            let has_statistics = blueprint.learned_matrices().any(|(weights, _)| blueprint.is_statistic(weights));
            Ok(Self {
                members: members.to_vec(),
                train: layout.upload(&train, &[train.len() / width, width])?,
                validation: most_validation
                    .map(|rows| layout.upload(&validation, &[members.len(), rows, width]))
                    .transpose()?,
                gradients: parameters.f_zeros_like()?,
                means: parameters.f_zeros_like()?,
                squares: parameters.f_zeros_like()?,
                parameters,
                is_gate: layout.parameter_mask(|blueprint, weights| blueprint.gates == Some(weights))?,
                is_statistic: has_statistics.then(|| layout.parameter_mask(Blueprint::is_statistic)).transpose()?,
                layout,
            })
        })
    }

    fn upload_epoch(&self, batches: &[Option<Batches>]) -> Torch<Epoch> {
        let (layout, folds, gates) = (&self.layout, self.members.len(), self.layout.gates());
        let steps = batches.iter().flatten().map(|it| it.updates.len()).max().unwrap_or(0);
        let size = batches.iter().flatten().map(|it| it.size.min(it.order.len())).max().unwrap_or(0);
        let slots = steps * folds * size;
        let mut rows = vec![self.train.size()[0] - 1; slots];
        let (mut labels, mut row_keys, mut shares) = (vec![0i64; slots], vec![1i32; slots], vec![0f32; slots]);
        let (mut gate_noise, mut sparsity) = (vec![0f32; steps * folds * gates], vec![0f32; folds * gates]);
        let group_count = self.members[0].model.blueprint.group.map_or(0, |most| size.div_ceil(most));
        let (mut weights, mut groups) = (vec![0f32; slots], vec![0f32; slots * group_count]);

        let mut first_row = 0;
        for (fold, (member, batches)) in self.members.iter().zip(batches).enumerate() {
            let own_gates = member.model.blueprint.gate_count();
            if let Some(batches) = batches {
                sparsity[fold * gates..][..own_gates].fill(batches.sparsity);
                for (step, (batch, keys, noise, _)) in batches.steps(own_gates).enumerate() {
                    gate_noise[(step * folds + fold) * gates..][..own_gates].copy_from_slice(noise);
                    for (slot, (&row, &key)) in ((step * folds + fold) * size..).zip(batch.iter().zip(keys)) {
                        let label = member.train.labels[row as usize];
                        (rows[slot], labels[slot], row_keys[slot]) =
                            (first_row + i64::from(row), label.into(), key as i32);
                        shares[slot] = (batch.len() as f32).recip();
                        weights[slot] = (member.loss.class_weights[label as usize] / batch.len() as f64) as f32;
                    }
                    if let Some(group) = member.model.blueprint.group_size(batch.len()) {
                        let groups = &mut groups[(step * folds + fold) * group_count * size..];
                        (0..batch.len()).for_each(|row| groups[row / group * size + row] = 1.0);
                    }
                }
            }
            first_row += member.train.inputs.rows as i64;
        }
        let of_step =
            |step| batches.iter().flat_map(move |it| coefficients(it.as_ref().and_then(|it| it.updates.get(step))));
        Ok(Epoch {
            steps,
            rows: layout.upload(&rows, &[steps, folds * size])?,
            labels: layout.upload(&labels, &[steps, folds, size, 1])?,
            row_keys: layout.upload(&row_keys, &[steps, folds, size, 1])?,
            shares: layout.upload(&shares, &[steps, folds, size, 1])?,
            groups: layout.upload(&groups, &[steps, folds, group_count, size])?,
            weights: layout.upload(&weights, &[steps, folds, size, 1])?,
            gate_noise: layout.upload(&gate_noise, &[steps, folds, 1, gates])?,
            sparsity: layout.upload(&sparsity, &[folds, 1, gates])?,
            updates: layout.upload(&(0..steps).flat_map(of_step).collect::<Vec<_>>(), &[steps, folds, 8])?,
            clip: batches.iter().flatten().find_map(|it| it.updates.first()?.clip),
        })
    }

    /// Sets the gradients, and gives each fold's loss.
    fn differentiate(&mut self, epoch: &Epoch, step: i64, temperature: f32) -> Torch<Tensor> {
        let parameters = self.parameters.f_detach()?.f_set_requires_grad(true)?;
        let matrices = self.layout.matrices(&parameters, Some(&epoch.gate_noise.f_get(step)?), temperature)?;
        let inputs = self.train.f_index_select(0, &epoch.rows.f_get(step)?)?;
        let inputs = inputs.f_unflatten(0, [self.members.len() as i64, -1])?;
        let [row_keys, shares, groups] = [&epoch.row_keys, &epoch.shares, &epoch.groups].map(|it| it.f_get(step));
        let rows = Step { row_keys: row_keys?, shares: shares?, groups: groups? };
        let Trained { logits, penalties, statistics } = pass::train(&mut self.layout, &matrices, &inputs, &rows)?;

        let members = logits.size()[2];
        let labels = epoch.labels.f_get(step)?.f_unsqueeze(2)?.f_expand([-1, -1, members, 1], false)?;
        let log_hit = logits.f_log_softmax(-1, Kind::Float)?.f_gather(3, &labels, false)?.f_squeeze_dim(3)?;
        let mut losses = log_hit.f_mul(&epoch.weights.f_get(step)?)?;
        let gamma = self.members[0].loss.gamma;
        if gamma > 0.0 {
            // Below 1 the power's slope is infinite at 0.
            losses = losses.f_mul(&log_hit.f_expm1()?.f_neg()?.f_clamp_min(1e-20)?.f_pow_tensor_scalar(gamma)?)?;
        }
        let by_fold = |rows: Tensor| rows.f_sum_dim_intlist([1, 2].as_slice(), false, Kind::Float);
        let mut losses = by_fold(losses)?.f_div(&number(-members as f32)?)?;
        for penalty in penalties {
            losses = losses.f_add(&by_fold(penalty.f_mul(&rows.shares)?)?)?;
        }
        let mut total = statistics.iter().try_fold(losses.f_sum(Kind::Float)?, |total, term| total.f_add(term))?;
        if let Some(gates) = self.members[0].model.blueprint.gates {
            total = total.f_add(&matrices[gates.0].f_sigmoid()?.f_mul(&epoch.sparsity)?.f_sum(Kind::Float)?)?;
        }
        // Each term of the total has one fold's parameters, so even a fold's NaN stays in its own gradients.
        self.gradients = Tensor::f_run_backward(&[total], &[parameters], false, false)?.remove(0);
        losses.f_detach()
    }

    fn update(&mut self, coefficients: &Tensor, clip: Option<f32>) -> Torch<()> {
        let [mean_rate, square_rate, decay, step, gate_step, correction, epsilon, statistics_step] =
            &coefficients.f_split(1, 1)?[..]
        else {
            unreachable!("there are eight coefficients")
        };
        let mut gradients = match &self.is_statistic {
            Some(is_statistic) => self.gradients.f_masked_fill(is_statistic, 0.0)?,
            None => self.gradients.shallow_clone(),
        };
        if let Some(most) = clip {
            let lengths = gradients.f_square()?.f_sum_dim_intlist(1, true, Kind::Float)?.f_sqrt()?;
            let excess = lengths.f_add(&number(Update::CLIP_EPSILON)?)?.f_div(&number(most)?)?;
            gradients = gradients.f_div(&excess.f_clamp_min(1.0)?)?;
        }
        let means = self.means.f_lerp_tensor_(&gradients, mean_rate)?;
        let squares = self.squares.f_lerp_tensor_(&gradients.f_square()?, square_rate)?;
        let spread = epsilon.f_addcmul(&squares.f_sqrt()?, correction)?;
        let change = gate_step.f_where_self(&self.is_gate, step)?.f_mul(&means)?;
        let trained = self.parameters.f_mul(&decay.f_masked_fill(&self.is_gate, 1.0)?)?.f_addcdiv(&change, &spread)?;
        self.parameters = match &self.is_statistic {
            Some(mask) => self.parameters.f_addcmul(&self.gradients, statistics_step)?.f_where_self(mask, &trained)?,
            None => trained,
        };
        Ok(())
    }
}

impl Stack for TorchStack<'_> {
    fn train(&mut self, batches: &[Option<Batches>], temperature: f32) -> Result<Vec<f64>> {
        let losses = run(|| {
            let epoch = self.upload_epoch(batches)?;
            let mut losses = Vec::with_capacity(epoch.steps);
            for step in 0..epoch.steps as i64 {
                losses.push(self.differentiate(&epoch, step, temperature)?);
                self.update(&epoch.updates.f_get(step)?, epoch.clip)?;
            }
            download(&Tensor::f_stack(&losses, 1)?)
        })?;
        let mean = |(batches, losses): (&Option<Batches>, &[f32])| {
            let Some(Batches { order, size, .. }) = batches else { return 0.0 };
            let sums = order.chunks(*size).zip(losses).map(|(batch, &loss)| batch.len() as f64 * f64::from(loss));
            sums.sum::<f64>() / order.len() as f64
        };
        Ok(batches.iter().zip(losses.chunks_exact(losses.len() / batches.len())).map(mean).collect())
    }

    fn validation_logits(&mut self, temperature: f32) -> Result<Vec<Vec<f32>>> {
        let Some(validation) = &self.validation else { return Ok(vec![Vec::new(); self.members.len()]) };
        let logits = run(|| {
            let frozen = Frozen::new(&mut self.layout, &self.parameters, temperature)?;
            let passes = validation.f_split(self.layout.rows_per_pass().div_ceil(self.members.len()) as i64, 1)?;
            let logits = passes.iter().map(|inputs| frozen.logits(&mut self.layout, inputs));
            download(&Tensor::f_cat(&logits.collect::<Torch<Vec<_>>>()?, 1)?)
        })?;
        let own = |(member, logits): (&&Member, &[f32])| {
            logits[..member.validation.as_ref().map_or(0, |rows| rows.inputs.rows) * self.layout.classes()].to_vec()
        };
        Ok(self.members.iter().zip(logits.chunks_exact(logits.len() / self.members.len())).map(own).collect())
    }

    fn parameters(&self) -> Result<Vec<Vec<f32>>> {
        run(|| self.layout.unpack(&self.parameters))
    }

    fn gradients(&self) -> Result<Vec<Vec<f32>>> {
        run(|| self.layout.unpack(&self.gradients))
    }
}
