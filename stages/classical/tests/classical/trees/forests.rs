//! Random forests and extra trees.

use foldwise_api::{FitData, NULL_INDEX};
use serde_json::json;

use super::{FORESTS, accuracy, mixed};
use crate::support::{fit, frame, noise, training};

#[test]
fn forests_learn_their_rows_and_generalise() {
    for (kind, classes, criterion) in FORESTS.into_iter().flat_map(|kind| [(kind, 2, "gini"), (kind, 4, "entropy")]) {
        let data = mixed(600, classes, false, 1);
        let (_, model) = fit(kind, &json!({"criterion": criterion}), &data).unwrap();
        assert_eq!(accuracy(&*model, &data), 1.0, "{kind}");
        assert!(accuracy(&*model, &mixed(600, classes, false, 2)) > 0.85, "{kind}");
    }
}

/// A bootstrap repeats rows but moves no boundary, so the cut must fall in the one gap between the classes.
#[test]
fn the_best_cut_is_found_at_every_size_of_node_and_width_of_rank() {
    for rows in [8_usize, 14, 30, 60, 200, 3000, 70_000] {
        let place = |row: usize| row * 7919 % rows;
        let values = (0..rows).map(|row| (place(row) + usize::from(place(row) >= rows / 2) * 10 * rows) as f64);
        let labels = (0..rows).map(|row| u32::from(place(row) >= rows / 2)).collect();
        let data = training(frame([values.collect()]), labels);
        let (artifact, model) = fit("random-forest", &json!({"trees": 3}), &data).unwrap();
        assert!(artifact.table("splits").unwrap().rows() <= 3, "{rows} rows");
        assert_eq!(accuracy(&*model, &data), 1.0, "{rows} rows");
    }
}

#[test]
fn limits_on_depth_and_rows_hold() {
    let data = noise(400, 5, 2);
    for kind in FORESTS {
        let grown = |settings| fit(kind, &settings, &data).unwrap().0;
        assert!(grown(json!({"trees": 1, "max_depth": 3})).table("leaves").unwrap().rows() <= 8);
        let leaves = grown(json!({"trees": 5, "min_samples_leaf": 9})).table("leaves").unwrap().clone();
        assert!(leaves.rows() > 20 && leaves.floats32("weight").unwrap().iter().all(|&weight| weight >= 9.0));
        let stump = grown(json!({"trees": 1, "min_samples_split": 401}));
        assert_eq!(stump.table("nodes").unwrap().indices("input").unwrap(), [NULL_INDEX]);
    }
}

#[test]
fn balanced_weights_even_out_the_prior() {
    let data = training(frame([vec![0.0; 1000]]), (0..1000).map(|row| u32::from(row % 10 == 0)).collect());
    for kind in FORESTS {
        for (weights, expected) in [("none", 0.1), ("balanced", 0.5)] {
            let (_, model) = fit(kind, &json!({"class_weight": weights}), &data).unwrap();
            assert!((model.predict(&data.train.frame).unwrap().values[1] - expected).abs() < 0.01, "{kind}");
            assert_eq!(model.weights_classes(), weights == "balanced");
        }
    }
}

#[test]
fn small_steps_in_large_numbers_are_told_apart() {
    let seconds = |start: f64| (0..50).map(|step| start + f64::from(step)).collect();
    for (kind, start) in FORESTS.into_iter().flat_map(|kind| [(kind, 1.7e12), (kind, -1.7e12)]) {
        let data: FitData = training(frame([seconds(start)]), (0..50).map(|step| step / 5 % 2).collect());
        assert_eq!(accuracy(&*fit(kind, &json!({}), &data).unwrap().1, &data), 1.0, "{kind}");
    }
}
