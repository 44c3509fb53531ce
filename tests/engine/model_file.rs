//! Model files that are damaged, foreign or made up. `FOLDWISE_STRESS=1` tries twenty times as many.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use foldwise::api::{Column, Digest, Random, Table, Task, Text};
use foldwise::model::{Input, Model, Request, Scope};
use foldwise::{KINDS, Options, Project};
use foldwise_cache::parquet_file;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::export::every_model;
use crate::support::{Study, table, tries};

type Entries = BTreeMap<String, Vec<u8>>;

fn unpacked(bytes: &[u8]) -> Entries {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let entry = |place| {
        let (mut entry, mut bytes) = (archive.by_index(place).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(entry.name_raw().to_vec()).unwrap(), bytes)
    };
    let count = zip::ZipArchive::new(Cursor::new(bytes)).unwrap().len();
    (0..count).map(entry).collect()
}

/// With the list of hashes made anew, unless it is to stay.
fn packed(mut entries: Entries, keeps_sums: bool) -> Vec<u8> {
    let old = entries.remove("B3SUMS").unwrap();
    let new = String::from_iter(entries.iter().map(|(name, bytes)| format!("{}  {name}\n", Digest::of_bytes(bytes))));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in entries.into_iter().chain([("B3SUMS".into(), if keeps_sums { old } else { new.into() })]) {
        archive.start_file(name, options).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn with_manifest(bytes: &[u8], keeps_sums: bool, change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut entries = unpacked(bytes);
    let mut manifest = serde_json::from_slice(&entries["model.json"]).unwrap();
    change(&mut manifest);
    entries.insert("model.json".into(), manifest.to_string().into());
    packed(entries, keeps_sums)
}

/// Opens a model and explains some rows with it.
fn answers(bytes: &[u8]) -> Result<Vec<f64>, String> {
    let mut values = Vec::new();
    let input = Input::stream("rows", Cursor::new(table(6) + "1e30,-1e30,east,ill\n"));
    let request = Request { explain: true, ..Request::default() };
    let scored = Model::from_bytes(bytes, &KINDS).and_then(|model| {
        model.score(input, &request, |scored| {
            values.extend(scored.probabilities.values);
            Ok(())
        })
    });
    scored.map(|_| values).map_err(|error| format!("{error:#}"))
}

fn linear_model() -> (Study, Vec<u8>) {
    let study = Study::new();
    study.export("linear");
    let bytes = std::fs::read(study.path("model.foldwise")).unwrap();
    (study, bytes)
}

#[test]
fn a_foreign_later_or_altered_file_is_named_as_such() {
    let (study, bytes) = linear_model();
    study.foldwise("predict table.csv model.foldwise").exits(1).says("table.csv: it is no model file");
    let refuses = |keeps_sums, pointer: &str, value: Value, reason: &str| {
        let changed = with_manifest(&bytes, keeps_sums, |it| *it.pointer_mut(pointer).unwrap() = value);
        let message = answers(&changed).unwrap_err();
        assert!(message.contains(reason), "{message}");
    };
    refuses(true, "/classes/0", json!("fine"), "\"model.json\" is not what was exported");
    refuses(true, "/foldwise-model", json!(2), "format 2, which needs a later foldwise");
    refuses(false, "/members/0/steps/3/stage/version", json!(99), "version 99 of `logistic-regression`");
    refuses(false, "/members/0/steps/3/from/0", json!(3), "comes before its input");

    let program = json!({ "kind": "command", "version": 1, "settings": {} });
    refuses(false, "/members/0/steps/3/stage", program.clone(), "would run a program");
    refuses(false, "/members/0/steps/3/model", program, "would run a program");
}

#[test]
fn a_cut_or_changed_file_is_refused_or_gives_the_same_answers() {
    let (bytes, mut random) = (linear_model().1, Random::seed_from_u64(1));
    let expected = answers(&bytes).unwrap();
    for _ in 0..tries(150, 3000) {
        let (place, mut changed) = (random.random_range(0..bytes.len()), bytes.clone());
        assert!(answers(&bytes[..place]).is_err());
        changed[place] ^= random.random_range(1..=255);
        // Some bytes of an archive, such as its dates, mean nothing.
        assert!(answers(&changed).map_or_else(|error| !error.contains("panicked"), |found| found == expected));
    }
}

/// One change that leaves a valid table, and what it was.
fn odd_table(table: Table, random: &mut Random) -> (Table, String) {
    let (rows, count) = (table.rows(), table.columns().len());
    let (row, place) = (random.random_range(0..rows.max(1)), random.random_range(0..count));
    let kept: Option<Vec<usize>> = match random.random_range(0..16) {
        0 => Some(Vec::new()),
        1 => Some((0..row).collect()),
        2 => Some((0..rows).filter(|&it| it != row).collect()),
        3 => Some((0..rows).rev().collect()),
        4 => Some((0..rows).chain(row..rows).collect()),
        _ => None,
    };
    if let Some(kept) = kept.or((rows == 0).then(Vec::new)) {
        return (table.take(&kept), format!("{} of its {rows} rows", kept.len()));
    }
    let mut columns = table.into_columns();
    let mut name = columns[place].0.clone();
    let float = *[f64::NAN, f64::INFINITY, -1.0, 0.0, 0.5, 3.0, 1e9, -1e300].choose(random).unwrap();
    let index = *[0, 1, 2, 3, row as u32, rows as u32, 1000, 1 << 31, u32::MAX - 1, u32::MAX].choose(random).unwrap();
    match (random.random_range(0..10), &mut columns[place].1) {
        (0, _) if count > 1 => drop(columns.remove(place)),
        (1, column) => *column = vec![index; rows].into(),
        (2, column) => *column = column.take(&vec![row; rows]),
        (_, Column::Bool(values)) => values[row] ^= true,
        (_, Column::Index(values)) => values[row] = index,
        (_, Column::Float32(values)) => values[row] = float as f32,
        (_, Column::Float(values)) => values[row] = float,
        (_, Column::Text(text)) if name == "json" => {
            let mut description = serde_json::from_str(text.get(0).unwrap()).unwrap();
            name += &odd_json(&mut description, random);
            *text = Text::from_iter([description.to_string()]);
        }
        (_, Column::Text(text)) => {
            let new = *[None, Some("other"), text.get(0), text.get(rows - 1)].choose(random).unwrap();
            *text = Text::from_options((0..rows).map(|it| if it == row { new } else { text.get(it) }));
        }
    }
    let table = Table::new().with_all(columns);
    (table, format!("`{name}` changed in row {row} ({index}, {float})"))
}

/// Replaces or shortens one value somewhere below this one, and says where.
fn odd_json(value: &mut Value, random: &mut Random) -> String {
    let goes_down = random.random_range(0..8) > 0;
    let mut children: Vec<(String, &mut Value)> = match value {
        Value::Array(items) => items.iter_mut().enumerate().map(|(place, it)| (place.to_string(), it)).collect(),
        Value::Object(map) => map.iter_mut().filter(|it| it.0 != "provenance").map(|it| (it.0.clone(), it.1)).collect(),
        _ => Vec::new(),
    };
    if goes_down && !children.is_empty() {
        let (name, child) = children.swap_remove(random.random_range(0..children.len()));
        return format!("/{name}{}", odd_json(child, random));
    }
    let kind = KINDS.choose(random).unwrap().name;
    match (random.random_range(0..4), &mut *value) {
        (0, Value::Array(items)) => drop(items.pop()),
        (1, Value::Array(items)) => items.extend(items.first().cloned()),
        (2, Value::Array(items)) => items.reverse(),
        (_, Value::Array(items)) => items.clear(),
        (0, _) => *value = Value::Null,
        (_, Value::Number(_)) => *value = json!([0, 1, 2, 1_000_000_000].choose(random)),
        (_, Value::Bool(flag)) => *flag ^= true,
        _ => *value = json!([kind, kind, "age", "site", "date", "categorical", ""].choose(random)),
    }
    format!(" = {value:.60}", value = value.to_string())
}

#[test]
fn no_kind_panics_on_odd_parts_whose_hashes_are_right() {
    let (study, models) = every_model();
    let pipeline = study.pipeline();
    let options = Options { stages: models.clone(), ..Options::default() };
    let run = foldwise::run(&pipeline, &Project::of(&pipeline.path, None).unwrap(), &options, &mut ()).unwrap();
    let (mut panics, mut refused) = (Vec::new(), 0);
    for model in &models {
        let fitted = Model::of(&run.results, model, Scope::Fold { repeat: 0, fold: 0 }).unwrap();
        let bytes = fitted.to_bytes(true).unwrap();
        let (entries, mut random) = (unpacked(&bytes), Task::seeded(2).random(model));
        let tables = Vec::from_iter(entries.keys().filter(|name| name.ends_with(".parquet")));
        for attempt in 0..tries(16, 320) {
            let mut change = String::new();
            let odd = if attempt % 4 == 0 {
                with_manifest(&bytes, false, |manifest| change = odd_json(manifest, &mut random))
            } else {
                // The later of two, since every model has the same preprocessing.
                let name = tables.choose(&mut random).max(tables.choose(&mut random)).unwrap();
                let (table, what) = odd_table(parquet_file::decode(entries[*name].clone()).unwrap(), &mut random);
                change = format!("{name}: {what}");
                let changed = (name.to_string(), parquet_file::encode(&table).unwrap());
                packed(entries.clone().into_iter().chain([changed]).collect(), false)
            };
            // Shown with --nocapture, to name a change that hangs.
            println!("{model}, {change}");
            let Err(error) = answers(&odd) else { continue };
            refused += 1;
            panics.extend(error.contains("panicked").then(|| format!("{model}, {change}: {error}")));
        }
    }
    assert!(panics.is_empty() && refused > 4 * models.len(), "{refused} refused\n{}", panics.join("\n"));
}
