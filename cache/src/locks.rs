//! Locks of the operating system, which end with the process that holds them.
//!
//! The order is: the whole cache (shared by runs, exclusive for clean-up), then a device, then claims. Only the first
//! is ever waited for while another could be needed, so there is no deadlock.
//!
//! On NFS, Linux takes these as byte-range locks at the server. Claims only save work: where one is lost, or reaches no
//! further than its machine, a task is computed twice, and each result is whole.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldwise_table::Digest;

use crate::Cache;

/// Released when dropped.
#[must_use]
pub struct FileLock(File);

impl FileLock {
    /// Takes the lock alone, or gives nothing if another holds it.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            // Another machine has just fulfilled this claim and removed its file.
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::StaleNetworkFileHandle => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| cannot_lock(path)),
        }
    }

    fn wait(path: &Path, lock: fn(&File) -> std::io::Result<()>) -> Result<Self> {
        let file = open(path)?;
        lock(&file).with_context(|| cannot_lock(path))?;
        Ok(Self(file))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started still shares the descriptor.
        self.0.unlock().ok();
    }
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {} (a network file system must be mounted with locks, and the file writable)", path.display())
}

fn open(path: &Path) -> Result<File> {
    // NFS locks a file for one holder only if it is open for writing. Elsewhere, another user's lock file may be closed
    // to writing and be locked all the same.
    let opened = File::options().read(true).append(true).create(true).open(path);
    opened.or_else(|error| File::open(path).or(Err(error))).with_context(|| format!("cannot open {}", path.display()))
}

/// The right to compute one key.
pub struct Claim {
    path: PathBuf,
    lock: FileLock,
}

impl Claim {
    /// Removes the lock file too. That is safe only once the record is in place: a process that locks the removed file
    /// and one that makes a new one would both hold a claim, but both find the record and compute nothing.
    pub fn fulfil(self) {
        // First, since NFS renames an open file instead of removing it.
        drop(self.lock);
        fs::remove_file(&self.path).ok();
    }
}

impl Cache {
    /// An NFS client believes for up to a minute that a file it did not find is still absent, unless it learns that the
    /// folder has changed. Opening a folder makes it ask the server.
    pub fn refresh(&self, key: &Digest) {
        let record = self.record_path(key);
        let folders: Vec<&Path> = record.ancestors().skip(1).take(3).collect();
        folders.into_iter().rev().for_each(|folder| _ = fs::read_dir(folder));
    }

    /// [`Self::refresh`] the key and look it up again after claiming it: another process may just have finished it.
    pub fn try_claim(&self, key: &Digest) -> Result<Option<Claim>> {
        let path = self.root().join("claims").join(key.to_string());
        Ok(FileLock::try_exclusive(&path)?.map(|lock| Claim { path, lock }))
    }

    /// Keeps clean-up away. Any number of processes can hold this.
    pub fn share(&self) -> Result<FileLock> {
        FileLock::wait(&self.root().join("use.lock"), File::lock_shared)
    }

    /// Keeps runs away, calling `on_wait` first if one is in progress.
    pub fn own(&self, on_wait: impl FnOnce()) -> Result<FileLock> {
        let path = self.root().join("use.lock");
        FileLock::try_exclusive(&path)?.map_or_else(
            || {
                on_wait();
                FileLock::wait(&path, File::lock)
            },
            Ok,
        )
    }

    /// Lets runs take turns at reading and rewriting a file that they share.
    pub fn take_turn(&self) -> Result<FileLock> {
        FileLock::wait(&self.root().join("turn.lock"), File::lock)
    }
}
