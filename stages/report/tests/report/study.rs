//! Small synthetic studies. The models are formulas; `evaluate`, `significance-test` and `explain` are the real ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldwise_api::*;
use rand::RngExt;
use serde_json::{Value, json};

pub const FOLDS: u32 = 6;
pub const CHECK: &str = "Some identical rows have different classes";

pub struct Synthetic {
    pub name: String,
    models: Vec<TestedModel>,
    chains: Vec<Chain>,
    stages: Vec<StageInfo>,
    pub artifacts: BTreeMap<String, Artifact>,
}

/// Scores each class by the distance of the numeric columns from its centre, which it knows up to an error.
struct Centres {
    classes: usize,
    error: f64,
}

fn centre(class: usize, column: usize) -> f64 {
    ((class * (column + 1)) as f64 * 1.9).sin() * 3.0 / (1.0 + 0.4 * column as f64)
}

impl Predictor for Centres {
    fn predict(&self, frame: &Frame) -> Result<Probabilities> {
        let mut logits = vec![0.0; frame.rows() * self.classes];
        for (column, feature) in frame.features.iter().enumerate() {
            let Values::Numeric(values) = &feature.values else { continue };
            let guess =
                |class| centre(class, column) + self.error * ((class + 7 * column) as f64 + 40.0 * self.error).cos();
            let guesses: Vec<f64> = (0..self.classes).map(guess).collect();
            for (logits, value) in logits.chunks_mut(self.classes).zip(values.iter()).filter(|it| !it.1.is_nan()) {
                logits.iter_mut().zip(&guesses).for_each(|(logit, guess)| *logit -= (value - guess).powi(2) / 2.0);
            }
        }
        Ok(Probabilities::from_logits(self.classes, logits))
    }
}

pub fn names(prefix: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("{prefix}{number}")).collect()
}

