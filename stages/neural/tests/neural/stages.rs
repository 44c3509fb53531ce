//! What every kind must do as a model.

use foldwise_api::{Device, Feature, FitData, Frame, Learner, Placement, Probabilities, Rows, Task};
use serde_json::{Value, json};

use crate::support::{learner, table, texts, with_validation};

fn small_kinds(more: Value) -> Vec<Box<dyn Learner>> {
    let kinds = [
        ("mlp", json!({})),
        ("transformer-train", json!({ "width": 16, "feed_forward": 16 })),
        ("gate-train", json!({ "width": 16, "feed_forward": 16, "slopes": "shared" })),
        ("gate-train", json!({ "backbone": "mlp" })),
        ("gate-train", json!({ "backbone": "mlp", "embedding": "piecewise-linear" })),
        (
            "transformer-train",
            json!({ "preset": "original", "width": 16, "feed_forward": 16, "embedding": "periodic", "bins": 4 }),
        ),
        ("tabm", json!({ "members": 4, "hidden": [32] })),
        ("tabnet", json!({})),
        ("tab-transformer", json!({ "width": 8, "feed_forward": 8, "hidden": [32] })),
        ("saint", json!({ "width": 8, "feed_forward": 8, "context": 16 })),
    ];
    let build = |(kind, mut settings): (&str, Value)| {
        (settings["epochs"], settings["batch_size"], settings["learning_rate"]) = (json!(25), json!(32), json!(0.005));
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        learner(kind, settings)
    };
    kinds.map(build).into()
}

fn predict(learner: &dyn Learner, data: &FitData, frame: &Frame) -> anyhow::Result<Probabilities> {
    learner.restore(&learner.fit(data, &Task::seeded(1))?, Device::Cpu)?.predict(frame)
}

fn mixed(seed: u64, rows: usize) -> Rows {
    table(seed, rows, 3, true, |x, site| if site == 2 { 2 } else { u32::from(x[0] > 0.5) })
}

#[test]
fn networks_learn_from_mixed_numeric_or_categorical_columns() {
    let tables: [fn(u64, usize) -> Rows; 3] = [
        mixed,
        |seed, rows| table(seed, rows, 1, false, |x, _| u32::from(x[0] > 0.5)),
        |seed, rows| table(seed, rows, 0, true, |_, site| site as u32),
    ];
    for (place, make) in tables.into_iter().enumerate() {
        let (data, test) = (with_validation(&make(0, 500), 3), make(1, 300));
        for (kind, learner) in small_kinds(json!({})).iter().enumerate() {
            let predicted = predict(&**learner, &data, &test.frame).unwrap().predicted();
            let right = predicted.iter().zip(test.labels.iter()).filter(|(a, b)| a == b).count();
            assert!(right >= 270, "table {place}, kind {kind}: {right} of 300");
        }
    }
}

#[test]
fn a_row_gets_the_same_answer_alone_or_in_a_batch() {
    let (data, test) = (with_validation(&mixed(0, 100), 3), mixed(1, 300).frame);
    for learner in small_kinds(json!({ "epochs": 2 })) {
        let predictor = learner.restore(&learner.fit(&data, &Task::seeded(1)).unwrap(), Device::Cpu).unwrap();
        let alone = (0..300).flat_map(|row| predictor.predict(&test.take(&[row])).unwrap().values);
        assert_eq!(alone.collect::<Vec<_>>(), predictor.predict(&test).unwrap().values);
        assert!(predictor.predict(&test.take(&[])).unwrap().values.is_empty());
    }
}

#[test]
fn the_seed_alone_decides_a_fit_and_the_artifact_alone_restores_it() {
    let data = with_validation(&mixed(0, 100), 3);
    for kind in small_kinds(json!({ "epochs": 2 })) {
        let [first, again, other] = [1, 1, 2].map(|seed| kind.fit(&data, &Task::seeded(seed)).unwrap());
        assert_eq!(first.digest(), again.digest());
        assert_ne!(first.digest(), other.digest());
        let answers = |by: &dyn Learner| by.restore(&first, Device::Cpu).unwrap().predict(&data.train.frame).unwrap();
        assert_eq!(answers(&*kind), answers(&*learner("mlp", json!({ "hidden": [1] }))));
    }
}

#[test]
fn a_class_without_training_rows_is_never_predicted() {
    let mut data = with_validation(&table(0, 100, 2, false, |x, _| 2 * u32::from(x[0] > 0.5)), 3);
    data.validation = Some(mixed(1, 20)).map(|it| Rows { frame: data.train.frame.take(&[0; 20]), ..it });
    for learner in small_kinds(json!({ "epochs": 2, "class_weight": "balanced", "loss": "focal" })) {
        let probabilities = predict(&*learner, &data, &data.train.frame).unwrap();
        assert!(probabilities.rows().all(|row| row[1] == 0.0 && (row[0] + row[2] - 1.0).abs() < 1e-12));
    }
}

