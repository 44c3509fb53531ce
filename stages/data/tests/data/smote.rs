//! Oversampling and Tomek links.

use anyhow::Result;
use foldwise_api::{Artifact, Feature, FitData, Random, Rows, Stage, Task};
use foldwise_neighbours::squared_distance;
use rand::RngExt;
use serde_json::{Value, from_value, json};

use crate::support::{codes, fails, letters, noted, numbers, oracle, recorded, shown, stage, training};
use crate::transforms::transformed;

fn resample(data: &FitData, settings: Value) -> Result<(Rows, Artifact)> {
    let Stage::Resample(resampler) = stage("smote", &settings) else { unreachable!() };
    let artifact = resampler.fit(data, &Task::seeded(1))?;
    Ok((resampler.apply(&artifact, &data.train)?, artifact))
}

fn line(values: &[f64], labels: &[u32]) -> FitData {
    training(vec![Feature::numeric("x", values.to_vec())], labels.to_vec())
}

/// Three classes of about 200, 50 and 20 rows, with a category in the last column.
fn mixed(columns: usize, draw: fn(&mut Random) -> f64) -> FitData {
    let mut random = Task::seeded(columns as u64).random("mixed");
    let mut numeric = |place| Feature::numeric(format!("x{place}"), (0..270).map(|_| draw(&mut random)).collect());
    let mut features: Vec<_> = (0..columns).map(&mut numeric).collect();
    features.push(letters("c", "ABC", (0..270).map(|_| random.random_range(0..3)).collect()));
    training(features, (0..270).map(|row| u32::from(row % 27 >= 20) + u32::from(row % 27 >= 25)).collect())
}

fn encoded(rows: &Rows) -> FitData {
    let features = || rows.frame.features.clone();
    training(transformed("encode", &json!({}), features(), features()).0, rows.labels.to_vec())
}

fn indices<'a>(artifact: &'a Artifact, column: &str) -> &'a [u32] {
    artifact.table("rows").unwrap().indices(column).unwrap()
}

#[test]
fn new_rows_lie_between_a_row_and_a_neighbour_and_are_counted_and_flagged() {
    let data = encoded(&mixed(3, |random| random.random()).train);
    let (rows, artifact) = resample(&data, json!({ "method": "plain" })).unwrap();
    assert_eq!(rows.class_counts(3), [200; 3]);
    let counts = ["before", "synthetic", "removed", "after"].map(|column| shown(&artifact, "counts", column));
    assert_eq!(counts, ["200 50 20", "0 150 180", "0 0 0", "200 200 200"]);
    let table = artifact.table("rows").unwrap();
    assert_eq!(table.bools("synthetic").unwrap(), Vec::from_iter((0..600).map(|row| row >= 270)));

    let (real, made) = (data.train.frame.matrix(|it| it).unwrap(), rows.frame.matrix(|it| it).unwrap());
    assert_eq!(made.values[..real.values.len()], real.values);
    for row in 270..600 {
        let [base, neighbour] = ["base", "neighbour"].map(|column| indices(&artifact, column)[row] as usize);
        let mut class: Vec<usize> = (0..270).filter(|&it| it != base && rows.labels[it] == rows.labels[row]).collect();
        class.sort_by_key(|&it| squared_distance(real.row(it), real.row(base)).to_bits());
        assert!(class[..5].contains(&neighbour) && rows.labels[base] == rows.labels[row]);
        let step = table.floats("step").unwrap()[row];
        let between = real.row(base).iter().zip(real.row(neighbour)).map(|(from, to)| from + step * (to - from));
        assert!((0.0..1.0).contains(&step) && between.eq(made.row(row).iter().copied()));
    }
}

#[test]
fn smote_nc_has_the_neighbours_of_imbalanced_learn_and_takes_their_commonest_level() {
    let oracle = oracle();
    let (mut features, levels): (_, Vec<u32>) =
        (recorded(&oracle["points"]), from_value(oracle["levels"].clone()).unwrap());
    features.push(letters("c", "ABC", levels.clone()));
    let mut data = training(features, from_value(oracle["labels"].clone()).unwrap());
    // Another class's spread must not move this one's penalty.
    let widen = |(&value, &label): (&f64, &u32)| if label == 1 { value * 100.0 } else { value };
    for feature in &mut data.train.frame.features[..2] {
        *feature =
            Feature::numeric(&feature.name, numbers(feature).iter().zip(data.train.labels.iter()).map(widen).collect());
    }
    let (rows, artifact) = resample(&data, json!({})).unwrap();
    let near: Vec<Vec<u32>> = from_value(oracle["neighbours"].clone()).unwrap();
    let class: Vec<u32> = (0..120).filter(|&row| data.train.labels[row as usize] == 2).collect();
    let synthetic: Vec<usize> = (120..rows.len()).filter(|&row| rows.labels[row] == 2).collect();
    assert!(synthetic.len() > 40);
    for row in synthetic {
        let near = &near[class.binary_search(&indices(&artifact, "base")[row]).unwrap()];
        assert!(near.contains(&indices(&artifact, "neighbour")[row]));
        let votes = |level| near.iter().filter(|&&it| levels[it as usize] == level).count();
        assert_eq!(Some(votes(codes(&rows.frame.features[2])[row])), (0..3).map(votes).max());
    }
}

