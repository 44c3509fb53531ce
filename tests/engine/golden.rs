//! Fails when a kind's results change and its version does not, since caches would then serve outdated results.

use std::collections::BTreeMap;

use foldwise::api::{Cell, Column, Stage};
use foldwise::{KINDS, Options, Project, Status};
use serde::{Deserialize, Serialize};

use crate::support::{Study, assert_is_file, is_blessing, repository};

const FILE: &str = "tests/engine/expected/golden.json";
/// Processors round sums differently, and networks work in single precision.
const TOLERANCE: f64 = 1e-3;

#[derive(Serialize, Deserialize)]
struct Golden {
    /// Covers the kind's version and defaults, and those of the stages above it.
    recipe: String,
    /// Of each table.
    sums: BTreeMap<String, f64>,
}

/// A stage of every kind, named after it. A `command` stage's results are its program's.
pub fn pipeline() -> String {
    let mut text = "stages:\n  load: { kind: load, path: table.csv, target: outcome }\n".to_owned();
    for kind in KINDS.iter().filter(|kind| !["load", "command"].contains(&kind.name)) {
        let stage = (kind.build)(&serde_json::json!({})).map(|(stage, _)| stage).ok();
        let mut settings = match (kind.name, stage) {
            ("split", _) => "from: load, folds: 2, validation: 0.25",
            ("impute", _) => "from: split",
            ("encode", _) => "from: impute",
            ("scale", _) => "from: encode, method: min-max",
            ("significance-test", _) => "from: evaluate",
            ("report", _) => "from: [evaluate, explain, significance-test]",
            ("evaluate", _) => "from: [gaussian-nb, logistic-regression]",
            ("explain", _) => "from: logistic-regression, rows: 2",
            ("tune", _) => "from: random-forest, trials: 3",
            ("cfa-sa", _) => "from: gaussian-nb, evaluations: 12",
            ("ensemble", _) => "from: [gaussian-nb, logistic-regression]",
            (_, Some(Stage::Combine(_))) => "from: gaussian-nb",
            _ => "from: scale",
        }
        .to_owned();
        let schema = (kind.schema)();
        for (setting, small) in [("trees", 3), ("epochs", 2), ("anneal_epochs", 1)] {
            settings.extend(schema["properties"].get(setting).map(|_| format!(", {setting}: {small}")));
        }
        text += &format!("  {0}: {{ kind: {0}, {settings} }}\n", kind.name);
    }
    text
}

/// Moves with every value and with their order, and only slightly with rounding.
fn weighted_sum(column: &Column) -> f64 {
    let size = |cell| match cell {
        Cell::Null => 0.5,
        Cell::Bool(value) => f64::from(value),
        Cell::Index(value) => f64::from(value).asinh(),
        Cell::Float(value) => value.clamp(-1e30, 1e30).asinh(),
        Cell::Text(text) => (text.len() as f64).asinh(),
    };
    (0..column.len()).map(|row| size(column.cell(row)) * (1.0 + (row % 7) as f64)).sum::<f64>()
        / (column.len().max(1) as f64).sqrt()
}

#[test]
fn every_kind_gives_the_results_that_its_version_gave() {
    let study = Study::of(&pipeline());
    let pipeline = study.pipeline();
    let run =
        foldwise::run(&pipeline, &Project::of(&pipeline.path, None).unwrap(), &Options::default(), &mut ()).unwrap();
    assert_eq!(run.outcomes.iter().find(|(_, it)| it.status == Status::Failed).map(|(_, it)| &it.reason), None);

    let text = std::fs::read_to_string(repository().join(FILE)).unwrap_or("{}".into());
    let mut expected: BTreeMap<String, Golden> = serde_json::from_str(&text).unwrap();
    let mut actual = BTreeMap::new();
    for (stage, node) in pipeline.nodes.iter().enumerate() {
        let mut sums = BTreeMap::new();
        for task in run.results.plan.tasks_of(stage) {
            for (name, table) in &run.results.artifact(task).unwrap().tables {
                *sums.entry(name.clone()).or_default() +=
                    table.columns().iter().map(|(_, it)| weighted_sum(it)).sum::<f64>();
            }
        }
        let fresh = Golden { recipe: format!("{:.16}", node.recipe), sums };
        let golden = match expected.remove(&node.name).filter(|golden| golden.recipe == fresh.recipe) {
            Some(golden) => {
                let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * a.abs().max(1.0).sqrt();
                let is_same = golden.sums.keys().eq(fresh.sums.keys())
                    && golden.sums.values().zip(fresh.sums.values()).all(is_near);
                assert!(
                    is_same,
                    "the results of `{}` changed, so raise its VERSION:\n{:?}\n{:?}",
                    node.name, golden.sums, fresh.sums
                );
                golden
            }
            None => {
                assert!(is_blessing(), "`{}` has a new version or default: run FOLDWISE_BLESS=1 cargo test", node.name);
                fresh
            }
        };
        actual.insert(node.name.clone(), golden);
    }
    assert_is_file(FILE, &(serde_json::to_string_pretty(&actual).unwrap() + "\n"));
}
