//! All that a pipeline was read from, so that another process can read the same one later.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldwise_api::Kind;
use serde::{Deserialize, Serialize};

use super::{Diagnostics, Pipeline};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) path: PathBuf,
    pub(super) overrides: Vec<String>,
    /// The pipeline's file, those that it includes, and those that its stages declare.
    pub(super) texts: BTreeMap<PathBuf, String>,
}

impl Snapshot {
    pub fn pipeline(&self, kinds: &[Kind]) -> Result<Pipeline, Diagnostics> {
        let open = |path: &Path| self.texts.get(path).cloned().ok_or(ErrorKind::NotFound.into());
        Pipeline::read_through(&open, &self.path, &self.overrides, kinds)
    }

    /// Whether the file on disk is no longer what was read.
    pub fn is_outdated(&self, file: &Path) -> bool {
        std::fs::read_to_string(file).ok().as_ref() != self.texts.get(file)
    }
}
