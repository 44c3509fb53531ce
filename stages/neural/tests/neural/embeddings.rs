//! What networks are given for numbers.

use foldwise_api::{Device, Feature, FitData, Frame, Rows, Task};
use serde_json::json;

use crate::support::{assert_close, fit, floats, learner, table, texts, with_validation};

fn of_columns(features: Vec<Feature>) -> FitData {
    let labels = (0..features[0].rows() as u32).map(|row| row % 2).collect::<Vec<_>>().into();
    FitData::new(vec!["a".into(), "b".into()], Rows { frame: Frame { features }, labels }, None)
}

#[test]
fn bins_follow_quantiles_and_shrink_with_ties_and_few_rows() {
    let column = |name, value: fn(u32) -> u32| Feature::numeric(name, (0..205).map(value).map(f64::from).collect());
    let data = of_columns(vec![column("count", |row| row), column("flag", |row| row % 2), column("flat", |_| 7)]);
    let with_bins = |bins| fit("mlp", json!({ "embedding": "piecewise-linear", "bins": bins, "epochs": 1 }), &data);
    let artifact = with_bins(4);
    assert_eq!(texts(&artifact, "inputs", "curve")[3..], ["ramp", "ramp", "ramp", "line"]);
    assert_close(floats(&artifact, "inputs", "start"), &[2.0, 52.0, 102.0, 152.0, 0.0, 0.4, 7.0], 1e-12, "starts");
    assert_close(floats(&artifact, "inputs", "span"), &[50.0, 50.0, 50.0, 50.0, 0.4, 0.6, 1.0], 1e-12, "spans");
    assert_eq!(texts(&with_bins(100), "inputs", "feature").iter().filter(|name| *name == "count").count(), 205 / 32);
}

#[test]
fn an_embedding_lets_a_linear_model_find_bands_in_an_unscaled_column() {
    let bands = |seed| {
        let mut rows = table(seed, 1500, 1, true, |x, _| (x[0] * 4.0) as u32 % 2);
        let values = rows.frame.features[0].inputs().unwrap()[0].iter().map(|x| 5e4 + 1e3 * x).collect();
        rows.frame.features[0] = Feature::numeric("x0", values);
        rows
    };
    let (data, test) = (with_validation(&bands(0), 2), bands(1));
    for (embedding, can) in [("standard", false), ("piecewise-linear", true), ("periodic", true)] {
        let learner = learner("mlp", json!({ "hidden": [], "embedding": embedding, "learning_rate": 0.03 }));
        let artifact = learner.fit(&data, &Task::seeded(1)).unwrap();
        let predicted = learner.restore(&artifact, Device::Cpu).unwrap().predict(&test.frame).unwrap().predicted();
        let right = predicted.iter().zip(test.labels.iter()).filter(|(a, b)| a == b).count();
        assert!((right > 1425) == can && artifact.notes.is_empty(), "{embedding}: {right} of 1500");
    }
}

#[test]
fn an_embedded_column_has_one_gate() {
    let data = with_validation(&table(0, 600, 3, false, |x, _| u32::from((x[1] - 0.5).abs() < 0.2)), 2);
    let artifact = fit("gate-train", json!({ "backbone": "mlp", "embedding": "piecewise-linear" }), &data);
    assert_eq!(texts(&artifact, "gates", "feature"), ["x0", "x1", "x2"]);
    assert_eq!(texts(&artifact, "kept", "feature"), ["x1"]);
}
