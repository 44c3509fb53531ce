//! Holds a task back until its estimate fits beside those of the running ones.

use std::cell::OnceCell;
use std::collections::HashMap;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::estimate::{Estimates, Footprint};
use crate::plan::TaskId;
use crate::results::Results;

pub struct Memory<'a> {
    results: &'a Results<'a>,
    estimates: Estimates<'a>,
    /// The machine is asked only if something has to run.
    budget: OnceCell<u64>,
    running: HashMap<TaskId, Footprint>,
}

impl<'a> Memory<'a> {
    pub fn new(results: &'a Results, budget: Option<u64>) -> Self {
        let budget = budget.map_or_else(OnceCell::new, OnceCell::from);
        Self { results, estimates: Estimates::new(results), budget, running: HashMap::new() }
    }

    /// One task may always run, since an estimate is no reason to give up.
    pub fn has_room(&mut self, task: TaskId) -> bool {
        self.running.is_empty() || self.estimates.memory(task).bytes <= self.spare()
    }

    /// Taking turns is not enough: the allocator keeps for each thread the most that the thread has held, which is a
    /// fold's rows before and after a step.
    pub fn threads_for(&mut self, tasks: impl Iterator<Item = TaskId>) -> usize {
        let rows = tasks.map(|task| self.estimates.memory(task).rows).max().filter(|&rows| rows > 0);
        rows.and_then(|rows| (self.spare() / rows / 2).try_into().ok()).unwrap_or(usize::MAX)
    }

    pub fn take(&mut self, task: TaskId) {
        self.running.insert(task, self.estimates.memory(task));
        let rows = self.running.values().map(|footprint| footprint.rows);
        // Rows that no running task needs are kept only in what is left.
        self.results.limit_memo(rows.fold(self.spare(), u64::saturating_add));
    }

    pub fn give_back(&mut self, task: TaskId) {
        self.running.remove(&task);
    }

    fn spare(&self) -> u64 {
        // A tenth is for the program, and for what the allocator has yet to return.
        let usable = self.budget.get_or_init(available) / 10 * 9;
        let taken = self.running.values().map(|footprint| footprint.bytes);
        taken.chain([self.estimates.tables]).fold(usable, u64::saturating_sub)
    }
}

/// What the machine has free, or the limit of this process's cgroup if that is less.
fn available() -> u64 {
    let limits = || {
        let (mut system, process) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let only_this = ProcessesToUpdate::Some(&[process]);
        system.refresh_processes_specifics(only_this, false, ProcessRefreshKind::nothing().without_tasks());
        let of_cgroup = system.process(process).and_then(|process| process.cgroup_limits());
        of_cgroup.map(|limits| limits.total_memory).into_iter().chain([system.available_memory()]).min()
    };
    limits().filter(|&bytes| bytes > 0).unwrap_or(u64::MAX)
}
