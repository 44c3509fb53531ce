//! The rows of the table `tests`.

use foldwise_api::{Table, TestedModel, Text};

use super::Test;
use super::plan::Pair;
use crate::metrics::Metric;
use crate::paired::PairedT;
use crate::statistics::holm;

/// Classes and models are places in their lists. NaN is undefined.
#[derive(Clone, Debug)]
pub struct Finding {
    pub test: Test,
    pub metric: Option<Metric>,
    pub class: Option<usize>,
    pub model: Option<usize>,
    pub reference: Option<usize>,
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub statistic: f64,
    pub p: f64,
    pub p_holm: f64,
    pub effect: f64,
    /// The folds, rows or groups that the test counts.
    pub n: usize,
    pub note: Option<String>,
}

impl Finding {
    pub fn new(test: Test, metric: Option<Metric>, pair: Option<Pair>, n: usize) -> Self {
        let [estimate, low, high, statistic, p, p_holm, effect] = [f64::NAN; 7];
        let (model, reference) = pair.map(|pair| (pair.model, pair.reference)).unzip();
        let (class, note) = (None, None);
        Self { test, metric, class, model, reference, estimate, low, high, statistic, p, p_holm, effect, n, note }
    }

    pub fn with_test(self, PairedT { estimate, low, high, statistic, p }: PairedT) -> Self {
        Self { estimate, low, high, statistic, p, ..self }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

/// Fills in `p_holm` for the findings of one test on one metric.
pub fn family(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = findings.into_iter().collect();
    let adjusted = holm(&findings.iter().map(|finding| finding.p).collect::<Vec<_>>());
    findings.iter_mut().zip(adjusted).for_each(|(finding, p_holm)| finding.p_holm = p_holm);
    findings
}

pub fn table(findings: &[Finding], models: &[TestedModel]) -> Table {
    let rows = || findings.iter();
    let name = |model: Option<usize>| model.map(|model| &models[model].name);
    let table = Table::new()
        .with_text("test", rows().map(|it| it.test.name()))
        .with("metric", Text::from_options(rows().map(|it| it.metric.map(Metric::name))))
        .with("class", Text::from_options(rows().map(|it| it.class.map(|class| &models[0].data.classes.names[class]))))
        .with("model", Text::from_options(rows().map(|it| name(it.model))))
        .with("reference", Text::from_options(rows().map(|it| name(it.reference))));
    let numbers = |it: &Finding| {
        let numbers = [it.estimate, it.low, it.high, it.statistic, it.p, it.p_holm, it.effect];
        numbers.map(|number| if number.is_finite() { number + 0.0 } else { f64::NAN })
    };
    crate::lists::with_floats(
        table,
        ["estimate", "low", "high", "statistic", "p", "p_holm", "effect"],
        rows().map(numbers),
    )
    .with("n", rows().map(|it| it.n as u32).collect::<Vec<_>>())
    .with("note", Text::from_options(rows().map(|it| it.note.as_ref())))
}
