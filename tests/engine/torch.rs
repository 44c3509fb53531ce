//! Real networks under a lease, on libtorch's CPU device.

use serde_json::Value;

use crate::support::{Output, PIPELINE, Study, table};

fn overlap(a: &Value, b: &Value) -> bool {
    a["started"].as_f64() < b["finished"].as_f64() && b["started"].as_f64() < a["finished"].as_f64()
}

#[test]
fn networks_take_turns_on_the_device_while_baselines_run_beside_them() {
    let study = Study::of(&PIPELINE.replace("c: 1", &format!("each: {{ c: {:?} }}", (1..=30).collect::<Vec<_>>())));
    study.write("table.csv", &table(600));
    study.add("gates: { kind: gate-train, from: scaled, width: 8, epochs: 3, anneal_epochs: 2 }");
    study.add("pruned: { kind: transformer-train, from: gates, width: 8, epochs: 3 }");
    study.add("net: { kind: mlp, from: scaled, epochs: 10 }");
    study.add("why: { kind: explain, from: pruned, rows: 2, background: 2, methods: [shap] }");
    let mut run = study.binary("run study.yaml --json --device torch-cpu");
    let tasks = Output::of(run.env("FOLDWISE_LEASES", study.path(""))).exits(0).tasks();

    let (leased, others): (Vec<&Value>, Vec<&Value>) = tasks.0.iter().partition(|task| task["device"] == "torch-cpu");
    assert_eq!(leased.len(), 4 * 3, "three folds of three fits and an explanation");
    assert!(leased.iter().all(|a| leased.iter().all(|b| a["stage"] == b["stage"] || !overlap(a, b))));
    let fits: Vec<_> = leased.iter().filter(|task| task["stage"] == "gates").collect();
    assert!(fits.iter().all(|fit| fit["started"] == fits[0]["started"]), "a stage's folds share their launches");
    assert!(others.iter().any(|task| task["stage"] != "gates" && leased.iter().any(|it| overlap(task, it))));
    // The device is in no key.
    study.run("--device cpu").assert_ran(&[]);
}
