//! Wording that messages share.

pub use foldwise_api::counted as count;

/// Items in a list, before it is cut short.
const SHOWN: usize = 12;

/// `` `a`, `b` and 3 more ``
pub fn names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    list(names.into_iter().map(|name| format!("`{}`", name.as_ref())))
}

/// Joins the items, and cuts a long list short.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// Cuts a list of notes short, since a wide table can earn one for each column.
pub fn first_notes(mut notes: Vec<String>) -> Vec<String> {
    if notes.len() > SHOWN {
        let rest = notes.split_off(SHOWN).len();
        notes.push(format!("and {} on other columns", count(rest, "more note")));
    }
    notes
}
