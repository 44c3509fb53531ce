//! What holds of splits, keys, resampling, metrics and round trips on any table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldwise::api::{
    Artifact, Classes, Column, Dataset, Digest, Feature, FitData, Folds, Frame, NULL_INDEX, Probabilities, Rows,
    SourceFile, Stage, Table, Task, Text, Values,
};
use foldwise_analysis::metrics::{Metric, fold_metrics};
use foldwise_cache::Cache;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::stage;
use crate::support::{PIPELINE, Study};

fn seeded(cases: u32) -> ProptestConfig {
    let cases = cases * crate::effort() as u32;
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Each row's number, level, class and group. The values are coarse, so that rows tie and repeat.
fn cases() -> impl Strategy<Value = Vec<(i8, u32, u32, u32)>> {
    vec((-20..20_i8, 0..3_u32, prop_oneof![4 => Just(0_u32), 2 => Just(1), 1 => Just(2)], 0..40_u32), 20..120)
}

fn dataset(cases: &[(i8, u32, u32, u32)]) -> Dataset {
    let names = || ["a", "b", "c"].map(String::from).to_vec();
    let features = vec![
        Feature::numeric("x", cases.iter().map(|case| f64::from(case.0) / 3.0).collect()),
        Feature::categorical("site", names(), cases.iter().map(|case| case.1).collect()),
    ];
    Dataset {
        rows: Rows { frame: Frame { features }, labels: Arc::new(cases.iter().map(|case| case.2).collect()) },
        classes: Classes { names: names(), positive: None },
        source_rows: (0..cases.len() as u32).collect(),
        groups: BTreeMap::from([("patient".into(), cases.iter().map(|case| case.3).collect())]),
    }
}

fn split(data: &Dataset, settings: &Value, seed: u64) -> anyhow::Result<Folds> {
    let Stage::Split(splitter) = stage("split", settings) else { unreachable!() };
    splitter.split(data, &Task::seeded(seed))
}

fn numbers_and_codes(frame: &Frame) -> (&[f64], &[u32]) {
    match (&frame.features[0].values, &frame.features[1].values) {
        (Values::Numeric(numbers), Values::Categorical { codes, .. }) => (numbers, codes),
        _ => panic!("the columns changed type"),
    }
}

/// Each row's label, and coarse weights for its probabilities.
fn metrics(rows: &[(u32, [u8; 3])], classes: usize) -> BTreeMap<Metric, Option<f64>> {
    let labels: Vec<u32> = rows.iter().map(|row| row.0 % classes as u32).collect();
    let logits = rows.iter().flat_map(|row| row.1[..classes].iter().map(|&weight| f64::from(weight).ln()));
    let probabilities = Probabilities::from_logits(classes, logits.collect());
    fold_metrics(&labels, &probabilities, (classes == 2).then_some(1)).into_iter().collect()
}

fn predictions() -> impl Strategy<Value = Vec<(u32, [u8; 3])>> {
    vec((0..6_u32, [1..5_u8, 0..5_u8, 0..5_u8]), 1..40)
}

fn column(rows: usize) -> impl Strategy<Value = Column> {
    let text = proptest::option::of(prop_oneof!["[ab]?", ".{0,9}"]);
    prop_oneof![
        vec(any::<bool>(), rows).prop_map(Column::from),
        vec(prop_oneof![Just(NULL_INDEX), any::<u32>(), 0..3_u32], rows).prop_map(Column::from),
        vec(proptest::num::f32::ANY, rows).prop_map(Column::from),
        vec(proptest::num::f64::ANY, rows).prop_map(Column::from),
        vec(text, rows).prop_map(|values| Text::from_options(values).into()),
    ]
}

fn through_the_cache(table: Table) -> Table {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    cache.create().unwrap();
    let record = cache.put(Digest::of_bytes(b"key"), &Artifact::new().with("table", table), ()).unwrap();
    cache.read(&record).unwrap().tables.remove(0).1
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn folds_partition_the_rows_and_spread_each_class_evenly(cases in cases(), count in 2..8_usize, seed: u64) {
        let settings = |share: f64| json!({"folds": count, "validation": share, "identical_rows": "apart"});
        let [plain, validated] = [0.0, 0.3].map(|share| split(&dataset(&cases), &settings(share), seed).unwrap().folds);
        let sorted = |mut rows: Vec<u32>| { rows.sort_unstable(); rows };
        let all = Vec::from_iter(0..cases.len() as u32);
        prop_assert_eq!(&sorted(plain.iter().flat_map(|fold| fold.test.clone()).collect()), &all);
        for (plain, fold) in plain.iter().zip(&validated) {
            prop_assert_eq!(&plain.test, &fold.test);
            prop_assert_eq!(&sorted([&fold.train[..], &fold.validation, &fold.test].concat()), &all);
        }
        for class in 0..3 {
            let tested = |fold: &foldwise::api::Fold| fold.test.iter().filter(|&&row| cases[row as usize].2 == class).count();
            prop_assert!(plain.iter().map(tested).max().unwrap() - plain.iter().map(tested).min().unwrap() <= 1);
        }
    }

    #[test]
    fn no_patient_and_no_copy_has_two_roles(cases in cases(), seed: u64) {
        let settings = json!({"folds": 3, "validation": 0.3, "group": "patient", "identical_rows": "together"});
        let Ok(folds) = split(&dataset(&cases), &settings, seed) else { return Err(TestCaseError::reject("few groups")) };
        for fold in &folds.folds {
            let (mut of_patient, mut of_values) = (BTreeMap::new(), BTreeMap::new());
            for (role, rows) in [&fold.train, &fold.validation, &fold.test].into_iter().enumerate() {
                for &(number, level, _, patient) in rows.iter().map(|&row| &cases[row as usize]) {
                    prop_assert_eq!(*of_patient.entry(patient).or_insert(role), role);
                    prop_assert_eq!(*of_values.entry((number, level)).or_insert(role), role);
                }
            }
        }
    }

    #[test]
    fn a_split_by_time_never_trains_on_the_future(cases in cases(), seed: u64) {
        for fold in split(&dataset(&cases), &json!({"folds": 3, "time": "patient"}), seed).unwrap().folds {
            let time = |&row: &u32| cases[row as usize].3;
            prop_assert!(fold.train.iter().map(time).max() < fold.test.iter().map(time).min());
        }
    }

    #[test]
    fn smote_keeps_the_real_rows_and_stays_within_each_class(cases in cases(), neighbours in 1..9, seed: u64) {
        let data = dataset(&cases);
        let data = FitData::new(data.classes.names, data.rows, None);
        let resampled = |tomek: &str| {
            let Stage::Resample(smote) = stage("smote", &json!({"neighbours": neighbours, "tomek": tomek})) else { unreachable!() };
            smote.apply(&smote.fit(&data, &Task::seeded(seed)).unwrap(), &data.train).unwrap()
        };
        let (rows, cleaned, before) = (resampled("none"), resampled("both"), data.class_counts());
        let raised = before.iter().map(|&count| if count > 1 { *before.iter().max().unwrap() } else { count });
        prop_assert_eq!(rows.class_counts(3), Vec::from_iter(raised));
        let ((numbers, codes), real) = (numbers_and_codes(&rows.frame), numbers_and_codes(&data.train.frame));
        prop_assert_eq!((&numbers[..cases.len()], &codes[..cases.len()]), real);
        for row in cases.len()..rows.len() {
            let peers = || (0..cases.len()).filter(|&peer| cases[peer].2 == rows.labels[row]);
            prop_assert!(peers().any(|peer| numbers[peer] <= numbers[row]) && peers().any(|peer| numbers[peer] >= numbers[row]));
            prop_assert!(peers().any(|peer| codes[peer] == codes[row]));
        }
        let mut kept = numbers.iter();
        prop_assert!(numbers_and_codes(&cleaned.frame).0.iter().all(|number| kept.any(|it| it == number)));
        let present = |rows: &Rows| BTreeSet::from_iter(rows.labels.iter().copied());
        prop_assert_eq!(present(&cleaned), present(&rows));
    }

    #[test]
    fn metrics_stay_in_range_whatever_the_order_of_the_rows(rows in predictions(), classes in 2..4_usize) {
        let again = metrics(&Vec::from_iter(rows.iter().rev().chain(&rows).copied()), classes);
        for (metric, value) in metrics(&rows, classes) {
            prop_assert_eq!(value.is_some(), again[&metric].is_some());
            if let (Some(value), Some(again), (least, most)) = (value, again[&metric], metric.range(classes)) {
                prop_assert!(value.is_finite() && (least..=most).contains(&value), "{metric} is {value}");
                prop_assert!((value - again).abs() < 1e-12, "{metric} is {value} and then {again}");
            }
        }
    }

    #[test]
    fn auroc_is_the_share_of_pairs_in_order(rows in vec((0..2_u32, 0..6_u8), 1..40)) {
        let scores = |label| rows.iter().filter(move |row| row.0 == label).map(|row| row.1);
        let pairs = Vec::from_iter(scores(1).flat_map(|ill| scores(0).map(move |well| 1 + ill.cmp(&well) as i32)));
        let found = metrics(&Vec::from_iter(rows.iter().map(|row| (row.0, [3, row.1, 0]))), 2)[&Metric::Auroc];
        prop_assert_eq!(found.is_none(), pairs.is_empty());
        let expected = f64::from(pairs.iter().sum::<i32>()) / (2 * pairs.len()) as f64;
        prop_assert!(found.is_none_or(|found| (found - expected).abs() < 1e-12));
    }

    #[test]
    fn a_table_comes_back_from_the_cache(columns in (0..40_usize).prop_flat_map(|rows| vec((".{0,5}", column(rows)), 1..5))) {
        let named = columns.into_iter().enumerate().map(|(place, (name, column))| (format!("{name}{place}"), column));
        let table = Table::new().with_all(named);
        prop_assert_eq!(through_the_cache(table.clone()).digest(), table.digest());
    }

    #[test]
    fn numbers_and_levels_come_back_from_text(
        rows in vec((proptest::num::f64::NORMAL, 0..4_usize), 4..400),
        delimiter in prop::sample::select(vec![b',', b';', b'\t', b'|']),
    ) {
        const LEVELS: [&str; 4] = ["a, b", "say \"c\"", "d;e|f", "é"];
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["x", "site", "y"]).unwrap();
        for (place, (number, level)) in rows.iter().enumerate() {
            writer.write_record([&format!("{number:e}"), LEVELS[*level], ["no", "yes"][place % 2]]).unwrap();
        }
        let Stage::Source(source) = stage("load", &json!({"target": "y", "types": {"x": "numeric"}})) else { unreachable!() };
        let read = source.read(vec![SourceFile { path: "t".into(), bytes: writer.into_inner().unwrap() }], &[]).unwrap();
        let table = read.table("rows").unwrap();
        prop_assert_eq!(table.floats("x").unwrap(), Vec::from_iter(rows.iter().map(|row| row.0)));
        prop_assert!(table.text("site").unwrap().iter().eq(rows.iter().map(|row| Some(LEVELS[row.1]))));
    }
}

