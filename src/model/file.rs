//! The model file, which `docs/formats.md` describes. Everything in one is checked, since it may come from anywhere.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldwise_api::{Artifact, Classes, Column, Conform, Feature, Frame, Kind, Table, Text, Values};
use foldwise_cache::parquet_file;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::archive::{self, Entries, MANIFEST};
use super::{Form, Model, Provenance, RUNS_A_PROGRAM};
use crate::Usage;
use crate::fitted::{Fitted, Step};
use crate::schedule::contain;

const VERSION: u64 = 1;
const BACKGROUND: &str = "parts/background.parquet";
/// Steps are restored by recursion, and one that several others take is restored for each.
const DEEPEST: usize = 100;
const MOST_RESTORED: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(rename = "foldwise-model")]
    version: u64,
    provenance: Provenance,
    classes: Vec<String>,
    positive: Option<usize>,
    input: Form,
    members: Vec<StoredMember>,
}

#[derive(Serialize, Deserialize)]
struct StoredMember {
    features: Vec<StoredFeature>,
    steps: Vec<StoredStep>,
}

#[derive(Serialize, Deserialize)]
struct StoredFeature {
    name: String,
    levels: Option<Arc<Vec<String>>>,
}

#[derive(Serialize, Deserialize)]
struct StoredStep {
    name: String,
    stage: StoredStage,
    /// For a search, the model that it chose for.
    model: Option<StoredStage>,
    from: Vec<usize>,
    tables: Vec<StoredTable>,
}

#[derive(Serialize, Deserialize)]
struct StoredStage {
    kind: String,
    version: u32,
    settings: Json,
}

#[derive(Serialize, Deserialize)]
struct StoredTable {
    name: String,
    file: String,
    holds_rows: bool,
}

impl Model {
    /// Fails if saving there would destroy anything but another model file.
    pub fn check_destination(path: &Path) -> Result<()> {
        let Ok(present) = fs::metadata(path) else { return Ok(()) };
        let is_free =
            present.is_file() && (present.len() == 0 || archive::is_model(&start_of(&mut File::open(path)?)?));
        ensure!(is_free, Usage(format!("{} is there already, and is no model file: name another", path.display())));
        Ok(())
    }

    /// Any earlier model at `path` stays until this one is whole on disk. See [`Self::to_bytes`].
    pub fn save(&self, path: &Path, include_rows: bool) -> Result<()> {
        Self::check_destination(path)?;
        crate::lock::replace(path, &self.to_bytes(include_rows)?)
    }

    /// Without `include_rows`, a model that has [`Self::steps_with_rows`] is refused.
    pub fn to_bytes(&self, include_rows: bool) -> Result<Vec<u8>> {
        let holding = self.steps_with_rows();
        ensure!(
            include_rows || holding.is_empty(),
            "the file would hold values of individual training rows, which `{}` keeps: give --include-rows if everyone \
             who gets it may see them",
            holding.join("` and `")
        );
        let mut entries = Entries::from([(BACKGROUND.to_owned(), parquet_file::encode(&table_of(&self.background))?)]);
        let store = |(number, member)| StoredMember::of(member, number, &mut entries);
        let manifest = Manifest {
            version: VERSION,
            provenance: self.provenance.clone(),
            classes: self.classes.names.clone(),
            positive: self.classes.positive,
            input: self.form.clone(),
            members: self.members.iter().enumerate().map(store).collect::<Result<_>>()?,
        };
        entries.insert(MANIFEST.to_owned(), serde_json::to_vec_pretty(&manifest)?);
        archive::pack(&entries)
    }

    /// `kinds` is [`crate::KINDS`], with any of the program's own. Opening a model never runs a program.
    pub fn open(path: &Path, kinds: &[Kind]) -> Result<Self> {
        let read = || {
            let mut file = File::open(path)?;
            let mut bytes = start_of(&mut file)?;
            if archive::is_model(&bytes) {
                file.read_to_end(&mut bytes)?;
            }
            Self::from_bytes(&bytes, kinds)
        };
        read().with_context(|| format!("cannot open the model {}", path.display()))
    }

    pub fn from_bytes(bytes: &[u8], kinds: &[Kind]) -> Result<Self> {
        const DAMAGED: &str = "it is damaged: copy or export it again";
        ensure!(archive::is_model(bytes), "it is no model file: `foldwise export` writes one");
        let mut entries = archive::unpack(bytes).context(DAMAGED)?;
        let manifest: Json = serde_json::from_slice(entry(&entries, MANIFEST)?).context(DAMAGED)?;
        match manifest["foldwise-model"].as_u64() {
            Some(VERSION) => archive::verify(&mut entries).context(DAMAGED)?,
            Some(later) if later > VERSION => bail!("it has format {later}, which needs a later foldwise"),
            _ => bail!("it is no model file: `foldwise export` writes one"),
        }
        let manifest = Manifest::deserialize(manifest).context(DAMAGED)?;
        contain(|| manifest.restore(&mut entries, kinds)).map_err(|failure| anyhow!(failure.message))
    }
}

fn start_of(file: &mut File) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(archive::SIGNATURE as u64).read_to_end(&mut start)?;
    Ok(start)
}

fn entry<'a>(entries: &'a Entries, name: &str) -> Result<&'a [u8]> {
    entries.get(name).map(Vec::as_slice).with_context(|| format!("it lacks {name:?}"))
}

