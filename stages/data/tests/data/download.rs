//! Finding a file that is absent. Downloads come from a server that the test starts on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use serde_json::json;

use crate::support::{fails, files, source};

const TABLE: &str = "x,y\n1,a\n2,b\n";
const SHA256: &str = "01331cf653a16b7278f66569b5719303c2f18ce869c87638c09943a49d3e73dd";

/// Gives these answers in turn, at the address that is returned.
fn serve(answers: &'static [(u16, &str)]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/table.csv", listener.local_addr().unwrap());
    thread::spawn(move || {
        for ((status, body), stream) in answers.iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    address
}

#[test]
fn addresses_are_tried_in_order_and_the_file_is_kept() {
    let (folder, url) = (tempfile::tempdir().unwrap(), serve(&[(404, ""), (200, "other rows"), (200, TABLE)]));
    let source = source(json!({ "path": "data/table.csv", "url": [url, url, url], "sha256": SHA256 }));
    fails(source.locate(folder.path(), false), &[&url, "`run` downloads it"]);
    let found = source.locate(folder.path(), true).unwrap();
    assert_eq!(fs::read_to_string(&found[0]).unwrap(), TABLE);
    assert_eq!(fs::read_dir(folder.path().join("data")).unwrap().count(), 1);
    assert_eq!(source.locate(folder.path(), false).unwrap(), found);
}

#[test]
fn a_failed_download_leaves_nothing_and_says_what_to_do() {
    let (folder, url) = (tempfile::tempdir().unwrap(), serve(&[(200, "other rows")]));
    let source = source(json!({ "path": "table.csv", "url": url, "sha256": SHA256 }));
    fails(source.locate(folder.path(), true), &["table.csv", &url, "checksum", "put it there", "FOLDWISE_MIRROR"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_changed_file_fails_its_checksum() {
    let source = source(json!({ "path": "t0", "sha256": SHA256.to_uppercase() }));
    source.verify(&files(&[TABLE])).unwrap();
    fails(source.verify(&files(&["x,y\n"])), &["t0", "`sha256`"]);
}

#[test]
fn a_mirror_is_searched_by_checksum() {
    // The environment is the process's, so the test runs itself again with the variable set.
    if env::var_os("FOLDWISE_TEST_HAS_MIRROR").is_some() {
        let found = source(json!({ "path": "table.csv", "sha256": SHA256 })).locate("absent".as_ref(), false).unwrap();
        return assert!(found[0].ends_with("deep/renamed.csv"));
    }
    let mirror = tempfile::tempdir().unwrap();
    fs::create_dir(mirror.path().join("deep")).unwrap();
    fs::write(mirror.path().join("deep/renamed.csv"), TABLE).unwrap();
    fs::write(mirror.path().join("table.csv"), "other rows").unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.arg("a_mirror_is_searched").env("FOLDWISE_TEST_HAS_MIRROR", "1").env("FOLDWISE_MIRROR", mirror.path());
    let output = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}
