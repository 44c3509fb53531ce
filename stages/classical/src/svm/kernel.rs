//! Kernels between many points and a few, which is where nearly all of an SVM's time goes.
//!
//! Values are single precision, as in LIBSVM, and sums are double. A value depends only on its two points.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sums::vectorised;

/// Points that are compared with another point at once.
pub const LANES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// `exp(-gamma |x - y|^2)`
    Rbf,
    /// `x . y`
    Linear,
    /// `(gamma x . y + offset)^degree`
    Polynomial,
}

/// A kernel on points that have been multiplied by the root of gamma.
#[derive(Clone, Copy)]
pub enum Kernel {
    Radial,
    Power { offset: f32, degree: u32 },
}

/// Points in panels of [`LANES`], each stored input by input. The last panel is padded with zeros.
pub struct Points {
    width: usize,
    values: Vec<Lanes>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes([f32; LANES]);

impl Points {
    pub fn new(count: usize, width: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let mut values = vec![Lanes([0.0; LANES]); count.div_ceil(LANES) * width];
        for (first, panel) in (0..).step_by(LANES).zip(values.chunks_exact_mut(width)) {
            for (input, lanes) in panel.iter_mut().enumerate() {
                lanes.0.iter_mut().zip(first..count).for_each(|(lane, point)| *lane = value(point, input));
            }
        }
        Self { width, values }
    }

    pub fn take(&self, points: &[usize]) -> Self {
        Self::new(points.len(), self.width, |place, input| self.value(points[place], input))
    }

    /// The given points, one after another.
    pub fn listed(&self, points: impl IntoIterator<Item = usize>) -> Vec<f32> {
        points.into_iter().flat_map(|point| (0..self.width).map(move |input| self.value(point, input))).collect()
    }

    fn value(&self, point: usize, input: usize) -> f32 {
        self.values[point / LANES * self.width + input].0[point % LANES]
    }
}

impl Kernel {
    /// Adds to each point's sum its kernel with each of the `listed` points, times that one's coefficient.
    pub fn add_sums(self, points: &Points, listed: &[f32], coefficients: &[f64], sums: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || {
                for (panel, sums) in points.values.chunks_exact(points.width).zip(sums.chunks_mut(LANES)) {
                    let mut totals = [0.0; LANES];
                    for (other, &coefficient) in listed.chunks_exact(points.width).zip(coefficients) {
                        let values = self.of_panel(panel, other);
                        for lane in 0..LANES {
                            totals[lane] = coefficient.mul_add(values[lane].into(), totals[lane]);
                        }
                    }
                    sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
                }
            },
        );
    }

    /// Writes each point's kernel with `other`. `values` has room for whole panels.
    pub fn write_row(self, points: &Points, other: &[f32], values: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for (panel, values) in points.values.chunks_exact(points.width).zip(values.as_chunks_mut().0) {
                    *values = self.of_panel(panel, other);
                }
            },
        );
    }

    /// A point's kernel with itself, rounded as in a panel.
    pub fn of_itself(self, points: &Points, point: usize) -> f32 {
        let Self::Power { offset, degree } = self else { return 1.0 };
        let values = (0..points.width).map(|input| points.value(point, input));
        power([values.fold(offset, |sum, value| value.mul_add(value, sum))], degree)[0]
    }

    #[inline(always)]
    fn of_panel(self, panel: &[Lanes], other: &[f32]) -> [f32; LANES] {
        if let Self::Power { offset, degree } = self {
            let mut sums = [offset; LANES];
            for (Lanes(values), &other) in panel.iter().zip(other) {
                for lane in 0..LANES {
                    sums[lane] = values[lane].mul_add(other, sums[lane]);
                }
            }
            return power(sums, degree);
        }
        // Differences cost one more operation than products, but do not cancel.
        let mut sums = [0.0; LANES];
        for (Lanes(values), &other) in panel.iter().zip(other) {
            for lane in 0..LANES {
                let difference = values[lane] - other;
                sums[lane] = difference.mul_add(difference, sums[lane]);
            }
        }
        for sum in &mut sums {
            *sum = decay(*sum);
        }
        sums
    }
}

#[inline(always)]
fn power<const N: usize>(bases: [f32; N], degree: u32) -> [f32; N] {
    let mut powers = bases;
    for _ in 1..degree {
        for lane in 0..N {
            powers[lane] *= bases[lane];
        }
    }
    powers
}

/// `exp(-x)` for `x >= 0`, within 2e-7. Unlike the standard library's, it is vectorised.
#[inline(always)]
fn decay(x: f32) -> f32 {
    /// Adding this rounds to a whole number, which is left in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// Taylor's series of the exponential, highest power first.
    const SERIES: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // Beyond this the result would not be a normal number.
    let x = if x < 80.0 { x } else { 80.0 };
    let halvings = x.mul_add(-std::f32::consts::LOG2_E, ROUNDER);
    let rest = (ROUNDER - halvings).mul_add(std::f32::consts::LN_2, -x);
    let series = SERIES[1..].iter().fold(SERIES[0], |sum, &coefficient| sum.mul_add(rest, coefficient));
    f32::from_bits(series.to_bits().wrapping_add(halvings.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    #[test]
    fn decay_follows_the_exponential() {
        assert_eq!(super::decay(0.0), 1.0);
        for x in (0..100_000).map(|step| step as f32 / 997.0).chain([f32::INFINITY]) {
            assert!((f64::from(super::decay(x)) - f64::from(-x).exp()).abs() < 2e-7, "{x}");
        }
    }
}
