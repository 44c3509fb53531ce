//! Fitting and predicting through the program.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Artifact, Device, FitData, Frame, Learner, Predictor, Probabilities, Table, Task};
use serde_json::json;

use crate::process::Process;
use crate::workspace::Workspace;
use crate::{Command, exchange, model_files};

const MODEL: &str = "model";
const ANSWER: &str = "probabilities.parquet";

#[derive(Clone)]
pub struct Program {
    settings: Command,
    /// Nothing is started until a pipeline has named its folder, so settings from anywhere else are inert.
    folder: Option<PathBuf>,
    /// The declared files' lengths and times when the pipeline was read, which is when they were hashed.
    stamps: Vec<Option<(u64, SystemTime)>>,
}

impl Program {
    pub fn new(settings: Command) -> Self {
        Self { settings, folder: None, stamps: Vec::new() }
    }

    fn stamps_now(&self) -> Vec<Option<(u64, SystemTime)>> {
        let stamp = |file: &str| {
            let file = fs::metadata(self.folder.as_ref()?.join(file)).ok()?;
            Some((file.len(), file.modified().ok()?))
        };
        self.files().into_iter().map(stamp).collect()
    }

    /// Otherwise the new code's result would be stored under the old code's key.
    fn check_files(&self) -> Result<()> {
        let stamps = self.stamps_now();
        let changed =
            self.files().into_iter().zip(stamps.iter().zip(&self.stamps)).find(|(_, (now, then))| now != then);
        changed.map_or(Ok(()), |(file, _)| anyhow::bail!("{file} was changed during the run: run again"))
    }

    fn start(&self, step: &str, workspace: &Workspace, device: Device) -> Result<Process> {
        let folder = self.folder.as_ref().context("a `command` stage runs only as part of its pipeline")?;
        self.check_files()?;
        Process::start(&self.settings.run, folder, step, workspace, device)
    }

    fn describe(&self, workspace: &Workspace, classes: &[String], frame: &Frame, task: &Task) -> Result<()> {
        let description = json!({
            "contract": 1,
            "classes": classes,
            "columns": exchange::describe(frame),
            "parameters": self.settings.parameters,
            // Libraries take a signed 32-bit seed.
            "seed": task.seed >> 33,
            "device": if matches!(task.device, Device::Cuda(_)) { task.device } else { Device::Cpu }.to_string(),
        });
        Ok(fs::write(workspace.file("task.json"), format!("{description:#}\n"))?)
    }
}

impl Learner for Program {
    fn fit(&self, data: &FitData, task: &Task) -> Result<Artifact> {
        let workspace = Workspace::new()?;
        self.describe(&workspace, &data.classes, &data.train.frame, task)?;
        for (name, rows) in
            [("train", &data.train)].into_iter().chain(data.validation.iter().map(|it| ("validation", it)))
        {
            exchange::write_rows(&workspace.file(&format!("{name}.parquet")), &rows.frame)?;
            exchange::write_labels(&workspace.file(&format!("{name}_labels.parquet")), &rows.labels)?;
        }
        fs::create_dir(workspace.file(MODEL))?;
        self.start("fit", &workspace, task.device)?.finish()?;
        self.check_files()?;
        // It is in the artifact so that it is in the keys of predictions. What is run always comes from the pipeline.
        let program = json!({"run": self.settings.run, "parameters": self.settings.parameters}).to_string();
        Ok(model_files::store(&workspace.file(MODEL), self.settings.holds_rows)?
            .with("classes", Table::new().with_text("class", &data.classes))
            .with("program", Table::new().with_text("json", [program])))
    }

    fn restore(&self, artifact: &Artifact, device: Device) -> Result<Arc<dyn Predictor>> {
        let classes = artifact.table("classes")?.text("class")?.iter().flatten().map(str::to_owned).collect();
        let workspace = Workspace::new()?;
        model_files::restore(artifact, &workspace.file(MODEL))?;
        Ok(Arc::new(Fitted { waiting: Mutex::default(), program: self.clone(), classes, device, workspace }))
    }

    fn needs_validation(&self) -> Option<&'static str> {
        self.settings.validation.then_some("validation")
    }

    fn uses_accelerator(&self) -> bool {
        self.settings.gpu
    }

    fn files(&self) -> Vec<&str> {
        self.settings.declared_files()
    }

    fn work_in(&mut self, folder: &Path) {
        self.folder = std::path::absolute(Path::new(".").join(folder)).ok();
        self.stamps = self.stamps_now();
    }
}

struct Fitted {
    /// The program, if it has answered and waits for more rows. It comes first, to end before its folder goes.
    waiting: Mutex<Option<Process>>,
    program: Program,
    classes: Vec<String>,
    device: Device,
    workspace: Workspace,
}

impl Predictor for Fitted {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let Self { program, classes, device, workspace, .. } = self;
        if frame.rows() == 0 {
            return Ok(Probabilities::new(classes.len(), Vec::new()));
        }
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        exchange::write_rows(&workspace.file("rows.parquet"), frame)?;
        fs::remove_file(workspace.file(ANSWER)).ok();
        let mut process = match waiting.take() {
            Some(process) => process.ask_again(),
            None => {
                program.describe(workspace, classes, frame, &Task { seed: 0, device: *device })?;
                program.start("predict", workspace, *device)?
            }
        };
        let is_waiting = process.answer()?;
        program.check_files()?;
        ensure!(workspace.file(ANSWER).is_file(), process.fault(format!("wrote no {ANSWER}")));
        let answer = exchange::read_probabilities(&workspace.file(ANSWER), classes, frame.rows());
        let answer = answer.map_err(|error| process.fault(format!("gave a wrong {ANSWER}: {error:#}")))?;
        *waiting = is_waiting.then_some(process);
        Ok(answer)
    }
}
