//! Folds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldwise_api::{Classes, Dataset, Feature, Folds, Stage, Task};
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{csv, dataset, fails, letters, noted, problems, stage, training};

fn split(data: &Dataset, settings: Value, seed: u64) -> Result<Folds> {
    let Stage::Split(splitter) = stage("split", &settings) else { unreachable!() };
    splitter.split(data, &Task::seeded(seed))
}

fn table(features: Vec<Feature>, labels: Vec<u32>) -> Dataset {
    let (source_rows, data) = ((0..labels.len() as u32).collect(), training(features, labels));
    let classes = Classes { names: data.classes, positive: None };
    Dataset { rows: data.train, classes, source_rows, groups: BTreeMap::new() }
}

/// Distinct rows, sorted by class.
fn sized(counts: &[usize]) -> Dataset {
    let labels: Vec<u32> = (0..).zip(counts).flat_map(|(class, &rows)| vec![class; rows]).collect();
    table(vec![Feature::numeric("x", (0..labels.len()).map(|row| row as f64).collect())], labels)
}

/// Whether rows with one key have one role in each fold.
fn stay_together(folds: &Folds, key: impl Fn(u32) -> u32) -> bool {
    folds.folds.iter().all(|fold| {
        let keys =
            [&fold.train, &fold.validation, &fold.test].map(|rows| BTreeSet::from_iter(rows.iter().map(|&it| key(it))));
        keys.iter().flatten().collect::<BTreeSet<_>>().len() == keys.iter().map(BTreeSet::len).sum::<usize>()
    })
}

#[test]
fn folds_partition_the_rows_evenly_and_ignore_validation() {
    let mut random = Task::seeded(1).random("shapes");
    for seed in 0..100 {
        let counts: Vec<usize> =
            (0..random.random_range(2..6)).map(|_| random.random_range(1..200)).chain([40]).collect();
        let (data, count) = (sized(&counts), random.random_range(2..12));
        let plain = split(&data, json!({ "folds": count }), seed).unwrap().folds;
        let folds = split(&data, json!({ "folds": count, "validation": 0.2 }), seed).unwrap().folds;
        let all: Vec<u32> = (0..data.rows.len() as u32).collect();
        let sorted = |mut rows: Vec<u32>| {
            rows.sort_unstable();
            rows
        };
        assert_eq!(sorted(folds.iter().flat_map(|fold| fold.test.clone()).collect()), all);
        for (fold, plain) in folds.iter().zip(plain) {
            assert_eq!((&fold.test, plain.validation.len()), (&plain.test, 0));
            assert!(fold.train.is_sorted() && fold.validation.is_sorted() && fold.test.is_sorted());
            assert_eq!(sorted([&fold.train[..], &fold.validation, &fold.test].concat()), all);
            assert!(fold.test.len().abs_diff(all.len() / count) <= 1);
            let [tested, held] = [&fold.test, &fold.validation].map(|it| data.rows.take(it).class_counts(counts.len()));
            for (class, &rows) in counts.iter().enumerate() {
                assert!((rows / count..=rows.div_ceil(count)).contains(&tested[class]));
                assert!((held[class] as f64 - 0.2 * (rows - tested[class]) as f64).abs() <= 0.5);
            }
        }
    }
}

#[test]
fn a_seed_gives_the_same_folds_on_every_platform() {
    let fold = |seed| split(&sized(&[12, 8]), json!({ "folds": 4, "validation": 0.2 }), seed).unwrap().folds.remove(0);
    assert_eq!((fold(42).test, fold(42).validation), (vec![7, 8, 10, 13, 18], vec![2, 6, 19]));
    assert_ne!(fold(42), fold(43));
}

#[test]
fn a_class_with_fewer_rows_than_folds_runs_and_is_named() {
    let notes = split(&sized(&[50, 3]), json!({ "folds": 5 }), 1).unwrap().notes;
    noted(&notes, &["class `1` is missing from 2 of 5 test folds", "`folds: 3`"]);
    noted(&split(&sized(&[50, 1]), json!({}), 1).unwrap().notes, &["class `1` has no training row in 1 fold"]);
    fails(split(&sized(&[2, 1]), json!({}), 1), &["3 rows cannot fill 5 folds"]);
    fails(split(&sized(&[5, 5]), json!({ "validation": 0.01 }), 1), &["raise `validation`"]);
}

