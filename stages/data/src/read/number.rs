//! Numbers as people write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const UNITS: [char; 5] = ['%', '$', '€', '£', '¥'];
/// Besides whichever of the point and the comma is not the decimal mark.
const GROUPING: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// A finite number with nothing around it. Where the decimal mark is not known, only one without a mark.
#[inline]
pub fn plain(text: &[u8], decimal: Option<Decimal>) -> Option<f64> {
    let number: f64 = match decimal {
        Some(Decimal::Point) => fast_float2::parse(text).ok()?,
        _ if text.contains(&b'.') => return None,
        None => fast_float2::parse(text).ok()?,
        Some(Decimal::Comma) => {
            let mut buffer = [0; 64];
            let swapped = buffer.get_mut(..text.len())?;
            swapped.iter_mut().zip(text).for_each(|(to, &from)| *to = if from == b',' { b'.' } else { from });
            fast_float2::parse(swapped).ok()?
        }
    };
    number.is_finite().then_some(number)
}

/// A number that may have grouped thousands, a typographic or bracketed minus, and a unit, which is returned too.
pub fn written(text: &str, decimal: Decimal) -> Option<(f64, Option<char>)> {
    if let Some(number) = plain(text.as_bytes(), Some(decimal)) {
        return Some((number, None));
    }
    if text.starts_with(|it: char| it.is_ascii_alphabetic()) {
        return None;
    }
    let unit = text.chars().find(|it| UNITS.contains(it));
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let is_frame = |it: char| Some(it) == unit || it.is_whitespace();
    let signed = bracketed.unwrap_or(text).trim_matches(is_frame);
    let negated = signed.strip_prefix(['-', '−', '–']);
    let digits = negated.or(signed.strip_prefix('+')).unwrap_or(signed).trim_start_matches(is_frame);

    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    if !digits.starts_with(|it: char| it.is_ascii_digit() || it == mark) {
        return None;
    }
    let (whole, fraction) = digits.split_at(digits.find(mark).unwrap_or(digits.len()));
    let groups: Vec<&str> = whole.split(|it| it == other || GROUPING.contains(&it)).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !whole.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit()));
    if groups.len() > 1 && !is_grouped {
        return None;
    }
    let number = plain((groups.concat() + fraction).as_bytes(), Some(decimal))?;
    Some((if negated.is_some() || bracketed.is_some() { -number } else { number }, unit))
}

/// The decimal mark of a text that is a number under only one of them.
pub fn only_decimal(text: &str) -> Option<Decimal> {
    if !text.contains(['.', ',']) {
        return None;
    }
    match (written(text, Decimal::Point), written(text, Decimal::Comma)) {
        (Some(_), None) => Some(Decimal::Point),
        (None, Some(_)) => Some(Decimal::Comma),
        _ => None,
    }
}
