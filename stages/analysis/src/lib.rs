//! Calibration, metrics, explanations and significance tests for foldwise.

mod design;
mod evaluate;
pub mod explain;
mod lists;
pub mod metrics;
mod newton;
pub mod paired;
mod significance;
pub mod statistics;
mod temperature;

use foldwise_api::Kind;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[
    Kind::of::<temperature::TemperatureScale>(),
    Kind::of::<evaluate::Evaluate>(),
    Kind::of::<explain::Explain>(),
    Kind::of::<significance::SignificanceTest>(),
];
