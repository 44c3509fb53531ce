//! The tests that compare folds' scores.
//!
//! Only the corrected t-test gains from repeats. The others take their folds to be independent, so they are given as
//! many folds as one repeat has.

use foldwise_api::{Table, TestedModel};
use rayon::prelude::*;

use super::findings::{Finding, family};
use super::plan::Pair;
use super::{Contest, Test};
use crate::metrics::{Metric, Scores};
use crate::paired::Spread;
use crate::statistics::{MeanRanks, wilcoxon};

/// One metric's values.
pub struct FoldScores<'a> {
    pub metric: Metric,
    contest: &'a Contest<'a>,
    /// By model, then by distinct fold. NaN is undefined.
    values: Vec<Vec<f64>>,
}

impl<'a> FoldScores<'a> {
    pub fn of_each(contest: &'a Contest, metrics: &[Metric]) -> Vec<Self> {
        let score = |model: &TestedModel| -> Vec<Vec<f64>> {
            let positive = model.data.classes.positive;
            let folds = model.folds.iter().map(|fold| Scores::new(&fold.labels, &fold.probabilities, positive));
            folds.map(|it| metrics.iter().map(|&metric| it.overall(metric).unwrap_or(f64::NAN)).collect()).collect()
        };
        let by_model: Vec<_> = contest.models.par_iter().map(score).collect();
        let of_metric = |(place, &metric): (usize, &Metric)| {
            let values = by_model.iter().map(|folds| contest.design.distinct(|fold| folds[fold][place]).collect());
            Self { metric, contest, values: values.collect() }
        };
        metrics.iter().enumerate().map(of_metric).collect()
    }

    /// Over the folds in which it is defined.
    pub fn mean(&self, model: usize) -> Option<f64> {
        crate::metrics::mean_of_defined(self.values[model].iter().map(|&value| (!value.is_nan()).then_some(value)))
    }

    /// `test` is one of the t-tests or Wilcoxon's.
    pub fn compare(&self, test: Test) -> Vec<Finding> {
        family(self.contest.pairs.iter().map(|&pair| self.compare_pair(test, pair)))
    }

    /// The corrected t-tests, with the degrees of freedom of one repeat.
    ///
    /// The published test counts the folds of all repeats, though they hold the same rows. On repeated folds it then
    /// tells equally good models apart about twice as often as its level allows.
    pub fn compare_for_verdict(&self) -> Vec<Finding> {
        family(self.contest.pairs.iter().map(|&pair| {
            let published = self.compare_pair(Test::CorrectedT, pair);
            let repeats = self.differences(pair);
            let (spread, folds) = (Spread::of(&repeats.concat()), longest(&repeats));
            let result = spread.test_of_repeats(self.contest.design.test_to_train, folds);
            let blank = Finding::new(Test::CorrectedT, Some(self.metric), Some(pair), folds);
            let blank = Finding { estimate: spread.mean, effect: published.effect, ..blank };
            result.map_or(blank.clone(), |result| blank.with_test(result))
        }))
    }

    fn differences(&self, pair: Pair) -> Vec<Vec<f64>> {
        self.by_repeat(|fold| {
            Some(self.values[pair.model][fold] - self.values[pair.reference][fold]).filter(|it| !it.is_nan())
        })
    }

