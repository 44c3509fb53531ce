//! How the exact grower scores a cut from sums over the rows on each side.

use crate::trees::lanes::lanes;

/// A training row: its weight, and its class or residual.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub weight: f64,
    pub target: f64,
}

/// A node's samples are padded to a multiple of this, so that loops over them have no remainder.
pub const CHUNK: usize = 8;
/// Added to a side's weight, as a share of the node's. Subtraction may leave a light side with none.
const LEAST_SHARE: f64 = 1e-14;
/// A score this close to the ceiling differs from it only by rounding.
pub const NEARLY: f64 = 1.0 - 1e-12;

/// The sums of the classes' squared weights, on the left and on the right.
pub type Squares = (f64, f64);

pub trait Criterion {
    /// Sums over rows. The first is their weight.
    type Tally: Clone + AsRef<[f64]> + AsMut<[f64]>;

    /// Whether a tally is a few numbers, with nothing on the heap.
    const IS_SMALL: bool;

    fn empty(&self) -> Self::Tally;

    fn add(tally: &mut [f64], sample: Sample);

    /// Adds the samples whose words have the bit of `mask`.
    #[inline(always)]
    fn add_flagged(tally: &mut [f64], samples: &[[Sample; CHUNK]], words: &[[u32; CHUNK]], mask: u32) {
        for (&sample, word) in samples.as_flattened().iter().zip(words.as_flattened()) {
            if word & mask != 0 {
                Self::add(tally, sample);
            }
        }
    }

    /// The row's part of the score of a cut with two pure sides.
    fn ceiling(sample: Sample) -> f64;

    /// The ceiling less both sides' weighted impurity, which is never negative.
    fn score(&self, left: &[f64], total: &[f64]) -> f64;

    /// Whether targets are classes, and a score costs more than the mispredicted branch that would skip it.
    fn is_costly(&self) -> bool {
        false
    }

    /// What [`Self::score_with`] needs of each side, and [`Self::shift`] keeps up to date.
    fn squares(_left: &[f64], _total: &[f64]) -> Squares {
        (0.0, 0.0)
    }

    /// Allows for a sample that is about to join `left`.
    #[inline(always)]
    fn shift(_squares: &mut Squares, _sample: Sample, _left: &[f64], _total: &[f64]) {}

    /// [`Self::score`], perhaps without a pass over the classes.
    #[inline(always)]
    fn score_with(&self, _squares: Squares, left: &[f64], total: &[f64]) -> f64 {
        self.score(left, total)
    }

    /// What the groups of a categorical input are ordered by.
    fn mean(tally: &[f64], total: &[f64]) -> f64;
}

/// Squared error. On targets of 0 and 1 it ranks cuts as Gini impurity does.
pub struct Variance;

impl Criterion for Variance {
    type Tally = [f64; 2];
    const IS_SMALL: bool = true;

    fn empty(&self) -> Self::Tally {
        [0.0; 2]
    }

    #[inline(always)]
    fn add(tally: &mut [f64], sample: Sample) {
        let tally = &mut tally[..2];
        tally[0] += sample.weight;
        tally[1] += sample.weight * sample.target;
    }

    #[inline(always)]
    fn add_flagged(tally: &mut [f64], samples: &[[Sample; CHUNK]], words: &[[u32; CHUNK]], mask: u32) {
        let (mut weights, mut sums) = ([0.0; CHUNK], [0.0; CHUNK]);
        for (samples, words) in samples.iter().zip(words) {
            let all: [f64; CHUNK] = lanes(|lane| samples[lane].weight);
            let own: [f64; CHUNK] = lanes(|lane| if words[lane] & mask != 0 { all[lane] } else { 0.0 });
            weights = lanes(|lane| weights[lane] + own[lane]);
            sums = lanes(|lane| sums[lane] + own[lane] * samples[lane].target);
        }
        for (tally, [a, b, c, d, e, f, g, h]) in tally.iter_mut().zip([weights, sums]) {
            *tally += ((a + e) + (c + g)) + ((b + f) + (d + h));
        }
    }

    #[inline(always)]
    fn ceiling(sample: Sample) -> f64 {
        sample.weight * sample.target * sample.target
    }

