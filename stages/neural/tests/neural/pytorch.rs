//! Against fixtures/pytorch.json, which PyTorch and the networks' public implementations computed in f64.

use foldwise_neural::backend::Blueprint;
use foldwise_neural::networks::Architecture;
use serde::Deserialize;

use crate::support::{TEMPERATURE, assert_close, on_every_backend, one_step, patterned};

const ROWS: usize = 185;
const BATCH: usize = 19;

#[derive(Deserialize)]
struct Case {
    architecture: Architecture,
    widths: Vec<usize>,
    gated: bool,
    gamma: f64,
    clip: Option<f32>,
    logits: Vec<f32>,
    losses: Vec<f64>,
    gradients: Vec<f32>,
    parameters: Vec<f32>,
}

/// The values that the fixture keeps of each matrix.
fn sample(blueprint: &Blueprint, values: Vec<f32>, with_statistics: bool) -> Vec<f32> {
    let mut rest = values.as_slice();
    let matrices = blueprint.learned_matrices().map(|(it, _)| (it, rest.split_off(..blueprint[it].size()).unwrap()));
    let matrices = matrices.filter(|&(it, _)| with_statistics || !blueprint.is_statistic(it));
    matrices.flat_map(|(_, matrix)| matrix.iter().step_by((matrix.len() / 12) | 1).copied()).collect()
}

#[test]
fn logits_gradients_and_ten_steps_match_pytorch() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../fixtures/pytorch.json")).unwrap();
    for case in cases {
        let model = case.architecture.build(Blueprint::new(case.widths, 3, case.gated), 0.0).unwrap();
        let member = patterned(model, ROWS, case.gamma);
        let blueprint = &member.model.blueprint;
        for (backend, mut stack) in on_every_backend(&member) {
            let what = |part: &str| format!("{part} of {:?} on {backend}", case.architecture);
            let logits = stack.validation_logits(TEMPERATURE).unwrap().remove(0);
            assert_close(&logits[..BATCH * 3], &case.logits, 2e-5, &what("logits"));
            let mut losses = Vec::new();
            for (step, start) in (0..ROWS).step_by(BATCH).enumerate() {
                let mut batch = one_step(&member, start..ROWS.min(start + BATCH), step + 1).unwrap();
                batch.updates[0].clip = case.clip;
                losses.extend(stack.train(&[Some(batch)], TEMPERATURE).unwrap());
                if step == 0 {
                    let gradients = sample(blueprint, stack.gradients().unwrap().remove(0), false);
                    assert_close(&gradients, &case.gradients, 2e-5, &what("gradients"));
                }
            }
            assert_close(&losses, &case.losses, 2e-5, &what("losses"));
            // The ten steps move a weight by up to 0.01, and its decay by up to 0.001. Adam magnifies the rounding
            // of a gradient that is nearly zero.
            let parameters = sample(blueprint, stack.parameters().unwrap().remove(0), blueprint.group >= Some(BATCH));
            assert_close(&parameters, &case.parameters, 1e-4, &what("parameters"));
        }
    }
}
