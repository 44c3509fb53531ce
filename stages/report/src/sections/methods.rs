//! A draft of a paper's methods section, from what was run. What only the authors know is left in brackets.

use std::collections::BTreeSet;

use anyhow::Result;
use foldwise_analysis::statistics::Groups;
use foldwise_api::{Dataset, StageInfo, Values};

use crate::page::Page;
use crate::records::grouped;
use crate::sources::{Sources, listed};
use crate::words::{self, counted, list, name, term};

/// Kinds that share a name with a library whose code they do not use.
const REIMPLEMENTED: [&str; 3] = ["xgboost", "lightgbm", "catboost"];

pub fn write(sources: &Sources, page: &mut Page) -> Result<()> {
    let mut design = Vec::new();
    for load in sources.of_kind("load") {
        design.extend(sources.model_below(load).map(|model| data(load, &model.data)));
    }
    design.push(
        "[Describe the data's source and dates, who was eligible, how the outcome and the predictors were \
                 measured, and how the sample size was decided.]"
            .to_owned(),
    );
    let splits = sources.of_kind("split");
    for stage in &splits {
        let whose = if splits.len() > 1 {
            format!("Under {}, performance", name(&stage.name))
        } else {
            "Performance".to_owned()
        };
        design.push(format!("{whose} {}", split(sources, stage)));
    }

    let mut analysis = Vec::new();
    if !sources.boards.is_empty() {
        analysis.push(evaluation(sources));
    }
    analysis.extend(sources.of_kind("significance-test").into_iter().map(comparison));
    analysis.dedup();
    for stage in sources.of_kind("explain") {
        analysis.push(explanation(sources, stage)?);
    }
    let external = super::external::methods(sources)?;
    let unknown = if external.is_empty() { "whether there was an external validation, " } else { "" };
    analysis.extend(external);
    analysis.push(format!(
        "The analysis used foldwise {}. [State {unknown}how fairness was assessed, and where the protocol, data and \
         pipeline file can be had.]",
        env!("CARGO_PKG_VERSION")
    ));

    let paragraphs = [design, modelling(sources), analysis].map(|sentences| sentences.join(" "));
    page.paragraph("A draft to adapt when reporting under TRIPOD+AI, also in `methods.txt`. Brackets mark what only the authors know.");
    paragraphs.iter().for_each(|paragraph| page.paragraph(paragraph));
    let plain = |paragraph: &String| words::runs(paragraph).into_iter().map(|run| run.0).collect::<String>() + "\n";
    page.file("methods.txt".to_owned(), paragraphs.iter().map(plain).collect::<Vec<_>>().join("\n"));
    Ok(())
}

fn data(load: &StageInfo, data: &Dataset) -> String {
    let features = &data.rows.frame.features;
    let numeric = features.iter().filter(|it| matches!(it.values, Values::Numeric(_))).count();
    let counts = data.rows.class_counts(data.classes.names.len());
    let classes = data
        .classes
        .names
        .iter()
        .zip(counts)
        .map(|(class, count)| format!("{} (n = {})", name(class), words::count(count as f64)));
    let positive =
        data.classes.positive.map(|class| format!(", with {} as the positive class", name(&data.classes.names[class])));
    format!(
        "We analysed {} with {} ({numeric} numeric, {} categorical). The outcome{} had the classes {}{}.",
        counted(data.rows.len(), "record"),
        counted(features.len(), "candidate predictor"),
        features.len() - numeric,
        load.settings["target"].as_str().map(|target| format!(", {},", name(target))).unwrap_or_default(),
        list(classes),
        positive.unwrap_or_default()
    )
}

fn split(sources: &Sources, stage: &StageInfo) -> String {
    let (settings, model) = (&stage.settings, sources.model_below(stage));
    let (folds, column) = (&settings["folds"], |setting: &str| settings[setting].as_str().map(name));
    let mut text = match (column("time"), column("site")) {
        (Some(time), _) => {
            format!("was estimated on {folds} successive periods of {time}, each after training on the earlier ones")
        }
        (_, Some(site)) => format!("was estimated by holding out each of the {folds} values of {site} in turn"),
        _ => format!("was estimated by stratified {folds}-fold cross-validation"),
    };
    let repeats = model.map_or(1, |model| grouped(&model.folds, |fold| fold.repeat).len());
    text += &if repeats > 1 { format!(", repeated {repeats} times.") } else { ".".to_owned() };
    if let Some(group) = column("group") {
        text += &format!(" Records with the same {group} stayed on one side of every split.");
    } else if model.is_some_and(|model| !Groups::new(&model.groups).are_single_rows()) {
        text += " Records with identical predictors stayed on one side of every split.";
    }
    if let Some(share) = settings["validation"].as_f64().filter(|&share| share > 0.0) {
        text += &format!(
            " In each fold, {} of the training records were set aside for validation.",
            words::percent(share).replace(".0%", "%")
        );
    }
    text
}

