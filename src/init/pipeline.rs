//! The text of the pipeline.

use foldwise_data::{ColumnProfile, Role};

use super::Survey;
use super::design::{Design, MAX_LEVELS};
use super::yaml::{self, comment};

/// Names in a comment, before it is cut short.
const LISTED: usize = 40;
const CHECKS: usize = 4;

pub fn write(survey: &Survey) -> String {
    let design = Design::of(survey);
    let head = "# Written by `foldwise init`. Change what you know better: a run repeats only what changed.\n\
                seed: 42\nstages:\n";
    head.to_owned() + &[data(survey), folds(survey, &design), models(&design)].join("\n") + &evidence(&design)
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_at_checked(LISTED) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

fn data(survey: &Survey) -> String {
    let (profile, classes) = (&survey.profile, &survey.profile.classes);
    let sizes = list(classes.names.iter().zip(&profile.class_counts).map(|(class, rows)| format!("`{class}` {rows}")));
    let positive = classes.positive.map(|class| format!(" The `positive` class is `{}`.", classes.names[class]));
    let mut text = comment(2, &format!("{} rows: {sizes}.{}", survey.rows(), positive.unwrap_or_default()));

    let mut columns = |heading: &str, describe: fn(&ColumnProfile) -> Option<String>| {
        let names = list(profile.columns.iter().filter_map(describe));
        text.extend((!names.is_empty()).then(|| comment(2, &format!("{heading}: {names}."))));
    };
    columns("Numbers", |it| (it.role == Role::Feature && it.is_numeric).then(|| it.name.clone()));
    columns("Categories, with their levels", |it| {
        it.levels.filter(|_| it.role == Role::Feature).map(|levels| format!("{} ({levels})", it.name))
    });
    columns("Ignored, unless `types` names them", |it| match it.role {
        Role::Ignored(reason) if reason != "dropped" => Some(format!("{} ({reason})", it.name)),
        _ => None,
    });
    text += &comment(2, "List in `drop` every column that would not be known when a prediction is needed.");
    text.extend(profile.checks.iter().take(CHECKS).map(|check| comment(2, &format!("CHECK: {}.", check.text))));
    if profile.checks.len() > CHECKS {
        text += &comment(2, &format!("The report starts with all {} checks.", profile.checks.len()));
    }

    text += "  data:\n    kind: load\n";
    for (name, value) in &survey.settings {
        if name == "classes" && survey.has_numbered_labels {
            text += &comment(4, "Each label ends in a record's number, which these patterns take off.");
        }
        if name == "classes" && !survey.lone_classes.is_empty() {
            let lone = list(survey.lone_classes.iter().map(|class| format!("`{class}`")));
            text +=
                &comment(4, &format!("Left out, since one independent row cannot be both learnt and tested: {lone}."));
        }
        text += &yaml::setting(name, value);
    }
    text
}

fn folds(survey: &Survey, design: &Design) -> String {
    let mut remarks = Vec::new();
    let mut settings = format!("folds: {}", design.folds);
    if design.is_short_of_folds {
        let units = if survey.class_groups == survey.profile.class_counts { "rows" } else { "independent rows" };
        let classes = survey.profile.classes.names.iter().zip(&survey.class_groups);
        let rarest = list(classes.filter(|it| *it.1 == design.folds).map(|it| format!("`{}`", it.0)));
        remarks.push(format!(
            "There are only {} {units} of {rarest}, and so only as many folds. Few folds make every interval wide: \
             `classes` can merge rare labels, or leave them out.",
            design.folds
        ));
    }
    if design.has_validation {
        remarks.push("The table is large enough to spare validation rows, which is quicker than inner folds.".into());
        settings += ", validation: 0.1";
    }
    match &survey.group {
        Some(group) => {
            remarks.push(format!("Rows with the same `{group}` stay in one fold, and it is no feature."));
            if survey.is_group_a_guess {
                let doubt =
                    "They agree as a patient's visits do. If it is a category, take it out of `group` and `drop`.";
                remarks.push(doubt.into());
            }
            settings += &format!(", group: {}", yaml::text(group));
        }
        None => remarks.push("If a patient has several rows, name the column that tells who it is as `group`.".into()),
    }
    if let Some(dates) = survey.profile.columns.iter().find(|column| column.role == Role::Ignored("dates")) {
        remarks
            .push(format!("`time: {}` would train on earlier rows and test on later ones.", yaml::text(&dates.name)));
    }
    comment(2, &remarks.join(" ")) + &format!("  folds:    {{ kind: split, from: data, {settings} }}\n")
}

fn models(design: &Design) -> String {
    let pooled = if design.has_many_levels { format!(", max_levels: {MAX_LEVELS}") } else { String::new() };
    // With many levels, CatBoost's statistics tell apart what the indicators pool.
    let for_catboost = if design.has_many_levels { "folds" } else { "encoded" };
    let steps = format!(
        "  # Each step and model is fitted on a fold's training rows only.
  encoded:  {{ kind: encode, from: folds{pooled} }}
  filled:   {{ kind: impute, from: encoded }}
  scaled:   {{ kind: scale, from: filled }}

  # A stronger model is worth its complexity only if it beats this one.
  baseline: {{ kind: logistic-regression, from: scaled }}
"
    );
    let (strong, members) = if design.is_large {
        let mut thrift = if design.has_validation { ", patience: 30" } else { "" }.to_owned();
        thrift.extend((design.max_features < 1.0).then(|| format!(", max_features: {}", design.max_features)));
        let lightgbm = format!("  lightgbm: {{ kind: lightgbm, from: folds, trees: 200, l2: 1{thrift} }}\n");
        if design.has_many_features {
            let forest = "  forest:   { kind: random-forest, from: filled, trees: 200, min_samples_leaf: 2 }\n";
            (forest.to_owned() + &lightgbm, "baseline, forest, lightgbm")
        } else {
            let catboost = format!("  catboost: {{ kind: catboost, from: {for_catboost}, trees: 500{thrift} }}\n");
            (catboost + &lightgbm, "baseline, catboost, lightgbm")
        }
    } else {
        let strong = format!(
            "  forest:   {{ kind: random-forest, from: filled, trees: 200, min_samples_leaf: 2, max_features: 0.3 }}
  catboost: {{ kind: catboost, from: {for_catboost} }}
  untuned:  {{ kind: lightgbm, from: folds }}
  lightgbm: {{ kind: tune, from: untuned, trials: 9 }}
"
        );
        (strong, "baseline, forest, catboost, lightgbm")
    };
    let held_out = if design.has_validation { "" } else { ", held_out: inner" };
    let best = format!(
        "
  # A weighted mean of the models, calibrated. No test row has a say in the weights.
  blend:    {{ kind: ensemble, from: [{members}] }}
  best:     {{ kind: temperature-scale, from: blend{held_out} }}

  scores:   {{ kind: evaluate, from: [best, {members}] }}
"
    );
    steps + &strong + &best
}

fn evidence(design: &Design) -> String {
    let why = match design.explains_ensemble {
        true => "from: best, methods: shap, rows: 10, background: 10, samples: 128",
        false if design.has_many_features => "from: forest, methods: shap",
        false => "from: lightgbm, methods: shap",
    };
    format!(
        "  why:      {{ kind: explain, {why} }}
  tests:
    kind: significance-test
    from: scores
    reference: best
    metrics: [auroc, brier, macro_f1]
    tests: [corrected-t, delong, mcnemar, hosmer-lemeshow]
  report:   {{ kind: report, from: [scores, why, tests] }}
"
    )
}
