//! The scheduler, with fake models that meet each other instead of sleeping.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use foldwise::api::{
    Artifact, Device, FitData, Frame, Kind, Learner, Parameters, Predictor, Probabilities, Stage, Table, Task,
};
use foldwise::{Accelerator, KINDS, Observer, Options, Outcome, Pipeline, Plan, Project, Status, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::Study;

static SIGNALS: (Mutex<BTreeSet<String>>, Condvar) = (Mutex::new(BTreeSet::new()), Condvar::new());
/// Each call of `fit_together`: the stage's signal, and how many folds it had.
static BATCHES: Mutex<Vec<(String, usize)>> = Mutex::new(Vec::new());
/// The size of the pool that each signal was raised in.
static THREADS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

fn raise(signal: &str) {
    SIGNALS.0.lock().unwrap().insert(signal.into());
    SIGNALS.1.notify_all();
}

/// The limit only ends a test that has failed.
fn wait_for(signal: &str) -> Result<()> {
    let is_absent = |raised: &mut BTreeSet<String>| !signal.is_empty() && !raised.contains(signal);
    let (_raised, wait) =
        SIGNALS.1.wait_timeout_while(SIGNALS.0.lock().unwrap(), Duration::from_secs(60), is_absent).unwrap();
    ensure!(!wait.timed_out(), "`{signal}` never ran beside this task");
    Ok(())
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Fake {
    gpu: bool,
    panics: bool,
    raises: String,
    awaits: String,
    /// Only the estimate of its memory reads this.
    trees: u32,
}

impl Parameters for Fake {
    const KIND: &'static str = "fake";
    const VERSION: u32 = 1;

    fn into_stage(self) -> Stage {
        Stage::Model(Box::new(self))
    }
}

impl Learner for Fake {
    fn fit(&self, _: &FitData, _: &Task) -> Result<Artifact> {
        assert!(!self.panics, "as asked");
        THREADS.lock().unwrap().insert(self.raises.clone(), rayon::current_num_threads());
        raise(&self.raises);
        wait_for(&self.awaits)?;
        Ok(Artifact::new().with("model", Table::new().with_text("signal", [&self.raises])))
    }

    fn fit_together(&self, folds: &[(&FitData, Task)]) -> Vec<Result<Artifact>> {
        BATCHES.lock().unwrap().push((self.raises.clone(), folds.len()));
        folds.iter().map(|(data, task)| self.fit(data, task)).collect()
    }

    fn restore(&self, _: &Artifact, _: Device) -> Result<Arc<dyn Predictor>> {
        Ok(Arc::new(Fake::default()))
    }

    fn uses_accelerator(&self) -> bool {
        self.gpu
    }
}

impl Predictor for Fake {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        Ok(Probabilities::new(2, vec![0.5; 2 * frame.rows()]))
    }
}

/// Each fit of a fake stage, with the stage's name.
type Fits = Vec<(String, Outcome)>;

fn run(models: &[&str], accelerators: &[Accelerator], observer: &mut dyn Observer) -> Fits {
    run_within(None, models, accelerators, observer)
}

fn run_within(memory: Option<u64>, models: &[&str], accelerators: &[Accelerator], observer: &mut dyn Observer) -> Fits {
    let study = Study::of(
        "stages:\n  data: { kind: load, path: table.csv, target: outcome }\n  \
         folds: { kind: split, from: data, folds: 4 }\n  filled: { kind: impute, from: folds }\n",
    );
    for (number, settings) in models.iter().enumerate() {
        study.add(&format!("m{number}: {{ kind: fake, from: filled, {settings} }}"));
    }
    let pipeline =
        Pipeline::read(&study.path("study.yaml"), &[], &[&KINDS[..], &[Kind::of::<Fake>()]].concat()).unwrap();
    let options =
        Options { jobs: NonZeroUsize::new(2), memory, accelerators: accelerators.into(), ..Options::default() };
    let run = foldwise::run(&pipeline, &Project::of(&pipeline.path, None).unwrap(), &options, observer).unwrap();
    let fit = |(task, outcome): &(TaskId, Outcome)| {
        let task = run.results.plan.task(*task);
        let node = &pipeline.nodes[task.node];
        (node.kind.name == "fake" && task.work.phase() == "fit").then(|| (node.name.clone(), outcome.clone()))
    };
    run.outcomes.iter().filter_map(fit).collect()
}

fn gpu(index: usize, visible: Option<&str>, machine: &Study) -> Accelerator {
    Accelerator::new(Device::Cuda(index), visible, &machine.path(""))
}

fn overlap(fits: &Fits, one: &str, other: &str) -> bool {
    let of = |stage| fits.iter().filter(move |(name, _)| name == stage).map(|(_, outcome)| outcome);
    of(one).any(|a| of(other).any(|b| a.started < b.finished && b.started < a.finished))
}

fn all_ran(fits: &Fits) -> bool {
    fits.iter().all(|(_, outcome)| outcome.status == Status::Ran)
}

#[test]
fn gpu_stages_take_turns_with_all_their_folds_while_cpu_stages_run_beside_them() {
    let machine = Study::empty();
    let models = [
        "gpu: true, raises: turn-a, awaits: turn-cpu",
        "gpu: true, raises: turn-b, awaits: turn-cpu",
        "raises: turn-cpu, awaits: turn-a",
    ];
    let fits = run(&models, &[gpu(0, None, &machine)], &mut ());
    assert!(all_ran(&fits), "{fits:?}");
    assert!(!overlap(&fits, "m0", "m1") && overlap(&fits, "m0", "m2"), "{fits:?}");
    assert!(fits.iter().all(|(stage, outcome)| outcome.device == if stage == "m2" { "cpu" } else { "cuda:0" }));
    let mut batches = BATCHES.lock().unwrap().clone();
    batches.retain(|(signal, _)| signal.starts_with("turn"));
    assert_eq!(batches, [("turn-a".into(), 4), ("turn-b".into(), 4)]);
}

#[test]
fn two_gpus_have_a_lease_each() {
    let machine = Study::empty();
    let models = ["gpu: true, raises: pair-a, awaits: pair-b", "gpu: true, raises: pair-b, awaits: pair-a"];
    let fits = run(&models, &[gpu(0, None, &machine), gpu(1, None, &machine)], &mut ());
    assert!(all_ran(&fits) && overlap(&fits, "m0", "m1"), "{fits:?}");
    assert_eq!(fits.iter().map(|(_, outcome)| &outcome.device).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn a_run_waits_for_a_card_that_another_run_numbers_differently() {
    #[derive(Default)]
    struct Waiter {
        finished: usize,
        finished_before_waiting: Option<usize>,
    }
    impl Observer for Waiter {
        fn finished(&mut self, _: &Plan, _: TaskId, _: &Outcome) {
            self.finished += 1;
        }

        fn waiting(&mut self, _: &str) {
            self.finished_before_waiting.get_or_insert(self.finished);
            raise("second-waits");
        }
    }
    let machine = Study::empty();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| {
            run(&["gpu: true, raises: first-holds, awaits: second-waits"], &[gpu(1, None, &machine)], &mut ())
        });
        wait_for("first-holds").unwrap();
        let mut waiter = Waiter::default();
        assert!(all_ran(&run(
            &["gpu: true, raises: second", "raises: other"],
            &[gpu(0, Some("1"), &machine)],
            &mut waiter
        )));
        // Everything but the GPU stage's four fits and predictions was done meanwhile.
        assert_eq!(waiter.finished_before_waiting, Some(waiter.finished - 8));
        assert!(all_ran(&first.join().unwrap()));
    });
}

