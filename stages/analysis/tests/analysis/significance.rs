use foldwise_api::{Artifact, Placement, Problem, Upstream};
use serde_json::{Value, json};

use crate::studies::{FIXTURE, Trial, expect, kind, match_fixtures, of_two_classes, select, summarise};

const KIND: &str = "significance-test";

fn pairs(artifact: &Artifact) -> Vec<String> {
    let rows = select(artifact, "tests", &json!({"test": "corrected-t", "metric": "auroc"}));
    rows.iter()
        .map(|row| format!("{} - {}", row["model"].as_str().unwrap(), row["reference"].as_str().unwrap()))
        .collect()
}

fn problems(settings: Value, folds: &[usize]) -> Vec<Problem> {
    let model = |(place, &folds)| Upstream { name: format!("model{place}"), kinds: Vec::new(), folds, repeats: 1 };
    (kind(KIND).problems)(&settings, &Placement { upstream: folds.iter().enumerate().map(model).collect() })
}

#[test]
fn every_test_matches_scipy_and_statsmodels() {
    match_fixtures(KIND, json!({"metrics": ["accuracy", "log_loss"]}), "significance");
}

#[test]
fn delong_against_a_constant_is_scipys_brunner_munzel() {
    let mut trial = Trial::usual();
    trial.models[1].1 = of_two_classes(&[0.5; 150]);
    let statistic = &FIXTURE["studies"][0]["against_constant"];
    let row = json!({"test": "delong", "model": "coarse", "reference": "sharp", "statistic": statistic});
    expect(&trial.run(KIND, json!({})), "tests", row);
}

#[test]
fn a_model_does_not_differ_from_itself() {
    let mut trial = Trial::usual();
    trial.models = ["a", "b", "c"].map(|name| (name.to_owned(), trial.models[0].1.clone())).to_vec();
    let artifact = trial.run(KIND, json!({"metrics": "auroc"}));
    for row in select(&artifact, "tests", &json!({})).iter().filter(|row| row["test"] != "hosmer-lemeshow") {
        assert_eq!((&row["p"], &row["p_holm"]), (&json!(1.0), &json!(1.0)), "{row}");
    }
    expect(&artifact, "tests", json!({"test": "wilcoxon", "reference": "b", "n": 0, "note": "no fold differs"}));
    assert!(artifact.notes[0].starts_with("`a` and `b` share the best mean auroc"), "{:?}", artifact.notes);
}

#[test]
fn the_same_difference_in_every_fold_is_no_test() {
    let labels: Vec<u32> = (0..20).map(|row| u32::from(row < 10)).collect();
    let models = [("constant", vec![0.3; 20]), ("perfect", labels.iter().copied().map(f64::from).collect())];
    let artifact = Trial::binary(&labels, 5, &models).run(KIND, json!({"metrics": "accuracy"}));
    expect(&artifact, "tests", json!({"test": "corrected-t", "estimate": -0.5, "p": null, "low": null}));
    expect(&artifact, "tests", json!({"test": "delong", "estimate": -0.5, "p": null, "note": "zero variance"}));
    expect(&artifact, "verdict", json!({"leader": "perfect", "estimate": 0.5, "significant": false}));
}

#[test]
fn the_reference_decides_holms_family() {
    let mut trial = Trial::usual();
    for (model, name) in trial.models.iter_mut().zip(["forest[max_depth=4]", "forest[max_depth=8]", "forest2"]) {
        model.0 = name.to_owned();
    }
    trial.models.push(("svm".to_owned(), of_two_classes(&[0.5; 150])));
    let with = |reference: Value| trial.run(KIND, json!({"reference": reference}));
    assert_eq!(pairs(&with(Value::Null)).len(), 6);
    assert_eq!(pairs(&with(json!("forest"))).len(), 5);
    let one = with(json!("forest[max_depth=4]"));
    assert_eq!(pairs(&one), ["forest[max_depth=8]", "forest2", "svm"].map(|it| format!("{it} - forest[max_depth=4]")));
    let clearest = expect(&one, "tests", json!({"test": "corrected-t", "metric": "auroc", "model": "svm"}));
    assert_eq!(clearest["p_holm"], 3.0 * clearest["p"].as_f64().unwrap());
}

#[test]
fn the_verdict_says_who_leads_and_whether_it_is_noise() {
    let text = |settings| Trial::usual().run(KIND, settings).notes.remove(0);
    assert_eq!(
        text(json!({"metrics": "auroc"})),
        "`coarse` has the best mean auroc, 0.954. Its lead over `sharp` is 0.043 (95% interval -0.014 to 0.101), which \
         could be noise (corrected t-test, p = 0.112 after Holm's correction for 3 comparisons). `coarse` beats `weak` \
         by more than noise."
    );
    assert_eq!(
        text(json!({"metrics": "brier", "reference": "weak", "tests": "mcnemar"})),
        "`coarse` has the best mean brier, 0.085. Its lead over the reference `weak` is 0.108 (95% interval 0.067 to \
         0.150), which is more than noise (corrected t-test, p = 0.002 after Holm's correction for 2 comparisons)."
    );
}

