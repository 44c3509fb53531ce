//! The answer in plain words: which model leads, by how much, and whether that is more than noise.

use foldwise_api::{Table, Text};

use super::Contest;
use super::findings::Finding;
use super::on_folds::FoldScores;
use crate::metrics::Metric;
use crate::paired::NOISE;

/// The most models that a sentence lists by name.
const MOST_NAMES: usize = 4;

pub struct Verdict<'a> {
    metric: Metric,
    leader: Option<&'a str>,
    /// Over the best model that the leader was compared with.
    lead: Option<Lead<'a>>,
    /// How many models the leader beats by more than noise.
    beaten: usize,
    pub text: String,
}

/// The leader's score minus another model's. NaN is undefined.
#[derive(Clone, Copy)]
struct Lead<'a> {
    rival: &'a str,
    estimate: f64,
    low: f64,
    high: f64,
    p_holm: f64,
    folds: usize,
    is_significant: bool,
}

/// `findings` are those of [`FoldScores::compare_for_verdict`].
pub fn of<'a>(contest: &Contest<'a>, scores: &FoldScores, findings: &[Finding], alpha: f64) -> Verdict<'a> {
    let (metric, sign, models) = (scores.metric, scores.metric.sign(), contest.models);
    let mut order: Vec<(usize, f64)> =
        (0..models.len()).filter_map(|model| Some((model, scores.mean(model)?))).collect();
    order.sort_by(|a, b| (sign * b.1).total_cmp(&(sign * a.1)));
    let Some(&(leader, best)) = order.first() else {
        return Verdict {
            metric,
            leader: None,
            lead: None,
            beaten: 0,
            text: format!("No fold has a defined {metric}."),
        };
    };

    let lead_over = |&(rival, _): &(usize, f64)| {
        let (it, is_reversed) = findings.iter().find_map(|it| match (it.model?, it.reference?) {
            pair if pair == (leader, rival) => Some((it, false)),
            pair => (pair == (rival, leader)).then_some((it, true)),
        })?;
        let [estimate, low, high] = if is_reversed {
            [it.estimate, it.high, it.low].map(|it| 0.0 - it)
        } else {
            [it.estimate, it.low, it.high]
        };
        let is_significant = it.p_holm < alpha && sign * estimate > 0.0;
        Some(Lead { rival: &models[rival].name, estimate, low, high, p_holm: it.p_holm, folds: it.n, is_significant })
    };
    let leads: Vec<Lead> = order[1..].iter().filter_map(lead_over).collect();
    let name = &models[leader].name;
    // A score just short of perfect must not read as 1.000.
    let best = format!("{best:.*}", decimals(1.0 - best).max(decimals(best)));
    let text = match leads.first() {
        None => format!("`{name}` has a mean {metric} of {best}, and there is no other model to compare it with."),
        Some(lead) => {
            let comparisons = findings.iter().filter(|it| !it.p.is_nan()).count();
            let is_runner_up = lead.rival == models[order[1].0].name;
            let rival = format!("{}`{}`", if is_runner_up { "" } else { "the reference " }, lead.rival);
            let first = if lead.estimate.abs() < NOISE {
                format!("`{name}` and {rival} share the best mean {metric}, {best}.")
            } else {
                format!(
                    "`{name}` has the best mean {metric}, {best}. {}",
                    lead.describe(&rival, sign, comparisons, contest.design.repeats)
                )
            };
            first + &on_the_rest(name, &leads[1..])
        }
    };
    let beaten = leads.iter().filter(|lead| lead.is_significant).count();
    Verdict { metric, leader: Some(name), lead: leads.first().copied(), beaten, text }
}

impl Lead<'_> {
    fn describe(&self, rival: &str, sign: f64, comparisons: usize, repeats: usize) -> String {
        if self.folds < 2 {
            return format!("Too few folds have a score for both it and {rival} to tell whether that is noise.");
        }
        let decimals = decimals(self.estimate);
        let lead = format!("Its lead over {rival} is {:.decimals$}", sign * self.estimate);
        if self.p_holm.is_nan() {
            return format!("{lead} in every fold alike, so the folds give no measure of the noise.");
        }
        let (low, high) = if sign > 0.0 { (self.low, self.high) } else { (-self.high, -self.low) };
        let judgement = if self.is_significant { "which is more than noise" } else { "which could be noise" };
        let p = if self.p_holm < 0.001 { "p < 0.001".to_owned() } else { format!("p = {:.3}", self.p_holm) };
        let freedom = if repeats > 1 { " on one repeat's degrees of freedom" } else { "" };
        let holm = if comparisons > 1 {
            format!(" after Holm's correction for {comparisons} comparisons")
        } else {
            String::new()
        };
        format!(
            "{lead} (95% interval {low:.decimals$} to {high:.decimals$}), {judgement} \
             (corrected t-test{freedom}, {p}{holm})."
        )
    }
}

/// Enough to show two digits of a number, and at least three.
fn decimals(number: f64) -> usize {
    if number.abs() < NOISE { 3 } else { (1.0 - number.abs().log10().floor()).clamp(3.0, 8.0) as usize }
}

fn on_the_rest(leader: &str, leads: &[Lead]) -> String {
    let beaten: Vec<&str> = leads.iter().filter(|lead| lead.is_significant).map(|lead| lead.rival).collect();
    let whom = match (beaten.len(), leads) {
        (_, []) => return String::new(),
        (0, [last]) => return format!(" The lead of `{leader}` over `{}` could be noise.", last.rival),
        (_, [last]) => return format!(" `{leader}` beats `{}` by more than noise.", last.rival),
        (0, _) => "none".to_owned(),
        (count, _) if count == leads.len() => "all".to_owned(),
        (1, _) => format!("`{}`", beaten[0]),
        (count @ ..=MOST_NAMES, _) => format!("`{}` and `{}`", beaten[..count - 1].join("`, `"), beaten[count - 1]),
        (count, _) => count.to_string(),
    };
    format!(" Of the {} remaining models, `{leader}` beats {whom} by more than noise.", leads.len())
}

pub fn table(verdicts: &[Verdict]) -> Table {
    let leads = || verdicts.iter().map(|verdict| verdict.lead);
    let table = Table::new()
        .with_text("metric", verdicts.iter().map(|verdict| verdict.metric.name()))
        .with("leader", Text::from_options(verdicts.iter().map(|verdict| verdict.leader)))
        .with("rival", Text::from_options(leads().map(|lead| lead.map(|it| it.rival))));
    let numbers = leads().map(|lead| lead.map_or([f64::NAN; 4], |it| [it.estimate, it.low, it.high, it.p_holm]));
    crate::lists::with_floats(table, ["estimate", "low", "high", "p_holm"], numbers)
        .with("significant", leads().map(|lead| lead.is_some_and(|it| it.is_significant)).collect::<Vec<_>>())
        .with("beaten", verdicts.iter().map(|verdict| verdict.beaten as u32).collect::<Vec<_>>())
        .with_text("text", verdicts.iter().map(|verdict| &verdict.text))
}
