//! The one training loop, for every network and device.

mod loss;
mod progress;
mod settings;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use foldwise_api::{Artifact, Device, FitData, Learner, Predictor, Rows, Task};
use rand::seq::index::sample;

pub use self::loss::Loss;
use self::progress::Progress;
pub use self::settings::{ClassWeight, Defaults, Gates, LossKind, Plateau, Training};
use crate::backend::{self, Examples, Member};
use crate::fitted::Fitted;
pub use crate::inputs::Embedding;
use crate::inputs::Inputs;
use crate::networks::Architecture;

pub(crate) fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}

/// A network and how to train it.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub architecture: Architecture,
    pub training: Training,
    pub gates: Option<Gates>,
}

impl Recipe {
    /// The first epoch that may be returned.
    fn anneal_epochs(&self) -> usize {
        self.gates.as_ref().map_or(1, |gates| gates.anneal_epochs.min(self.training.epochs))
    }

    /// The gates' temperature in an epoch, counted from 1.
    fn temperature(&self, epoch: usize) -> f64 {
        let Some(Gates { temperature_start: start, temperature_end: end, .. }) = self.gates else { return 1.0 };
        let last = self.anneal_epochs();
        if epoch >= last { end } else { start * (end / start).powf((epoch - 1) as f64 / (last - 1) as f64) }
    }

    /// How much of the gates' penalty applies in an epoch.
    fn penalty_share(&self, epoch: usize) -> f64 {
        let warms_up = self.gates.as_ref().is_some_and(|gates| gates.warm_up);
        if warms_up { (epoch as f64 / self.anneal_epochs() as f64).min(1.0).powi(2) } else { 1.0 }
    }

    fn ready<'a>(&self, data: &'a FitData, task: Task) -> Result<Ready<'a>> {
        ensure!(!data.train.is_empty() && self.training.epochs > 0, "there is nothing to train on");
        let validation = data.validation.as_ref().filter(|rows| !rows.is_empty());
        if let (Some(setting), None) = (self.training.needs_validation(), validation) {
            return Err(anyhow!(
                "`{setting}` needs validation rows, and this fold has none: raise the split's `validation`"
            ));
        }
        let centred = self.gates.as_ref().is_some_and(|gates| gates.centre);
        let inputs = Inputs::fit(&data.train.frame, self.training.embedding, self.training.bins, centred)?;
        let blueprint = inputs.blueprint(data.classes.len(), self.gates.is_some());
        let mut model = self.architecture.build(blueprint, self.training.dropout as f32)?;
        let examples =
            |rows: &Rows| anyhow::Ok(Examples { inputs: inputs.of(&rows.frame)?, labels: rows.labels.clone() });
        let (train, validation) = (examples(&data.train)?, validation.map(examples).transpose()?);

        // A table with too few rows repeats them, so that every fold's context has one size.
        let (rows, wanted) = (train.inputs.rows, model.blueprint.context_rows);
        let context = sample(&mut task.random("context"), rows, wanted.min(rows)).into_vec();
        model.blueprint.context =
            context.iter().cycle().take(wanted).flat_map(|&row| train.inputs.row(row)).copied().collect();
        let member = Member {
            parameters: model.blueprint.starting_parameters(&mut task.random("weights")),
            model: Arc::new(model),
            train,
            validation,
            loss: Loss::new(&self.training, data),
        };
        Ok(Ready { data, task, inputs, member })
    }

    /// Trains folds side by side. A fold that diverges fails alone; the outer error is the device's.
    fn train(&self, folds: &[&Ready]) -> Result<Vec<Result<Artifact>>> {
        let members: Vec<&Member> = folds.iter().map(|fold| &fold.member).collect();
        let mut stack = backend::stack(folds[0].task.device, &members)?;
        let mut runs: Vec<Result<Progress>> = folds.iter().map(|it| Ok(Progress::new(self, it))).collect();
        for epoch in 1.. {
            let batches: Vec<_> = runs.iter_mut().map(|run| run.as_mut().ok()?.next_batches()).collect();
            if batches.iter().all(Option::is_none) {
                break;
            }
            let temperature = self.temperature(epoch) as f32;
            let losses = stack.train(&batches, temperature)?;
            let results = losses.into_iter().zip(stack.validation_logits(temperature)?).zip(stack.parameters()?);
            for ((run, batches), ((loss, logits), parameters)) in runs.iter_mut().zip(&batches).zip(results) {
                if let (Ok(progress), Some(_)) = (run.as_mut(), batches)
                    && let Err(error) = progress.end_epoch(loss, logits, parameters)
                {
                    *run = Err(error);
                }
            }
        }
        Ok(runs.into_iter().zip(folds).map(|(run, fold)| tables::artifact(self, fold, &run?)).collect())
    }

    /// As [`Self::train`], in a stack for each set of folds that can share one, and with half as many folds at a time
    /// whenever the device runs out of memory.
    fn train_what_fits(&self, folds: &[Ready]) -> Vec<Result<Artifact>> {
        let (mut waiting, mut results) = ((0..folds.len()).collect::<Vec<_>>(), BTreeMap::new());
        let blueprint = |place: usize| &folds[place].member.model.blueprint;
        while let Some(&first) = waiting.first() {
            let places: Vec<_> =
                waiting.extract_if(.., |place| blueprint(first).stacks_with(blueprint(*place))).collect();
            let stack: Vec<_> = places.iter().map(|&place| &folds[place]).collect();
            results.extend(places.into_iter().zip(backend::in_stacks_that_fit(&stack, |folds| self.train(folds))));
        }
        results.into_values().collect()
    }
}

/// One fold, ready to be trained.
pub(crate) struct Ready<'a> {
    pub data: &'a FitData,
    task: Task,
    pub inputs: Inputs,
    pub member: Member,
}

impl Learner for Recipe {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact> {
        self.train_what_fits(&[self.ready(data, *task)?]).remove(0)
    }

    fn fit_together(&self, folds: &[(&FitData, Task)]) -> Vec<Result<Artifact>> {
        let mut ready = Vec::new();
        let prepare = |&(data, task): &(_, Task)| self.ready(data, task).map(|fold| ready.push(fold));
        let prepared: Vec<Result<()>> = folds.iter().map(prepare).collect();
        let mut trained = self.train_what_fits(&ready).into_iter();
        prepared.into_iter().map(|it| it.and_then(|()| trained.next().expect("a result for each ready fold"))).collect()
    }

    fn restore(&self, artifact: &Artifact, device: Device) -> Result<Arc<dyn Predictor>> {
        Ok(Arc::new(Fitted::restore(artifact, device)?))
    }

    fn needs_validation(&self) -> Option<&'static str> {
        self.training.needs_validation()
    }

    fn uses_validation(&self) -> bool {
        self.training.patience != Some(0) || self.needs_validation().is_some()
    }

    fn uses_accelerator(&self) -> bool {
        true
    }

    fn selects_columns(&self) -> bool {
        self.gates.is_some()
    }
}
