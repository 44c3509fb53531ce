//! Nearest neighbours, nearest centroid and naive Bayes, where scikit-learn has no answer or an arbitrary one.

use foldwise_api::Artifact;
use serde_json::json;

use crate::support::{fit, frame, largest_difference, noise, training};

#[test]
fn of_equally_near_rows_the_earlier_votes() {
    let data = training(frame([vec![1.0, -1.0, 1.0]]), vec![1, 0, 0]);
    let (_, model) = fit("knn", &json!({"neighbours": 1}), &data).unwrap();
    assert_eq!(model.predict(&frame([vec![0.0]])).unwrap().values, [0.0, 1.0]);
}

#[test]
fn weighting_by_distance_lets_only_exact_copies_vote() {
    let data = training(frame([vec![1.0, 1.0, 1.0, 1.001]]), vec![1, 0, 1, 0]);
    let (_, model) = fit("knn", &json!({"neighbours": 4, "weights": "distance"}), &data).unwrap();
    assert_eq!(model.predict(&frame([vec![1.0]])).unwrap().values, [1.0 / 3.0, 2.0 / 3.0]);
}

#[test]
fn more_neighbours_than_rows_means_all_rows_and_a_note() {
    let (artifact, model) = fit("knn", &json!({}), &noise(4, 1, 3)).unwrap();
    assert_eq!(artifact.notes, ["`neighbours` is 5, so all 4 training rows vote"]);
    assert_eq!(model.predict(&frame([vec![0.0]])).unwrap().values, [0.5, 0.25, 0.25]);
}

#[test]
fn a_negative_count_is_refused_by_column() {
    let data = training(frame([vec![1.0, 2.0], vec![5.0, -0.5]]), vec![0, 1]);
    for kind in ["multinomial-nb", "complement-nb"] {
        let error = fit(kind, &json!({}), &data).err().unwrap().to_string();
        assert!(error.starts_with("column `x1` has negative values") && error.contains("min-max"), "{error}");
    }
}

#[test]
fn a_column_that_never_varies_changes_nothing() {
    let plain = noise(1000, 2, 2);
    let mut padded = plain.clone();
    padded.train.frame.features.extend(frame([vec![14.62; 1000]]).features);
    for kind in ["gaussian-nb", "nearest-centroid"] {
        let [plain, padded] =
            [&plain, &padded].map(|data| fit(kind, &json!({}), data).unwrap().1.predict(&data.train.frame).unwrap());
        assert!(largest_difference(&plain.values, &padded.values) < 1e-12, "{kind}");
    }
}

#[test]
fn models_that_give_rows_away_are_marked() {
    let holds_rows = |artifact: Artifact| artifact.tables.iter().any(|(_, table)| table.holds_rows());
    let marked = |kind, rows| holds_rows(fit(kind, &json!({}), &noise(rows, 2, 2)).unwrap().0);
    assert!(marked("knn", 30) && marked("svm", 30));
    for kind in ["nearest-centroid", "gaussian-nb", "bernoulli-nb", "multinomial-nb", "complement-nb"] {
        // Of three rows, one is a class by itself.
        assert!(!marked(kind, 30) && marked(kind, 3), "{kind}");
    }
}

#[test]
fn uniform_priors_count_as_weighting_classes() {
    let shifts = |priors| fit("gaussian-nb", &json!({"priors": priors}), &noise(31, 2, 2)).unwrap().1.weights_classes();
    assert!(shifts("uniform") && !shifts("empirical"));
}
