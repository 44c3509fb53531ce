//! A column of text, with each distinct value stored once.

use foldhash::HashMap;

use crate::NULL_INDEX;

/// Values are numbered in order of first appearance, so equal columns have equal representations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    distinct: Vec<String>,
    codes: Vec<u32>,
}

impl Text {
    /// Row `i` is `levels[codes[i]]`, or null when the code is out of range. The levels must be distinct.
    pub fn from_codes(levels: &[impl AsRef<str>], codes: impl IntoIterator<Item = u32>) -> Self {
        let (mut codes, mut distinct) = (Vec::from_iter(codes), Vec::new());
        let mut renumbered = vec![NULL_INDEX; levels.len()];
        for &code in &codes {
            if let Some(new @ &mut NULL_INDEX) = renumbered.get_mut(code as usize) {
                *new = distinct.len() as u32;
                distinct.push(levels[code as usize].as_ref().to_owned());
                if distinct.len() == levels.len() {
                    break;
                }
            }
        }
        codes.iter_mut().for_each(|code| *code = *renumbered.get(*code as usize).unwrap_or(&NULL_INDEX));
        Self { distinct, codes }
    }

    pub fn from_options<S: AsRef<str>>(values: impl IntoIterator<Item = Option<S>>) -> Self {
        let mut text = Self::default();
        let mut known = HashMap::default();
        for value in values {
            let code = value.map_or(NULL_INDEX, |value| text.intern(value.as_ref(), &mut known));
            text.codes.push(code);
        }
        text
    }

    pub fn len(&self) -> usize {
        self.codes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.distinct.get(self.codes[row] as usize).map(String::as_str)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The distinct values, in order of first appearance.
    pub fn distinct(&self) -> &[String] {
        &self.distinct
    }

    /// Each row's place in [`Self::distinct`], or [`NULL_INDEX`].
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let mut known = self.distinct.iter().cloned().zip(0..).collect();
        let renumbered: Vec<u32> = other.distinct.iter().map(|value| self.intern(value, &mut known)).collect();
        self.codes.extend(other.codes.iter().map(|&code| *renumbered.get(code as usize).unwrap_or(&NULL_INDEX)));
    }

    fn intern(&mut self, value: &str, known: &mut HashMap<String, u32>) -> u32 {
        known.get(value).copied().unwrap_or_else(|| {
            let code = self.distinct.len() as u32;
            self.distinct.push(value.to_owned());
            known.insert(value.to_owned(), code);
            code
        })
    }
}

impl<S: AsRef<str>> FromIterator<S> for Text {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        Self::from_options(values.into_iter().map(Some))
    }
}
