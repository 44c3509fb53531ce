//! Slurm's commands. None needs accounting, and the only exit status that counts is whether a request was taken.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Settings;
use super::folder::Folder;

/// The states that a job does not leave.
const ENDINGS: [(&str, &str); 10] = [
    ("BOOT_FAIL", "could not start its node"),
    ("CANCELLED", "was cancelled"),
    ("COMPLETED", "ended early"),
    ("DEADLINE", "missed its deadline"),
    ("FAILED", "failed"),
    ("NODE_FAIL", "lost its node"),
    ("OUT_OF_MEMORY", "ran out of memory (see --memory)"),
    ("PREEMPTED", "was preempted"),
    ("SPECIAL_EXIT", "failed"),
    ("TIMEOUT", "ran out of time (see --time)"),
];

/// Jobs with the same needs, whose orders are written.
pub struct Array {
    pub number: usize,
    pub size: usize,
    pub is_for_gpu: bool,
    pub cpus: usize,
    pub memory: Option<u64>,
}

/// The most jobs in an array. Zero if the cluster has no arrays.
pub fn array_limit() -> Result<usize> {
    parse_array_limit(&output(command("scontrol").args(["show", "config"]))?)
        .context("`scontrol show config` has no MaxArraySize")
}

fn parse_array_limit(config: &str) -> Option<usize> {
    let value = |name| config.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_prefix('=')).map(str::trim);
    let mut scheduler = value("SchedulerParameters").unwrap_or_default().split(',');
    let tasks = scheduler.find_map(|setting| setting.strip_prefix("max_array_tasks=")?.parse().ok());
    Some(value("MaxArraySize")?.parse::<usize>().ok()?.min(tasks.unwrap_or(usize::MAX)))
}

/// Gives each job's id. Without `has_arrays`, the array must be of one job.
pub fn submit(array: &Array, settings: &Settings, folder: &Folder, has_arrays: bool) -> Result<Vec<String>> {
    let wishes = [
        ("cpus-per-task", Some(array.cpus.to_string())),
        ("partition", settings.gpu_partition.clone().filter(|_| array.is_for_gpu).or(settings.partition.clone())),
        ("account", settings.account.clone()),
        ("time", settings.time.clone()),
        ("mem", array.memory.map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
        ("gres", array.is_for_gpu.then(|| settings.gres.clone())),
    ];
    let needs = [
        ("job-name", Some(folder.name().to_owned())),
        ("output", Some(folder.log_pattern(array.number, has_arrays))),
        ("array", has_arrays.then(|| format!("0-{}", array.size - 1))),
    ];
    let written = |(name, value): &(&str, Option<String>)| Some(format!("--{name}={}", value.as_ref()?));
    let mut sbatch = command("sbatch");
    // The last of two options counts. Lost tasks are sent out again from here, without those that finished.
    sbatch.args(["--parsable", "--no-requeue", "--ntasks=1"]).args(wishes.iter().filter_map(written));
    sbatch.args(&settings.extra).args(needs.iter().filter_map(written));
    let answer = output(sbatch.arg(folder.script()).arg(&folder.path).arg(array.number.to_string()))?;
    // A site's wrapper may print more, and a federation adds `;cluster`.
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse::<u64>().ok());
    let id = id.with_context(|| format!("sbatch gave no job id: {}", answer.trim()))?;
    Ok((0..array.size).map(|index| if has_arrays { format!("{id}_{index}") } else { id.to_string() }).collect())
}

/// Each job's state and the reason for it.
pub struct Queue(HashMap<String, (String, String)>);

impl Queue {
    /// One request for all the jobs of this name.
    pub fn of(name: &str) -> Result<Self> {
        let options = ["--me", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r", "--name", name];
        Ok(Self::parse(&output(command("squeue").args(options))?))
    }

    fn parse(text: &str) -> Self {
        let job = |line: &str| {
            let mut fields = line.trim().splitn(3, '|').map(str::to_owned);
            Some((fields.next()?, (fields.next()?, fields.next()?)))
        };
        Self(text.lines().filter_map(job).collect())
    }

    /// How the job ended, or nothing if it is alive. Slurm forgets a job at once if it is cancelled before it starts,
    /// and any other within minutes.
    pub fn ending(&self, id: &str) -> Option<&'static str> {
        let Some((state, _)) = self.0.get(id) else { return Some("was cancelled, or has left the queue") };
        ENDINGS.iter().find(|(ending, _)| ending == state).map(|(_, words)| *words)
    }

    /// Why the job has yet to start.
    pub fn delay(&self, id: &str) -> Option<&str> {
        self.0.get(id).filter(|(state, _)| state == "PENDING").map(|(_, reason)| reason.as_str())
    }
}

/// By name, which also reaches a job whose id `sbatch` never gave.
pub fn cancel(name: &str) -> Result<()> {
    let cancelled = output(command("scancel").args(["--quiet", "--name", name]));
    cancelled.map(drop).with_context(|| format!("jobs may be left, which `scancel --name {name}` ends"))
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // A user's defaults for these would hide jobs, or wait for an answer or a job's end.
    let is_in_the_way = |name: &str| ["SQUEUE_", "SCANCEL_", "SBATCH_WAIT"].iter().any(|it| name.starts_with(it));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_in_the_way)) {
        command.env_remove(name);
    }
    // Out of Ctrl-C's reach, so that a submission is whole before it is cancelled.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null());
    command
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start `{program}`, which --executor slurm needs"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` refused: {}", Vec::from_iter(complaint.lines()).join("; "));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_the_two_array_limits_counts() {
        let config = "MaxArraySize            = 1001\nMaxJobCount             = 10000\n";
        assert_eq!(parse_array_limit(config), Some(1001));
        assert_eq!(parse_array_limit(&format!("{config}SchedulerParameters = defer,max_array_tasks=50\n")), Some(50));
        assert_eq!(parse_array_limit("MaxArraySize = 0\nSchedulerParameters = (null)\n"), Some(0));
    }

    #[test]
    fn a_job_is_alive_in_any_state_but_an_ending() {
        let queue = Queue::parse("7_0|OUT_OF_MEMORY|x\n7_1|COMPLETING|None\n7_2|PENDING|Priority\n7_3|NEW_STATE|\n");
        assert!(queue.ending("7_0").unwrap().contains("--memory"));
        assert_eq!(["7_1", "7_2", "7_3"].map(|id| queue.ending(id)), [None; 3]);
        assert!(queue.ending("7_4").is_some());
        assert_eq!([queue.delay("7_1"), queue.delay("7_2")], [None, Some("Priority")]);
    }
}
