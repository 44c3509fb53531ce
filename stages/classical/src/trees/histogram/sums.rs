//! Histograms: for one node, the sums to the left of every cut of every input, in one flat list.

use std::ops::Range;

use foldwise_api::Matrix;

use super::bins::Binned;
use super::bundles;
use crate::sums::vectorised;
use crate::trees::boosting::Derivatives;
use crate::trees::lanes::{ROUNDER, lanes};
use crate::trees::rows::prefetch;

/// A slope in the upper half of the first word and a curvature in the lower. A second word counts rows.
#[derive(Clone, Copy)]
pub struct Sum<const WORDS: usize>([i64; WORDS]);

impl<const WORDS: usize> Sum<WORDS> {
    pub const ZERO: Self = Self([0; WORDS]);

    #[inline(always)]
    fn of_row(packed: i64) -> Self {
        Self(lanes(|word| if word == 0 { packed } else { 1 }))
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self(lanes(|word| self.0[word].wrapping_add(other.0[word])))
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self(lanes(|word| self.0[word].wrapping_sub(other.0[word])))
    }

    #[inline(always)]
    pub fn slope(self) -> i32 {
        (self.0[0] >> 32) as i32
    }

    /// At least 1 for each row.
    #[inline(always)]
    pub fn curvature(self) -> i32 {
        self.0[0] as i32
    }

    #[inline(always)]
    pub fn rows(self) -> Option<i32> {
        self.0.get(1).map(|&rows| rows as i32)
    }
}

/// Every row's derivatives as integers.
#[derive(Default)]
pub struct Packed {
    words: Vec<i64>,
    /// What 1 stands for in a slope, and in a curvature.
    pub units: Derivatives,
}

impl Packed {
    /// Picks the smallest units with which no sum of rows can overflow.
    pub fn set(&mut self, derivatives: &[Derivatives]) {
        const BUDGET: f64 = (1 << 30) as f64;
        self.words.resize(derivatives.len(), 0);
        vectorised(
            #[inline(always)]
            || {
                let mut sizes = [0.0; 32];
                for numbers in derivatives.as_flattened().chunks(sizes.len()) {
                    sizes.iter_mut().zip(numbers).for_each(|(size, number)| *size += number.abs());
                }
                self.units = [0, 1].map(|first| sizes[first..].iter().step_by(2).sum::<f64>().max(1e-100) / BUDGET);
                let scales = self.units.map(f64::recip);
                for (word, pair) in self.words.iter_mut().zip(derivatives) {
                    let rounded = |half: usize| (pair[half] * scales[half] + ROUNDER).to_bits() as i32;
                    *word = i64::from(rounded(0)) << 32 | i64::from(rounded(1).max(1));
                }
            },
        );
    }

    pub fn total<const WORDS: usize>(&self, rows: &[u32]) -> Sum<WORDS> {
        rows.iter().fold(Sum::ZERO, |total, &row| total.plus(Sum::of_row(self.words[row as usize])))
    }
}

/// The bins of this many columns fit the first-level cache together.
const PANEL: usize = 24;
/// A little over 256, so that the columns' first bins do not compete for one set of the cache.
const STRIDE: usize = 264;

/// The training rows, laid out for making histograms. A column is an input or a bundle.
pub struct Bins {
    pub inputs: Vec<Binned>,
    pub rows: usize,
    /// Each input's part of a histogram. The cuts of numeric inputs come first, and number [`Self::cuts`].
    pub spans: Vec<Range<usize>>,
    pub cuts: usize,
    pub sums: usize,
    /// Some columns' codes in row-major order, after their number, which is even.
    panels: Vec<(usize, Vec<u8>)>,
    /// The scratch space has each column's bins, then each bundled input's. By input: where its bins start.
    starts: Vec<usize>,
    /// By input: the bin that is left to subtraction, if it is bundled.
    commons: Vec<Option<u8>>,
    /// The additions that unpack the bundles, as places in the scratch space: from, to.
    unpacking: Vec<(u32, u32)>,
    combinations: Vec<Range<usize>>,
    scratch: usize,
}

impl Bins {
    pub fn new(inputs: Vec<Binned>, rows: usize) -> Self {
        let (bundles, alone) = bundles::pack(&inputs, rows);
        let lone_columns = alone.iter().map(|&input| &inputs[input].codes[..]);
        let columns: Vec<&[u8]> = lone_columns.chain(bundles.iter().map(|bundle| &bundle.codes[..])).collect();
        let per_panel = columns.len().div_ceil(columns.len().div_ceil(PANEL).max(1)).next_multiple_of(2);
        let panels = columns.chunks(per_panel.max(2)).map(|columns| interleave(columns, rows)).collect();

        let (mut starts, mut commons) = (vec![0; inputs.len()], vec![None; inputs.len()]);
        alone.iter().enumerate().for_each(|(column, &input)| starts[input] = column * STRIDE);
        let (mut unpacking, mut combinations) = (Vec::new(), Vec::new());
        let mut scratch = columns.len().next_multiple_of(2) * STRIDE;
        for (bundle, column) in bundles.iter().zip(alone.len()..) {
            for &(input, common) in &bundle.members {
                (starts[input], commons[input]) = (scratch, Some(common));
                scratch += inputs[input].bins;
            }
            combinations.push(column * STRIDE..column * STRIDE + bundle.combinations.len());
            for (entries, from) in bundle.combinations.iter().zip((column * STRIDE) as u32..) {
                unpacking.extend(entries.iter().map(|&(input, bin)| (from, starts[input] as u32 + u32::from(bin))));
            }
        }

        let own_sums = |binned: &Binned| if binned.bins > 1 { binned.sums() } else { 0 };
        let cuts = inputs.iter().filter(|binned| !binned.is_categorical).map(own_sums).sum();
        let mut ends = [0, cuts];
        let span = |binned: &Binned| {
            let end = &mut ends[usize::from(binned.is_categorical)];
            *end += own_sums(binned);
            *end - own_sums(binned)..*end
        };
        let spans = inputs.iter().map(span).collect();
        Self { inputs, rows, spans, cuts, sums: ends[1], panels, starts, commons, unpacking, combinations, scratch }
    }
}