#[test]
fn repeats_count_no_row_twice() {
    let mut trial = Trial::usual();
    let once = trial.run(KIND, json!({}));
    trial.folds.push(trial.folds[0].clone());
    let same_folds = trial.run(KIND, json!({}));
    trial.folds[1].rotate_left(7);
    let other_folds = trial.run(KIND, json!({}));
    for mut row in select(&once, "tests", &json!({})) {
        row.as_object_mut().unwrap().remove("note");
        expect(&same_folds, "tests", row.clone());
        if ["delong", "mcnemar", "hosmer-lemeshow"].contains(&row["test"].as_str().unwrap()) {
            expect(&other_folds, "tests", row);
        }
    }
    let pair = |test, n| json!({"test": test, "metric": "auroc", "model": "sharp", "reference": "weak", "n": n});
    expect(&other_folds, "tests", pair("corrected-t", 12));
    for test in ["paired-t", "wilcoxon", "nemenyi"] {
        expect(&other_folds, "tests", pair(test, 6));
    }
}

#[test]
fn copying_each_row_within_its_group_adds_no_evidence() {
    let mut trial = Trial::usual();
    let once = trial.run(KIND, json!({}));
    (trial.labels, trial.groups, trial.folds) =
        (trial.labels.repeat(3), trial.groups.repeat(3), vec![trial.folds[0].repeat(3)]);
    trial.models.iter_mut().for_each(|(_, model)| model.values = model.values.repeat(3));
    let thrice = trial.run(KIND, json!({}));
    for (test, same) in [("delong", "statistic"), ("mcnemar", "p"), ("hosmer-lemeshow", "p")] {
        let row = select(&once, "tests", &json!({"test": test, "model": "sharp"})).remove(0);
        expect(&thrice, "tests", json!({"test": test, "model": "sharp", same: row[same], "n": 150}));
    }
}

#[test]
fn models_tested_on_different_folds_are_refused() {
    let mut other = Trial::usual();
    other.folds[0].rotate_left(1);
    let error =
        summarise(KIND, json!({}), vec![Trial::usual().tested().remove(0), other.tested().remove(1)]).unwrap_err();
    assert!(error.to_string().starts_with("`coarse` and `sharp` were tested on different folds"), "{error}");
    let problem = problems(json!({}), &[10, 8]).remove(0);
    assert!(!problem.is_warning && problem.message.ends_with("8 folds, so they cannot be paired"), "{problem:?}");
}

#[test]
fn one_model_gets_only_its_calibration_tested() {
    let mut trial = Trial::usual();
    trial.models.truncate(1);
    let artifact = trial.run(KIND, json!({}));
    assert_eq!(expect(&artifact, "tests", json!({}))["test"], "hosmer-lemeshow");
    assert!(artifact.notes[0].ends_with("there is no other model to compare it with."));
    assert!(problems(json!({}), &[10])[0].is_warning);
    assert_eq!(problems(json!({"tests": "hosmer-lemeshow"}), &[10]), []);
}

#[test]
fn a_design_that_cannot_succeed_gets_a_warning() {
    let message = "`wilcoxon` cannot find a difference at the 0.05 level on 5 folds: its smallest p is 0.0625";
    let help = "use at least 6 folds (repeats do not count), or list the `tests` without it";
    assert_eq!(problems(json!({}), &[5; 2]), [Problem::warning("tests", message, help)]);
    assert_eq!(problems(json!({"tests": ["corrected-t", "delong"]}), &[5; 2]), []);
    assert_eq!(problems(json!({"reference": "model0"}), &[10; 26]), []);
    assert!(problems(json!({"reference": "model0"}), &[10; 27])[0].message.ends_with("for 26 comparisons"));
    assert!(problems(json!({"tests": "nemenyi"}), &[2; 3])[0].help.starts_with("use at least 3 folds"));
    assert!(problems(json!({"tests": "friedman"}), &[10; 2])[0].message.contains("at least three models"));
}

#[test]
fn an_unknown_reference_is_an_error_with_a_suggestion() {
    let problem = Problem::error("reference", "`modle1` is not among the evaluated models", "did you mean `model1`?");
    assert_eq!(problems(json!({"reference": "modle1"}), &[10; 2]), [problem]);
}

#[test]
fn rows_that_were_never_tested_count_for_nothing() {
    let mut trial = Trial::usual();
    trial.groups.iter_mut().for_each(|group| *group /= 2);
    let mut models = trial.tested();
    let all_tested = summarise(KIND, json!({}), models.clone()).unwrap();
    let groups = std::sync::Arc::new([trial.groups, (1000..1050).collect()].concat());
    models.iter_mut().for_each(|model| model.groups = groups.clone());
    assert_eq!(summarise(KIND, json!({}), models).unwrap().digest(), all_tested.digest());
}

#[test]
fn with_repeats_the_verdict_has_one_repeats_degrees_of_freedom() {
    let mut trial = Trial::usual();
    trial.models.truncate(2);
    trial.folds.push((0..150).map(|row| row % 6).collect());
    let artifact = trial.run(KIND, json!({"metrics": "auroc"}));
    let test = expect(&artifact, "tests", json!({"test": "corrected-t"}));
    let [estimate, statistic, high] = ["estimate", "statistic", "high"].map(|column| test[column].as_f64().unwrap());
    // Student's quantiles at 11 and at 5 degrees of freedom.
    assert!(((high - estimate) * statistic / estimate - 2.200_985_160).abs() < 1e-6);
    for table in ["verdict", "comparisons"] {
        expect(&artifact, table, json!({"estimate": estimate, "high": estimate * (1.0 + 2.570_581_836 / statistic)}));
    }
}
