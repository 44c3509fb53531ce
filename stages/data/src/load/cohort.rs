//! A second table on which a model is scored: reading it as the first was read, and finding patients who are in both.

use anyhow::{Result, bail};
use foldhash::HashSet;
use foldwise_api::{Conform, Feature, Frame, MISSING, SourceFile, Task, Transform};
use rand::seq::SliceRandom;

use super::batches::Typist;
use super::column::{Column, Typing};
use super::numeric::Reading;
use super::{Field, Form, Load, identifier};
use crate::copies::Copies;
use crate::read::{Cells, Places};

/// A `load` stage's table.
#[derive(Clone, Copy)]
pub struct Cohort<'a> {
    pub settings: &'a Load,
    pub files: &'a [SourceFile],
    /// [`foldwise_api::Dataset::source_rows`].
    pub rows: &'a [u32],
}

/// What a column that names patients says of a cohort.
pub struct Patients {
    pub column: String,
    /// Whether the other table has the column too.
    pub is_in_both: bool,
    /// Per row of the cohort, equal where the column's values are. A gap is equal to nothing.
    pub numbers: Vec<u32>,
    /// The cohort's rows whose patient is in the other table, as places in [`Cohort::rows`].
    pub shared: Vec<u32>,
}

impl Cohort<'_> {
    /// The features of a model that was trained on another table, and notes on them. The layout is this table's own, and
    /// its missing markers, ranges and order of dates are added to the model's. It may lack the features that are not
    /// needed.
    pub fn features(&self, form: &Form, is_needed: impl Fn(&str) -> bool) -> Result<(Frame, Vec<String>)> {
        let (mut present, mut needed) = (form.clone(), form.clone());
        needed.keep(is_needed);
        if let Some(Field { name, .. }) = needed.fields.iter().find(|field| self.settings.drop.contains(&field.name)) {
            bail!("its `drop` names `{name}`, which the models read: drop it from the study's table instead");
        }
        for field in &mut present.fields {
            field.missing.extend(self.settings.markers(&field.name).into_iter().map(str::to_owned));
            field.range = self.settings.ranges.get(&field.name).copied().unwrap_or(field.range);
            field.date_order = self.settings.date_order.or(field.date_order);
        }
        let mut reader = self.settings.cells(self.files, form.textual().collect())?;
        let names = Vec::from_iter(reader.columns.iter().map(|cells| cells.name.clone()));
        needed.check_columns(&names)?;
        present.fields.retain(|field| names.contains(&field.name));
        let mut typist = Typist::new(&present);
        Ok((typist.frame(&mut reader, self.rows)?, typist.notes()))
    }

    /// For each of `columns` that this table has. Spellings of one value, such as `007` and `7`, are one patient.
    pub fn patients(&self, other: &Self, columns: &[String]) -> Result<Vec<Patients>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let (own, others) = (self.named_like(columns)?, other.named_like(columns)?);
        let mut found: Vec<Patients> = Vec::new();
        for column in columns {
            let is_new = found.iter().all(|it| it.column != *column);
            let Some(cells) = most_like(column, &own).filter(|_| is_new) else { continue };
            let mut both = Cells::new(column.clone(), 0, true, None);
            self.add_to(&mut both, cells);
            let theirs = most_like(column, &others);
            theirs.inspect(|it| other.add_to(&mut both, it));
            let rows = Vec::from_iter(0..both.values.len() as u32);
            let typing = Typing { settings: self.settings, places: &Places::default(), rows: &rows, decimals: vec![] };
            let both = Column::new(&typing, both);
            let mut numbers = identifier::numbered(&both, &Reading::of(&both));
            let known: HashSet<u32> = numbers.drain(self.rows.len()..).filter(|&it| it != MISSING).collect();
            let shared = (0..).zip(&numbers).filter(|(_, number)| known.contains(number)).map(|it| it.0).collect();
            (0..).zip(&mut numbers).filter(|it| *it.1 == MISSING).for_each(|(row, number)| *number -= row);
            found.push(Patients { column: column.clone(), is_in_both: theirs.is_some(), numbers, shared });
        }
        Ok(found)
    }

    /// The columns whose names differ from one of `names` at most in case and punctuation, as they are written.
    fn named_like(&self, names: &[String]) -> Result<Vec<Cells>> {
        let read = |names: &[String]| {
            anyhow::Ok(self.settings.cells(self.files, names.iter().map(String::as_str).collect())?.columns)
        };
        let is_wanted = |cells: &Cells| names.iter().any(|name| letters(name) == letters(&cells.name));
        let found = Vec::from_iter(read(names)?.into_iter().filter(is_wanted));
        let spelt = Vec::from_iter(found.iter().map(|cells| cells.name.clone()));
        if spelt.iter().all(|name| names.contains(name)) {
            return Ok(found);
        }
        Ok(read(&spelt)?.into_iter().filter(is_wanted).collect())
    }

    /// Adds the cells of the rows that have a class, with every gap as an empty cell.
    fn add_to(&self, both: &mut Cells, cells: &Cells) {
        let markers = self.settings.markers(&cells.name);
        let codes = cells.codes(&Vec::from_iter(0..cells.texts.len() as u32));
        for &row in self.rows {
            let text = codes.get(row as usize).and_then(|&code| cells.texts.get(code as usize));
            both.push(text.filter(|text| !markers.contains(&text.as_str())).map_or(&[], |text| text.as_bytes()));
        }
    }
}

