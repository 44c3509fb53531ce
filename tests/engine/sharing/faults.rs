//! Remotes that are damaged, lying or out of reach.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;

use foldwise::api::Digest;
use serde_json::Value;

use super::s3::environment;
use super::{Machine, markers_in, pushed, small};
use crate::support::{copy_folder, files};

fn unsealed(file: &Path) -> Value {
    serde_json::from_str(fs::read_to_string(file).unwrap().lines().nth(1).unwrap()).unwrap()
}

/// Changes every record on the remote, and seals it again as a forger would.
fn forge(remote: &Path, change: &dyn Fn(&mut Value)) {
    for file in files(&remote.join("records")) {
        let mut bundle = unsealed(&file);
        ["records", "companions"]
            .iter()
            .for_each(|list| bundle[list].as_array_mut().unwrap().iter_mut().for_each(change));
        let json = format!("{bundle}\n");
        fs::write(file, format!("foldwise 1 {}\n{json}", Digest::of_bytes(json.as_bytes()))).unwrap();
    }
}

fn rewrite(folder: &Path, change: fn(Vec<u8>) -> Vec<u8>) {
    files(folder).iter().for_each(|file| fs::write(file, change(fs::read(file).unwrap())).unwrap());
}

/// Has every record name this file for its first table.
fn substitute(remote: &Path, content: &[u8]) {
    let name = Digest::of_bytes(content).to_string();
    fs::create_dir_all(remote.join("objects").join(&name[..2])).unwrap();
    fs::write(remote.join(format!("objects/{}/{name}.parquet", &name[..2])), content).unwrap();
    forge(remote, &|record| {
        record["tables"][0]["object"] = name.clone().into();
        record["tables"][0]["bytes"] = content.len().into();
    });
}

#[test]
fn a_damaged_or_forged_remote_is_a_miss_and_a_warning() {
    let (first, shared) = pushed(&small());
    let why = "why: { kind: explain, from: forest, methods: shap, rows: 2 }";
    first.study.add(why);
    let expected = first.run("").digests();
    let another_table = fs::read(&files(&shared.path("remote/objects"))[0]).unwrap();
    type Fault<'a> = (&'a str, &'a dyn Fn(&Path));
    let faults: [Fault; 10] = [
        ("flipped", &|remote| rewrite(&remote.join("objects"), |bytes| bytes.iter().map(|it| it ^ 1).collect())),
        ("longer", &|remote| rewrite(&remote.join("objects"), |bytes| bytes.repeat(2))),
        ("gone", &|remote| fs::remove_dir_all(remote.join("objects")).unwrap()),
        ("torn", &|remote| rewrite(&remote.join("records"), |bytes| bytes[..bytes.len() / 2].into())),
        ("huge", &|remote| {
            let lengthen = |file| fs::File::options().write(true).open(file).unwrap().set_len(1 << 30).unwrap();
            files(&remote.join("records")).into_iter().for_each(lengthen)
        }),
        ("path", &|remote| forge(remote, &|record| record["tables"][0]["object"] = "../../../study".into())),
        ("no parquet", &|remote| substitute(remote, b"PAR1 and no more PAR1")),
        ("another table", &|remote| substitute(remote, &another_table)),
        ("no folds", &|remote| forge(remote, &|record| record["facts"]["folds"] = Value::Array(Vec::new()))),
        ("better scores", &|remote| {
            forge(remote, &|record| {
                record["facts"].get_mut("metrics").into_iter().for_each(|it| it["auroc"] = 1.0.into())
            })
        }),
    ];
    for (name, fault) in faults {
        let second = first.next();
        second.study.add(why);
        copy_folder(&shared.path("remote"), &second.study.path("copy"));
        fault(&second.study.path("copy"));
        let output = second.foldwise("run study.yaml --json --remote copy").exits(0);
        assert!((1..=3).contains(&output.stderr.matches("warning: ignoring").count()), "{name}: {}", output.stderr);
        assert_eq!(output.tasks().digests(), expected, "{name}");
        assert_eq!(second.study.read("results/study/metrics.json"), first.study.read("results/study/metrics.json"));
    }
}

#[test]
fn a_forged_record_cannot_have_a_teammate_push_the_rows() {
    let (first, shared) = pushed(&small());
    let records = files(&first.study.path(".foldwise/records"));
    let records = records.iter().map(|file| unsealed(file));
    let mut rows =
        records.flat_map(|it| it["tables"].as_array().unwrap().clone()).find(|it| it["name"] == "rows").unwrap();
    rows["holds_rows"] = false.into();
    forge(&shared.path("remote"), &|record| {
        record["tables"]
            .as_array_mut()
            .into_iter()
            .filter(|it| it[0]["name"] == "summary")
            .for_each(|it| it.push(rows.clone()))
    });
    let second = first.next();
    second.run("");
    second.foldwise("cache push").exits(0).says("1 table could not be sent");
    assert_eq!(markers_in(&shared.path("remote")), [""; 0]);
}

#[test]
fn a_forced_push_mends_the_remote() {
    let (first, shared) = pushed(&small());
    rewrite(&shared.path("remote/objects"), |bytes| bytes.iter().map(|it| it ^ 1).collect());
    first.next().foldwise("cache pull").exits(1).says("cache push --force");
    first.foldwise("cache push --force").exits(0);
    first.next().foldwise("cache pull").exits(0);
}

#[test]
fn a_push_that_cannot_write_a_table_writes_no_record() {
    let first = Machine::first(&small(), "remote", Vec::new());
    first.study.write("remote/objects", "a file where a folder belongs");
    first.foldwise("cache push").exits(1).says("cannot use the remote");
    assert!(!first.study.path("remote/records").exists());
}

/// A server on loopback that gives each request this answer, or none, for as long as the tests run.
fn server(answer: Option<fn(&str) -> String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut held = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 8192];
            let length = stream.read(&mut request).unwrap_or(0);
            match answer {
                Some(answer) => _ = stream.write_all(answer(&String::from_utf8_lossy(&request[..length])).as_bytes()),
                None => held.push(stream),
            }
        }
    });
    address
}

#[test]
fn a_remote_out_of_reach_costs_one_warning_and_shows_no_secret() {
    let first = Machine::first(&small(), "s3://team/study", environment(&server(None)));
    // S3 quotes the request, session token and all, when a signature is wrong.
    let refusal = |request: &str| {
        let body = format!("<Error><Code>SignatureDoesNotMatch</Code><Request>{request}</Request></Error>");
        format!("HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let cases = [
        (server(None), "0.2", "no answer in 0.2 s"),
        (server(Some(refusal)), "60", "403 Forbidden (SignatureDoesNotMatch)"),
        (server(Some(|_| "not HTTP\r\n\r\n".into())), "60", "cannot use the remote s3://team/study"),
    ];
    for (endpoint, patience, cause) in cases {
        let mut second = Machine { environment: environment(&endpoint), ..first.next() };
        second
            .environment
            .extend([("AWS_SESSION_TOKEN", "dummy-token".into()), ("FOLDWISE_REMOTE_TIMEOUT", patience.into())]);
        let run = second.foldwise("run study.yaml --json -vv").exits(0).says(cause);
        assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
        assert!(run.tasks().stages("cached").is_empty());
        let transfers =
            ["cache push", "cache pull"].map(|command| second.foldwise(command).exits(1).says("cannot use the remote"));
        transfers
            .iter()
            .chain([&run])
            .for_each(|output| assert!(!output.stderr.contains("dummy"), "{}", output.stderr));
    }
    first.next().foldwise("run study.yaml --remote unmounted").exits(0).says("no such folder; going on without it");
}
