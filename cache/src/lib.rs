//! The content-addressed Parquet store of foldwise. It knows tables and keys, and no machine learning.
//!
//! | Folder | Holds | Named by |
//! |---|---|---|
//! | `objects/` | one Parquet file per table | the hash of its bytes |
//! | `records/` | which objects a task produced | the task's key |
//! | `runs/` | the caller's documents about whole runs | the caller |
//! | `claims/` | lock files of tasks in flight | the task's key |
//! | `wanted/` | an empty file per table of a remote that was needed and could not be had | its hashes |
//! | `incoming/` | files that are still being written | at random |
//! | `jobs/` | a folder per run on a cluster, with its jobs' orders and logs | at random |
//!
//! Files are renamed into place, objects first and the record last. Every file is checked against a hash when it is
//! read, so one that a crash tore is a miss. That is why nothing is synced to disk.

mod locks;
mod maintenance;
pub mod parquet_file;
mod record;
mod remote;
mod sealed;
mod store;

pub use locks::{Claim, FileLock};
pub use maintenance::{Collected, Limits, Verified};
pub use record::{Record, StoredTable};
pub use remote::{Bundle, Listed, Location, Pushed, Remote, Shipment};
pub use store::{Cache, Damaged, Lookup, digest_of};
