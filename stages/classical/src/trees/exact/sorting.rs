//! Sorts a node's keys, whose upper half is a rank.

/// Up to this many keys, comparing all pairs in SIMD lanes beats any method that branches.
const FEW: usize = 64;
const MOST_DIGIT_BITS: u32 = 11;

/// Sorts by rank, keeping the order of equal ranks. `spare` is at least as long as `keys`.
#[inline(always)]
pub fn by_rank(keys: &mut [u64], spare: &mut [u64], largest_rank: u32) {
    let spare = &mut spare[..keys.len()];
    let bits = u32::BITS - largest_rank.leading_zeros();
    match keys.len() {
        _ if bits + FEW.ilog2() > u32::BITS && keys.len() <= FEW => keys.sort_by_key(|key| key >> 32),
        ..=8 => by_counting::<8>(keys, spare),
        9..=16 => by_counting::<16>(keys, spare),
        17..=32 => by_counting::<32>(keys, spare),
        33..=FEW => by_counting::<FEW>(keys, spare),
        _ => by_digits(keys, spare, bits),
    }
}

/// Each key's place is the number of keys under it.
#[inline(always)]
fn by_counting<const N: usize>(keys: &mut [u64], spare: &mut [u64]) {
    let short = |place: usize, key: u64| ((key >> 32) as u32) << FEW.ilog2() | place as u32;
    let mut shorts = [0; N];
    for (place, (own, &key)) in shorts.iter_mut().zip(&*keys).enumerate() {
        *own = short(place, key);
    }
    let mut places = [0_u32; N];
    for &other in &shorts[..keys.len()] {
        places.iter_mut().zip(&shorts).for_each(|(place, &own)| *place += u32::from(other < own));
    }
    keys.iter().zip(places).for_each(|(&key, place)| spare[place as usize] = key);
    keys.copy_from_slice(spare);
}

/// A radix sort, lowest digit first.
fn by_digits(keys: &mut [u64], spare: &mut [u64], bits: u32) {
    // A digit with many more values than there are keys would spend its time on empty buckets.
    let passes = bits.div_ceil((keys.len().ilog2() + 2).min(MOST_DIGIT_BITS)).max(1);
    let digit_bits = bits.div_ceil(passes);
    if digit_bits <= 8 {
        radix::<256>(keys, spare, passes, digit_bits);
    } else {
        radix::<{ 1 << MOST_DIGIT_BITS }>(keys, spare, passes, digit_bits);
    }
}

fn radix<const BUCKETS: usize>(keys: &mut [u64], spare: &mut [u64], passes: u32, digit_bits: u32) {
    let (mut from, mut to) = (keys, spare);
    for pass in 0..passes {
        let (shift, mask) = (32 + pass * digit_bits, ((1 << digit_bits) - 1) % BUCKETS);
        let digit = |key: u64| (key >> shift) as usize & mask;
        let mut starts = [0_u32; BUCKETS];
        from.iter().for_each(|&key| starts[digit(key)] += 1);
        let mut total = 0;
        starts[..=mask].iter_mut().for_each(|start| (*start, total) = (total, total + *start));
        for &key in &*from {
            let start = &mut starts[digit(key)];
            to[*start as usize] = key;
            *start += 1;
        }
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
}
