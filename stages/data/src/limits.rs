//! How large a table, and what is made of it, may be. `docs/limits.md` lists these.

use anyhow::{Result, ensure};

pub const MAX_DOWNLOAD_BYTES: u64 = 16 << 30;
pub const MAX_UNPACKED_BYTES: u64 = 4 << 30;
pub const MAX_COLUMNS: usize = 100_000;
pub const MAX_CLASSES: usize = 1000;
/// Of a table, or of a fold's training rows after any stage: 16 GiB of them.
pub const MAX_VALUES: usize = 1 << 31;
pub const MAX_ROWS_TIMES_FOLDS: usize = 1 << 29;
/// Over all the rows of a class.
pub const MAX_NEIGHBOURS: usize = 1 << 27;

/// What a file may unpack to: 200 times its size, and between 256 MiB and 4 GiB.
#[derive(Clone, Copy)]
pub struct Unpacked {
    pub most: u64,
}

impl Unpacked {
    pub fn of(packed_bytes: u64) -> Self {
        Self { most: packed_bytes.saturating_mul(200).clamp(256 << 20, MAX_UNPACKED_BYTES) }
    }

    pub fn check(self, bytes: u64, advice: &str) -> Result<()> {
        let mib = self.most >> 20;
        ensure!(bytes <= self.most, "it unpacks to over {mib} MiB, the limit for a file of its size: {advice}");
        Ok(())
    }
}
