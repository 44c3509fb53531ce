//! Inner folds leak no more than outer ones.

use rand::RngExt;
use serde_json::Value;

use crate::support::{Study, table};

/// Every route that looks at labels twice. Nearest neighbours would find any copy or synthetic kin of a tested row.
const ROUTES: &str = "\
stages:
  data: { kind: load, path: table.csv, target: outcome }
  folds: { kind: split, from: data, folds: 3 }
  filled: { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  balanced: { kind: smote, from: encoded }
  near: { kind: knn, from: balanced, neighbours: 3 }
  tuned: { kind: tune, from: near, metric: auroc, space: { neighbours: [1, 5] } }
  judge: { kind: gaussian-nb, from: encoded }
  chosen: { kind: cfa-sa, from: judge, metric: auroc, evaluations: 150, annealing: 0.9, temperature_start: 0.0001 }
  below: { kind: gaussian-nb, from: chosen }
  tuned-below: { kind: tune, from: below, metric: auroc, trials: 2 }
  best: { kind: ensemble, from: [tuned, chosen, below], metric: auroc }
  calibrated: { kind: temperature-scale, from: best, held_out: inner }
  screen: { kind: threshold, from: calibrated }
  scores: { kind: evaluate }
";

fn mean<'a>(rows: impl IntoIterator<Item = &'a Value>, column: &str) -> f64 {
    let values: Vec<f64> = rows.into_iter().map(|row| row[column].as_f64().unwrap()).collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// Each patient has two nearly equal visits, and a label that has nothing to do with them.
fn shuffled(patients: usize, columns: usize) -> String {
    let mut random = foldwise::api::Task::seeded(5).random("table");
    let mut text = (0..columns).map(|column| format!("x{column},")).collect::<String>() + "patient,outcome\n";
    for patient in 0..patients {
        let values: Vec<f64> = (0..columns).map(|_| random.random()).collect();
        for visit in [0.0, 0.001] {
            text.extend(values.iter().map(|value| format!("{:.4},", value + visit)));
            text += &format!("p{patient},{}\n", if patient % 3 == 0 { "ill" } else { "well" });
        }
    }
    text
}

#[test]
fn with_shuffled_labels_every_route_scores_at_chance_inside_and_out() {
    let study = Study::of(&ROUTES.replace("folds: 3 }", "folds: 3, group: patient }"));
    study.write("table.csv", &shuffled(300, 40));
    study.run("");
    let (summary, weights) = (study.show("scores"), study.show("best --table weights"));
    let aurocs = summary.iter().filter(|row| row["metric"] == "auroc");
    let mut scores: Vec<_> = aurocs.map(|row| (row["model"].to_string(), mean([row], "mean"))).collect();
    for (stage, table) in [("tuned", "trials"), ("tuned-below", "trials"), ("best", "fit")] {
        scores.push((format!("{stage}, inner"), mean(&study.show(&format!("{stage} --table {table}")), "score")));
    }
    for member in ["tuned", "chosen", "below"] {
        scores
            .push((format!("{member}, held out"), mean(weights.iter().filter(|row| row["model"] == member), "score")));
    }
    let search = study.show("chosen --table search");
    scores.push(("all columns, inner".into(), mean(search.iter().filter(|row| row["evaluation"] == 0), "score")));
    println!("{scores:.3?}");
    // With 100 ill and 200 well patients, an AUROC at chance has a standard error of 0.035.
    assert!(scores.len() == 16 && scores.iter().all(|(_, score)| (score - 0.5).abs() < 0.09), "{scores:.3?}");

    // What each of those scores would be if the choice had not been made again in every inner fold.
    let flattered = mean(search.iter().filter(|row| row["chosen"] == true), "score");
    assert!(flattered > 0.62, "{flattered}");
    study.edit("study.yaml", ", group: patient", "");
    study.edit("study.yaml", "target: outcome", "target: outcome, drop: [patient]");
    study.run("tuned");
    assert!(mean(&study.show("tuned --table trials"), "score") > 0.65, "visits that are split apart show as a leak");
}

#[test]
fn changing_a_test_row_leaves_its_folds_searches_and_weights_identical() {
    let pipeline = ROUTES.replace("evaluations: 150", "evaluations: 5");
    let [before, after] = [(); 2].map(|()| Study::of(&pipeline));
    after.edit("table.csv", table(90).lines().nth(5).unwrap(), "1000,,a new level,well");
    let tasks = [before.run("--jobs 1"), after.run("--jobs 2")];
    let tested = before.fold_testing(4);
    let is_fit = |task: &&Value| task["phase"] == "fit" || task["phase"] == "trial";
    let pairs: Vec<_> = tasks[0].0.iter().zip(&tasks[1].0).filter(|(task, _)| is_fit(task)).collect();
    let is_same = |(a, b): &&(&Value, &Value)| a["digest"] == b["digest"];
    let (of_fold, others): (Vec<_>, Vec<_>) = pairs.iter().partition(|(task, _)| task["fold"] == tested);
    assert!(of_fold.len() == 17 && of_fold.iter().all(is_same), "{of_fold:#?}");
    assert!(!others.iter().all(is_same));
}
