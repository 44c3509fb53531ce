//! The `split` stage.

mod advice;
mod deal;
mod inner;
mod together;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use foldwise_api::{Dataset, Fold, Folds, MISSING, Parameters, Placement, Problem, Splitter, Stage, Task, closest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::deal::Groups;
use crate::limits::MAX_ROWS_TIMES_FOLDS;
use crate::load::UNORDERED;
use crate::words;

/// Cuts the rows into folds for cross-validation. Every stage below it runs once per fold and repeat.
///
/// Folds are stratified by class unless `time` or `site` lays them out. Test folds depend on the data, `folds`, the
/// grouping and the seed's value, and never on `validation`. The columns that `group`, `time` and `site` name are no
/// features below this stage.
///
/// Table: `assignment` (row, repeat, fold, role).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Split {
    /// How many folds.
    #[schemars(range(min = 2, max = 10000))]
    pub folds: usize,
    /// The share of each fold's training rows to set aside for early stopping and calibration. It is stratified, and
    /// cut before any resampling.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub validation: f64,
    /// Repeats the cross-validation once per seed. Without it there is one repeat, with the pipeline's seed.
    pub seeds: Vec<u64>,
    /// A column, such as a patient's identifier, whose rows stay on one side of every split.
    pub group: Option<String>,
    /// Whether rows with identical features stay on one side of every split.
    pub identical_rows: IdenticalRows,
    /// A column of dates or numbers. The rows are cut into `folds` + 1 periods of about equal size, and each fold tests
    /// one period after training on those before it.
    pub time: Option<String>,
    /// A column, such as a hospital, of which each fold tests one value, in sorted order. `folds` must be their number.
    pub site: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IdenticalRows {
    /// Together, unless the columns are so few and coarse that rows are alike by chance.
    Auto,
    /// Always together.
    Together,
    /// Like any other rows. If they are copies, models are then tested on rows that they were trained on.
    Apart,
}

impl Default for Split {
    fn default() -> Self {
        let identical_rows = IdenticalRows::Auto;
        Self { folds: 5, validation: 0.0, seeds: Vec::new(), group: None, identical_rows, time: None, site: None }
    }
}

impl Parameters for Split {
    const KIND: &'static str = "split";
    const VERSION: u32 = 1;
    const UNKEYED: &'static [&'static str] = &["seeds"];

    fn problems(&self, _: &Placement) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.time.is_some() && self.site.is_some() {
            problems.push(Problem::error("site", "`time` and `site` both lay out the folds", "keep one of them"));
        }
        if self.site.is_some() && self.site == self.group {
            let help = "remove `group`: a site's rows are always tested together";
            problems.push(Problem::error("group", "`group` and `site` name the same column", help));
        }
        if self.seeds.len() > 1 && self.layout_column().is_some() {
            let message = "every repeat would test the same folds, since `time` or `site` fixes them";
            problems.push(Problem::error("seeds", message, "remove `seeds`"));
        }
        let mut seen = HashSet::new();
        if let Some(seed) = self.seeds.iter().find(|&seed| !seen.insert(seed)) {
            let message = format!("seed {seed} is listed twice, so its folds would count twice");
            problems.push(Problem::error("seeds", message, "give each repeat a seed of its own"));
        }
        problems
    }

    fn into_stage(self) -> Stage {
        Stage::Split(Box::new(self))
    }
}

impl Splitter for Split {
    fn folds(&self) -> usize {
        self.folds
    }

    fn seeds(&self) -> &[u64] {
        &self.seeds
    }

    fn has_validation(&self) -> bool {
        self.validation > 0.0
    }

    fn columns(&self) -> Vec<(&'static str, &str)> {
        let settings = [("group", &self.group), ("time", &self.time), ("site", &self.site)];
        settings.into_iter().filter_map(|(setting, column)| Some((setting, column.as_deref()?))).collect()
    }

    fn split(&self, data: &Dataset, task: &Task) -> Result<Folds> {
        let (rows, most) = (data.rows.len(), MAX_ROWS_TIMES_FOLDS / data.rows.len().max(1));
        ensure!(
            self.folds <= most,
            "{} folds of {rows} rows are too many to keep: set `folds` to {most} or less",
            self.folds
        );
        let mut notes = Vec::new();
        let groups = together::groups(self, data, &mut notes)?;
        let dealer = Groups::of(&groups, data);
        let folds = self.cut(data, &groups, task, &mut notes)?;
        notes.extend(advice::about(self, data, &dealer, &folds));
        Ok(Folds { folds, groups, notes })
    }

    fn inner_folds(
        &self,
        data: &Dataset,
        groups: &[u32],
        rows: &[u32],
        folds: usize,
        task: &Task,
    ) -> Result<Vec<Fold>> {
        inner::folds(self, data, groups, rows, folds, task).context("cannot cut the training rows into inner folds")
    }

    fn whole_fold(&self, data: &Dataset, groups: &[u32], task: &Task) -> Result<Fold> {
        let fold = Fold { train: (0..groups.len() as u32).collect(), ..Fold::default() };
        self.with_validation(fold, self.folds, &Groups::of(groups, data), task)
    }
}

