//! The user's program: nearest class mean of `age`. It is this test binary, started again, so it needs no Python.
//!
//! Each start is noted in `starts.log`. The parameter `fault` makes it misbehave, and `stays` wait for more rows.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use foldwise::api::Table;
use foldwise_cache::parquet_file;
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use serde_json::{Value, json};

/// The test that acts as the program when it is given a step and a folder.
const HOST: &str = "command::a_program_is_scored_and_fits_on_no_test_row";

/// The `run` setting.
pub fn command_line() -> String {
    json!([std::env::current_exe().unwrap(), "--exact", HOST, "--nocapture", "--"]).to_string()
}

/// Returns only if this process is not the program.
pub fn act() {
    let arguments: Vec<String> = std::env::args().collect();
    let [.., step, folder] = &arguments[..] else { return };
    let folder = PathBuf::from(folder);
    let Ok(task) = fs::read(folder.join("task.json")) else { return };
    let mut task: Value = serde_json::from_slice(&task).unwrap();
    if step == "fit" {
        fit(&folder, &mut task)
    } else {
        predict(&folder, &task)
    }
    task["step"] = step.as_str().into();
    task["gpus"] = std::env::var("CUDA_VISIBLE_DEVICES").ok().into();
    task["folder"] = json!(folder);
    File::options()
        .create(true)
        .append(true)
        .open("starts.log")
        .unwrap()
        .write_all(format!("{task}\n").as_bytes())
        .unwrap();
    std::process::exit(0);
}

fn column(file: &Path, name: &str) -> Vec<f64> {
    let rows = SerializedFileReader::new(File::open(file).unwrap()).unwrap().into_iter().map(Result::unwrap);
    let number = |row: parquet::record::Row| match row.get_column_iter().find(|it| it.0 == name).unwrap().1 {
        Field::Double(value) => *value,
        Field::Long(value) => *value as f64,
        other => panic!("{other}"),
    };
    rows.map(number).collect()
}

fn fit(folder: &Path, task: &mut Value) {
    let (ages, labels) =
        (column(&folder.join("train.parquet"), "age"), column(&folder.join("train_labels.parquet"), "label"));
    let mean = |class: f64| {
        let own: Vec<f64> = ages.iter().zip(&labels).filter(|it| *it.1 == class).map(|it| *it.0).collect();
        own.iter().sum::<f64>() / own.len() as f64
    };
    match task["parameters"]["fault"].as_str() {
        Some("crash") => {
            (0..500).for_each(|line| println!("line {line}"));
            eprintln!("ValueError: no good");
            std::process::exit(3)
        }
        Some("no-model") => return,
        Some("edit") => fs::write("model.txt", "edited in mid-run").unwrap(),
        _ => {}
    }
    fs::create_dir(folder.join("model/inner")).unwrap();
    fs::write(folder.join("model/inner/means.json"), json!([mean(0.0), mean(1.0)]).to_string()).unwrap();
    fs::write(folder.join("model/bytes"), [255; 5]).unwrap();
    let validation = Some(folder.join("validation.parquet")).filter(|file| file.exists());
    task["seen"] = [ages.clone(), validation.map_or(Vec::new(), |file| column(&file, "age"))].concat().into();
    task["files"] = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
}

fn predict(folder: &Path, task: &Value) {
    assert_eq!(fs::read(folder.join("model/bytes")).unwrap(), [255; 5]);
    let means: [f64; 2] = serde_json::from_slice(&fs::read(folder.join("model/inner/means.json")).unwrap()).unwrap();
    let (fault, softness) =
        (task["parameters"]["fault"].as_str(), task["parameters"]["softness"].as_f64().unwrap_or(5.0));
    loop {
        let first_class =
            |age: &f64| 1.0 / (1.0 + (((age - means[0]).abs() - (age - means[1]).abs()) / softness).exp());
        let mut first: Vec<f64> = column(&folder.join("rows.parquet"), "age").iter().map(first_class).collect();
        let mut names = [0, 1].map(|class| format!("p_{}", task["classes"][class].as_str().unwrap()));
        match fault {
            Some("short") => _ = first.pop(),
            Some("nan") => first[2] = f64::NAN,
            Some("scores") => first[0] = -1.5,
            Some("classes") => names[1] = "p_1".into(),
            Some("silent") => return,
            _ => {}
        }
        let total = if fault == Some("sum") { 1.0 + 0.01 } else { 1.0 };
        let second: Vec<f32> = first.iter().map(|it| (total - it).min(1.0) as f32).collect();
        let answer = parquet_file::encode(&Table::new().with(&names[1], second).with(&names[0], first)).unwrap();
        fs::write(
            folder.join("probabilities.parquet"),
            if fault == Some("csv") { b"p_ill,p_well".into() } else { answer },
        )
        .unwrap();
        if task["parameters"]["stays"] != true {
            return;
        }
        fs::write(folder.join("ready"), "").unwrap();
        if std::io::stdin().lines().next().is_none() {
            return;
        }
    }
}
