//! BLAKE3 digests that are the same on every platform and compiler.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(target_endian = "big")]
compile_error!("digests hash numbers as little-endian bytes");

/// A BLAKE3 hash, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The plain BLAKE3 hash of `bytes`, as `b3sum` prints it.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The first 64 bits, for seeding a random stream.
    pub fn to_seed(self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|byte| self.0[byte]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        blake3::Hash::from_hex(text).map(|hash| Self(hash.into()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Hashes a sequence of fields. Each is prefixed with its length, so two sequences never run together.
#[derive(Clone)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    /// `purpose` keeps hashes of different things apart.
    pub fn new(purpose: &str) -> Self {
        let mut hasher = Self(blake3::Hasher::new());
        hasher.text(purpose);
        hasher
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.update(&number.to_le_bytes());
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.values(text.as_bytes())
    }

    pub fn digest(&mut self, digest: &Digest) -> &mut Self {
        self.0.update(&digest.0);
        self
    }

    /// Hashes the values' bits. For floats that may be NaN, use [`Self::floats`].
    pub fn values<T: bytemuck::NoUninit>(&mut self, values: &[T]) -> &mut Self {
        self.number(values.len() as u64);
        self.0.update(bytemuck::cast_slice(values));
        self
    }

    /// Every NaN hashes alike, since its sign and payload differ between processors and Parquet keeps neither.
    pub fn floats<T: Copy + Into<f64>>(&mut self, values: &[T]) -> &mut Self {
        self.number(values.len() as u64);
        let mut bits = Vec::with_capacity(values.len().min(4096));
        for chunk in values.chunks(4096) {
            bits.clear();
            bits.extend(
                chunk.iter().map(|&value| value.into()).map(|v| if v.is_nan() { u64::MAX } else { v.to_bits() }),
            );
            self.0.update(bytemuck::cast_slice(&bits));
        }
        self
    }

    pub fn finish(&self) -> Digest {
        Digest(self.0.finalize().into())
    }
}
