//! Classical models for foldwise.

use foldwise_api::Kind;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[];
