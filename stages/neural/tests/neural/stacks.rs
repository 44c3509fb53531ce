//! Folds that share libtorch's launches, on its CPU device and on every GPU.

use foldwise_api::{Artifact, Device, Feature, FitData, Task};
use foldwise_neural::backend::{Batches, Member, Update, stack};
use serde_json::{Value, json};

use crate::operations::all_models;
use crate::support::{
    TEMPERATURE, assert_close, floats, learner, on_cpu, one_step, patterned, table, texts, torch_devices,
    with_validation,
};

/// An epoch in batches of 16.
fn epoch(member: &Member, number: usize) -> Option<Batches> {
    let rows = member.train.inputs.rows;
    let (whole, steps) = (one_step(member, 0..rows, number)?, rows.div_ceil(16));
    let updates = (1..=steps).map(|step| Update::new((number - 1) * steps + step, 1e-3, 0.01, 0.1));
    let updates = updates.map(|update| Update { clip: (number > 1).then_some(0.3), ..update }).collect();
    Some(Batches { size: 16, gate_noise: whole.gate_noise.repeat(steps), updates, ..whole })
}

#[test]
fn every_operation_and_network_gives_a_fold_the_same_stacked_as_alone_on_the_cpu_backend() {
    let shapes: [(&[usize], usize); 3] = [(&[1, 3, 1], 40), (&[2, 1, 1, 1, 1, 4], 7), (&[1], 70)];
    let mut by_fold = shapes.map(|(widths, rows)| {
        // A network that cannot be padded stacks only with folds of the same columns.
        let models = all_models(widths).into_iter().zip(all_models(shapes[0].0));
        let models = models.map(|(own, first)| if own.1.blueprint.can_be_padded { own } else { first });
        models.map(move |(name, it)| (name, patterned(it, rows, 0.5)))
    });
    while let [Some((name, a)), Some((_, b)), Some((_, c))] = by_fold.each_mut().map(Iterator::next) {
        for device in torch_devices() {
            let members = [&a, &b, &c];
            let (mut stacked, mut alone) = (stack(device, &members).unwrap(), members.map(on_cpu));
            // The first fold sits out the second epoch, and must come back as it was.
            for (number, resting) in [(1, None), (2, Some(0)), (3, None)] {
                let batches = |fold: usize| epoch(members[fold], number).filter(|_| resting != Some(fold));
                let losses = stacked.train(&[0, 1, 2].map(batches), TEMPERATURE).unwrap();
                let (logits, parameters) = (stacked.validation_logits(0.3).unwrap(), stacked.parameters().unwrap());
                for (fold, alone) in alone.iter_mut().enumerate() {
                    let what = format!("{name} on {device}, fold {fold}, epoch {number}");
                    assert_close(
                        &losses[fold..=fold],
                        &alone.train(&[batches(fold)], TEMPERATURE).unwrap(),
                        1e-4,
                        &what,
                    );
                    assert_close(&logits[fold], &alone.validation_logits(0.3).unwrap()[0], 1e-4, &what);
                    // Adam makes a full step of a gradient that is only rounding, and 15 steps move a weight by 0.015.
                    assert_close(&parameters[fold], &alone.parameters().unwrap()[0], 1e-3, &what);
                }
            }
        }
    }
}

fn unequal_folds() -> Vec<FitData> {
    let fold = |(seed, rows, columns, with_site)| {
        with_validation(&table(seed, rows, columns, with_site, |x, _| u32::from(x[0] > x[1])), 2)
    };
    [(0, 150, 3, true), (1, 90, 6, false), (2, 40, 2, true), (3, 70, 3, true)].map(fold).into()
}

