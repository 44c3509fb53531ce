//! From a table to the text of a first pipeline.

mod design;
mod labels;
mod pipeline;
mod survey;
mod visits;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use self::pipeline::write;
pub use self::survey::{Settings, Survey};

pub const QUICKSTART: &str = include_str!("../../pipelines/quickstart.yaml");

/// `patients.yaml` for `data/patients.csv.gz`.
pub fn default_output(table: &Path) -> PathBuf {
    let name = Path::new(table.file_name().unwrap_or_default());
    let is_packed = name.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"));
    if is_packed { name.with_extension("") } else { name.to_owned() }.with_extension("yaml")
}

/// The table as a pipeline in `folder`, a canonical path, names it.
pub fn path_from(folder: &Path, table: &Path) -> Result<String> {
    let kind = std::fs::metadata(table).with_context(|| format!("cannot read {}", table.display()))?;
    ensure!(kind.is_file(), "{} is no file that `run` could read again", table.display());
    let given = std::path::absolute(table)?;
    let resolved = given.parent().unwrap_or(&given).canonicalize()?.join(given.file_name().unwrap_or_default());
    // A link such as `data -> /mnt/clinic` is worth keeping, and a detour through one is not.
    let ways = [&resolved, &given].map(|path| pathdiff::diff_paths(path, folder).unwrap_or_else(|| path.clone()));
    let path = ways.into_iter().min_by_key(|way| way.components().count()).unwrap_or(given);
    let text = path.to_str().with_context(|| format!("{} is not a UTF-8 name: rename it", table.display()))?;
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/"))
}