#[test]
fn divergence_and_overflow_are_errors_with_a_hint() {
    let data = with_validation(&mixed(0, 100), 3);
    let with_value = |value: f64| {
        let mut frame = data.train.frame.take(&[0]);
        frame.features[1] = Feature::numeric("x1", vec![value]);
        frame
    };
    for learner in small_kinds(json!({ "learning_rate": 1e30 })) {
        let error = learner.fit(&data, &Task::seeded(1)).unwrap_err().to_string();
        assert!(error.contains("diverged in epoch 1: lower `learning_rate`"), "{error}");
    }
    for learner in small_kinds(json!({ "epochs": 1, "embedding": "none" })) {
        let error = |value| predict(&*learner, &data, &with_value(value)).unwrap_err().to_string();
        assert!(error(1e300).contains("column `x1` has a value too large"));
        assert!(error(f64::NAN).contains("`impute`"));
        match predict(&*learner, &data, &with_value(3e38)) {
            Ok(probabilities) => assert!(probabilities.values.iter().all(|it| it.is_finite())),
            Err(error) => assert!(error.to_string().contains("overflowed")),
        }
    }
}

#[test]
fn an_unscaled_column_gets_a_note() {
    let mut data = FitData::new(vec!["a".into(), "b".into(), "c".into()], mixed(0, 4), None);
    let notes = |data: &FitData| learner("mlp", json!({ "epochs": 1 })).fit(data, &Task::seeded(1)).unwrap().notes;
    assert!(notes(&data).is_empty());
    data.train.frame.features[0] = Feature::numeric("income", vec![2e4, 3e4, 5e4, 1e4]);
    assert!(notes(&data)[0].contains("`income` is not scaled"));
}

#[test]
fn too_many_columns_for_attention_is_an_error_that_says_what_to_do() {
    let data = with_validation(&table(0, 5, 5000, false, |_, _| 0), 2);
    let error = learner("transformer-train", json!({})).fit(&data, &Task::seeded(1)).unwrap_err();
    assert!(error.to_string().contains("`backbone: mlp`"));
}

#[test]
fn settings_are_checked_and_all_have_documented_defaults() {
    for kind in foldwise_neural::KINDS {
        assert!((kind.build)(&json!({ "epoch": 3 })).is_err());
        let (schema, resolved) = ((kind.schema)(), (kind.build)(&json!({})).unwrap().1);
        assert_eq!(schema["additionalProperties"], false);
        for (name, default) in resolved.as_object().unwrap() {
            let property = &schema["properties"][name];
            assert!(property["default"] == *default && property["description"].is_string(), "{name}");
        }
    }
    let objections = |settings| {
        let problems = (foldwise_neural::KINDS[0].problems)(&settings, &Placement::default());
        problems.iter().map(|it| (it.setting, it.is_warning)).collect::<Vec<_>>()
    };
    assert_eq!(objections(json!({})), []);
    assert_eq!(objections(json!({ "heads": 5 })), [("heads", false)]);
    assert_eq!(objections(json!({ "hidden": [3], "gamma": 1 })), [("gamma", true), ("hidden", true)]);
    assert_eq!(objections(json!({ "backbone": "mlp", "width": 8 })), [("backbone", true)]);
}

#[test]
fn saint_alone_keeps_rows_and_marks_them() {
    let data = with_validation(&mixed(0, 100), 3);
    for learner in small_kinds(json!({ "epochs": 1, "embedding": "none" })) {
        let artifact = learner.fit(&data, &Task::seeded(1)).unwrap();
        let marked: Vec<_> = artifact.tables.iter().filter(|(_, table)| table.holds_rows()).collect();
        assert_eq!(marked.len(), usize::from(texts(&artifact, "network", "json")[0].contains("saint")));
        let train = data.train.frame.matrix(|value| value as f32).unwrap();
        for (_, table) in marked {
            let mut context = table.floats32("value").unwrap().chunks(train.columns);
            assert!(context.len() == 16 && context.all(|row| train.values.chunks(train.columns).any(|it| it == row)));
        }
    }
}

#[test]
fn networks_that_mix_rows_train_on_one_row_or_with_one_left_over() {
    for kind in ["tabnet", "saint"] {
        for rows in [1, 2, 33] {
            let data = FitData::new(vec!["a".into(), "b".into(), "c".into()], mixed(0, rows), None);
            let learner = learner(kind, json!({ "batch_size": 32, "epochs": 3 }));
            let probabilities = predict(&*learner, &data, &mixed(1, 20).frame).unwrap();
            assert!(probabilities.values.iter().all(|it| it.is_finite()), "{kind} on {rows} rows");
        }
    }
}
