use std::sync::Arc;

use anyhow::Result;
use foldwise_analysis::metrics::log_loss;
use foldwise_api::{
    Artifact, Attributions, Classes, Feature, FitData, Frame, HeldOut, Member, Predictor, Probabilities, Rows, Stage,
    Task,
};
use rand::RngExt;
use serde_json::{Value, json};

use crate::studies::{FIXTURE, Trial, expect, is_close, kind, of_two_classes};

/// A model that gives the same answers whatever it is asked.
#[derive(Clone)]
struct Recorded {
    probabilities: Probabilities,
    weights_classes: bool,
    attributions: Option<Attributions>,
}

impl Predictor for Recorded {
    fn predict(&self, _: &Frame) -> Result<Probabilities> {
        Ok(self.probabilities.clone())
    }

    fn weights_classes(&self) -> bool {
        self.weights_classes
    }

    fn shapley_values(&self, _: &Frame) -> Option<Result<Attributions>> {
        self.attributions.clone().map(Ok)
    }
}

struct Case {
    model: Recorded,
    data: FitData,
}

impl Case {
    fn new(labels: &[u32], probabilities: Probabilities) -> Self {
        let frame = Frame { features: vec![Feature::numeric("x", vec![0.0; labels.len()])] };
        let rows = Rows { frame, labels: Arc::new(labels.to_vec()) };
        let classes = (0..probabilities.classes).map(|class| class.to_string()).collect();
        let model = Recorded { probabilities, weights_classes: false, attributions: None };
        Self { model, data: FitData::new(classes, rows.clone(), Some(rows)) }
    }

    /// One row in ten is positive, and the model's log odds are the true ones through `distort`.
    fn rare(distort: impl Fn(f64) -> f64) -> Self {
        let mut random = Task::seeded(1).random("rows");
        let chance = |odds: f64| 1.0 / (1.0 + (-odds).exp());
        let odds: Vec<f64> = (0..20_000).map(|_| random.random_range(-7.0..0.5)).collect();
        let labels: Vec<u32> = odds.iter().map(|&odds| random.random_bool(chance(odds)).into()).collect();
        Self::new(&labels, of_two_classes(&odds.iter().map(|&odds| chance(distort(odds))).collect::<Vec<_>>()))
    }

    /// Also checks that the validation loss is no worse for it.
    fn fit(&self, settings: Value) -> (Artifact, Arc<dyn Predictor>) {
        let (Stage::Combine(stage), _) = (kind("temperature-scale").build)(&settings).unwrap() else { panic!() };
        let member = Member {
            name: "model".into(),
            held_out: HeldOut {
                labels: self.data.train.labels.to_vec(),
                probabilities: self.model.probabilities.clone(),
            },
            is_rebalanced: self.model.weights_classes || self.data.class_counts() != self.data.real_counts,
        };
        let classes = Classes { names: self.data.classes.clone(), positive: None };
        let artifact = stage.fit(&[member], &classes, &Task::default()).unwrap();
        let calibrated = stage.restore(&artifact, vec![Arc::new(self.model.clone())]).unwrap();
        let loss = log_loss(&self.data.train.labels, &self.answers(&calibrated));
        assert!(loss <= log_loss(&self.data.train.labels, &self.model.probabilities) + 1e-8);
        expect(&artifact, "temperature", json!({"loss_after": loss}));
        (artifact, calibrated)
    }

    fn answers(&self, model: &Arc<dyn Predictor>) -> Probabilities {
        model.predict(&self.data.train.frame).unwrap()
    }
}

fn temperature(artifact: &Artifact) -> f64 {
    artifact.table("temperature").unwrap().floats("temperature").unwrap()[0]
}

fn shift(artifact: &Artifact) -> f64 {
    let biases = artifact.table("biases").unwrap().floats("bias").unwrap();
    biases[1] - biases[0]
}

#[test]
fn the_fit_matches_scikit_learn_and_scipy() {
    for study in FIXTURE["studies"].as_array().unwrap() {
        let mut trial = Trial::from_fixture(study);
        let case = Case::new(&trial.labels, trial.models.remove(1).1);
        let (artifact, calibrated) = case.fit(json!({}));
        expect(&artifact, "temperature", json!({"temperature": study["temperature"]}));
        assert_eq!(case.answers(&calibrated).predicted(), case.model.probabilities.predicted());

        let (artifact, _) = case.fit(json!({"bias": true}));
        expect(&artifact, "temperature", json!({"temperature": study["with_biases"]["temperature"]}));
        for (class, bias) in artifact.table("biases").unwrap().floats("bias").unwrap().iter().enumerate() {
            assert!((bias - study["with_biases"]["biases"][class].as_f64().unwrap()).abs() < 1e-6);
        }
    }
}

#[test]
fn over_and_under_confidence_are_undone() {
    for factor in [0.05, 0.5, 4.0] {
        let (artifact, _) = Case::rare(|odds| factor * odds).fit(json!({}));
        assert!((temperature(&artifact) / factor - 1.0).abs() < 0.05, "{}", temperature(&artifact));
        assert_eq!((shift(&artifact), artifact.notes.len()), (0.0, 0));
    }
}

