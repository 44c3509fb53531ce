//! The kinds of stage, each of which turns its settings into a [`crate::training::Recipe`].

mod gate_train;
mod mlp;
mod transformer_train;

pub use self::gate_train::GateTrain;
pub use self::mlp::MlpTrain;
pub use self::transformer_train::TransformerTrain;
