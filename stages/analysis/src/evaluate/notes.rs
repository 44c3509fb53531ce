//! Why some scores are null.

use foldwise_api::TestedModel;

use super::scores::FoldScores;
use crate::metrics::{Metric, classes_of_interest};

pub fn on_undefined_scores(model: &TestedModel, scores: &FoldScores) -> Vec<String> {
    let classes = &model.data.classes;
    let folds = scores.folds.len();
    let undefined = |metric, class| scores.folds.iter().filter(|it| it.of_class(metric, class).is_none()).count();
    let counts = model.data.rows.class_counts(classes.names.len());
    let mut notes = Vec::new();
    for (class, name) in classes.names.iter().enumerate() {
        let (untested, rows) = (undefined(Metric::Sensitivity, class), counts[class]);
        if untested > 0 {
            let remedy = match rows {
                0 | 1 => String::new(),
                _ if rows * (1 + model.folds[folds - 1].repeat as usize) >= folds => String::new(),
                _ => format!("; with its {rows} rows, at most {rows} folds can all test it"),
            };
            notes.push(format!(
                "class `{name}` has no test row in {untested} of {folds} folds, where its sensitivity, auroc and auprc \
                 are undefined and left out of means{remedy}"
            ));
        }
        let unpredicted = undefined(Metric::Precision, class);
        if unpredicted > 0 && classes_of_interest(classes).contains(&class) {
            let macro_mean = if classes.positive.is_some() { "macro_precision" } else { "the mean over classes" };
            notes.push(format!(
                "`{}` never predicts class `{name}` in {unpredicted} of {folds} folds, where that class's precision \
                 is undefined ({macro_mean} counts it as 0 if the fold has the class)",
                model.name
            ));
        }
    }
    notes
}
