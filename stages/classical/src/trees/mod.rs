//! One tree engine under every ensemble.
//!
//! A kind turns the user's columns into numeric [`inputs`], grows trees on them, and returns a [`model`]. Trees come
//! from the [`exact`] grower, which may cut between any two values, or from the [`histogram`] growers, which cut
//! between bins. Storage, prediction and Shapley values are the same for all.

mod boosting;
mod exact;
mod histogram;
mod inputs;
mod kinds;
mod lanes;
mod model;
mod rows;
mod settings;

pub use kinds::{
    AdaBoost, CatBoost, ExtraTrees, GradientBoosting, HistGradientBoosting, LightGbm, RandomForest, XgBoost,
};
