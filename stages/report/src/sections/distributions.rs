//! The columns as they were loaded: gaps, distributions by class, and a table of characteristics.

use anyhow::Result;
use foldwise_analysis::statistics::quantile;
use foldwise_api::{Dataset, Feature, MISSING, Values};
use rayon::prelude::*;

use crate::page::Page;
use crate::plot::{Axis, FULL_WIDTH, Figure, HALF_WIDTH, Panel, Symbol, extent, ink, labelled_bars};
use crate::sheet::{Entry, Sheet};
use crate::sources::Sources;
use crate::words;

const MOST_PANELS: usize = 40;
const BINS: usize = 20;
const MOST_LEVELS: usize = 6;
/// A level with fewer rows is not named, since it may be an identifier or free text.
const FEWEST_ROWS_NAMED: usize = 5;
/// With more classes than this, one distribution per class can no longer be read.
pub const MOST_CLASSES: usize = 5;

/// What is kept of a column, so that only a few sorted copies exist at a time.
struct Description<'a> {
    name: &'a str,
    missing: usize,
    is_numeric: bool,
    panel: Panel,
    characteristics: Vec<Vec<Entry>>,
}

/// A column's values in each group of rows.
struct Split<'a> {
    name: &'a str,
    missing: usize,
    values: Grouped<'a>,
}