#[test]
fn a_panic_fails_its_tasks_and_gives_back_its_thread_or_lease() {
    let machine = Study::empty();
    let fits = run(
        &["gpu: true, panics: true", "panics: true", "gpu: true", "raises: calm"],
        &[gpu(0, None, &machine)],
        &mut (),
    );
    for (stage, outcome) in &fits {
        let panics = ["m0", "m1"].contains(&stage.as_str());
        assert_eq!(outcome.status, if panics { Status::Failed } else { Status::Ran });
        assert_eq!(outcome.reason.contains("as asked"), panics);
    }
    assert_eq!(fits.len(), 16);
}

#[test]
fn without_an_accelerator_gpu_stages_share_the_pool_and_equal_stages_run_once() {
    let fits = run(&["gpu: true, raises: twin", "gpu: true, raises: twin"], &[], &mut ());
    assert!(fits.iter().all(|(_, outcome)| outcome.device == "cpu"));
    assert_eq!(fits.iter().filter(|(_, outcome)| outcome.status == Status::Ran).count(), 4);
    assert_eq!(fits.iter().filter(|(_, outcome)| outcome.status == Status::Cached).count(), 4);
}

/// The most fits of fake stages that had started and not finished.
#[derive(Default)]
struct Crowd {
    running: BTreeSet<TaskId>,
    most: usize,
}

