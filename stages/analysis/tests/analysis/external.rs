//! Scores on an external cohort.

use anyhow::Result;
use foldwise_analysis::metrics::fold_metrics;
use foldwise_api::{Artifact, Classes, Stage, StageInfo, Study, Table, Task, TestedCohort, TestedModel};
use rand::RngExt;
use serde_json::json;
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::studies::{expect, kind, of_two_classes};

struct OnlyCohort(TestedCohort);

impl Study for OnlyCohort {
    fn models(&self) -> Result<Vec<TestedModel>> {
        Ok(Vec::new())
    }

    fn cohorts(&self) -> Result<Vec<TestedCohort>> {
        Ok(vec![self.0.clone()])
    }

    fn name(&self) -> &str {
        ""
    }

    fn stages(&self) -> &[StageInfo] {
        &[]
    }

    fn table(&self, _: &str, _: &str) -> Result<Option<Table>> {
        Ok(None)
    }
}

fn cohort(labels: &[u32], positive: &[f64], patients: Vec<u32>) -> TestedCohort {
    TestedCohort {
        model: "model".into(),
        cohort: "cohort".into(),
        classes: Classes { names: vec!["0".into(), "1".into()], positive: Some(1) },
        labels: labels.to_vec(),
        probabilities: of_two_classes(positive),
        patients,
        notes: Vec::new(),
    }
}

fn evaluate(cohort: TestedCohort, resamples: usize) -> Artifact {
    let Stage::Summary(stage) = (kind("evaluate").build)(&json!({ "resamples": resamples })).unwrap().0 else {
        panic!()
    };
    stage.summarise(&OnlyCohort(cohort), &Task::default()).unwrap()
}

fn interval(artifact: &Artifact, metric: &str) -> [f64; 2] {
    let score = expect(artifact, "external", json!({ "metric": metric }));
    ["low", "high"].map(|end| score[end].as_f64().unwrap())
}

/// Right on four rows in five.
fn usual() -> (Vec<u32>, Vec<f64>) {
    let labels = Vec::from_iter((0..200).map(|row| row % 2));
    let answer = |row: u32| if (row % 2 == 1) != row.is_multiple_of(5) { 0.6 } else { 0.1 } + f64::from(row) / 1000.0;
    (labels, (0..200).map(answer).collect())
}

#[test]
fn accuracy_has_the_binomial_interval_and_every_value_is_the_folds_metric() {
    let (labels, positive) = usual();
    let artifact = evaluate(cohort(&labels, &positive, (0..200).collect()), 4000);
    for (metric, value) in fold_metrics(&labels, &of_two_classes(&positive), Some(1)) {
        expect(&artifact, "external", json!({ "metric": metric.name(), "value": value, "rows": 200 }));
    }
    let exact = [0.025, 0.975].map(|share| Binomial::new(0.8, 200).unwrap().inverse_cdf(share) as f64 / 200.0);
    assert!(interval(&artifact, "accuracy").iter().zip(exact).all(|(found, exact)| (found - exact).abs() < 0.006));
    expect(&artifact, "external_confusion", json!({ "label": "1", "predicted": "0", "count": 20 }));
}

#[test]
fn more_visits_of_the_same_patients_do_not_narrow_an_interval() {
    let (labels, positive) = usual();
    let once = evaluate(cohort(&labels, &positive, (0..200).collect()), 200);
    let often = evaluate(cohort(&labels.repeat(4), &positive.repeat(4), Vec::from_iter(0..200).repeat(4)), 200);
    assert_eq!(interval(&often, "auroc"), interval(&once, "auroc"));
    expect(&often, "external", json!({ "metric": "auroc", "rows": 800, "patients": 200 }));
}

#[test]
fn the_interval_of_auroc_covers_the_true_area() {
    let mut random = Task::seeded(3).random("scores");
    let labels = Vec::from_iter((0..150).map(|row| u32::from(row % 3 == 0)));
    // The square root of a uniform number beats another uniform number two times in three.
    let covers = |_: &usize| {
        let positive = Vec::from_iter(labels.iter().map(|&it| random.random::<f64>().powf(1.0 / f64::from(1 + it))));
        let [low, high] = interval(&evaluate(cohort(&labels, &positive, (0..150).collect()), 200), "auroc");
        (low..=high).contains(&(2.0 / 3.0))
    };
    assert!((178..=198).contains(&(0..200).filter(covers).count()));
}

#[test]
fn ten_found_of_ten_is_no_proof_of_perfection_and_a_threshold_decides_the_class() {
    let labels = Vec::from_iter((0..40).map(|row| u32::from(row < 10)));
    let mut tested = cohort(&labels, &[0.3; 40], (0..40).collect());
    tested.probabilities.decisions = Some((0..40).map(|row| u32::from(row < 15)).collect());
    // statsmodels: proportion_confint(10, 10, method="wilson")
    let wilson = json!({ "metric": "sensitivity", "value": 1.0, "low": 0.722_467_2, "high": 1.0 });
    expect(&evaluate(tested, 200), "external", wilson);
}
