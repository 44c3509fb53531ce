//! The study as the sections see it: stages by kind, and each `evaluate` stage's models in order of merit.

use std::collections::BTreeSet;

use anyhow::Result;
use foldwise_analysis::metrics::Metric;
use foldwise_api::{StageInfo, Study, TestedModel};

use crate::Report;
use crate::plot::ink::{self, Colour};
use crate::records::{Record, Records, estimate_of};

pub struct Sources<'a> {
    pub study: &'a dyn Study,
    pub settings: &'a Report,
    pub models: Vec<TestedModel>,
    pub boards: Vec<Board<'a>>,
}

/// One `evaluate` stage.
pub struct Board<'a> {
    pub stage: &'a StageInfo,
    /// The `significance-test` stages that compare its models.
    pub tests: Vec<&'a StageInfo>,
    pub summary: Records,
    pub metric: Metric,
    /// Best first.
    pub ranking: Vec<String>,
    /// The models that have a colour and figures of their own, best first.
    pub featured: Vec<String>,
    /// Whether an earlier board has the same models, and so the same scores.
    pub is_repeat: bool,
}

impl<'a> Sources<'a> {
    pub fn new(study: &'a dyn Study, settings: &'a Report) -> Result<Self> {
        let mut sources = Self { study, settings, models: study.models()?, boards: Vec::new() };
        for stage in sources.of_kind("evaluate") {
            sources.boards.push(sources.board(stage)?);
        }
        Ok(sources)
    }

    fn board(&self, stage: &'a StageInfo) -> Result<Board<'a>> {
        let mut tests = self.of_kind("significance-test");
        tests.retain(|test| test.from.contains(&stage.name));
        let tested = tests.first().and_then(|test| listed(test, "metrics").first()?.parse().ok());
        let metric = self.settings.metric.or(tested).unwrap_or(Metric::MacroF1);

        let summary = self.read(stage, "summary", "model metric mean sd low high folds")?;
        let mut scores = summary.having(&[("metric", metric.name())]);
        scores.sort_by(|a, b| metric.merit(b.number("mean")).total_cmp(&metric.merit(a.number("mean"))));
        let ranking: Vec<String> = scores.iter().map(|score| score.text("model").to_owned()).collect();

        let mut featured: Vec<String> = ranking.iter().take(self.settings.models).cloned().collect();
        let reference = tests.first().and_then(|test| test.settings["reference"].as_str());
        if let Some(reference) = ranking.iter().skip(featured.len()).find(|model| Some(model.as_str()) == reference)
            && let [_, .., last] = &mut featured[..]
        {
            last.clone_from(reference);
        }
        let is_repeat = self.boards.iter().any(|it| BTreeSet::from_iter(&it.ranking) == BTreeSet::from_iter(&ranking));
        Ok(Board { stage, tests, summary, metric, ranking, featured, is_repeat })
    }

    /// See [`Records::read`].
    pub fn read(&self, stage: &StageInfo, table: &str, columns: &str) -> Result<Records> {
        Records::read(self.study, stage, table, columns)
    }

    pub fn of_kind(&self, kind: &str) -> Vec<&'a StageInfo> {
        self.study.stages().iter().filter(|stage| stage.kind == kind).collect()
    }

    /// The stages from `load` down to the named one.
    pub fn chain(&self, name: &str) -> Vec<&'a StageInfo> {
        let find = |name: &str| self.study.stages().iter().find(|stage| stage.name == name);
        let mut chain: Vec<&StageInfo> = std::iter::successors(find(name), |stage| find(stage.from.first()?)).collect();
        chain.reverse();
        chain
    }

    pub fn model(&self, name: &str) -> Option<&TestedModel> {
        self.models.iter().find(|model| model.name == name)
    }

    /// A model whose rows passed through `stage`.
    pub fn model_below(&self, stage: &StageInfo) -> Option<&TestedModel> {
        self.models.iter().find(|model| self.chain(&model.name).iter().any(|it| it.name == stage.name))
    }

    /// The featured models first, and those that no board ranks last.
    pub fn in_order_of_merit<'b>(&self, mut models: Vec<&'b str>) -> Vec<&'b str> {
        let ranked = || self.boards.iter().flat_map(|board| board.featured.iter().chain(&board.ranking));
        models.sort_by_key(|model| ranked().position(|it| it == model).unwrap_or(usize::MAX));
        models
    }

    /// As many of some models as get figures of their own.
    pub fn best_of<'b>(&self, models: Vec<&'b str>) -> Vec<&'b str> {
        self.in_order_of_merit(models).into_iter().take(self.settings.models).collect()
    }
}

impl Board<'_> {
    pub fn colour(&self, model: &str) -> Colour {
        self.featured.iter().position(|it| it == model).map_or(ink::MUTED, ink::series)
    }

    pub fn keys(&self) -> impl Iterator<Item = (&str, Colour)> {
        self.featured.iter().map(|model| (model.as_str(), self.colour(model)))
    }

    /// A table's rows, with the best model's first.
    pub fn in_order<'r>(&self, records: &'r Records) -> Vec<Record<'r>> {
        self.ranking.iter().flat_map(|model| records.having(&[("model", model)])).collect()
    }

    /// A model's mean score and its interval.
    pub fn score(&self, model: &str, metric: Metric) -> [f64; 3] {
        estimate_of(self.summary.first(&[("model", model), ("metric", metric.name())]), "mean")
    }

    /// The board's own metric, then the first of `others` that make up `count`.
    pub fn metrics(&self, others: &[Metric], count: usize) -> Vec<Metric> {
        let others = others.iter().copied().filter(|&metric| metric != self.metric);
        std::iter::once(self.metric).chain(others).take(count).collect()
    }
}

/// A setting that is a list of names.
pub fn listed<'a>(stage: &'a StageInfo, setting: &str) -> Vec<&'a str> {
    stage.settings[setting].as_array().into_iter().flatten().filter_map(|item| item.as_str()).collect()
}