fn take_table(entries: &mut Entries, name: &str) -> Result<Table> {
    let bytes = entries.remove(name).with_context(|| format!("it lacks {name:?}"))?;
    parquet_file::decode(bytes).with_context(|| format!("{name:?} is no table"))
}

impl Manifest {
    fn restore(self, entries: &mut Entries, kinds: &[Kind]) -> Result<Model> {
        let count = self.classes.len();
        let has_positive = self.positive.is_some_and(|class| class < 2);
        let are_distinct = BTreeSet::from_iter(&self.classes).len() == count;
        ensure!(are_distinct && (count == 2) == has_positive && count >= 2, "its classes make no sense");
        let classes = Classes { names: self.classes, positive: self.positive.filter(|_| has_positive) };
        let members = self.members.into_iter().map(|member| member.restore(entries, kinds)).collect::<Result<_>>()?;
        let background = frame_of(take_table(entries, BACKGROUND)?)?;
        let model = Model::new(self.provenance, self.input, classes, members, &background)?;
        model.predict(&model.background).context("its parts do not fit together")?;
        Ok(model)
    }
}

impl StoredMember {
    fn of(member: &Fitted, number: usize, entries: &mut Entries) -> Result<Self> {
        let mut steps = Vec::new();
        for (place, step) in member.steps.iter().enumerate() {
            let mut tables = Vec::new();
            for (name, table) in &step.artifact.tables {
                let file = format!("parts/{number}/{place}-{}/{name}.parquet", step.kind.name);
                entries.insert(file.clone(), parquet_file::encode(table)?);
                tables.push(StoredTable { name: name.clone(), file, holds_rows: table.holds_rows() });
            }
            steps.push(StoredStep {
                name: step.name.clone(),
                stage: StoredStage::of(&step.kind, &step.settings),
                model: step.judge.as_ref().map(|(kind, settings)| StoredStage::of(kind, settings)),
                from: step.parents.clone(),
                tables,
            });
        }
        let features = member.conform.columns().iter().cloned().map(|(name, levels)| StoredFeature { name, levels });
        Ok(Self { features: features.collect(), steps })
    }

    fn restore(self, entries: &mut Entries, kinds: &[Kind]) -> Result<Fitted> {
        let are_sorted = self.features.iter().flat_map(|it| &it.levels).all(|it| it.is_sorted_by(|a, b| a < b));
        ensure!(are_sorted && !self.features.is_empty(), "its features make no sense");
        let (mut steps, mut sizes) = (Vec::new(), Vec::<(usize, usize)>::new());
        for StoredStep { name, stage, model, from, tables } in self.steps {
            let above = from.iter().map(|&parent| sizes.get(parent).copied()).collect::<Option<Vec<_>>>();
            let above = above.with_context(|| format!("`{name}` comes before its input"))?;
            let (depth, restored) = above.iter().fold((1, 1), |all, it| (all.0.max(it.0 + 1), all.1 + it.1));
            ensure!(depth <= DEEPEST && restored <= MOST_RESTORED, "it has too many steps");
            sizes.push((depth, restored));

            let mut artifact = Artifact::new();
            for stored in tables {
                let table = take_table(entries, &stored.file)?;
                artifact = artifact.with(stored.name, if stored.holds_rows { table.holding_rows() } else { table });
            }
            let ((kind, settings), judge) = (stage.restore(kinds)?, model.map(|it| it.restore(kinds)).transpose()?);
            let (folder, artifact) = (PathBuf::new(), Arc::new(artifact));
            steps.push(Step { name, kind, settings, judge, folder, parents: from, artifact });
        }
        let conform = Conform::of_columns(self.features.into_iter().map(|it| (it.name, it.levels)).collect());
        Ok(Fitted { conform, steps })
    }
}

impl StoredStage {
    fn of(kind: &Kind, settings: &Json) -> Self {
        let mut settings = settings.clone();
        settings.as_object_mut().iter_mut().for_each(|it| it.retain(|key, _| !kind.unkeyed.contains(&key.as_str())));
        Self { kind: kind.name.to_owned(), version: kind.version, settings }
    }

    fn restore(self, kinds: &[Kind]) -> Result<(Kind, Json)> {
        let Self { kind: name, version, settings } = self;
        ensure!(name != RUNS_A_PROGRAM, "it has a `{name}` stage, which would run a program: no export has one");
        let kind = kinds.iter().find(|kind| kind.name == name && kind.version >= version);
        Ok((*kind.with_context(|| format!("it needs a foldwise that has version {version} of `{name}`"))?, settings))
    }
}

fn table_of(frame: &Frame) -> Table {
    frame.features.iter().fold(Table::new(), |table, feature| match &feature.values {
        Values::Numeric(values) => table.with(&feature.name, values.to_vec()),
        Values::Categorical { levels, codes } => table.with(&feature.name, Text::from_codes(levels, codes.to_vec())),
        Values::Encoded(_) => unreachable!("loading encodes nothing"),
    })
}

fn frame_of(table: Table) -> Result<Frame> {
    let feature = |(name, column)| match column {
        Column::Float(values) => Ok(Feature::numeric(name, values)),
        Column::Text(text) => Ok(Feature::categorical(name, text.distinct().to_vec(), text.codes().to_vec())),
        _ => bail!("its background's `{name}` is neither numeric nor categorical"),
    };
    Ok(Frame { features: table.into_columns().into_iter().map(feature).collect::<Result<_>>()? })
}
