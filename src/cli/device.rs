//! `--device`: which accelerators a run may use.

use std::path::PathBuf;
use std::str::FromStr;

use foldwise_api::{Device, Parameters};
use foldwise_command::Command;
use foldwise_neural::{HAS_TORCH, cuda_devices};

use crate::{Accelerator, Node, Pipeline, Usage};

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Auto,
    Cpu,
    /// One GPU, or all that are visible.
    Cuda(Option<usize>),
    TorchCpu,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbered = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "torch-cpu" => Ok(Self::TorchCpu),
            _ if text == "cuda" || numbered.is_some() => Ok(Self::Cuda(numbered)),
            _ => Err("write auto, cpu, cuda, cuda:N or torch-cpu"),
        }
    }
}

impl Choice {
    /// Those that this build's networks can use.
    pub fn accelerators(self) -> Result<Vec<Accelerator>, Usage> {
        self.among(HAS_TORCH, if self == Self::Cpu { 0 } else { cuda_devices() })
    }

    /// A user's program brings its own way to a GPU, which this build's networks may lack.
    pub fn accelerators_for(self, pipeline: &Pipeline) -> Result<Vec<Accelerator>, Usage> {
        if !(self.suits_a_program(pipeline) && cuda_devices() == 0) {
            return self.accelerators();
        }
        self.for_programs(visible_gpus(installed_gpus(), std::env::var(VISIBLE).ok().as_deref()))
    }

    fn suits_a_program(self, pipeline: &Pipeline) -> bool {
        let mut programs = pipeline.nodes.iter().filter(|node| node.kind.name == Command::KIND);
        matches!(self, Self::Auto | Self::Cuda(_)) && programs.any(Node::uses_accelerator)
    }

    fn for_programs(self, gpus: usize) -> Result<Vec<Accelerator>, Usage> {
        Ok(self.among(true, gpus)?.into_iter().map(|it| Accelerator { only_for: Some(Command::KIND), ..it }).collect())
    }

    fn among(self, has_torch: bool, gpus: usize) -> Result<Vec<Accelerator>, Usage> {
        let devices = self.devices(has_torch, gpus).map_err(Usage)?;
        let visible = std::env::var(VISIBLE).ok();
        // Not TMPDIR, which differs between the users and jobs that share a card.
        let shared = if cfg!(unix) { PathBuf::from("/tmp") } else { std::env::temp_dir() };
        let leases = std::env::var_os("FOLDWISE_LEASES").map_or(shared, PathBuf::from);
        Ok(devices.into_iter().map(|device| Accelerator::new(device, visible.as_deref(), &leases)).collect())
    }

    /// What a Slurm job with a GPU will have, if any is to ask for one. This machine need not have a GPU.
    pub fn to_ask_of_slurm(self, pipeline: &Pipeline) -> Result<Vec<Accelerator>, Usage> {
        match self {
            Self::Cuda(Some(_)) => {
                Err(Usage("Slurm chooses each job's GPU: write --device cuda, and a kind of GPU in --gres".into()))
            }
            _ if !HAS_TORCH && self.suits_a_program(pipeline) => self.for_programs(1),
            _ => self.among(HAS_TORCH, usize::from(HAS_TORCH)),
        }
    }

    /// In that job. Only libtorch can tell whether the card that Slurm gave will do for networks.
    pub fn given_by_slurm(self, pipeline: &Pipeline) -> Result<Vec<Accelerator>, Usage> {
        if HAS_TORCH { self.accelerators_for(pipeline) } else { self.to_ask_of_slurm(pipeline) }
    }

    fn devices(self, has_torch: bool, gpus: usize) -> Result<Vec<Device>, String> {
        match self {
            Self::Cpu => Ok(Vec::new()),
            Self::Cuda(_) | Self::TorchCpu if !has_torch => {
                Err("this foldwise was built without the `cuda` feature: build one with scripts/build-cuda, or use \
                     --device cpu"
                    .into())
            }
            Self::TorchCpu => Ok(vec![Device::TorchCpu]),
            Self::Cuda(_) if gpus == 0 => {
                Err("no GPU is visible: check `nvidia-smi`, CUDA_VISIBLE_DEVICES and that the \
                 PyTorch this was built against has CUDA, or use --device cpu"
                    .into())
            }
            Self::Cuda(Some(index)) if index >= gpus => {
                Err(format!("there is no cuda:{index}: the visible GPUs are numbered 0 to {}", gpus - 1))
            }
            Self::Cuda(Some(index)) => Ok(vec![Device::Cuda(index)]),
            Self::Auto | Self::Cuda(None) => Ok((0..gpus).map(Device::Cuda).collect()),
        }
    }
}

fn installed_gpus() -> usize {
    let listed = std::process::Command::new("nvidia-smi").arg("-L").output().map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).lines().filter(|line| line.starts_with("GPU ")).count()
}

/// CUDA takes the entries of `CUDA_VISIBLE_DEVICES` up to the first that names no card.
fn visible_gpus(installed: usize, visible: Option<&str>) -> usize {
    let names_card = |entry: &&str| match entry.parse::<usize>() {
        Ok(index) => index < installed,
        Err(_) => installed > 0 && (entry.starts_with("GPU-") || entry.starts_with("MIG-")),
    };
    visible.map_or(installed, |visible| visible.split(',').map(str::trim).take_while(names_card).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn devices(choice: &str, has_torch: bool, gpus: usize) -> Result<Vec<Device>, String> {
        choice.parse::<Choice>()?.devices(has_torch, gpus)
    }

    #[test]
    fn auto_takes_every_gpu_and_needs_none() {
        assert_eq!(devices("auto", true, 2), Ok(vec![Device::Cuda(0), Device::Cuda(1)]));
        assert_eq!(devices("auto", true, 0), Ok(vec![]));
        assert_eq!(devices("auto", false, 0), Ok(vec![]));
        assert_eq!(devices("cpu", true, 2), Ok(vec![]));
    }

    #[test]
    fn asking_for_a_gpu_that_is_not_there_says_what_to_do() {
        assert_eq!(devices("cuda:1", true, 2), Ok(vec![Device::Cuda(1)]));
        assert!(devices("cuda:2", true, 2).unwrap_err().contains("0 to 1"));
        assert!(devices("cuda", true, 0).unwrap_err().contains("nvidia-smi"));
        assert!(devices("cuda", false, 0).unwrap_err().contains("scripts/build-cuda"));
        assert!(devices("gpu", true, 1).unwrap_err().contains("cuda:N"));
    }
}
