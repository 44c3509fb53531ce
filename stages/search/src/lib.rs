//! Stages that make a better model of other models: they choose settings, columns, weights or an operating point.

mod cfa_sa;
mod ensemble;
mod score;
mod threshold;
mod tune;

use foldwise_api::Kind;

pub const KINDS: &[Kind] = &[
    Kind::of::<tune::Tune>(),
    Kind::of::<cfa_sa::CfaSa>(),
    Kind::of::<ensemble::Ensemble>(),
    Kind::of::<threshold::Threshold>(),
];
