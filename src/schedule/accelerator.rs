//! Devices that tasks take turns on, also across processes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use foldwise_api::Device;
use foldwise_cache::FileLock;

#[derive(Clone, Debug)]
pub struct Accelerator {
    pub device: Device,
    /// The file whose lock is the device's lease.
    pub lease: PathBuf,
    /// The only kind of model that can use it, if not all can.
    pub only_for: Option<&'static str>,
}

impl Accelerator {
    /// `visible` is the value of `CUDA_VISIBLE_DEVICES`. Two processes may number one card differently, so its lease is
    /// named by its entry there.
    pub fn new(device: Device, visible: Option<&str>, leases: &Path) -> Self {
        let name = match device {
            Device::Cuda(index) => {
                let listed = visible.and_then(|visible| visible.split(',').nth(index));
                format!("cuda-{}", listed.map_or(index.to_string(), |entry| entry.trim().replace('/', "-")))
            }
            other => other.to_string(),
        };
        Self { device, lease: leases.join(format!("foldwise-{name}.lease")), only_for: None }
    }

    pub(super) fn try_lease(&self) -> Result<Option<FileLock>> {
        FileLock::try_exclusive(&self.lease)
    }
}
