//! Lays reports out in Chromium. They stay in `target/tmp/reports`, to be looked at.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::study;

#[cfg(unix)]
fn is_owned_by_root(path: &Path) -> bool {
    std::os::unix::fs::MetadataExt::uid(&path.metadata().unwrap()) == 0
}

#[cfg(not(unix))]
fn is_owned_by_root(_: &Path) -> bool {
    false
}

#[test]
#[ignore = "needs `chromium` on PATH"]
fn no_text_is_cut_off_or_overprinted_and_no_name_becomes_markup() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("reports");
    let crowded = study::crowded().complete("a rather long name of marker 14");
    for (name, study) in
        [("small", study::small().complete("marker 6")), ("crowded", crowded), ("hostile", study::hostile())]
    {
        for (path, content) in study.report(json!({})) {
            let path = folder.join(name).join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }
    fs::write(folder.join("inspect.html"), include_str!("inspect.html")).unwrap();

    let profile = tempfile::tempdir().unwrap();
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"])
        // Chromium refuses to start its sandbox as root.
        .args(is_owned_by_root(profile.path()).then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(folder.join("inspect.html"))
        .output()
        .expect("`chromium` is on PATH");
    let page = String::from_utf8_lossy(&output.stdout);
    let findings =
        page.split_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>")).map(|(findings, _)| findings);
    let findings = findings.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    assert!(findings == "small: 20 figures\ncrowded: 21 figures\nhostile: 21 figures\n", "{findings}");
}
