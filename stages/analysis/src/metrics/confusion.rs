//! Metrics of the predicted class.

use super::ratio;

/// Rows counted by true and predicted class.
#[derive(Clone, Debug)]
pub struct Confusion {
    /// Indexed by label, then by prediction.
    counts: Vec<f64>,
    labelled: Vec<f64>,
    predicted: Vec<f64>,
    rows: f64,
}

/// One class against the rest.
#[derive(Clone, Copy, Debug)]
pub struct Outcomes {
    pub true_positives: f64,
    pub false_positives: f64,
    pub false_negatives: f64,
    pub true_negatives: f64,
}

impl Confusion {
    pub fn new(labels: &[u32], predictions: &[u32], classes: usize) -> Self {
        let mut counts = vec![0.0; classes * classes];
        for (&label, &prediction) in labels.iter().zip(predictions) {
            counts[label as usize * classes + prediction as usize] += 1.0;
        }
        let labelled = counts.chunks_exact(classes).map(|row| row.iter().sum()).collect();
        let predicted = (0..classes).map(|class| counts[class..].iter().step_by(classes).sum()).collect();
        Self { counts, labelled, predicted, rows: labels.len() as f64 }
    }

    pub fn count(&self, label: usize, prediction: usize) -> f64 {
        self.counts[label * self.labelled.len() + prediction]
    }

    /// The rows of a class.
    pub fn labelled(&self, class: usize) -> f64 {
        self.labelled[class]
    }

    pub fn outcomes(&self, class: usize) -> Outcomes {
        let true_positives = self.count(class, class);
        let false_positives = self.predicted[class] - true_positives;
        let false_negatives = self.labelled[class] - true_positives;
        let true_negatives = self.rows - self.labelled[class] - false_positives;
        Outcomes { true_positives, false_positives, false_negatives, true_negatives }
    }

    pub fn accuracy(&self) -> Option<f64> {
        ratio(self.correct(), self.rows)
    }

    /// Undefined if the rows have one class. A constant prediction scores 0, the value that it tends to.
    pub fn matthews_correlation(&self) -> Option<f64> {
        let [of_labels, of_predictions] = [&self.labelled, &self.predicted].map(|it| self.unlike_pairs(it, it));
        let correlation = ratio(self.agreement_beyond_chance(), (of_labels * of_predictions).sqrt());
        (of_labels > 0.0).then(|| correlation.unwrap_or(0.0))
    }

    pub fn kappa(&self) -> Option<f64> {
        ratio(self.agreement_beyond_chance(), self.unlike_pairs(&self.labelled, &self.predicted))
    }

    fn correct(&self) -> f64 {
        self.counts.iter().step_by(self.labelled.len() + 1).sum()
    }

    /// In pairs of rows, as [`Self::unlike_pairs`] is.
    fn agreement_beyond_chance(&self) -> f64 {
        self.unlike_pairs(&self.labelled, &self.predicted) - self.rows * (self.rows - self.correct())
    }

    /// The ways to draw two different classes, one from each tally.
    fn unlike_pairs(&self, first: &[f64], second: &[f64]) -> f64 {
        first.iter().zip(second).map(|(first, second)| first * (self.rows - second)).sum()
    }
}

impl Outcomes {
    pub fn precision(self) -> Option<f64> {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    pub fn sensitivity(self) -> Option<f64> {
        ratio(self.true_positives, self.true_positives + self.false_negatives)
    }

    pub fn f1(self) -> Option<f64> {
        ratio(2.0 * self.true_positives, 2.0 * self.true_positives + self.false_positives + self.false_negatives)
    }

    pub fn specificity(self) -> Option<f64> {
        ratio(self.true_negatives, self.true_negatives + self.false_positives)
    }

    pub fn negative_predictive_value(self) -> Option<f64> {
        ratio(self.true_negatives, self.true_negatives + self.false_negatives)
    }
}
