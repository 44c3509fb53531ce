//! Wording that messages share.

/// `1 row`, `2 rows`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `` `a`, `b` and 3 more ``
pub fn names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    list(names.into_iter().map(|name| format!("`{}`", name.as_ref())))
}

/// Joins the items, and cuts a long list short.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let items: Vec<String> = items.into_iter().collect();
    match items.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
