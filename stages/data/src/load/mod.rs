//! The `load` stage.

mod batches;
mod builtin;
mod checks;
mod cohort;
mod column;
mod fetch;
mod form;
mod identifier;
mod numeric;
mod profile;
mod settings;
mod tables;
mod target;
mod unseen;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use foldwise_api::{Artifact, Dataset, Parameters, Placement, Problem, Source, SourceFile, Stage};

pub use self::batches::Batch;
pub use self::checks::Check;
pub use self::cohort::{Cohort, Patients, copied_rows};
pub use self::form::{Field, Form, Layout};
pub use self::identifier::UNORDERED;
pub use self::profile::{ColumnProfile, Profile, Role};
pub use self::settings::{Builtin, Load, Range, Type};
pub use self::unseen::Unseen;
use crate::read::Reader;

impl Parameters for Load {
    const KIND: &'static str = "load";
    const VERSION: u32 = 1;
    const UNKEYED: &'static [&'static str] = &["path", "url", "sha256"];

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        self.conflicts()
    }

    fn into_stage(self) -> Stage {
        Stage::Source(Box::new(self))
    }
}

impl Source for Load {
    fn locate(&self, folder: &Path, download: bool) -> Result<Vec<PathBuf>> {
        let locate = |(place, path)| fetch::locate(folder.join(path), self.sha256.get(place), &self.url, download);
        self.path.iter().enumerate().map(locate).collect()
    }

    fn verify(&self, files: &[SourceFile]) -> Result<()> {
        for (file, expected) in files.iter().zip(self.sha256.iter()) {
            let found = fetch::checksum(file.bytes.as_slice(), std::io::sink())?;
            ensure!(
                found.eq_ignore_ascii_case(expected),
                "{} is not the file that `sha256` describes: its checksum is {found}. Replace the file, or change \
                 `sha256` if the difference is meant",
                file.path.display()
            );
        }
        Ok(())
    }

    fn check_columns(&self, files: &[SourceFile]) -> Result<(Vec<String>, Vec<Problem>)> {
        let first = files.iter().take(1).map(|file| (file.path.as_path(), Cow::from(&file.bytes)));
        let reader = self.read_cells(first, Reader::new(self, Vec::new(), true))?;
        let names: Vec<String> = reader.columns.into_iter().map(|column| column.name).collect();
        let problems = self.unknown_columns(&names);
        Ok((names, problems))
    }

    fn read(&self, files: Vec<SourceFile>, group_columns: &[String]) -> Result<Artifact> {
        let (data, profile) = self.prepare(files, group_columns)?;
        Ok(tables::store(data, profile))
    }

    fn restore(&self, artifact: Artifact) -> Result<Dataset> {
        tables::restore(artifact)
    }
}

impl Load {
    /// The target's distinct labels as they are written, however many there are.
    pub fn labels(&self, files: Vec<SourceFile>) -> Result<Vec<String>> {
        let (name, files) =
            (self.target_name(), files.iter().map(|file| (file.path.as_path(), Cow::from(&file.bytes))));
        let columns = self.read_cells(files, Reader::new(self, vec![name], false))?.columns;
        let (labels, gaps) =
            (columns.into_iter().filter(|it| it.name == name).flat_map(|it| it.texts), self.markers(name));
        Ok(labels.filter(|label| !gaps.contains(&label.as_str())).collect())
    }

    /// What these settings make of the files, which stand in for `path`.
    pub fn prepare(&self, mut files: Vec<SourceFile>, group_columns: &[String]) -> Result<(Dataset, Profile)> {
        let textual = self.types.iter().filter(|(_, kind)| **kind != Type::Numeric).map(|(name, _)| name);
        let verbatim = textual.chain(group_columns).map(String::as_str).chain([self.target_name()]).collect();
        let files = files.iter_mut().map(|file| (file.path.as_path(), std::mem::take(&mut file.bytes).into()));
        let reader = self.read_cells(files, Reader::new(self, verbatim, false))?;
        let names: Vec<String> = reader.columns.iter().map(|column| column.name.clone()).collect();
        if let Some(problem) = self.unknown_columns(&names).first() {
            bail!("{}: {}", problem.message, problem.help);
        }
        profile::prepare(self, reader, group_columns)
    }

    fn read_cells<'a, 'b>(
        &self,
        files: impl Iterator<Item = (&'b Path, Cow<'b, [u8]>)>,
        mut reader: Reader<'a>,
    ) -> Result<Reader<'a>> {
        if let Some(Builtin::BreastCancer) = self.builtin {
            builtin::breast_cancer(&mut reader)?;
        }
        for (path, bytes) in files {
            reader.add_file(&path.file_name().unwrap_or_default().to_string_lossy(), bytes)?;
        }
        Ok(reader)
    }
}
