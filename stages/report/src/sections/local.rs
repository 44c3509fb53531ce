//! The figures that show single rows: SHAP beeswarms, and one row's explanation.

use std::collections::HashMap;

use anyhow::Result;
use foldwise_analysis::paired::NOISE;
use foldwise_api::StageInfo;

use crate::page::Page;
use crate::plot::lettering::{self, NORMAL, SMALL};
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, Panel, ROW, Symbol, extent, ink};
use crate::records::{Record, Records, grouped};
use crate::sources::Sources;
use crate::words::{self, name};

/// More dots than this in one figure add to the page's size and nothing to the picture.
const MOST_DOTS: usize = 6000;
/// With many classes, the beeswarms have room for only this many columns.
const COLUMNS_WHEN_CROWDED: usize = 6;

/// One `explain` stage's tables of single rows.
pub struct Rows {
    values: Records,
    local: Records,
    outputs: Records,
}

impl Rows {
    pub fn read(sources: &Sources, stage: &StageInfo) -> Result<Self> {
        let read =
            |table, columns: &str| sources.read(stage, table, &format!("model method repeat row class {columns}"));
        Ok(Self {
            values: read("values", "feature value")?,
            local: read("local", "feature input value")?,
            outputs: read("outputs", "unit baseline output fit")?,
        })
    }

    /// `columns` are the model's most important.
    pub fn write(&self, sources: &Sources, model: &str, columns: &[&str], page: &mut Page) -> Result<()> {
        let Some(data) = sources.model(model).map(|model| &model.data) else { return Ok(()) };
        let names = &data.classes.names;
        let classes: Vec<&String> = data.classes.positive.map_or(names.iter().collect(), |class| vec![&names[class]]);
        self.write_beeswarm(model, &classes, columns, page)?;

        let counts = data.rows.class_counts(names.len());
        let rarity = |class: &str| {
            let place = names.iter().position(|it| it == class);
            (place != data.classes.positive, place.map(|place| counts[place]))
        };
        let Some(chosen) = self.choose(model, sources.settings.row, rarity) else {
            if let Some(row) = sources.settings.row {
                page.paragraph(&format!("Row {row} is not among those explained: raise the `explain` stage's `rows`."));
            }
            return Ok(());
        };
        let row = chosen.number("row") as u32;
        let label = data.source_rows.binary_search(&row).map_or("", |place| &names[data.rows.labels[place] as usize]);
        let (figure, account) = self.waterfall(chosen, sources.settings.columns);
        let caption = format!(
            "Why {} answered {} for row {row}, whose true class is {}. {account}",
            name(model),
            name(chosen.text("class")),
            name(label)
        );
        page.figure(&format!("row-{model}"), &caption, figure)
    }

