//! The null distribution under both Wilcoxon's and McNemar's test: each of some weights takes either sign.

use statrs::function::factorial::ln_binomial;

/// About five milliseconds' work. Beyond it there are hundreds of weights, and their sum is close to normal.
const MOST_ADDITIONS: u64 = 1 << 23;

/// The chance that random signs give a sum at least as far from 0 as `sum`. `tally[w]` weights have the size `w`.
pub fn sign_flip_p(tally: &[u64], sum: i64) -> f64 {
    if sum == 0 {
        return 1.0;
    }
    let sizes = (0u64..).zip(tally.iter().copied()).skip(1).filter(|&(_, count)| count > 0);
    let count: u64 = sizes.clone().map(|(_, count)| count).sum();
    let total: u64 = sizes.clone().map(|(size, count)| size * count).sum();
    let lighter_side = (total - sum.unsigned_abs()) / 2;
    let tail = if sizes.clone().count() == 1 {
        binomial_tail(count, lighter_side / (total / count))
    } else if count.saturating_mul(lighter_side) <= MOST_ADDITIONS {
        enumerated_tail(sizes.flat_map(|(size, count)| (0..count).map(move |_| size as usize)), lighter_side as usize)
    } else {
        let variance: f64 = sizes.map(|(size, count)| (size as f64).powi(2) * count as f64).sum();
        super::normal_cdf(-(sum.abs() as f64) / variance.sqrt())
    };
    (2.0 * tail).min(1.0)
}

/// The chance of at most `heads`, which is under half of the tosses. statrs stops its series too soon for large counts.
fn binomial_tail(tosses: u64, heads: u64) -> f64 {
    let mut term = (ln_binomial(tosses, heads) - tosses as f64 * std::f64::consts::LN_2).exp();
    let mut tail = 0.0;
    for heads in (0..=heads).rev() {
        tail += term;
        term *= heads as f64 / (tosses - heads + 1) as f64;
        if term <= tail * f64::EPSILON {
            break;
        }
    }
    tail
}

/// The chance that a random subset of the weights adds up to at most `limit`.
fn enumerated_tail(weights: impl Iterator<Item = usize>, limit: usize) -> f64 {
    let (mut chances, mut next) = (vec![0.0; limit + 1], vec![0.0; limit + 1]);
    chances[0] = 1.0;
    for weight in weights {
        next.iter_mut().zip(&chances).for_each(|(next, left_out)| *next = 0.5 * left_out);
        next[weight.min(limit + 1)..].iter_mut().zip(&chances).for_each(|(next, taken)| *next += 0.5 * taken);
        std::mem::swap(&mut chances, &mut next);
    }
    chances.iter().sum()
}
