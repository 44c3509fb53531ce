//! The shell of a model file: an uncompressed ZIP archive with a list of its entries' hashes.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, ensure};
use foldwise_api::Digest;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

/// The first entry.
pub const MANIFEST: &str = "model.json";
/// As `b3sum` writes and checks them.
const SUMS: &str = "B3SUMS";
/// Where an archive has its first entry's name.
const FIRST_NAME: usize = 30;
/// How many bytes [`is_model`] needs.
pub const SIGNATURE: usize = FIRST_NAME + MANIFEST.len();

pub type Entries = BTreeMap<String, Vec<u8>>;

pub fn is_model(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") && start.get(FIRST_NAME..SIGNATURE) == Some(MANIFEST.as_bytes())
}

pub fn pack(entries: &Entries) -> Result<Vec<u8>> {
    let sums = sums(entries).into_bytes();
    let (manifest, others): (Vec<_>, Vec<_>) = entries.iter().partition(|(name, _)| *name == MANIFEST);
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default());
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in manifest.into_iter().chain(others).map(|it| (it.0.as_str(), it.1)).chain([(SUMS, &sums)]) {
        archive.start_file(name, options.large_file(bytes.len() >= u32::MAX as usize))?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// The entries, which are yet to be checked by [`verify`].
pub fn unpack(bytes: &[u8]) -> Result<Entries> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).ok().context("it is cut short")?;
    let (mut entries, mut room) = (Entries::new(), bytes.len() as u64);
    for place in 0..archive.len() {
        let mut entry = archive.by_index(place)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Nothing unpacks to more than the file's own size.
        let mut content = Vec::new();
        let length = entry.by_ref().take(room).read_to_end(&mut content).with_context(|| format!("{name:?}"))?;
        ensure!((length as u64) < room, "it was compressed after it was exported");
        room -= length as u64;
        entries.insert(name, content);
    }
    Ok(entries)
}

pub fn verify(entries: &mut Entries) -> Result<()> {
    let listed = entries.remove(SUMS).with_context(|| format!("it has no {SUMS}"))?;
    let (listed, found) = (String::from_utf8_lossy(&listed), sums(entries));
    if let Some((name, _)) = entries.keys().zip(found.lines().zip(listed.lines())).find(|(_, (a, b))| a != b) {
        anyhow::bail!("{name:?} is not what was exported");
    }
    ensure!(listed == found, "it has other entries than {SUMS} lists");
    Ok(())
}

fn sums(entries: &Entries) -> String {
    entries.iter().map(|(name, bytes)| format!("{}  {name}\n", Digest::of_bytes(bytes))).collect()
}
