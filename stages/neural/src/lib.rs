//! Feature gates and neural networks for foldwise.
//!
//! [`networks`] are written once against [`backend::Backend`], [`training`] has the one loop that fits them on any
//! device, and the kinds of stage only turn settings into a [`training::Recipe`].

pub mod backend;
mod fitted;
mod inputs;
mod kinds;
pub mod networks;
pub mod training;

use foldwise_api::Kind;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[
    Kind::of::<kinds::GateTrain>(),
    Kind::of::<kinds::TransformerTrain>(),
    Kind::of::<kinds::MlpTrain>(),
    Kind::of::<kinds::TabMTrain>(),
    Kind::of::<kinds::TabNetTrain>(),
    Kind::of::<kinds::TabTransformerTrain>(),
    Kind::of::<kinds::SaintTrain>(),
];

/// Whether this build has the `torch` backend, which `Device::Cuda` and `Device::TorchCpu` need.
pub const HAS_TORCH: bool = cfg!(feature = "cuda");

/// How many GPUs this process can use.
pub fn cuda_devices() -> usize {
    #[cfg(feature = "cuda")]
    return backend::torch::cuda_devices();
    #[cfg(not(feature = "cuda"))]
    0
}
