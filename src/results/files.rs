//! A `load` stage's files. They are hashed whole on every run, since times of modification are never trusted, and what
//! is parsed is what was hashed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldwise_api::{Digest, Hasher, Source, SourceFile};
use foldwise_cache::digest_of;

use super::Results;
use crate::spec::NodeId;

/// Past this, finding memory for the files costs more than hashing them, and most runs never parse them.
const MOST_HELD: u64 = 16 << 20;

impl Results<'_> {
    /// The key of a `load` task. Files that had to be read whole are held for it.
    pub(super) fn hash_files(&self, id: NodeId, source: &dyn Source, download: bool) -> Result<Digest> {
        let paths = source.locate(&self.node(id).folder, download)?;
        let sizes = paths.iter().map(|path| Some(fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len()));
        if sizes.sum::<Option<u64>>().is_some_and(|bytes| bytes > MOST_HELD) && self.node(id).checksums().is_empty() {
            let digest = |path: &PathBuf| File::open(path).and_then(digest_of).with_context(|| unread(path));
            let digests = paths.iter().map(digest).collect::<Result<Vec<_>>>()?;
            return Ok(self.key_over(id, &digests, |key, digest| key.digest(digest)));
        }
        let files = read(source, paths)?;
        let key = self.load_key(id, &files);
        self.files.lock().map(|mut held| held.insert(id, files)).ok();
        Ok(key)
    }

    fn load_key(&self, id: NodeId, files: &[SourceFile]) -> Digest {
        match files.iter().map(|file| file.bytes.len() as u64).sum::<u64>() > MOST_HELD {
            true => self.key_over(id, files, |key, file| key.digest(&Digest::of_bytes(&file.bytes))),
            false => self.key_over(id, files, |key, file| key.values(&file.bytes)),
        }
    }

    fn key_over<T>(
        &self,
        id: NodeId,
        files: &[T],
        add: impl for<'k> Fn(&'k mut Hasher, &T) -> &'k mut Hasher,
    ) -> Digest {
        let mut key = self.key_start(self.plan.tasks_of(id).start);
        files.iter().fold(key.number(files.len() as u64), add);
        self.plan.pipeline.group_columns(id).iter().for_each(|column| _ = key.text(column));
        key.finish()
    }

    pub(super) fn take_files(&self, id: NodeId) -> Option<Vec<SourceFile>> {
        self.files.lock().ok()?.remove(&id)
    }

    /// The files that gave this key.
    pub(super) fn reread_files(&self, id: NodeId, source: &dyn Source, key: Digest) -> Result<Vec<SourceFile>> {
        let (node, files) = (self.node(id), read_files(source, &self.node(id).folder, false)?);
        ensure!(self.load_key(id, &files) == key, "the file of `{}` changed during the run: run it again", node.name);
        Ok(files)
    }
}

pub fn read_files(source: &dyn Source, folder: &Path, download: bool) -> Result<Vec<SourceFile>> {
    read(source, source.locate(folder, download)?)
}

fn read(source: &dyn Source, paths: Vec<PathBuf>) -> Result<Vec<SourceFile>> {
    let read = |path: PathBuf| Ok(SourceFile { bytes: fs::read(&path).with_context(|| unread(&path))?, path });
    let files = paths.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    source.verify(&files)?;
    Ok(files)
}

fn unread(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
