//! Notes on what the folds cannot test.

use foldwise_api::{Dataset, Fold, Values};

use super::Split;
use super::deal::Groups;
use crate::fitted::level_counts;
use crate::words::{count, list};

pub fn about(split: &Split, data: &Dataset, groups: &Groups, folds: &[Fold]) -> Vec<String> {
    let mut notes = absent_classes(split, data, groups, folds);
    notes.extend(unseen_levels(data, folds));
    let sizes = || folds.iter().map(|fold| fold.test.len());
    let (least, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
    if most > 2 * least {
        notes.push(format!("the test folds are uneven, from {least} to {most} rows, yet each counts alike in a mean"));
    }
    notes
}

fn absent_classes(split: &Split, data: &Dataset, groups: &Groups, folds: &[Fold]) -> Vec<String> {
    let classes = &data.classes.names;
    let folds_without = |part: fn(&Fold) -> &[u32]| {
        let mut without = vec![0; classes.len()];
        for rows in folds.iter().map(part).filter(|rows| !rows.is_empty()) {
            let (mut has_class, mut lacking) = (vec![false; classes.len()], classes.len());
            for &row in rows {
                lacking -=
                    usize::from(!std::mem::replace(&mut has_class[data.rows.labels[row as usize] as usize], true));
                if lacking == 0 {
                    break;
                }
            }
            without.iter_mut().zip(has_class).for_each(|(without, has)| *without += usize::from(!has));
        }
        without.into_iter().enumerate().filter(|(_, without)| *without > 0)
    };
    let mut notes = Vec::new();
    for (class, without) in folds_without(|fold| &fold.test) {
        let remedy = match groups.with_class(class as u32) {
            _ if split.layout_column().is_some() => String::new(),
            0 | 1 => "; no fold count tests it everywhere".to_owned(),
            most if most < split.folds => format!("; `folds: {most}` is the most that tests it everywhere"),
            _ => String::new(),
        };
        notes.push(format!(
            "class `{}` is missing from {without} of {} test folds, where the scores that need it are null{remedy}",
            classes[class], split.folds
        ));
    }
    for (class, without) in folds_without(|fold| &fold.train) {
        notes.push(format!("class `{}` has no training row in {}", classes[class], count(without, "fold")));
    }
    for (class, without) in folds_without(|fold| &fold.validation) {
        notes.push(format!("class `{}` has no validation row in {}", classes[class], count(without, "fold")));
    }
    notes
}

fn unseen_levels(data: &Dataset, folds: &[Fold]) -> Option<String> {
    let most_held_out = folds.iter().map(|fold| data.rows.len() - fold.train.len()).max()?;
    let mut columns = Vec::new();
    for feature in &data.rows.frame.features {
        let Values::Categorical { levels, codes } = &feature.values else { continue };
        if level_counts(levels.len(), codes).iter().all(|&rows| rows > most_held_out) {
            continue;
        }
        let unseen_in = |fold: &Fold| {
            let (mut is_seen, mut seen) = (vec![false; levels.len()], 0);
            for &row in &fold.train {
                if let Some(is_seen) = is_seen.get_mut(codes[row as usize] as usize) {
                    seen += usize::from(!std::mem::replace(is_seen, true));
                }
                if seen == levels.len() {
                    return 0;
                }
            }
            fold.test.iter().filter(|&&row| is_seen.get(codes[row as usize] as usize) == Some(&false)).count()
        };
        let unseen: usize = folds.iter().map(unseen_in).sum();
        if unseen > 0 {
            columns.push(format!("`{}` ({})", feature.name, count(unseen, "row")));
        }
    }
    (!columns.is_empty()).then(|| format!("test rows have a level that their training rows lack in {}", list(columns)))
}