#[test]
fn smote_nc_gives_the_same_whole_levels_before_and_after_encode() {
    let data = mixed(2, |random| random.random());
    let matrix = |rows: &Rows| rows.frame.matrix(|it| it).unwrap().values;
    let before = encoded(&resample(&data, json!({ "tomek": "both" })).unwrap().0).train;
    let after = resample(&encoded(&data.train), json!({ "tomek": "both" })).unwrap().0;
    assert_eq!(matrix(&before), matrix(&after));
    let plain = resample(&encoded(&data.train), json!({ "method": "plain", "neighbours": 19 })).unwrap().0;
    assert!(plain.frame.features[2].inputs().unwrap()[0].iter().any(|value| value.fract() != 0.0));
    fails(resample(&data, json!({ "method": "plain" })), &["`c`", "`encode`"]);
}

#[test]
fn no_level_is_invented_without_numeric_spread_or_without_numbers() {
    let labels: Vec<u32> = (0..30).map(|row| u32::from(row >= 22)).collect();
    let category = letters("c", "ABC", (0..30).map(|row| if row >= 22 { 2 } else { row % 2 }).collect());
    for features in [vec![category.clone(), Feature::numeric("x", vec![1.0; 30])], vec![category]] {
        let (rows, _) = resample(&training(features, labels.clone()), json!({})).unwrap();
        assert_eq!(codes(&rows.frame.features[0])[30..], [2; 14]);
    }
}

#[test]
fn a_class_too_small_for_its_neighbours_is_named() {
    let labels = [vec![0; 10], vec![1; 5], vec![3]].concat();
    let (rows, artifact) = resample(&line(&Vec::from_iter((0..16).map(f64::from)), &labels), json!({})).unwrap();
    assert_eq!(rows.class_counts(4), [10, 10, 0, 1]);
    noted(&artifact.notes, &["class `1` has 5 training rows", "4 neighbours, not 5"]);
    noted(&artifact.notes, &["class `3` has 1 training row"]);
    fails(resample(&line(&[1.0, f64::NAN], &[0, 1]), json!({})), &["`impute`"]);
}

#[test]
fn tomek_removes_the_majority_end_or_both() {
    let data = line(&[0.0, 1.0, 5.0, 5.1, 9.0], &[0, 0, 0, 1, 1]);
    let left =
        |tomek| numbers(&resample(&data, json!({ "ratio": 0, "tomek": tomek })).unwrap().0.frame.features[0]).to_vec();
    assert_eq!(left("majority"), [0.0, 1.0, 5.1, 9.0]);
    assert_eq!(left("both"), [0.0, 1.0, 9.0]);
    let (rows, artifact) = resample(&line(&[0.0, 1.0, 5.0, 5.1], &[0, 0, 0, 1]), json!({ "tomek": "both" })).unwrap();
    assert_eq!(rows.class_counts(2), [2, 1]);
    noted(&artifact.notes, &["every row of class `1`"]);
}

#[test]
fn tomek_links_are_those_of_imbalanced_learn() {
    let oracle = oracle();
    let data = training(recorded(&oracle["points"]), from_value(oracle["labels"].clone()).unwrap());
    for tomek in ["both", "majority"] {
        let (_, artifact) = resample(&data, json!({ "ratio": 0, "tomek": tomek })).unwrap();
        assert_eq!(json!(indices(&artifact, "base")), oracle["kept"][tomek]);
    }
}

#[test]
fn links_after_oversampling_are_those_that_comparing_all_pairs_finds() {
    let draws: [fn(&mut Random) -> f64; 2] = [|random| random.random(), |random| f64::from(random.random_range(0..4))];
    for (columns, draw) in [2, 4, 12].into_iter().flat_map(|columns| draws.map(|draw| (columns, draw))) {
        let data = encoded(&mixed(columns, draw).train);
        let (raised, _) = resample(&data, json!({})).unwrap();
        let points = raised.frame.matrix(|it| it).unwrap();
        let nearest = |row: usize| {
            let distance = |&other: &usize| squared_distance(points.row(row), points.row(other)).to_bits();
            (0..600).filter(|&other| other != row).min_by_key(distance).unwrap()
        };
        let is_linked = |row: usize| nearest(nearest(row)) == row && raised.labels[row] != raised.labels[nearest(row)];
        for tomek in ["both", "majority"] {
            let stays =
                |&row: &u32| !is_linked(row as usize) || (tomek == "majority" && raised.labels[row as usize] != 0);
            let expected = raised.take(&Vec::from_iter((0..600).filter(stays)));
            let (cleaned, _) = resample(&data, json!({ "tomek": tomek })).unwrap();
            assert!(expected.len() < 600 || columns > 4, "{columns} columns give no link to find");
            assert_eq!(cleaned.labels, expected.labels);
            assert_eq!(cleaned.frame.inputs().unwrap(), expected.frame.inputs().unwrap());
        }
    }
}
