//! Input that nobody wrote by hand: mutated files, random tables, and files past the limits.
//!
//! Every case comes from a fixed seed. `FOLDWISE_FUZZ=200` tries 200 times as many.

mod fuzz;
#[cfg(target_os = "linux")]
mod limits;
mod mutate;
mod properties;
#[allow(dead_code, reason = "the engine's tests use the rest")]
#[path = "../engine/support.rs"]
mod support;

use foldwise::api::Stage;
use serde_json::Value;

fn effort() -> usize {
    std::env::var("FOLDWISE_FUZZ").map_or(1, |times| times.parse().expect("FOLDWISE_FUZZ is a whole number"))
}

fn stage(kind: &str, settings: &Value) -> Stage {
    (foldwise::KINDS.iter().find(|known| known.name == kind).unwrap().build)(settings).unwrap().0
}
