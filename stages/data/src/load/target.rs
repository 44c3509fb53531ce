//! From the target's labels to classes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use foldwise_api::{Classes, MISSING};
use regex::Regex;

use super::Load;
use super::column::{alike, sorted_levels};
use crate::fitted::level_counts;
use crate::limits::MAX_CLASSES;
use crate::read::{Cells, Places};
use crate::words::{count, list, names};

const UNMAPPED: u32 = MISSING - 1;

pub struct Target {
    pub classes: Classes,
    /// The places of the rows that have a class, and their classes.
    pub rows: Vec<u32>,
    pub labels: Vec<u32>,
    pub counts: Vec<usize>,
    pub without_label: usize,
    pub unmapped: usize,
}

pub fn whole_match(pattern: &str) -> Option<Regex> {
    // Nothing can come before a repetition, so `+` and `?` are labels.
    let pattern = if pattern.starts_with(['+', '?']) { regex::escape(pattern) } else { pattern.to_owned() };
    // Alone first, or `a)(b` would pass.
    Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).ok()
}

impl Target {
    pub fn of(cells: &Cells, places: &Places, settings: &Load, notes: &mut Vec<String>) -> Result<Self> {
        let name = &cells.name;
        // A label that `classes` spells out is meant, even if it looks like a gap.
        let mut markers = settings.markers(name);
        markers.retain(|marker| !settings.classes.values().any(|labels| labels.iter().any(|label| label == marker)));
        let is_label: Vec<bool> = cells.texts.iter().map(|text| !markers.contains(&text.as_str())).collect();
        let (class_names, of_texts) = if settings.classes.is_empty() {
            own_classes(cells, &is_label, places)?
        } else {
            (settings.classes.keys().cloned().collect(), mapped_classes(cells, &is_label, places, settings)?)
        };
        let all = cells.codes(&of_texts);
        let (rows, labels): (Vec<u32>, Vec<u32>) = (0..).zip(&all).filter(|(_, label)| **label < UNMAPPED).unzip();
        let counts = level_counts(class_names.len(), &labels);
        if let Some(empty) = counts.iter().position(|&rows| rows == 0) {
            bail!(
                "no label in `{name}` belongs to class `{}`: a pattern must match the whole label, so `A.*` takes the \
                 labels that begin with A",
                class_names[empty]
            );
        }
        ensure!(
            counts.len() > 1,
            "`{name}` has {}, and a model is fitted or scored only on two classes or more",
            count(counts.len(), "label")
        );

        let unmapped = all.iter().filter(|&&label| label == UNMAPPED).count();
        let without_label = all.len() - rows.len() - unmapped;
        for (code, number, why) in [(MISSING, without_label, "with no label"), (UNMAPPED, unmapped, "in no class")] {
            if let Some(first) = all.iter().position(|&label| label == code) {
                notes.push(format!("left out {} {why}, first {}", count(number, "row"), places.of(first)));
            }
        }
        let positive = positive(&class_names, &counts, settings)?;
        let sizes = list(class_names.iter().zip(&counts).map(|(class, rows)| format!("`{class}` {rows}")));
        let which = positive.map_or(String::new(), |class| format!("; the positive class is `{}`", class_names[class]));
        notes.push(format!("{}: {sizes}{which}", count(rows.len(), "row")));
        Ok(Self { classes: Classes { names: class_names, positive }, rows, labels, counts, without_label, unmapped })
    }
}

fn own_classes(cells: &Cells, is_label: &[bool], places: &Places) -> Result<(Vec<String>, Vec<u32>)> {
    let (name, (labels, of_texts)) = (&cells.name, sorted_levels(&cells.texts, is_label));
    ensure!(
        labels.len() <= MAX_CLASSES && (labels.len() <= 20 || labels.len() * 3 <= places.rows()),
        "`{name}` has {} labels in {} rows, which is no set of classes: choose another `target`, or gather its labels \
         with `classes`",
        labels.len(),
        places.rows()
    );
    if let Some(pair) = alike(&labels) {
        let [first, second] = pair.map(|label| cells.first_row(|text| of_texts[text] == label as u32).unwrap_or(0));
        bail!(
            "`{name}` has one label spelt in two ways, on {} and {}: correct it, or say which labels form which class \
             with `classes`",
            places.of(first.min(second)),
            places.of(first.max(second))
        );
    }
    Ok((labels, of_texts))
}

fn mapped_classes(cells: &Cells, is_label: &[bool], places: &Places, settings: &Load) -> Result<Vec<u32>> {
    let mut patterns = Vec::new();
    for (class, written) in (0..).zip(settings.classes.values()) {
        for pattern in written.iter() {
            patterns.push((class, pattern, whole_match(pattern).context("`classes` has a broken pattern")?));
        }
    }
    let class_of = |(place, text): (usize, &String)| {
        if !is_label[place] {
            return Ok(MISSING);
        }
        let matching = patterns.iter().filter(|(_, pattern, regex)| *pattern == text || regex.is_match(text));
        // A label that is spelt out beats a pattern, so that `.*` can take the rest.
        let mut ranked: BTreeMap<bool, Vec<u32>> = BTreeMap::new();
        matching.for_each(|(class, pattern, _)| ranked.entry(*pattern == text).or_default().push(*class));
        let mut classes = ranked.pop_last().map_or(vec![UNMAPPED], |(_, classes)| classes);
        classes.dedup();
        ensure!(
            classes.len() == 1,
            "the label on {} matches more than one class ({}): narrow their patterns in `classes`",
            places.of(cells.first_row(|text| text == place).unwrap_or(0)),
            names(classes.iter().filter_map(|&class| settings.classes.keys().nth(class as usize)))
        );
        Ok(classes[0])
    };
    cells.texts.iter().enumerate().map(class_of).collect()
}

fn positive(classes: &[String], counts: &[usize], settings: &Load) -> Result<Option<usize>> {
    let Some(named) = &settings.positive else {
        return Ok((classes.len() == 2).then(|| usize::from(counts[1] <= counts[0])));
    };
    ensure!(classes.len() == 2, "`positive` is for two classes, and the target has {}", names(classes));
    let place = classes.iter().position(|class| class == named);
    Ok(Some(place.with_context(|| format!("`positive` is `{named}`, and the classes are {}", names(classes)))?))
}