fn letters(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn most_like<'a>(name: &str, columns: &'a [Cells]) -> Option<&'a Cells> {
    let exact = columns.iter().find(|cells| cells.name == name);
    exact.or_else(|| columns.iter().find(|cells| letters(&cells.name) == letters(name)))
}

/// The rows of `cohort` that have the features of a row of `training`, and whether chance explains that many.
pub fn copied_rows(training: &Frame, cohort: &Frame) -> Result<(Vec<u32>, bool)> {
    const SHUFFLES: usize = 5;
    let conform = Conform::to(training);
    let both = stacked(conform.apply(training)?, &conform.apply(cohort)?)?;
    let first = training.rows();
    let matches = |frame: &Frame| {
        let patterns = Copies::of(frame).patterns;
        // Patterns are numbered as they first appear.
        let last_known = patterns[..first].iter().copied().max().unwrap_or(0);
        Vec::from_iter((0..).zip(&patterns[first..]).filter(|it| *it.1 <= last_known).map(|it| it.0))
    };
    let copied = matches(&both);
    if copied.is_empty() {
        return Ok((copied, true));
    }

    // Shuffling each column within each table shows how often chance makes two patients alike.
    let mut random = Task::seeded(0).random("columns shuffled");
    let mut order = Vec::from_iter(0..both.rows() as u32);
    let mut shuffle = |feature: &Feature| {
        let (training, cohort) = order.split_at_mut(first);
        training.shuffle(&mut random);
        cohort.shuffle(&mut random);
        feature.take(&order)
    };
    let shuffled =
        (0..SHUFFLES).map(|_| matches(&Frame { features: both.features.iter().map(&mut shuffle).collect() }));
    let rows = cohort.rows() as f64;
    let by_shuffling = shuffled.map(|matched| matched.len()).sum::<usize>() as f64 / (SHUFFLES as f64 * rows);
    // Columns that depend on each other make it more often, as the training rows show among themselves, unless
    // those repeat so much that the table was stacked.
    let own = Copies::of(training);
    let is_stacked = own.repeats() * 3 > first && !own.are_chance(training);
    let among_own = if is_stacked { 0.0 } else { own.repeats() as f64 / first as f64 };
    // A pair of twins is one repeat but two rows with a twin, and another population may be somewhat more uniform.
    let share = 1.0 - (1.0 - by_shuffling.max(among_own)).powi(3);
    let most = rows * share + 3.0 * (rows * share * (1.0 - share)).sqrt();
    let are_chance = copied.len() as f64 <= most;
    Ok((copied, are_chance))
}

fn stacked(mut frame: Frame, more: &Frame) -> Result<Frame> {
    for (feature, more) in frame.features.iter_mut().zip(&more.features) {
        feature.append(more)?;
    }
    Ok(frame)
}
