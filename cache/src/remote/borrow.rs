//! Taking records from a remote, and their tables once something reads them.
//!
//! A borrowed record is a hit without its tables. If one is read and cannot be had, a file in `wanted/` says so, and the
//! record is a miss for as long as that lasts.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::Result;
use foldwise_table::{Digest, Hasher};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Bundle, Remote, at_once, locked, object_path};
use crate::{Cache, Damaged, Lookup, Record, StoredTable, parquet_file};

const MOST_TABLE_BYTES: u64 = 4 << 30;
/// A file of a few bytes can claim to hold billions of equal values.
const MOST_CELLS_PER_BYTE: u64 = 1 << 10;
const MOST_CELLS: u64 = 1 << 30;

#[derive(Clone)]
pub struct Offer {
    record: Record<Json>,
    is_preferred: bool,
}

impl Remote {
    /// Lets [`Cache::lookup`] answer with these records. Of two for one key, the first that was offered counts. A
    /// preferred one also replaces another result in the cache.
    pub fn offer(&self, bundle: &Bundle, is_preferred: bool) {
        let mut offers = locked(&self.offers);
        for record in bundle.all().map(|record| record.clone().borrowed(true)) {
            match offers.entry(record.key) {
                Entry::Vacant(place) => _ = place.insert(Offer { record, is_preferred }),
                Entry::Occupied(mut first) if is_fuller(&record, &first.get().record) => {
                    first.get_mut().record = record
                }
                Entry::Occupied(_) => {}
            }
        }
    }

    /// What this run computes, it keeps.
    pub fn withdraw(&self, key: &Digest) {
        locked(&self.offers).remove(key);
    }

    /// The table's file, if it has the bytes and the content that the record names.
    fn table(&self, stored: &StoredTable) -> Option<Vec<u8>> {
        let claim = (stored.object, stored.digest);
        if locked(&self.lacking).contains(&claim) {
            return None;
        }
        let answer = self.get(&object_path(&stored.object), stored.bytes.min(MOST_TABLE_BYTES));
        let is_fault = answer.is_some() || (!stored.is_left_out && self.check().is_ok());
        let bytes = answer.and_then(Result::ok).filter(|bytes| is_table(bytes, stored));
        if bytes.is_some() {
            self.fetched_tables.fetch_add(1, Ordering::Relaxed);
            self.fetched_bytes.fetch_add(stored.bytes, Ordering::Relaxed);
        } else if locked(&self.lacking).insert(claim) && is_fault {
            self.refuse(&format!("the damaged or missing table {:.12}", stored.object));
        }
        bytes
    }
}

/// Whether both are the same result, and more of the first one's tables were pushed.
fn is_fuller(record: &Record<Json>, other: &Record<Json>) -> bool {
    let left_out = |record: &Record<Json>| record.tables.iter().filter(|table| table.is_left_out).count();
    left_out(record) < left_out(other) && record.digest() == other.digest()
}

fn is_table(bytes: &[u8], stored: &StoredTable) -> bool {
    let has_content = || {
        let (_, cells) = parquet_file::outline(&bytes::Bytes::copy_from_slice(bytes)).ok()?;
        let table = (cells <= MOST_CELLS.min(stored.bytes * MOST_CELLS_PER_BYTE))
            .then(|| parquet_file::decode(bytes.to_vec()))?
            .ok()?;
        Some(table.digest() == stored.digest)
    };
    bytes.len() as u64 == stored.bytes
        && Digest::of_bytes(bytes) == stored.object
        && std::panic::catch_unwind(has_content).is_ok_and(|has| has == Some(true))
}

impl Cache {
    /// The remote's record for the key, if it is to be taken. It is then kept in the cache.
    pub(crate) fn borrow<Facts: DeserializeOwned>(&self, key: &Digest) -> Option<Record<Facts>> {
        let remote = self.remote()?;
        let Offer { record, is_preferred } = locked(&remote.offers).get(key)?.clone();
        if let Lookup::Hit(own) = self.lookup_here::<Json>(key) {
            let differs = (own.digest(), &own.facts) != (record.digest(), &record.facts);
            if !(is_preferred && differs || is_fuller(&record, &own)) {
                return None;
            }
        }
        let facts = Facts::deserialize(&record.facts).ok()?;
        record.tables.iter().all(|table| self.can_wait_for(table)).then(|| {
            // A command that only reports may have no cache to write to.
            self.put_record(&record).ok();
            remote.borrowed_records.fetch_add(1, Ordering::Relaxed);
            record.with_facts(facts)
        })
    }

    pub fn has_table(&self, stored: &StoredTable) -> bool {
        self.object_path(&stored.object).exists()
    }

    /// Whether a borrowed record is a hit for all this table says: nothing has wanted it in vain, or it can be had now.
    pub(crate) fn can_wait_for(&self, stored: &StoredTable) -> bool {
        let (wish, is_here) =
            (self.wish_path(stored), || self.sound_object(&stored.object).filter(|it| is_table(it, stored)));
        !wish.exists()
            || is_here().or_else(|| self.fetch_table(stored)).inspect(|_| _ = fs::remove_file(&wish)).is_some()
    }

    /// Fetches those that are not here, several at once. Fails with [`Damaged`] if one cannot be had.
    pub fn fetch<'a>(&self, tables: impl IntoIterator<Item = &'a StoredTable>) -> Result<()> {
        let absent: BTreeMap<_, _> =
            tables.into_iter().filter(|it| !self.has_table(it)).map(|it| (it.object, it)).collect();
        at_once(&Vec::from_iter(absent.into_values()), |stored| self.demand(stored).map(drop)).into_iter().collect()
    }

    /// The file of a table that is not here.
    pub(crate) fn demand(&self, stored: &StoredTable) -> Result<Vec<u8>> {
        self.fetch_table(stored).ok_or_else(|| self.wish_for(stored))
    }

    pub(crate) fn wish_for(&self, stored: &StoredTable) -> anyhow::Error {
        fs::create_dir(self.root().join("wanted")).ok();
        fs::write(self.wish_path(stored), "").ok();
        let why = if stored.is_left_out { "was left out of the remote" } else { "is not here and cannot be fetched" };
        Damaged(format!("the table `{}` {why}", stored.name.escape_debug())).into()
    }

    fn fetch_table(&self, stored: &StoredTable) -> Option<Vec<u8>> {
        let bytes = self.remote()?.table(stored)?;
        self.write(&self.object_path(&stored.object), &bytes).ok();
        Some(bytes)
    }

    fn wish_path(&self, stored: &StoredTable) -> PathBuf {
        let name = Hasher::new("wanted").digest(&stored.object).digest(&stored.digest).number(stored.bytes).finish();
        self.root().join("wanted").join(name.to_string())
    }
}
