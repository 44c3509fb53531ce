//! The tests that compare rows' predictions, pooled over each repeat's folds.

use std::f64::consts::SQRT_2;

use foldwise_api::{TestedFold, TestedModel};
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use super::findings::{Finding, family};
use super::plan::Pair;
use super::{Contest, SignificanceTest, Test};
use crate::metrics::{Metric, classes_of_interest};
use crate::statistics::{Area, Groups, Hits, HosmerLemeshow, Scored, hosmer_lemeshow, mcnemar, sort_by_probability};

/// Below this many expected rows in a bin, the chi-squared distribution is a poor guide.
const FEW_EXPECTED: f64 = 1.0;

pub fn findings(contest: &Contest, settings: &SignificanceTest) -> Vec<Finding> {
    let wants = |test| settings.tests.contains(&test);
    let (models, pairs) = (contest.models, &contest.pairs[..]);
    let groups = &coarsest_groups(models);
    let (mut areas_compared, mut calibrations) = (Vec::new(), Vec::new());
    let needs_sorting = wants(Test::Delong) || wants(Test::HosmerLemeshow);
    for class in classes_of_interest(&models[0].data.classes).filter(|_| needs_sorting) {
        let examine = |(place, model)| {
            let repeats = sorted_repeats(model, class, groups);
            let test = || hosmer_lemeshow(&repeats, groups, settings.bins);
            let finding = wants(Test::HosmerLemeshow).then(|| calibration(test(), place, groups));
            (wants(Test::Delong).then(|| Area::new(&repeats, groups)).flatten(), finding)
        };
        let (areas, findings): (Vec<_>, Vec<_>) = models.par_iter().enumerate().map(examine).unzip();
        let of_class = |finding| Finding { class: Some(class), ..finding };
        calibrations.extend(findings.into_iter().flatten().map(of_class));
        areas_compared.par_extend(pairs.par_iter().map(|&pair| of_class(delong(&areas, pair, groups))));
    }
    let errors_compared = if wants(Test::Mcnemar) { errors(contest, groups) } else { Vec::new() };
    [areas_compared, errors_compared, calibrations].into_iter().flat_map(family).collect()
}

/// Splits of the same rows can find different copies among different columns.
fn coarsest_groups(models: &[TestedModel]) -> Groups {
    let groups = |model: &TestedModel| {
        Groups::among(&model.groups, model.folds.iter().flat_map(|fold| &fold.rows).copied().collect())
    };
    let mut coarsest = groups(&models[0]);
    for other in models.iter().filter(|other| other.groups != models[0].groups) {
        coarsest = std::cmp::min_by_key(coarsest, groups(other), Groups::count);
    }
    coarsest
}

fn sorted_repeats(model: &TestedModel, class: usize, groups: &Groups) -> Vec<Vec<Scored>> {
    let pool = |folds: &[TestedFold]| {
        let mut rows = Vec::with_capacity(groups.of_row.len());
        for fold in folds {
            let tested = fold.rows.iter().zip(&fold.labels).zip(fold.probabilities.rows());
            rows.extend(tested.map(|((&row, &label), probabilities)| Scored {
                probability: probabilities[class],
                group: groups.of_row[row as usize],
                is_positive: label as usize == class,
            }));
        }
        sort_by_probability(&mut rows);
        rows
    };
    model.folds.chunk_by(|a, b| a.repeat == b.repeat).map(pool).collect()
}

fn delong(areas: &[Option<Area>], pair: Pair, groups: &Groups) -> Finding {
    let finding = Finding::new(Test::Delong, Some(Metric::Auroc), Some(pair), groups.count());
    let (Some(model), Some(reference)) = (&areas[pair.model], &areas[pair.reference]) else {
        return finding.noting("needs two independent rows on each side");
    };
    // The distance between two normal distributions that gives this area.
    let cohen_d = |area: &Area| SQRT_2 * Normal::standard().inverse_cdf(area.value);
    let finding = Finding { effect: cohen_d(model) - cohen_d(reference), ..finding };
    match model.minus(reference) {
        None => Finding { estimate: model.value - reference.value, ..finding }.noting("zero variance"),
        Some(result) if result.low == result.high => {
            Finding { effect: 0.0, ..finding.with_test(result) }.noting("zero variance")
        }
        Some(result) => Finding { low: result.low.max(-1.0), high: result.high.min(1.0), ..finding.with_test(result) },
    }
}

fn errors(contest: &Contest, groups: &Groups) -> Vec<Finding> {
    let repeats = contest.design.repeats;
    let hits = |model: &TestedModel| {
        let rows = model.folds.iter().flat_map(|fold| {
            let answers = fold.probabilities.predicted().into_iter().zip(&fold.labels);
            fold.rows.iter().copied().zip(answers.map(|(predicted, &label)| predicted == label))
        });
        Hits::new(rows, repeats, groups)
    };
    let hits: Vec<Hits> = contest.models.par_iter().map(hits).collect();
    let compare = |&pair: &Pair| {
        let it = mcnemar(&hits[pair.model], &hits[pair.reference], groups);
        let decimals = usize::from(repeats > 1);
        Finding {
            estimate: it.difference,
            low: it.low,
            high: it.high,
            statistic: it.wins.min(it.losses),
            p: it.p,
            effect: it.wins / it.losses,
            ..Finding::new(Test::Mcnemar, Some(Metric::Accuracy), Some(pair), groups.count())
        }
        .noting(format!("wins {:.decimals$} rows, loses {:.decimals$}", it.wins, it.losses))
    };
    contest.pairs.par_iter().map(compare).collect()
}

fn calibration(test: HosmerLemeshow, model: usize, groups: &Groups) -> Finding {
    let caveat = if test.statistic.is_infinite() {
        "; a bin was certain and wrong"
    } else if test.least_expected < FEW_EXPECTED {
        "; unreliable: one expects under 1 row"
    } else {
        ""
    };
    Finding {
        model: Some(model),
        estimate: test.excess,
        statistic: test.statistic,
        p: test.p,
        effect: (test.statistic / groups.count() as f64).sqrt(),
        ..Finding::new(Test::HosmerLemeshow, None, None, groups.count())
    }
    .noting(format!("{}{caveat}", foldwise_api::counted(test.bins, "bin")))
}
