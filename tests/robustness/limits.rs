//! What is past a limit of `docs/limits.md` is refused by name, within a gibibyte of address space.

use std::fs;
use std::io::{Cursor, Read, Write};

use zip::write::SimpleFileOptions;

use crate::support::{Output, PIPELINE, Study};

fn capped(study: &Study, arguments: &str) -> Output {
    let mut shell = study.command("sh");
    shell.args(["-c", &format!("ulimit -v 1048576 && exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_foldwise")]);
    Output::of(shell.env("RAYON_NUM_THREADS", "1"))
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn pipelines() {
    let values = |count: usize| format!("{:?}", Vec::from_iter(1..=count));
    let with = |more: String| format!("{PIPELINE}{more}");
    let vary = |count| PIPELINE.replace("c: 1", &format!("each: {{ c: {} }}", values(count)));
    let long = "x".repeat(64_000);
    for (pipeline, limit) in [
        (with("include: /dev/zero".into()), "over 4 MiB"),
        (format!("a0: &a0 [x]\n{}", lines(30, |n| format!("a{0}: &a{0} [*a{n}, *a{n}]", n + 1))), "1000000 values"),
        (format!("a: &a {long}\nb: [{}]", "*a,".repeat(50_000)), "1000000 values"),
        (format!("stages: {}{}", "[".repeat(100), "]".repeat(100)), "nested 32 deep"),
        (format!("a0: &a0 x\n{}", lines(99, |n| format!("a{0}: &a{0} [*a{n}]", n + 1))), "nested 32 deep"),
        (with(lines(5000, |n| format!("  s{n}: 1"))), "more than 5000 stages"),
        (PIPELINE.replace("c: 1", &format!("each: {{ c: {0}, d: {0} }}", values(200))), "more than 20000 variants"),
        (
            PIPELINE.replace("target:", &format!("sheet: {long}, each: {{ skip: {} }}, target:", values(19_000))),
            "1000000 values",
        ),
        (vary(200).replace("folds: 3", &format!("folds: 100, seeds: {}", values(200))), "more than 2000000"),
        (with(lines(999, |n| format!("  s{n}: {{ kind: scale, from: s{} }}", n + 1))), "more than 100 stages follow"),
        (with(lines(999, |n| format!("  s{n}: {{ like: s{} }}", n + 1))), "more than 100 stages follow"),
        (
            with(lines(200, |n| format!("  s{}: {{ kind: scale, from: s{n} }}", n + 1))).replace("s0", "folds"),
            "more than 100 stages follow",
        ),
        (PIPELINE.replace("c: 1", &format!("{}c: many", " ".repeat(70_000))), "study.yaml:10:70057"),
        (
            PIPELINE.replace(
                "target:",
                &format!("classes: {{ {}    }}, target:", lines(1001, |n| format!("    c{n}: a,"))),
            ),
            "more than 1000 classes",
        ),
    ] {
        capped(&Study::of(&pipeline), "validate study.yaml").exits(2).says(limit);
    }
}

#[test]
fn includes_and_errors() {
    let study = Study::of(&format!("{PIPELINE}include: 0.yaml"));
    (0..100).for_each(|number| study.write(&format!("{number}.yaml"), &format!("include: {}.yaml", number + 1)));
    capped(&study, "validate study.yaml").exits(2).says("may have 100 files");
    study.write("study.yaml", &"seed: 1\n".repeat(5000));
    capped(&study, "validate study.yaml --format github").exits(2).says("found 100 errors");
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(crate::support::fixture(name)).unwrap()
}

/// The fixture's workbook, with these rows at the end of each sheet and, if asked, a part that overstates its size.
fn workbook(rows: &str, overstates: bool) -> Vec<u8> {
    let mut old = zip::ZipArchive::new(Cursor::new(fixture("second_sheet.xlsx"))).unwrap();
    let mut new = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for place in 0..old.len() {
        let (mut part, mut text) = (old.by_index(place).unwrap(), String::new());
        part.read_to_string(&mut text).unwrap();
        new.start_file(part.name().unwrap(), SimpleFileOptions::default()).unwrap();
        new.write_all(text.replace("</sheetData>", &format!("{rows}</sheetData>")).as_bytes()).unwrap();
    }
    let mut bytes = new.finish().unwrap().into_inner();
    if overstates {
        let entry = bytes.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
        bytes[entry + 24..][..4].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    }
    bytes
}

#[test]
fn tables() {
    let attributes = lines(50_000, |n| format!("@attribute a{n} real"));
    for (table, limit) in [
        (fixture("mebibyte.csv.gz").repeat(300), "unpacks to over 256 MiB"),
        (workbook("", true), "unpacks to over 256 MiB"),
        (workbook(r#"<row r="1000000"><c r="CA1000000"><v>1</v></c></row>"#, false), "delete stray cells"),
        (fixture("billions.parquet"), "more than 2147483648 values"),
        (format!("@relation r\n{attributes}@data\n{}", "{}\n".repeat(50_000)).into(), "more than 2147483648 values"),
        (format!("x,outcome{}\n{}", ",".repeat(50_000), "1,a\n".repeat(50_000)).into(), "more than 2147483648 values"),
        (format!("x,outcome{}\n{}", ",".repeat(5000), "1,a\n".repeat(50_000)).into(), "do not fit in memory"),
        (format!("x,outcome{}\n1,a\n", ",".repeat(200_000)).into(), "more than 100000 columns"),
        (format!("x,outcome\n{}", lines(5000, |n| format!("{},{}", n % 7, n % 1001))).into(), "1001 labels"),
    ] {
        let study = Study::new();
        fs::write(study.path("table.csv"), table).unwrap();
        capped(&study, "run study.yaml --jobs 1").exits(1).says(limit);
    }
}

#[test]
fn what_stages_make_of_a_table() {
    let study = Study::new();
    let row = |n: usize| {
        format!("{}.5,{}{}", n, format!("L{},", n / 3).repeat(4), if n.is_multiple_of(3) { "a" } else { "b" })
    };
    study.write("table.csv", &format!("x,p,q,r,s,outcome\n{}", lines(60_000, row)));
    study.add("balanced: { kind: smote, from: folds }");
    for (arguments, limit) in [
        ("folds --set folds.folds=10000", "set `folds` to 8947 or less"),
        ("encoded --set encoded.max_levels=100000", "over 16 GiB: lower `max_levels`"),
        ("balanced --set balanced.neighbours=100000", "lower `neighbours`"),
    ] {
        capped(&study, &format!("run study.yaml --jobs 1 {arguments}")).exits(1).says(limit);
    }
}

#[test]
fn a_run_takes_as_many_threads_as_there_is_room_for() {
    capped(&Study::new(), "run study.yaml --jobs 64").exits(0);
}
