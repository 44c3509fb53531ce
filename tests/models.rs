//! What every model must do. Each test loops over the registry, so a new kind is checked from its first day.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldwise::KINDS;
use foldwise_api::{
    Artifact, Conform, Device, Feature, FitData, Frame, Kind, Learner, MISSING, Predictor, Probabilities, Rows, Stage,
    Task, Transform,
};
use foldwise_cache::Cache;
use rand::RngExt;
use serde_json::{Map, Value, json};

/// Each table's first rows are for training, the next for validation, and the rest for testing.
const TRAIN: u32 = 90;
const VALIDATION: u32 = 18;
const ROWS: u32 = 135;

/// Lowered in any kind that has them. What is checked here does not depend on a model's size.
const QUICK: [(&str, u32); 2] = [("trees", 20), ("epochs", 2)];

/// A fold as a model meets it.
#[derive(Clone)]
struct Fold {
    data: FitData,
    test: Rows,
}

impl Fold {
    fn new(classes: u32, labels: &[u32], features: Vec<Feature>) -> Self {
        let rows = Rows { frame: Frame { features }, labels: Arc::new(labels.to_vec()) };
        let [train, validation, test] = [0..TRAIN, TRAIN..TRAIN + VALIDATION, TRAIN + VALIDATION..ROWS]
            .map(|range| rows.take(&range.collect::<Vec<_>>()));
        let conform = Conform::to(&train.frame);
        let classes = (0..classes).map(|class| format!("class {class}")).collect();
        Self { data: FitData::new(classes, train, Some(validation)), test }.through(&conform)
    }

    fn through(mut self, transform: &dyn Transform) -> Self {
        for rows in [&mut self.data.train, &mut self.test].into_iter().chain(&mut self.data.validation) {
            rows.frame = transform.apply(&rows.frame).unwrap();
        }
        self
    }

    fn after(self, kind: &str) -> Self {
        let kind = KINDS.iter().find(|known| known.name == kind).unwrap();
        let Stage::Transform(stage) = (kind.build)(&json!({})).unwrap().0 else { unreachable!() };
        let transform = stage.restore(&stage.fit(&self.data, &Task::default()).unwrap()).unwrap();
        self.through(&*transform)
    }
}

struct Model {
    name: &'static str,
    learner: Box<dyn Learner>,
}

impl Model {
    /// Nothing if the kind is no model.
    fn of(kind: &Kind, wanted: &[(&str, Value)]) -> Option<Self> {
        let schema = (kind.schema)();
        let known = wanted.iter().filter(|(name, _)| schema["properties"].get(name).is_some());
        let settings: Map<String, Value> = known.map(|(name, value)| (name.to_string(), value.clone())).collect();
        // Every setting of a model has a default, so a kind that needs some is no model.
        let Stage::Model(_) = (kind.build)(&json!({})).ok()?.0 else { return None };
        let Stage::Model(learner) = (kind.build)(&settings.into()).unwrap().0 else { unreachable!() };
        Some(Self { name: kind.name, learner })
    }

    fn fit(&self, fold: &Fold) -> Result<(Artifact, Arc<dyn Predictor>)> {
        let artifact = self.learner.fit(&fold.data, &Task::seeded(1))?;
        let predictor = self.learner.restore(&artifact, Device::Cpu)?;
        Ok((artifact, predictor))
    }

    /// The test rows' probabilities, which must be sound, and the same from a copy that was stored as Parquet.
    fn answer(&self, fold: &Fold) -> Result<Probabilities> {
        let (artifact, predictor) = self.fit(fold)?;
        let answer = predictor.predict(&fold.test.frame)?;
        ensure!(answer.classes == fold.data.classes.len(), "there are {} classes", answer.classes);
        ensure!(answer.values.len() == fold.test.len() * answer.classes, "there are {} values", answer.values.len());
        for row in answer.rows() {
            let in_range = row.iter().all(|value| (0.0..=1.0).contains(value));
            ensure!(in_range && (row.iter().sum::<f64>() - 1.0).abs() < 1e-6, "{row:?} are no probabilities");
        }

        let folder = tempfile::tempdir()?;
        let cache = Cache::at(folder.path());
        cache.create()?;
        let stored = cache.read(&cache.put(artifact.digest(), &artifact, ())?)?;
        let reloaded = self.learner.restore(&stored, Device::Cpu)?.predict(&fold.test.frame)?;
        ensure!(reloaded == answer, "the stored model gives other answers");
        Ok(answer)
    }
}

