//! Everything that one task produces.

use anyhow::{Result, anyhow};

use crate::{Digest, Hasher, Table};

/// Named tables, of which `show` prints the first by default, and notes for the user.
#[derive(Clone, Debug, Default)]
pub struct Artifact {
    pub tables: Vec<(String, Table)>,
    /// Sentences that are printed after each run. They reach logs, so they give names of columns and classes, and
    /// counts, but never a cell's value.
    pub notes: Vec<String>,
}

impl Artifact {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, name: impl Into<String>, table: Table) -> Self {
        self.tables.push((name.into(), table));
        self
    }

    pub fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        let found = self.tables.iter().find(|(known, _)| known == name);
        found.map(|(_, table)| table).ok_or_else(|| anyhow!("the artifact has no table `{name}`"))
    }

    /// A digest of the tables. Notes decide nothing, so they stay out.
    pub fn digest(&self) -> Digest {
        Self::digest_of(self.tables.iter().map(|(name, table)| (name.as_str(), table.digest())))
    }

    /// What [`Self::digest`] gives for tables with these names and digests.
    pub fn digest_of<'a>(tables: impl IntoIterator<Item = (&'a str, Digest)>) -> Digest {
        let mut hasher = Hasher::new("artifact");
        for (name, digest) in tables {
            hasher.text(name).digest(&digest);
        }
        hasher.finish()
    }
}
