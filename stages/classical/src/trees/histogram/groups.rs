//! Splits of a categorical input: its groups are ordered by the step that each would take alone, and cut in two.

use super::nodes::{Cut, Left};
use super::search::{Choice, Search};
use super::sums::Sum;

/// Guards against overfitting, which is easy with so many ways to divide the groups.
#[derive(Clone, Copy)]
pub struct GroupRules {
    /// With this many levels or fewer, a split takes one level from the rest, and the other rules do not apply.
    pub single_up_to: usize,
    /// Added to a group's curvature for the ordering.
    pub smoothing: f64,
    /// A group with fewer rows in the node is never listed.
    pub min_rows: f64,
    /// The most groups that go left.
    pub most_listed: usize,
    /// The fewest rows between one cut that is tried and the next, or either end.
    pub rows_between_cuts: f64,
    pub extra_l2: f64,
}

impl<const WORDS: usize> Search<'_, WORDS> {
    pub fn best_groups(&self, input: usize, sums: &[Sum<WORDS>]) -> Option<Choice<WORDS>> {
        let rules = self.constraints.groups;
        let mut best: Option<Choice<WORDS>> = None;
        let mut consider = |listed: &[(f64, usize)], left: Sum<WORDS>, extra_l2: f64| {
            let gain = if self.allows(left) { self.gain(left, extra_l2) } else { 0.0 };
            if gain > best.map_or(0.0, |best| best.gain) {
                let groups = listed.iter().map(|&(_, group)| group).collect();
                best = Some(Choice { gain, cut: Cut { input, left: Left::Groups(groups), extra_l2 }, left });
            }
        };
        // The last group is for rare and unseen levels.
        if sums.len() <= rules.single_up_to + 1 {
            sums.iter().enumerate().for_each(|(group, &sum)| consider(&[(0.0, group)], sum, 0.0));
            return best;
        }
        let step =
            |sum: Sum<WORDS>| f64::from(sum.slope()) / (f64::from(sum.curvature()) * self.units[1] + rules.smoothing);
        let eligible =
            sums.iter().enumerate().filter(|&(_, &sum)| sum.curvature() > 0 && self.rows(sum) >= rules.min_rows);
        let mut ordered: Vec<(f64, usize)> = eligible.map(|(group, &sum)| (step(sum), group)).collect();
        ordered.sort_by(|one, other| one.0.total_cmp(&other.0));
        for _ in ["from the lowest", "from the highest"] {
            let (mut left, mut tried) = (Sum::ZERO, Sum::ZERO);
            for count in 1..=ordered.len().div_ceil(2).min(rules.most_listed) {
                left = left.plus(sums[ordered[count - 1].1]);
                let spacing = self.rows(left.minus(tried)).min(self.rows(self.total.minus(left)));
                if spacing >= rules.rows_between_cuts {
                    tried = left;
                    consider(&ordered[..count], left, rules.extra_l2);
                }
            }
            ordered.reverse();
        }
        best
    }
}