    fn compare_pair(&self, test: Test, pair: Pair) -> Finding {
        let repeats = self.differences(pair);
        let mut spread = Spread::of(&repeats.concat());
        if test != Test::CorrectedT {
            spread.count = longest(&repeats);
        }
        let finding =
            Finding { estimate: spread.mean, ..Finding::new(test, Some(self.metric), Some(pair), spread.count) };
        if spread.count < 2 {
            return finding.noting("defined in fewer than two folds");
        }
        if test == Test::Wilcoxon {
            let mut results: Vec<_> = repeats.iter().map(|differences| wilcoxon(differences)).collect();
            results.sort_by(|a, b| a.p.total_cmp(&b.p));
            let it = results[results.len() / 2];
            let finding = Finding { statistic: it.statistic, p: it.p, effect: it.correlation, n: it.pairs, ..finding };
            return match (it.pairs, results.len()) {
                (0, _) => finding.noting("no fold differs"),
                (_, 1) => finding,
                _ => finding.noting("the repeat with the median p"),
            };
        }
        let is_lenient = test == Test::CorrectedT && repeats.len() > 1;
        let finding = if is_lenient { finding.noting("lenient with repeats: see `comparisons`") } else { finding };
        match spread.test(if test == Test::CorrectedT { self.contest.design.test_to_train } else { 0.0 }) {
            None => finding.noting("the same difference in every fold"),
            Some(result) if spread.sd == 0.0 => {
                Finding { effect: 0.0, ..finding.with_test(result) }.noting("no fold differs")
            }
            Some(result) => Finding { effect: spread.mean / spread.sd, ..finding.with_test(result) },
        }
    }

    /// Over the folds in which every model has a score. None with no such fold, or with one model.
    pub fn rank(&self, alpha: f64) -> Option<Ranking> {
        let repeats = self.by_repeat(|fold| {
            let costs: Vec<f64> = self.values.iter().map(|values| -self.metric.sign() * values[fold]).collect();
            costs.iter().all(|cost| !cost.is_nan()).then_some(costs)
        });
        let (models, folds) = (self.values.len(), longest(&repeats));
        (models > 1 && folds > 0).then(|| Ranking {
            metric: self.metric,
            ranks: MeanRanks::new(&repeats.concat(), folds),
            critical_difference: MeanRanks::critical_difference(models, folds, alpha),
        })
    }

    /// The defined values of each repeat that has any.
    fn by_repeat<T>(&self, value_of: impl Fn(usize) -> Option<T>) -> Vec<Vec<T>> {
        let mut folds = 0..;
        let repeats = self.contest.design.repeat_of.chunk_by(|a, b| a == b);
        let values = repeats.map(|repeat| folds.by_ref().take(repeat.len()).filter_map(&value_of).collect::<Vec<T>>());
        values.filter(|values| !values.is_empty()).collect()
    }
}

fn longest<T>(repeats: &[Vec<T>]) -> usize {
    repeats.iter().map(Vec::len).max().unwrap_or(0)
}

pub struct Ranking {
    metric: Metric,
    ranks: MeanRanks,
    critical_difference: f64,
}

impl Ranking {
    pub fn findings(&self, contest: &Contest, tests: &[Test]) -> Vec<Finding> {
        if contest.models.len() < 3 {
            return Vec::new();
        }
        let finding = |test, pair, (statistic, p)| {
            let blank = Finding::new(test, Some(self.metric), pair, self.ranks.folds);
            Finding { statistic, p, p_holm: p, ..blank }.noting("descriptive: folds are not independent")
        };
        let friedman =
            Finding { effect: self.ranks.concordance(), ..finding(Test::Friedman, None, self.ranks.friedman()) };
        let nemenyi = |&pair: &Pair| {
            let estimate = self.ranks.ranks[pair.model] - self.ranks.ranks[pair.reference];
            Finding {
                estimate,
                low: estimate - self.critical_difference,
                high: estimate + self.critical_difference,
                effect: estimate / self.critical_difference,
                ..finding(Test::Nemenyi, Some(pair), self.ranks.nemenyi(pair.model, pair.reference))
            }
        };
        let pairs = contest.pairs.iter().filter(|_| tests.contains(&Test::Nemenyi));
        std::iter::once(friedman).chain(pairs.map(nemenyi)).collect()
    }
}

pub fn rank_table(contest: &Contest, metric: Metric, ranking: Option<&Ranking>) -> Table {
    let ranks = ranking.map_or(Vec::new(), |it| it.ranks.ranks.clone());
    let critical_differences = vec![ranking.map_or(f64::NAN, |it| it.critical_difference); ranks.len()];
    Table::new()
        .with_text("metric", vec![metric.name(); ranks.len()])
        .with_text("model", contest.models[..ranks.len()].iter().map(|model| &model.name))
        .with("rank", ranks)
        .with("critical_difference", critical_differences)
}
