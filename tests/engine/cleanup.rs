//! `cache gc`.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::support::{Output, Study, files};

#[test]
fn it_keeps_named_runs_and_what_any_branch_or_tag_refers_to() {
    let study = Study::in_git();
    for (value, place) in [(2, "switch -c branch"), (3, "switch --detach")] {
        study.git(place);
        study.edit("study.yaml", "c: 1", &format!("c: {value}"));
        study.run_and_commit();
        if value == 3 {
            study.git("tag tagged");
        }
        study.git("switch main");
    }
    study.run("--set linear.c=4 --name kept");
    study.run("--set linear.c=5");
    for (old, new) in [("c: 1", "c: 6"), ("c: 6", "c: 7")] {
        study.edit("study.yaml", old, new);
        study.run("");
    }

    let before = files(&study.path(".foldwise"));
    study.foldwise("cache gc --dry-run").exits(0).says("Would remove");
    assert_eq!(files(&study.path(".foldwise")), before);
    // Twice, since the first also drops the lists of runs that it no longer needs.
    study.foldwise("cache gc --max-size 0").exits(0).says("is kept");
    study.foldwise("cache gc").exits(0).says("Removed 0 results");
    study.foldwise("cache verify").exits(0);
    study.run("").assert_ran(&[]);
    let is_kept = |value: u32| !study.run(&format!("linear --set linear.c={value}")).stages("ran").contains(&"linear");
    assert_eq!([1, 2, 3, 4, 5, 6].map(is_kept), [true, true, true, true, false, false]);

    study.foldwise("cache gc --forget kept").exits(0);
    study.foldwise("cache gc --forget kept").exits(2);
    assert!(!is_kept(4));
}

#[test]
fn limits_spare_what_was_used_lately() {
    let study = Study::new();
    study.run("--set linear.c=2");
    let last_year = SystemTime::now() - Duration::from_secs(365 * 86_400);
    files(&study.path(".foldwise")).iter().for_each(|file| File::open(file).unwrap().set_modified(last_year).unwrap());
    study.run("--set linear.c=3");
    study.foldwise("cache gc --max-size 1GB").exits(0).says("Removed 0 results");
    study.foldwise("cache gc --max-age 30d").exits(0).says("Removed 7 results");
    study.run("--set linear.c=3").assert_ran(&[]);
    let size = || {
        let stored = ["objects", "records"].iter().flat_map(|folder| files(&study.path(".foldwise").join(folder)));
        stored.map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    let limit = size() * 3 / 4;
    study.foldwise(&format!("cache gc --max-size {limit}")).exits(0);
    assert!((limit / 2..=limit).contains(&size()));
    study.run("--set linear.c=3");
}

#[test]
fn it_keeps_the_results_of_other_projects_that_share_the_cache() {
    let (ours, theirs) = (Study::new(), Study::new());
    theirs.edit("study.yaml", "c: 1", "c: 2");
    let with_cache = |study: &Study, arguments| {
        Output::of(study.binary(arguments).env("FOLDWISE_CACHE", ours.path("shared"))).exits(0)
    };
    with_cache(&theirs, "run study.yaml");
    with_cache(&ours, "cache gc").says("Removed 0 results");
    drop(theirs);
    with_cache(&ours, "cache gc").says("kept 0 results");
}

#[test]
fn it_is_safe_beside_a_run() {
    let clean = Study::new().run("").digests();
    let study = Study::new();
    let mut run = study.binary("run study.yaml").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while run.try_wait().unwrap().is_none() {
        study.foldwise("cache gc").exits(0);
    }
    assert!(run.wait().unwrap().success());
    assert_eq!(study.run("").assert_ran(&[]).digests(), clean);
}
