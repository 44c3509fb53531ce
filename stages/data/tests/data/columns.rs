//! What type and role a column gets.

use foldwise_api::Artifact;
use foldwise_data::{Load, Role};
use serde_json::{Value, json};

use crate::support::{csv, fails, files, load, noted, shown, source};

/// Loads a column `x`, beside a target and an innocent feature.
fn column(cells: &[&str], settings: Value) -> anyhow::Result<Artifact> {
    load(csv("x\tz\ty", cells.len(), |row| format!("{}\t{}\t{}", cells[row], row % 3, row % 2)), settings)
}

fn read(cells: &[&str], settings: Value) -> String {
    shown(&column(cells, settings).unwrap(), "rows", "x")
}

/// Many measurements with `odd` in the last row, which is line `rows + 1`.
fn measurements(rows: usize, odd: &str) -> String {
    csv("x,y", rows, |row| if row + 1 == rows { format!("{odd},1") } else { format!("{row}.5,{}", row % 2) })
}

#[test]
fn a_level_called_none_stays_a_level_and_declared_gaps_are_counted() {
    let loaded = column(&["None", "Left", "?", "", "NA"], json!({})).unwrap();
    assert_eq!(shown(&loaded, "rows", "x"), "None Left _ _ _");
    assert_eq!(shown(&loaded, "columns", "missing"), "3 0 0");
    assert_eq!(read(&["NA", "EU", "?"], json!({ "missing": "?" })), "NA EU _");
    assert_eq!(read(&["None", "1", "2"], json!({})), "None 1 2");
}

#[test]
fn a_stray_marker_never_turns_numbers_into_categories() {
    // Short columns are stored as text and long ones as numbers, and both must agree.
    for rows in [40, 1000] {
        for marker in ["?", "NA", " ", "n.a.", "-", "#DIV/0!", "Unknown", "inf"] {
            let loaded = load(measurements(rows, marker), json!({ "missing": [] })).unwrap();
            assert_eq!(shown(&loaded, "columns", "type"), "numeric categorical", "{marker}");
            assert_eq!(shown(&loaded, "columns", "missing"), "1 0");
        }
        let place = format!("line {} of t0", rows + 1);
        let message = fails(load(measurements(rows, "<0.01"), json!({})), &["`x`", &place, "`missing`", "categorical"]);
        assert!(!message.contains("0.01"));
        assert!(load(measurements(rows, "<0.01"), json!({ "missing_in": { "x": "<0.01" } })).is_ok());
        fails(load(measurements(rows, "1e999"), json!({})), &[&place]);
        fails(load(measurements(rows, "5%"), json!({})), &[&place, "one unit"]);
        let marked = load(measurements(rows, "-999.0"), json!({ "missing": "-999" })).unwrap();
        assert_eq!(shown(&marked, "columns", "missing"), "1 0");
    }
}

#[test]
fn a_row_that_is_left_out_has_no_say_in_a_type() {
    let loaded = load("x,y\n1,a\n2,b\nTotal,\n", json!({})).unwrap();
    assert_eq!(shown(&loaded, "columns", "type"), "numeric categorical");
}

#[test]
fn numbers_are_read_as_people_write_them() {
    assert_eq!(
        read(&["+1", "−2.5", "1e-3", ".5", "(4)", "1 234", "1'000.5"], json!({})),
        "1 -2.5 0.001 0.5 -4 1234 1000.5"
    );
    assert_eq!(read(&["12%", "7.5 %", "0"], json!({})), "12 7.5 0");
    assert_eq!(read(&["$1,200.50", "-$3"], json!({})), "1200.5 -3");
    assert_eq!(read(&["1,5", "1.234", "2,125"], json!({})), "1.5 1234 2.125");
    let long = load(csv("x;y", 600, |row| format!("{row},25;{}", row % 2)), json!({})).unwrap();
    assert_eq!(
        long.table("rows").unwrap().floats("x").unwrap(),
        Vec::from_iter((0..600).map(|it| f64::from(it) + 0.25))
    );
}

#[test]
fn a_mark_that_may_group_thousands_is_settled_by_the_file_or_the_user() {
    fails(column(&["7", "1,234"], json!({})), &["line 3", "`decimal: point`"]);
    assert_eq!(read(&["7", "1,234"], json!({ "decimal": "point" })), "7 1234");
    assert_eq!(read(&["7", "1,234"], json!({ "decimal": "comma" })), "7 1.234");
    assert_eq!(read(&["7", "1.234"], json!({})), "7 1.234");
    let beside = |x: &str, other: &str| load(format!("x;z;y\n{x};{other};0\n7;1;1\n"), json!({}));
    assert_eq!(shown(&beside("1,234", "0,5").unwrap(), "rows", "x"), "1.234 7");
    assert_eq!(shown(&beside("1,234", "0.5").unwrap(), "rows", "x"), "1234 7");
    fails(beside("1.234", "0,5"), &["`x`", "`decimal: comma`"]);
    // Text that happens to read as a number says nothing about other columns.
    let coded = load("x;z;y\n1.234;1,2;0\n7;a;1\n8;b;1\n", json!({})).unwrap();
    assert_eq!(shown(&coded, "rows", "x"), "1.234 7 8");
}