impl Observer for Crowd {
    fn started(&mut self, plan: &Plan, task: TaskId) {
        if plan.pipeline.nodes[plan.task(task).node].kind.name == "fake" && plan.task(task).work.phase() == "fit" {
            self.running.insert(task);
            self.most = self.most.max(self.running.len());
        }
    }

    fn finished(&mut self, _: &Plan, task: TaskId, _: &Outcome) {
        self.running.remove(&task);
    }
}

/// A million trees on this table are estimated at 2.25 GB.
const HEAVY: &str = "trees: 1000000";
const GB: u64 = 1_000_000_000;

#[test]
fn tasks_that_do_not_fit_together_take_turns_and_one_that_does_not_fit_at_all_still_runs() {
    for (budget, together) in [(1, 1), (3 * GB, 1), (6 * GB, 2)] {
        let mut crowd = Crowd::default();
        // In the roomy run the two stages meet, so a fit cannot be over before the next one starts.
        let meetings = ["raises: roomy-a, awaits: roomy-b", "raises: roomy-b, awaits: roomy-a"];
        let models = if together == 2 { meetings } else { ["raises: tight-a", "raises: tight-b"] };
        let models = models.map(|model| format!("{HEAVY}, {model}"));
        assert!(all_ran(&run_within(Some(budget), &[&models[0], &models[1]], &[], &mut crowd)));
        assert_eq!(crowd.most, together, "within {budget} bytes");
    }
}

#[test]
fn a_light_task_runs_beside_a_heavy_one_and_a_failed_task_gives_its_memory_back() {
    let (heavy, failing) = (format!("{HEAVY}, raises: heavy, awaits: light"), format!("{HEAVY}, panics: true"));
    let fits = run_within(Some(3 * GB), &[&failing, &heavy, "raises: light, awaits: heavy"], &[], &mut ());
    assert!(fits.iter().all(|(stage, outcome)| (outcome.status == Status::Failed) == (stage == "m0")), "{fits:?}");
}

#[test]
fn a_gpu_takes_as_many_folds_at_once_as_memory_has_room_for() {
    let machine = Study::empty();
    let model = format!("{HEAVY}, gpu: true, raises: stack");
    assert!(all_ran(&run_within(Some(6 * GB), &[&model], &[gpu(0, None, &machine)], &mut ())));
    let batches = BATCHES.lock().unwrap().clone();
    let sizes = Vec::from_iter(batches.iter().filter(|(signal, _)| signal == "stack").map(|batch| batch.1));
    // The first two folds' predictions may hold memory when the next batch starts.
    assert!(matches!(sizes[..], [2, 2] | [2, 1, 1]), "{sizes:?}");
}

#[test]
fn a_budget_with_room_for_one_folds_rows_has_one_thread() {
    assert!(all_ran(&run_within(Some(8_000), &["raises: lone"], &[], &mut ())));
    assert!(all_ran(&run_within(Some(GB), &["raises: pooled"], &[], &mut ())));
    let threads = THREADS.lock().unwrap().clone();
    assert_eq!((threads["lone"], threads["pooled"]), (1, 2));
}

#[test]
fn a_memory_budget_changes_no_result() {
    let study = Study::new();
    study.foldwise("run study.yaml --memory 4000").exits(2).says("with its unit");
    assert_eq!(study.run("--memory 1B --jobs 4").digests(), Study::new().run("").digests());
}
