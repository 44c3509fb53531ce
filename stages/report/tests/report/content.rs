use std::collections::BTreeMap;

use serde_json::json;

use crate::study::{self, Synthetic, names};
use crate::{cells, lettering};

fn answer(files: &BTreeMap<String, String>) -> String {
    let html = files["report.html"].split("<div id=\"answer\">").nth(1).unwrap().split("<nav>").next().unwrap();
    html.split(['<', '>']).step_by(2).collect()
}

fn figures(files: &BTreeMap<String, String>) -> Vec<&str> {
    files.keys().filter_map(|path| path.strip_prefix("figures/")?.strip_suffix(".svg")).collect()
}

#[test]
fn a_whole_study_gets_every_figure_and_every_table_in_three_formats() {
    let study = study::small().complete("marker 6");
    let files = study.report(json!({}));
    let expected = "agreement beeswarm-net categorical-columns classes confusion decision differences gates-net importance-net \
                    learning-curves missing numeric-columns pipeline precision-recall reliability resampling-balanced roc \
                    row-net scores subgroups";
    assert_eq!(figures(&files).join(" "), expected);
    let html = &files["report.html"];
    assert_eq!(html.matches("<svg").count(), figures(&files).len());
    let tables = |ending| files.keys().filter(|path| path.starts_with("tables/") && path.ends_with(ending)).count();
    assert_eq!([".csv", ".md", ".tex"].map(tables), [html.matches("<table>").count(); 3]);

    let links = html.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    links.for_each(|link| assert!(link.starts_with('#') || files.contains_key(link), "{link}"));
    assert!(!html.contains("src=") && !html.contains("url("));
    assert!(files.values().all(|content| !content.contains("NaN") && !content.contains("null")));
    assert!(files["methods.txt"].contains("For xgboost, we used foldwise's implementation"));
    assert_eq!(files, study.report(json!({})), "a second report differs");
}

#[test]
fn the_answer_comes_first_and_says_whether_the_lead_was_tested() {
    let scored = || study::small().then("evaluate", json!({}));
    let untested = answer(&scored().report(json!({})));
    assert!(
        untested.trim().starts_with("net has the best mean macro-F1") && untested.contains("was not tested"),
        "{untested}"
    );
    assert!(untested.contains(study::CHECK));
    let tested = answer(&scored().then("significance-test", json!({"metrics": ["brier"]})).report(json!({})));
    assert!(
        tested.trim().starts_with("net has the best mean Brier score") && tested.contains("corrected t-test"),
        "{tested}"
    );
    let explained = answer(&study::small().then("explain", json!({"methods": "permutation"})).report(json!({})));
    assert!(explained.contains("No model is scored") && explained.contains("relies most on marker 1"), "{explained}");
}

#[test]
fn the_leaderboard_has_the_scores_in_full_with_the_majority_class_last() {
    let study = study::small().then("evaluate", json!({}));
    let board = cells(&study.report(json!({"metric": "log_loss"}))["tables/leaderboard.csv"]);
    assert_eq!(board[0][..4], ["Model", "Log loss", "Log loss low", "Log loss high"]);
    assert_eq!([&board[1][0], &board[2][0], &board[3][0]], ["net", "boosted", "majority class"]);
    let summary = study.artifacts["evaluate"].table("summary").unwrap();
    let row = summary.text("metric").unwrap().iter().position(|metric| metric == Some("log_loss")).unwrap();
    assert_eq!(board[1][1..4], ["mean", "low", "high"].map(|column| summary.floats(column).unwrap()[row].to_string()));
}

#[test]
fn the_flow_of_rows_adds_up() {
    let flow = cells(&study::small().then("evaluate", json!({})).report(json!({}))["tables/rows.csv"]);
    let counts: Vec<&str> = flow[1..].iter().map(|step| step[2].as_str()).collect();
    assert_eq!(counts, ["243", "3", "240", "200", "40", "50", "10", "120"]);
}

#[test]
fn single_rows_can_be_chosen_or_left_out() {
    let study = study::small().then("explain", json!({"methods": "lime", "rows": 100, "lime_samples": 100}));
    let chosen = study.report(json!({"row": 11}));
    assert!(chosen["report.html"].contains("for row 11,"));
    assert!(lettering(&chosen["figures/row-net.svg"]).contains(&"marker 1 missing".to_owned()));
    assert!(study.report(json!({"row": 999}))["report.html"].contains("Row 999 is not among those explained"));
    let private = study::small().complete("marker 6").report(json!({"show_rows": false}));
    assert!(figures(&private).iter().all(|name| !name.starts_with("row") && !name.starts_with("beeswarm")));
}

#[test]
fn twenty_models_are_all_ranked_and_the_reference_is_among_the_few_in_colour() {
    let worst = "extra-trees[criterion=entropy,max_depth=20]";
    let study = study::crowded().then("evaluate", json!({})).then("significance-test", json!({"reference": worst}));
    let files = study.report(json!({"models": 3}));
    assert_eq!(cells(&files["tables/leaderboard.csv"]).len(), 1 + 20 + 1);
    let models =
        |figure: &str| lettering(&files[figure]).into_iter().filter(|it| it.ends_with(']')).collect::<Vec<_>>();
    assert_eq!(models("figures/critical-difference.svg").len(), 20);
    assert_eq!(models("figures/roc.svg").len(), 3);
    assert_eq!(models("figures/roc.svg")[2], worst);
}

#[test]
fn one_model_on_one_useless_column_and_a_few_rows_still_gets_a_report() {
    for rows in [12, 60] {
        let study = Synthetic::new(rows, &names("class ", 2), &names("column ", 1), &names("model ", 1));
        let files = study.complete("column 1").report(json!({}));
        assert!(answer(&files).contains("no other model to compare"));
        assert!(answer(&files).contains("does not clear that"), "{}", answer(&files));
        assert!(files.values().all(|content| !content.contains("NaN") && !content.contains("inf\"")));
    }
}
