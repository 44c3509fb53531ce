//! What the cache knows of one finished task.

use foldwise_table::{Artifact, Digest};
use serde::{Deserialize, Serialize};

/// `Facts` is whatever the caller wants back without opening a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record<Facts> {
    /// Repeated here so that a record under another's name is noticed.
    pub key: Digest,
    pub tables: Vec<StoredTable>,
    pub notes: Vec<String>,
    pub facts: Facts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredTable {
    pub name: String,
    /// Of the logical content.
    pub digest: Digest,
    /// Of the Parquet file's bytes. It is also the file's name, so a record cannot name a path.
    pub object: Digest,
    pub bytes: u64,
    /// Whether the table has feature values of individual rows.
    pub holds_rows: bool,
}

impl<Facts> Record<Facts> {
    /// The artifact's [`Artifact::digest`].
    pub fn digest(&self) -> Digest {
        Artifact::digest_of(self.tables.iter().map(|table| (table.name.as_str(), table.digest)))
    }

    pub fn table(&self, name: &str) -> Option<&StoredTable> {
        self.tables.iter().find(|table| table.name == name)
    }
}
