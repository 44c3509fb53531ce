//! Sums over long slices, in a fixed order that the compiler can vectorise.
//!
//! Call these inside [`vectorised`].

/// Runs `work` compiled for the widest registers that the CPU has. Mark it, and what it calls, `#[inline(always)]`.
///
/// The bound matters: `pulp` would call a closure that can run twice through a shim, which is not always inlined.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Enough independent partial sums to hide the latency of an addition.
const LANES: usize = 32;

/// The sum of `term` over pairs from two slices of one length.
#[inline(always)]
pub fn sum_pairs<A: Copy, B: Copy>(left: &[A], right: &[B], term: impl Fn(A, B) -> f64) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            sums[lane] += term(left[lane], right[lane]);
        }
    }
    for ((sum, &left), &right) in sums.iter_mut().zip(left_rest).zip(right_rest) {
        *sum += term(left, right);
    }
    sums.iter().sum()
}

#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_pairs(left, right, |left, right| left * right)
}

/// Exact for a constant column, which therefore centres to zeros.
#[inline(always)]
pub fn mean(values: &[f64]) -> f64 {
    let first = values.first().copied().unwrap_or_default();
    first + sum_pairs(values, values, |value, _| value - first) / values.len().max(1) as f64
}

/// `target += factor * values`
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, values: &[f64]) {
    target.iter_mut().zip(values).for_each(|(target, value)| *target += factor * value);
}
