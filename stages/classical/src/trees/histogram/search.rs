//! The split of one node that most lowers the loss, to second order.

use super::groups::GroupRules;
use super::nodes::{Cut, Left};
use super::sums::{Bins, Sum};
use crate::sums::vectorised;
use crate::trees::boosting::Derivatives;

#[derive(Clone, Copy)]
pub struct Constraints {
    pub l2: f64,
    pub min_curvature: f64,
    pub min_rows: usize,
    /// Whether to count a side's rows. Otherwise its share of the curvature stands for its share of the rows.
    pub counts_rows: bool,
    pub min_gain: f64,
    pub groups: GroupRules,
}

#[derive(Clone, Copy)]
pub struct Choice<const WORDS: usize> {
    pub gain: f64,
    pub cut: Cut,
    pub left: Sum<WORDS>,
}

/// One node, with the constraints in its units.
pub struct Search<'a, const WORDS: usize> {
    pub constraints: &'a Constraints,
    pub units: Derivatives,
    pub total: Sum<WORDS>,
    rows_per_unit: f64,
    least_curvature: i32,
    least_rows: i32,
}

impl<'a, const WORDS: usize> Search<'a, WORDS> {
    pub fn new(constraints: &'a Constraints, units: Derivatives, total: Sum<WORDS>, rows: usize) -> Self {
        let rows_per_unit = rows as f64 / f64::from(total.curvature());
        let estimates = total.rows().is_none() && constraints.min_rows > 1;
        let for_rows = if estimates { (constraints.min_rows as f64 - 0.5) / rows_per_unit } else { 0.0 };
        let least_curvature = (constraints.min_curvature / units[1]).max(for_rows).max(1.0).ceil() as i32;
        let least_rows = i32::try_from(constraints.min_rows).unwrap_or(i32::MAX);
        Self { constraints, units, total, rows_per_unit, least_curvature, least_rows }
    }

    pub fn has_room_for_a_cut(&self) -> bool {
        self.total.curvature() / 2 >= self.least_curvature && self.rows(self.total) / 2.0 >= self.least_rows.into()
    }

    /// Counted or estimated.
    pub fn rows(&self, sum: Sum<WORDS>) -> f64 {
        sum.rows().map_or_else(|| (f64::from(sum.curvature()) * self.rows_per_unit).round(), f64::from)
    }

    #[inline(always)]
    pub fn allows(&self, left: Sum<WORDS>) -> bool {
        let is_enough = |side: Sum<WORDS>| {
            (side.curvature() >= self.least_curvature) & side.rows().is_none_or(|rows| rows >= self.least_rows)
        };
        is_enough(left) & is_enough(self.total.minus(left))
    }

    /// Twice the fall in the loss, with `extra_l2` on the two sides. It is 0 if it could be rounding alone.
    pub fn gain(&self, left: Sum<WORDS>, extra_l2: f64) -> f64 {
        let score = |sum: Sum<WORDS>, l2: f64| {
            (f64::from(sum.slope()) * self.units[0]).powi(2) / (f64::from(sum.curvature()) * self.units[1] + l2)
        };
        let (l2, whole) = (self.constraints.l2 + extra_l2, score(self.total, self.constraints.l2));
        let gain = score(left, l2) + score(self.total.minus(left), l2) - whole;
        if gain > whole * 1e-10 { gain } else { 0.0 }
    }

    /// The best split on one of the `chosen` inputs. `merits` is scratch space with a place for each cut.
    pub fn best(&self, bins: &Bins, sums: &[Sum<WORDS>], chosen: &[u32], merits: &mut [f32]) -> Option<Choice<WORDS>> {
        let chosen_spans = chosen.iter().map(|&input| (input as usize, bins.spans[input as usize].clone()));
        let (numeric, categorical) = (
            chosen_spans.clone().filter(|(_, span)| span.start < bins.cuts),
            chosen_spans.filter(|(_, span)| span.end > bins.cuts),
        );
        let place = vectorised(
            #[inline(always)]
            || {
                if chosen.len() == bins.inputs.len() {
                    self.rate(&sums[..bins.cuts], merits);
                } else {
                    merits.fill(0.0);
                    numeric.for_each(|(_, span)| self.rate(&sums[span.clone()], &mut merits[span]));
                }
                first_largest(merits)
            },
        );
        let of_numbers = place.and_then(|place| {
            let input = bins.spans.iter().position(|span| span.contains(&place))?;
            let cut = Cut { input, left: Left::OfCut(place - bins.spans[input].start), extra_l2: 0.0 };
            Some(Choice { gain: self.gain(sums[place], 0.0), cut, left: sums[place] })
        });
        let of_groups = categorical.filter_map(|(input, span)| self.best_groups(input, &sums[span]));
        let choices = of_numbers.into_iter().chain(of_groups).filter(|it| it.gain > self.constraints.min_gain);
        choices.reduce(|best, choice| if choice.gain > best.gain { choice } else { best })
    }

    /// Gives each cut a merit that rises with its gain, or 0 if it is not allowed.
    ///
    /// For slopes `g`, `h` and penalised curvatures `a`, `b`, the sum `g²/a + h²/b` is the same for every cut but for
    /// the term `(gb - ha)² / ab(a + b)`. That term alone needs one division, and single precision is enough for it.
    #[inline(always)]
    fn rate(&self, sums: &[Sum<WORDS>], merits: &mut [f32]) {
        let l2 = self.constraints.l2 / self.units[1];
        let scale = 1.0 / (f64::from(self.total.curvature()) + 2.0 * l2);
        let (l2, scale) = ((l2 * scale) as f32, scale as f32);
        for (merit, &left) in merits.iter_mut().zip(sums) {
            let right = self.total.minus(left);
            let (a, b) = (left.curvature() as f32 * scale + l2, right.curvature() as f32 * scale + l2);
            let contrast = left.slope() as f32 * b - right.slope() as f32 * a;
            *merit = if self.allows(left) { contrast * contrast / (a * b) } else { 0.0 };
        }
    }
}

/// The place of the first largest number, if it is positive. Positive floats order as their bits do, which vectorises.
#[inline(always)]
pub fn first_largest(numbers: &[f32]) -> Option<usize> {
    const CHUNK: usize = 64;
    let bits = |number: &f32| number.to_bits() as i32;
    let largest = numbers.iter().map(bits).fold(0, i32::max);
    let holds_it = |chunk: &[f32; CHUNK]| chunk.iter().fold(false, |found, number| found | (bits(number) == largest));
    let chunks = numbers.as_chunks().0;
    let start = CHUNK * chunks.iter().position(holds_it).unwrap_or(chunks.len());
    (largest > 0).then_some(start + numbers[start..].iter().position(|number| bits(number) == largest)?)
}