fn interleave(columns: &[&[u8]], rows: usize) -> (usize, Vec<u8>) {
    let (mut columns, padding) = (columns.to_vec(), vec![0; rows]);
    columns.resize(columns.len().next_multiple_of(2), &padding);
    (columns.len(), Matrix::of_columns(&columns, |code| code).values)
}

/// Makes histograms, and recycles their memory.
pub struct Histograms<'a, const WORDS: usize> {
    bins: &'a Bins,
    /// Zero between calls, in every bin that is read.
    scratch: Vec<Sum<WORDS>>,
    pub spare: Vec<Vec<Sum<WORDS>>>,
}

impl<'a, const WORDS: usize> Histograms<'a, WORDS> {
    pub fn new(bins: &'a Bins) -> Self {
        Self { bins, scratch: vec![Sum::ZERO; bins.scratch], spare: Vec::new() }
    }

    /// The histogram of `rows`, whose sum is `total`. It is also taken from `parent`, which leaves their sibling's.
    pub fn of(
        &mut self,
        rows: &[u32],
        packed: &Packed,
        total: Sum<WORDS>,
        parent: Option<&mut [Sum<WORDS>]>,
    ) -> Vec<Sum<WORDS>> {
        let mut histogram = self.spare.pop().unwrap_or_else(|| vec![Sum::ZERO; self.bins.sums]);
        let mut columns = self.scratch.as_chunks_mut::<STRIDE>().0;
        for (width, codes) in &self.bins.panels {
            macro_rules! unrolled {
                ($($width:literal)*) => {
                    match width {
                        $($width => add_rows::<WORDS, $width>(columns, codes, rows, &packed.words),)*
                        _ => unreachable!("a panel's width is even and at most {PANEL}"),
                    }
                };
            }
            unrolled!(2 4 6 8 10 12 14 16 18 20 22 24);
            columns = &mut columns[*width..];
        }
        vectorised(
            #[inline(always)]
            || {
                self.accumulate(total, &mut histogram);
                let pairs = parent.unwrap_or_default().iter_mut().zip(&histogram);
                pairs.for_each(|(parent, &own)| *parent = parent.minus(own));
            },
        );
        histogram
    }

    /// Turns the bins in the scratch space into sums to the left of cuts, and clears them.
    #[inline(always)]
    fn accumulate(&mut self, total: Sum<WORDS>, histogram: &mut [Sum<WORDS>]) {
        let (layout, scratch) = (self.bins, &mut self.scratch[..]);
        for &(from, to) in &layout.unpacking {
            scratch[to as usize] = scratch[to as usize].plus(scratch[from as usize]);
        }
        layout.combinations.iter().for_each(|bins| scratch[bins.clone()].fill(Sum::ZERO));
        for (input, binned) in layout.inputs.iter().enumerate().filter(|(_, binned)| binned.bins > 1) {
            let bins = &mut scratch[layout.starts[input]..][..binned.bins];
            let sums = &mut histogram[layout.spans[input].clone()];
            if let Some(common) = layout.commons[input] {
                bins[usize::from(common)] = bins.iter().fold(total, |rest, &bin| rest.minus(bin));
            }
            if binned.is_categorical {
                sums.copy_from_slice(bins);
            } else {
                let (plain, with_missing) = sums.split_at_mut(binned.bins - 1);
                let mut left = Sum::ZERO;
                for (sum, &bin) in plain.iter_mut().zip(&*bins) {
                    left = left.plus(bin);
                    *sum = left;
                }
                let missing = bins[binned.bins - 1];
                with_missing.iter_mut().zip(&*plain).for_each(|(sum, left)| *sum = left.plus(missing));
            }
            bins.fill(Sum::ZERO);
        }
    }
}

#[inline(never)]
fn add_rows<const WORDS: usize, const WIDTH: usize>(
    columns: &mut [[Sum<WORDS>; STRIDE]],
    codes: &[u8],
    rows: &[u32],
    packed: &[i64],
) {
    let (columns, codes) = (&mut columns[..WIDTH], codes.as_chunks::<WIDTH>().0);
    for (place, &row) in rows.iter().enumerate() {
        if let Some(&coming) = rows.get(place + 24) {
            prefetch(packed, coming as usize);
            // A row's codes may straddle two cache lines.
            [0, WIDTH - 1].into_iter().for_each(|end| prefetch(codes.as_flattened(), coming as usize * WIDTH + end));
        }
        let (own, codes) = (Sum::of_row(packed[row as usize]), &codes[row as usize]);
        for (bins, &code) in columns.iter_mut().zip(codes) {
            bins[usize::from(code)] = bins[usize::from(code)].plus(own);
        }
    }
}
