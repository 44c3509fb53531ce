//! A pipeline as a graph of tasks: one per stage, repeat and fold.

use std::cmp::Reverse;
use std::ops::Range;

use foldwise_api::Stage;
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::spec::{NodeId, Pipeline};

/// Tasks are numbered so that each comes after its inputs.
pub type TaskId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub repeat: u32,
    pub fold: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Load,
    Split { repeat: u32 },
    Trial { trial: u32, place: Place },
    Fit(Place),
    Predict(Place),
    Explain { model: NodeId, place: Place },
    Gather,
}

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub node: NodeId,
    pub work: Work,
}

impl Work {
    pub fn phase(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Split { .. } => "split",
            Self::Trial { .. } => "trial",
            Self::Fit(_) => "fit",
            Self::Predict(_) => "predict",
            Self::Explain { .. } => "explain",
            Self::Gather => "gather",
        }
    }

    /// Whether its tables are its stage's. A trial or a fold's explanation reaches users only through a later task.
    pub(crate) fn is_shown(self) -> bool {
        !matches!(self, Self::Explain { .. } | Self::Trial { .. })
    }

    pub fn repeat_and_fold(self) -> (Option<u32>, Option<u32>) {
        match self {
            Self::Load | Self::Gather => (None, None),
            Self::Split { repeat } => (Some(repeat), None),
            Self::Fit(place) | Self::Predict(place) | Self::Explain { place, .. } | Self::Trial { place, .. } => {
                (Some(place.repeat), Some(place.fold))
            }
        }
    }
}

/// The highest goes first: the longest chain, and then the earliest fold, whose rows are still in memory.
pub type Priority = (u64, Reverse<(Option<u32>, Option<u32>)>);

pub struct Plan<'a> {
    pub pipeline: &'a Pipeline,
    /// An edge leads from a task to one that needs its result.
    graph: DiGraph<Task, ()>,
    /// Each stage's tasks. A model has its trials, its fits and then its predictions, and a gathering task comes last.
    ranges: Vec<Range<TaskId>>,
}

