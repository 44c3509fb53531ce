//! Runs through a real Slurm, which `.ci/slurm` starts. The tests that need it are ignored, and take turns on it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::support::{Output, Study, Tasks, copy_folder, files, repository, rot};

const SLURM: &str = "--executor slurm --device cpu";
const PATIENCE: Duration = Duration::from_secs(100);

/// The cluster, to one test at a time.
struct Cluster(#[expect(dead_code, reason = "held until the test ends")] MutexGuard<'static, ()>);

impl Cluster {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let config = std::env::var_os("SLURM_CONF").and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        assert!(config.contains("ClusterName=foldwise-test\n"), "these tests cancel jobs: run them under .ci/slurm");
        Self(TURN.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn ask(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        Output::of(Command::new(words.next().unwrap()).args(words)).exits(0).stdout.trim().into()
    }

    /// A field of each job that is queued or running.
    fn queue(&self, field: &str) -> Vec<String> {
        let listed = self.ask(&format!("squeue --noheader --array --states=pending,running --format={field}"));
        listed.lines().map(String::from).collect()
    }

    fn next_job(&self) -> String {
        until("a job is queued", || self.queue("%i").pop())
    }

    /// Lets held jobs start until the run ends.
    fn release_all(&self, mut run: Background) -> Output {
        until("the run ends", || {
            for job in self.ask("squeue --noheader --states=pending --format=%F").lines() {
                // It may have started meanwhile.
                Command::new("scontrol").args(["release", job]).output().unwrap();
            }
            run.child.try_wait().unwrap()
        });
        run.output()
    }
}

fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

struct Background<'a> {
    study: &'a Study,
    child: Child,
}

impl<'a> Background<'a> {
    fn of(study: &'a Study, arguments: &str) -> Self {
        Self::start(study, &mut study.binary(&format!("run study.yaml --json {SLURM} {arguments}")))
    }

    fn start(study: &'a Study, command: &mut Command) -> Self {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(study.path(name)).unwrap());
        Self { study, child: command.stdout(stdout).stderr(stderr).process_group(0).spawn().unwrap() }
    }

    fn wait(&mut self) -> ExitStatus {
        until("the run ends", || self.child.try_wait().unwrap())
    }

    fn output(mut self) -> Output {
        Output { code: self.wait().code(), stdout: self.study.read("stdout"), stderr: self.study.read("stderr") }
    }
}

impl Drop for Background<'_> {
    /// A test that fails leaves no jobs to the next.
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            Command::new("kill").arg(self.child.id().to_string()).status().ok();
            self.child.wait().ok();
        }
    }
}

fn jobs(tasks: &Tasks) -> BTreeSet<&str> {
    tasks.0.iter().filter_map(|task| task["job"].as_str()).collect()
}

