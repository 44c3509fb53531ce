//! Helps for loops that are to run in SIMD registers.

/// Adding this rounds a number to an integer, and leaves that integer in the low bits.
pub const ROUNDER: f64 = (3_u64 << 51) as f64;

/// `std::array::from_fn`, but always inlined. A call that is left out of line is compiled without the wide registers.
#[inline(always)]
pub fn lanes<T: Copy + Default, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    let mut lanes = [T::default(); N];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}
