//! A folder or a bucket that caches share results through.
//!
//! | Path | Holds |
//! |---|---|
//! | `objects/` | tables, named as in a cache |
//! | `records/<shelf>/<label>-<hash>` | a [`Bundle`] of records, on a shelf and under a label that the caller chose |
//!
//! Nothing is ever replaced by other content, so machines that push at once, or that rounded differently, lose nothing.
//! Every path is made from a digest. After its first failure a remote is not asked again.

mod borrow;
mod bundle;
mod location;
mod push;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
pub use bundle::{Bundle, Listed};
use foldwise_table::Digest;
use futures_util::{StreamExt, TryStreamExt};
pub use location::Location;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
pub use push::{Pushed, Shipment};
use tokio::runtime::Runtime;

const REQUESTS_AT_ONCE: usize = 16;
const MOST_LISTED: usize = 1000;
const MOST_WARNINGS: usize = 3;
/// A request gets a second more for this many bytes.
const SLOWEST_RATE: u64 = 16 << 10;

pub struct Remote {
    pub location: Location,
    /// How long an answer may take to begin.
    pub patience: Duration,
    /// Whether the work goes on without it, so that its failure is a warning.
    pub is_optional: bool,
    warn: fn(&str),
    /// Started by the first request, so that a run which needs nothing pays nothing.
    runtime: OnceLock<std::io::Result<Runtime>>,
    store: OnceLock<Option<Arc<dyn ObjectStore>>>,
    failure: OnceLock<String>,
    damaged: AtomicUsize,
    offers: Mutex<HashMap<Digest, borrow::Offer>>,
    /// Tables that it was asked for in vain.
    lacking: Mutex<HashSet<(Digest, Digest)>>,
    borrowed_records: AtomicUsize,
    fetched_tables: AtomicUsize,
    fetched_bytes: AtomicU64,
}

/// A file is longer than it can rightly be.
struct TooLong;

impl Remote {
    /// Touches nothing.
    pub fn new(location: Location, warn: fn(&str)) -> Self {
        Self {
            location,
            patience: Duration::from_secs(5),
            is_optional: true,
            warn,
            runtime: OnceLock::new(),
            store: OnceLock::new(),
            failure: OnceLock::new(),
            damaged: AtomicUsize::new(0),
            offers: Mutex::default(),
            lacking: Mutex::default(),
            borrowed_records: AtomicUsize::new(0),
            fetched_tables: AtomicUsize::new(0),
            fetched_bytes: AtomicU64::new(0),
        }
    }

    /// An error if a request has failed.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }

    /// How many records have been taken, how many tables, and the tables' bytes.
    pub fn fetched(&self) -> (usize, usize, u64) {
        let [records, tables] = [&self.borrowed_records, &self.fetched_tables].map(|it| it.load(Ordering::Relaxed));
        (records, tables, self.fetched_bytes.load(Ordering::Relaxed))
    }

    /// How many of its files have been refused.
    pub fn damaged(&self) -> usize {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Warns that something on the remote is not what it should be.
    pub fn refuse(&self, what: &str) {
        if self.damaged.fetch_add(1, Ordering::Relaxed) < MOST_WARNINGS {
            (self.warn)(&format!("ignoring {what} on {}: `cache push --force` mends it", self.location));
        }
    }

    /// Nothing if this request fails, or an earlier one has.
    fn attempt<T>(&self, request: impl Future<Output = Result<T>>) -> Option<T> {
        self.check().ok()?;
        let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let answer = match self.runtime.get_or_init(start) {
            Ok(runtime) => runtime.block_on(request),
            Err(error) => Err(anyhow!("{error}")),
        };
        let fail = |error: &anyhow::Error| {
            let failure = format!("cannot use the remote {}: {}", self.location, location::cause(error));
            if self.failure.set(failure.clone()).is_ok() && self.is_optional {
                (self.warn)(&format!("{failure}; going on without it"));
            }
        };
        answer.inspect_err(fail).ok()
    }

    /// Gives up on an answer that takes too long for so many bytes.
    async fn within<T>(&self, bytes: u64, answer: impl Future<Output = T>) -> Result<T> {
        let limit = self.patience + Duration::from_secs(bytes / SLOWEST_RATE);
        tokio::time::timeout(limit, answer).await.map_err(|_| anyhow!("no answer in {} s", limit.as_secs_f32()))
    }

    fn store(&self) -> Option<&dyn ObjectStore> {
        let location = self.location.clone();
        // On a thread of its own, since a dead network mount never answers.
        let open = async { self.within(0, tokio::task::spawn_blocking(move || location.open())).await?? };
        self.store.get_or_init(|| self.attempt(open)).as_deref()
    }

    fn list(&self, folder: &Path) -> Vec<ObjectMeta> {
        let Some(store) = self.store() else { return Vec::new() };
        let list = async { Ok(self.within(0, store.list(Some(folder)).take(MOST_LISTED).try_collect()).await??) };
        self.attempt(list).unwrap_or_default()
    }

    /// Whether the file is there with this length.
    fn has(&self, path: &Path, bytes: u64) -> Option<bool> {
        let store = self.store()?;
        self.attempt(async {
            Ok(if_there(self.within(0, store.head(path)).await?)?.is_some_and(|it| it.size == bytes))
        })
    }

    /// Nothing if the file is not there, or cannot be had.
    fn get(&self, path: &Path, most_bytes: u64) -> Option<Result<Vec<u8>, TooLong>> {
        let store = self.store()?;
        let get = async {
            let Some(file) = if_there(self.within(0, store.get(path)).await?)? else { return Ok(None) };
            let length = file.meta.size;
            if length > most_bytes {
                return Ok(Some(Err(TooLong)));
            }
            let GetResultPayload::Stream(mut chunks) = file.payload else {
                return Ok(Some(Ok(self.within(length, file.bytes()).await??.into())));
            };
            let mut bytes = Vec::new();
            while let Some(chunk) = self.within(0, chunks.try_next()).await?? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() as u64 > most_bytes {
                    return Ok(Some(Err(TooLong)));
                }
            }
            Ok(Some(Ok(bytes)))
        };
        self.attempt(get)?
    }

    fn put(&self, path: &Path, bytes: Vec<u8>) -> Option<()> {
        let store = self.store()?;
        // Servers take longer to write than to answer, and a push has no local run to fall back on.
        let allowance = bytes.len() as u64 + 30 * SLOWEST_RATE;
        self.attempt(async { Ok(self.within(allowance, store.put(path, bytes.into())).await?.map(drop)?) })
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // Dropping it would wait for requests that were given up on.
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.location.fmt(formatter)
    }
}

fn if_there<T>(answer: object_store::Result<T>) -> Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn object_path(object: &Digest) -> Path {
    format!("objects/{object:.2}/{object}.parquet").into()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each item's answer, in order. The threads mostly wait, so they are not the run's.
fn at_once<T: Sync, A: Send>(items: &[T], ask: impl Fn(&T) -> A + Sync) -> Vec<A> {
    let (next, answers) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        for place in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&it| it < items.len())
        {
            let answer = ask(&items[place]);
            locked(&answers).push((place, answer));
        }
    };
    std::thread::scope(|threads| {
        (1..items.len().min(REQUESTS_AT_ONCE)).for_each(|_| _ = threads.spawn(work));
        work();
    });
    let mut answers = std::mem::take(&mut *locked(&answers));
    answers.sort_by_key(|(place, _)| *place);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
