//! What earlier releases stored still opens. `formats/make.sh` wrote each folder, which must never change.

use std::fs;

use crate::support::{Study, copy_folder, repository};

#[test]
fn every_stored_version_opens_whole() {
    let folders = fs::read_dir(repository().join("tests/engine/formats")).unwrap().map(|entry| entry.unwrap().path());
    let versions: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        let study = Study::empty();
        copy_folder(&version, &study.path(""));
        fs::rename(study.path("cache"), study.path(".foldwise")).unwrap();
        fs::create_dir(study.path(".foldwise/incoming")).unwrap();
        study.foldwise("cache verify").exits(0).says("Checked 6 records");
        for (stage, table) in [("data", "rows"), ("folds", "assignment"), ("bayes", "predictions")] {
            let shown = study.foldwise(&format!("show study.yaml {stage} --table {table} --name kept --format csv"));
            assert_eq!(shown.exits(0).stdout, study.read(&format!("{table}.csv")));
        }
        let diff = study.foldwise("diff study.yaml kept --format json").exits(0).json();
        assert_eq!(diff["unchanged"], serde_json::json!(["bayes"]));
        study.foldwise("cache gc").exits(0).says("Removed 0 results");
    }
}
