//! Guesses at a task's memory and time, from the size of its table and the settings that multiply work.
//!
//! They decide only when and where a task runs, never its result. Memory is guessed high.

use std::collections::HashMap;

use foldwise_api::{Feature, Stage, Values};

use crate::plan::{Task, TaskId, Work};
use crate::results::Results;
use crate::spec::{Node, NodeId};

const BYTES_PER_VALUE: f64 = 8.0;
/// A row's place in a fold: in lists, in a table and in a Parquet file.
const BYTES_PER_ASSIGNMENT: f64 = 40.0;
/// With its branch, as it is grown, as a table and as a Parquet file.
const BYTES_PER_LEAF: f64 = 150.0;
/// A tree that nothing limits, on noisy labels.
const ROWS_PER_LEAF: f64 = 6.0;
/// Seconds per value of the table.
const TO_PREPARE: f64 = 3e-8;
const TO_GROW_A_TREE: f64 = 1e-8;
const TO_TRAIN_AN_EPOCH: f64 = 5e-7;
/// Any other model counts as this many trees.
const FEWEST_TREES: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// At the task's peak.
    pub bytes: u64,
    /// The part of that which is its fold's rows, and which later tasks can use again.
    pub rows: u64,
}

/// Of the rows that a stage works on.
#[derive(Clone, Copy, Default)]
struct Shape {
    rows: f64,
    width: f64,
    classes: f64,
}

impl Shape {
    fn bytes(self) -> f64 {
        BYTES_PER_VALUE * self.rows * self.width
    }
}

/// Ask only about tasks whose `load` stage is finished, and about the time of those whose split is.
pub struct Estimates<'a> {
    results: &'a Results<'a>,
    shapes: HashMap<NodeId, Shape>,
    /// The bytes of the tables that have been asked about. They stay in memory.
    pub tables: u64,
}

impl<'a> Estimates<'a> {
    pub fn new(results: &'a Results) -> Self {
        Self { results, shapes: HashMap::new(), tables: 0 }
    }

    pub fn memory(&mut self, task: TaskId) -> Footprint {
        let Task { node, work } = self.results.plan.task(task);
        // A step holds the rows that it is given and those that it makes, and a model its own copy of them.
        let (stage, copies) = match work {
            Work::Load => return Footprint::default(),
            Work::Gather => {
                let bytes = self.node(node).models.iter().map(|&model| self.predictions(model)).sum::<f64>();
                return Footprint { bytes: bytes as u64, rows: 0 };
            }
            Work::Predict(_) => return self.with_model(node, 0.0, 3.0 / self.folds(node).1),
            Work::Split { .. } => {
                let bytes = BYTES_PER_ASSIGNMENT * self.shape(node).rows * self.folds(node).1;
                return Footprint { bytes: bytes as u64, rows: 0 };
            }
            Work::Explain { model, .. } => (model, 2.0),
            _ if matches!(self.node(node).stage, Stage::Search(_) | Stage::Combine(_)) => (node, 3.0),
            _ => (node, 2.0),
        };
        self.with_model(stage, 1.0, copies)
    }

    fn with_model(&mut self, stage: NodeId, kept_copies: f64, copies: f64) -> Footprint {
        let (shape, pipeline) = (self.shape(stage), self.results.plan.pipeline);
        let trees = |learner: NodeId| {
            let node = self.node(learner);
            let node = if matches!(node.stage, Stage::Search(_)) { self.node(node.parents[0]) } else { node };
            let limits = [setting(node, "max_depth").map(f64::exp2), setting(node, "max_leaves")];
            let leaves = limits.into_iter().flatten().fold(shape.rows / ROWS_PER_LEAF, f64::min);
            setting(node, "trees").unwrap_or(0.0) * leaves * BYTES_PER_LEAF * (shape.classes / 2.0)
        };
        let models: f64 = pipeline.learners_of(stage).into_iter().map(trees).sum();
        // Gradients, scores, weights and orders.
        let per_row = 4.0 * BYTES_PER_VALUE * shape.rows * shape.classes;
        Footprint {
            bytes: (copies * shape.bytes() + per_row + models) as u64,
            rows: (kept_copies * shape.bytes()) as u64,
        }
    }

