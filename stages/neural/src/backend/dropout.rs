//! Dropout masks that are the same on every backend, and cost one multiplication a value.
//!
//! A value is kept when the 32-bit product of three odd keys, read as a signed number, reaches a threshold. The row's
//! key is drawn afresh for every step. The other two are hashes of where the value is, so neither padding nor the
//! number of rows that are taken at a time can move them.

#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub(super) rate: f32,
    pub(super) site: u32,
}

impl Dropout {
    pub const NONE: Self = Self { rate: 0.0, site: 0 };

    pub(super) fn threshold(self) -> i32 {
        ((f64::from(self.rate) - 0.5) * 2f64.powi(32)) as i32
    }

    /// What kept values are multiplied by.
    pub(super) fn scale(self) -> f32 {
        (1.0 - self.rate).recip()
    }

    /// The key of a token, or in attention of one head's query.
    pub(super) fn token_key(self, head: usize, token: usize) -> u32 {
        odd_hash(u64::from(self.site) << 48 | (head as u64) << 32 | token as u64)
    }

    /// The key of a place within a token, or in attention of a key.
    pub(super) fn place_key(place: usize) -> u32 {
        odd_hash(place as u64)
    }
}

/// SplitMix64's output for this counter.
fn odd_hash(counter: u64) -> u32 {
    (foldwise_api::mix(0, counter.wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 32) as u32 | 1
}
