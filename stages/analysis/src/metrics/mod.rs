//! Scores of one model on one set of rows.
//!
//! Definitions follow scikit-learn. Where it warns and substitutes a number, the value here is undefined, unless
//! leaving it out would flatter a model that never predicts some class.

mod confusion;
mod ranking;
mod scoring;

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use foldwise_api::{Classes, Probabilities};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use confusion::{Confusion, Outcomes};
pub use ranking::{Ranking, Step};
pub use scoring::{expected_calibration_error, log_loss};

/// The bins of the metric `ece`.
const CONFIDENCE_BINS: usize = 15;

/// A score. With more than two classes, `precision`, `sensitivity`, `f1`, `specificity`, `npv`, `auroc` and `auprc` are
/// means over the classes, each against the rest. With two they are the positive class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Accuracy,
    MacroPrecision,
    MacroRecall,
    MacroF1,
    Precision,
    Sensitivity,
    F1,
    Specificity,
    Npv,
    Auroc,
    Auprc,
    Mcc,
    Kappa,
    LogLoss,
    Brier,
    Ece,
}

impl Metric {
    pub const ALL: [Self; 16] = [
        Self::Accuracy,
        Self::MacroPrecision,
        Self::MacroRecall,
        Self::MacroF1,
        Self::Precision,
        Self::Sensitivity,
        Self::F1,
        Self::Specificity,
        Self::Npv,
        Self::Auroc,
        Self::Auprc,
        Self::Mcc,
        Self::Kappa,
        Self::LogLoss,
        Self::Brier,
        Self::Ece,
    ];

    /// The metrics that one class has against the rest.
    pub const OF_A_CLASS: [Self; 7] =
        [Self::Precision, Self::Sensitivity, Self::F1, Self::Specificity, Self::Npv, Self::Auroc, Self::Auprc];