fn kinds() -> [(&'static str, Value); 7] {
    let common = json!({ "epochs": 12, "patience": 1, "batch_size": 32, "dropout": 0.2, "learning_rate": 0.003 });
    let kinds = [
        ("gate-train", json!({ "width": 8, "heads": 2, "feed_forward": 8, "anneal_epochs": 2, "loss": "focal" })),
        ("transformer-train", json!({ "width": 8, "heads": 2, "feed_forward": 8, "layers": 3, "slopes": "shared" })),
        ("mlp", json!({ "class_weight": "balanced", "plateau": { "patience": 1 } })),
        ("tabm", json!({ "members": 3, "hidden": [16], "clip": 0.1 })),
        ("tabnet", json!({ "steps": 2, "ghost_batch_size": 20 })),
        ("tab-transformer", json!({ "width": 8, "heads": 2, "feed_forward": 8, "hidden": [8] })),
        ("saint", json!({ "width": 8, "heads": 2, "feed_forward": 8, "context": 12 })),
    ];
    kinds.map(|(kind, mut settings)| {
        settings.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        (kind, settings)
    })
}

fn together(kind: &str, settings: &Value, folds: &[FitData], device: Device) -> Vec<anyhow::Result<Artifact>> {
    let tasks: Vec<_> = folds.iter().zip(0..).map(|(data, seed)| (data, Task { seed, device })).collect();
    learner(kind, settings.clone()).fit_together(&tasks)
}

#[test]
fn a_stage_fits_the_same_model_stacked_or_alone_and_it_predicts_on_either_backend() {
    let folds = unequal_folds();
    for device in torch_devices() {
        let mut stopped_apart = false;
        for (kind, settings) in kinds() {
            let learner = learner(kind, settings.clone());
            let stacked: Vec<_> = together(kind, &settings, &folds, device).into_iter().map(Result::unwrap).collect();
            let epochs: Vec<_> = stacked.iter().map(|it| it.table("history").unwrap().rows()).collect();
            stopped_apart |= epochs.iter().any(|&it| it != epochs[0]);
            for ((data, stacked), seed) in folds.iter().zip(&stacked).zip(0..) {
                let predict = |artifact: &Artifact, device| {
                    learner.restore(artifact, device).unwrap().predict(&data.train.frame).unwrap().values
                };
                for other in [device, Device::Cpu] {
                    let alone = learner.fit(data, &Task { seed, device: other }).unwrap();
                    let what = format!("{kind}, fold {seed}, stacked on {device} and alone on {other}");
                    let [a, b] = [stacked, &alone].map(|it| floats(it, "history", "validation_loss"));
                    assert_close(a, b, 1e-3, &what);
                    assert_close(&predict(stacked, Device::Cpu), &predict(&alone, device), 1e-3, &what);
                    assert!(
                        kind != "gate-train" || texts(stacked, "kept", "feature") == texts(&alone, "kept", "feature")
                    );
                }
                assert_close(&predict(stacked, device), &predict(stacked, Device::Cpu), 1e-5, kind);
                let one_row = learner.restore(stacked, device).unwrap().predict(&data.train.frame.take(&[21])).unwrap();
                // libtorch's kernels may round a row by its place in the pass.
                assert_close(&one_row.values, &predict(stacked, device)[42..44], 1e-6, kind);
            }
        }
        assert!(stopped_apart);
    }
}

#[test]
fn a_fold_that_diverges_leaves_its_companions_as_they_were() {
    let (sound, mut with_overflow) = (unequal_folds(), unequal_folds());
    with_overflow[1].train.frame.features[0] = Feature::numeric("x0", vec![3e38; 72]);
    let (kind, settings) = &kinds()[1];
    for device in torch_devices() {
        let (expected, results) =
            (together(kind, settings, &sound, device), together(kind, settings, &with_overflow, device));
        assert!(results[1].as_ref().unwrap_err().to_string().contains("diverged"));
        for fold in [0, 2, 3] {
            assert_eq!(results[fold].as_ref().unwrap().digest(), expected[fold].as_ref().unwrap().digest());
        }
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    let results = together("mlp", &json!({}), &unequal_folds(), Device::Cuda(foldwise_neural::cuda_devices()));
    assert!(results.iter().all(|result| result.as_ref().unwrap_err().to_string().contains("there is no device")));
}
