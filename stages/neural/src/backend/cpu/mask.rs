//! Dropout inside a kernel.

use pulp::{Simd, bytemuck};

use super::lanes::{Lanes, splat};
use crate::backend::Dropout;

/// One operation's dropout for the rows in hand.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    /// None when nothing is dropped.
    pub dropout: Option<Dropout>,
    pub row_keys: &'a [u32],
    pub place_keys: &'a [u32],
}

/// The mask of one token of one group of rows.
#[derive(Clone, Copy)]
pub struct TokenMask<'a, S: Simd> {
    keys: Option<S::u32s>,
    place_keys: &'a [u32],
    threshold: S::i32s,
    scale: Lanes<S>,
}

impl<'a> Mask<'a> {
    pub fn scale(&self) -> f32 {
        self.dropout.map_or(1.0, Dropout::scale)
    }

    #[inline(always)]
    pub fn token<S: Simd>(&self, simd: S, group: usize, head: usize, token: usize) -> TokenMask<'a, S> {
        let (mut keys, mut threshold) = (None, 0);
        if let Some(dropout) = self.dropout {
            let rows = &self.row_keys[group * S::F32_LANES..][..S::F32_LANES];
            let rows = bytemuck::pod_read_unaligned(bytemuck::cast_slice(rows));
            keys = Some(simd.mul_u32s(rows, simd.splat_u32s(dropout.token_key(head, token))));
            threshold = dropout.threshold();
        }
        let (threshold, scale) = (simd.splat_i32s(threshold), splat(simd, self.scale()));
        TokenMask { keys, place_keys: self.place_keys, threshold, scale }
    }
}

impl<S: Simd> TokenMask<'_, S> {
    #[inline(always)]
    pub fn apply(&self, place: usize, value: Lanes<S>) -> Lanes<S> {
        let Some(keys) = self.keys else { return value };
        let simd = value.1;
        let draw = simd.transmute_i32s_u32s(simd.mul_u32s(keys, simd.splat_u32s(self.place_keys[place])));
        (value * self.scale).only_where(simd.greater_than_or_equal_i32s(draw, self.threshold))
    }
}