    /// As tables, as matrices, and sorted.
    fn predictions(&mut self, model: NodeId) -> f64 {
        let shape = self.shape(self.results.plan.pipeline.source_of(model));
        3.0 * BYTES_PER_VALUE * shape.rows * (shape.classes + 1.0) * self.folds(model).0
    }

    /// On one core. A prediction counts as part of its fit.
    pub fn seconds(&mut self, task: TaskId) -> f64 {
        let Task { node: id, work } = self.results.plan.task(task);
        let node = self.node(id);
        match (work, &node.stage) {
            (Work::Load | Work::Split { .. } | Work::Predict(_) | Work::Gather, _) => 0.0,
            (Work::Explain { model, .. }, _) => self.cost_of_learners(model),
            (Work::Trial { .. }, Stage::Search(searcher)) => {
                searcher.inner_folds() as f64 * self.cost_of_fit(node.parents[0])
            }
            (Work::Fit(place), Stage::Combine(combiner))
                if !self.results.fold_facts(id, place).is_validation_enough(combiner.held_out()) =>
            {
                combiner.held_out().inner_folds as f64 * self.cost_of_learners(id)
            }
            _ => self.cost_of_fit(id),
        }
    }

    fn cost_of_learners(&mut self, model: NodeId) -> f64 {
        self.results.plan.pipeline.learners_of(model).into_iter().map(|learner| self.cost_of_fit(learner)).sum()
    }

    fn cost_of_fit(&mut self, stage: NodeId) -> f64 {
        let (node, shape) = (self.node(stage), self.shape(stage));
        let per_value = match (&node.stage, setting(node, "epochs")) {
            (Stage::Search(searcher), _) => {
                let inner_fits = setting(node, "evaluations").unwrap_or(0.0) * searcher.inner_folds() as f64;
                return (1.0 + inner_fits) * self.cost_of_fit(node.parents[0]);
            }
            (Stage::Model(_), Some(epochs)) => epochs * TO_TRAIN_AN_EPOCH,
            (Stage::Model(_), None) => setting(node, "trees").unwrap_or(0.0).max(FEWEST_TREES) * TO_GROW_A_TREE,
            _ => TO_PREPARE,
        };
        per_value * shape.rows * shape.width
    }

    fn shape(&mut self, stage: NodeId) -> Shape {
        if let Some(&shape) = self.shapes.get(&stage) {
            return shape;
        }
        // The task itself reports a table that cannot be read.
        let Ok(data) = self.results.dataset(stage) else { return Shape::default() };
        let (node, features) = (self.node(stage), &data.rows.frame.features);
        let mut shape = match node.parents[..] {
            [] => Shape {
                rows: data.rows.len() as f64,
                width: features.len() as f64,
                classes: data.classes.names.len() as f64,
            },
            ref parents => {
                let widest = |one: Shape, other: Shape| if other.bytes() > one.bytes() { other } else { one };
                parents.iter().map(|&parent| self.shape(parent)).fold(Shape::default(), widest)
            }
        };
        match &node.stage {
            Stage::Source(_) => self.tables += shape.bytes() as u64,
            Stage::Transform(_) if node.kind.name == "encode" => {
                let most = setting(node, "max_levels").unwrap_or(f64::MAX);
                let width = |feature: &Feature| match &feature.values {
                    Values::Categorical { levels, .. } => most.min(levels.len() as f64),
                    _ => 1.0,
                };
                shape.width = features.iter().map(width).sum();
            }
            Stage::Resample(_) => {
                let largest = self.results.data_facts(stage).class_counts.iter().max().copied().unwrap_or(0);
                shape.rows = shape.classes * largest as f64;
            }
            _ => {}
        }
        *self.shapes.entry(stage).or_insert(shape)
    }

    /// Repeats, and folds in each.
    fn folds(&self, stage: NodeId) -> (f64, f64) {
        let (repeats, folds) = self.node(stage).split.map_or((1, 1), |split| self.node(split).repeats_and_folds());
        (repeats as f64, folds as f64)
    }

    fn node(&self, id: NodeId) -> &'a Node {
        &self.results.plan.pipeline.nodes[id]
    }
}

fn setting(node: &Node, name: &str) -> Option<f64> {
    node.parameters.get(name)?.as_f64()
}
