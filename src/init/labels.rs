//! Labels that end in a record's number, as `negative.|3733` and `GK[840801013]` do in UCI's files.

use std::collections::BTreeMap;

use regex::escape;

/// What may stand before and after the number.
const FORMS: [(&str, &str); 3] = [(".|", ""), ("|", ""), ("[", "]")];

/// A `classes` setting that takes the numbers off, if every label has one and that leaves far fewer labels.
pub fn without_record_numbers(labels: &[String]) -> Option<BTreeMap<String, String>> {
    FORMS.iter().find_map(|(before, after)| {
        let mut classes = BTreeMap::new();
        for label in labels {
            let (class, number) = label.strip_suffix(after)?.rsplit_once(before)?;
            if class.is_empty() || number.is_empty() || !number.bytes().all(|it| it.is_ascii_digit()) {
                return None;
            }
            let pattern = || format!(r"{}\d+{}", escape(&format!("{class}{before}")), escape(after));
            classes.entry(class.to_owned()).or_insert_with(pattern);
        }
        (classes.len() > 1 && classes.len() * 3 <= labels.len()).then_some(classes)
    })
}
