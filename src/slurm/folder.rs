//! The files that one pass shares with its jobs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldwise_cache::Cache;

/// Paths reach it as arguments, so none is ever parsed by a shell.
const SCRIPT: &str = "#!/bin/sh\nexec \"$1/foldwise\" job \"$1/$2-${SLURM_ARRAY_TASK_ID:-0}.order\"\n";
/// The running program, even if its file has been replaced.
const THIS_PROGRAM: &str = "/proc/self/exe";

/// Removed when dropped, but for logs that the user was pointed to.
#[derive(Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub keeps_logs: bool,
}

impl Folder {
    pub fn create(cache: &Cache) -> Result<Self> {
        let parent = std::path::absolute(cache.jobs_folder())?;
        ensure!(
            !parent.to_string_lossy().contains('\\'),
            "Slurm cannot write logs under {}, which has a backslash: name another cache in FOLDWISE_CACHE",
            parent.display()
        );
        let create = || {
            fs::create_dir_all(&parent)?;
            let path = tempfile::Builder::new().prefix("foldwise-").rand_bytes(12).tempdir_in(&parent)?.keep();
            let folder = Self { path, keeps_logs: false };
            fs::copy(THIS_PROGRAM, folder.path.join("foldwise"))?;
            fs::write(folder.script(), SCRIPT)?;
            std::io::Result::Ok(folder)
        };
        create().with_context(|| format!("cannot put a copy of foldwise for the jobs in {}", parent.display()))
    }

    /// Also the name of its jobs, and of no others.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).expect("the name was made of letters and digits")
    }

    pub fn script(&self) -> PathBuf {
        self.path.join("job.sh")
    }

    pub fn order(&self, array: usize, index: usize) -> PathBuf {
        self.path.join(format!("{array}-{index}.order"))
    }

    /// [`log_of`] each of an array's orders, as `sbatch --output` takes it.
    pub fn log_pattern(&self, array: usize, is_array: bool) -> String {
        let index = if is_array { "%a" } else { "0" };
        format!("{}/{array}-{index}.log", self.path.to_string_lossy().replace('%', "%%"))
    }
}

pub fn report_of(order: &Path) -> PathBuf {
    order.with_extension("report")
}

pub fn log_of(order: &Path) -> PathBuf {
    order.with_extension("log")
}

impl Drop for Folder {
    fn drop(&mut self) {
        let is_kept = |file: &PathBuf| self.keeps_logs && file.extension().is_some_and(|it| it == "log");
        let files = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| !is_kept(file)).for_each(|file| _ = fs::remove_file(file));
        fs::remove_dir(&self.path).ok();
    }
}
