//! Dates and times as people write them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SECONDS_A_DAY: f64 = 86_400.0;
const CERTAIN: &[&str] =
    &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y", "%B %d %Y", "%d-%B-%y"];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const CLOCKS: &[&str] = &["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// 31/12/2024
    DayFirst,
    /// 12/31/2024
    MonthFirst,
}

/// Days since 1970 began. Without an `order`, only of a date that has one meaning.
pub fn days(text: &str, order: Option<DateOrder>) -> Option<f64> {
    if text.len() > 40 || !text.contains(|it: char| it.is_ascii_digit()) {
        return None;
    }
    if let Ok(moment) = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_str(text, "%F %T%.f%#z")) {
        return Some(moment.timestamp_millis() as f64 / 1000.0 / SECONDS_A_DAY);
    }
    let ordered = match order {
        None => &[],
        Some(DateOrder::DayFirst) => DAY_FIRST,
        Some(DateOrder::MonthFirst) => MONTH_FIRST,
    };
    let read = |text: &str, format: &str| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        let time = if rest.is_empty() { 0.0 } else { clock(rest.strip_prefix([' ', 'T'])?)? };
        (1800..2200).contains(&date.year()).then(|| f64::from(date.to_epoch_days()) + time)
    };
    let full = CERTAIN.iter().chain(ordered).find_map(|format| read(text, format));
    full.or_else(|| read(&format!("{text}-01"), CERTAIN[0])).or_else(|| clock(text).filter(|_| text.len() > 4))
}

fn clock(text: &str) -> Option<f64> {
    let time = CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok())?;
    Some((f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9) / SECONDS_A_DAY)
}

pub fn is_date(text: &str) -> bool {
    [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().any(|order| days(text, Some(order)).is_some())
}

/// The order that some of the dates need, if none needs the other.
pub fn order_of(texts: &[String]) -> Option<DateOrder> {
    let (day, month) = (Some(DateOrder::DayFirst), Some(DateOrder::MonthFirst));
    let is_needed = |order, other| texts.iter().any(|text| days(text, other).is_none() && days(text, order).is_some());
    match (is_needed(day, month), is_needed(month, day)) {
        (true, false) => day,
        (false, true) => month,
        _ => None,
    }
}
