//! No file makes a reader panic, nor what is done with what it read.

use std::fs;

use anyhow::Result;
use foldwise::api::{Conform, Dataset, Device, Digest, FitData, Rows, SourceFile, Stage, Task, Transform};
use foldwise::{KINDS, Pipeline, Plan};
use serde_json::{Map, Value, json};

use crate::mutate::survives;
use crate::stage;
use crate::support::{Study, copy_folder, files, fixture, repository, table};

/// One fold through every data stage, and then through the kind at this place among the models.
fn study(data: &Dataset, model: usize) -> Result<()> {
    let (task, Stage::Split(splitter)) = (Task::seeded(1), stage("split", &json!({"folds": 2}))) else {
        unreachable!()
    };
    let fold = &splitter.split(data, &task)?.folds[0];
    let (mut train, mut test) = (data.rows.take(&fold.train), data.rows.take(&fold.test).frame);
    let fit_data = |train: &Rows| FitData::new(data.classes.names.clone(), train.clone(), None);
    let conform = Conform::to(&train.frame);
    (train.frame, test) = (conform.apply(&train.frame)?, conform.apply(&test)?);
    let scale = json!({"method": (["min-max", "standard", "quantile"][model % 3])});
    for (kind, settings) in [("impute", json!({})), ("encode", json!({})), ("scale", scale)].iter().take(2 + model % 2)
    {
        let Stage::Transform(transformer) = stage(kind, settings) else { unreachable!() };
        let transform = transformer.restore(&transformer.fit(&fit_data(&train), &task)?)?;
        (train.frame, test) = (transform.apply(&train.frame)?, transform.apply(&test)?);
    }
    let Stage::Resample(smote) = stage("smote", &json!({"tomek": "both"})) else { unreachable!() };
    train = smote.apply(&smote.fit(&fit_data(&train), &task)?, &train)?;

    static MODELS: std::sync::LazyLock<Vec<Stage>> = std::sync::LazyLock::new(|| {
        let short = |kind: &foldwise::api::Kind| {
            let schema = (kind.schema)();
            let sizes = ["trees", "epochs"].into_iter().filter(|size| schema["properties"].get(size).is_some());
            Some((kind.build)(&Map::from_iter(sizes.map(|size| (size.into(), 2.into()))).into()).ok()?.0)
        };
        let own = KINDS.iter().filter(|kind| kind.name != "command");
        own.filter_map(short).filter(|stage| matches!(stage, Stage::Model(_))).collect()
    });
    let Stage::Model(learner) = &MODELS[model / 6 % MODELS.len()] else { unreachable!() };
    learner.restore(&learner.fit(&fit_data(&train), &task)?, Device::Cpu)?.predict(&test).map(drop)
}

fn tables_are_read_or_refused(name: &str, seeds: &[Vec<u8>], settings: &[Value], cases: usize) {
    let sources = Vec::from_iter(settings.iter().map(|settings| stage("load", settings)));
    survives(name, seeds, cases, |case, number| {
        let Stage::Source(source) = &sources[number / seeds.len() % sources.len()] else { unreachable!() };
        let file = || vec![SourceFile { path: "table".into(), bytes: case.into() }];
        source.check_columns(&file()).ok();
        let Ok(artifact) = source.read(file(), &["site".into()]) else { return false };
        study(&source.restore(artifact).unwrap(), number / 5).ok();
        true
    });
}

#[test]
fn delimited_text() {
    let rows = |row: fn(usize) -> String| (0..24).map(|number| row(number) + "\r\n").collect::<String>();
    let exported = rows(|n| format!("{n:03};\"1.{n:03},5 €\";{}/01/2024;\"a\nb\";{}%;{};", n + 1, n % 7, n % 2));
    let spaced = rows(|n| format!("{}  <{} ({n}) ?  {}", n % 5, n % 3, ["no", "yes", "maybe"][n % 3]));
    let long = format!("dose,outcome\n{}", (0..300).map(|n| format!("{n}.5,{}\n", n % 2)).collect::<String>());
    let seeds = [
        table(24),
        table(24).replace(',', "\t"),
        format!("\u{feff}Visits\r\n\r\npatient_id;dose;seen;site;age;outcome;\r\n{exported}# end\r\n"),
        format!("age site dose note outcome\n{spaced}"),
        long,
    ];
    let settings = [
        json!({"target": "outcome"}),
        json!({"target": "outcome", "types": {"dose": "numeric"}, "missing_indicators": "dose", "encoding": "latin1"}),
        json!({"target": "outcome", "types": {"seen": "date"}, "classes": {"a": ["1", "i.*"], "b": ".*"}}),
        json!({"target": "column_2", "header": false, "skip": 1, "decimal": "comma"}),
    ];
    tables_are_read_or_refused("delimited", &seeds.map(String::into_bytes), &settings, 600);
}

