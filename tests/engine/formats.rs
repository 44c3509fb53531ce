//! What earlier releases stored still opens. The scripts in `formats/` wrote each folder, which must never change.

use std::fs;

use crate::export::answers;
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

        let scored = answers(&study.foldwise("predict model.foldwise new.csv").exits(0).stdout);
        let expected = answers(&study.read("scores.csv"));
        assert_eq!(scored.len(), expected.len());
        for ((class, found), (expected_class, expected)) in scored.iter().zip(&expected) {
            // Processors round a network's single-precision sums differently.
            assert!(class == expected_class && (f64::from_bits(found[0]) - f64::from_bits(expected[0])).abs() < 1e-4);
        }
    }
}