#[test]
fn copies_of_a_row_stay_on_one_side_unless_the_user_says_otherwise() {
    let stacked = |scale: u32| {
        Feature::numeric(format!("x{scale}"), (0..600).map(|row| f64::from(row % 100 * scale % 101)).collect())
    };
    let data = table(vec![stacked(1), stacked(7)], (0..600).map(|row| u32::from(row % 10 == 0)).collect());
    let folds = split(&data, json!({ "validation": 0.2 }), 1).unwrap();
    assert!(stay_together(&folds, |row| row % 100));
    assert_eq!(folds.groups, Vec::from_iter((0..600).map(|row| row % 100)));
    assert!(folds.folds.iter().all(|fold| data.rows.take(&fold.test).class_counts(2) == [108, 12]));
    noted(&folds.notes, &["500 rows", "stay on one side"]);
    assert!(!stay_together(&split(&data, json!({ "identical_rows": "apart" }), 1).unwrap(), |row| row % 100));
}

#[test]
fn rows_that_are_alike_by_chance_are_split_like_any_others() {
    let mut random = Task::seeded(1).random("coarse");
    let mut coarse = |columns: usize, rows: usize| {
        let mut flags = || Vec::from_iter((0..rows).map(|_| random.random_range(0..2)));
        table((0..columns).map(|place| letters(&format!("x{place}"), "ny", flags())).collect(), flags())
    };
    for columns in [2, 5, 9, 12] {
        let folds = split(&coarse(columns, 500), json!({}), 1).unwrap();
        assert_eq!(folds.groups, Vec::from_iter(0..500));
        noted(&folds.notes, &["chance", "`identical_rows: together`"]);
    }
    fails(split(&coarse(2, 500), json!({ "identical_rows": "together" }), 1), &["4 groups", "`identical_rows: apart`"]);
    // Copies among chance likenesses are still copies.
    let mut twice = coarse(11, 500);
    twice.rows = twice.rows.take(&Vec::from_iter((0..1000).map(|row| row % 500)));
    assert!(stay_together(&split(&twice, json!({}), 1).unwrap(), |row| row % 500));
}

/// Patients of 1 to 4 visits at one of three sites, in no order of date.
fn clinic() -> (Dataset, Vec<u32>) {
    let patients: Vec<u32> = (0..80).flat_map(|patient| vec![patient; patient as usize % 4 + 1]).collect();
    let text = csv("patient_id,site,seen,unclear,x,y", patients.len(), |row| {
        let (patient, day) = (patients[row], row * 37 % 200);
        let (site, spelling) = (["c", "a", "b"][patient as usize % 3], ["p", "P"][row % 2]);
        let seen = format!("{}/{}/2024", day % 20 + 1, day / 20 + 1);
        format!("{spelling}{patient},{site},{seen},{}/2/2024,{row}.5,{}", row % 9 + 1, u32::from(patient % 5 == 0))
    });
    (dataset(&text, json!({}), &["patient_id", "site", "seen", "unclear"]), patients)
}

#[test]
fn a_group_is_never_divided_and_classes_stay_balanced() {
    let (data, patients) = clinic();
    let folds = split(&data, json!({ "group": "patient_id", "validation": 0.2 }), 1).unwrap();
    assert!(stay_together(&folds, |row| patients[row as usize]));
    assert!(folds.folds.iter().all(|fold| data.rows.take(&fold.test).class_counts(2) == [32, 8]));
    noted(&folds.notes, &["`patient_id`", "80 groups"]);
}

#[test]
fn groups_and_copies_chain_and_rows_without_a_group_stand_alone() {
    let text = csv("g,a,b,y", 40, |row| match row {
        0..4 => ["u,1.5,1.5,0", "u,2.5,2.5,0", "v,2.5,2.5,1", "v,3.5,3.5,1"][row].to_owned(),
        _ => format!(",{row}.5,{row}.5,{}", row % 2),
    });
    let folds = split(&dataset(&text, json!({ "drop": "g" }), &["g"]), json!({ "group": "g" }), 1).unwrap();
    assert_eq!(folds.groups[..6], [0, 0, 0, 0, 1, 2]);
    noted(&folds.notes, &["`g` is missing in 36 rows"]);
}

#[test]
fn time_ordered_folds_train_only_on_the_past() {
    let (data, patients) = clinic();
    let days = |rows: &[u32]| BTreeSet::from_iter(rows.iter().map(|row| row * 37 % 200));
    for (place, fold) in (1..).zip(split(&data, json!({ "time": "seen", "folds": 4 }), 1).unwrap().folds) {
        assert_eq!(days(&fold.train), (0..40 * place).collect());
        assert_eq!(days(&fold.test), (40 * place..40 * place + 40).collect());
    }
    let grouped = split(&data, json!({ "time": "seen", "group": "patient_id", "validation": 0.2 }), 1).unwrap();
    assert!(stay_together(&grouped, |row| patients[row as usize]));
    assert!(
        grouped.folds.iter().all(|it| days(&it.train).last().max(days(&it.validation).last()) < days(&it.test).first())
    );
    noted(&grouped.notes, &["not trained on"]);
    fails(split(&data, json!({ "time": "unclear" }), 1), &["`unclear`", "`date_order`"]);
}

