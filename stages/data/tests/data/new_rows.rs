//! New rows, read as a model's training table was.

use std::io::{Cursor, Write};

use anyhow::Result;
use foldwise_api::{Feature, Frame, Source, Task, Values};
use foldwise_data::{Form, Input, Load, copied_rows};
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::{csv, fails, files, noted};

/// The training table's features, and how to read more of them.
fn trained(table: impl AsRef<[u8]>, mut settings: Value) -> (Frame, Form) {
    settings.as_object_mut().unwrap().entry("target").or_insert(json!("y"));
    let (load, table): (Load, _) = (serde_json::from_value(settings).unwrap(), [table]);
    let frame = load.restore(load.read(files(&table), &[]).unwrap()).unwrap().rows.frame;
    let features = frame.features.iter().map(|it| (it.name.as_str(), !matches!(it.values, Values::Numeric(_))));
    let form = load.form(&files(&table), &Vec::from_iter(features), None).unwrap();
    (frame, form)
}

/// Each row with its features in the order of their names, and `_` for a gap.
fn shown(frame: &Frame) -> Vec<String> {
    let mut features = frame.features.clone();
    features.sort_by(|a, b| a.name.cmp(&b.name));
    let cell = |feature: &Feature, row: usize| match &feature.values {
        Values::Numeric(values) => values[row].to_string().replace("NaN", "_"),
        Values::Categorical { levels, codes } => levels.get(codes[row] as usize).map_or("_".into(), String::clone),
        Values::Encoded(_) => unreachable!(),
    };
    (0..frame.rows()).map(|row| Vec::from_iter(features.iter().map(|it| cell(it, row))).join(" ")).collect()
}

#[derive(Default)]
struct Read {
    rows: Vec<String>,
    identifiers: Vec<String>,
    batches: usize,
    notes: Vec<String>,
}

fn read(form: &Form, table: impl AsRef<[u8]>) -> Result<Read> {
    let mut read = Read::default();
    read.notes = form.read(Input::stream("new", Cursor::new(table.as_ref().to_vec())), None, |batch| {
        assert_eq!(batch.first_row, read.rows.len());
        read.rows.extend(shown(&batch.frame));
        read.identifiers.extend(batch.identifiers.iter().flat_map(|it| it.1.iter().flatten().map(String::from)));
        read.batches += 1;
        Ok(())
    })?;
    Ok(read)
}

#[track_caller]
fn gives(form: &Form, table: &str, rows: &[&str]) {
    assert_eq!(read(form, table).unwrap().rows, rows);
}

#[test]
fn a_long_table_gives_in_batches_what_it_gave_whole() {
    let mut random = Task::seeded(1).random("cells");
    let padding = " ".repeat(200);
    let table = csv("dose,site,remark,y", 7000, |row| {
        let dose = if row % 17 == 0 { "NA".to_owned() } else { format!("{:.4}", random.random::<f64>()) };
        let site = ["Zürich", "\"a, \"\"b\"\"\"", "\"two\nlines\"", "01"][random.random_range(0..4usize)];
        format!("{dose},{site},{padding}x,{}", row % 2)
    });
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(table.as_bytes()).unwrap();
    let arff = "@relation r\n@attribute dose real\n@attribute site {a,b}\n@attribute y {0,1}\n@data";
    let variants = [
        table.clone().into_bytes(),
        table.replace('\n', "\r\n").into_bytes(),
        table.replace('\n', "\r").trim_end().as_bytes().to_vec(),
        format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip.finish().unwrap(),
        csv(arff, 7000, |row| format!("{}.5,{padding}{},{}", row % 700, ["a", "b", "?"][row % 3], row % 2)).into(),
    ];
    for variant in variants {
        let (frame, form) = trained(&variant, json!({}));
        let read = read(&form, &variant).unwrap();
        assert!(read.batches > 2 && read.rows == shown(&frame));
    }
}

