//! How a pipeline's own files, and those that its stages declare, are read.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use foldwise_api::Digest;

use super::limits::MAX_BYTES;

/// What is wanted of a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Text,
    /// For one that a stage declares, which may be large or binary.
    Digest,
}

impl Reading {
    pub fn of(self, bytes: &[u8]) -> io::Result<String> {
        let digest = |bytes: &[u8]| Digest::of_bytes(bytes).to_string();
        match self {
            Self::Text => io::read_to_string(bytes),
            // Git may change a script's line ends, and a recipe is the same in every clone.
            Self::Digest => Ok(match str::from_utf8(bytes) {
                Ok(text) => digest(text.replace("\r\n", "\n").as_bytes()),
                Err(_) => digest(bytes),
            }),
        }
    }
}

/// Reads a file, from disk or from a git revision.
pub type Open<'a> = &'a dyn Fn(&Path, Reading) -> io::Result<String>;

/// The [`Open`] for files as they are now. A device may have no end, so it is refused or read up to a limit.
pub fn from_disk(path: &Path, reading: Reading) -> io::Result<String> {
    if reading == Reading::Digest {
        let is_file = path.metadata()?.is_file();
        return if is_file { reading.of(&std::fs::read(path)?) } else { Err(io::Error::other("it is not a file")) };
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20)));
    }
    reading.of(&bytes)
}
