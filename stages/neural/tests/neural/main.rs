//! The networks, from single operations up to whole stages.

mod dropout;
mod embeddings;
mod gradients;
mod loss;
mod operations;
mod pytorch;
#[cfg(feature = "cuda")]
mod stacks;
mod stages;
mod support;
mod training;
