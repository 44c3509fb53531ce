//! The folds' models as one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldwise_api::sums::add_scaled;
use foldwise_api::{Chain, Conform, Frame, Predictor, Probabilities};

use crate::fitted::Fitted;

/// Every column that a member reads, with every level that a member knows.
pub fn joint_conform(members: &[Fitted]) -> Result<Conform> {
    let (mut places, mut columns) = (HashMap::new(), Vec::<(&String, Option<BTreeSet<&String>>)>::new());
    for (name, levels) in members.iter().flat_map(|member| member.conform.columns()) {
        let place = *places.entry(name).or_insert(columns.len());
        if place == columns.len() {
            columns.push((name, None));
        }
        levels.iter().for_each(|levels| columns[place].1.get_or_insert_default().extend(levels.iter()));
    }
    ensure!(!columns.is_empty(), "it reads no column");
    let sorted = |levels: BTreeSet<&String>| Arc::new(levels.into_iter().cloned().collect());
    Ok(Conform::of_columns(columns.into_iter().map(|(name, levels)| (name.clone(), levels.map(sorted))).collect()))
}

pub fn averaged(conform: &Conform, chains: Vec<Chain>) -> Chain {
    Chain { transforms: vec![Arc::new(conform.clone())], predictor: Arc::new(Average(chains)) }
}

/// The mean of the probabilities. Members that have thresholds of their own also vote on the class.
struct Average(Vec<Chain>);

impl Predictor for Average {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let answers = self.0.iter().map(|chain| chain.predict(frame)).collect::<Result<Vec<_>>>()?;
        let classes = answers[0].classes;
        let mut mean = Probabilities::new(classes, vec![0.0; frame.rows() * classes]);
        for answer in &answers {
            crate::results::check_answers(answer, classes, frame.rows())?;
            add_scaled(&mut mean.values, 1.0, &answer.values);
        }
        mean.values.iter_mut().for_each(|sum| *sum /= answers.len() as f64);
        if answers.iter().any(|answer| answer.decisions.is_some()) {
            // A mean probability is less than a vote, so it only breaks ties.
            let mut votes = mean.clone();
            for answer in &answers {
                let rows = votes.values.chunks_exact_mut(classes);
                rows.zip(answer.predicted()).for_each(|(votes, class)| votes[class as usize] += 2.0);
            }
            mean.decisions = Some(votes.most_probable());
        }
        Ok(mean)
    }
}
