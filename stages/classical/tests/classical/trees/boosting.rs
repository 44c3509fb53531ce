//! What the boosters do with gaps, categories, validation rows and their settings.

use foldwise_api::{Feature, FitData, Frame, Task, UNSEEN};
use rand::RngExt;
use serde_json::json;

use super::{BOOSTERS, accuracy, categorical, each_kind, encoded, mixed};
use crate::support::{fit, frame, largest_difference, noise, training};

#[test]
fn boosters_generalise_from_raw_columns() {
    for (kind, classes) in BOOSTERS.into_iter().flat_map(|kind| [(kind, 2), (kind, 4)]) {
        let (data, unseen) = (mixed(600, classes, true, 1), mixed(600, classes, true, 2));
        let mut sampled = json!({"trees": 60, "max_features": 0.5});
        if !matches!(kind, "adaboost" | "hist-gradient-boosting") {
            sampled["subsample"] = json!(0.6);
        }
        for settings in [json!({"trees": 60}), sampled] {
            let score = accuracy(&*fit(kind, &settings, &data).unwrap().1, &unseen);
            assert!(score > 0.75, "{kind} {settings} scores {score} on {classes} classes");
        }
    }
}

#[test]
fn a_gap_can_be_the_signal_or_join_either_side() {
    let value = |row: u32| if row.is_multiple_of(3) { f64::NAN } else { f64::from(row % 3) };
    for (kind, positive) in BOOSTERS.into_iter().flat_map(|kind| [0, 1, 2].map(|positive| (kind, positive))) {
        let labels = (0..300).map(|row| u32::from(row % 3 == positive)).collect();
        let data = training(frame([(0..300).map(value).collect()]), labels);
        let (_, model) = fit(kind, &json!({"trees": 20, "max_depth": 1, "learning_rate": 0.5}), &data).unwrap();
        assert_eq!(accuracy(&*model, &data), 1.0, "{kind} {positive}");
    }
}

