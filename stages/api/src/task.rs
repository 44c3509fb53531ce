//! What a task may know of the run that it is part of.

use std::fmt;

use foldwise_table::Hasher;
use rand::SeedableRng;

/// The generator that stages use. Its stream is the same on every platform.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Device {
    #[default]
    Cpu,
    /// A GPU, numbered among those that are visible.
    Cuda(usize),
    /// The GPU code on libtorch's CPU device, leased as a GPU is. It checks that path on machines without a GPU.
    TorchCpu,
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::TorchCpu => formatter.write_str("torch-cpu"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    /// Derived from the repeat's seed, the fold and the kind, and from nothing else.
    pub seed: u64,
    /// The CPU, unless the stage asked for an accelerator and holds one's lease.
    pub device: Device,
}

impl Task {
    /// A task on the CPU.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, device: Device::Cpu }
    }

    /// A random stream of its own for each `purpose`, so that drawing more for one does not move another.
    pub fn random(&self, purpose: &str) -> Random {
        Random::from_seed(*Hasher::new("stream").number(self.seed).text(purpose).finish().as_bytes())
    }
}

/// SplitMix64's finaliser. Unlike a hash table's hasher, it is the same on every platform.
#[inline(always)]
pub fn mix(hash: u64, key: u64) -> u64 {
    let mut mixed = (hash ^ key).wrapping_add(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}
