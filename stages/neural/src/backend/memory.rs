//! Training fewer folds at a time when the device runs out of memory.

use anyhow::{Result, anyhow};

/// What a backend reports when an allocation fails.
#[derive(Debug)]
pub struct OutOfMemory;

impl std::fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the device ran out of memory: lower `batch_size`, free the device, or use `--device cpu`")
    }
}

impl std::error::Error for OutOfMemory {}

/// A result for each fold. `train` is given all of them at once, then half as many each time that it runs out of
/// memory. Any other error of the device, or running out with one fold, fails the folds that it was given.
pub fn in_stacks_that_fit<F, T>(folds: &[F], mut train: impl FnMut(&[F]) -> Result<Vec<Result<T>>>) -> Vec<Result<T>> {
    let mut results = Vec::with_capacity(folds.len());
    let mut at_once = folds.len();
    while results.len() < folds.len() {
        at_once = at_once.min(folds.len() - results.len());
        match train(&folds[results.len()..][..at_once]) {
            Ok(trained) => results.extend(trained),
            Err(error) if error.is::<OutOfMemory>() && at_once > 1 => at_once = at_once.div_ceil(2),
            Err(error) => results.extend((0..at_once).map(|_| Err(anyhow!("{error:#}")))),
        }
    }
    results
}
