//! One table, saved in many ways.

use std::io::Write;

use foldwise_api::Task;
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{csv, fails, files, load, noted, shown, source};

const CLEAN: &str = "age,tsh,site,seen,y
61,1.25,Zürich,2024-01-02,no
45,,Graz,2024-01-13,yes
38,0.5,,2024-01-20,no
52,1234.5,Graz,2024-01-31,yes
";
const ARFF: &str = "% A clinic\r\n@RELATION clinic\r\n@attribute 'age' integer\n@attribute tsh REAL
@attribute site{Graz, 'Zürich'}\n@attribute seen date \"yyyy-MM-dd\"\n@attribute y {no,yes}\n\n@data
61,1.25,'Zürich',2024-01-02,no\n45, ?, Graz, \"2024-01-13\", yes % a remark\n{0 38, 1 0.5, 2 ?, 3 2024-01-20}
{0 52,1 1234.5,3 2024-01-31,4 yes}\n";

#[track_caller]
fn reads_as_clean(contents: impl AsRef<[u8]>, mut settings: Value) {
    settings["types"] = json!({ "seen": "date" });
    let loaded = load(contents, settings).unwrap();
    let rows = ["age", "tsh", "site", "seen", "y"].map(|column| shown(&loaded, "rows", column));
    let expected =
        ["61 45 38 52", "1.25 _ 0.5 1234.5", "Zürich Graz _ Graz", "19724 19735 19742 19753", "no yes no yes"];
    assert_eq!(rows, expected);
    assert_eq!(loaded.table("rows").unwrap().columns().len(), 5);
    assert_eq!(shown(&loaded, "origin", "row"), "0 1 2 3");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn text_as_people_save_it_gives_the_clean_table() {
    let semicolons = CLEAN.replace(',', ";").replace('.', ",");
    let variants = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(",,", ",?,").replace(',', "   "),
        semicolons.replace("1234,5", "1.234,5"),
        format!("sep=;\n{semicolons}"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        format!("\u{feff}{}", CLEAN.replacen("age", "\"age\"", 1)),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', " ,\u{a0}"),
        CLEAN.replace(",Graz", ", \"Graz\""),
        CLEAN.replace('\n', "\n\n,,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("no\n", "no,\n"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("45,,", "45, - ,"),
        format!("Thyroid clinic, 2024\n\n{CLEAN}"),
        format!("Thyroid clinic,,,,\n,,,,\n{CLEAN}Source: our records\n"),
        CLEAN.replace("38,", "age,tsh,site,seen,y\n38,"),
        CLEAN
            .replace("2024-01-02", "02/01/2024")
            .replace("2024-01-13", "13/01/2024")
            .replace("2024-01-20", "20 Jan 2024"),
        CLEAN.replace('ü', "u\u{308}"),
        ARFF.to_owned(),
    ];
    for variant in variants {
        println!("{variant}");
        reads_as_clean(&variant, json!({}));
        reads_as_clean(gzip(variant.as_bytes()), json!({}));
    }
}

#[test]
fn an_encoding_is_taken_from_the_byte_order_mark_or_the_settings() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    reads_as_clean(utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes), json!({}));
    reads_as_clean(utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes), json!({}));
    for (bytes, label) in
        [(utf16(CLEAN, u16::to_le_bytes), "utf-16le"), (CLEAN.chars().map(|it| it as u8).collect(), "windows-1252")]
    {
        fails(load(&bytes, json!({})), &["line 2", &format!("`encoding: {label}`")]);
        reads_as_clean(bytes, json!({ "encoding": label }));
    }
}

#[test]
fn parquet_and_excel_give_the_clean_table() {
    reads_as_clean(include_bytes!("fixtures/snappy.parquet"), json!({}));
    reads_as_clean(include_bytes!("fixtures/gzip.parquet"), json!({}));
    reads_as_clean(include_bytes!("fixtures/lz4.parquet"), json!({}));
    reads_as_clean(include_bytes!("fixtures/zstd.parquet"), json!({}));
    reads_as_clean(include_bytes!("fixtures/second_sheet.xlsx"), json!({}));
    let two = include_bytes!("fixtures/two_tables.xlsx");
    fails(load(two, json!({})), &["`Patients`, `Copy`", "`sheet`"]);
    fails(load(two, json!({ "sheet": "Other" })), &["`Read me`, `Patients`, `Copy`"]);
    reads_as_clean(two, json!({ "sheet": "Copy" }));
}

#[test]
fn a_file_without_a_header_needs_names() {
    let body = CLEAN.split_once('\n').unwrap().1;
    let names = json!(["age", "tsh", "site", "seen", "y"]);
    fails(load(body, json!({})), &["line 1 looks like data", "`columns`", "`header: false`"]);
    reads_as_clean(body, json!({ "columns": names }));
    reads_as_clean(CLEAN, json!({ "columns": names }));
    reads_as_clean(format!("a,b,c,d,e\n{body}"), json!({ "columns": names, "header": true }));
    reads_as_clean(format!("a,title,of,five,cells\n{body}"), json!({ "columns": names, "skip": 1 }));
    fails(load(body, json!({ "columns": ["age", "y"] })), &["line 1 has 5 values", "2 columns"]);
    let numbered = load("1,a.|7\n2,b.|8\n", json!({ "header": false, "target": "column_2" })).unwrap();
    assert_eq!(shown(&numbered, "rows", "column_2"), "a.|7 b.|8");
}

