//! What the commands print.

use serde_json::Value;

use crate::support::{PIPELINE, Study};

fn columns(rows: &[Value]) -> Vec<&str> {
    rows[0].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn tables_have_the_columns_of_the_contract() {
    let study = Study::of(&PIPELINE.replace("folds: 3", "folds: 3, validation: 0.2, seeds: [1, 2]"));
    study.add("why: { kind: explain, from: linear, rows: 2, methods: [shap] }");
    study.add("tests: { kind: significance-test, tests: [corrected-t] }");
    study.run("");
    for (stage, expected) in [
        ("data", "name type role missing"),
        ("folds", "row repeat fold role"),
        ("linear", "row repeat fold label predicted p_ill p_well"),
        ("scores", "model metric mean sd low high"),
        ("scores --table folds", "model repeat fold metric value"),
        ("why", "model method feature mean sd"),
        ("why --table values", "model method repeat fold row class feature value"),
        ("tests", "test metric class model reference estimate low high statistic p p_holm effect"),
    ] {
        assert!(columns(&study.show(stage)).join(" ").starts_with(expected), "{stage}: {:?}", study.show(stage)[0]);
    }
    assert_eq!(study.show("folds").len(), 2 * 3 * 90);
    assert_eq!(study.show("linear --row 7").len(), 2);
    study.foldwise("show study.yaml linear --row 90").exits(2).says("nothing on row 90");
    assert_eq!(study.show("linear --repeat 1 --fold 2").len(), 30);
    let csv = study.foldwise("show study.yaml linear --format csv").exits(0).stdout;
    assert_eq!(csv.lines().count(), 1 + 2 * 90);
    study.foldwise("show study.yaml linear --table absent").exits(2).says("it has predictions");
}

#[test]
fn predictions_name_rows_by_their_place_in_the_source() {
    let study = Study::new();
    study.edit("table.csv", "outcome\n", "outcome\n50,1,north,\n");
    study.run("bayes");
    let table = study.read("table.csv");
    let labels: Vec<_> = table.lines().skip(1).map(|line| line.rsplit(',').next().unwrap()).collect();
    let predictions = study.show("bayes");
    assert_eq!(predictions.len(), 90);
    assert!(predictions.iter().all(|row| row["label"] == labels[row["row"].as_u64().unwrap() as usize]));
}

#[test]
fn a_run_closes_with_the_scores_that_evaluate_and_the_results_folder_have() {
    let study = Study::new();
    let output = study.foldwise("run study.yaml").exits(0).says("linear: ran 6 tasks");
    let mean = study.mean("scores", "linear", "auroc");
    let line = output.stdout.lines().find(|line| line.starts_with("linear")).unwrap();
    assert!(mean > 0.8 && line.contains(&format!("{mean:.4}")), "{line}");

    // A run of one stage leaves the others' scores in.
    study.run("bayes");
    let metrics: Value = serde_json::from_str(&study.read("results/study/metrics.json")).unwrap();
    assert!((metrics["linear"]["auroc"]["mean"].as_f64().unwrap() - mean).abs() < 1e-12);
}

#[test]
fn outdated_reports_are_removed_and_the_users_own_files_are_not() {
    let study = Study::new();
    study.write("results/study/notes.txt", "mine");
    study.add("report: { kind: report }");
    study.foldwise("run study.yaml").exits(0).says("report.html");
    let report = study.read("results/study/report.html");
    study.run("--set linear.c=0.01");
    assert_eq!(study.read("results/study/report.html"), report);
    assert_ne!(study.read("results/study/runs/latest/report.html"), report);
    study.write("copy.yaml", PIPELINE);
    study.foldwise("run copy.yaml").exits(0);
    assert_eq!(study.read("results/study/report.html"), report);
    study.write("study.yaml", PIPELINE);
    study.run("");
    assert!(!study.path("results/study/report.html").exists());
    assert_eq!(study.read("results/study/notes.txt"), "mine");
}

#[test]
fn the_graph_has_a_node_per_variant() {
    let study = Study::of(&PIPELINE.replace("c: 1", "each: { c: [1, 2] }"));
    let mermaid = study.foldwise("graph study.yaml").exits(0).says("linear[c=2]").stdout;
    let dot = study.foldwise("graph study.yaml --format dot").exits(0).says("digraph").stdout;
    assert_eq!((mermaid.matches(" --> ").count(), dot.matches(" -> ").count()), (10, 10));
}

#[test]
fn the_schema_and_completions_know_every_kind_and_command() {
    let study = Study::empty();
    let schema = study.foldwise("schema").exits(0).json();
    let kinds = &schema["properties"]["stages"]["additionalProperties"]["properties"]["kind"]["enum"];
    assert_eq!(kinds.as_array().unwrap().len(), foldwise::KINDS.len());
    study.foldwise("completions bash").exits(0).says("--fail-on-regression");
}

#[test]
fn one_stage_explains_models_of_two_tables() {
    let study = Study::new();
    study.add("fewer: { like: linear, with: { data.drop: [dose] } }");
    study.add("why: { kind: explain, from: [linear, fewer], rows: 2, methods: [shap] }");
    // The second model is then ready to be explained before the first one's table is loaded.
    study.run("linear");
    study.run("");
    assert_eq!(study.show("why").len(), 3 + 2);
}

#[test]
fn a_fold_that_tests_one_class_has_no_macro_scores() {
    let study = Study::new();
    let table = study.read("table.csv").replacen("ill", "rare", 2).replace("ill", "well");
    study.write("table.csv", &table);
    study.run("");
    let folds = study.show("scores --table folds");
    let defined = |metric: &str| {
        folds.iter().filter(|it| it["model"] == "bayes" && it["metric"] == metric && !it["value"].is_null()).count()
    };
    assert_eq!(["accuracy", "auroc", "macro_f1"].map(defined), [3, 2, 2]);
}

#[test]
fn a_row_of_data_that_spells_the_targets_name_is_not_taken_for_the_header() {
    for first in ["n", "y"] {
        let study = Study::of(&PIPELINE.replace("outcome", "y"));
        study.write(
            "table.csv",
            &format!("1.5,Ann Private,{first}\n2.5,Bob Private,y\n3.5,Cy Private,n\n4.5,Di Private,y\n"),
        );
        assert!(!study.foldwise("run study.yaml").exits(1).says("looks like data").stderr.contains("Private"));
    }
}

#[test]
fn each_varies_a_setting_within_a_mapping() {
    let study = Study::new();
    study.add("weighted: { kind: logistic-regression, from: scaled, class_weight: { well: 1 }, each: { class_weight.ill: [1, 9] } }");
    study.run("");
    let sensitivity = |model| study.mean("scores", model, "sensitivity");
    assert_eq!(sensitivity("weighted[class_weight.ill=1]"), sensitivity("linear"));
    assert!(sensitivity("weighted[class_weight.ill=9]") > sensitivity("linear"));
    study.edit("study.yaml", "{ well: 1 }", "{ ill: 1 }");
    study.foldwise("validate study.yaml").exits(2).says("both set and under `each`");
    study.foldwise("status study.yaml --set weighted.each.class_weight.ill=[2,3]").exits(0);
    study.edit("study.yaml", "{ ill: 1 }", "balanced");
    study.foldwise("validate study.yaml").exits(2).says("would replace what `class_weight` is given");
    let replaced = study.run("weighted --set weighted.class_weight=balanced");
    assert_eq!(replaced.stages("ran"), ["weighted"]);
}

#[test]
fn csv_reads_back_whole_and_is_no_formula_unless_verbatim() {
    let study = Study::new();
    study.write("table.csv", &study.read("table.csv").replace("north", "\"=A1,\"\"x\"\"\""));
    study.run("data");
    let rows = study.show("data --table rows");
    for (option, prefix) in [("", "'"), (" --verbatim", "")] {
        let csv = study.foldwise(&format!("show study.yaml data --table rows --format csv{option}")).exits(0).stdout;
        let cells = crate::export::cells(&csv);
        assert_eq!((cells.len(), cells[0].join(" ")), (91, columns(&rows).join(" ")));
        for (cells, row) in cells[1..].iter().zip(&rows) {
            assert_eq!(cells[1].parse().ok(), row["dose"].as_f64());
            assert_eq!(cells[2], row["site"].as_str().unwrap_or_default().replace("=A1", &format!("{prefix}=A1")));
        }
        assert!(cells.iter().any(|row| row[2] == format!("{prefix}=A1,\"x\"")));
    }
}
