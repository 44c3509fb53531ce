//! The `significance-test` stage.

mod findings;
mod on_folds;
mod on_rows;
mod plan;
mod verdict;

use anyhow::{Result, anyhow, bail, ensure};
use foldwise_api::{
    Artifact, OneOrMany, Parameters, Placement, Problem, Stage, Study, Summariser, Table, Task, TestedModel,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::findings::Finding;
use self::on_folds::FoldScores;
use self::plan::Pair;
use crate::design::{Design, have_same_folds};
use crate::metrics::Metric;

/// Tests whether the differences between the models of an `evaluate` stage are more than noise.
///
/// The verdict always comes from the corrected t-test, the only one of these that allows for the training rows that
/// folds share. `p_holm` allows for all the comparisons of one test on one metric. Repeats never count a row twice, and
/// the tests on rows keep a split's groups whole. The models must have the same test folds.
///
/// Tables:
/// - `tests` (test, metric, class, model, reference, estimate, low, high, statistic, p, p_holm, effect, n, note):
///   `estimate` is the model's score minus the reference's, with a 95% interval
/// - `verdict` (metric, leader, rival, estimate, low, high, p_holm, significant, beaten, text): one row per metric
/// - `comparisons`: as `tests`, the corrected t-tests behind the verdict. With repeats they are stricter
/// - `ranks` (metric, model, rank, critical_difference): mean ranks over folds, where 1 is best
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignificanceTest {
    /// The model that was chosen, before the study, to be compared with each of the others. A stage's bare name means
    /// all its variants. Left out, every pair is compared, since the leader is only known afterwards.
    pub reference: Option<String>,
    /// The tests to list.
    pub tests: OneOrMany<Test>,
    /// The metrics that the tests on folds compare. The first decides the verdict that a run prints.
    pub metrics: OneOrMany<Metric>,
    /// The level below which `p_holm` counts as a difference.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub alpha: f64,
    /// How many bins of risk `hosmer-lemeshow` cuts the rows into.
    #[schemars(range(min = 2, max = 1000))]
    pub bins: usize,
}

/// `corrected-t`, `paired-t` and `wilcoxon` compare two models' fold scores, and `friedman` and `nemenyi` rank three or
/// more. `delong` (AUROC) and `mcnemar` (errors) compare two models row by row. `hosmer-lemeshow` tests one model's
/// calibration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    CorrectedT,
    PairedT,
    Wilcoxon,
    Delong,
    Mcnemar,
    Friedman,
    Nemenyi,
    HosmerLemeshow,
}

impl Test {
    const ALL: [Self; 8] = [
        Self::CorrectedT,
        Self::PairedT,
        Self::Wilcoxon,
        Self::Delong,
        Self::Mcnemar,
        Self::Friedman,
        Self::Nemenyi,
        Self::HosmerLemeshow,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::CorrectedT => "corrected-t",
            Self::PairedT => "paired-t",
            Self::Wilcoxon => "wilcoxon",
            Self::Delong => "delong",
            Self::Mcnemar => "mcnemar",
            Self::Friedman => "friedman",
            Self::Nemenyi => "nemenyi",
            Self::HosmerLemeshow => "hosmer-lemeshow",
        }
    }
}

impl Default for SignificanceTest {
    fn default() -> Self {
        Self {
            reference: None,
            tests: OneOrMany(Test::ALL.to_vec()),
            metrics: OneOrMany(vec![Metric::MacroF1, Metric::Accuracy, Metric::Auroc]),
            alpha: 0.05,
            bins: 10,
        }
    }
}

impl Parameters for SignificanceTest {
    const KIND: &'static str = "significance-test";
    const VERSION: u32 = 1;

    fn problems(&self, placement: &Placement) -> Vec<Problem> {
        plan::problems(self, &placement.upstream)
    }

    fn into_stage(self) -> Stage {
        Stage::Summary(Box::new(self))
    }
}

/// The models of a study, which share their folds, and the pairs of them to compare.
struct Contest<'a> {
    models: &'a [TestedModel],
    design: Design,
    pairs: Vec<Pair>,
}

impl Summariser for SignificanceTest {
    fn summarise(&self, study: &dyn Study, _: &Task) -> Result<Artifact> {
        let models = study.models()?;
        let contest = self.contest(&models)?;
        let (mut findings, mut verdicts, mut ranks) = (on_rows::findings(&contest, self), Vec::new(), Table::new());
        let mut comparisons = Vec::new();
        for scores in FoldScores::of_each(&contest, &crate::lists::distinct(&self.metrics)) {
            let compared = scores.compare_for_verdict();
            verdicts.push(verdict::of(&contest, &scores, &compared, self.alpha));
            comparisons.extend(compared);
            for test in
                [Test::CorrectedT, Test::PairedT, Test::Wilcoxon].into_iter().filter(|test| self.tests.contains(test))
            {
                findings.extend(scores.compare(test));
            }
            let ranking = scores.rank(self.alpha);
            findings.extend(ranking.iter().flat_map(|ranking| ranking.findings(&contest, &self.tests)));
            ranks.append(&on_folds::rank_table(&contest, scores.metric, ranking.as_ref()))?;
        }
        findings.retain(|finding| self.tests.contains(&finding.test));
        findings.sort_by_key(|finding: &Finding| finding.test);
        Ok(Artifact::new()
            .with("tests", findings::table(&findings, &models))
            .with("verdict", verdict::table(&verdicts))
            .with("comparisons", findings::table(&comparisons, &models))
            .with("ranks", ranks)
            .with_notes(verdicts.first().map(|verdict| verdict.text.clone())))
    }

    fn gathers_kinds(&self) -> &'static [&'static str] {
        &["evaluate"]
    }
}

impl SignificanceTest {
    fn contest<'a>(&self, models: &'a [TestedModel]) -> Result<Contest<'a>> {
        let Some((first, others)) = models.split_first() else { bail!("there are no models to compare") };
        for other in others {
            let (first_name, name) = (&first.name, &other.name);
            ensure!(
                first.data.classes == other.data.classes,
                "`{first_name}` and `{name}` have different classes or positive classes, so they cannot be paired"
            );
            ensure!(
                have_same_folds(first, other),
                "`{first_name}` and `{name}` were tested on different folds, so they cannot be paired: put them below \
                 splits of the same rows with the same `folds`, `seeds` and grouping"
            );
            Design::of(other)?;
        }
        let names: Vec<&str> = models.iter().map(|model| model.name.as_str()).collect();
        let pairs =
            plan::pairs(&names, self.reference.as_deref()).map_err(|it| anyhow!("{}: {}", it.message, it.help))?;
        Ok(Contest { models, design: Design::of(first)?, pairs })
    }
}
