//! The space that a kind of model is tuned over when the pipeline gives none.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::space::Dimension;

/// Without the settings that the kind lacks, or that `settings` has moved from their defaults.
pub fn space(kind: &str, schema: &Value, settings: &Value) -> BTreeMap<String, Dimension> {
    let is_free = |name: &str| schema["properties"].get(name).is_some_and(|it| it["default"] == settings[name]);
    let mut space: BTreeMap<String, Dimension> =
        serde_json::from_value(usual(kind)).expect("the usual spaces are well formed");
    space.retain(|name, _| is_free(name));
    space
}

fn usual(kind: &str) -> Value {
    let log = |min: f64, max: f64| json!({ "min": min, "max": max, "log": true });
    let linear = |min: f64, max: f64| json!({ "min": min, "max": max });
    match kind {
        "logistic-regression" => json!({ "c": log(1e-3, 1e3) }),
        "svm" => json!({ "c": log(0.03, 300.0), "gamma": log(1e-3, 3.0) }),
        "knn" => json!({ "neighbours": log(1.0, 50.0), "weights": ["uniform", "distance"] }),
        "nearest-centroid" => json!({ "shrinkage": linear(0.0, 2.0), "priors": ["uniform", "empirical"] }),
        "gaussian-nb" => json!({ "smoothing": log(1e-10, 1.0) }),
        "bernoulli-nb" | "multinomial-nb" | "complement-nb" => json!({ "alpha": log(0.01, 100.0) }),
        "random-forest" | "extra-trees" => json!({
            "max_features": linear(0.1, 1.0), "min_samples_leaf": log(1.0, 20.0), "criterion": ["gini", "entropy"],
        }),
        "adaboost" => {
            json!({ "trees": log(50.0, 400.0), "learning_rate": log(0.05, 1.5), "max_depth": linear(1.0, 4.0) })
        }
        "gradient-boosting" | "xgboost" => json!({
            "trees": log(80.0, 400.0), "learning_rate": log(0.02, 0.2), "max_depth": linear(2.0, 8.0),
            "min_child_weight": log(0.1, 8.0), "l2": log(0.1, 10.0),
            "max_features": linear(0.3, 1.0), "subsample": linear(0.6, 1.0),
        }),
        "hist-gradient-boosting" | "lightgbm" => json!({
            "trees": log(80.0, 400.0), "learning_rate": log(0.02, 0.15), "max_leaves": log(4.0, 63.0),
            "min_samples_leaf": log(5.0, 60.0), "l2": log(0.01, 10.0),
            "max_features": linear(0.3, 1.0), "subsample": linear(0.6, 1.0),
        }),
        "catboost" => json!({
            "learning_rate": log(0.01, 0.15), "max_depth": linear(3.0, 8.0), "l2": log(1.0, 10.0),
            "random_strength": linear(0.0, 2.0),
        }),
        "tabnet" => {
            json!({ "learning_rate": log(0.005, 0.05), "steps": linear(2.0, 5.0), "weight_decay": log(1e-6, 0.01) })
        }
        _ => json!({ "learning_rate": log(3e-4, 5e-3), "dropout": linear(0.0, 0.4), "weight_decay": log(1e-6, 0.1) }),
    }
}
