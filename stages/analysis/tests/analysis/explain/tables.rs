use foldwise_analysis::metrics::Metric;
use foldwise_api::{ExplainedFold, Parameters, Placement, Select, Upstream};

use super::*;

fn gated(activations: [f64; 3]) -> Case {
    let model = Formula::new(|row| 0.1 + 0.2 * row[0] + 0.6 * row[1]);
    let kept = Select(vec!["x0".into(), "x2".into()]);
    let mut case = Case::new(model, uniform(100, 4, 1000, 1), uniform(60, 4, 1000, 2)).through(kept);
    let gates = Table::new().with_text("feature", ["x0", "x1", "x2"]).with("activation", activations.to_vec());
    case.fitted.push(("gate-train", Arc::new(Artifact::new().with("gates", gates))));
    case
}

fn gathered(cases: &[Case], settings: &Explain) -> Artifact {
    let explain = |(fold, case): (u32, &Case)| {
        let artifact = Arc::new(case.explain(settings, fold.into()).unwrap());
        ExplainedFold { model: "net", repeat: 0, fold, artifact }
    };
    settings.gather(&(0..).zip(cases).map(explain).collect::<Vec<_>>()).unwrap()
}

fn header(table: &Table) -> String {
    table.columns().iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
}

fn texts<'a>(table: &'a Table, column: &str) -> Vec<&'a str> {
    table.text(column).unwrap().iter().flatten().collect()
}

#[test]
fn importance_is_the_mean_and_sd_across_folds_with_rank_agreement() {
    let settings = Explain { methods: Some(OneOrMany(vec![Method::Shap, Method::Gates])), ..Explain::default() };
    let artifact = gathered(&[gated([0.9, 0.1, 0.6]), gated([0.7, 0.1, 0.8])], &settings);
    let (name, importance) = &artifact.tables[0];
    assert_eq!((name.as_str(), header(importance).as_str()), ("importance", "model method feature mean sd"));
    assert_eq!(texts(importance, "feature"), ["x0", "x2", "x1", "x3", "x2", "x0", "x1", "x3"]);
    assert!(largest_gap(&importance.floats("mean").unwrap()[..4], &[0.8, 0.7, 0.1, 0.0]) < 1e-12);
    assert!(largest_gap(&importance.floats("sd").unwrap()[..3], &[0.02_f64.sqrt(), 0.02_f64.sqrt(), 0.0]) < 1e-12);

    let values = artifact.table("values").unwrap();
    assert_eq!(header(values), "model method repeat fold row class feature value");
    let sizes: f64 = values.floats("value").unwrap().iter().skip(2).step_by(4).map(|value| value.abs()).sum();
    assert!((importance.floats("mean").unwrap()[4] - sizes / (2.0 * 30.0 * 2.0)).abs() < 1e-12);

    // Ranks 4, 2, 3, 1 against 3, 1.5, 4, 1.5; among the kept columns, 2, 1 against 1, 2.
    let agreement = artifact.table("agreement").unwrap();
    assert!(largest_gap(agreement.floats("spearman").unwrap(), &[3.5 / 22.5_f64.sqrt()]) < 1e-12);
    assert!(largest_gap(agreement.floats("spearman_kept").unwrap(), &[-1.0]) < 1e-12);
}

#[test]
fn only_the_tables_of_single_rows_hold_a_patients_values() {
    let case = gated([1.0; 3]);
    let test = case.test.frame.clone();
    let artifact = gathered(&[case], &Explain::default());
    let marked: Vec<&str> = artifact.tables.iter().filter(|it| it.1.holds_rows()).map(|it| it.0.as_str()).collect();
    assert_eq!(marked, ["values", "local"]);
    let local = artifact.table("local").unwrap();
    for (place, &row) in local.indices("row").unwrap().iter().enumerate() {
        let column: usize = texts(local, "feature")[place][1..].parse().unwrap();
        assert_eq!(texts(local, "input")[place], inputs(&test, row as usize - 1000)[column].to_string());
    }
    assert!(local.floats("value").unwrap().chunks(4).all(|row| row.is_sorted_by(|a, b| a.abs() >= b.abs())));
    let methods = artifact.table("importance").unwrap().text("method").unwrap();
    assert_eq!(methods.distinct(), ["gates", "shap", "lime", "permutation"]);
}

