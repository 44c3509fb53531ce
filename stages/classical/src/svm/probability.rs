//! From decision values to probabilities.

use foldwise_api::cholesky::{factorise, solve};

use crate::sums::{mean, sum_pairs};

/// A pair's probability stays this far from 0 and 1, as in LIBSVM.
const LEAST_PROBABILITY: f64 = 1e-7;

/// The log odds of a pair's second class are `slope * decision + offset`.
#[derive(Clone, Copy)]
pub struct Sigmoid {
    pub slope: f64,
    pub offset: f64,
}

impl Sigmoid {
    /// Platt's method, by Newton's (Lin, Lin and Weng, 2007). `signs` is positive for the second class.
    pub fn fit(decisions: &[f64], signs: &[f64]) -> Self {
        let seconds = signs.iter().filter(|&&sign| sign > 0.0).count() as f64;
        let firsts = signs.len() as f64 - seconds;
        // Targets short of 0 and 1 keep the slope finite when the classes are separated.
        let target = |&sign: &f64| if sign > 0.0 { 1.0 - (seconds + 2.0).recip() } else { (firsts + 2.0).recip() };
        let targets: Vec<f64> = signs.iter().map(target).collect();
        let share = mean(&targets);
        let flat = Self { slope: 0.0, offset: (share / (1.0 - share)).ln() };

        let (mut current, mut loss) = (flat, flat.loss(decisions, &targets));
        for _ in 0..100 {
            let (mut gradient, mut curvature) = ([0.0; 2], [0.0; 4]);
            for (&decision, target) in decisions.iter().zip(&targets) {
                let probability = current.exact(decision);
                let (error, spread) = (probability - target, probability * (1.0 - probability));
                gradient = [gradient[0] + error, gradient[1] + error * decision];
                curvature[0] += spread;
                curvature[2] += spread * decision;
                curvature[3] += spread * decision * decision;
            }
            let mut step = gradient;
            factorise(&mut curvature);
            solve(&curvature, &mut step);
            let promised = gradient[0] * step[0] + gradient[1] * step[1];
            if promised < 1e-10 {
                break;
            }
            let better = (0..30).map(|halvings| 0.5f64.powi(halvings)).find_map(|length| {
                let trial = Self { slope: current.slope - length * step[1], offset: current.offset - length * step[0] };
                let trial_loss = trial.loss(decisions, &targets);
                (trial_loss < loss - 1e-4 * length * promised).then_some((trial, trial_loss))
            });
            let Some(better) = better else { break };
            (current, loss) = better;
        }
        // Holding rows out of a tiny class biases their decisions. A negative slope would turn the ranking over.
        if current.slope > 0.0 { current } else { flat }
    }

    pub fn probability(self, decision: f64) -> f64 {
        self.exact(decision).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    }

    fn exact(self, decision: f64) -> f64 {
        (1.0 + (-self.slope * decision - self.offset).exp()).recip()
    }

    fn loss(self, decisions: &[f64], targets: &[f64]) -> f64 {
        sum_pairs(decisions, targets, |decision, target| {
            let logit = self.slope * decision + self.offset;
            logit.max(0.0) + (-logit.abs()).exp().ln_1p() - target * logit
        })
    }
}

/// The class probabilities that best agree with each pair's (Wu, Lin and Weng, 2004, second method).
///
/// `pairs` gives two classes and the probability of the second. `shares` is 1 for a class that is in a pair and 0
/// otherwise, and receives the result.
pub fn couple(pairs: impl Iterator<Item = (usize, usize, f64)>, shares: &mut [f64], matrix: &mut Vec<f64>) {
    let classes = shares.len();
    // The square of the shares' sum is constant. Adding it makes the system definite, and moves nothing.
    matrix.clear();
    matrix.extend(shares.iter().flat_map(|row| shares.iter().map(move |column| row * column)));
    for (first, second, probability) in pairs {
        matrix[first * classes + first] += probability.powi(2);
        matrix[second * classes + second] += (1.0 - probability).powi(2);
        matrix[second * classes + first] -= probability * (1.0 - probability);
    }
    factorise(matrix);
    solve(matrix, shares);
    shares.iter_mut().for_each(|share| *share = share.max(0.0));
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
}

#[cfg(test)]
mod tests {
    #[test]
    fn pairs_that_agree_give_back_their_probabilities() {
        let truth = [0.5, 0.0, 0.3, 0.15, 0.05];
        let pairs = [(0, 2), (0, 3), (0, 4), (2, 3), (2, 4), (3, 4)];
        let mut shares = [1.0, 0.0, 1.0, 1.0, 1.0];
        let pair = |(first, second): (usize, usize)| (first, second, truth[second] / (truth[first] + truth[second]));
        super::couple(pairs.into_iter().map(pair), &mut shares, &mut Vec::new());
        assert!(shares.iter().zip(truth).all(|(share, truth)| (share - truth).abs() < 1e-12), "{shares:?}");
    }
}
