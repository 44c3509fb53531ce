//! Inputs with two values, such as indicators, packed 32 to a word so that one load fetches them all.

use crate::trees::inputs::between;

pub const PER_WORD: usize = 32;

#[derive(Default)]
pub struct Flags {
    /// By word and row. A set bit marks the higher value.
    pub words: Vec<Vec<u32>>,
    count: usize,
}

#[derive(Clone, Copy)]
pub struct Flag {
    pub word: usize,
    pub bit: u32,
    pub threshold: f64,
}

impl Flags {
    /// Takes an input if it has at most two values, and none missing.
    pub fn add(&mut self, values: &[f64]) -> Option<Flag> {
        let first = values[0];
        let second = values.iter().copied().find(|&value| value != first).unwrap_or(first);
        let are_known = |values: &[f64]| values.iter().fold(true, |all, &it| all & ((it == first) | (it == second)));
        if !values.chunks(1024).all(are_known) {
            return None;
        }
        let threshold = between(first.min(second), first.max(second));
        let flag = Flag { word: self.count / PER_WORD, bit: (self.count % PER_WORD) as u32, threshold };
        self.count += 1;
        self.words.resize_with(flag.word + 1, || vec![0; values.len()]);
        for (word, &value) in self.words[flag.word].iter_mut().zip(values) {
            *word |= u32::from(value > threshold) << flag.bit;
        }
        Some(flag)
    }

    /// Whether a row has the lower value.
    pub fn is_low(&self, flag: Flag) -> impl Fn(usize) -> bool {
        let words = &self.words[flag.word][..];
        move |row| words[row] >> flag.bit & 1 == 0
    }
}