#[test]
fn a_method_without_rows_leaves_empty_tables_with_their_columns() {
    let artifact = gathered(&[gated([1.0; 3])], &only(Method::Gates));
    let values = artifact.table("values").unwrap();
    assert_eq!((values.rows(), values.columns().len()), (0, 8));
}

#[test]
fn explained_rows_keep_the_classes_proportions_and_miss_no_class() {
    let case = gated([1.0; 3]);
    for seed in 0..20 {
        for (rows, positives) in [(30, 3), (2, 1), (500, 6)] {
            let artifact = case.explain(&Explain { rows, ..only(Method::Shap) }, seed).unwrap();
            let mut chosen = artifact.table("outputs").unwrap().indices("row").unwrap().to_vec();
            chosen.dedup();
            assert_eq!((chosen.len(), chosen.iter().filter(|&row| row % 10 == 9).count()), (rows.min(60), positives));
        }
    }
}

#[test]
fn shuffling_costs_what_chance_says_it_should() {
    // The first column is the label, so a shuffle gets 2 x 0.1 x 0.9 of the rows wrong.
    let mut table = uniform(1000, 2, 1000, 1);
    table.features[0] = Feature::numeric("label", (0..1000).map(|row| f64::from(row % 10 == 9)).collect());
    let case = Case::new(Formula::new(|row| row[0]), table.clone(), table);
    for metric in [Metric::Accuracy, Metric::Brier] {
        let artifact = case.explain(&Explain { metric, shuffles: 50, ..only(Method::Permutation) }, 0).unwrap();
        let found = artifact.table("folds").unwrap().floats("value").unwrap();
        assert!((found[0] - 0.18).abs() < 0.004 && found[1] == 0.0, "{metric}: {found:?}");
    }
}

#[test]
fn shuffling_is_scored_by_the_models_own_decisions() {
    /// It says `yes` from a probability of 0.1, and never finds it the more probable.
    struct Cautious;
    impl Predictor for Cautious {
        fn predict(&self, frame: &Frame) -> Result<Probabilities> {
            let answers = Formula::new(|row| 0.3 * row[0]).predict(frame)?;
            Ok(Probabilities {
                decisions: Some(answers.rows().map(|row| u32::from(row[1] > 0.1)).collect()),
                ..answers
            })
        }
    }
    let table =
        Frame { features: vec![Feature::numeric("label", (0..1000).map(|row| f64::from(row % 10 == 9)).collect())] };
    let settings = Explain { metric: Metric::Sensitivity, shuffles: 50, ..only(Method::Permutation) };
    let artifact = Case::new(Arc::new(Cautious), table.clone(), table).explain(&settings, 0).unwrap();
    let found = artifact.table("folds").unwrap().floats("value").unwrap();
    assert!((found[0] - 0.9).abs() < 0.02, "{found:?}");
}

#[test]
fn an_undefined_metric_gives_null_and_a_note() {
    let case = Case::new(Formula::new(|row| row[0]), uniform(20, 2, 9, 1), uniform(5, 2, 9, 2));
    let settings = Explain { metric: Metric::Auroc, ..only(Method::Permutation) };
    assert!(case.explain(&settings, 0).unwrap().notes[0].contains("auroc is undefined"));
    assert!(gathered(&[case], &settings).tables[0].1.floats("mean").unwrap().iter().all(|mean| mean.is_nan()));
}

#[test]
fn gates_need_a_gate_train_above() {
    let model = |name: &str, kind| Upstream { name: name.into(), kinds: vec!["load", kind], folds: 5, repeats: 1 };
    let problems =
        |settings: Explain, upstream: &[Upstream]| settings.problems(&Placement { upstream: upstream.to_vec() });
    let models = [model("forest", "random-forest"), model("net", "gate-train")];
    let [alone] = &problems(only(Method::Gates), &models[..1])[..] else { panic!() };
    assert!(!alone.is_warning && alone.message.contains("`forest`"));
    assert!(problems(only(Method::Gates), &models)[0].is_warning);
    assert_eq!(problems(only(Method::Gates), &models[1..]), []);
    assert_eq!(problems(Explain::default(), &models), []);
}