    #[inline(always)]
    fn score(&self, left: &[f64], total: &[f64]) -> f64 {
        let (weights, right) = (side_weights(left, total), total[1] - left[1]);
        (left[1] * left[1] * weights.1 + right * right * weights.0) / (weights.0 * weights.1)
    }

    fn mean(tally: &[f64], _: &[f64]) -> f64 {
        tally[1] / tally[0]
    }
}

#[inline(always)]
fn side_weights(left: &[f64], total: &[f64]) -> (f64, f64) {
    let least = total[0] * LEAST_SHARE;
    (left[0] + least, total[0] - left[0] + least)
}

/// Gini impurity or entropy. A tally has each class's weight after the total.
pub struct Classes {
    pub classes: usize,
    pub entropy: bool,
}

impl Criterion for Classes {
    type Tally = Vec<f64>;
    const IS_SMALL: bool = false;

    fn empty(&self) -> Self::Tally {
        vec![0.0; self.classes + 1]
    }

    #[inline(always)]
    fn add(tally: &mut [f64], sample: Sample) {
        tally[0] += sample.weight;
        tally[1 + sample.target as u32 as usize] += sample.weight;
    }

    #[inline(always)]
    fn ceiling(sample: Sample) -> f64 {
        sample.weight
    }

    #[inline(always)]
    fn score(&self, left: &[f64], total: &[f64]) -> f64 {
        if !self.entropy {
            return gini_score(Self::squares(left, total), left, total);
        }
        let weights = side_weights(left, total);
        let term = |part: f64, whole: f64| if part > 0.0 { part * (part / whole).ln() } else { 0.0 };
        let terms = sides(left, total).map(|(left, right)| term(left, weights.0) + term(right, weights.1));
        // Entropy is at most the logarithm of the number of classes, so in this unit it is under 1.
        total[0] + terms.sum::<f64>() / 32.0
    }

    fn is_costly(&self) -> bool {
        self.entropy
    }

    #[inline(always)]
    fn squares(left: &[f64], total: &[f64]) -> Squares {
        sides(left, total).fold((0.0, 0.0), |sums, (left, right)| (sums.0 + left * left, sums.1 + right * right))
    }

    #[inline(always)]
    fn shift(squares: &mut Squares, Sample { weight, target }: Sample, left: &[f64], total: &[f64]) {
        let class = 1 + target as u32 as usize;
        squares.0 += weight * (2.0 * left[class] + weight);
        squares.1 -= weight * (2.0 * (total[class] - left[class]) - weight);
    }

    #[inline(always)]
    fn score_with(&self, squares: Squares, left: &[f64], total: &[f64]) -> f64 {
        if self.entropy { self.score(left, total) } else { gini_score(squares, left, total) }
    }

    /// The share of the node's heaviest class. With two classes this order holds the best cut.
    fn mean(tally: &[f64], total: &[f64]) -> f64 {
        let heaviest = (1..total.len()).max_by(|&one, &other| total[one].total_cmp(&total[other]));
        tally[heaviest.unwrap_or_default()] / tally[0]
    }
}

/// Each class's weight on the left and on the right.
#[inline(always)]
fn sides<'a>(left: &'a [f64], total: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + 'a {
    left[1..].iter().zip(&total[1..]).map(|(left, total)| (*left, total - left))
}

#[inline(always)]
fn gini_score(squares: Squares, left: &[f64], total: &[f64]) -> f64 {
    let weights = side_weights(left, total);
    // Repeated subtraction can leave a light right side with more than it could have.
    let right = squares.1.min(weights.1 * weights.1);
    (squares.0 * weights.1 + right * weights.0) / (weights.0 * weights.1)
}

/// Evaluates `$body` with `$criterion` bound to the quickest criterion for an impurity and a number of classes.
macro_rules! with_criterion {
    ($impurity:expr, $classes:expr, $criterion:ident => $body:expr) => {
        match ($impurity == $crate::trees::settings::Impurity::Entropy, $classes) {
            (false, 2) => {
                let $criterion = $crate::trees::exact::Variance;
                $body
            }
            (entropy, classes) => {
                let $criterion = $crate::trees::exact::Classes { classes, entropy };
                $body
            }
        }
    };
}
pub(in crate::trees) use with_criterion;
