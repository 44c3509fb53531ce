//! How numbers, metrics and lists are written.

/// What stands in a table for an undefined value.
pub const UNDEFINED: &str = "–";

/// Replaces what XML forbids, what would break a table's line, and what would reorder the text around a name.
pub fn printable(text: &str) -> String {
    let is_unprintable = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unprintable, " ")
}

/// With a true minus sign, and none on a value that rounds to zero.
pub fn decimals(value: f64, places: usize) -> String {
    if !value.is_finite() {
        return UNDEFINED.to_owned();
    }
    let digits = format!("{:.places$}", value.abs());
    if value < 0.0 && digits.contains(|digit| matches!(digit, '1'..='9')) { format!("−{digits}") } else { digits }
}

/// Three decimals, or up to five if it would otherwise read as 0 or 1 when it is not.
pub fn score(value: f64) -> String {
    let gap = value.abs().min((1.0 - value).abs());
    decimals(value, if (5e-6..5e-4).contains(&gap) { 4 + usize::from(gap < 5e-5) } else { 3 })
}

/// ` (0.912 to 0.957)`, or nothing if it is undefined.
pub fn interval(low: f64, high: f64) -> String {
    if low.is_finite() { format!(" ({} to {})", score(low), score(high)) } else { String::new() }
}

pub fn signed(value: f64) -> String {
    let text = decimals(value, 3);
    if value >= 0.0005 { format!("+{text}") } else { text }
}

/// Three significant digits, for a value of any size.
pub fn measure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if size.is_finite() && !(1e-4..1e7).contains(&size) => format!("{value:.1e}").replace('-', "−"),
        size => decimals(value, (2.0 - size.log10().floor()).max(0.0) as usize),
    }
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".to_owned() } else { decimals(p, 3) }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".to_owned() } else { format!("{}%", decimals(100.0 * share, 1)) }
}

/// With thousands marked, and a decimal only if it is a mean that needs one.
pub fn count(value: f64) -> String {
    let mut text = decimals(value, usize::from(value.fract() != 0.0 && value < 100.0));
    let whole = text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len());
    (1..whole).rev().filter(|place| (whole - place) % 3 == 0).for_each(|place| text.insert(place, ','));
    text
}

/// `1 row` or `1,200 rows`.
pub fn counted(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number as f64))
}

/// Evenly spaced values, all with the decimals that the step needs.
pub fn tick_labels(ticks: &[f64]) -> Vec<String> {
    let step = if let [first, second, ..] = ticks { second - first } else { 1.0 };
    let largest = ticks.iter().fold(0.0, |largest, tick| tick.abs().max(largest));
    let (unit, suffix) = [(1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|it| step >= it.0 / 2.0 && largest >= 5.0 * it.0)
        .unwrap_or((1.0, ""));
    let places = (-(step / unit * 1.001).log10().floor()).max(0.0) as usize;
    let label = |&tick: &f64| match tick.abs() < step / 1000.0 {
        true if places == 0 || !suffix.is_empty() => "0".to_owned(),
        _ if largest >= 1e9 || places > 6 => measure(tick),
        _ => decimals(tick / unit, places) + suffix,
    };
    ticks.iter().map(label).collect()
}

/// `a`, `a and b`, or `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// A user's name inside a sentence. The page sets what is between backticks as code.
pub fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "ˋ"))
}

/// A sentence in runs, each with whether it is a name.
pub fn runs(sentence: &str) -> Vec<(String, bool)> {
    let sentence = printable(sentence);
    if sentence.matches('`').count() % 2 == 1 {
        return vec![(sentence, false)];
    }
    sentence.split('`').enumerate().map(|(place, run)| (run.to_owned(), place % 2 == 1)).collect()
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// The name of a metric, a test or a method in the middle of a sentence.
pub fn term(name: &str) -> String {
    let known = match name {
        "macro_f1" => "macro-F1",
        "f1" | "npv" | "auroc" | "auprc" | "mcc" | "ece" | "shap" | "lime" => return name.to_uppercase(),
        "brier" => "Brier score",
        "corrected-t" => "corrected resampled t-test",
        "paired-t" => "plain paired t-test",
        "wilcoxon" => "Wilcoxon signed-rank test",
        "delong" => "DeLong test",
        "mcnemar" => "McNemar test",
        "friedman" => "Friedman test",
        "nemenyi" => "Nemenyi test",
        "hosmer-lemeshow" => "Hosmer-Lemeshow test",
        _ => return name.replace('_', " "),
    };
    known.to_owned()
}

pub fn heading(name: &str) -> String {
    capitalised(&term(name))
}

/// A stage's note as a sentence.
pub fn sentence(note: &str) -> String {
    capitalised(note.trim_end_matches('.')) + "."
}

/// A cell as it was loaded, but for a number with more digits than anyone reads.
pub fn input(text: &str) -> String {
    text.parse().ok().filter(|_| text.len() > 8 && text.contains('.')).map_or(text.to_owned(), measure)
}
