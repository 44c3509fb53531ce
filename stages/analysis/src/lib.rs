//! Calibration, metrics, explanations and significance tests for foldwise.

pub mod explain;
pub mod metrics;
pub mod paired;

use foldwise_api::Kind;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[Kind::of::<explain::Explain>()];