#[test]
fn biases_undo_rebalancing_by_default() {
    let mut resampled = Case::rare(|odds| odds + 2.0);
    resampled.data.real_counts[1] /= 9;
    let mut weighted = Case::rare(|odds| odds + 2.0);
    weighted.model.weights_classes = true;
    for case in [resampled, weighted] {
        let (artifact, calibrated) = case.fit(json!({}));
        assert!((shift(&artifact) + 2.0).abs() < 0.1 && (temperature(&artifact) - 1.0).abs() < 0.05);
        assert!(!calibrated.weights_classes());
        assert_eq!(shift(&case.fit(json!({"bias": false})).0), 0.0);
    }
}

#[test]
fn separated_validation_rows_do_not_make_the_model_certain() {
    let labels: Vec<u32> = (0..38).map(|row| row % 2).collect();
    for bias in [false, true] {
        let model = |confidence: f64| labels.iter().map(move |&label| (f64::from(1 - label) - confidence).abs());
        let case = Case::new(&labels, of_two_classes(&model(0.7).collect::<Vec<_>>()));
        let (artifact, calibrated) = case.fit(json!({"bias": bias}));
        assert!(is_close(case.answers(&calibrated).values[0], 39.0 / 40.0));
        assert!(artifact.notes[0].starts_with("no held-out row is misclassified"));
        for confidence in [0.999, 1.0] {
            let case = Case::new(&labels, of_two_classes(&model(confidence).collect::<Vec<_>>()));
            assert_eq!(temperature(&case.fit(json!({"bias": bias})).0), 1.0);
        }
    }
}

#[test]
fn a_bound_gets_a_note() {
    for (factor, bound) in [(-1.0, 100.0), (0.001, 0.01)] {
        for bias in [false, true] {
            let (artifact, _) = Case::rare(|odds| factor * odds).fit(json!({"bias": bias}));
            assert_eq!(temperature(&artifact), bound);
            assert!(artifact.notes[0].starts_with(&format!("the temperature stopped at its bound of {bound}")));
        }
    }
}

#[test]
fn zeros_and_a_class_without_validation_rows_stay_finite() {
    let values = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.4, 0.4, 0.2]].concat().repeat(5);
    let case = Case::new(&[0, 1, 1, 0].repeat(5), Probabilities::new(3, values));
    let (artifact, calibrated) = case.fit(json!({"bias": true}));
    assert!(case.answers(&calibrated).rows().all(|row| row[1] > 0.01 && is_close(row.iter().sum(), 1.0)));
    assert_eq!(artifact.notes, ["class `2` has no held-out row, so its bias is a guess"]);
    Case::new(&[0, 1, 1], of_two_classes(&[0.5; 3])).fit(json!({"bias": true}));
}

#[test]
fn shapley_values_of_logits_carry_over_and_those_of_probabilities_do_not() {
    // Log odds far beyond the floor for zeros, which would bend them.
    let mut case = Case::rare(|odds| 6.0 * odds + 9.0);
    let odds = case.model.probabilities.rows().map(|row| (row[1] / row[0]).ln());
    let values = odds.flat_map(|odds| [-(odds - 1.0), odds - 1.0]).collect();
    case.model.attributions = Some(Attributions { values, baseline: vec![-1.0, 1.0], are_logits: true });
    let mut labels = case.data.train.labels.to_vec();
    labels.iter_mut().zip(case.model.probabilities.rows()).filter(|(_, row)| row[1] < 1e-12).for_each(|it| *it.0 = 0);
    case.data = Case::new(&labels, case.model.probabilities.clone()).data;

    let (_, calibrated) = case.fit(json!({"bias": true}));
    let exact = calibrated.shapley_values(&case.data.train.frame).unwrap().unwrap();
    for (values, answer) in exact.values.as_chunks::<2>().0.iter().zip(case.answers(&calibrated).rows()) {
        let odds = (answer[1] / answer[0]).ln();
        assert!(
            (values[1] + exact.baseline[1] - odds).abs() < 1e-9 && (values[0] + exact.baseline[0] + odds).abs() < 1e-9
        );
    }
    case.model.attributions.as_mut().unwrap().are_logits = false;
    assert!(case.fit(json!({})).1.shapley_values(&case.data.train.frame).is_none());
}

#[test]
fn one_near_miss_does_not_justify_sharpening_with_biases() {
    let labels: Vec<u32> = (0..40).map(|row| row % 2).collect();
    let mut model: Vec<f64> = labels.iter().map(|&label| 0.05 + 0.9 * f64::from(label)).collect();
    (model[0], model[1]) = (0.52, 0.48);
    let case = Case::new(&labels, of_two_classes(&model));
    let [plain, with_biases] = [false, true].map(|bias| case.fit(json!({"bias": bias})).0);
    assert!(temperature(&plain) < 0.5 && temperature(&with_biases) > 0.75);
    assert!(plain.notes[0].starts_with("fewer than 5 held-out rows are misclassified"), "{:?}", plain.notes);
}

#[test]
fn probabilities_below_the_floor_keep_their_order() {
    let case = Case::new(&[0, 1, 0, 1, 0, 1], of_two_classes(&[0.0, 1e-200, 1e-90, 1e-40, 0.6, 0.9]));
    let answers = case.answers(&case.fit(json!({})).1).of_class(1);
    assert!(answers.is_sorted_by(|a, b| a < b), "{answers:?}");
}
