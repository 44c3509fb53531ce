//! One stage in a lock file: what it is, and what came of it. It holds no cell of the table.

use std::collections::BTreeMap;

use foldwise_analysis::metrics::Metric;
use foldwise_api::{Digest, Stage};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{has_block, steps_of};
use crate::Results;
use crate::results::{DataFacts, FoldFacts};
use crate::spec::{NodeId, Pipeline};

/// Enough to tell two folds apart, and short enough to read.
const FOLD_DIGITS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub definition: Definition,
    pub measured: Measured,
}

/// What follows from the pipeline file alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub kind: String,
    pub version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Json>,
    /// The kind, version and parameters of the steps that lead to a model and have no block of their own.
    #[serde(default)]
    pub steps: BTreeMap<String, BTreeMap<String, Json>>,
    /// Not part of the recipe, but the one sign of other data when the data is not at hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sha256: Vec<String>,
    pub recipe: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// Of the table that the results come from.
    pub data: Digest,
    /// Of the columns that the split cuts by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Digest>,
    /// Of the stage's results.
    pub digest: Digest,
    /// Rows per class of a table, or per fold in each role.
    #[serde(default)]
    pub rows: BTreeMap<String, Vec<usize>>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub repeats: usize,
    /// A binary model's positive class, as its place in the sorted classes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positive: Option<usize>,
    /// Which patients each fold tests, as a digest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<String>,
    #[serde(default)]
    pub metrics: BTreeMap<Metric, Vec<Option<f64>>>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Block {
    /// Of a complete stage.
    pub fn of(results: &Results, stage: NodeId) -> Self {
        let (plan, data) = (&results.plan, results.data_facts(stage));
        let node = &plan.pipeline.nodes[stage];
        let mut measured = Measured {
            data: data.digest,
            group: Measured::group_of(plan.pipeline, stage, data),
            digest: results.stage_digest(stage),
            rows: BTreeMap::new(),
            repeats: 0,
            positive: data.positive.filter(|_| node.is_model()),
            folds: Vec::new(),
            metrics: BTreeMap::new(),
        };
        if matches!(node.stage, Stage::Source(_)) {
            measured.digest = data.digest;
            measured.rows.insert("classes".into(), data.class_counts.clone());
        } else if has_block(node) {
            let folds: Vec<&FoldFacts> = plan.places(stage).map(|place| results.fold_facts(stage, place)).collect();
            let sizes =
                |role: &str, size: fn(&&FoldFacts) -> usize| (role.to_owned(), folds.iter().map(size).collect());
            measured.rows = BTreeMap::from([
                sizes("train", |fold| fold.train_rows),
                sizes("validation", |fold| fold.validation_rows),
                sizes("test", |fold| fold.test_rows),
            ]);
            measured.repeats = node.folds_among(&plan.pipeline.nodes).0;
            measured.folds = folds.iter().map(|fold| format!("{:.FOLD_DIGITS$}", fold.identity)).collect();
            for place in plan.places(stage).filter(|_| node.is_model()) {
                for (&metric, &value) in &results.facts(plan.predict(stage, place)).metrics {
                    measured.metrics.entry(metric).or_default().push(value);
                }
            }
        }
        Self { definition: Definition::of(plan.pipeline, stage), measured }
    }

    /// Equal for results of the same recipe on the same data, however a machine rounded them.
    pub fn identity(&self) -> (Digest, Digest, Option<Digest>) {
        (self.definition.recipe, self.measured.data, self.measured.group)
    }
}

impl Measured {
    pub fn group_of(pipeline: &Pipeline, stage: NodeId, data: &DataFacts) -> Option<Digest> {
        data.groups_of(&pipeline.nodes[pipeline.nodes[stage].split?])
    }

    /// A metric's values in the folds where it is defined.
    pub fn defined(&self, metric: Metric) -> Vec<f64> {
        self.metrics.get(&metric).into_iter().flatten().flatten().copied().collect()
    }

    /// Test rows over all others, which the corrected t-test needs.
    pub fn test_to_train(&self) -> f64 {
        let total = |role: &str| self.rows.get(role).into_iter().flatten().map(|&rows| rows as f64).sum::<f64>();
        total("test") / (total("train") + total("validation"))
    }
}

impl Definition {
    pub fn of(pipeline: &Pipeline, stage: NodeId) -> Self {
        let node = &pipeline.nodes[stage];
        let parameters = |id: NodeId| pipeline.nodes[id].parameters.as_object().cloned().into_iter().flatten();
        let step = |id: NodeId| {
            let step = &pipeline.nodes[id];
            let identity = [("kind".into(), step.kind.name.into()), ("version".into(), step.kind.version.into())];
            (step.bare_name.clone(), parameters(id).chain(identity).collect())
        };
        Self {
            kind: node.kind.name.into(),
            version: node.kind.version,
            from: pipeline.names_of(&node.parents),
            parameters: parameters(stage).collect(),
            steps: steps_of(pipeline, stage).map(step).collect(),
            sha256: node.checksums(),
            recipe: node.recipe,
        }
    }
}
