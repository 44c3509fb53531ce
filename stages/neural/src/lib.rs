//! Feature gates and neural networks for foldwise.

use foldwise_api::Kind;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[];

/// Whether the `torch` backend is built in.
pub const HAS_TORCH: bool = false;

/// How many GPUs are visible.
pub fn cuda_devices() -> usize {
    0
}