#[test]
fn a_fault_far_down_names_its_line() {
    let form = trained("a,b,y\n1.5,x,no\n2.5,z,yes\n", json!({})).1;
    for (end, shift) in [("\n", 0), ("\r\n", 0), ("\r\n", 1), ("\r\n", 2), ("\r\n", 3), ("\r\n", 4), ("\r", 0)] {
        // Some shift puts the end of a piece between a CR and its LF.
        let table = format!("a,b{}{end}{}", " ".repeat(shift), format!("1,x{end}").repeat(140_000));
        fails(read(&form, format!("{table}soon,x{end}")), &["`a` was numeric", "line 140002 of new"]);
    }
    let table = "a,b\n".to_owned() + &"1,\"x\ny\"\n".repeat(80_000);
    fails(read(&form, format!("{table}1,x,3\n")), &["line 160002 has 3 values"]);
    fails(read(&form, [table.as_bytes(), b"1,Z\xfcrich\n"].concat()), &["line 160002 is not UTF-8"]);
}

#[test]
fn columns_keep_their_types_and_rules_whatever_the_new_rows_hold() {
    let settings = json!({
        "missing_in": { "age": "-1" }, "ranges": { "age": { "max": 120 } }, "missing_indicators": "tsh",
        "types": { "seen": "date" }
    });
    let table = "age;grade;seen;tsh;y\n61;01;13/01/2024;1,5;no\n45;x;02/01/2024;2,25;yes\n38;1;03/01/2024;;no\n";
    let form = trained(table, settings).1;
    gives(&form, "age;grade;seen;tsh\n-1.0;01;01/02/2024;\n455;1;;\n", &["_ 01 19754 _ yes", "_ 1 _ _ yes"]);
    gives(&form, "tsh;extra;seen;grade;age\n1,234;?;2024-01-01;;50\n", &["50 _ 19723 1.234 no"]);
    gives(&form, "age,grade,seen,tsh\n50,x,,1.234\n50,x,,0.5\n", &["50 x _ 1.234 no", "50 x _ 0.5 no"]);
    gives(&form, "age,grade,seen,tsh\n", &[]);
    fails(read(&form, "age,grade,seen,tsh\n50,x,,1.234\n"), &["`tsh`", "line 2", "decimal"]);
    let counts = trained("cells,y\n900,no\n1200,yes\n", json!({})).1;
    fails(read(&counts, "cells\n1.200\n"), &["`cells`", "line 2", "decimal"]);
    gives(&counts, "cells\n1.200\n0.5\n", &["1.2", "0.5"]);
    fails(read(&form, "age,grade,seen,tsh\n50%,x,,1\n"), &["`age`", "without per cent"]);
    fails(read(&form, "Age,grade,tsh\n50,x,1\n"), &["lacks 2 columns", "`age` (it has `Age`), `seen`"]);
    let notes = read(&form, "age,grade,seen,tsh\n455,x,,1\n50,x,,?\n").unwrap().notes;
    noted(&notes, &["missing values: `age` in 1 row, `seen` in all 2 rows, `tsh` in 1 row"]);
    noted(&notes, &["outside their range", "`age` in 1 row"]);
}

#[test]
fn a_model_of_a_table_without_a_header_reads_one_with_or_without() {
    let table = "no,61,a\nyes,45,b\nno,38,a\n";
    let form = trained(table, json!({ "columns": ["y", "age", "site"] })).1;
    for new in ["yes,50,b\n", ",50,b\n", "50,b\n", "site,age\nb,50\n", "y,age,site\nno,50,b\n"] {
        gives(&form, new, &["50 b"]);
    }
    fails(read(&form, "no,50,b,1\n"), &["line 1 has 4 values"]);
    fails(read(&form, "place,age\nb,50\n"), &["lacks 1 column", "`site`"]);
    gives(&trained(table, json!({ "header": false, "target": "column_1" })).1, "50,b\n", &["50 b"]);
}

#[test]
fn the_training_files_layout_is_not_demanded_of_a_file_with_a_header() {
    let form = trained("Title\nmore\nblood pressure|y\n61|no\n45|yes\n", json!({ "skip": 2, "delimiter": "|" })).1;
    gives(&form, "id,blood pressure\n1,50\n2,60\n3,70\n", &["50", "60", "70"]);
    gives(&form, "blood pressure\n50\n60\n70\n", &["50", "60", "70"]);
}

