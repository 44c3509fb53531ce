//! The subsets that have been evaluated, each once.

use std::collections::HashMap;

use anyhow::Result;
use foldwise_api::{Candidate, Judge, Table};

use super::CfaSa;
use crate::score::{cheapest, score};

pub struct Subsets<'a> {
    settings: &'a CfaSa,
    judge: &'a dyn Judge,
    columns: Vec<String>,
    evaluated: Vec<Evaluation>,
    places: HashMap<Vec<bool>, usize>,
}

struct Evaluation {
    is_kept: Vec<bool>,
    phase: &'static str,
    score: f64,
    cost: f64,
}

impl<'a> Subsets<'a> {
    pub fn new(settings: &'a CfaSa, judge: &'a dyn Judge) -> Result<Self> {
        Ok(Self { settings, judge, columns: judge.columns()?, evaluated: Vec::new(), places: HashMap::new() })
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    pub fn evaluations(&self) -> usize {
        self.evaluated.len()
    }

    /// An empty subset is never chosen, and takes nothing from the budget.
    pub fn cost(&mut self, is_kept: &[bool], phase: &'static str) -> Result<f64> {
        if let Some(&place) = self.places.get(is_kept) {
            return Ok(self.evaluated[place].cost);
        }
        let kept = self.names(is_kept);
        if kept.is_empty() {
            return Ok(f64::INFINITY);
        }
        let (held_out, metric) = (self.judge.held_out(Candidate::Columns(&kept))?, self.settings.metric);
        let score = score(metric, &held_out.labels, &held_out.probabilities, self.judge.classes());
        let cost = -metric.merit(score) + self.settings.penalty * kept.len() as f64 / self.columns() as f64;
        self.places.insert(is_kept.to_vec(), self.evaluated.len());
        self.evaluated.push(Evaluation { is_kept: is_kept.to_vec(), phase, score, cost });
        Ok(cost)
    }

    pub fn best(&self) -> Result<&[bool]> {
        Ok(&self.evaluated[cheapest(self.settings.metric, self.evaluated.iter().map(|it| it.cost))?].is_kept)
    }

    /// The best subset's columns, and the table of the search.
    pub fn finish(self) -> Result<(Vec<String>, Table)> {
        let (best, all) = (self.best()?, || self.evaluated.iter());
        let table = Table::new()
            .with("evaluation", (0..self.evaluations() as u32).collect::<Vec<_>>())
            .with_text("phase", all().map(|it| it.phase))
            .with("columns", all().map(|it| it.is_kept.iter().map(|&kept| u32::from(kept)).sum()).collect::<Vec<u32>>())
            .with("score", all().map(|it| it.score).collect::<Vec<_>>())
            .with("chosen", all().map(|it| it.is_kept == best).collect::<Vec<_>>());
        Ok((self.names(best), table))
    }

    fn names(&self, is_kept: &[bool]) -> Vec<String> {
        self.columns.iter().zip(is_kept).filter(|(_, kept)| **kept).map(|(name, _)| name.clone()).collect()
    }
}