#[test]
fn several_files_are_stacked_by_column_name() {
    let read = |second: &str| source(json!({})).read(files(&["a,b,y\n1,u,no\n2,v,\n", second]), &[]);
    let stacked = read("y;b;a\nyes;w;3\n").unwrap();
    assert_eq!(["a", "b", "y"].map(|column| shown(&stacked, "rows", column)), ["1 3", "u w", "no yes"]);
    assert_eq!(shown(&stacked, "origin", "row"), "0 2");
    assert_eq!(shown(&stacked, "columns", "name"), "a b y");
    fails(read("a,y\n3,yes\n"), &["t1", "lacks `b`"]);
    fails(read("a,b,c,y\n3,w,0,yes\n"), &["t1", "column 3 is not in the first file"]);
}

#[test]
fn a_broken_row_is_an_error_with_its_line() {
    for end in ["\n", "\r\n", "\r"] {
        let load = |text: &str| load(text.replace('\n', end), json!({}));
        fails(load("a,b,y\n1,2,0\n3,4,1\n5,6,1,7\n"), &["line 4 has 4 values"]);
        fails(load("a,b,y\n1,2,0\n3,4\n5,6,1\n"), &["line 3 has 2 values"]);
    }
    fails(load("a,b,y\r\n\r\n1,\"two\r\nlines\",0\r\n\r\n3,4\r\n", json!({})), &["line 6 has"]);
    fails(load("a,y,b\n1,0,u\n2,1,\"v\n3,0,w\n4,1,x\n", json!({})), &["line 3 opens a quote"]);
    fails(load("a,b,a,y\n1,2,3,0\n", json!({})), &["columns 1 and 3 have the same name"]);
    fails(load("a,y\n", json!({})), &["no rows"]);
    fails(load(CLEAN.replace("38", "3\0"), json!({})), &["line 4 has a NUL"]);
    fails(load("", json!({})), &["empty"]);
    fails(load(ARFF.replace("61,1.25,", "61,"), json!({})), &["line 10", "4 values"]);
    fails(load(&gzip(CLEAN.as_bytes())[..30], json!({})), &["gzip"]);
}

#[test]
fn quoted_and_plain_lines_of_a_long_file_read_alike() {
    let table = |is_quoted: fn(usize) -> bool, end: &str| {
        let line = |row: usize| {
            let gap = if row % 13 == 5 { "NA".into() } else { format!("{}e-2", row * 7) };
            let cells = [
                format!("{row}.25"),
                gap,
                "x".repeat(row % 20 + 1),
                (row * row % 997).to_string(),
                (row % 2).to_string(),
            ];
            if is_quoted(row) { format!("\"{}\"", cells.join("\",\"")) } else { cells.join(",") }
        };
        csv("a,b,c,d,y", 2000, line).replace('\n', end)
    };
    let digest = load(table(|_| true, "\n"), json!({})).unwrap().digest();
    for end in ["\n", "\r\n", "\r"] {
        for is_quoted in [|_| false, |row| row % 7 < 2] as [fn(usize) -> bool; 2] {
            assert_eq!(load(table(is_quoted, end), json!({})).unwrap().digest(), digest);
            fails(load(table(is_quoted, end) + "1.5x,1,x,1,1" + end, json!({})), &["`a`", "line 2002 of"]);
        }
    }
}

#[test]
fn skipped_lines_are_noted() {
    let notes = load(format!("Clinic\n{CLEAN}Source: our records\n"), json!({})).unwrap().notes;
    noted(&notes, &["the header is line 2"]);
    noted(&notes, &["skipped 1 line", "line 7"]);
}

#[test]
fn damaged_files_are_read_or_refused_without_a_panic() {
    let mut random = Task::seeded(1).random("damage");
    let samples: [&[u8]; 4] = [
        CLEAN.as_bytes(),
        ARFF.as_bytes(),
        include_bytes!("fixtures/second_sheet.xlsx"),
        include_bytes!("fixtures/snappy.parquet"),
    ];
    let settings =
        [json!({}), json!({ "types": { "seen": "date" } }), json!({ "header": false, "target": "column_5" })];
    let sources = settings.map(source);
    let (mut read, mut refused) = (0, 0);
    for (sample, round) in samples.into_iter().flat_map(|sample| (0..2000).map(move |round| (sample, round))) {
        let mut bytes = sample.to_vec();
        for _ in 0..random.random_range(1..4) {
            let place = random.random_range(0..bytes.len());
            let marks = b",;\"'\n\r{}\\ %?.-0e\t(";
            match random.random_range(0..4) {
                0 => bytes.truncate(place + 1),
                1 => bytes[place] = random.random(),
                2 => bytes[place] = marks[random.random_range(0..marks.len())],
                _ => bytes.insert(place, marks[random.random_range(0..marks.len())]),
            }
        }
        let source = &sources[round % 3];
        match source.read(files(&[bytes]), &["site".to_owned()]) {
            Ok(artifact) => read += usize::from(source.restore(artifact).unwrap().rows.len() > 1),
            Err(_) => refused += 1,
        }
    }
    assert!(read > 500 && refused > 500, "{read} were read and {refused} refused");
}