#[test]
fn identifiers_come_through_as_they_are_written() {
    let form = trained(csv("patient_id,age,y", 30, |row| format!("{row},{},{}", row % 7, row % 2)), json!({})).1;
    let read = read(&form, csv("age,patient_id", 400, |row| format!("1,{row:05}"))).unwrap();
    assert_eq!(read.identifiers, Vec::from_iter((0..400).map(|row| format!("{row:05}"))));
    gives(&form, "age\n3\n", &["3"]);
}

#[test]
fn parquet_and_workbooks_give_what_they_gave_in_training() {
    let fixtures: [&[u8]; 2] = [include_bytes!("fixtures/zstd.parquet"), include_bytes!("fixtures/second_sheet.xlsx")];
    for table in fixtures {
        let (frame, form) = trained(table, json!({ "types": { "seen": "date" } }));
        assert_eq!(read(&form, table).unwrap().rows, shown(&frame));
    }
}

#[test]
fn copied_rows_are_told_from_rows_that_are_alike_by_chance() {
    let mut random = Task::seeded(2).random("cells");
    let mut draw = |rows: usize, columns: usize, values: u32| {
        let mut cells = || (0..rows).map(|_| random.random_range(0..values).into()).collect();
        Frame { features: (0..columns).map(|column| Feature::numeric(format!("x{column}"), cells())).collect() }
    };
    for (columns, values) in [(3, 2), (6, 3), (8, 3), (10, 3), (12, 3), (5, 1000)] {
        for _ in 0..10 {
            let [mut training, mut cohort] = [500, 200].map(|rows| draw(rows, columns, values));
            assert!(copied_rows(&training, &cohort).unwrap().1);
            // Columns that depend on each other make more rows alike than shuffling them would.
            for frame in [&mut training, &mut cohort] {
                let twins =
                    frame.features.iter().map(|it| Feature { name: format!("{} again", it.name), ..it.clone() });
                frame.features.extend(Vec::from_iter(twins));
            }
            let (alike, are_chance) = copied_rows(&training, &cohort).unwrap();
            // A stray pair or two, where the training rows happen to have none, cannot be told from a copy.
            assert!(are_chance || alike.len() < 6, "{columns} columns, {} rows", alike.len());
        }
    }
    let (coarse, fine) = (draw(500, 8, 3), draw(500, 5, 1000));
    let first = Vec::from_iter(0..40);
    assert_eq!(copied_rows(&coarse, &coarse.take(&first)).unwrap(), (first, false));
    let (training, cohort) = (fine.take(&Vec::from_iter(0..300)), fine.take(&Vec::from_iter((299..500).rev())));
    assert_eq!(copied_rows(&training, &cohort).unwrap(), (vec![200], false));
    let stacked = training.take(&Vec::from_iter(0..300).repeat(6));
    assert_eq!(copied_rows(&stacked, &cohort).unwrap(), (vec![200], false));
}

#[test]
fn markers_with_a_decimal_comma_and_bare_zeros_among_per_cents_hold_throughout_a_long_table() {
    for distinct in [100, 1000] {
        let cells = |row: usize| match row % distinct {
            0 => ("999,9".to_owned(), "0".to_owned()),
            value => (format!("{value},5"), format!("{value}%")),
        };
        let line = |row: usize| format!("{};{};{}\n", cells(row).0, cells(row).1, row % 2);
        let table = "lab;share;y\n".to_owned() + &String::from_iter((0..100_000).map(line));
        let (frame, form) = trained(&table, json!({ "missing": ["999,9"] }));
        let expected = |row| match row % distinct {
            0 => "_ 0".to_owned(),
            value => format!("{value}.5 {value}"),
        };
        let (expected, found) = (Vec::from_iter((0..100_000).map(expected)), read(&form, &table).unwrap());
        assert!(found.batches > 1 && shown(&frame) == expected && found.rows == expected, "{distinct} values");
    }
}