    fn write_beeswarm(&self, model: &str, classes: &[&String], columns: &[&str], page: &mut Page) -> Result<()> {
        let shap = [("model", model), ("method", "shap")];
        let Some(output) = self.outputs.first(&shap) else { return Ok(()) };
        let columns = &columns[..columns.len().min(if classes.len() > 4 { COLUMNS_WHEN_CROWDED } else { usize::MAX })];
        let inputs: HashMap<&str, Vec<Record>> =
            grouped(self.local.having(&shap), |it| it.text("feature")).into_iter().collect();
        let unit = format!("SHAP value ({})", unit(output, classes.len() == 1));
        let shades: Vec<_> =
            columns.iter().map(|column| shades(inputs.get(column).map_or(&[], Vec::as_slice))).collect();
        let most = (MOST_DOTS / (classes.len() * columns.len()).max(1)).max(30);

        let panel = |class: &&String| {
            let title = if classes.len() > 1 { class.as_str() } else { "" };
            let mut panel = Panel::new(title, Axis::fitted(&unit), Axis::names("", columns.iter().copied()));
            panel.rule(0.0);
            let values = grouped(self.values.having(&[shap[0], shap[1], ("class", class)]), |it| it.text("feature"));
            let of = |column: &str| values.iter().find(|it| it.0 == column).map_or(&[][..], |it| &it.1);
            let range = extent(columns.iter().flat_map(|column| of(column)).map(|it| it.number("value")));
            for (row, (column, shades)) in columns.iter().zip(&shades).enumerate() {
                let dots = of(column).iter().zip(shades).step_by(of(column).len().div_ceil(most).max(1));
                let (values, shades): (Vec<f64>, Vec<Option<f64>>) =
                    dots.map(|(it, shade)| (it.number("value"), shade)).unzip();
                for ((&value, offset), shade) in values.iter().zip(swarm(&values, range)).zip(shades) {
                    let colour = ink::translucent(shade.map_or(ink::FAINT, ink::low_to_high), 0.8);
                    panel.dot((value, row as f64 + offset), if classes.len() > 1 { 1.7 } else { 2.1 }, colour);
                }
            }
            panel
        };
        let keys = [
            ("Low value", ink::low_to_high(0.0)),
            ("Middling", ink::low_to_high(0.5)),
            ("High value", ink::low_to_high(1.0)),
        ];
        let has_gaps = shades.iter().flatten().any(Option::is_none);
        let figure = Figure::grid(classes.iter().map(panel).collect(), 4, FULL_WIDTH)
            .with_height(columns.len() as f64 * if classes.len() > 4 { ROW } else { 1.3 * ROW } + 4.0)
            .with_keys(keys.into_iter().chain(has_gaps.then_some(("Missing", ink::FAINT))), Symbol::Dot);
        let towards = if let [class] = classes { name(class) } else { "the panel's class".to_owned() };
        let caption = format!(
            "SHAP values of {}, with a dot for each of a sample of test rows: a dot on the right pushed the answer towards {towards}. Colour is \
             the row's rank in the column, alphabetical for categories.",
            name(model)
        );
        page.figure(&format!("beeswarm-{model}"), &caption, figure)
    }

    /// The `outputs` row of the explanation to show: the `wanted` row's, or else the median of those that were given
    /// the class with the least `rarity` key.
    fn choose<K: Ord>(&self, model: &str, wanted: Option<u32>, rarity: impl Fn(&str) -> K) -> Option<Record<'_>> {
        let by_method = |method| Some((method, self.outputs.having(&[("model", model), ("method", method)])));
        let (method, outputs) = ["shap", "lime"].into_iter().filter_map(by_method).find(|it| !it.1.is_empty())?;
        let local = self.local.having(&[("model", model), ("method", method)]);
        let predicted: HashMap<_, &str> = local.iter().map(|it| (identity(it), it.text("class"))).collect();
        let answers = outputs.into_iter().filter(|it| predicted.get(&identity(it)) == Some(&it.text("class")));
        let answers = answers.filter(|it| wanted.is_none_or(|row| it.number("row") == f64::from(row)));
        let (_, mut answers) = grouped(answers, |it| it.text("class")).into_iter().min_by_key(|it| rarity(it.0))?;
        answers.sort_by(|a, b| a.number("output").total_cmp(&b.number("output")));
        Some(answers[answers.len() / 2])
    }

    /// The steps from the baseline to the answer, and a sentence on them.
    fn waterfall(&self, chosen: Record, most: usize) -> (Figure, String) {
        let mut steps = self.local.having(&["model", "method"].map(|column| (column, chosen.text(column))));
        steps.retain(|step| identity(step) == identity(&chosen) && step.number("value").abs() > NOISE);
        let largest = steps.first().map_or(0.0, |step| step.number("value").abs());
        let visible = steps.iter().take(most).take_while(|step| step.number("value").abs() >= largest / 500.0).count();
        let rest = steps.split_off(if steps.len() > visible + 1 { visible } else { steps.len() });
        let label = |step: &Record| match step.text("input") {
            "" => format!("{} missing", step.text("feature")),
            input => {
                format!("{} = {}", step.text("feature"), lettering::shortened(&words::input(input), NORMAL, 140.0))
            }
        };
        let mut steps: Vec<(String, f64)> = steps.iter().map(|step| (label(step), step.number("value"))).collect();
        if !rest.is_empty() {
            steps.push((words::counted(rest.len(), "other column"), rest.iter().map(|it| it.number("value")).sum()));
        }

        let (baseline, output) = (chosen.number("baseline"), chosen.number("output"));
        let ends = steps.iter().scan(output, |end, (_, value)| Some(std::mem::replace(end, *end - value)));
        let ends: Vec<f64> = ends.collect();
        let (low, high) = extent(ends.iter().copied().chain([baseline]));
        let is_binary = self.outputs.distinct("class").len() == 2;
        let title = words::capitalised(&format!("{} of {}", unit(chosen, is_binary), chosen.text("class")));
        let x = Axis::between(&title, low - 0.03 * (high - low), high + 0.11 * (high - low));
        let mut panel = Panel::new("", x, Axis::names("", steps.iter().map(|step| &step.0)));
        panel.rule(baseline);
        for (row, (&(_, value), &end)) in steps.iter().zip(&ends).enumerate() {
            let colour = ink::low_to_high(f64::from(value > 0.0));
            panel.line([(end, (row as f64 - 0.66).max(-0.5)), (end, row as f64 + 0.34)], ink::FAINT, 0.8);
            panel.bar(row, end - value, end, colour);
            panel.label((end.max(end - value), row as f64), words::signed(value), Align::Start, SMALL, ink::TEXT);
        }
        let (from, to) = (words::score(baseline), words::score(output));
        let account = match chosen.text("method") {
            "shap" => {
                format!("Read upwards, its SHAP values lead from the baseline, {from}, to the model's answer, {to}.")
            }
            _ => format!(
                "Read upwards, LIME's weights lead from {from} to its linear stand-in's answer, {to} (R-squared {}).",
                words::decimals(chosen.number("fit"), 2)
            ),
        };
        (Figure::single(panel, FULL_WIDTH).with_height(steps.len() as f64 * ROW + 4.0), account)
    }
}

