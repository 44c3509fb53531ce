//! Classical models for foldwise.

mod additive;
mod by_class;
pub mod class_weight;
mod inputs;
mod knn;
mod logistic_regression;
mod naive_bayes;
mod nearest_centroid;
mod svm;
mod trees;

use foldwise_api::{Kind, sums};

/// The kinds of stage that this crate provides.
#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind::of::<logistic_regression::LogisticRegression>(),
    Kind::of::<svm::Svm>(),
    Kind::of::<knn::Knn>(),
    Kind::of::<nearest_centroid::NearestCentroid>(),
    Kind::of::<naive_bayes::GaussianNb>(),
    Kind::of::<naive_bayes::BernoulliNb>(),
    Kind::of::<naive_bayes::MultinomialNb>(),
    Kind::of::<naive_bayes::ComplementNb>(),
    Kind::of::<trees::RandomForest>(),
    Kind::of::<trees::ExtraTrees>(),
    Kind::of::<trees::AdaBoost>(),
    Kind::of::<trees::GradientBoosting>(),
    Kind::of::<trees::HistGradientBoosting>(),
    Kind::of::<trees::XgBoost>(),
    Kind::of::<trees::LightGbm>(),
    Kind::of::<trees::CatBoost>(),
];

const TOO_LARGE: &str = "some values are too large for this model's arithmetic: put a `scale` stage above it";
const DAMAGED: &str = "the model's tables do not agree with each other";
