//! The temporary folder that files are exchanged in. It holds patients' rows, so only its owner can enter it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "foldwise-command-";
const IN_USE: &str = ".in-use";
/// A younger folder may be about to be locked.
const LEAST_AGE: Duration = Duration::from_secs(60);

pub struct Workspace {
    _in_use: File,
    folder: TempDir,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(remove_abandoned);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir().context("cannot make a folder for the program: see TMPDIR")?;
        let in_use = File::create(folder.path().join(IN_USE))?;
        // Where nothing can be locked, nothing is swept either.
        in_use.try_lock().ok();
        Ok(Self { _in_use: in_use, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}

/// What killed runs left behind.
fn remove_abandoned() {
    let is_abandoned = |folder: &Path| {
        let marker = folder.join(IN_USE);
        let age = fs::symlink_metadata(&marker).ok().filter(|it| it.is_file())?.modified().ok()?.elapsed().ok()?;
        (age > LEAST_AGE).then(|| File::options().write(true).open(marker).ok()?.try_lock().ok())?
    };
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_abandoned(&entry.path()).is_some() {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
