//! `foldwise cache`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use foldwise_cache::{Cache, FileLock, Limits};

use super::{Context, chosen_cache, counted, project, say, share};
use crate::project::cache_for;
use crate::{Usage, gc};

#[derive(Subcommand)]
pub enum Command {
    /// Send a pipeline's results to the shared cache
    Push {
        #[command(flatten)]
        what: share::Arguments,
        /// Also send the tables that hold patients' rows or values from them
        #[arg(long)]
        include_rows: bool,
        /// Also send what the remote has already, which mends damaged files
        #[arg(long)]
        force: bool,
    },
    /// Fetch all of a pipeline's results from the shared cache
    Pull(share::Arguments),
    /// Remove results that no lock file and no named run refers to
    Gc {
        #[command(flatten)]
        place: Place,
        /// Remove only the least recently used, until the cache is this small: 500MB, 2GiB
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
        /// Remove only what has not been used for this long: 12h, 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        max_age: Option<Duration>,
        /// Stop keeping the run of this name
        #[arg(long, value_name = "NAME")]
        forget: Vec<String>,
        /// Say what would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Check every file against its hash
    Verify {
        #[command(flatten)]
        place: Place,
        /// Remove what is damaged, so that the next run computes it again
        #[arg(long)]
        repair: bool,
    },
}

#[derive(Args)]
pub struct Place {
    /// A pipeline that uses the cache [default: the cache of the current folder]
    pipeline: Option<PathBuf>,
}

impl Place {
    fn if_there(&self, work: impl FnOnce(&Cache, &Path) -> Result<(String, bool)>) -> Result<(String, bool)> {
        let (cache, here) = self.open()?;
        if cache.exists() {
            work(&cache, &here)
        } else {
            Ok((format!("There is no cache at {}.\n", cache.root().display()), true))
        }
    }

    /// The cache, and the absolute path that it was looked for from.
    fn open(&self) -> Result<(Cache, PathBuf)> {
        match &self.pipeline {
            Some(pipeline) if !pipeline.is_file() => Err(Usage(format!("{} is not a file", pipeline.display())).into()),
            Some(pipeline) => project(pipeline).map(|project| (project.cache, project.folder)),
            None => Ok(std::env::current_dir().map(|here| (cache_for(&here, chosen_cache().as_deref()), here))?),
        }
    }
}

pub fn run(command: &Command, context: &mut Context) -> Result<bool> {
    let (text, passed) = match command {
        Command::Push { what, include_rows, force } => return share::push(what, *include_rows, *force, context),
        Command::Pull(what) => return share::pull(what, context),
        Command::Verify { place, repair } => place.if_there(|cache, _| verify(cache, *repair))?,
        Command::Gc { place, max_size, max_age, forget, dry_run } => place.if_there(|cache, here| {
            let _lock = if *dry_run { cache.share()? } else { own(cache)? };
            let limits = Limits { max_bytes: max_size.map(|size| size.as_u64()), max_age: *max_age };
            let collected = gc::collect(cache, here, limits, forget, *dry_run)?;
            if limits.max_bytes.is_some_and(|limit| collected.kept_bytes > limit) {
                say("note: what lock files and named runs refer to is larger than --max-size, and is kept");
            }
            let amount = |records, bytes| format!("{} ({})", counted(records, "result"), ByteSize(bytes));
            let (remove, keep) = if *dry_run { ("Would remove", "keep") } else { ("Removed", "kept") };
            let removed = amount(collected.removed_records, collected.removed_bytes);
            let kept = amount(collected.kept_records, collected.kept_bytes);
            Ok((format!("{remove} {removed} and {keep} {kept}.\n"), true))
        })?,
    };
    context.print(&text)?;
    Ok(passed)
}

fn own(cache: &Cache) -> Result<FileLock> {
    cache.own(|| say("waiting for the runs that use this cache to finish"))
}

fn verify(cache: &Cache, repair: bool) -> Result<(String, bool)> {
    let _lock = if repair { own(cache)? } else { cache.share()? };
    let verified = cache.verify()?;
    let mut text: String =
        verified.damaged.iter().map(|(path, fault)| format!("{}: {fault}\n", path.display())).collect();
    text += &format!("Checked {} and {}: ", counted(verified.records, "record"), counted(verified.objects, "table"));
    let damaged = counted(verified.damaged.len(), "damaged file");
    text += &match (verified.damaged.is_empty(), repair) {
        (true, _) => "all are sound.\n".into(),
        (false, true) => cache.repair().map(|()| format!("removed {damaged}.\n"))?,
        (false, false) => format!("{damaged}. A run replaces what it needs, and --repair removes them all.\n"),
    };
    Ok((text, repair || verified.damaged.is_empty()))
}
