//! Loading, splitting, preprocessing and resampling for foldwise.

mod copies;
mod encode;
mod fitted;
mod impute;
mod limits;
mod load;
mod read;
mod scale;
mod smote;
mod split;
mod words;

use foldwise_api::Kind;

pub use crate::load::{Batch, Cohort, Field, Form, Layout, Patients, Unseen, copied_rows};
pub use crate::load::{Builtin, Check, ColumnProfile, Load, Profile, Range, Role, Type};
pub use crate::read::date::DateOrder;
pub use crate::read::delimited::named as delimiter_named;
pub use crate::read::number::Decimal;
pub use crate::read::stream::Input;
pub use crate::split::Split;

/// The kinds of stage that this crate provides.
pub const KINDS: &[Kind] = &[
    Kind::of::<Load>(),
    Kind::of::<Split>(),
    Kind::of::<impute::Impute>(),
    Kind::of::<encode::Encode>(),
    Kind::of::<scale::Scale>(),
    Kind::of::<smote::Smote>(),
];
