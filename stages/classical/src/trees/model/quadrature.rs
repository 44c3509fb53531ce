//! Gauss-Legendre quadrature on the unit interval.

use std::f64::consts::PI;

#[derive(Clone, Copy)]
pub struct Point {
    /// Strictly between 0 and 1.
    pub at: f64,
    pub weight: f64,
}

/// The rule with `count` points, which integrates a polynomial of degree up to `2 * count - 1` exactly.
pub fn points(count: usize) -> Vec<Point> {
    // Newton's method doubles the correct digits at each step, from a start that has about two.
    const STEPS: usize = 6;
    let point = |place: usize| {
        let mut root = (PI * (place as f64 + 0.75) / (count as f64 + 0.5)).cos();
        for _ in 0..STEPS {
            let (value, slope) = legendre(count, root);
            root -= value / slope;
        }
        Point { at: (1.0 - root) / 2.0, weight: 1.0 / ((1.0 - root * root) * legendre(count, root).1.powi(2)) }
    };
    (0..count).map(point).collect()
}

/// The Legendre polynomial of a degree from 1 up, and its derivative.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (1.0, x);
    for n in (2..=degree).map(|n| n as f64) {
        (lower, value) = (value, ((2.0 * n - 1.0) * x * value - (n - 1.0) * lower) / n);
    }
    (value, degree as f64 * (x * value - lower) / (x * x - 1.0))
}
