//! The engine as users meet it: the real binary in a temporary folder, and the library with fake stages.
//!
//! `FOLDWISE_STRESS=1` runs the survival tests at their full counts. `FOLDWISE_BLESS=1` rewrites expected files.

mod cleanup;
mod combinations;
mod command;
mod commands;
mod errors;
mod export;
mod external;
mod formats;
mod git;
mod golden;
mod init;
mod inner_leaks;
mod leaks;
mod model_file;
mod repository;
mod reruns;
mod scheduling;
mod search;
mod sharing;
#[cfg(target_os = "linux")]
mod slurm;
mod small_classes;
mod support;
#[cfg(unix)]
mod survival;
#[cfg(feature = "cuda")]
mod torch;
