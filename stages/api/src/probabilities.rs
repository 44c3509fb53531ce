//! A model's answer for some rows.

use std::hint::select_unpredictable;

/// Row-major, with a column for every class of the table. Each row sums to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Probabilities {
    pub classes: usize,
    pub values: Vec<f64>,
    /// Each row's class, from a model that does not always answer with the most probable one.
    pub decisions: Option<Vec<u32>>,
}

impl Probabilities {
    pub fn new(classes: usize, values: Vec<f64>) -> Self {
        Self { classes, values, decisions: None }
    }

    /// The softmax of each row. A class with a logit of minus infinity gets 0.
    pub fn from_logits(classes: usize, mut values: Vec<f64>) -> Self {
        for row in values.chunks_exact_mut(classes) {
            let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            row.iter_mut().for_each(|value| *value = (*value - largest).exp());
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|value| *value /= total);
        }
        Self::new(classes, values)
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.classes)
    }

    /// One class's probability in each row.
    pub fn of_class(&self, class: usize) -> Vec<f64> {
        self.rows().map(|row| row[class]).collect()
    }

    /// The model's answer for each row.
    pub fn predicted(&self) -> Vec<u32> {
        self.decisions.clone().unwrap_or_else(|| self.most_probable())
    }

    /// Each row's most probable class; the first on a tie.
    pub fn most_probable(&self) -> Vec<u32> {
        let better =
            |best: (u32, f64), (class, &value): (u32, &f64)| select_unpredictable(value > best.1, (class, value), best);
        self.rows().map(|row| (0..).zip(row).fold((0, row[0]), better).0).collect()
    }
}
