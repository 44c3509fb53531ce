//! Sending results to a remote: every table first, and then the records.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use foldwise_table::Digest;

use super::{Bundle, Location, at_once, object_path};
use crate::Cache;

/// A bundle with its place. The label is hexadecimal digits and hyphens.
pub struct Shipment {
    pub shelf: Digest,
    pub label: String,
    pub bundle: Bundle,
}

#[derive(Debug, Default)]
pub struct Pushed {
    pub tables: usize,
    pub bytes: u64,
    /// Tables that the remote had already.
    pub present: usize,
    /// Tables that are not there and cannot be sent, and so were left out.
    pub unavailable: usize,
    /// Whether each shipment's bundle was sent.
    pub sent: Vec<bool>,
}

enum Fate {
    Sent,
    Present,
    Unavailable,
}

impl Cache {
    /// Sends the bundles, and their tables that are not marked as left out. With `again`, also what the remote has.
    ///
    /// A borrowed record could name any file of this cache, so a table that is marked as borrowed is never sent.
    pub fn push(&self, shipments: &mut [Shipment], again: bool) -> Result<Pushed> {
        let remote = self.remote().context("the cache has no remote")?;
        // Not its parents: if they are missing, a drive is not mounted or the path is mistyped.
        if let Location::Folder(folder) = &remote.location {
            let made = fs::create_dir(folder)
                .or_else(|it| if it.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(it) });
            made.with_context(|| format!("cannot create the remote {}", folder.display()))?;
        }
        let tables = shipments.iter().flat_map(|it| it.bundle.all()).flat_map(|record| &record.tables);
        let mut objects = BTreeMap::<_, bool>::new();
        for table in tables.filter(|table| !table.is_left_out) {
            *objects.entry((table.object, table.bytes)).or_default() |= !table.is_borrowed;
        }
        let objects = Vec::from_iter(objects);
        let fates = at_once(&objects, |&((object, bytes), may_send)| {
            let is_there = remote.has(&object_path(&object), bytes)?;
            match (may_send && (again || !is_there)).then(|| self.sound_object(&object)).flatten() {
                Some(content) => remote.put(&object_path(&object), content).map(|()| Fate::Sent),
                None => Some(if is_there { Fate::Present } else { Fate::Unavailable }),
            }
        });
        remote.check()?;

        let (mut pushed, mut unavailable) = (Pushed::default(), HashSet::new());
        for (((object, bytes), _), fate) in objects.into_iter().zip(fates.into_iter().flatten()) {
            match fate {
                Fate::Sent => (pushed.tables, pushed.bytes) = (pushed.tables + 1, pushed.bytes + bytes),
                Fate::Present => pushed.present += 1,
                Fate::Unavailable => _ = unavailable.insert(object),
            }
        }
        let mut files = Vec::new();
        for Shipment { shelf, label, bundle } in shipments {
            for record in bundle.records.iter_mut().chain(&mut bundle.companions) {
                record.is_borrowed = false;
                record.tables.iter_mut().for_each(|table| table.is_left_out |= unavailable.contains(&table.object));
            }
            files.push(bundle.file(shelf, label)?);
        }
        pushed.unavailable = unavailable.len();
        pushed.sent = at_once(&files, |(path, content)| {
            (again || remote.has(path, content.len() as u64) == Some(false))
                && remote.put(path, content.clone()).is_some()
        });
        remote.check().map(|()| pushed)
    }
}