#[test]
fn a_table_too_large_to_hold_as_a_file_comes_back_from_the_cache() {
    let rows = 0..300_000_u32;
    let text =
        Text::from_options(rows.clone().map(|row| (row % 7 > 0).then(|| (row * 31 % (1 + row / 3)).to_string())));
    let numbers = Vec::from_iter(rows.clone().map(|row| if row % 5 == 0 { f64::NAN } else { row.into() }));
    let table = Table::new().with("text", text).with("number", numbers).with("row", Vec::from_iter(rows));
    let noise = |place: u32| Vec::from_iter((0..300_000).map(|row| f64::from(row + place).sqrt()));
    let table = table.with_all((0..22).map(|place| (format!("x{place}"), noise(place))));
    assert_eq!(through_the_cache(table.clone()).digest(), table.digest());
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_recipe_follows_values_and_not_how_they_are_written(
        c in 1..100_000_u32,
        order in Just(Vec::from_iter(PIPELINE.lines().skip(2))).prop_shuffle(),
    ) {
        let recipe = |text: &str, settings: String| {
            let study = Study::of(&text.replace("c: 1", &settings));
            let pipeline = study.pipeline();
            pipeline.nodes.iter().find(|node| node.name == "linear").unwrap().recipe
        };
        let rewritten = format!("stages: # again\n{}", order.join("\n").replace("filled", "whole"));
        let plain = recipe(PIPELINE, format!("c: {}", f64::from(c) / 1000.0));
        prop_assert_eq!(plain, recipe(&rewritten, format!("max_iterations: 1000, c: {c}e-3")));
        prop_assert_ne!(plain, recipe(PIPELINE, format!("c: {}e-3", c + 1)));
    }

    #[test]
    fn a_changed_cell_refits_exactly_the_folds_that_train_on_it(row in 0..90_usize, column in 0..3_usize) {
        let study = Study::of(&PIPELINE.replace("from: scaled }", "from: scaled }\n  tree: { kind: xgboost, from: folds, trees: 1 }"));
        study.run("tree");
        let tested_in = study.show(&format!("tree --row {row}"))[0]["fold"].as_u64().unwrap();
        let line = study.read("table.csv").lines().nth(row + 1).unwrap().to_owned();
        let mut cells: Vec<&str> = line.split(',').collect();
        cells[column] = ["99.125", "7.125", "east"][column];
        study.edit("table.csv", &line, &cells.join(","));
        let tasks = study.run("tree");
        let ran = |phase| tasks.with_status("ran").filter(|task| task["phase"] == phase).map(|task| task["fold"].as_u64().unwrap()).collect::<BTreeSet<_>>();
        prop_assert_eq!(ran("fit"), (0..3).filter(|&fold| fold != tested_in).collect());
        prop_assert_eq!(ran("predict").len(), 3);
    }
}

#[test]
fn a_file_too_large_to_hold_is_keyed_by_its_content_too() {
    let study = Study::of("stages:\n  data: { kind: load, path: table.csv, target: outcome, drop: note }\n");
    let row = |number: usize| format!("{number}.5,{},{}\n", "x".repeat(1 << 20), number % 2);
    let table = format!("age,note,outcome\n{}", (0..17).map(row).collect::<String>());
    for (text, ran) in [(&table, &["data"][..]), (&table, &[]), (&table.replace("16.5", "61.5"), &["data"])] {
        study.write("table.csv", text);
        study.run("").assert_ran(ran);
    }
}

#[test]
fn a_table_that_packs_to_almost_nothing_comes_back_from_the_cache() {
    let table = Table::new().with("gaps", vec![NULL_INDEX; 1 << 20]);
    assert_eq!(through_the_cache(table.clone()).digest(), table.digest());
}
