//! From labels to classes.

use serde_json::json;

use crate::support::{csv, dataset, fails, load, noted, problems, shown, source};

const CODED: &str = "x,y\n1,-[801]\n2,GK[802]\n3,S[803]\n4,?\n5,A[805]\n6,-[806]\n";

#[test]
fn patterns_gather_labels_and_the_rows_left_out_are_counted() {
    let loaded = load(CODED, json!({ "classes": { "normal": "-.*", "ill": [".*[E-H].*", "A.*"] } })).unwrap();
    assert_eq!(shown(&loaded, "rows", "y"), "normal ill ill normal");
    assert_eq!(shown(&loaded, "origin", "row"), "0 1 4 5");
    assert_eq!(shown(&loaded, "flow", "rows"), "6 1 1 4");
    noted(&loaded.notes, &["left out 1 row in no class", "line 4"]);
}

#[test]
fn a_pattern_matches_whole_labels_and_one_class() {
    let table = "x,y\n1,1\n2,10\n3,2\n";
    assert_eq!(shown(&load(table, json!({ "classes": { "a": "1", "b": "2" } })).unwrap(), "rows", "y"), "a b");
    assert_eq!(shown(&load(table, json!({ "classes": { "a": "1", "b": ".*" } })).unwrap(), "rows", "y"), "a b b");
    fails(load(table, json!({ "classes": { "a": "1.*", "b": ".*" } })), &["line 2", "`a`, `b`"]);
    fails(load(CODED, json!({ "classes": { "a": "-.*", "b": "G" } })), &["class `b`", "whole label"]);
    let signs = load("x,y\n1,+\n2,(-\n3,?\n", json!({ "classes": { "a": "+", "b": ["\\(-", "?"] } })).unwrap();
    assert_eq!(shown(&signs, "rows", "y"), "a b b");
}

#[test]
fn the_positive_class_is_the_rarer_unless_it_is_named() {
    let table = "x,y\n1,No\n2,true\n3,true\n";
    assert_eq!(dataset(table, json!({}), &[]).classes.positive, Some(0));
    assert_eq!(dataset(table, json!({ "positive": "true" }), &[]).classes.positive, Some(1));
    noted(&load(table, json!({})).unwrap().notes, &["the positive class is `No`"]);
    fails(load(table, json!({ "positive": "True" })), &["`No`, `true`"]);
    assert_eq!(dataset("x,y\n1,01\n2,2\n3,3\n", json!({}), &[]).classes.names, ["01", "2", "3"]);
}

#[test]
fn a_target_that_is_no_set_of_classes_is_refused() {
    fails(load("x,y\n1,a\n2,a\n", json!({})), &["1 label", "two classes"]);
    fails(load("x,y\n1,yes\n2,no\n3,Yes\n", json!({})), &["spelt in two ways", "line 2", "line 4"]);
    let message = fails(load(csv("x,y", 50, |row| format!("1,name{row}")), json!({})), &["50 labels"]);
    assert!(!message.contains("name1"));
}

#[test]
fn the_builtin_table_needs_no_file() {
    let source = source(json!({ "builtin": "breast-cancer" }));
    assert!(source.locate("".as_ref(), false).unwrap().is_empty());
    let loaded = source.read(Vec::new(), &[]).unwrap();
    assert_eq!(["class", "rows"].map(|it| shown(&loaded, "classes", it)), ["benign malignant", "357 212"]);
    assert!(shown(&loaded, "rows", "mean radius").starts_with("17.99 20.57"));
    assert_eq!(source.restore(loaded).unwrap().rows.frame.width(), 30);
}

#[test]
fn settings_that_conflict_are_refused_without_the_file() {
    let settings = |settings| Vec::from_iter(problems("load", &settings).into_iter().map(|problem| problem.setting));
    assert_eq!(settings(json!({})), ["path", "target"]);
    assert!(settings(json!({ "builtin": "breast-cancer" })).is_empty());
    let wrong = json!({ "path": "a", "target": "y", "drop": "y", "url": "https://example.org/a", "encoding": "klingon",
        "delimiter": "ab", "ranges": { "x": { "min": 2, "max": 1 } }, "classes": { "a": "(", "b": "b" } });
    assert_eq!(settings(wrong), ["drop", "url", "encoding", "delimiter", "ranges", "classes"]);
}