/// Runs `check` for every model, on the fold after `impute` and `encode`, and on the fold as it is unless the model
/// asks for one of those. Reports all failures together.
fn for_every_model_with(settings: &[(&str, Value)], fold: &Fold, check: impl Fn(&Model, &Fold) -> Result<()>) {
    let models: Vec<Model> = KINDS.iter().filter_map(|kind| Model::of(kind, settings)).collect();
    assert!(models.iter().any(|model| model.name == "logistic-regression"));
    let prepared = fold.clone().after("impute").after("encode");
    let mut forms = vec![("prepared", &prepared)];
    forms.extend(fold.data.train.frame.inputs().is_err().then_some(("raw", fold)));

    let mut failures = Vec::new();
    for model in &models {
        for &(form, fold) in &forms {
            let outcome = catch_unwind(AssertUnwindSafe(|| check(model, fold))).unwrap_or(Err(anyhow!("it panicked")));
            let Err(message) = outcome.map_err(|error| format!("{error:#}")) else { continue };
            if form != "raw" || !["an `encode` stage", "an `impute` stage"].iter().any(|it| message.contains(it)) {
                failures.push(format!("{} on {form} rows: {message}", model.name));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn for_every_model(fold: &Fold, check: impl Fn(&Model, &Fold) -> Result<()>) {
    for_every_model_with(&QUICK.map(|(name, value)| (name, value.into())), fold, check);
}

fn every_model_answers(classes: u32, labels: &[u32], features: Vec<Feature>) {
    for_every_model(&Fold::new(classes, labels, features), |model, fold| model.answer(fold).map(drop));
}

fn cycling(classes: u32) -> Vec<u32> {
    (0..ROWS).map(|row| row % classes).collect()
}

/// Between 0 and 1, and higher in a later class.
fn number(name: &str, labels: &[u32]) -> Vec<f64> {
    let mut random = Task::seeded(1).random(name);
    labels.iter().map(|&label| (f64::from(label) + 1.2 * random.random::<f64>()) / 4.2).collect()
}

fn numeric(name: &str, labels: &[u32]) -> Feature {
    Feature::numeric(name, number(name, labels))
}

fn categorical(name: &str, codes: &[u32]) -> Feature {
    Feature::categorical(name, ["a", "b", "c", "d"].map(String::from).into(), codes.to_vec())
}

fn mixed(labels: &[u32]) -> Vec<Feature> {
    let unrelated: Vec<u32> = (0..ROWS).map(|row| row / 7 % 2).collect();
    vec![
        numeric("age", labels),
        categorical("stage", labels),
        numeric("tsh", &unrelated),
        categorical("sex", &unrelated),
    ]
}

/// `values`, with `value` in every `step`th row from `first`.
fn with<T: Copy>(mut values: Vec<T>, first: u32, step: usize, value: T) -> Vec<T> {
    values.iter_mut().skip(first as usize).step_by(step).for_each(|cell| *cell = value);
    values
}

#[test]
fn an_easy_table_is_learnt() {
    let settings = [("trees", json!(20)), ("epochs", json!(12)), ("batch_size", json!(16))];
    for classes in [2, 3] {
        let labels = cycling(classes);
        for_every_model_with(&settings, &Fold::new(classes, &labels, mixed(&labels)), |model, fold| {
            let predicted = model.answer(fold)?.predicted();
            let wrong = predicted.iter().zip(fold.test.labels.iter()).filter(|(guess, label)| guess != label).count();
            ensure!(wrong <= 4, "{wrong} of {} rows are wrong with {classes} classes", predicted.len());
            Ok(())
        });
    }
}

#[test]
fn the_same_fit_twice_gives_the_same_artifact() {
    for_every_model(&Fold::new(3, &cycling(3), mixed(&cycling(3))), |model, fold| {
        ensure!(model.fit(fold)?.0.digest() == model.fit(fold)?.0.digest(), "the digests differ");
        Ok(())
    });
}

#[test]
fn a_row_gets_the_same_answer_alone_and_in_any_batch() {
    for_every_model(&Fold::new(3, &cycling(3), mixed(&cycling(3))), |model, fold| {
        let predictor = model.fit(fold)?.1;
        let answer = |rows: &[u32]| anyhow::Ok(predictor.predict(&fold.test.frame.take(rows))?.values);
        let alone = (0..fold.test.len() as u32).map(|row| answer(&[row])).collect::<Result<Vec<_>>>()?;
        // The longest is more than any model takes at once.
        for length in [0, 2, 27, 1100] {
            let rows: Vec<u32> = (0..length).map(|place| place * 5 % alone.len() as u32).collect();
            let expected: Vec<f64> = rows.iter().flat_map(|&row| alone[row as usize].clone()).collect();
            ensure!(answer(&rows).context("in a batch")? == expected, "a batch of {length} gives other answers");
        }
        Ok(())
    });
}

#[test]
fn constant_columns_beside_others() {
    let mut features = mixed(&cycling(2));
    features.extend([Feature::numeric("dose", vec![14.62; ROWS as usize]), categorical("site", &cycling(1))]);
    every_model_answers(2, &cycling(2), features);
}

#[test]
fn only_constant_columns() {
    every_model_answers(2, &cycling(2), vec![Feature::numeric("dose", vec![0.0; ROWS as usize])]);
    every_model_answers(3, &cycling(3), vec![categorical("site", &cycling(1))]);
}

#[test]
fn one_column() {
    every_model_answers(3, &cycling(3), vec![numeric("age", &cycling(3))]);
    every_model_answers(2, &cycling(2), vec![categorical("stage", &cycling(2))]);
}

#[test]
fn all_categorical() {
    every_model_answers(3, &cycling(3), vec![categorical("stage", &cycling(3)), categorical("site", &cycling(4))]);
}

#[test]
fn all_numeric() {
    every_model_answers(3, &cycling(3), ["age", "tsh", "t3"].map(|name| numeric(name, &cycling(3))).into());
}

#[test]
fn a_class_of_two_rows_or_of_one() {
    for step in [TRAIN as usize - 10, ROWS as usize] {
        for classes in [2, 3] {
            let labels = with(cycling(classes - 1), 0, step, classes - 1);
            every_model_answers(classes, &labels, mixed(&labels));
        }
    }
}

#[test]
fn a_class_with_no_training_row_keeps_its_column_and_is_not_favoured() {
    for (classes, absent) in [(2, 0), (3, 1), (4, 3)] {
        let labels: Vec<u32> = cycling(classes - 1).iter().map(|&label| label + u32::from(label >= absent)).collect();
        let labels = with(labels, TRAIN, 9, absent);
        for_every_model(&Fold::new(classes, &labels, mixed(&labels)), |model, fold| {
            ensure!(!model.answer(fold)?.predicted().contains(&absent), "class {absent} of {classes} is predicted");
            Ok(())
        });
    }
}

#[test]
fn a_level_that_training_never_saw() {
    let labels = cycling(2);
    every_model_answers(
        2,
        &labels,
        vec![numeric("age", &labels), categorical("stage", &with(cycling(2), TRAIN, 4, 3))],
    );
}

#[test]
fn gaps_and_columns_that_are_empty_in_training() {
    let labels = cycling(2);
    let features = vec![
        Feature::numeric("age", with(number("age", &labels), 0, 5, f64::NAN)),
        categorical("stage", &with(cycling(2), 1, 7, MISSING)),
        Feature::numeric("tbg", with(vec![f64::NAN; ROWS as usize], TRAIN, 6, 0.5)),
        categorical("site", &with(vec![MISSING; ROWS as usize], TRAIN, 6, 0)),
    ];
    every_model_answers(2, &labels, features);
}

#[test]
fn enormous_values_give_probabilities_or_advice_to_scale() {
    for first in [0, TRAIN + VALIDATION] {
        let huge = Feature::numeric("count", with(number("count", &cycling(2)), first, 4, 1e300));
        for_every_model(&Fold::new(2, &cycling(2), vec![numeric("age", &cycling(2)), huge]), |model, fold| match model
            .answer(fold)
        {
            Err(error) if !format!("{error:#}").contains("scale") => bail!("from row {first}: {error:#}"),
            _ => Ok(()),
        });
    }
}
