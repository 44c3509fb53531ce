//! The repository's own pipelines and pages stay true.

use crate::support::{Output, Study, assert_is_file, files, repository};

#[test]
fn the_stage_reference_is_current() {
    assert_is_file("docs/stages.md", &Study::empty().foldwise("schema --format markdown").exits(0).stdout);
}

#[test]
fn the_shipped_pipelines_are_valid_and_match_their_locks() {
    let study = Study::empty();
    let mut pipelines = files(&repository().join("pipelines"));
    pipelines.retain(|file| file.extension().is_some_and(|it| it == "yaml"));
    assert!(!Output::of(study.binary("validate").args(&pipelines)).exits(0).stderr.contains("warning"));
    pipelines.retain(|file| file.with_extension("lock").exists());
    assert!(!pipelines.is_empty());
    for pipeline in &pipelines {
        Output::of(study.binary("status --check").arg(pipeline).env("FOLDWISE_CACHE", study.path("cache"))).exits(0);
    }
}

#[test]
fn the_quickstart_runs() {
    let study = Study::of(&std::fs::read_to_string(repository().join("pipelines/quickstart.yaml")).unwrap());
    let tasks = study.run("--set folds.folds=2");
    for kind in
        ["smote", "gate-train", "transformer-train", "temperature-scale", "explain", "significance-test", "report"]
    {
        assert!(tasks.with_status("ran").any(|task| task["kind"] == kind), "{kind}");
    }
    let auroc = study.mean("scores --set folds.folds=2", "dfsel-ft", "auroc");
    assert!(auroc > 0.95, "{auroc}");
}