impl Split {
    /// Reads the labels and the columns to split by, and no feature.
    fn cut(&self, data: &Dataset, groups: &[u32], task: &Task, notes: &mut Vec<String>) -> Result<Vec<Fold>> {
        let dealer = Groups::of(groups, data);
        let tested_in = match (&self.time, &self.site) {
            (Some(time), _) => self.periods(data, time)?,
            (_, Some(site)) => self.sites(data, site)?,
            _ => {
                ensure!(dealer.len() >= self.folds, self.too_few_groups(dealer.len(), groups.len()));
                let rows: Vec<u32> = (0..groups.len() as u32).collect();
                dealer.deal(&rows, &vec![1.0; self.folds], &mut task.random("test folds"))
            }
        };

        let (mut folds, mut withheld) = (Vec::new(), 0);
        for fold in 0..self.folds {
            // The first period is never tested.
            let part = (fold + usize::from(self.time.is_some())) as u32;
            let test = rows_where(&tested_in, |tested_in| tested_in == part);
            let mut rest = rows_where(&tested_in, |it| if self.time.is_some() { it < part } else { it != part });
            if self.layout_column().is_some() {
                let mut is_tested = vec![false; dealer.len()];
                test.iter().for_each(|&row| is_tested[groups[row as usize] as usize] = true);
                let before = rest.len();
                rest.retain(|&row| !is_tested[groups[row as usize] as usize]);
                withheld = withheld.max(before - rest.len());
            }
            ensure!(!rest.is_empty(), "fold {fold} has no training rows: each is grouped with one of its test rows");
            folds.push(self.with_validation(
                Fold { train: rest, validation: Vec::new(), test },
                fold,
                &dealer,
                task,
            )?);
        }
        if withheld > 0 {
            let rows = words::count(withheld, "row");
            notes.push(format!("up to {rows} a fold are not trained on, because they are grouped with a test row"));
        }
        Ok(folds)
    }

    fn layout_column(&self) -> Option<&str> {
        self.time.as_deref().or(self.site.as_deref())
    }

    fn too_few_groups(&self, groups: usize, rows: usize) -> String {
        let or = match &self.group {
            _ if groups == rows => "",
            Some(_) => ", or check `group`",
            None => ", or set `identical_rows: apart` if identical rows are different patients",
        };
        let (what, folds) = (if groups == rows { "row" } else { "group" }, self.folds);
        format!("{} cannot fill {folds} folds: lower `folds`{or}", words::count(groups, what))
    }

    fn with_validation(&self, mut fold: Fold, number: usize, dealer: &Groups, task: &Task) -> Result<Fold> {
        if self.has_validation() {
            let (rows, shares) = (std::mem::take(&mut fold.train), [1.0 - self.validation, self.validation]);
            let parts = dealer.deal(&rows, &shares, &mut task.random(&format!("validation {number}")));
            for (row, part) in rows.into_iter().zip(parts) {
                if part == 0 { &mut fold.train } else { &mut fold.validation }.push(row);
            }
            ensure!(
                !fold.validation.is_empty(),
                "fold {number} is too small for any validation row: raise `validation`"
            );
            ensure!(!fold.train.is_empty(), "fold {number} has no training row left: lower `validation`");
        }
        Ok(fold)
    }

    /// Each row's period. Rows of one moment share a period.
    fn periods(&self, data: &Dataset, name: &str) -> Result<Vec<u32>> {
        let times = complete_column(data, name)?;
        if let Some(row) = times.iter().position(|&time| time >= UNORDERED) {
            anyhow::bail!(
                "row {} of `{name}` cannot be put in order: it is no number, and no date with a certain meaning. Write \
                 dates as 2024-12-31, or set `date_order` in `load`",
                data.source_rows[row]
            );
        }
        let mut sorted = times.to_vec();
        sorted.sort_unstable();
        let moments: Vec<&[u32]> = sorted.chunk_by(|a, b| a == b).collect();
        let periods = self.folds + 1;
        let found = words::count(moments.len(), "distinct value");
        ensure!(
            moments.len() >= periods,
            "`{name}` has {found}, and {} folds need {periods}: lower `folds`",
            self.folds
        );
        // A period closes once it has its share of the rows left, or when the later periods need all later moments.
        let (mut starts, mut left, mut filled) = (Vec::new(), sorted.len(), 0);
        for (place, moment) in moments.iter().enumerate() {
            let later = periods - starts.len() - 1;
            let is_full = (2 * filled + moment.len()) * (later + 1) > 2 * left;
            if filled > 0 && later > 0 && (is_full || moments.len() - place == later) {
                starts.push(moment[0]);
                (left, filled) = (left - filled, 0);
            }
            filled += moment.len();
        }
        Ok(times.iter().map(|&time| starts.partition_point(|&start| start <= time) as u32).collect())
    }

    /// Each row's place among the sites.
    fn sites(&self, data: &Dataset, name: &str) -> Result<Vec<u32>> {
        let (places, sites) = inner::ranks(complete_column(data, name)?);
        ensure!(sites > 1, "`{name}` has one site, so none can be left out");
        ensure!(sites == self.folds, "`{name}` has {sites} sites: set `folds: {sites}`");
        Ok(places)
    }
}

/// It has no branch to mispredict, since the parts are dealt at random.
fn rows_where(parts: &[u32], is_wanted: impl Fn(u32) -> bool) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; 1 + parts.iter().filter(|&&part| is_wanted(part)).count()], 0);
    for (row, &part) in (0..).zip(parts) {
        rows[count] = row;
        count += usize::from(is_wanted(part));
    }
    rows.truncate(count);
    rows
}

fn column<'a>(data: &'a Dataset, name: &str) -> Result<&'a [u32]> {
    let lacking = || match closest(name, data.rows.frame.features.iter().map(|feature| feature.name.as_str())) {
        Some(near) => format!("the table has no column `{name}`: did you mean `{near}`?"),
        None => format!("the table has no column `{name}`"),
    };
    Ok(data.groups.get(name).with_context(lacking)?)
}

fn complete_column<'a>(data: &'a Dataset, name: &str) -> Result<&'a [u32]> {
    let values = column(data, name)?;
    if let Some(row) = values.iter().position(|&value| value == MISSING) {
        anyhow::bail!("row {} has no `{name}`, so it belongs to no fold: fill it in", data.source_rows[row]);
    }
    Ok(values)
}