#[test]
fn rows_of_one_moment_share_a_period() {
    let text = csv("year,x,y", 100, |row| format!("{},{row}.5,{}", row.max(96) - 88, row % 2));
    let data = dataset(&text, json!({}), &["year"]);
    let folds = split(&data, json!({ "time": "year", "folds": 3 }), 1).unwrap().folds;
    assert_eq!(
        Vec::from_iter(folds.iter().map(|fold| (fold.train.len(), fold.test.len()))),
        [(97, 1), (98, 1), (99, 1)]
    );
    fails(split(&data, json!({ "time": "year", "folds": 4 }), 1), &["4 distinct values", "lower `folds`"]);
}

#[test]
fn each_site_is_left_out_once() {
    let (data, patients) = clinic();
    fails(split(&data, json!({ "site": "site" }), 1), &["set `folds: 3`"]);
    let folds =
        split(&data, json!({ "site": "site", "folds": 3, "group": "patient_id", "validation": 0.2 }), 1).unwrap();
    assert!(stay_together(&folds, |row| patients[row as usize]));
    for (fold, site) in folds.folds.iter().zip([1, 2, 0]) {
        assert_eq!(fold.test, Vec::from_iter((0..200).filter(|&row| patients[row as usize] % 3 == site)));
        assert_eq!(fold.train.len() + fold.validation.len() + fold.test.len(), 200);
    }
}

#[test]
fn levels_that_only_test_rows_have_are_counted() {
    let mut data = sized(&[20, 20]);
    data.rows.frame.features.push(letters(
        "ward",
        "ABC",
        (0..40).map(|row| if row == 7 { 2 } else { row % 2 }).collect(),
    ));
    noted(&split(&data, json!({}), 1).unwrap().notes, &["training rows lack", "`ward` (1 row)"]);
}

#[test]
fn repeats_that_would_be_the_same_are_refused() {
    for settings in [json!({ "seeds": [1, 2, 1] }), json!({ "seeds": [1, 2], "time": "seen" })] {
        assert_eq!(problems("split", &settings)[0].setting, "seeds");
    }
    assert!(problems("split", &json!({ "seeds": [1, 2], "group": "patient" })).is_empty());
}

#[test]
fn inner_folds_cut_the_training_rows_by_the_outer_rules() {
    let mut data = sized(&[200, 100]);
    let column = |value: fn(u32) -> u32| (0..300).map(value).collect::<Vec<u32>>();
    let (patients, days, sites) = (column(|row| row % 60), column(|row| row * 7 % 300), column(|row| row % 5));
    data.groups = [("patient", &patients), ("day", &days), ("site", &sites)].map(|(a, b)| (a.into(), b.clone())).into();
    for (setting, name) in [("group", "patient"), ("time", "day"), ("site", "site")] {
        let Stage::Split(splitter) = stage("split", &json!({ setting: name, "validation": 0.2 })) else {
            unreachable!()
        };
        let outer = splitter.split(&data, &Task::seeded(1)).unwrap();
        let rows = &outer.folds[4].train;
        let folds = splitter.inner_folds(&data, &outer.groups, rows, 3, &Task::seeded(2)).unwrap();
        assert_eq!(folds.len(), 3);
        for fold in &folds {
            let fitted = || fold.train.iter().chain(&fold.validation).map(|&row| row as usize);
            assert!(
                !fold.validation.is_empty()
                    && fitted()
                        .chain(fold.test.iter().map(|&row| row as usize))
                        .all(|row| rows.contains(&(row as u32)))
            );
            let is_apart = |fitted: usize, tested: usize| match setting {
                "group" => patients[fitted] != patients[tested],
                "time" => days[fitted] < days[tested],
                _ => sites[fitted] != sites[tested],
            };
            assert!(
                fitted().all(|fitted| fold.test.iter().all(|&tested| is_apart(fitted, tested as usize))),
                "{setting}"
            );
        }
        let tested: usize = folds.iter().map(|fold| fold.test.len()).sum();
        assert!(tested == rows.len() || setting == "time");
    }
}
