//! The data stages, driven through the stage API.

mod columns;
mod download;
mod formats;
mod new_rows;
mod smote;
mod split;
mod support;
mod target;
mod transforms;
