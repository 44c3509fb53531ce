//! One start of the program.
//!
//! Its output goes to a file, and it signals with a file, so no pipe can fill up or be kept open by its children.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use foldwise_api::Device;

use crate::workspace::Workspace;

const SHOWN_LINES: usize = 20;
const SHOWN_BYTES: u64 = 4096;
/// How long a program may take to end once it has no more rows to wait for.
const GRACE: Duration = Duration::from_secs(2);
/// There is a task per core already.
const THREAD_LIMITS: [&str; 3] = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"];

pub struct Process {
    child: Child,
    /// The command line, as messages name it.
    name: String,
    output: PathBuf,
    ready: PathBuf,
}

impl Process {
    pub fn start(words: &[String], folder: &Path, step: &str, workspace: &Workspace, device: Device) -> Result<Self> {
        let (program, arguments) = words.split_first().context("`run` is empty")?;
        // Whether a relative program is looked for before or after the change of folder depends on the platform.
        let is_path = Path::new(program).components().nth(1).is_some();
        let mut command = Command::new(if is_path { folder.join(program) } else { program.into() });
        let (output, ready) = (workspace.file("output.log"), workspace.file("ready"));
        fs::remove_file(&ready).ok();
        let log = File::create(&output)?;
        command.args(arguments).arg(step).arg(workspace.path()).current_dir(folder);
        command.stdin(if step == "fit" { Stdio::null() } else { Stdio::piped() }).stdout(log.try_clone()?).stderr(log);
        command.envs(THREAD_LIMITS.into_iter().filter(|name| std::env::var_os(name).is_none()).map(|name| (name, "1")));
        if !matches!(device, Device::Cuda(_)) {
            // Many libraries take a GPU if they see one, and another task may have its lease.
            command.env("CUDA_VISIBLE_DEVICES", "-1");
        }
        let child = command.spawn().with_context(|| format!("cannot start `{program}`"))?;
        Ok(Self { child, name: format!("`{} {step}`", words.join(" ")), output, ready })
    }

    pub fn finish(mut self) -> Result<()> {
        let status = self.child.wait()?;
        self.judge(status)
    }

    /// Waits until it has answered, and says whether it now waits for more rows.
    pub fn answer(&mut self) -> Result<bool> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                return self.judge(status).map(|()| false);
            } else if self.ready.exists() {
                return Ok(true);
            }
            pause(start);
        }
    }

    /// The next rows are in place.
    pub fn ask_again(mut self) -> Self {
        fs::remove_file(&self.ready).ok();
        // If it has ended, `answer` says how.
        self.child.stdin.as_mut().map(|input| input.write_all(b"\n"));
        self
    }

    fn judge(&self, status: ExitStatus) -> Result<()> {
        if status.success() { Ok(()) } else { Err(self.fault(format!("failed ({status})"))) }
    }

    /// What it did wrong, with the end of its output.
    pub fn fault(&self, what: String) -> Error {
        let end = end_of(&self.output).unwrap_or_default();
        let lines: Vec<&str> = end.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
        let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
        let shown: String = shown.map(|line| format!("\n  | {}", line.replace(char::is_control, " "))).collect();
        anyhow!("{} {what}{}{shown}", self.name, if shown.is_empty() { "" } else { ". Its output ends:" })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.stdin.take();
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            pause(start);
        }
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A small share of the time waited so far.
fn pause(start: Instant) {
    std::thread::sleep((start.elapsed() / 16).clamp(Duration::from_micros(200), Duration::from_millis(20)));
}

fn end_of(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    file.take(SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
