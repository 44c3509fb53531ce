//! What a task's record says besides its tables, so that a rerun with nothing to do opens no table.

use std::collections::BTreeMap;

use foldwise_analysis::metrics::Metric;
use foldwise_api::{Dataset, Digest, Fold, Hasher, HeldOutRequest, HeldOutRows};
use serde::{Deserialize, Serialize};

use super::content;
use super::row_digests::RowDigests;
use crate::spec::Node;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// Where the task ran. It is in no key.
    pub device: String,
    /// Of a `load` task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<DataFacts>,
    /// Of a split.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<FoldFacts>,
    /// Of a fit that passes rows on: their content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<Digest>,
    /// The keys of results that the task kept for others to use: held-out predictions, and fits on inner folds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Digest>,
    /// Of a prediction.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<Metric, Option<f64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataFacts {
    /// Of the features, the labels and the rows' places in the source.
    pub digest: Digest,
    /// Of each column that a split groups by.
    pub groups: BTreeMap<String, Digest>,
    pub class_counts: Vec<usize>,
    pub positive: Option<usize>,
}

impl DataFacts {
    /// Of the columns that a split cuts by, if it has any.
    pub fn groups_of(&self, split: &Node) -> Option<Digest> {
        let digests = split.group_columns().into_iter().filter_map(|column| self.groups.get(column).copied());
        digests.reduce(|all, next| Hasher::new("groups").digest(&all).digest(&next).finish())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoldFacts {
    /// Of the training and validation rows. No test row can change it.
    pub fit: Digest,
    /// Of the test rows.
    pub test: Digest,
    /// See [`foldwise_api::TestedFold::identity`].
    pub identity: Digest,
    pub train_rows: usize,
    pub validation_rows: usize,
    pub test_rows: usize,
    /// The fewest validation rows of any class that the training rows have.
    #[serde(default)]
    pub rarest_in_validation: usize,
}

impl FoldFacts {
    pub(super) fn of(fold: &Fold, data: &Dataset, digests: &RowDigests) -> Self {
        let tested = |values: &[u32]| Vec::from_iter(fold.test.iter().map(|&row| values[row as usize]));
        let source_rows = tested(&data.source_rows);
        Self {
            fit: digests.of_fit(fold),
            test: digests.of_test(fold, &source_rows),
            identity: content::of_tested_patients(&data.classes.names, &tested(&data.rows.labels), &source_rows),
            train_rows: fold.train.len(),
            validation_rows: fold.validation.len(),
            test_rows: fold.test.len(),
            rarest_in_validation: rarest_in_validation(fold, data),
        }
    }

    pub fn is_validation_enough(&self, request: HeldOutRequest) -> bool {
        is_validation_enough(self.rarest_in_validation, request)
    }
}

pub fn is_validation_enough(rarest_in_validation: usize, request: HeldOutRequest) -> bool {
    match request.rows {
        HeldOutRows::Auto => rarest_in_validation >= request.enough_per_class,
        rows => rows == HeldOutRows::Validation,
    }
}

/// See [`FoldFacts::rarest_in_validation`].
pub fn rarest_in_validation(fold: &Fold, data: &Dataset) -> usize {
    if fold.validation.is_empty() {
        return 0;
    }
    let [trained, validated] = [&fold.train, &fold.validation].map(|rows| {
        let mut counts = vec![0; data.classes.names.len()];
        rows.iter().for_each(|&row| counts[data.rows.labels[row as usize] as usize] += 1);
        counts
    });
    validated.into_iter().zip(trained).filter(|&(_, trained)| trained > 0).map(|(count, _)| count).min().unwrap_or(0)
}