/// Which explained row a record is of.
fn identity(record: &Record) -> (u32, u32) {
    (record.number("repeat") as u32, record.number("row") as u32)
}

fn unit(output: Record, is_binary: bool) -> &'static str {
    match output.text("unit") {
        "logit" if is_binary => "log odds",
        "logit" => "logit",
        _ => "probability",
    }
}

/// Each input's rank in its column, scaled from 0 to 1; none if it is missing.
fn shades(inputs: &[Record]) -> Vec<Option<f64>> {
    let inputs: Vec<&str> = inputs.iter().map(|input| input.text("input")).collect();
    let number = |input: &str| input.parse().unwrap_or(f64::INFINITY);
    let order = |a: &&str, b: &&str| number(a).total_cmp(&number(b)).then(a.cmp(b));
    let mut distinct: Vec<&str> = inputs.iter().copied().filter(|input| !input.is_empty()).collect();
    distinct.sort_unstable_by(order);
    distinct.dedup();
    let shade = |rank: usize| if distinct.len() > 1 { rank as f64 / (distinct.len() - 1) as f64 } else { 0.5 };
    inputs.iter().map(|input| distinct.binary_search_by(|other| order(other, input)).ok().map(shade)).collect()
}

/// Each value's distance from the middle of its row, so that values that are close stack outwards.
fn swarm(values: &[f64], (low, high): (f64, f64)) -> Vec<f64> {
    const BINS: usize = 120;
    let bin = |value: f64| (((value - low) / (high - low) * BINS as f64) as usize).min(BINS);
    let mut counts = [0_u32; BINS + 1];
    let layer = |&value: &f64| {
        counts[bin(value)] += 1;
        let count = counts[bin(value)];
        f64::from(count / 2) * if count % 2 == 0 { 1.0 } else { -1.0 }
    };
    let layers: Vec<f64> = values.iter().map(layer).collect();
    let step = |value: f64| (0.38 / f64::from(counts[bin(value)] / 2).max(1.0)).min(0.06);
    values.iter().zip(layers).map(|(&value, layer)| layer * step(value)).collect()
}