    /// The name in pipelines and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accuracy => "accuracy",
            Self::MacroPrecision => "macro_precision",
            Self::MacroRecall => "macro_recall",
            Self::MacroF1 => "macro_f1",
            Self::Precision => "precision",
            Self::Sensitivity => "sensitivity",
            Self::F1 => "f1",
            Self::Specificity => "specificity",
            Self::Npv => "npv",
            Self::Auroc => "auroc",
            Self::Auprc => "auprc",
            Self::Mcc => "mcc",
            Self::Kappa => "kappa",
            Self::LogLoss => "log_loss",
            Self::Brier => "brier",
            Self::Ece => "ece",
        }
    }

    pub fn higher_is_better(self) -> bool {
        !matches!(self, Self::LogLoss | Self::Brier | Self::Ece)
    }

    /// 1 if a higher score is better, and otherwise -1.
    pub fn sign(self) -> f64 {
        if self.higher_is_better() { 1.0 } else { -1.0 }
    }

    /// A score as a number that is higher for a better model, and lowest if undefined.
    pub fn merit(self, score: f64) -> f64 {
        (self.sign() * score).max(f64::NEG_INFINITY)
    }

    /// The lowest and the highest value that the metric can have.
    pub fn range(self, classes: usize) -> (f64, f64) {
        match self {
            Self::Mcc | Self::Kappa => (-1.0, 1.0),
            Self::LogLoss => (0.0, f64::INFINITY),
            Self::Brier if classes > 2 => (0.0, 2.0),
            _ => (0.0, 1.0),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Metric {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Self::ALL.into_iter().find(|metric| metric.name() == name).with_context(|| {
            format!("there is no metric `{name}`: the metrics are {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// Every metric, in the order of [`Metric::ALL`]. `positive` is given exactly when there are two classes.
pub fn fold_metrics(
    labels: &[u32],
    probabilities: &Probabilities,
    positive: Option<usize>,
) -> Vec<(Metric, Option<f64>)> {
    let scores = Scores::new(labels, probabilities, positive);
    Metric::ALL.into_iter().map(|metric| (metric, scores.overall(metric))).collect()
}

/// Some rows' predictions, with what several metrics share worked out once and only if one of them asks.
pub struct Scores<'a> {
    labels: &'a [u32],
    probabilities: &'a Probabilities,
    positive: Option<usize>,
    confusion: Confusion,
    /// Per class: AUROC and AUPRC.
    areas: Vec<std::cell::OnceCell<[Option<f64>; 2]>>,
}

impl<'a> Scores<'a> {
    pub fn new(labels: &'a [u32], probabilities: &'a Probabilities, positive: Option<usize>) -> Self {
        let confusion = Confusion::new(labels, &probabilities.predicted(), probabilities.classes);
        Self { labels, probabilities, positive, confusion, areas: vec![Default::default(); probabilities.classes] }
    }

    pub fn overall(&self, metric: Metric) -> Option<f64> {
        if self.labels.is_empty() {
            return None;
        }
        let classes = 0..self.probabilities.classes;
        match (metric, self.positive) {
            (Metric::Accuracy, _) => self.confusion.accuracy(),
            (Metric::Mcc, _) => self.confusion.matthews_correlation(),
            (Metric::Kappa, _) => self.confusion.kappa(),
            (Metric::LogLoss, _) => Some(log_loss(self.labels, self.probabilities)),
            (Metric::Brier, _) => Some(scoring::brier(self.labels, self.probabilities)),
            (Metric::Ece, _) => Some(expected_calibration_error(self.labels, self.probabilities, CONFIDENCE_BINS)),
            // On rows of one class, a model that always gives that answer would be perfect.
            (Metric::MacroPrecision | Metric::MacroRecall | Metric::MacroF1, _)
            | (Metric::Precision | Metric::Sensitivity | Metric::F1, None)
                if self.labels.iter().all(|&label| label == self.labels[0]) =>
            {
                None
            }
            (Metric::MacroPrecision, _) | (Metric::Precision, None) => {
                // A class that is present and never predicted counts as 0, or ignoring it would pay.
                let precision = |it: Outcomes| it.precision().or(it.sensitivity());
                mean_of_defined(classes.map(|class| precision(self.confusion.outcomes(class))))
            }
            (Metric::MacroRecall, _) => mean_of_defined(classes.map(|class| self.of_class(Metric::Sensitivity, class))),
            (Metric::MacroF1, _) => mean_of_defined(classes.map(|class| self.of_class(Metric::F1, class))),
            (_, Some(positive)) => self.of_class(metric, positive),
            (_, None) => mean_of_defined(classes.map(|class| self.of_class(metric, class))),
        }
    }

    /// One class against the rest. Undefined for a metric that is not a class's.
    pub fn of_class(&self, metric: Metric, class: usize) -> Option<f64> {
        let outcomes = self.confusion.outcomes(class);
        let areas = || self.areas[class].get_or_init(|| areas_under(&self.rank(class)));
        match metric {
            Metric::Precision => outcomes.precision(),
            Metric::Sensitivity => outcomes.sensitivity(),
            Metric::F1 => outcomes.f1(),
            Metric::Specificity => outcomes.specificity(),
            Metric::Npv => outcomes.negative_predictive_value(),
            Metric::Auroc => areas()[0],
            Metric::Auprc => areas()[1],
            _ => None,
        }
    }

    /// For a metric that is a share of some rows, how many they are. `class` is none for [`Self::overall`].
    pub fn rows_behind(&self, metric: Metric, class: Option<usize>) -> Option<f64> {
        if metric == Metric::Accuracy {
            return Some(self.labels.len() as f64);
        }
        let it = self.confusion.outcomes(class.or(self.positive)?);
        match metric {
            Metric::Precision => Some(it.true_positives + it.false_positives),
            Metric::Sensitivity => Some(it.true_positives + it.false_negatives),
            Metric::Specificity => Some(it.true_negatives + it.false_positives),
            Metric::Npv => Some(it.true_negatives + it.false_negatives),
            _ => None,
        }
    }

    pub fn confusion(&self) -> &Confusion {
        &self.confusion
    }

    /// Asking for this before the class's AUROC or AUPRC saves a sort.
    pub fn ranking(&self, class: usize) -> Ranking {
        let ranking = self.rank(class);
        self.areas[class].get_or_init(|| areas_under(&ranking));
        ranking
    }

    fn rank(&self, class: usize) -> Ranking {
        Ranking::of_class(self.labels, self.probabilities, class)
    }
}

fn areas_under(ranking: &Ranking) -> [Option<f64>; 2] {
    [ranking.auroc(), ranking.average_precision()]
}

/// The classes that get curves and tests of their own: the positive one, or else all.
pub(crate) fn classes_of_interest(classes: &Classes) -> std::ops::Range<usize> {
    classes.positive.map_or(0..classes.names.len(), |positive| positive..positive + 1)
}

pub(crate) fn mean_of_defined(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (total, count) = values.into_iter().flatten().fold((0.0, 0.0), |(total, count), it| (total + it, count + 1.0));
    ratio(total, count)
}

pub(crate) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
