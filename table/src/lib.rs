//! The tables and content digests that foldwise stores.
//!
//! Stages build [`Table`]s and the cache writes them as Parquet. This crate is what the two share, so that neither
//! knows the other.

mod artifact;
mod digest;
mod table;
mod text;

pub use artifact::Artifact;
pub use digest::{Digest, Hasher};
pub use table::{Cell, Column, NULL_INDEX, Table};
pub use text::Text;
