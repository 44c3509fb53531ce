//! `impute`, `encode` and `scale`.

use foldwise_api::{Artifact, Feature, Frame, MISSING, Stage, Task, UNSEEN, Values};
use serde_json::{Value, json};

use crate::support::{codes, fails, letters, noted, numbers, oracle, recorded, stage, training};

fn fit(kind: &str, settings: &Value, train: Vec<Feature>) -> anyhow::Result<Artifact> {
    let Stage::Transform(transformer) = stage(kind, settings) else { unreachable!() };
    let labels = vec![0; train[0].rows()];
    transformer.fit(&training(train, labels), &Task::seeded(1))
}

/// Fits on `train` and applies to `test`. The default settings restore it, since only the artifact may matter.
pub fn transformed(
    kind: &str,
    settings: &Value,
    train: Vec<Feature>,
    test: Vec<Feature>,
) -> (Vec<Feature>, Vec<String>) {
    let artifact = fit(kind, settings, train).unwrap();
    let Stage::Transform(transformer) = stage(kind, &json!({})) else { unreachable!() };
    (transformer.restore(&artifact).unwrap().apply(&Frame { features: test }).unwrap().features, artifact.notes)
}

fn indicators(feature: &Feature) -> Vec<(&str, Vec<f64>)> {
    let Values::Encoded(indicators) = &feature.values else { panic!("{} is not encoded", feature.name) };
    indicators.iter().map(|it| (it.level.as_str(), it.values.to_vec())).collect()
}

#[test]
fn imputing_and_scaling_match_scikit_learn() {
    let oracle = oracle();
    for case in oracle["transforms"].as_array().unwrap() {
        let (train, test) = (recorded(&oracle["train"]), recorded(&oracle["test"]));
        let (ours, _) = transformed(case[0].as_str().unwrap(), &case[1], train, test);
        for (ours, theirs) in ours.iter().zip(recorded(&case[2])) {
            for (ours, theirs) in numbers(ours).iter().zip(numbers(&theirs)) {
                // The fixture has twelve digits.
                let agree = (ours - theirs).abs() < 1e-8 || (ours.is_nan() && theirs.is_nan());
                assert!(agree, "{}: {ours} and {theirs}", case[1]);
            }
        }
    }
}

#[test]
fn a_column_that_is_empty_in_training_keeps_its_place() {
    let train = || vec![Feature::numeric("tbg", vec![f64::NAN; 3]), letters("sex", "", vec![MISSING; 3])];
    let test = || vec![Feature::numeric("tbg", vec![f64::NAN, 30.0]), letters("sex", "", vec![MISSING, UNSEEN])];
    let (filled, notes) = transformed("impute", &json!({}), train(), test());
    assert_eq!((numbers(&filled[0]), codes(&filled[1])), (&[0.0, 30.0][..], &[0, UNSEEN][..]));
    noted(&notes, &["no value in `tbg`, `sex`"]);
    assert_eq!(indicators(&transformed("encode", &json!({}), train(), test()).0[1]), [("(missing)", vec![1.0, 0.0])]);
    for method in ["min-max", "standard", "quantile"] {
        assert!(numbers(&transformed("scale", &json!({ "method": method }), train(), test()).0[0])[1].is_finite());
    }
}

#[test]
fn a_missing_category_becomes_the_mode_or_a_level() {
    let train = || vec![letters("c", "#AB", vec![0, 2, 2, 1, 1, MISSING])];
    let test = || vec![letters("c", "#AB", vec![MISSING, 0, 2, UNSEEN])];
    assert_eq!(codes(&transformed("impute", &json!({}), train(), test()).0[0]), [1, 0, 2, UNSEEN]);
    let (own, _) = transformed("impute", &json!({ "categories": "level" }), train(), test());
    let Values::Categorical { levels, codes } = &own[0].values else { unreachable!() };
    assert_eq!(**levels, ["#", "(missing)", "A", "B"]);
    assert_eq!(**codes, [1, 0, 3, UNSEEN]);
}

#[test]
fn an_unseen_level_looks_like_no_other() {
    let (train, test) = (letters("c", "AB", vec![0, 1, MISSING]), letters("c", "AB", vec![0, 1, MISSING, UNSEEN]));
    let (encoded, _) = transformed("encode", &json!({}), vec![train], vec![test]);
    let one_at = |row: usize| Vec::from_iter((0..4).map(|it| f64::from(it == row)));
    assert_eq!(indicators(&encoded[0]), [("A", one_at(0)), ("B", one_at(1)), ("(missing)", one_at(2))]);
}

#[test]
fn rare_levels_past_the_limit_share_an_indicator() {
    let (train, test) = (letters("c", "ABC", vec![0, 1, 1, 2]), letters("c", "ABC", vec![0, 1, 2, UNSEEN]));
    let (encoded, notes) = transformed("encode", &json!({ "max_levels": 2 }), vec![train], vec![test]);
    assert_eq!(indicators(&encoded[0]), [("B", vec![0.0, 1.0, 0.0, 0.0]), ("(other)", vec![1.0, 0.0, 1.0, 0.0])]);
    noted(&notes, &["`c`", "`max_levels`"]);
}

#[test]
fn a_constant_column_scales_to_zeros() {
    for method in ["min-max", "standard", "quantile", "quantile-uniform"] {
        let column = || vec![Feature::numeric("x", vec![14.62; 1000])];
        assert_eq!(numbers(&transformed("scale", &json!({ "method": method }), column(), column()).0[0]), [0.0; 1000]);
    }
}

#[test]
fn values_too_large_to_scale_are_an_error() {
    fails(fit("scale", &json!({}), vec![Feature::numeric("x", vec![1e300, -1e300])]), &["`x`", "too large"]);
}