impl<'a> Plan<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        let mut plan = Self { pipeline, graph: DiGraph::new(), ranges: Vec::new() };
        for node in 0..pipeline.nodes.len() {
            let first = plan.len();
            // Open-ended for now, so that a model's predictions can find its fits.
            plan.ranges.push(first..first);
            plan.add_stage(node);
            plan.ranges[node].end = plan.len();
        }
        plan
    }

    fn add_stage(&mut self, id: NodeId) {
        let node = &self.pipeline.nodes[id];
        match &node.stage {
            Stage::Source(_) => self.add(id, Work::Load, []),
            Stage::Split(_) => {
                for repeat in 0..node.seeds.len() as u32 {
                    self.add(id, Work::Split { repeat }, self.tasks_of(node.parents[0]));
                }
            }
            Stage::Explain(_) => {
                for &model in &node.models {
                    for place in self.places(model) {
                        self.add(id, Work::Explain { model, place }, [self.predict(model, place)]);
                    }
                }
                self.add(id, Work::Gather, self.ranges[id].start..self.len());
            }
            Stage::Summary(summary) => {
                let above = match summary.reads_everything() {
                    true => self.pipeline.with_ancestors(&node.parents),
                    false => node.parents.clone(),
                };
                let inputs: Vec<TaskId> = above.into_iter().flat_map(|above| self.tasks_of(above)).collect();
                self.add(id, Work::Gather, inputs);
            }
            _ => {
                let above = |plan: &Self, place| node.inputs.iter().map(|&it| plan.fit(it, place)).collect::<Vec<_>>();
                let mut trials = Vec::new();
                for place in self.places(id) {
                    let first = self.len();
                    for trial in 0..node.trials.len() as u32 {
                        // The first trial fits the chain above on the inner folds, which the others then share.
                        let inputs = if trial == 0 { above(self, place) } else { vec![first] };
                        self.add(id, Work::Trial { trial, place }, inputs);
                    }
                    trials.push(first..self.len());
                }
                for (place, trials) in self.places(id).zip(trials) {
                    self.add(id, Work::Fit(place), above(self, place).into_iter().chain(trials));
                }
                for place in self.places(id).filter(|_| node.is_model()) {
                    self.add(id, Work::Predict(place), [self.fit(id, place)]);
                }
            }
        }
    }

    fn add(&mut self, node: NodeId, work: Work, inputs: impl IntoIterator<Item = TaskId>) {
        let task = self.graph.add_node(Task { node, work });
        inputs.into_iter().for_each(|input| _ = self.graph.add_edge(NodeIndex::new(input), task, ()));
    }

    pub(crate) fn len(&self) -> usize {
        self.graph.node_count()
    }

    pub fn task(&self, id: TaskId) -> Task {
        self.graph[NodeIndex::new(id)]
    }

    pub fn tasks_of(&self, node: NodeId) -> Range<TaskId> {
        self.ranges[node].clone()
    }

    pub fn inputs(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.graph.neighbors_directed(NodeIndex::new(id), Direction::Incoming).map(NodeIndex::index)
    }

    pub fn dependents(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.graph.neighbors_directed(NodeIndex::new(id), Direction::Outgoing).map(NodeIndex::index)
    }

    fn repeats_and_folds(&self, node: NodeId) -> (usize, usize) {
        self.pipeline.nodes[node].folds_among(&self.pipeline.nodes)
    }

    /// The folds that a stage runs on, by repeat and then by fold.
    pub fn places(&self, node: NodeId) -> impl Iterator<Item = Place> + use<> {
        let (repeats, folds) = self.repeats_and_folds(node);
        (0..repeats as u32).flat_map(move |repeat| (0..folds as u32).map(move |fold| Place { repeat, fold }))
    }

    /// The task that fits a stage on a fold or, for a split, that makes the fold.
    pub fn fit(&self, node: NodeId, place: Place) -> TaskId {
        let (repeat, fold) = (place.repeat as usize, place.fold as usize);
        match self.pipeline.nodes[node].stage {
            Stage::Split(_) => self.ranges[node].start + repeat,
            _ => {
                let (repeats, folds) = self.repeats_and_folds(node);
                self.ranges[node].start + (repeats * self.pipeline.nodes[node].trials.len() + repeat) * folds + fold
            }
        }
    }

    pub fn predict(&self, model: NodeId, place: Place) -> TaskId {
        let (repeats, folds) = self.repeats_and_folds(model);
        self.fit(model, place) + repeats * folds
    }

    /// Whether the task is sure to take an accelerator when the run has one. See [`crate::Results::uses_accelerator`].
    pub(crate) fn runs_a_network(&self, id: TaskId) -> bool {
        let Task { node, work } = self.task(id);
        let nodes = &self.pipeline.nodes;
        match (work, &nodes[node].stage) {
            (Work::Fit(_), Stage::Model(learner)) => learner.uses_accelerator(),
            (Work::Fit(_) | Work::Trial { .. }, Stage::Search(_)) => nodes[node].refit.uses_accelerator,
            (Work::Explain { model, .. }, _) => {
                self.pipeline.learners_of(model).into_iter().any(|it| self.pipeline.learner(it).uses_accelerator())
            }
            _ => false,
        }
    }

    /// A chain's length is a guess at its work. Preprocessing counts for nothing, so that a fold goes through all of it
    /// before the next one starts.
    pub(crate) fn priorities(&self) -> Vec<Priority> {
        let cost = |id: TaskId| match self.task(id) {
            _ if self.runs_a_network(id) => 1000,
            Task { work: Work::Explain { .. } | Work::Trial { .. }, .. } => 100,
            Task { node, work: Work::Fit(_) } => match self.pipeline.nodes[node].stage {
                Stage::Model(_) => 100,
                Stage::Search(_) => 1000,
                _ => 0,
            },
            _ => 0,
        };
        let mut chains = vec![0; self.len()];
        for id in (0..self.len()).rev() {
            chains[id] = cost(id) + self.dependents(id).map(|dependent| chains[dependent]).max().unwrap_or(0);
        }
        let priority = |(id, chain): (TaskId, u64)| match self.task(id).work {
            // It is quick while its model is still in memory.
            work @ Work::Predict(_) => (u64::MAX, Reverse(work.repeat_and_fold())),
            work => (chain, Reverse(work.repeat_and_fold())),
        };
        chains.into_iter().enumerate().map(priority).collect()
    }

    /// The task as messages name it: "`forest`, fold 3".
    pub fn describe(&self, id: TaskId) -> String {
        let Task { node, work } = self.task(id);
        let mut words = format!("`{}`", self.pipeline.nodes[node].name);
        let mut under_split = node;
        if let Work::Explain { model, .. } = work {
            words += &format!(" of `{}`", self.pipeline.nodes[model].name);
            under_split = model;
        }
        let (repeat, fold) = work.repeat_and_fold();
        let repeat = repeat.filter(|_| self.repeats_and_folds(under_split).0 > 1);
        words.extend(repeat.map(|repeat| format!(", repeat {repeat}")));
        words.extend(fold.map(|fold| format!(", fold {fold}")));
        if let Work::Trial { trial, .. } = work {
            words += &format!(", trial {trial}");
        }
        words
    }
}