/// What a stage between the split and a model does, if it is a step of preparation.
fn step(stage: &StageInfo) -> Option<String> {
    let setting = |key: &str| stage.settings[key].as_str().unwrap_or_default();
    Some(match stage.kind {
        "impute" => format!("{} imputation", setting("method")),
        "encode" => "one-hot encoding".to_owned(),
        "scale" => format!("{} scaling", setting("method")),
        "smote" => {
            let steps = [
                (stage.settings["ratio"] != 0.0).then(|| match setting("method") {
                    "plain" => "SMOTE oversampling",
                    _ => "SMOTE oversampling (SMOTE-NC given categories)",
                }),
                (setting("tomek") != "none").then_some("removal of Tomek links"),
            ];
            steps.into_iter().flatten().collect::<Vec<_>>().join(" with ")
        }
        _ => return None,
    })
}

fn modelling(sources: &Sources) -> Vec<String> {
    // An ensemble's members have preprocessing of their own, and are described whether or not they were evaluated.
    let members = sources.of_kind("ensemble").into_iter().flat_map(|stage| &stage.from);
    let models: BTreeSet<&String> = sources.models.iter().map(|model| &model.name).chain(members).collect();
    let own_steps = |model| {
        let mut chain = sources.chain(model);
        chain.split_off(chain.iter().rposition(|stage| stage.kind == "ensemble").unwrap_or(0))
    };
    let chains: Vec<_> = models.into_iter().map(|model| (model, own_steps(model))).collect();
    let describe = |(model, chain): &(&String, Vec<&StageInfo>)| {
        let fitted = chain.iter().filter(|it| step(it).is_none() && !matches!(it.kind, "load" | "split"));
        let kind = |stage: &&StageInfo| match stage.kind {
            "ensemble" => format!("an ensemble of {}", list(stage.from.iter().map(|member| name(member)))),
            other => other.to_owned(),
        };
        let kinds = fitted.map(kind).collect::<Vec<_>>().join(", then ");
        if model.contains(&kinds) { name(model) } else { format!("{} ({kinds})", name(model)) }
    };
    let mut sentences =
        vec![format!("We fitted {}: {}.", counted(chains.len(), "model"), list(chains.iter().map(describe)))];
    let own = REIMPLEMENTED.into_iter().filter(|kind| !sources.of_kind(kind).is_empty()).collect::<Vec<_>>();
    if !own.is_empty() {
        sentences.push(format!(
            "For {}, we used foldwise's implementation of the algorithm, not the library of that name.",
            list(own)
        ));
    }
    let fitted_on_rows = chains.iter().filter(|(_, chain)| chain.first().is_none_or(|it| it.kind != "ensemble"));
    let preparations = grouped(fitted_on_rows, |(_, chain)| list(chain.iter().filter_map(|stage| step(stage))));
    for (steps, models) in &preparations {
        let whose = if preparations.len() > 1 {
            format!(" for {}", list(models.iter().map(|it| name(it.0))))
        } else {
            String::new()
        };
        sentences.push(match steps.as_str() {
            "" => format!("There was no preprocessing{whose}."),
            _ => format!("Preprocessing{whose} consisted of {steps}."),
        });
    }
    sentences.extend(sources.study.stages().iter().filter_map(super::choices::method));
    sentences.push(
        "Every step was fitted within each fold, without its test records. [State how the settings were chosen.]"
            .to_owned(),
    );
    if !sources.of_kind("smote").is_empty() {
        sentences.insert(sentences.len() - 1, "Only training records were resampled.".to_owned());
    }
    sentences
}

fn evaluation(sources: &Sources) -> String {
    let by = grouped(sources.boards.iter().flat_map(|board| listed(board.stage, "by")), |column| *column);
    let subgroups = if by.is_empty() {
        String::new()
    } else {
        format!(" Subgroups were defined by {}.", list(by.iter().map(|it| name(it.0))))
    };
    format!(
        "Models were ranked by {}. We assessed discrimination (AUROC, AUPRC), calibration (slope, intercept, reliability \
         curves) and net benefit on the test records. Scores are means over folds, with 95% intervals widened for \
         overlapping training sets by the correction of Nadeau and Bengio.{subgroups}",
        term(sources.boards[0].metric.name())
    )
}

fn comparison(stage: &StageInfo) -> String {
    let pairs = match stage.settings["reference"].as_str() {
        Some(reference) => format!("Each model was compared with {}", name(reference)),
        None => "All pairs of models were compared".to_owned(),
    };
    format!(
        "{pairs} on {} by the two-sided corrected resampled t-test at the {} level, with Holm's correction within each metric.",
        list(listed(stage, "metrics").into_iter().map(term)),
        stage.settings["alpha"]
    )
}

fn explanation(sources: &Sources, stage: &StageInfo) -> Result<String> {
    let importance = sources.read(stage, "importance", "model method")?;
    let setting = |key: &str| &stage.settings[key];
    let method = |method: &str| match method {
        "gates" => "gate activations".to_owned(),
        "shap" => format!(
            "SHAP values of up to {} test records a fold (TreeSHAP for tree models, otherwise Kernel SHAP against {} training records)",
            setting("rows"),
            setting("background")
        ),
        "lime" => format!("LIME ({} samples)", setting("lime_samples")),
        _ => format!("permutation importance ({} shuffles of the test records)", setting("shuffles")),
    };
    Ok(format!(
        "We explained {}, by original predictor, with {}.",
        list(importance.distinct("model").into_iter().map(name)),
        list(importance.distinct("method").into_iter().map(method))
    ))
}
