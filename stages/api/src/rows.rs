//! Labelled rows: a whole table, its folds, and the part of a fold that fitting may see.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Frame;

/// The target's classes. The order is the same in every fold, whichever classes the fold has.
#[derive(Clone, Debug, PartialEq)]
pub struct Classes {
    pub names: Vec<String>,
    /// Given exactly when there are two classes.
    pub positive: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Rows {
    pub frame: Frame,
    /// Each row's place in the list of classes.
    pub labels: Arc<Vec<u32>>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let labels = rows.iter().map(|&row| self.labels[row as usize]).collect();
        Self { frame: self.frame.take(rows), labels: Arc::new(labels) }
    }

    pub fn class_counts(&self, classes: usize) -> Vec<usize> {
        let mut counts = vec![0; classes];
        for &label in self.labels.iter() {
            counts[label as usize] += 1;
        }
        counts
    }
}

/// A loaded table.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub rows: Rows,
    pub classes: Classes,
    /// Each row's place in the source, from 0, before any filtering. Ascending.
    pub source_rows: Vec<u32>,
    /// For each column that a split groups by, a number per row that is equal where the column's values are.
    pub groups: BTreeMap<String, Vec<u32>>,
}

/// One fold, as ascending places in [`Dataset::rows`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fold {
    pub train: Vec<u32>,
    pub validation: Vec<u32>,
    pub test: Vec<u32>,
}

/// One repeat of a cross-validation.
#[derive(Clone, Debug)]
pub struct Folds {
    pub folds: Vec<Fold>,
    /// A number per row, equal for rows that were kept on one side of every split.
    pub groups: Vec<u32>,
    /// See [`crate::Artifact::notes`].
    pub notes: Vec<String>,
}

/// All that a fit is given. Test rows are absent, and so are levels that only they have.
#[derive(Clone, Debug)]
pub struct FitData {
    /// The names of all classes. Some may have no training row.
    pub classes: Vec<String>,
    pub train: Rows,
    /// Real rows, cut before any resampling.
    pub validation: Option<Rows>,
    /// Training rows per class before any resampling.
    pub real_counts: Vec<usize>,
}

impl FitData {
    /// Rows that have not been resampled.
    pub fn new(classes: Vec<String>, train: Rows, validation: Option<Rows>) -> Self {
        let real_counts = train.class_counts(classes.len());
        Self { classes, train, validation, real_counts }
    }

    /// Training rows per class as they are now.
    pub fn class_counts(&self) -> Vec<usize> {
        self.train.class_counts(self.classes.len())
    }
}
