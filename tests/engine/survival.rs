//! Whatever happens to a run or its cache, the next run ends as a clean one does, with no step by hand.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::Instant;

use foldwise::api::Random;
use rand::{RngExt, SeedableRng};

use crate::support::{Output, PIPELINE, Study, files, rot, tries};

fn study() -> Study {
    let study = Study::of(&PIPELINE.replace("c: 1", "each: { c: [1, 2, 3] }"));
    study.git("init");
    study
}

/// What a run leaves.
#[derive(Debug, PartialEq)]
struct Ending {
    digests: BTreeMap<String, String>,
    lock: String,
    metrics: String,
    seen_by_git: String,
}

#[track_caller]
fn ending(study: &Study) -> Ending {
    let digests = study.run("").digests();
    study.foldwise("cache verify").exits(0);
    let (lock, metrics) = (study.read("study.lock"), study.read("results/study/metrics.json"));
    Ending { digests, lock, metrics, seen_by_git: study.git("status --porcelain") }
}

#[test]
fn a_run_killed_at_any_moment() {
    let clean = ending(&study());
    let timed = study();
    let start = Instant::now();
    timed.run("");
    let whole = start.elapsed();
    let mut random = Random::seed_from_u64(1);
    let (mut kills, mut midway) = (0, 0);
    while kills < tries(8, 200) || midway == 0 {
        let study = study();
        let mut run = study.binary("run study.yaml").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.random()));
        run.kill().unwrap();
        if run.wait().unwrap().code().is_none() {
            kills += 1;
            let stored = files(&study.path(".foldwise/records")).len();
            midway += usize::from(stored > 0 && stored < clean.digests.len());
            assert_eq!(study.run("").with_status("cached").count(), stored, "only the tasks in flight are lost");
            assert_eq!(ending(&study), clean);
        }
    }
    println!("{kills} kills, of which {midway} left some tasks done and some not");
}

#[test]
fn writes_that_fail_partway() {
    let clean = ending(&study());
    for blocks in 0..tries(3, 16) {
        let study = study();
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" run study.yaml");
        Output::of(study.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_foldwise")])).exits(1).says("cannot");
        assert_eq!(ending(&study), clean);
    }
}

#[test]
#[ignore = "mounts a small file system, which needs Linux with user namespaces"]
fn a_disk_that_is_really_full() {
    let clean = ending(&study());
    let mut failures = 0;
    for kilobytes in (16..800).step_by(tries(160, 12)) {
        let study = study();
        let script = format!(
            "mkdir small && mount -t tmpfs -o size={kilobytes}k none small && cp study.yaml table.csv small && cd small \
             && {{ \"$0\" run study.yaml; code=$?; cp -a . ..; exit $code; }}"
        );
        let mut command = study.command("unshare");
        command.args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_foldwise")]).env("FOLDWISE_CACHE", ".foldwise");
        let output = Output::of(&mut command);
        if output.code != Some(0) {
            output.exits(1).says("No space left on device");
            failures += 1;
        }
        assert_eq!(ending(&study), clean);
    }
    assert!(failures > 0);
    println!("{failures} runs met a full disk");
}

#[test]
fn a_truncated_altered_or_missing_file() {
    let study = study();
    let clean = ending(&study);
    let mut random = Random::seed_from_u64(2);
    for round in 0..tries(12, 300) {
        let stored = files(&study.path(".foldwise").join(["objects", "records", "objects", "runs"][round / 3 % 4]));
        let file = &stored[random.random_range(0..stored.len())];
        let mut bytes = fs::read(file).unwrap();
        let place = random.random_range(0..bytes.len());
        match round % 3 {
            0 => fs::write(file, &bytes[..place]).unwrap(),
            1 => {
                bytes[place] ^= 1;
                fs::write(file, bytes).unwrap();
            }
            _ => fs::remove_file(file).unwrap(),
        }
        if round % 3 < 2 {
            study.foldwise("cache verify").exits(1).says(file.file_name().unwrap().to_str().unwrap());
        }
        assert_eq!(ending(&study), clean, "{}", file.display());
    }
}

#[test]
fn rot_that_leaves_sizes_and_times_alone_is_found_on_reading() {
    let study = study();
    study.run("");
    files(&study.path(".foldwise/objects")).iter().for_each(|file| rot(file));
    let tasks = study.run("--set linear.c=9");
    assert_eq!(tasks.reason("data"), "its cached result was damaged");
    assert_eq!(tasks.digests(), self::study().run("--set linear.c=9").digests());
    study.foldwise("cache verify").exits(1);
    study.foldwise("cache verify --repair").exits(0);
    assert_eq!(ending(&study), ending(&self::study()));
}

#[test]
fn four_runs_at_once_compute_each_task_once() {
    let clean = ending(&study());
    for _ in 0..tries(2, 50) {
        let study = study();
        let runs =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(|| study.run(""))).map(|run| run.join().unwrap()));
        assert_eq!(runs.iter().map(|run| run.with_status("ran").count()).sum::<usize>(), clean.digests.len());
        assert!(runs.iter().all(|run| run.digests() == clean.digests));
        assert_eq!(ending(&study), clean);
    }
}
