//! Vectors that hold one value of several rows, and the way from a plain function to this processor's instructions.
//!
//! Everything that a kernel calls with a vector must be inlined into it, since only the kernel is compiled with the
//! processor's features. So kernels use no closures.

use std::ops::{Add, AddAssign, Deref, DerefMut, Div, Mul, Sub};

use pulp::Simd;
use pulp::bytemuck::{self, Pod, Zeroable};

/// The most lanes that any processor has.
pub const MAX_LANES: usize = 16;

/// Defines a function that takes a `pulp::Arch` in place of `simd`, and runs its body compiled for that processor.
macro_rules! kernel {
    ($(#[$meta:meta])* $visibility:vis fn $name:ident<$S:ident>($simd:ident $(, $argument:ident: $type:ty)* $(,)?)
     $(-> $output:ty)? $body:block) => {
        $(#[$meta])*
        $visibility fn $name(arch: pulp::Arch $(, $argument: $type)*) $(-> $output)? {
            struct Call<T>(T);
            impl pulp::WithSimd for Call<($($type,)*)> {
                type Output = kernel!(@output $($output)?);
                #[inline(always)]
                fn with_simd<$S: pulp::Simd>(self, simd: $S) -> Self::Output {
                    // As arguments, slices are known not to overlap.
                    #[inline(always)]
                    fn body<$S: pulp::Simd>($simd: $S $(, $argument: $type)*) $(-> $output)? $body
                    let ($($argument,)*) = self.0;
                    body(simd $(, $argument)*)
                }
            }
            arch.dispatch(Call(($($argument,)*)))
        }
    };
    (@output) => { () };
    (@output $output:ty) => { $output };
}
pub(super) use kernel;

kernel! {
    pub fn lane_count<S>(_simd) -> usize {
        S::F32_LANES
    }
}

kernel! {
    pub fn add_into<S>(_simd, sums: &mut [f32], values: &[f32]) {
        for (sum, value) in sums.iter_mut().zip(values) {
            *sum += value;
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned([f32; MAX_LANES]);

// SAFETY: it is floats alone, and as large as its alignment, so it has no padding.
unsafe impl Zeroable for Aligned {}
unsafe impl Pod for Aligned {}

/// Floats that are aligned for any vector, in a multiple of [`MAX_LANES`].
#[derive(Default)]
pub struct Buffer(Vec<Aligned>);

impl Buffer {
    pub fn zeros(floats: usize) -> Self {
        Self(vec![Aligned::zeroed(); floats.div_ceil(MAX_LANES)])
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// A vector with arithmetic operators. `S` has no size: it is the proof that the processor has the instructions.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Lanes<S: Simd>(pub S::f32s, pub S);

#[inline(always)]
pub fn vectors<S: Simd>(_: S, floats: &[f32]) -> &[Lanes<S>] {
    const { assert!(size_of::<S>() == 0 && align_of::<S>() == 1) };
    let raw: &[S::f32s] = bytemuck::cast_slice(floats);
    // SAFETY: `Lanes<S>` is laid out as `S::f32s`, and the caller holds an `S`.
    unsafe { std::slice::from_raw_parts(raw.as_ptr().cast(), raw.len()) }
}

#[inline(always)]
pub fn vectors_mut<S: Simd>(_: S, floats: &mut [f32]) -> &mut [Lanes<S>] {
    const { assert!(size_of::<S>() == 0 && align_of::<S>() == 1) };
    let raw: &mut [S::f32s] = bytemuck::cast_slice_mut(floats);
    // SAFETY: as in `vectors`.
    unsafe { std::slice::from_raw_parts_mut(raw.as_mut_ptr().cast(), raw.len()) }
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Lanes<S> {
    Lanes(simd.splat_f32s(value), simd)
}

macro_rules! operator {
    ($($trait:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $trait for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.1.$instruction(self.0, other.0), self.1)
            }
        }
    )*};
}
operator!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> AddAssign for Lanes<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Lanes<S> {
    /// `self * factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.1.mul_add_e_f32s(self.0, factor.0, addend.0), self.1)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.1.max_f32s(self.0, other.0), self.1)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.1.sqrt_f32s(self.0), self.1)
    }

    /// Zero in the lanes where `mask` is false.
    #[inline(always)]
    pub fn only_where(self, mask: S::m32s) -> Self {
        Self(self.1.select_f32s(mask, self.0, self.1.splat_f32s(0.0)), self.1)
    }

    /// `other` in the lanes where `mask` is false.
    #[inline(always)]
    pub fn where_else(self, mask: S::m32s, other: Self) -> Self {
        Self(self.1.select_f32s(mask, self.0, other.0), self.1)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.1.abs_f32s(self.0), self.1)
    }

    #[inline(always)]
    pub fn is_positive(self) -> S::m32s {
        self.1.greater_than_f32s(self.0, self.1.splat_f32s(0.0))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.1.reduce_sum_f32s(self.0)
    }

    /// Adds the lanes to the first floats of `sums`, as far as it goes.
    #[inline(always)]
    pub fn add_to(self, sums: &mut [f32]) {
        let simd = self.1;
        match sums.get_mut(..S::F32_LANES) {
            Some(sums) => {
                let sum = simd.add_f32s(bytemuck::pod_read_unaligned(bytemuck::cast_slice(sums)), self.0);
                sums.copy_from_slice(bytemuck::cast_slice(std::slice::from_ref(&sum)));
            }
            None => simd.partial_store_f32s(sums, simd.add_f32s(simd.partial_load_f32s(sums), self.0)),
        }
    }

    /// Two to the power of a value that is at most about 0, to 3e-7. It stops at 2⁻⁴⁰, which keeps products of it
    /// clear of subnormal numbers: some processors take a hundred times longer over those.
    #[inline(always)]
    pub fn exp2(self) -> Self {
        // Adding this leaves the nearest integer in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        const SERIES: [f32; 5] = [9.675_541e-3, 5.550_713_3e-2, 0.240_221_2, 0.693_146_94, 1.000_000_1];
        let simd = self.1;
        let power = splat(simd, -40.0).max(self);
        let rounded = power + splat(simd, ROUNDER);
        let fraction = power - (rounded - splat(simd, ROUNDER));
        let mut result = splat(simd, 1.327_647_2e-3);
        for coefficient in SERIES {
            result = result.mul_add(fraction, splat(simd, coefficient));
        }
        let exponent = simd.add_u32s(simd.transmute_u32s_f32s(rounded.0), simd.splat_u32s(127));
        result * Self(simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(exponent, simd.splat_u32s(23))), simd)
    }
}

/// Transposes the square that the first `S::F32_LANES` vectors make, and gives it with the sum of its new vectors.
#[inline(always)]
pub fn transpose_square<S: Simd>(vectors: &mut [Lanes<S>]) -> (&[Lanes<S>], Lanes<S>) {
    /// Swaps the off-diagonal quarters of every square whose side is twice `RUN`.
    #[inline(always)]
    fn swap_quarters<S: Simd, const RUN: usize>(square: &mut [Lanes<S>]) {
        const LANES: [u32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let simd = square[0].1;
        let lanes = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&LANES[..S::F32_LANES]));
        let left = simd.equal_u32s(simd.and_u32s(lanes, simd.splat_u32s(RUN as u32)), simd.splat_u32s(0));
        for pair in 0..if RUN < S::F32_LANES { S::F32_LANES / 2 } else { 0 } {
            let upper = pair / RUN * 2 * RUN + pair % RUN;
            let (a, b) = (square[upper].0, square[upper + RUN].0);
            square[upper].0 = simd.select_f32s(left, a, simd.rotate_right_f32s(b, RUN));
            square[upper + RUN].0 = simd.select_f32s(left, simd.rotate_left_f32s(a, RUN), b);
        }
    }
    let square = &mut vectors[..S::F32_LANES];
    match S::F32_LANES {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: eight lanes mean AVX2 and are laid out as `__m256`, and the square has eight vectors.
        8 => unsafe { transpose_eight(&mut *square.as_mut_ptr().cast()) },
        _ => {
            swap_quarters::<S, 8>(square);
            swap_quarters::<S, 4>(square);
            swap_quarters::<S, 2>(square);
            swap_quarters::<S, 1>(square);
        }
    }
    let mut sum = square[0];
    for &row in &square[1..] {
        sum += row;
    }
    (square, sum)
}

/// With AVX2, `pulp` rotates bytes, which takes ten instructions.
///
/// # Safety
/// The processor has AVX.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn transpose_eight(rows: &mut [std::arch::x86_64::__m256; 8]) {
    use std::arch::x86_64::{_mm256_permute2f128_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps};
    let mut square = *rows;
    // SAFETY: the caller's promise.
    unsafe {
        for row in 0..4 {
            square[row] = _mm256_permute2f128_ps::<0x20>(rows[row], rows[row + 4]);
            square[row + 4] = _mm256_permute2f128_ps::<0x31>(rows[row], rows[row + 4]);
        }
        // Interleaving twice transposes each square of four.
        for four in square.as_chunks_mut::<4>().0 {
            for _ in 0..2 {
                let [a, b, c, d] = *four;
                *four = [
                    _mm256_unpacklo_ps(a, c),
                    _mm256_unpackhi_ps(a, c),
                    _mm256_unpacklo_ps(b, d),
                    _mm256_unpackhi_ps(b, d),
                ];
            }
        }
    }
    *rows = square;
}
