//! Recognising columns that name a row instead of describing it, and numbering the values that a split groups by.

use foldwise_api::{MISSING, Values};

use super::column::{Column, FEW};
use super::numeric::Reading;

/// In a grouping column, numbers and dates are numbered in ascending order from 0, and other text from here up.
pub const UNORDERED: u32 = 1 << 31;

/// Starts of names such as `patient_no`.
const PEOPLE: &[&str] = &["patient", "subject", "participant", "person", "pat", "pt", "subj", "customer", "user"];
const RECORDS: &[&str] = &["record", "case", "sample", "row", "serial", "study", "index", "idx", "unnamed"];
const IDS: &[&str] = &["id", "identifier", "uuid", "guid"];
const NUMBERS: &[&str] = &["no", "nr", "nbr", "num", "number", "code", "key", "name"];
/// Whole names, which may also be those of categories.
const PERSONAL: &[&str] = &["patient", "subject", "participant", "person", "mrn", "pid", "usubjid", "seqn"];

/// A column that its name and its values mark as an identifier.
#[derive(Clone, Copy)]
pub struct Identifier {
    pub is_personal: bool,
    pub distinct: usize,
}

pub fn by_name(column: &Column, reading: &Reading) -> Option<Identifier> {
    let name = &column.cells.name;
    let joined: String = name.to_lowercase().chars().filter(|it| it.is_alphabetic()).collect();
    let is_one_of = |starts: &[&str], ends: &[&str]| {
        starts.iter().filter_map(|start| joined.strip_prefix(start)).any(|end| ends.contains(&end))
    };
    let is_personal = is_one_of(PEOPLE, IDS) || is_one_of(PEOPLE, NUMBERS);
    let is_person = PERSONAL.contains(&joined.as_str());
    let is_camel =
        name.strip_suffix("Id").or(name.strip_suffix("ID")).is_some_and(|it| it.ends_with(char::is_lowercase));
    let has_id =
        is_camel || name.split(|it: char| !it.is_alphanumeric()).any(|word| IDS.contains(&&*word.to_lowercase()));
    let is_record = is_one_of(RECORDS, IDS) || is_one_of(RECORDS, NUMBERS);
    let is_vague = is_one_of(RECORDS, &[""]) || is_one_of(NUMBERS, &[""]) || name == "#";
    if !(is_personal || is_person || has_id || is_record || is_vague) {
        return None;
    }
    let mut numbers = reading.numbers(column.cells.values.clone());
    numbers.retain(|number| !number.is_nan());
    if numbers.iter().any(|number| number.fract() != 0.0) {
        return None;
    }
    // Texts are counted as they are written where possible, since long identifiers round to the same number.
    let texts = 0..column.counts.len();
    let distinct = match reading.unwritten {
        0 => column.texts().count(),
        _ => sorted_distinct(numbers).len() + texts.filter(|&text| reading.is_stray(text)).count(),
    };
    let rows = column.filled();
    // `admission_type_id` is a category, and `number` may be a count.
    let is_identifier = distinct * 10 >= rows * 9
        || (is_personal && distinct > 2)
        || (distinct > FEW && (is_person || joined == "id" || ((has_id || is_record) && distinct * 20 > rows)));
    is_identifier.then_some(Identifier { is_personal: is_personal || is_person, distinct })
}

fn sorted_distinct(mut numbers: Vec<f64>) -> Vec<f64> {
    numbers.sort_unstable_by(f64::total_cmp);
    numbers.dedup();
    numbers
}

/// Why numbers are no measurements, whatever their column's name: whole and all different, and also in order, or with
/// hardly any left out, or all of one great length.
pub fn by_numbers(values: &Values) -> Option<&'static str> {
    let Values::Numeric(numbers) = values else { return None };
    if numbers.len() < 2 * FEW || numbers.iter().any(|number| number.fract() != 0.0) {
        return None;
    }
    if numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b) {
        return Some("row counter");
    }
    let (least, most) = numbers.iter().fold((f64::MAX, f64::MIN), |(least, most), &it| (least.min(it), most.max(it)));
    let (span, rows) = (most - least + 1.0, numbers.len() as f64);
    let is_dense = (rows..=rows * 1.1).contains(&span);
    let is_long = least >= 1e7 && least.log10().floor() == most.log10().floor();
    ((is_dense || is_long) && sorted_distinct(numbers.to_vec()).len() == numbers.len()).then_some("identifier")
}

/// A number per row that is equal where the values are, and [`MISSING`] at gaps. See [`UNORDERED`]. Spellings of one
/// value (`007` and `7`, `p1` and `P1`) get one number, since keeping too many rows together is the safer mistake.
pub fn numbered(column: &Column, reading: &Reading) -> Vec<u32> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let has_text = reading.stray_rows > 0;
    let days = if has_text { column.days() } else { Vec::new() };
    let has_dates = days.iter().any(Option::is_some);
    let mut keys: Vec<(Option<f64>, String, usize)> = Vec::new();
    for (place, text) in column.cells.texts.iter().enumerate().filter(|(place, _)| column.counts[*place] > 0) {
        let value = if has_dates { days[place] } else { reading.number(place) };
        let spelling = if value.is_some_and(|value| value.abs() < EXACT) { String::new() } else { text.to_lowercase() };
        keys.push((value.map(|value| value + 0.0), spelling, place));
    }
    keys.sort_by(|a, b| a.0.unwrap_or(f64::INFINITY).total_cmp(&b.0.unwrap_or(f64::INFINITY)).then(a.1.cmp(&b.1)));
    let mut of_texts = vec![MISSING; column.counts.len()];
    for (rank, equal) in (0..).zip(keys.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1))) {
        equal.iter().for_each(|key| of_texts[key.2] = if key.0.is_some() { rank } else { UNORDERED + rank });
    }
    column.cells.codes(&of_texts)
}
