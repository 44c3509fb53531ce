//! Storing and finding records, tables and documents.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use foldwise_table::{Artifact, Digest, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::sealed::{seal, unseal};
use crate::{Record, Remote, StoredTable, parquet_file};

/// How stale a record's time of last use may be. Writing it at every hit would double the cost of a rerun.
const LAST_USE_PRECISION: Duration = Duration::from_secs(3600);

/// A larger file is written and read in pieces, since finding memory for it costs more than passing over it twice.
const MOST_HELD: u64 = 48 << 20;

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    remote: Option<Arc<Remote>>,
}

pub enum Lookup<Facts> {
    Hit(Record<Facts>),
    Absent,
    /// The record or one of its tables is torn, altered or gone.
    Damaged,
    /// The record is borrowed, and a table that is needed cannot be had.
    Unfetchable(Record<Facts>),
}

/// A table failed its check when it was read, or is a remote's and cannot be had. Its task is a miss from now on.
#[derive(Debug)]
pub struct Damaged(pub(crate) String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; the next run computes it again", self.0)
    }
}

impl std::error::Error for Damaged {}

impl Cache {
    /// Touches nothing: a cache that does not exist is empty.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), remote: None }
    }

    /// Tables of borrowed records are fetched from it, and [`Self::lookup`] answers with what it offers.
    pub fn with_remote(self, remote: Remote) -> Self {
        Self { remote: Some(Arc::new(remote)), ..self }
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.remote.as_deref()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether [`Self::create`] has been called here.
    pub fn exists(&self) -> bool {
        self.root.join("incoming").is_dir()
    }

    /// Makes the folders. A new cache can be entered by its owner only; a team makes its folder beforehand.
    pub fn create(&self) -> Result<()> {
        let create = || {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&self.root)?;
            // Before anything else, and again if a crash left it empty: git must never see a table.
            let ignore = self.root.join(".gitignore");
            if !fs::metadata(&ignore).is_ok_and(|file| file.len() > 0) {
                fs::write(ignore, "*\n")?;
            }
            ["claims", "incoming"].iter().try_for_each(|folder| fs::create_dir_all(self.root.join(folder)))
        };
        create().with_context(|| format!("cannot create the cache {}", self.root.display()))
    }

    /// Finds a record whose tables are all there or, if it is borrowed, are not known to be needed.
    ///
    /// Hashing every table would make a rerun as slow as reading every model. So a table is hashed here only if it was
    /// modified after its record, and always when it is read.
    pub fn lookup<Facts: DeserializeOwned>(&self, key: &Digest) -> Lookup<Facts> {
        self.borrow(key).map_or_else(|| self.lookup_here(key), Lookup::Hit)
    }

    pub(crate) fn lookup_here<Facts: DeserializeOwned>(&self, key: &Digest) -> Lookup<Facts> {
        let mut file = match File::open(self.record_path(key)) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => return Lookup::Absent,
            Err(_) => return Lookup::Damaged,
        };
        let mut check = || {
            let metadata = file.metadata().ok()?;
            let mut bytes = vec![0; metadata.len() as usize];
            file.read_exact(&mut bytes).ok()?;
            let mut record = unseal::<Record<Facts>>(&bytes).filter(|record| record.key == *key)?;
            let last_use = metadata.modified().ok()?;
            let mut touch = last_use.elapsed().is_ok_and(|age| age > LAST_USE_PRECISION);
            if record.is_borrowed {
                record = record.borrowed(true);
                if !record.tables.iter().all(|table| self.can_wait_for(table)) {
                    return Some(Lookup::Unfetchable(record));
                }
            }
            for table in record.tables.iter().filter(|table| !record.is_borrowed || self.has_table(table)) {
                let object = fs::metadata(self.object_path(&table.object)).ok().filter(|it| it.len() == table.bytes)?;
                if object.modified().ok()? > last_use {
                    self.sound_file(&table.object)?;
                    touch = true;
                }
            }
            if touch {
                file.set_modified(SystemTime::now()).ok();
            }
            Some(Lookup::Hit(record))
        };
        check().unwrap_or(Lookup::Damaged)
    }

    pub fn put<Facts: Serialize>(&self, key: Digest, artifact: &Artifact, facts: Facts) -> Result<Record<Facts>> {
        self.put_written(key, self.put_tables(artifact)?, artifact.notes.clone(), facts)
    }

    /// The first half of [`Self::put`].
    pub fn put_tables(&self, artifact: &Artifact) -> Result<Vec<StoredTable>> {
        let put = |(name, table): &(String, Table)| {
            let (object, bytes) = self.put_table(table).with_context(|| format!("cannot store the table `{name}`"))?;
            let (name, digest, holds_rows) = (name.clone(), table.digest(), table.holds_rows());
            Ok(StoredTable { name, digest, object, bytes, holds_rows, is_left_out: false, is_borrowed: false })
        };
        artifact.tables.iter().map(put).collect()
    }

    fn put_table(&self, table: &Table) -> Result<(Digest, u64)> {
        if (table.rows() * table.columns().len() * size_of::<f64>()) as u64 <= MOST_HELD {
            let bytes = parquet_file::encode(table)?;
            let object = Digest::of_bytes(&bytes);
            return self.write_if_changed(&self.object_path(&object), &bytes).map(|()| (object, bytes.len() as u64));
        }
        let write = || {
            let file = self.incoming()?;
            parquet_file::write(table, BufWriter::with_capacity(1 << 18, file.as_file()))?.flush()?;
            let (object, bytes) = (digest_of(file.reopen()?)?, file.as_file().metadata()?.len());
            if self.sound_file(&object).is_none() {
                publish(file, &self.object_path(&object))?;
            }
            anyhow::Ok((object, bytes))
        };
        write().with_context(|| self.unwritable())
    }

    /// The second half of [`Self::put`].
    pub fn put_written<Facts: Serialize>(
        &self,
        key: Digest,
        tables: Vec<StoredTable>,
        notes: Vec<String>,
        facts: Facts,
    ) -> Result<Record<Facts>> {
        let record = Record { key, tables, notes, facts, is_borrowed: false, stands_for: None };
        self.remote().inspect(|remote| remote.withdraw(&key));
        self.put_record(&record).map(|()| record)
    }

    /// Unless it is borrowed, its tables must be here already.
    pub fn put_record<Facts: Serialize>(&self, record: &Record<Facts>) -> Result<()> {
        self.write(&self.record_path(&record.key), &seal(record)?)
    }

    /// The names of the columns of a table that is here, without reading its values.
    pub fn column_names(&self, stored: &StoredTable) -> Result<Vec<String>> {
        Ok(parquet_file::outline(&File::open(self.object_path(&stored.object))?)?.0)
    }

    /// Fails with [`Damaged`] if the file is not what was stored.
    pub fn read_table(&self, stored: &StoredTable) -> Result<Table> {
        let path = self.object_path(&stored.object);
        let decoded = match stored.bytes > MOST_HELD {
            true => self.sound_file(&stored.object).map(parquet_file::read),
            false => self.sound_object(&stored.object).map(parquet_file::decode),
        };
        let decoded = match decoded {
            Some(decoded) => decoded,
            None if !self.has_table(stored) => parquet_file::decode(self.demand(stored)?),
            None => {
                fs::remove_file(&path).ok();
                return Err(Damaged(format!("{} was damaged", path.display())).into());
            }
        };
        let table = decoded.with_context(|| format!("cannot read {}", path.display()))?;
        // The file may be here as another record's.
        if stored.is_borrowed && table.digest() != stored.digest {
            self.remote().inspect(|remote| remote.refuse("a record that names another's table"));
            return Err(self.wish_for(stored));
        }
        Ok(if stored.holds_rows { table.holding_rows() } else { table })
    }

    pub fn read<Facts>(&self, record: &Record<Facts>) -> Result<Artifact> {
        self.fetch(record.tables.iter().filter(|_| record.is_borrowed))?;
        let tables = record.tables.iter().map(|stored| Ok((stored.name.clone(), self.read_table(stored)?)));
        Ok(Artifact { tables: tables.collect::<Result<_>>()?, notes: record.notes.clone() })
    }

    /// Nothing if the document is absent or damaged.
    pub fn document<T: DeserializeOwned>(&self, id: &Digest) -> Option<T> {
        unseal(&fs::read(self.document_path(id)).ok()?)
    }

    /// Stores one document under each of `ids`.
    pub fn put_document(&self, ids: &[Digest], document: &impl Serialize) -> Result<()> {
        let bytes = seal(document)?;
        ids.iter().try_for_each(|id| self.write_if_changed(&self.document_path(id), &bytes))
    }

    pub fn object_path(&self, object: &Digest) -> PathBuf {
        self.sharded("objects", object).with_extension("parquet")
    }

    /// For the files of a cluster's jobs. Clean-up empties it.
    pub fn jobs_folder(&self) -> PathBuf {
        self.root.join("jobs")
    }

    pub(crate) fn record_path(&self, key: &Digest) -> PathBuf {
        self.sharded("records", key)
    }

    pub(crate) fn document_path(&self, id: &Digest) -> PathBuf {
        self.sharded("runs", id)
    }

    pub(crate) fn sound_object(&self, object: &Digest) -> Option<Vec<u8>> {
        fs::read(self.object_path(object)).ok().filter(|bytes| Digest::of_bytes(bytes) == *object)
    }

    /// Open, so that what is read is what was hashed even if the file is replaced.
    pub(crate) fn sound_file(&self, object: &Digest) -> Option<File> {
        File::open(self.object_path(object)).ok().filter(|file| digest_of(file).is_ok_and(|digest| digest == *object))
    }

    fn sharded(&self, folder: &str, name: &Digest) -> PathBuf {
        let name = name.to_string();
        self.root.join(folder).join(&name[..2]).join(name)
    }

    /// Leaves an equal file alone, so that it does not look modified to the records that share it.
    fn write_if_changed(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if fs::read(path).is_ok_and(|present| present == bytes) { Ok(()) } else { self.write(path, bytes) }
    }

    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut file = self.incoming()?;
            file.as_file_mut().write_all(bytes)?;
            publish(file, path)
        };
        write().with_context(|| self.unwritable())
    }

    /// Unlike a default temporary file, this one follows the umask, so that a team can share a cache.
    fn incoming(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().make_in(self.root.join("incoming"), |path| File::create_new(path))
    }

    fn unwritable(&self) -> String {
        format!("cannot write to the cache {}", self.root.display())
    }
}

fn publish(file: NamedTempFile, path: &Path) -> io::Result<()> {
    // Closed first, which is when NFS sends the bytes: no other machine may see the name without them.
    file.into_temp_path().persist(path).or_else(|failed| {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        failed.path.persist(path).map_err(|failed| failed.error)
    })
}

/// [`Digest::of_bytes`] of all that can be read, a piece at a time.
pub fn digest_of(source: impl Read) -> io::Result<Digest> {
    blake3::Hasher::new().update_reader(source)?.finalize().to_hex().parse().map_err(io::Error::other)
}
