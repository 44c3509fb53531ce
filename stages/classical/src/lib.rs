//! Classical models for foldwise.

mod additive;
pub mod class_weight;
mod logistic_regression;

use foldwise_api::{Kind, sums};

/// The kinds of stage that this crate provides.
#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind::of::<logistic_regression::LogisticRegression>(),
];

const TOO_LARGE: &str = "some values are too large for this model's arithmetic: put a `scale` stage above it";
