//! What a finished fold shows its user.

use std::iter::repeat_n;

use anyhow::Result;
use foldwise_api::{Artifact, FitData, Table};

use super::progress::{Epoch, Progress};
use super::{Embedding, Ready, Recipe};
use crate::fitted::{self, Description};

/// Beyond this, inputs are too far from the scale that the weights start at.
const LARGE_INPUT: f64 = 100.0;

pub fn artifact(recipe: &Recipe, fold: &Ready, progress: &Progress) -> Result<Artifact> {
    let data = fold.data;
    let (history, (best, parameters)) = (&progress.history, &progress.best);
    let epochs = || 1..=history.len();
    let column = |value: fn(&Epoch) -> f64| history.iter().map(value).collect::<Vec<_>>();
    let mut by_epoch = Table::new()
        .with("epoch", epochs().map(|epoch| epoch as u32).collect::<Vec<_>>())
        .with("train_loss", column(|epoch| epoch.train_loss))
        .with("validation_loss", column(|epoch| epoch.validation_loss))
        .with("learning_rate", column(|epoch| epoch.learning_rate))
        .with("best", epochs().map(|epoch| epoch == *best).collect::<Vec<_>>());

    let mut artifact = Artifact::new();
    if let Some(gates) = &recipe.gates {
        let open = |epoch: &Epoch| epoch.activations.iter().filter(|&&it| it > gates.threshold).count() as u32;
        by_epoch = by_epoch
            .with("temperature", epochs().map(|epoch| recipe.temperature(epoch)).collect::<Vec<_>>())
            .with("open", history.iter().map(open).collect::<Vec<_>>());
        artifact = gate_tables(data, history, &history[best - 1].activations, gates.threshold);
    }
    let temperature = recipe.gates.as_ref().map(|gates| gates.temperature_end);
    let description = Description { architecture: recipe.architecture.clone(), temperature };
    let note = if recipe.training.embedding == Embedding::None { unscaled_note(data)? } else { None };
    let artifact = artifact.with("history", by_epoch).with_notes(note);
    fitted::add_model(artifact, &description, fold, parameters)
}

fn gate_tables(data: &FitData, history: &[Epoch], activations: &[f64], threshold: f64) -> Artifact {
    let names: Vec<&str> = data.train.frame.features.iter().map(|feature| feature.name.as_str()).collect();
    let mut kept: Vec<usize> = (0..names.len()).filter(|&column| activations[column] > threshold).collect();
    let mut note = None;
    if kept.is_empty() {
        kept.extend((0..names.len()).rev().max_by(|&a, &b| activations[a].total_cmp(&activations[b])));
        note = Some("no gate ended above `threshold`, so the most active column was kept: lower `sparsity`".to_owned());
    }
    let trajectories = Table::new()
        .with("epoch", (1..=history.len() as u32).flat_map(|epoch| repeat_n(epoch, names.len())).collect::<Vec<_>>())
        .with_text("feature", history.iter().flat_map(|_| &names))
        .with("activation", history.iter().flat_map(|epoch| &epoch.activations).copied().collect::<Vec<_>>());
    Artifact::new()
        .with("gates", Table::new().with_text("feature", &names).with("activation", activations.to_vec()))
        .with("kept", Table::new().with_text("feature", kept.iter().map(|&column| names[column])))
        .with("gate_history", trajectories)
        .with_notes(note)
}

fn unscaled_note(data: &FitData) -> Result<Option<String>> {
    for feature in &data.train.frame.features {
        let root_mean_square =
            |values: &&[f64]| (values.iter().map(|it| it * it).sum::<f64>() / values.len() as f64).sqrt();
        if feature.inputs()?.iter().any(|values| root_mean_square(values) > LARGE_INPUT) {
            let name = &feature.name;
            return Ok(Some(format!(
                "column `{name}` is not scaled, which hinders a network: put a `scale` stage above it"
            )));
        }
    }
    Ok(None)
}
