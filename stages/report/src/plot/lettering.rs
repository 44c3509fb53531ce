//! How much room text takes. An SVG is laid out without its font, so these are estimates for Helvetica and Arial.

use unicode_width::UnicodeWidthChar;

pub const FAMILY: &str = "Helvetica, Arial, sans-serif";
pub const NORMAL: f64 = 12.0;
pub const SMALL: f64 = 11.0;

/// The height of a line of text.
pub const LINE: f64 = 18.0;

/// The room that a title takes, which is none if it is empty.
pub fn titled(title: &str) -> f64 {
    if title.is_empty() { 0.0 } else { LINE }
}

fn ems(letter: char) -> f64 {
    match letter {
        'i' | 'j' | 'l' | '\'' | '|' => 0.23,
        ' ' | 'f' | 't' | 'I' | '.' | ',' | ':' | ';' | '/' | '[' | ']' | '!' | '\\' => 0.28,
        'r' | '-' | '(' | ')' => 0.34,
        'm' | 'M' | '%' => 0.87,
        'W' | '@' | '…' => 1.0,
        'w' | '&' | 'A'..='Z' => 0.73,
        '<' | '>' | '=' | '+' => 0.59,
        _ if letter.is_ascii() => 0.56,
        _ => [0.0, 0.72, 1.05][letter.width().unwrap_or(1).min(2)],
    }
}

pub fn width(text: &str, size: f64) -> f64 {
    text.chars().map(ems).sum::<f64>() * size
}

pub fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>, size: f64) -> f64 {
    texts.into_iter().map(|text| width(text.as_ref(), size)).fold(0.0, f64::max)
}

/// Drops the middle of a text that is too long, since the names of variants differ at their ends.
pub fn shortened(text: &str, size: f64, room: f64) -> String {
    if width(text, size) <= room + 0.01 {
        return text.to_owned();
    }
    let fitting = |letters: &mut dyn Iterator<Item = char>, share: f64| {
        let mut left = (room / size - ems('…')) * share;
        let fits = |&letter: &char| {
            left -= ems(letter);
            left >= 0.0
        };
        letters.take_while(fits).collect::<Vec<char>>()
    };
    let (start, end) = (fitting(&mut text.chars(), 0.4), fitting(&mut text.chars().rev(), 0.6));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}