#[test]
fn one_split_can_take_scattered_levels_and_an_unseen_level_gets_an_answer() {
    let codes: Vec<u32> = (0..2000).map(|row| row % 20).collect();
    let labels = codes.iter().map(|code| u32::from(code % 3 == 1)).collect();
    let data = training(Frame { features: vec![categorical("site", 20, codes)] }, labels);
    for kind in BOOSTERS {
        let (_, model) = fit(kind, &json!({"trees": 1, "max_depth": 1, "learning_rate": 1}), &data).unwrap();
        assert_eq!(accuracy(&*model, &data), 1.0, "{kind}");
        let unseen = model.predict(&Frame { features: vec![categorical("site", 20, vec![UNSEEN])] }).unwrap();
        assert!((unseen.values.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}

#[test]
fn lightgbm_says_when_a_table_is_too_small_to_split_its_categories() {
    let notes = |rows, raw| fit("lightgbm", &json!({"trees": 1}), &mixed(rows, 2, raw, 1)).unwrap().0.notes;
    assert!(notes(150, true)[0].contains("an `encode` stage"));
    assert!(notes(150, false).is_empty() && notes(600, true).is_empty());
}

#[test]
fn target_statistics_do_not_leak_a_rows_own_label() {
    let mut data = noise(1000, 1, 2);
    data.train.frame.features = vec![categorical("id", 1000, (0..1000).collect())];
    let (_, model) = fit("catboost", &json!({"trees": 50}), &data).unwrap();
    assert!(model.predict(&data.train.frame).unwrap().values.iter().all(|chance| (chance - 0.5).abs() < 0.01));
}

/// Bundling depends on the order of the inputs, and constant or many-valued columns between them change the layout.
#[test]
fn packing_indicators_together_changes_no_tree() {
    let mut random = Task::seeded(5).random("table");
    let rows = 6000;
    let mut column = |levels: u32| (0..rows).map(|_| random.random_range(0..levels)).collect::<Vec<u32>>();
    let (sites, wards, chance) = (column(9), column(5), column(100));
    let labels: Vec<u32> = (0..rows).map(|row| u32::from(chance[row] < 7 * sites[row] + 9 * wards[row])).collect();
    let packed = vec![encoded("site", 9, &sites), encoded("ward", 5, &wards)];
    // A column with too many bins to share a bundle's byte, and too rare a value to be split on, ends each bundle.
    let spacer =
        |shift: usize| (0..rows).map(|row| if (row + shift) % rows < 60 { row as f64 } else { -1.0 }).collect();
    let inputs = Frame { features: packed.clone() };
    let inputs = inputs.inputs().unwrap().into_iter().enumerate();
    let apart = inputs.flat_map(|(place, it)| [it.to_vec(), spacer(100 * place)].map(|it| Feature::numeric("x", it)));
    let [packed, apart] = [packed, apart.collect()].map(|features| {
        let data = training(Frame { features }, labels.clone());
        let (_, model) = fit("xgboost", &json!({"trees": 5, "min_samples_leaf": 100, "max_depth": 3}), &data).unwrap();
        model.predict(&data.train.frame).unwrap().values
    });
    assert!(largest_difference(&packed, &apart) < 1e-12);
}

#[test]
fn early_stopping_keeps_the_trees_up_to_the_best_round() {
    for kind in BOOSTERS {
        let data = FitData { validation: Some(mixed(200, 2, true, 2).train), ..mixed(300, 2, true, 1) };
        let settings = |trees: usize| json!({"trees": trees, "learning_rate": 0.5, "max_depth": 3});
        let mut stopping = settings(199);
        stopping["patience"] = json!(5);
        let (artifact, model) = fit(kind, &stopping, &data).unwrap();
        let kept = artifact.table("trees").unwrap().rows();
        assert!((2..100).contains(&kept) && artifact.notes.is_empty(), "{kind} kept {kept}");

        let rows = data.validation.as_ref().unwrap();
        let predict = |trees| fit(kind, &settings(trees), &data).unwrap().1.predict(&rows.frame).unwrap();
        assert_eq!(model.predict(&rows.frame).unwrap(), predict(kept), "{kind}");
        let loss = |trees| -> f64 {
            predict(trees).rows().zip(rows.labels.iter()).map(|(row, &label)| -row[label as usize].ln()).sum()
        };
        // AdaBoost is judged before its votes are rescaled.
        assert!(kind == "adaboost" || (1..=kept + 5).all(|trees| loss(trees) >= loss(kept)), "{kind}");

        stopping["trees"] = json!(1);
        assert!(fit(kind, &stopping, &data).unwrap().0.notes[0].contains("raise `trees`"));
        let error = fit(kind, &stopping, &mixed(200, 2, true, 1)).err().unwrap();
        assert!(error.to_string().contains("needs validation rows"));
    }
}

#[test]
fn a_class_without_training_rows_changes_nothing_for_the_others() {
    for (kind, data) in [1, 2, 3].into_iter().flat_map(|classes| each_kind(200, classes)) {
        let mut wider = data.clone();
        wider.classes.insert(0, "absent".into());
        wider.train.labels = data.train.labels.iter().map(|label| label + 1).collect::<Vec<_>>().into();
        let predict =
            |data| fit(kind, &json!({"trees": 3, "max_depth": 1}), data).unwrap().1.predict(&wider.train.frame);
        let (expected, probabilities) = (predict(&data).unwrap(), predict(&wider).unwrap());
        assert!(probabilities.rows().all(|row| row[0] == 0.0), "{kind}");
        let others: Vec<f64> = probabilities.rows().flat_map(|row| row[1..].to_vec()).collect();
        assert!(largest_difference(&others, &expected.values) < 1e-9, "{kind}");
    }
}

#[test]
fn extreme_settings_give_probabilities_or_say_what_to_lower() {
    for (kind, data) in each_kind(100, 2).chain(each_kind(100, 3)) {
        let mut extremes = vec![json!({"class_weight": {"1": 1e300}}), json!({"class_weight": {"1": 1e-300}})];
        if BOOSTERS.contains(&kind) {
            extremes.extend([1e-300, 50.0, 1e300].map(|rate| json!({"learning_rate": rate})));
        }
        for mut settings in extremes {
            settings["trees"] = json!(10);
            match fit(kind, &settings, &data) {
                Ok((_, model)) => drop(model.predict(&data.train.frame).unwrap()),
                Err(error) => assert!(error.to_string().contains("`class_weight`"), "{kind} {settings}: {error}"),
            }
        }
    }
}
