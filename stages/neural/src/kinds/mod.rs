//! The kinds of stage, each of which turns its settings into a [`crate::training::Recipe`].

mod gate_train;
mod mlp;
mod saint;
mod tab_transformer;
mod tabm;
mod tabnet;
mod transformer_train;

pub use self::gate_train::GateTrain;
pub use self::mlp::MlpTrain;
pub use self::saint::SaintTrain;
pub use self::tab_transformer::TabTransformerTrain;
pub use self::tabm::TabMTrain;
pub use self::tabnet::TabNetTrain;
pub use self::transformer_train::TransformerTrain;
