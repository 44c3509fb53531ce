//! The one register-blocked product, behind linear layers, attention and all their gradients.
//!
//! `gemm` cannot do this job: in attention each lane has matrices of its own. And since every lane adds its terms in
//! the same order, a row's result is the same to the last bit whichever rows are beside it.

use pulp::Simd;

use super::lanes::{Lanes, kernel, splat};

const TERMS_AT_ONCE: usize = 256;

/// Where the entries of a factor are, counted in entries. The sum runs over the steps of each leap.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub values: &'a [f32],
    /// From one row of the product to the next for the left factor, and from one column to the next for the right.
    pub line: usize,
    pub step: usize,
    pub leap: usize,
}

impl<'a> Factor<'a> {
    pub fn new(values: &'a [f32], line: usize, step: usize) -> Self {
        Self { values, line, step, leap: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub rows: usize,
    pub columns: usize,
    pub steps: usize,
    pub leaps: usize,
    /// Its entries are vectors.
    pub left: Factor<'a>,
    pub right: Factor<'a>,
    /// Whether the right factor's entries are floats that all lanes share, rather than vectors.
    pub shared: bool,
    /// What each column's sums start from.
    pub bias: Option<&'a [f32]>,
}

impl<'a> Product<'a> {
    /// The product of two matrices of vectors.
    pub fn new([rows, columns, steps]: [usize; 3], left: Factor<'a>, right: Factor<'a>) -> Self {
        Self { rows, columns, steps, leaps: 1, left, right, shared: false, bias: None }
    }
}

kernel! {
    /// Writes the product over `out`, whose vectors are `strides` apart by row and by column.
    pub fn multiply<S>(simd, product: &Product<'_>, out: &mut [f32], strides: [usize; 2]) {
        let Product { rows, columns, steps, leaps, left, right, shared, .. } = *product;
        assert!(rows > 0 && columns > 0 && steps > 0 && leaps > 0);
        let right_size = if shared { 1 } else { S::F32_LANES };
        for (factor, lines, size) in [(left, rows, S::F32_LANES), (right, columns, right_size)] {
            let last = (lines - 1) * factor.line + (steps - 1) * factor.step + (leaps - 1) * factor.leap;
            assert!((last + 1) * size <= factor.values.len());
        }
        assert!(((rows - 1) * strides[0] + (columns - 1) * strides[1] + 1) * S::F32_LANES <= out.len());

        // A long sum is taken in pieces, whose factors stay in the cache while every tile reads them.
        let (by_leaps, length) = (leaps > 1, if leaps > 1 { leaps } else { steps });
        let piece = if by_leaps { (TERMS_AT_ONCE / steps).max(1) } else { TERMS_AT_ONCE };
        for first in (0..length).step_by(piece) {
            let mut part = *product;
            *if by_leaps { &mut part.leaps } else { &mut part.steps } = piece.min(length - first);
            for (factor, size) in [(&mut part.left, S::F32_LANES), (&mut part.right, right_size)] {
                factor.values = &factor.values[first * if by_leaps { factor.leap } else { factor.step } * size..];
            }
            let out = Out { start: out.as_mut_ptr().cast(), strides, has_sums: first > 0 };
            // SAFETY: the farthest entry of each factor and of `out` was checked above.
            unsafe {
                if shared { all_rows::<S, true>(simd, &part, out) } else { all_rows::<S, false>(simd, &part, out) }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Out<S: Simd> {
    start: *mut S::f32s,
    strides: [usize; 2],
    /// Those of the earlier pieces, which this one goes on from.
    has_sums: bool,
}

impl<S: Simd> Out<S> {
    #[inline(always)]
    fn at(self, row: usize, column: usize) -> *mut S::f32s {
        self.start.wrapping_add(row * self.strides[0] + column * self.strides[1])
    }
}

#[inline(always)]
unsafe fn all_rows<S: Simd, const SHARED: bool>(simd: S, product: &Product, out: Out<S>) {
    let mut row = 0;
    while row < product.rows {
        // SAFETY: no band is higher than the rows that are left.
        row += unsafe {
            match product.rows - row {
                1 => band::<S, SHARED, 1>(simd, product, out, row),
                // A band of one row loads more than it multiplies, so four rows are two and two.
                2 | 4 => band::<S, SHARED, 2>(simd, product, out, row),
                // Three rows by four columns need all of 16 registers, and the compiler then keeps a sum in memory.
                _ if const { S::REGISTER_COUNT < 32 } => band::<S, SHARED, 2>(simd, product, out, row),
                _ => band::<S, SHARED, 3>(simd, product, out, row),
            }
        };
    }
}

#[inline(always)]
unsafe fn band<S: Simd, const SHARED: bool, const ROWS: usize>(
    simd: S,
    product: &Product,
    out: Out<S>,
    row: usize,
) -> usize {
    let mut column = 0;
    while column < product.columns {
        // SAFETY: no tile is wider than the columns that are left.
        column += unsafe {
            match product.columns - column {
                8.. if const { S::REGISTER_COUNT >= 32 } => tile::<S, SHARED, ROWS, 8>(simd, product, out, row, column),
                // Eight columns are four and four.
                6 | 7 | 9.. if const { S::REGISTER_COUNT < 32 } => {
                    tile::<S, SHARED, ROWS, 6>(simd, product, out, row, column)
                }
                5 if const { S::REGISTER_COUNT < 32 } => tile::<S, SHARED, ROWS, 5>(simd, product, out, row, column),
                4.. => tile::<S, SHARED, ROWS, 4>(simd, product, out, row, column),
                _ => tile::<S, SHARED, ROWS, 1>(simd, product, out, row, column),
            }
        };
    }
    ROWS
}

/// # Safety
/// The tile lies within a product whose bounds have been checked.
#[inline(always)]
unsafe fn tile<S: Simd, const SHARED: bool, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    product: &Product,
    out: Out<S>,
    row: usize,
    column: usize,
) -> usize {
    let Product { left, right, .. } = *product;
    let right_size = if SHARED { 1 } else { S::F32_LANES };
    let mut sums = [[splat(simd, 0.0); ROWS]; COLUMNS];
    if out.has_sums {
        for (across, sums) in sums.iter_mut().enumerate() {
            for (down, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                sum.0 = unsafe { out.at(row + down, column + across).read_unaligned() };
            }
        }
    } else if let (true, Some(bias)) = (SHARED, product.bias) {
        for (sums, &bias) in sums.iter_mut().zip(&bias[column..][..COLUMNS]) {
            *sums = [splat(simd, bias); ROWS];
        }
    }
    for leap in 0..product.leaps {
        let mut left_at = left.values.as_ptr().cast::<S::f32s>().wrapping_add(row * left.line + leap * left.leap);
        let mut right_at = right.values.as_ptr().wrapping_add((column * right.line + leap * right.leap) * right_size);
        for _ in 0..product.steps {
            let mut lefts = [splat(simd, 0.0); ROWS];
            for (line, value) in lefts.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                value.0 = unsafe { left_at.add(line * left.line).read_unaligned() };
            }
            for (line, sums) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let right = unsafe {
                    let at = right_at.add(line * right.line * right_size);
                    if SHARED { splat(simd, *at) } else { Lanes(at.cast::<S::f32s>().read_unaligned(), simd) }
                };
                for (sum, left) in sums.iter_mut().zip(&lefts) {
                    *sum = left.mul_add(right, *sum);
                }
            }
            left_at = left_at.wrapping_add(left.step);
            right_at = right_at.wrapping_add(right.step * right_size);
        }
    }
    for (across, sums) in sums.iter().enumerate() {
        for (down, sum) in sums.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { out.at(row + down, column + across).write_unaligned(sum.0) };
        }
    }
    COLUMNS
}
