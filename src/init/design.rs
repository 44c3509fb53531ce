//! How much study a table gets. Sizes decide it, and never a clock or a score.

use super::Survey;

/// The most indicators for a column. Rarer levels say too little to a linear model or a forest.
pub const MAX_LEVELS: usize = 50;
/// The [`work`] up to which ten folds take about a minute on two cores.
const TEN_FOLDS: usize = 300_000;
/// The same for five folds.
const FIVE_FOLDS: usize = 650_000;
/// A long table may take longer in step with its rows, up to a few minutes.
const PER_ROW: usize = 50;
const LONGEST: usize = 2_500_000;
/// Rows of each class from which a tenth is enough to stop early, weigh and calibrate on.
const ROWS_TO_SPARE: usize = 1000;
/// Past this, explaining the ensemble itself is slow, and so is trying every feature at every split.
const FEW_FEATURES: usize = 60;
/// Past this, CatBoost takes minutes however few the rows.
const MANY_FEATURES: usize = 1000;

pub struct Design {
    pub folds: usize,
    /// Whether the rarest class set `folds`.
    pub is_short_of_folds: bool,
    /// Whether validation rows stand in for inner folds.
    pub has_validation: bool,
    /// Whether only the quick models are affordable.
    pub is_large: bool,
    pub has_many_features: bool,
    pub has_many_levels: bool,
    /// How many features each split should choose from, as a share.
    pub max_features: f64,
    pub explains_ensemble: bool,
}

impl Design {
    pub fn of(survey: &Survey) -> Self {
        let (work, features) = (work(survey), survey.features().count().max(1));
        let wanted = if work <= TEN_FOLDS { 10 } else { 5 };
        let rarest = survey.class_groups.iter().copied().min().unwrap_or(wanted);
        let is_large = work > survey.rows().saturating_mul(PER_ROW).clamp(FIVE_FOLDS, LONGEST);
        Self {
            folds: wanted.min(rarest),
            is_short_of_folds: rarest < wanted,
            has_validation: is_large && survey.class_groups.iter().all(|&groups| groups >= ROWS_TO_SPARE),
            is_large,
            has_many_features: features > MANY_FEATURES,
            has_many_levels: survey.features().any(|column| column.levels > Some(MAX_LEVELS)),
            max_features: (FEW_FEATURES * 100 / features).clamp(2, 100) as f64 / 100.0,
            explains_ensemble: !is_large && features <= FEW_FEATURES,
        }
    }
}

/// What a fit's time is roughly proportional to: cells, times trees in a round of boosting.
fn work(survey: &Survey) -> usize {
    // The trees pack indicators together, so that about four cost as much as a number.
    let width = survey.features().map(|it| it.levels.map_or(4, |it| it.min(MAX_LEVELS))).sum::<usize>() / 4;
    let trees = if survey.class_groups.len() == 2 { 1 } else { survey.class_groups.len() };
    // Searching a column's bins costs as much as adding up a few thousand rows.
    (survey.rows() + 4000).saturating_mul(width.max(20)).saturating_mul(trees)
}
