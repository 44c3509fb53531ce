//! Which tasks share a job.
//!
//! A bundle starts from tasks whose inputs are finished, and takes along the short ones below them that need nothing
//! else. So a fold of a small study waits in the queue once, and a long fit has a job to itself.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::plan::{Plan, TaskId};

/// A task that no job has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Candidate {
    pub seconds: f64,
    pub is_for_gpu: bool,
    /// It trains in one stack with the other folds of its stage.
    pub is_stacked: bool,
    /// A job was lost with it, so it must not take others down again.
    pub is_suspect: bool,
}

#[derive(Debug, Default)]
pub struct Bundle {
    /// Ascending.
    pub tasks: Vec<TaskId>,
    pub is_for_gpu: bool,
    /// Of its first tasks and all that lies below them.
    weight: f64,
}

pub struct Packer<'a> {
    pub plan: &'a Plan<'a>,
    pub candidates: &'a HashMap<TaskId, Candidate>,
    pub is_finished: &'a dyn Fn(TaskId) -> bool,
    /// The work that is worth a job.
    pub seconds: f64,
}

impl Packer<'_> {
    /// `ready` has the most urgent candidates first. Those that find no place in `most` bundles are left out.
    pub fn pack(&self, ready: &[TaskId], most: usize) -> Vec<Bundle> {
        let weights = self.weights();
        let mut bundles: Vec<Bundle> = Vec::new();
        // The bundle that is being filled: for the CPU, for a GPU, and for each stack.
        let mut filling = HashMap::new();
        for &task in ready {
            let Candidate { is_for_gpu, is_stacked, is_suspect, .. } = self.candidates[&task];
            let class = (is_for_gpu, is_stacked.then_some(self.plan.task(task).node));
            let has_room = |&place: &usize| bundles[place].weight + weights[&task] <= self.seconds;
            let place = match filling.get(&class).copied().filter(|it| is_stacked || (!is_suspect && has_room(it))) {
                Some(place) => place,
                None if bundles.len() == most => continue,
                None => {
                    if is_stacked || !is_suspect {
                        filling.insert(class, bundles.len());
                    }
                    bundles.push(Bundle { is_for_gpu, ..Bundle::default() });
                    bundles.len() - 1
                }
            };
            bundles[place].tasks.push(task);
            bundles[place].weight += weights[&task];
        }
        bundles.iter_mut().for_each(|bundle| self.extend(bundle));
        bundles
    }

    /// Each candidate's time, with its share of the time of all below it.
    fn weights(&self) -> HashMap<TaskId, f64> {
        let mut weights: HashMap<TaskId, f64> = self.candidates.iter().map(|(&task, it)| (task, it.seconds)).collect();
        for task in (0..self.plan.len()).rev().filter(|task| self.candidates.contains_key(task)) {
            let inputs: Vec<TaskId> = self.plan.inputs(task).filter(|input| weights.contains_key(input)).collect();
            let share = weights[&task] / inputs.len() as f64;
            inputs.into_iter().for_each(|input| *weights.entry(input).or_default() += share);
        }
        weights
    }

    fn extend(&self, bundle: &mut Bundle) {
        // A GPU is not kept waiting for work on the CPU, except its models' predictions.
        let mut allowance = if bundle.is_for_gpu { 0.0 } else { self.seconds };
        let mut members: HashSet<TaskId> = bundle.tasks.iter().copied().collect();
        let mut below: BTreeSet<TaskId> = members.iter().flat_map(|&task| self.plan.dependents(task)).collect();
        while let Some(task) = below.pop_first() {
            let Some(candidate) = self.candidates.get(&task) else { continue };
            let has_inputs = || self.plan.inputs(task).all(|it| members.contains(&it) || (self.is_finished)(it));
            if !candidate.is_for_gpu && candidate.seconds <= allowance && has_inputs() {
                allowance -= candidate.seconds;
                members.insert(task);
                below.extend(self.plan.dependents(task));
            }
        }
        bundle.tasks = members.into_iter().collect();
        bundle.tasks.sort_unstable();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{KINDS, Pipeline, Work};

    const PIPELINE: &str = "stages:
      data: { kind: load, builtin: breast-cancer }
      folds: { kind: split, from: data, folds: 3 }
      scaled: { kind: scale, from: folds }
      a: { kind: knn, from: scaled }
      b: { kind: mlp, from: scaled }";

    /// Each bundle's stages and folds, once the stages up to `finished` are. A fit of `a` takes 10 s.
    fn pack(finished: &str, b: Candidate, most: usize) -> Vec<String> {
        let pipeline = Pipeline::read_through(&|_, _| Ok(PIPELINE.into()), "study.yaml".as_ref(), &[], &KINDS).unwrap();
        let plan = Plan::new(&pipeline);
        let first = plan.tasks_of(pipeline.select(&[finished.into()]).unwrap()[0]).end;
        let name = |task| pipeline.nodes[plan.task(task).node].name.as_str();
        let is_fit = |task: &TaskId| matches!(plan.task(*task).work, Work::Fit(_));
        let candidate = |task| match name(task) {
            "a" if is_fit(&task) => (task, Candidate { seconds: 10.0, ..Candidate::default() }),
            "b" if is_fit(&task) => (task, b),
            _ => (task, Candidate::default()),
        };
        let candidates = (first..plan.len()).map(candidate).collect();
        let ready = Vec::from_iter((first..plan.len()).filter(|&task| plan.inputs(task).all(|input| input < first)));
        let packer = Packer { plan: &plan, candidates: &candidates, is_finished: &|task| task < first, seconds: 60.0 };
        let describe = |bundle: Bundle| {
            let fits = bundle.tasks.iter().copied().filter(is_fit);
            let models = fits.clone().filter(|&task| name(task) != "scaled").count();
            assert_eq!(bundle.tasks.len() - fits.clone().count(), models, "a prediction goes with its fit");
            let words = fits.map(|task| format!("{}{}", name(task), plan.task(task).work.repeat_and_fold().1.unwrap()));
            Vec::from_iter(words).join(" ")
        };
        packer.pack(&ready, most).into_iter().map(describe).collect()
    }

    fn lasting(seconds: f64) -> Candidate {
        Candidate { seconds, ..Candidate::default() }
    }

    #[test]
    fn short_tasks_share_a_job_and_a_fold_stays_together() {
        assert_eq!(pack("folds", lasting(1.0), 9), ["scaled0 scaled1 scaled2 a0 a1 a2 b0 b1 b2"]);
        assert_eq!(pack("folds", lasting(30.0), 9), ["scaled0 a0 b0", "scaled1 a1 b1", "scaled2 a2 b2"]);
    }

    #[test]
    fn a_long_or_suspect_task_has_a_job_to_itself() {
        assert_eq!(pack("folds", lasting(900.0), 9), ["scaled0 a0", "scaled1 a1", "scaled2 a2"]);
        assert_eq!(pack("scaled", lasting(900.0), 9), ["a0 a1 a2", "b0", "b1", "b2"]);
        assert_eq!(pack("scaled", lasting(900.0), 2), ["a0 a1 a2", "b0"]);
        assert_eq!(pack("scaled", Candidate { is_suspect: true, ..lasting(1.0) }, 9), ["a0 a1 a2", "b0", "b1", "b2"]);
    }

    #[test]
    fn a_gpu_stage_has_one_job_for_all_its_folds_and_no_other_work() {
        let network = |seconds| Candidate { is_for_gpu: true, is_stacked: true, ..lasting(seconds) };
        assert_eq!(pack("folds", network(1.0), 9), ["scaled0 scaled1 scaled2 a0 a1 a2"]);
        assert_eq!(pack("scaled", network(900.0), 9), ["a0 a1 a2", "b0 b1 b2"]);
    }
}
