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
    /// Whether it came from a remote, so that its tables may not be here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_borrowed: bool,
    /// The digest of another machine's result for this key, which this one takes the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<Digest>,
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
    /// Whether the record was pushed without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_out: bool,
    /// Whether its record is borrowed, so that the file may not have the content that it claims, or be marked truly.
    #[serde(skip)]
    pub is_borrowed: bool,
}

impl<Facts> Record<Facts> {
    /// The artifact's [`Artifact::digest`], or that of the one that it stands for.
    pub fn digest(&self) -> Digest {
        let tables = self.tables.iter().map(|table| (table.name.as_str(), table.digest));
        self.stands_for.unwrap_or_else(|| Artifact::digest_of(tables))
    }

    pub(crate) fn borrowed(mut self, is_borrowed: bool) -> Self {
        self.tables.iter_mut().for_each(|table| table.is_borrowed = is_borrowed);
        Self { is_borrowed, ..self }
    }

    pub fn with_facts<Other>(self, facts: Other) -> Record<Other> {
        let Self { key, tables, notes, is_borrowed, stands_for, .. } = self;
        Record { key, tables, notes, facts, is_borrowed, stands_for }
    }

    pub fn table(&self, name: &str) -> Option<&StoredTable> {
        self.tables.iter().find(|table| table.name == name)
    }
}
