//! Says why a task has to run, by comparing its stage with the last run here or, failing one, with the lock file.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use crate::ledger::Ledger;
use crate::lock::{Block, Definition, Lock, list_changes};
use crate::plan::TaskId;
use crate::results::Miss;
use crate::spec::NodeId;
use crate::{Project, Results};

pub struct Reasons<'a> {
    project: &'a Project,
    /// Read at the first miss, and with whether it has every role of stage.
    before: OnceCell<(BTreeMap<String, Block>, bool)>,
}

impl<'a> Reasons<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, before: OnceCell::new() }
    }

    fn before(&self) -> &(BTreeMap<String, Block>, bool) {
        self.before.get_or_init(|| match Ledger::latest(self.project) {
            Some(ledger) => (ledger.stages.into_iter().map(|(name, entry)| (name, entry.block)).collect(), true),
            None => (Lock::read(&self.project.lock).unwrap_or_default().blocks, false),
        })
    }

    pub fn of(&self, results: &Results, task: TaskId, miss: Miss) -> String {
        match miss {
            Miss::Forced => "forced".into(),
            Miss::Damaged => "its cached result was damaged".into(),
            Miss::LeftOut => "its tables were left out of the remote".into(),
            Miss::Unfetchable => "a table that is needed cannot be had from the remote".into(),
            Miss::Absent => {
                let stage = results.plan.task(task).node;
                self.edit(results, stage).or_else(|| self.new_data(results, stage)).unwrap_or("not in the cache".into())
            }
        }
    }

    /// How the stage, or one above it, was edited.
    pub fn edit(&self, results: &Results, stage: NodeId) -> Option<String> {
        let ((before, is_whole), pipeline) = (self.before(), results.plan.pipeline);
        let node = &pipeline.nodes[stage];
        let Some(old) = before.get(&node.name).map(|block| &block.definition) else {
            return is_whole.then(|| "new stage".into());
        };
        let changes = old.changes_to(&Definition::of(pipeline, stage));
        if !changes.is_empty() {
            return Some(list_changes(&changes));
        }
        let has_changed = |id: &NodeId| {
            let parent = &pipeline.nodes[*id];
            before.get(&parent.name).is_none_or(|block| block.definition.recipe != parent.recipe)
        };
        let changed: Vec<NodeId> = node.parents.iter().copied().filter(has_changed).collect();
        match pipeline.names_of(&changed).as_slice() {
            _ if old.recipe == node.recipe => None,
            [] => Some("a stage above it changed".into()),
            [only] => Some(format!("its input `{only}` changed")),
            [first, others @ ..] => Some(format!("its inputs `{first}` and {} more changed", others.len())),
        }
    }

    fn new_data(&self, results: &Results, stage: NodeId) -> Option<String> {
        let ((before, is_whole), pipeline) = (self.before(), results.plan.pipeline);
        let old = before.get(&pipeline.nodes[stage].name)?.measured.data;
        let source = pipeline.source_of(stage);
        if results.is_complete(source) && results.data_facts(source).digest != old {
            return Some("the data changed".into());
        }
        let has_changed = |&cohort: &NodeId| {
            let old = before.get(&pipeline.nodes[cohort].name).map(|block| block.measured.data);
            results.is_complete(cohort) && old.is_some_and(|old| old != results.data_facts(cohort).digest)
        };
        if let Some(cohort) = pipeline.nodes[stage].cohorts.iter().copied().find(has_changed) {
            return Some(format!("its cohort `{}` changed", pipeline.nodes[cohort].name));
        }
        (stage == source && *is_whole).then(|| "its file changed, or is no longer in the cache".into())
    }
}
