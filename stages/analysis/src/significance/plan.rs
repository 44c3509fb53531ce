//! What is known before any data is read: the pairs to compare, and whether the tests can succeed.

use foldwise_api::{Problem, Upstream, closest};

use super::{SignificanceTest, Test};
use crate::statistics::{MeanRanks, chi_squared_p};

/// Two places in the list of models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub model: usize,
    pub reference: usize,
}

/// Every pair that has a model that `reference` names; without one, every pair.
pub fn pairs(names: &[&str], reference: Option<&str>) -> Result<Vec<Pair>, Problem> {
    let is_named = |name: &str| reference.is_none_or(|reference| is_meant_by(reference, name));
    if let Some(reference) = reference.filter(|_| !names.iter().any(|name| is_named(name))) {
        let help = match closest(reference, names.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the models are `{}`", names.join("`, `")),
        };
        return Err(Problem::error("reference", format!("`{reference}` is not among the evaluated models"), help));
    }
    let all = (0..names.len()).flat_map(|first| (first + 1..names.len()).map(move |second| (first, second)));
    let pair = |(first, second): (usize, usize)| match (is_named(names[first]), is_named(names[second])) {
        (_, true) => Some(Pair { model: first, reference: second }),
        (true, false) => Some(Pair { model: second, reference: first }),
        (false, false) => None,
    };
    Ok(all.filter_map(pair).collect())
}

fn is_meant_by(reference: &str, name: &str) -> bool {
    name.strip_prefix(reference).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('['))
}

pub fn problems(settings: &SignificanceTest, models: &[Upstream]) -> Vec<Problem> {
    let mut problems = Vec::new();
    if settings.metrics.is_empty() {
        problems.push(Problem::error("metrics", "there is no metric to compare", "name one, such as `macro_f1`"));
    }
    if settings.tests.is_empty() {
        problems.push(Problem::error("tests", "there is no test to run", "name one, such as `corrected-t`"));
    }
    let Some(first) = models.first() else { return problems };
    if let Some(other) = models.iter().find(|other| (other.folds, other.repeats) != (first.folds, first.repeats)) {
        let describe = |model: &Upstream| match model.repeats {
            0 | 1 => format!("`{}` is tested on {} folds", model.name, model.folds),
            repeats => format!("`{}` is tested on {repeats} repeats of {} folds", model.name, model.folds),
        };
        let message = format!("{} and {}, so they cannot be paired", describe(first), describe(other));
        problems.push(Problem::error("from", message, "give their splits the same `folds` and `seeds`"));
    }
    let names: Vec<&str> = models.iter().map(|model| model.name.as_str()).collect();
    match pairs(&names, settings.reference.as_deref()) {
        Err(problem) => problems.push(problem),
        Ok(pairs) if pairs.is_empty() && settings.tests.iter().any(|&test| test != Test::HosmerLemeshow) => {
            let message = format!("`{}` is the only model, so there is nothing to compare it with", first.name);
            problems.push(Problem::warning("from", message, "evaluate a second model, such as `logistic-regression`"));
        }
        Ok(pairs) if first.folds > 0 => {
            let tests = crate::lists::distinct(&settings.tests).into_iter();
            problems.extend(tests.filter_map(|test| hopeless(settings, test, first.folds, models.len(), pairs.len())));
        }
        Ok(_) => {}
    }
    problems
}

/// A warning if no result could make the test find a difference.
fn hopeless(settings: &SignificanceTest, test: Test, folds: usize, models: usize, pairs: usize) -> Option<Problem> {
    let (name, alpha) = (test.name(), settings.alpha);
    let can_succeed = |folds: usize| match test {
        Test::Wilcoxon => smallest_wilcoxon_p(folds, pairs) < alpha,
        Test::Friedman => chi_squared_p((folds * (models - 1)) as f64, models - 1) < alpha,
        Test::Nemenyi => MeanRanks::critical_difference(models, folds, alpha) < (models - 1) as f64,
        _ => true,
    };
    if matches!(test, Test::Friedman | Test::Nemenyi) && models < 3 {
        // The default list means whichever tests apply.
        let message = format!("`{name}` needs at least three models, and there are {models}");
        return (*settings.tests != Test::ALL).then(|| Problem::warning("tests", message, "leave it out of `tests`"));
    }
    let needed = (folds..folds + 1000).find(|&folds| can_succeed(folds)).filter(|&needed| needed > folds)?;
    let mut message = format!("`{name}` cannot find a difference at the {alpha} level on {folds} folds");
    if test == Test::Wilcoxon {
        let after = if pairs > 1 { format!(" after Holm's correction for {pairs} comparisons") } else { String::new() };
        message += &format!(": its smallest p is {:.4}{after}", smallest_wilcoxon_p(folds, pairs));
    }
    let help = format!("use at least {needed} folds (repeats do not count), or list the `tests` without it");
    Some(Problem::warning("tests", message, help))
}

fn smallest_wilcoxon_p(folds: usize, comparisons: usize) -> f64 {
    (comparisons as f64 * (1.0 - folds as f64).exp2()).min(1.0)
}
