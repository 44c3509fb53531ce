//! `run --executor slurm`, and the command that its jobs run.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;

use super::progress::Progress;
use super::{Context, device, say};
use crate::Usage;
use crate::slurm::{Cluster, Order, Settings};

const MOST_JOBS: NonZeroUsize = NonZeroUsize::new(100).unwrap();
const BUNDLE: Duration = Duration::from_secs(60);
const RETRIES: u32 = 2;
/// With one of these, foldwise could not follow its jobs.
const RESERVED: [&str; 8] =
    ["--array", "--clusters", "--error", "--job-name", "--output", "--test-only", "--wait", "--wrap"];

#[derive(Args, Default, PartialEq)]
#[group(id = "slurm")]
#[command(next_help_heading = "With --executor slurm")]
pub struct Arguments {
    /// The jobs' partition
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The partition of the jobs that need a GPU [default: --partition]
    #[arg(long, value_name = "NAME")]
    gpu_partition: Option<String>,
    /// What a job that needs a GPU asks for [default: gpu:1]
    #[arg(long)]
    gres: Option<String>,
    /// The account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Each job's time limit, as sbatch takes it: 30, 2:00:00, 1-12
    #[arg(long)]
    time: Option<String>,
    /// Each job's cores, and those used here [default: 1]
    #[arg(long, value_name = "N")]
    pub cpus: Option<NonZeroUsize>,
    /// How much estimated work per core is worth a job [default: 1min]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    bundle: Option<Duration>,
    /// How often to submit a task again after its job was lost [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Another option for sbatch, as in --sbatch=--qos=long
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, value_parser = sbatch_option)]
    sbatch: Vec<String>,
}

fn sbatch_option(text: &str) -> Result<String, String> {
    match text.split('=').next().unwrap_or_default() {
        name if RESERVED.contains(&name) => Err(format!("with {name}, foldwise could not follow its jobs")),
        name if name.len() > 2 && name.starts_with("--") => Ok(text.into()),
        _ => Err("write one long option, with `=` before its value: --sbatch=--qos=long".into()),
    }
}

impl Arguments {
    /// A cluster whose jobs are cancelled when this process is told to stop.
    pub fn cluster(&self, most_jobs: Option<NonZeroUsize>) -> Result<Arc<Cluster>> {
        let cluster = Arc::new(Cluster::new(Settings {
            partition: self.partition.clone(),
            account: self.account.clone(),
            time: self.time.clone(),
            extra: self.sbatch.clone(),
            gres: self.gres.clone().unwrap_or("gpu:1".into()),
            gpu_partition: self.gpu_partition.clone(),
            most_jobs: most_jobs.unwrap_or(MOST_JOBS),
            bundle: self.bundle.unwrap_or(BUNDLE),
            retries: self.retries.unwrap_or(RETRIES),
        }));
        #[cfg(unix)]
        cancel_on_signal(cluster.clone())?;
        Ok(cluster)
    }

    pub fn refuse_if_given(&self) -> Result<(), Usage> {
        let complaint = || Usage("options for Slurm's jobs were given without --executor slurm".into());
        if *self == Self::default() { Ok(()) } else { Err(complaint()) }
    }
}

/// The process then dies of the signal, as a local run does. A second signal does not wait for Slurm.
#[cfg(unix)]
fn cancel_on_signal(cluster: Arc<Cluster>) -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let is_stopping = Arc::new(std::sync::atomic::AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_stopping.clone())?;
    }
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        is_stopping.store(true, std::sync::atomic::Ordering::SeqCst);
        cluster.cancel(|cancelled| {
            match cancelled {
                Some(Ok(())) => say("Slurm: cancelled this run's jobs; what they had finished is in the cache"),
                Some(Err(error)) => say(format_args!("error: {error:#}")),
                None => {}
            }
            signal_hook::low_level::emulate_default_handler(signal).ok();
        });
    });
    Ok(())
}

pub fn job(path: &Path, context: &Context) -> Result<bool> {
    let order = Order::read(path)?;
    let choice = order.device.as_deref().unwrap_or("cpu").parse::<device::Choice>().map_err(|help| anyhow!(help))?;
    order.run(path, context.kinds, &|pipeline| Ok(choice.given_by_slurm(pipeline)?), &mut Progress::default())
}