#[test]
#[ignore = "needs Slurm, and the recurrence table under FOLDWISE_MIRROR"]
fn the_recurrence_study_has_a_local_runs_digests_also_when_a_job_is_cancelled_midway() {
    let cluster = Cluster::take();
    let [local, whole, cut] = [(); 3].map(|()| {
        let study = Study::empty();
        copy_folder(&repository().join("pipelines/parts"), &study.path("parts"));
        fs::copy(repository().join("pipelines/recurrence.yaml"), study.path("study.yaml")).unwrap();
        study
    });
    let start = |study, options: &str| {
        let mut run = Study::binary(study, &format!("run study.yaml --json {options}"));
        Background::start(study, run.env("FOLDWISE_MIRROR", std::env::var_os("FOLDWISE_MIRROR").unwrap()))
    };
    let expected = start(&local, "--device cpu").output().exits(0).tasks();
    let tasks = start(&whole, &format!("{SLURM} --bundle 10s")).output().exits(0).tasks();
    assert_eq!(tasks.digests(), expected.digests());
    assert!(jobs(&tasks).len() >= 5, "each fold has a job");

    let run = start(&cut, &format!("{SLURM} --cpus 2"));
    let is_midway = |report: &std::path::PathBuf| {
        let text = fs::read_to_string(report).unwrap_or_default();
        report.ends_with("1-0.report") && text.matches("Finished").count() >= 8
    };
    until("a job is midway", || files(&cut.path(".foldwise/jobs")).into_iter().find(is_midway));
    let victim = cluster.next_job();
    cluster.ask(&format!("scancel {victim}"));
    let tasks = run.output().exits(0).says(&format!("job {victim} was cancelled")).tasks();
    assert_eq!(tasks.digests(), expected.digests());
    assert!(jobs(&tasks).contains(victim.as_str()), "what the job had finished is kept");
    assert!(
        jobs(&tasks).len() <= 4,
        "one job for hundreds of tasks, one for each that it was running, one for the rest"
    );
    for file in ["study.lock", "results/recurrence/metrics.json"] {
        assert!(whole.read(file) == local.read(file) && cut.read(file) == local.read(file), "{file} differs");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn arrays_stay_within_the_limit_and_set_force_and_the_lock_work_as_they_do_locally() {
    let _cluster = Cluster::take();
    let (study, local) = (Study::new(), Study::new());
    let both = |options: &str, more: &str| {
        let [there, here] = [study.run(&format!("{SLURM} {options} {more}")), local.run(options)];
        let told =
            |tasks: &Tasks| Vec::from_iter(tasks.0.iter().map(|it| [&it["status"], &it["reason"]].map(Clone::clone)));
        assert_eq!((there.digests(), told(&there)), (here.digests(), told(&here)));
        assert_eq!(study.read("study.lock"), local.read("study.lock"));
        there
    };
    both("", "");
    // Six fits, where an array holds four.
    let forced = both("--force bayes --force linear", "--bundle 0s");
    let arrays: BTreeSet<_> = jobs(&forced).into_iter().map(|job| job.split_once('_').unwrap().0).collect();
    assert_eq!((jobs(&forced).len(), arrays.len()), (6, 2));
    both("--set linear.c=0.1", "--bundle 0s --jobs 2").assert_ran(&["linear", "scores"]);
    assert!(files(&study.path(".foldwise/jobs")).is_empty());
}

#[test]
#[ignore = "needs Slurm"]
fn a_queued_job_has_its_settings_and_outlasts_edits_of_the_pipeline_the_table_and_the_program() {
    let cluster = Cluster::take();
    let (study, folder) = (Study::empty(), "it's \"a\" $(touch no) %j;");
    let original = Study::new();
    copy_folder(&original.path(""), &study.path(folder));
    let program = study.path("foldwise");
    // Not `fs::copy`: another test's child could inherit the open file, which then could not be run.
    Output::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_foldwise")).arg(&program)).exits(0);
    let options = "--sbatch=--hold --partition other --account lab --time 7 --memory 1GiB --cpus 2";
    let mut command = study.command(program.to_str().unwrap());
    command.args(format!("run study.yaml --json {SLURM} {options}").split_whitespace());
    // A default of the user's that would hide the jobs.
    let run = Background::start(&study, command.current_dir(study.path(folder)).env("SQUEUE_PARTITION", "main"));
    cluster.next_job();
    assert_eq!(cluster.queue("%P|%a|%l|%m|%c"), ["other|lab|7:00|1G|2"]);
    until("the run has looked at the queue", || study.read("stderr").contains("JobHeldUser").then_some(()));

    study.edit(&format!("{folder}/study.yaml"), "c: 1", "c: 5");
    study.write(&format!("{folder}/table.csv"), "spoilt");
    fs::remove_file(&program).unwrap();
    study.write("foldwise", "#!/bin/sh\nexit 9\n");
    assert_eq!(cluster.release_all(run).exits(0).tasks().digests(), original.run("").digests());
    assert!(!files(&study.path("")).iter().any(|file| file.ends_with("no")));
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_that_fails_is_not_tried_again_and_its_log_reaches_the_user() {
    let _cluster = Cluster::take();
    let study = Study::new();
    study.add("broken: { kind: knn, from: folds }");
    let output =
        Background::of(&study, "").output().exits(1).says("error: `broken`, fold 0: column `dose` has missing");
    assert_eq!(output.stderr.matches("submitted").count(), 1);
    let tasks = output.tasks();
    assert_eq!((tasks.stages("failed"), tasks.stages("skipped")), (vec!["broken"], vec!["broken", "scores"]));
    let log = output.stderr.lines().find_map(|line| line.split_once("Its log is ")).unwrap().1;
    assert!(fs::read_to_string(log).unwrap().contains("column `dose` has missing"));
    assert_eq!(files(&study.path(".foldwise/jobs")).len(), 1, "only the log is kept");
    study.foldwise("cache gc").exits(0);
    assert_eq!(fs::read_dir(study.path(".foldwise/jobs")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Slurm"]
fn only_a_gpu_stage_asks_for_a_gpu_and_its_programs_last_words_reach_the_user() {
    let cluster = Cluster::take();
    let study = Study::new();
    study.run("scaled");
    study.write("model.sh", "echo \"given card $CUDA_VISIBLE_DEVICES\" >&2; exit 3\n");
    study.add("own: { kind: command, from: scaled, run: [sh, model.sh], gpu: true }");
    let line = "run study.yaml --json --executor slurm --sbatch=--hold --gpu-partition other";
    let run = Background::start(&study, &mut study.binary(line));
    let mut queued = until("both jobs are queued", || Some(cluster.queue("%P|%b")).filter(|jobs| jobs.len() == 2));
    queued.sort();
    assert!(queued[0] == "main|N/A" && queued[1].starts_with("other|") && queued[1].ends_with("gpu:1"), "{queued:?}");
    let tasks = cluster.release_all(run).exits(1).says("given card 0").tasks();
    assert!(tasks.with_status("failed").map(|task| &task["device"]).eq(["cuda:0"; 3]));
    tasks.assert_ran(&["bayes", "linear"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_script_that_is_edited_while_its_job_is_queued_is_not_run() {
    let cluster = Cluster::take();
    let study = Study::new();
    study.write("model.sh", "exit 3\n");
    study.add("own: { kind: command, from: scaled, run: [sh, model.sh] }");
    let run = Background::of(&study, "--sbatch=--hold");
    cluster.next_job();
    study.write("model.sh", "touch ran\n");
    let tasks = cluster.release_all(run).exits(1).says("model.sh was changed while the job was queued").tasks();
    assert_eq!(tasks.stages("failed"), ["own"]);
    assert!(tasks.stages("ran").contains(&"linear") && !study.path("ran").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_whose_jobs_keep_being_lost_fails_in_the_end() {
    let cluster = Cluster::take();
    let study = Study::new();
    study.run("scaled");
    let run = Background::of(&study, "bayes --sbatch=--hold --retries 1");
    for _ in 0..2 {
        cluster.ask(&format!("scancel {}", cluster.next_job().split_once('_').unwrap().0));
    }
    let output = run.output().exits(1).says("2 Slurm jobs lost with it; the last was cancelled");
    assert_eq!((output.tasks().with_status("failed").count(), output.stderr.matches("submitted").count()), (3, 2));
}

#[test]
#[ignore = "needs Slurm"]
fn ctrl_c_and_sigterm_cancel_the_runs_own_jobs_and_no_others() {
    let cluster = Cluster::take();
    let neighbour = Study::new();
    let other_run = Background::of(&neighbour, "--sbatch=--hold");
    let other_job = cluster.next_job();
    for (signal, number) in [("INT", 2), ("TERM", 15)] {
        let study = Study::new();
        study.add("endless: { kind: mlp, from: scaled, epochs: 1000000, hidden: [512, 512] }");
        study.run("scaled");
        let mut run = Background::of(&study, "endless --cpus 4 --bundle 0s");
        until("one job runs and two wait", || cluster.queue("%T").contains(&"RUNNING".into()).then_some(()));
        // To the whole group, as a terminal sends it.
        cluster.ask(&format!("kill -s {signal} -- -{}", run.child.id()));
        assert_eq!(run.wait().signal(), Some(number));
        assert_eq!(cluster.queue("%i"), [other_job.as_str()]);
        assert!(files(&study.path(".foldwise/jobs")).is_empty());
    }
    cluster.release_all(other_run).exits(0);
}

#[test]
#[ignore = "needs Slurm"]
fn an_input_that_a_job_finds_damaged_is_computed_again() {
    let _cluster = Cluster::take();
    let study = Study::new();
    let expected = study.run("").digests();
    let is_scale = |file: &std::path::PathBuf| fs::read(file).unwrap().windows(6).any(|it| it == b"spread");
    rot(&files(&study.path(".foldwise/objects")).into_iter().find(is_scale).unwrap());
    let tasks = study.run(&format!("{SLURM} --force bayes"));
    assert_eq!((tasks.digests(), tasks.reason("scaled")), (expected, "its cached result was damaged"));
}

#[test]
#[ignore = "needs Slurm"]
fn slurms_refusal_reaches_the_user() {
    let _cluster = Cluster::take();
    Background::of(&Study::new(), "--partition nowhere").output().exits(1).says("invalid partition specified: nowhere");
}

#[test]
fn a_rerun_with_nothing_to_do_asks_slurm_nothing() {
    let study = Study::new();
    let without_slurm =
        || Output::of(study.binary(&format!("run study.yaml --json {SLURM}")).env("PATH", study.path("")));
    without_slurm().exits(1).says("cannot start `scontrol`");
    study.run("");
    without_slurm().exits(0).tasks().assert_ran(&[]);
}

#[test]
fn options_that_cannot_work_are_refused_before_anything_runs() {
    let study = Study::new();
    for (options, complaint) in [
        ("--partition long", "without --executor slurm"),
        ("--executor slurm --device cuda:1", "Slurm chooses"),
        ("--executor slurm --sbatch=--wait", "could not follow"),
        ("--executor slurm --sbatch=other.sh", "one long option"),
    ] {
        Output::of(study.binary(&format!("run study.yaml {options}")).env("PATH", study.path("")))
            .exits(2)
            .says(complaint);
    }
    assert!(!study.path(".foldwise").exists());
}

#[test]
#[ignore = "needs the cluster that .ci/slurm starts"]
fn jobs_train_nothing_that_a_remote_has() {
    let (_cluster, study) = (Cluster::take(), Study::new());
    study.add("forest: { kind: random-forest, from: scaled, trees: 3 }");
    study.run("");
    study.foldwise("cache push --remote shared").exits(0);
    fs::remove_dir_all(study.path(".foldwise")).unwrap();
    study.add("why: { kind: explain, from: forest, methods: shap }");
    study.run(&format!("{SLURM} --remote shared")).assert_ran(&["data", "encoded", "filled", "scaled", "why"]);
}