/// The last column is categorical, with the classes' names as its levels, and the first has gaps.
fn dataset(rows: usize, classes: &[String], columns: &[String]) -> Dataset {
    let mut random = Task::seeded(1).random("table");
    let labels: Vec<u32> =
        (0..rows).map(|row| (row / FOLDS as usize % (classes.len() + 1) % classes.len()) as u32).collect();
    let (last, numeric) = columns.split_last().unwrap();
    let mut feature = |(column, name): (usize, &String)| {
        let value = |(row, &label): (usize, &u32)| {
            let noise = (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
            if column == 0 && row % 11 == 0 { f64::NAN } else { centre(label as usize, column) + noise }
        };
        Feature::numeric(name, labels.iter().enumerate().map(value).collect())
    };
    let mut features: Vec<Feature> = numeric.iter().enumerate().map(&mut feature).collect();
    let mut levels = classes.to_vec();
    levels.sort();
    features.push(Feature::categorical(last, levels, (0..rows).map(|row| (row / 7 % classes.len()) as u32).collect()));
    Dataset {
        rows: Rows { frame: Frame { features }, labels: Arc::new(labels) },
        classes: Classes { names: classes.to_vec(), positive: (classes.len() == 2).then_some(1) },
        source_rows: (0..rows as u32).collect(),
        groups: BTreeMap::new(),
    }
}

fn rows_of(data: &Dataset, fold: u32, is_test: bool) -> Vec<u32> {
    data.source_rows.iter().copied().filter(|row| (row % FOLDS == fold) == is_test).collect()
}

/// The tables of a network that trained for 20 epochs in every fold.
fn training(columns: &[String]) -> Artifact {
    let keyed = |rows: &[(u32, u32, usize)]| {
        Table::new()
            .with("repeat", vec![0_u32; rows.len()])
            .with("fold", rows.iter().map(|it| it.0).collect::<Vec<_>>())
            .with("epoch", rows.iter().map(|it| it.1).collect::<Vec<_>>())
            .with_text("feature", rows.iter().map(|it| &columns[it.2]))
            .with("train_loss", rows.iter().map(|it| 2.0 / f64::from(2 + it.0 + it.1)).collect::<Vec<_>>())
            .with("validation_loss", rows.iter().map(|it| 0.1 + 2.0 / f64::from(2 + it.1)).collect::<Vec<_>>())
            .with("best", rows.iter().map(|it| it.1 == 20 - it.0).collect::<Vec<_>>())
            .with(
                "activation",
                rows.iter().map(|it| 0.9_f64.powf(f64::from(it.1) * it.2 as f64 / 8.0)).collect::<Vec<_>>(),
            )
    };
    let grid = |first_epoch: u32, columns: usize| -> Vec<(u32, u32, usize)> {
        let epochs = (0..FOLDS).flat_map(|fold| (first_epoch..=20).map(move |epoch| (fold, epoch)));
        epochs.flat_map(|(fold, epoch)| (0..columns).map(move |column| (fold, epoch, column))).collect()
    };
    Artifact::new()
        .with("history", keyed(&grid(1, 1)))
        .with("gate_history", keyed(&grid(1, columns.len())))
        .with("gates", keyed(&grid(20, columns.len())))
        .with("kept", keyed(&grid(20, columns.len().min(3))))
}

impl Synthetic {
    /// A study down to its models, of which the first is the best and has a record of training.
    pub fn new(rows: usize, classes: &[String], columns: &[String], models: &[String]) -> Self {
        let data = Arc::new(dataset(rows, classes, columns));
        let mut study =
            Self { name: "study".into(), models: vec![], chains: vec![], stages: vec![], artifacts: BTreeMap::new() };
        let flow = Table::new()
            .with_text("step", ["read", "no target", "kept"])
            .with("rows", vec![rows as u32 + 3, 3, rows as u32]);
        study.add(
            "data",
            "load",
            &[],
            json!({"target": "outcome"}),
            Artifact::new().with("flow", flow).with("checks", Table::new().with_text("text", [CHECK])),
        );
        let roles = (0..FOLDS)
            .flat_map(|fold| (0..rows as u32).map(move |row| if row % FOLDS == fold { "test" } else { "train" }));
        let assignment = Artifact::new().with("assignment", Table::new().with_text("role", roles));
        study.add("folds", "split", &["data"], json!({"folds": FOLDS}), assignment);
        let each = |count: u32| vec![count; classes.len()];
        let counts = [("repeat", 0), ("fold", 0), ("before", 40), ("synthetic", 25), ("removed", 5), ("after", 60)];
        let counts =
            counts.iter().fold(Table::new().with_text("class", classes), |table, it| table.with(it.0, each(it.1)));
        study.add("balanced", "smote", &["folds"], json!({"tomek": "both"}), Artifact::new().with("counts", counts));

        for (place, name) in models.iter().enumerate() {
            let error = 2.0 * place as f64 / models.len() as f64;
            let chain =
                Chain { transforms: Vec::new(), predictor: Arc::new(Centres { classes: classes.len(), error }) };
            let test = |fold: u32| {
                let rows = rows_of(&data, fold, true);
                let test = data.rows.take(&rows);
                let (labels, probabilities) = (test.labels.to_vec(), chain.predict(&test.frame).unwrap());
                let (fit_rows, identity) = (data.rows.len() - rows.len(), Digest::of_bytes(&fold.to_le_bytes()));
                TestedFold { repeat: 0, fold, rows, labels, probabilities, fit_rows, identity }
            };
            let (folds, groups) = ((0..FOLDS).map(test).collect(), Arc::new(data.source_rows.clone()));
            study.models.push(TestedModel { name: name.clone(), data: data.clone(), folds, groups });
            study.chains.push(chain);
            let (kind, artifact) =
                if place == 0 { ("gate-train", training(columns)) } else { ("xgboost", Artifact::new()) };
            study.add(name, kind, &["balanced"], json!({"error": error}), artifact);
        }
        study
    }

    /// Runs one of the stages that gather folds. `explain` takes the first model, and `evaluate` all of them.
    pub fn then(mut self, kind: &str, settings: Value) -> Self {
        let kind = foldwise_analysis::KINDS.iter().find(|it| it.name == kind).unwrap();
        let (stage, settings) = (kind.build)(&settings).unwrap();
        let models: Vec<String> = self.models.iter().map(|model| model.name.clone()).collect();
        let models: Vec<&str> = models.iter().map(String::as_str).collect();
        let (artifact, from) = match stage {
            Stage::Explain(stage) => (self.explain(&*stage), &models[..1]),
            Stage::Summary(stage) => {
                let from = if kind.name == "evaluate" { &models[..] } else { &["evaluate"] };
                (stage.summarise(&self, &Task::default()).unwrap(), from)
            }
            _ => unreachable!(),
        };
        self.add(kind.name, kind.name, from, settings, artifact);
        self
    }

    pub fn complete(self, by: &str) -> Self {
        self.then("evaluate", json!({"by": [by]}))
            .then("significance-test", json!({}))
            .then("explain", json!({"rows": 15, "background": 4, "samples": 64, "lime_samples": 300}))
    }

    /// Each file's content by its path.
    pub fn report(&self, settings: Value) -> BTreeMap<String, String> {
        let Ok((Stage::Summary(report), _)) = (foldwise_report::KINDS[0].build)(&settings) else { unreachable!() };
        let artifact = report.summarise(self, &Task::default()).unwrap();
        let files = artifact.table("files").unwrap();
        assert!(files.holds_rows());
        let [paths, contents] =
            ["path", "content"].map(|it| files.text(it).unwrap().iter().flatten().map(String::from));
        let by_path: BTreeMap<String, String> = paths.zip(contents).collect();
        assert_eq!(by_path.len(), files.rows(), "two files have one path");
        by_path
    }

    fn explain(&self, stage: &dyn Explainer) -> Artifact {
        let TestedModel { name, data, .. } = &self.models[0];
        let explain = |fold: u32| {
            let test_source_rows = &rows_of(data, fold, true);
            let (train, test) = (&data.rows.take(&rows_of(data, fold, false)), &data.rows.take(test_source_rows));
            let fitted = &[("gate-train", Arc::new(self.artifacts[name].clone()))];
            let fitted =
                FittedFold { chain: &self.chains[0], fitted, classes: &data.classes, train, test, test_source_rows };
            let artifact = Arc::new(stage.explain(&fitted, &Task::seeded(fold.into())).unwrap());
            ExplainedFold { model: name, repeat: 0, fold, artifact }
        };
        stage.gather(&(0..FOLDS).map(explain).collect::<Vec<_>>()).unwrap()
    }

    fn add(&mut self, name: &str, kind: &'static str, from: &[&str], settings: Value, artifact: Artifact) {
        let (from, notes) = (from.iter().map(|&it| it.to_owned()).collect(), artifact.notes.clone());
        self.stages.push(StageInfo { name: name.to_owned(), kind, from, settings, digest: artifact.digest(), notes });
        self.artifacts.insert(name.to_owned(), artifact);
    }
}

impl Study for Synthetic {
    fn models(&self) -> Result<Vec<TestedModel>> {
        Ok(self.models.clone())
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn stages(&self) -> &[StageInfo] {
        &self.stages
    }

    fn table(&self, stage: &str, table: &str) -> Result<Option<Table>> {
        Ok(self.artifacts[stage].table(table).ok().cloned())
    }
}

pub fn small() -> Synthetic {
    Synthetic::new(240, &["healthy".into(), "ill".into()], &names("marker ", 6), &["net".into(), "boosted".into()])
}

pub fn crowded() -> Synthetic {
    let models =
        names("extra-trees[criterion=entropy,max_depth=", 20).into_iter().map(|it| it + "]").collect::<Vec<_>>();
    Synthetic::new(1008, &names("diagnosis ", 13), &names("a rather long name of marker ", 14), &models)
}

/// Names that mean something to a browser, a spreadsheet, Markdown or TeX.
pub const HOSTILE: [&str; 6] = ["<script>", "=1+1", "a_b & 50%", "甲状腺", "[x]\\input{y}|$#~^", "@../\"`\n\u{1}"];

/// Its title, classes, columns, levels and models all have those names.
pub fn hostile() -> Synthetic {
    let names = HOSTILE.map(String::from);
    let study = Synthetic { name: "</title><script>".into(), ..Synthetic::new(252, &names[..5], &names, &names) };
    study.complete(HOSTILE[5])
}
