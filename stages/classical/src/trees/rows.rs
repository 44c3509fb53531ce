//! Lists of row numbers, which a growing tree keeps in the order of its leaves.

use foldwise_api::Random;
use rand::Rng;

/// Moves the rows that go left to the front, keeping each side's order, and counts them. `spare` is as long as `rows`.
#[inline(always)]
pub fn partition(rows: &mut [u32], spare: &mut [u32], goes_left: impl Fn(usize) -> bool) -> usize {
    let (mut left, mut right) = (0, 0);
    let spare = &mut spare[..rows.len()];
    // Writing to both sides avoids a branch that would be a coin toss.
    for place in 0..rows.len() {
        let row = rows[place];
        let is_left = usize::from(goes_left(row as usize));
        (rows[left], spare[right]) = (row, row);
        left += is_left;
        right += 1 - is_left;
    }
    rows[left..].copy_from_slice(&spare[..right]);
    left
}

/// A random number under `limit`. Its bias of `limit / 2^64` buys a draw with no branch.
#[inline(always)]
pub fn below(limit: usize, random: &mut Random) -> usize {
    ((u128::from(random.next_u64()) * limit as u128) >> 64) as usize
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
