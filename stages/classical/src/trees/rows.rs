//! Lists of row numbers, which a growing tree keeps in the order of its leaves.

use foldwise_api::Random;
use rand::Rng;

/// Moves the rows that go left to the front, keeping each side's order, and counts them. `spare` is as long as `rows`.
#[inline(always)]
pub fn partition(rows: &mut [u32], spare: &mut [u32], goes_left: impl Fn(usize) -> bool) -> usize {
    partition_by_place(rows, spare, |_, row| goes_left(row))
}

/// A [`partition`] whose `goes_left` is given a row's place in `rows`, and the row.
#[inline(always)]
pub fn partition_by_place(rows: &mut [u32], spare: &mut [u32], goes_left: impl Fn(usize, usize) -> bool) -> usize {
    let spare = &mut spare[..rows.len()];
    let (mut left, mut right) = partition_sixteens(rows, spare, &goes_left);
    // Writing to both sides avoids a branch that would be a coin toss.
    for place in left + right..rows.len() {
        let row = rows[place];
        let is_left = usize::from(goes_left(place, row as usize));
        (rows[left], spare[right]) = (row, row);
        left += is_left;
        right += 1 - is_left;
    }
    rows[left..].copy_from_slice(&spare[..right]);
    left
}

/// Starts a [`partition`] with AVX-512's compress instruction, if the CPU has it. Counts the rows put on each side.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn partition_sixteens(
    rows: &mut [u32],
    spare: &mut [u32],
    goes_left: &impl Fn(usize, usize) -> bool,
) -> (usize, usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V4::try_new().filter(|_| rows.len() >= 32) {
        const BLOCK: usize = 512;
        let (mut left, mut right, mut are_left) = (0, 0, [0_u8; BLOCK]);
        for start in (0..rows.len()).step_by(BLOCK) {
            let length = (rows.len() - start).min(BLOCK) / 16 * 16;
            for (place, (is_left, &row)) in are_left.iter_mut().zip(&rows[start..][..length]).enumerate() {
                *is_left = u8::from(goes_left(start + place, row as usize));
            }
            simd.vectorize(
                #[inline(always)]
                || {
                    for (&are_left, first) in are_left[..length].as_chunks::<16>().0.iter().zip((start..).step_by(16)) {
                        let own: [u32; 16] = rows[first..][..16].as_chunks().0[0];
                        let mask = simd.avx512bw._mm_test_epi8_mask(pulp::cast(are_left), pulp::cast(are_left));
                        let side = |mask| pulp::cast(simd.avx512f._mm512_maskz_compress_epi32(mask, pulp::cast(own)));
                        let sides: [[u32; 16]; 2] = [side(mask), side(!mask)];
                        rows[left..][..16].copy_from_slice(&sides[0]);
                        spare[right..][..16].copy_from_slice(&sides[1]);
                        left += mask.count_ones() as usize;
                        right += mask.count_zeros() as usize;
                    }
                },
            );
        }
        return (left, right);
    }
    (0, 0)
}

/// Starts to load an item that a loop will soon need, on a CPU whose reordering does not look far enough ahead.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(items: &[T], place: usize) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch is a hint, which is harmless at any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
            items.as_ptr().wrapping_add(place).cast(),
        );
    }
}

/// A random number under `limit`. Its bias of `limit / 2^64` buys a draw with no branch.
#[inline(always)]
pub fn below(limit: usize, random: &mut Random) -> usize {
    ((u128::from(random.next_u64()) * limit as u128) >> 64) as usize
}

/// A number in (0, 1) from a hash of `place`, which unlike a generator's stream is vectorised.
#[inline(always)]
pub fn uniform(seed: u32, place: u32) -> f32 {
    let mixed = place.wrapping_mul(0x9e37_79b9).wrapping_add(seed);
    let mixed = (mixed ^ mixed >> 16).wrapping_mul(0x85eb_ca6b);
    let mixed = (mixed ^ mixed >> 13).wrapping_mul(0xc2b2_ae35);
    ((mixed >> 9) as i32 as f32 + 0.5) / (1 << 23) as f32
}

/// Fills `chosen` with `count` random numbers under `limit`, in ascending order.
pub fn choose(count: usize, limit: usize, random: &mut Random, chosen: &mut Vec<u32>) {
    chosen.clear();
    if count >= limit {
        return chosen.extend(0..limit as u32);
    }
    chosen.resize(count + 1, 0);
    let mut found = 0;
    for candidate in 0..limit {
        chosen[found] = candidate as u32;
        found += usize::from(below(limit - candidate, random) < count - found);
    }
    chosen.truncate(count);
}
