//! All that a pipeline was read from, so that another process can read the same one later.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldwise_api::Kind;
use serde::{Deserialize, Serialize};

use super::open::from_disk;
use super::{Diagnostics, Pipeline, Reading};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) path: PathBuf,
    pub(super) overrides: Vec<String>,
    /// The pipeline's file, and those that it includes.
    pub(super) texts: BTreeMap<PathBuf, String>,
    /// Of the files that its stages declare.
    pub(super) digests: BTreeMap<PathBuf, String>,
}

impl Snapshot {
    pub fn pipeline(&self, kinds: &[Kind]) -> Result<Pipeline, Diagnostics> {
        let open = |path: &Path, reading| {
            let known = if reading == Reading::Text { &self.texts } else { &self.digests };
            known.get(path).cloned().ok_or(ErrorKind::NotFound.into())
        };
        Pipeline::read_through(&open, &self.path, &self.overrides, kinds)
    }

    /// Whether a declared file on disk is no longer what was read.
    pub fn is_outdated(&self, file: &Path) -> bool {
        from_disk(file, Reading::Digest).ok().as_ref() != self.digests.get(file)
    }
}
