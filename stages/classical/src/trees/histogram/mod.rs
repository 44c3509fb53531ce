//! Grows trees on inputs that are cut into at most 256 bins.
//!
//! A row's slope and curvature are rounded to integers that share a word, so adding a row to a bin is one instruction,
//! sums do not depend on their order, and a node's sums less one child's are exactly the other child's. Only the choice
//! of splits uses the rounded numbers. Leaf values come from the rows themselves.

mod bins;
mod bundles;
mod groups;
mod leafwise;
mod nodes;
mod oblivious;
mod search;
mod sums;

pub use self::bins::Binned;
pub use self::groups::GroupRules;
pub use self::leafwise::{Shape, Splitting};
pub use self::oblivious::ObliviousGrower;
pub use self::search::Constraints;
pub use self::sums::Bins;
