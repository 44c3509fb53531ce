//! Against a real S3 server, which `.ci/s3` starts.

use std::process::Command;

use super::{MODELS, Machine, a_teammate_trains_nothing_and_no_marker_leaves, small};
use crate::support::{Output, Study};

pub fn environment(endpoint: &str) -> Vec<(&'static str, String)> {
    assert!(endpoint.starts_with("http://127.0.0.1:"), "the tests use only servers on loopback");
    let keys = [("AWS_ACCESS_KEY_ID", "dummy-key"), ("AWS_SECRET_ACCESS_KEY", "dummy-secret")];
    keys.into_iter().chain([("AWS_ENDPOINT_URL", endpoint)]).map(|(name, value)| (name, value.into())).collect()
}

fn endpoint() -> String {
    std::env::var("FOLDWISE_TEST_S3").expect("run this test through .ci/s3")
}

fn curl(arguments: &[String]) -> String {
    Output::of(Command::new("curl").args(["--silent", "--fail", "--noproxy", "*"]).args(arguments)).exits(0).stdout
}

#[test]
#[ignore = "needs the server that .ci/s3 starts"]
fn through_s3_a_teammate_trains_nothing_and_no_marker_leaves() {
    let (endpoint, copy) = (endpoint(), Study::empty());
    let prefix = format!("markers-{}", std::process::id());
    let first = Machine::first(MODELS, &format!("s3://team/{prefix}"), environment(&endpoint));
    let download = || {
        let listing = curl(&[format!("{endpoint}/team?list-type=2&prefix={prefix}/")]);
        assert!(listing.contains("<IsTruncated>false"));
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next());
        let save = |key| ["--output".into(), copy.path(key).to_string_lossy().into(), format!("{endpoint}/team/{key}")];
        curl(&Vec::from_iter(keys.flat_map(save).chain(["--create-dirs".into()])));
        copy.path(&prefix)
    };
    a_teammate_trains_nothing_and_no_marker_leaves(&first, &download);
}

#[test]
#[ignore = "needs the server that .ci/s3 starts"]
fn s3_takes_pushes_at_once_and_refuses_wrong_keys() {
    let first = Machine::first(&small(), &format!("s3://team/keys-{}", std::process::id()), environment(&endpoint()));
    std::thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(|| first.foldwise("cache push").exits(0))));
    let with = |name, value: &str| {
        let mut machine = first.next();
        machine.environment.push((name, value.into()));
        machine
    };
    let stranger = with("AWS_SECRET_ACCESS_KEY", "dummy-wrong");
    let refused = stranger.foldwise("run study.yaml").exits(0).says("403 Forbidden (SignatureDoesNotMatch)");
    assert!(!refused.stderr.contains("dummy"));
    stranger.foldwise("cache push").exits(1);
    first.next().foldwise("cache pull --remote s3://mistyped").exits(1).says("NoSuchBucket");

    let reader = with("AWS_SKIP_SIGNATURE", "true");
    reader.foldwise("cache pull").exits(0);
    assert!(!reader.run("--remote none").stages("ran").contains(&"forest"));
    reader.foldwise("cache push --include-rows").exits(1).says("403");
}