enum Grouped<'a> {
    /// Sorted.
    Numbers { all: Vec<f64>, by_group: Vec<Vec<f64>> },
    /// The commonest levels, each with its rows in each group.
    Levels(Vec<(&'a str, Vec<usize>)>),
}

pub fn write(sources: &Sources, data: &Dataset, page: &mut Page) -> Result<()> {
    let classes: &[String] = if data.classes.names.len() <= MOST_CLASSES { &data.classes.names } else { &[] };
    let group = |row: usize| if classes.is_empty() { 0 } else { data.rows.labels[row] as usize };
    let describe = |feature| {
        let split = Split::of(feature, classes.len().max(1), group);
        let (panel, characteristics) = (split.panel(), split.characteristics(classes.len()));
        let is_numeric = matches!(split.values, Grouped::Numbers { .. });
        Description { name: split.name, missing: split.missing, is_numeric, panel, characteristics }
    };
    let columns: Vec<Description> = data.rows.frame.features.par_iter().map(describe).collect();

    let mut gaps: Vec<&Description> = columns.iter().filter(|column| column.missing > 0).collect();
    gaps.sort_by_key(|column| std::cmp::Reverse(column.missing));
    let bars = gaps.iter().take(sources.settings.columns).map(|column| {
        let label = words::percent(column.missing as f64 / data.rows.len() as f64);
        (column.name, column.missing as f64, label, ink::MUTED)
    });
    let caption = format!("Missing values, which {} of the {} columns have.", gaps.len(), columns.len());
    page.figure("missing", &caption, labelled_bars("Rows with no value", &bars.collect::<Vec<_>>()))?;

    if gaps.is_empty() {
        page.paragraph("No value is missing.");
    }

    let (mut numeric, mut categorical, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for column in columns {
        (if column.is_numeric { &mut numeric } else { &mut categorical }).push(column.panel);
        rows.extend(column.characteristics);
    }
    let (of, scaling) = if classes.is_empty() { ("", "") } else { (" in each class", ", scaled to equal areas") };
    for (mut panels, kind, detail) in [
        (numeric, "numeric", format!("{scaling}. The outer bins take in the outliers.")),
        (categorical, "categorical", ", as shares of the rows that have a value.".to_owned()),
    ] {
        let which = if panels.len() > MOST_PANELS { format!("first {MOST_PANELS} ") } else { String::new() };
        panels.truncate(MOST_PANELS);
        let width = (panels.len() as f64 * 240.0 + 40.0).clamp(HALF_WIDTH, FULL_WIDTH);
        let keys = classes.iter().enumerate().map(|(place, class)| (class.as_str(), ink::series(place)));
        let figure = Figure::grid(panels, 5, width).with_height(72.0).with_keys(keys, Symbol::Square);
        page.figure(&format!("{kind}-columns"), &format!("The {which}{kind} columns{of}{detail}"), figure)?;
    }

    let headings = ["Column", "Level", "Missing", "All rows"].into_iter().chain(classes.iter().map(String::as_str));
    let sheet = Sheet::new(headings, rows);
    let caption = "The columns: median (quartiles), or rows (share of those with a value).";
    page.appendix("columns", caption, sheet.without_empty_columns())
}

impl<'a> Split<'a> {
    fn of(feature: &'a Feature, groups: usize, group: impl Fn(usize) -> usize) -> Self {
        let (missing, values) = match &feature.values {
            Values::Numeric(values) => {
                let mut by_group = vec![Vec::new(); groups];
                for (row, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                    by_group[group(row)].push(value);
                }
                by_group.iter_mut().for_each(|values| values.sort_unstable_by(f64::total_cmp));
                // The stable sort merges runs that are already in order.
                let mut all = by_group.concat();
                all.sort_by(f64::total_cmp);
                (values.len() - all.len(), Grouped::Numbers { all, by_group })
            }
            Values::Categorical { levels, codes } => {
                let mut counts: Vec<(&str, Vec<usize>)> =
                    levels.iter().map(|it| (it.as_str(), vec![0; groups])).collect();
                for (row, &code) in codes.iter().enumerate().filter(|it| (*it.1 as usize) < levels.len()) {
                    counts[code as usize].1[group(row)] += 1;
                }
                (codes.iter().filter(|&&code| code == MISSING).count(), Grouped::Levels(commonest(counts)))
            }
            Values::Encoded(_) => (0, Grouped::Levels(Vec::new())),
        };
        Self { name: &feature.name, missing, values }
    }

    fn panel(&self) -> Panel {
        match &self.values {
            Grouped::Numbers { all, by_group } => histogram(self.name, all, by_group),
            Grouped::Levels(levels) => {
                let names = Axis::names("", levels.iter().map(|level| level.0));
                let mut panel = Panel::new(self.name, names, Axis::between("", 0.0, 1.0));
                for (place, (_, counts)) in levels.iter().enumerate() {
                    let width = 0.76 / counts.len() as f64;
                    for (group, &count) in counts.iter().enumerate() {
                        let total: usize = levels.iter().map(|level| level.1[group]).sum();
                        let left = place as f64 - 0.38 + group as f64 * width;
                        panel.rectangle((left, 0.0), (left + width, count as f64 / total as f64), ink::series(group));
                    }
                }
                panel
            }
        }
    }

    fn characteristics(&self, classes: usize) -> Vec<Vec<Entry>> {
        let row = |level: &str, all: String, by_group: Vec<String>| {
            let start = [self.name.into(), level.into(), Entry::count(self.missing), all.into()];
            start.into_iter().chain(by_group.into_iter().take(classes).map(Entry::from)).collect()
        };
        match &self.values {
            Grouped::Numbers { all, by_group } => {
                let describe = |values: &Vec<f64>| {
                    let [median, low, high] = [0.5, 0.25, 0.75].map(|share| words::measure(quantile(values, share)));
                    format!("{median} ({low}, {high})")
                };
                vec![row("", describe(all), by_group.iter().map(describe).collect())]
            }
            Grouped::Levels(levels) => {
                let describe = |counts: &[usize], of: &dyn Fn(&[usize]) -> usize| {
                    let total: usize = levels.iter().map(|level| of(&level.1)).sum();
                    format!(
                        "{} ({})",
                        words::count(of(counts) as f64),
                        words::percent(of(counts) as f64 / total.max(1) as f64)
                    )
                };
                let of_level = |(level, counts): &(&str, Vec<usize>)| {
                    let by_group = (0..counts.len()).map(|group| describe(counts, &|counts| counts[group]));
                    row(level, describe(counts, &|counts| counts.iter().sum()), by_group.collect())
                };
                levels.iter().map(of_level).collect()
            }
        }
    }
}

/// The commonest levels in their own order, and the rest pooled.
fn commonest(levels: Vec<(&str, Vec<usize>)>) -> Vec<(&str, Vec<usize>)> {
    let rows = |level: &(&str, Vec<usize>)| level.1.iter().sum::<usize>();
    let mut levels: Vec<_> = levels.into_iter().filter(|level| rows(level) > 0).collect();
    levels.sort_by_key(|level| std::cmp::Reverse(rows(level)));
    let room = if levels.len() > MOST_LEVELS { MOST_LEVELS - 1 } else { MOST_LEVELS };
    let rest = levels.split_off(levels.iter().take(room).take_while(|level| rows(level) >= FEWEST_ROWS_NAMED).count());
    levels.sort_by_key(|level| level.0);
    let add = |total: Vec<usize>, counts: Vec<usize>| total.iter().zip(counts).map(|(a, b)| a + b).collect();
    levels.extend(rest.into_iter().map(|level| level.1).reduce(add).map(|counts| ("(other)", counts)));
    levels
}

fn histogram(name: &str, all: &[f64], by_group: &[Vec<f64>]) -> Panel {
    // On a plain axis, a column with a long tail has nearly all its rows in the first bin.
    if quantile(all, 0.0) > 0.0 && quantile(all, 0.99) > 20.0 * quantile(all, 0.5) {
        let logarithms = |values: &[f64]| values.iter().map(|value| value.log10()).collect::<Vec<f64>>();
        let by_group: Vec<Vec<f64>> = by_group.iter().map(|values| logarithms(values)).collect();
        return plain_histogram(&format!("{name} (log10)"), &logarithms(all), &by_group);
    }
    plain_histogram(name, all, by_group)
}

fn plain_histogram(name: &str, all: &[f64], by_group: &[Vec<f64>]) -> Panel {
    let (mut low, mut high) = extent(by_group.iter().flat_map(|values| [0.02, 0.98].map(|it| quantile(values, it))));
    if low == high {
        (low, high) = (quantile(all, 0.0), quantile(all, 1.0));
    }
    // Whole numbers get bins of whole widths, or some bins would hold more of the possible values than others.
    let (mut bins, mut width) = (BINS, (high - low) / BINS as f64);
    if low == high || all.iter().all(|value| value.fract() == 0.0) {
        let start = if low == high { low } else { low.floor() };
        width = ((high - start + 1.0) / BINS as f64).ceil();
        (low, bins) = (start - 0.5, (((high - start + 1.0) / width).ceil() as usize).clamp(1, BINS));
    }
    let shares = |values: &Vec<f64>| {
        let mut shares = vec![0.0; bins];
        values.iter().for_each(|it| shares[(((it - low) / width) as usize).min(bins - 1)] += 1.0 / values.len() as f64);
        shares
    };
    let shares: Vec<Vec<f64>> = by_group.iter().map(shares).collect();
    let tallest = shares.iter().flatten().copied().fold(1e-9, f64::max);
    let edge = |bin: usize| low + bin as f64 * width;
    let mut panel = Panel::new(name, Axis::between("", low, edge(bins)), Axis::hidden(0.0, 1.03));
    for (group, shares) in shares.iter().enumerate() {
        let steps = shares.iter().enumerate().flat_map(|(bin, it)| [bin, bin + 1].map(|bin| (edge(bin), it / tallest)));
        let outline: Vec<_> = [(low, 0.0)].into_iter().chain(steps).chain([(edge(bins), 0.0)]).collect();
        panel.area(outline.clone(), ink::translucent(ink::series(group), 0.22));
        panel.line(outline, ink::series(group), 1.1);
    }
    panel
}
