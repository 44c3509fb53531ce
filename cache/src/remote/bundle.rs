//! Records travel in bundles, so that a run asks once per stage and not once per task.

use std::cmp::Reverse;

use anyhow::Result;
use foldwise_table::Digest;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Remote, at_once};
use crate::Record;
use crate::sealed::{seal, unseal};

const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    /// The records that the label speaks of.
    pub records: Vec<Record<Json>>,
    /// Those that they were computed from, and are of use only with.
    pub companions: Vec<Record<Json>>,
}

/// A bundle that a remote has.
#[derive(Clone, Debug)]
pub struct Listed {
    pub label: String,
    path: Path,
}

impl Bundle {
    pub fn all(&self) -> impl Iterator<Item = &Record<Json>> {
        self.records.iter().chain(&self.companions)
    }

    /// Its place on the remote, and its content.
    pub(super) fn file(&self, shelf: &Digest, label: &str) -> Result<(Path, Vec<u8>)> {
        let bytes = seal(self)?;
        Ok((format!("records/{shelf}/{label}-{:.16}", Digest::of_bytes(&bytes)).into(), bytes))
    }
}

impl Remote {
    /// What is on each shelf, the newest first.
    pub fn shelves(&self, shelves: &[Digest]) -> Vec<Vec<Listed>> {
        at_once(shelves, |shelf| {
            let mut files = self.list(&format!("records/{shelf}").into());
            files.sort_by_key(|file| (Reverse(file.last_modified), file.location.clone()));
            let is_ours = |name: &&str| name.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
            let listed = |name: &str| {
                let (label, _) = name.rsplit_once('-')?;
                Some(Listed { label: label.into(), path: format!("records/{shelf}/{name}").into() })
            };
            files.iter().filter_map(|file| listed(file.location.filename().filter(is_ours)?)).collect()
        })
    }

    /// Nothing in the place of one that is damaged or cannot be had.
    pub fn bundles(&self, listed: &[&Listed]) -> Vec<Option<Bundle>> {
        at_once(listed, |Listed { path, .. }| {
            let bundle = self.get(path, MOST_BYTES)?.ok().and_then(|bytes| unseal(&bytes));
            if bundle.is_none() {
                self.refuse("damaged records");
            }
            bundle
        })
    }
}