#[test]
fn types_ranges_and_indicators_apply() {
    assert_eq!(read(&["01", "1", "1.0"], json!({ "types": { "x": "categorical" } })), "01 1 1.0");
    fails(column(&["1", "two"], json!({ "types": { "x": "numeric" } })), &["line 3"]);
    let settings = json!({ "ranges": { "x": { "min": 0, "max": 120 } }, "missing_indicators": "x" });
    let ages = column(&["120", "65511", "-1", "0"], settings).unwrap();
    assert_eq!(shown(&ages, "rows", "x"), "120 _ _ 0");
    assert_eq!(shown(&ages, "rows", "x missing"), "no yes yes no");
    noted(&ages.notes, &["`x` is outside its range in 2 rows"]);
    fails(column(&["a", "b"], json!({ "ranges": { "x": { "max": 1 } } })), &["not numeric"]);
}

#[test]
fn a_date_with_two_meanings_needs_an_order() {
    let cells = ["01/02/1970", "03/01/1970 12:00"];
    fails(column(&cells, json!({ "types": { "x": "date" } })), &["line 2", "`date_order`"]);
    assert_eq!(read(&cells, json!({ "types": { "x": "date" }, "date_order": "day-first" })), "31 2.5");
    assert_eq!(read(&cells, json!({ "types": { "x": "date" }, "date_order": "month-first" })), "1 59.5");
}

fn visits() -> String {
    csv(",Patient ID,counter,seen,remark,code,ward_id,number,blank,secret,y", 120, |row| {
        let remark = format!("felt somewhat better after {} days", row % 40);
        let start = format!("{row},P{},{},{}/3/2024,{remark}", row / 3, row * 2, row % 4 + 1);
        format!("{start},k{},{},{},,hidden{},{}", row * 7 % 120, row % 5, row % 7, row % 3, row % 11 / 6)
    })
}

#[test]
fn identifiers_dates_and_free_text_are_no_features_unless_asked_for() {
    let loaded = load(visits(), json!({ "drop": "secret" })).unwrap();
    let reasons = "no name identifier row counter dates free text identifier _ _ empty dropped _";
    assert_eq!(shown(&loaded, "columns", "reason"), reasons);
    noted(&loaded.notes, &["ignored", "`Patient ID` (identifier)", "`types`"]);
    let stored = format!("{loaded:?}");
    assert!(!stored.contains("hidden") && !stored.contains("P17") && !stored.contains("felt"));

    let asked = load(visits(), json!({ "types": { "counter": "numeric", "Patient ID": "categorical" } })).unwrap();
    assert!(shown(&asked, "columns", "role").starts_with("ignored feature feature ignored"));
}

#[test]
fn a_repeating_identifier_is_reported_until_a_split_groups_by_it() {
    let profile = Load { target: Some("y".into()), ..Load::default() }.prepare(files(&[visits()]), &[]).unwrap().1;
    assert_eq!(profile.group.as_deref(), Some("Patient ID"));
    assert_eq!(profile.class_counts, [66, 54]);
    assert_eq!(profile.columns[1].role, Role::Ignored("identifier"));
    noted(&profile.notes, &["`Patient ID`", "repeats in 80 rows", "`group`"]);

    let grouped = source(json!({ "drop": "Patient ID" })).read(files(&[visits()]), &["Patient ID".into()]).unwrap();
    assert!(!shown(&grouped, "checks", "check").contains("repeated"));
    assert!(!format!("{grouped:?}").contains("P17"));
}

#[test]
fn a_column_that_gives_the_target_away_is_named() {
    let table = csv("dose,outcome code,noise,tested,y", 400, |row| {
        let (is_ill, noise) = (row % 5 == 0, row * 37 % 101);
        let (dose, tested) = (f64::from(is_ill) * 500.0 + row as f64 + 0.5, if is_ill { "1.5" } else { "" });
        format!("{dose},{},{noise},{tested},{is_ill}", if is_ill { "D" } else { "H" })
    });
    let loaded = load(table, json!({})).unwrap();
    assert_eq!(shown(&loaded, "checks", "column"), "dose outcome code tested");
    noted(&loaded.notes, &["`dose` alone predicts the target"]);
}

#[test]
fn copies_with_other_labels_are_counted() {
    let table =
        csv("a,b,y", 103, |row| format!("{}.5,{}.5,{}", row % 100, row % 100 * 7, (row % 100 * 7 % 3 + row / 100) % 2));
    let loaded = load(table, json!({})).unwrap();
    assert_eq!(shown(&loaded, "checks", "check"), "conflicting labels");
    assert_eq!(shown(&loaded, "checks", "value"), "6");
    noted(&loaded.notes, &["6 rows", "entered twice"]);
    let coarse = load(csv("a,b,y", 100, |row| format!("{},{},{}", row % 2, row % 3, row % 5 / 3)), json!({})).unwrap();
    noted(&coarse.notes, &["100 rows", "different patients can look alike"]);
}

#[test]
fn settings_that_name_no_column_get_a_suggestion() {
    let source = source(json!({ "target": "outcom", "drop": ["agee"], "ranges": { "age": { "max": 120 } } }));
    let (names, problems) = source.check_columns(&files(&["age,site,outcome\n1,a,b\n"])).unwrap();
    assert_eq!(names, ["age", "site", "outcome"]);
    let found = Vec::from_iter(problems.iter().map(|problem| (problem.setting, problem.help.as_str())));
    assert_eq!(found, [("target", "did you mean `outcome`?"), ("drop", "did you mean `age`?")]);
}
