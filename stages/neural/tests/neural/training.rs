//! Stopping, schedules, gates and stacks of folds.

use anyhow::anyhow;
use foldwise_api::{Artifact, Device, FitData, Task};
use foldwise_neural::backend::{OutOfMemory, in_stacks_that_fit};
use serde_json::json;

use crate::support::{assert_close, fit, floats, learner, table, texts, with_validation};

/// The labels come from a column that is then taken away, so a network can only overfit.
fn noise() -> FitData {
    let mut rows = table(0, 200, 11, false, |x, _| u32::from(x[10] > 0.5));
    rows.frame.features.pop();
    with_validation(&rows, 2)
}

fn best_epoch(artifact: &Artifact) -> usize {
    artifact.table("history").unwrap().bools("best").unwrap().iter().position(|&best| best).unwrap() + 1
}

#[test]
fn early_stopping_returns_the_weights_of_the_best_epoch() {
    let (data, learner) = (noise(), learner("mlp", json!({ "patience": 7, "learning_rate": 0.01 })));
    let artifact = learner.fit(&data, &Task::seeded(1)).unwrap();
    let (losses, best) = (floats(&artifact, "history", "validation_loss"), best_epoch(&artifact));
    assert_eq!(losses.len(), best + 7);
    assert!(losses.iter().all(|&loss| loss >= losses[best - 1]));

    let validation = data.validation.unwrap();
    let probabilities = learner.restore(&artifact, Device::Cpu).unwrap().predict(&validation.frame).unwrap();
    let log_loss: f64 = probabilities.rows().zip(validation.labels.iter()).map(|(p, &y)| -p[y as usize].ln()).sum();
    assert_close(&[log_loss / validation.len() as f64], &[losses[best - 1]], 1e-6, "the best loss");
}

#[test]
fn patience_needs_validation_rows_only_when_it_is_given() {
    let data = FitData { validation: None, ..noise() };
    assert_eq!(best_epoch(&fit("mlp", json!({ "epochs": 30 }), &data)), 30);
    assert_eq!(best_epoch(&fit("mlp", json!({ "epochs": 30, "patience": 0 }), &noise())), 30);
    for (setting, value) in [("patience", json!(3)), ("plateau", json!({}))] {
        let learner = learner("mlp", json!({ setting: value }));
        assert_eq!(learner.needs_validation(), Some(setting));
        assert!(learner.fit(&data, &Task::seeded(1)).unwrap_err().to_string().contains("needs validation rows"));
    }
}

#[test]
fn a_flat_loss_cuts_the_rate_after_epochs_6_and_11_as_keras_does() {
    let plateau = json!({ "patience": 5, "factor": 0.5, "floor": 3e-21 });
    let settings = |patience| json!({ "learning_rate": 1e-20, "epochs": 20, "patience": patience, "plateau": plateau });
    let expected = [[1e-20; 6].as_slice(), &[5e-21; 5], &[3e-21; 9]].concat();
    assert_eq!(floats(&fit("mlp", settings(0), &noise()), "history", "learning_rate"), expected);
    assert_eq!(floats(&fit("mlp", settings(10), &noise()), "history", "learning_rate").len(), 11);
}

#[test]
fn a_batch_larger_than_the_table_still_trains() {
    for kind in ["mlp", "tabnet"] {
        let artifact = fit(kind, json!({ "batch_size": 1024, "patience": 0, "learning_rate": 0.01 }), &noise());
        let losses = floats(&artifact, "history", "train_loss");
        assert!(losses[0] > 0.6 && losses[99] < 0.4, "{kind}: {losses:?}");
    }
}

#[test]
fn no_epoch_before_the_end_of_annealing_is_returned() {
    let settings =
        json!({ "backbone": "mlp", "anneal_epochs": 30, "patience": 2, "learning_rate": 0.02, "sparsity": 0 });
    let artifact = fit("gate-train", settings, &noise());
    let (temperatures, best) = (floats(&artifact, "history", "temperature"), best_epoch(&artifact));
    assert!(best >= 30 && temperatures.len() == best + 2);
    assert!(temperatures[0] == 2.0 && temperatures[28] > 0.3 && temperatures[29] == 0.3);
    assert_eq!(
        floats(&artifact, "gates", "activation"),
        &floats(&artifact, "gate_history", "activation")[(best - 1) * 10..][..10]
    );

    let short = fit("gate-train", json!({ "backbone": "mlp", "epochs": 3 }), &noise());
    assert_eq!((best_epoch(&short), floats(&short, "history", "temperature")[2]), (3, 0.3));
}

#[test]
fn default_gates_keep_five_real_columns_and_few_of_45_noise_columns() {
    let label = |x: &[f64], _| u32::from(x[0] + x[10] - x[20] + x[30] - x[40] > 0.5);
    let data = with_validation(&table(0, 1000, 50, false, label), 2);
    for backbone in ["transformer", "mlp"] {
        let kept = texts(&fit("gate-train", json!({ "backbone": backbone }), &data), "kept", "feature");
        let has_real = ["x0", "x10", "x20", "x30", "x40"].iter().all(|real| kept.iter().any(|it| it == real));
        assert!(has_real && kept.len() <= 8, "{backbone}: {kept:?}");
    }
}

#[test]
fn a_categorical_column_has_one_gate_and_one_column_is_always_kept() {
    let data = with_validation(&table(0, 500, 2, true, |_, site| u32::from(site == 1)), 2);
    let artifact = fit("gate-train", json!({ "backbone": "mlp" }), &data);
    assert_eq!(texts(&artifact, "gates", "feature"), ["x0", "x1", "site"]);
    assert_eq!(texts(&artifact, "kept", "feature"), ["site"]);

    let artifact = fit("gate-train", json!({ "backbone": "mlp", "threshold": 1 }), &data);
    assert_eq!(texts(&artifact, "kept", "feature"), ["site"]);
    assert!(artifact.notes[0].contains("the most active column was kept"));
}

#[test]
fn a_fold_that_fails_takes_no_other_fold_with_it() {
    let (good, learner) = (noise(), learner("mlp", json!({ "patience": 2 })));
    let bad = FitData { validation: None, ..noise() };
    let results = learner.fit_together(&[(&good, Task::seeded(1)), (&bad, Task::seeded(2)), (&good, Task::seeded(3))]);
    assert!(results[1].is_err());
    for (place, seed) in [(0, 1), (2, 3)] {
        assert_eq!(
            results[place].as_ref().unwrap().digest(),
            learner.fit(&good, &Task::seeded(seed)).unwrap().digest()
        );
    }
}

#[test]
fn running_out_of_memory_halves_the_stack_then_fails_that_fold_alone() {
    let mut sizes = Vec::new();
    let results = in_stacks_that_fit(&[1, 1, 1, 1, 1, 1, 9, 1], |folds: &[u32]| {
        sizes.push(folds.len());
        let fits = folds.iter().sum::<u32>() <= 3;
        if fits { Ok(folds.iter().map(|&fold| Ok(fold)).collect()) } else { Err(anyhow!(OutOfMemory)) }
    });
    assert_eq!(sizes, [8, 4, 2, 2, 2, 2, 1, 1]);
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 7);
    assert!(results[6].as_ref().unwrap_err().to_string().contains("lower `batch_size`"));
}