#[test]
fn arff() {
    let head = "% Visits\n@RELATION r\n@attribute 'the age' numeric\n@attribute site {north,'so\\'uth'}\n\
                @attribute seen date \"yyyy-MM-dd\"\n@attribute outcome{a,b}\n@data\n";
    let dense =
        (0..16).map(|n| format!("{}.5,'so\\'uth',\"2024-01-02\",{} % c\n?,north,?,a\n", n % 9, ["a", "b"][n % 2]));
    let sparse = (0..16).map(|n| format!("{{0 {},1 \"north\", 3 b}}\n{{0 {n}.5}}\n", n % 7));
    let seeds = [dense.collect::<String>(), sparse.collect()].map(|rows| format!("{head}{rows}").into_bytes());
    tables_are_read_or_refused("arff", &seeds, &[json!({"target": "outcome"})], 300);
}

#[test]
fn parquet_and_workbooks() {
    let seeds = ["snappy.parquet", "zstd.parquet", "second_sheet.xlsx"].map(|name| fs::read(fixture(name)).unwrap());
    tables_are_read_or_refused("binary", &seeds, &[json!({"target": "y"})], 300);
}

#[test]
fn pipelines() {
    let folder = Study::empty();
    copy_folder(&repository().join("pipelines/parts"), &folder.path("parts"));
    let shipped =
        ["quickstart", "recurrence", "dfsel-ft"].map(|name| repository().join(format!("pipelines/{name}.yaml")));
    let mut seeds = Vec::from(shipped.map(|path| fs::read(path).unwrap()));
    seeds.push(include_bytes!("everything.yaml").into());
    seeds.extend([seeds[3].clone(), seeds[3].clone()]);
    survives("pipelines", &seeds, 150, |case, _| {
        fs::write(folder.path("study.yaml"), case).unwrap();
        match Pipeline::read(&folder.path("study.yaml"), &[], &KINDS) {
            Ok(pipeline) => Plan::new(&pipeline).tasks_of(0).len() == 1,
            Err(diagnostics) => diagnostics.to_string().is_empty(),
        }
    });
}

/// Says whether the last command passed.
fn commands_end_in_order(study: &Study, commands: &[&str]) -> bool {
    commands.iter().fold(false, |_, command| {
        let output = study.foldwise(command);
        assert!(
            matches!(output.code, Some(0..=2)) && !output.stderr.contains("panicked"),
            "{command}: {}",
            output.stderr
        );
        output.code == Some(0)
    })
}

#[test]
fn lock_files() {
    let study = Study::in_git();
    survives("locks", &[study.read("study.lock").into()], 16, |case, number| {
        fs::write(study.path("study.lock"), case).unwrap();
        let other = ["diff study.yaml", "run study.yaml", "diff study.yaml", "cache gc --dry-run"][number % 4];
        commands_end_in_order(&study, &["status study.yaml --check"]) & commands_end_in_order(&study, &[other])
    });
}

/// A record's hash only shows damage. One from a shared cache may be sealed well and still say anything.
#[test]
fn cache_records_and_ledgers() {
    let study = Study::of(&crate::support::PIPELINE.replace("folds: 3", "folds: 2"));
    study.run("--name kept");
    let pristine = Study::empty();
    copy_folder(&study.path(".foldwise"), &pristine.path(""));
    let paths = [files(&study.path(".foldwise/records")), files(&study.path(".foldwise/runs"))].concat();
    let json = |path| fs::read_to_string(path).unwrap().split_once('\n').unwrap().1.into();
    let seeds: Vec<Vec<u8>> = paths.iter().map(json).collect();
    survives("records", &seeds, seeds.len(), |case, number| {
        copy_folder(&pristine.path(""), &study.path(".foldwise"));
        let seal = format!("foldwise 1 {}\n", Digest::of_bytes(case));
        fs::write(&paths[number % paths.len()], [seal.as_bytes(), case].concat()).unwrap();
        let others = ["status study.yaml", "diff study.yaml kept", "show study.yaml linear", "cache gc --dry-run"];
        let is_sound = commands_end_in_order(&study, &[others[number / paths.len() % others.len()], "cache verify"]);
        is_sound & commands_end_in_order(&study, &["run study.yaml --force bayes --force scores"])
    });
}
