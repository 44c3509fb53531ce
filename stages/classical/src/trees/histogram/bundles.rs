//! Packs inputs with few bins into one byte, which numbers the combinations of their bins that occur.
//!
//! The indicators of an encoded column have one combination per level, so they cost one addition per row between them.
//! Nothing is lost: each combination's sum is afterwards added to the bins that it stands for.

use super::bins::Binned;

/// An input with more bins seldom fits beside another.
const MOST_BINS: usize = 64;
/// Unpacking a bundle may take one addition for this many rows of the table.
const ROWS_PER_ENTRY: usize = 64;

pub struct Bundle {
    /// Each row's combination.
    pub codes: Vec<u8>,
    /// Each input with its commonest bin, which is what remains of a node's total.
    pub members: Vec<(usize, u8)>,
    /// For each combination, the inputs that are outside their commonest bin, with the bin that they are in.
    pub combinations: Vec<Vec<(usize, u8)>>,
}

/// The bundles, which have two inputs or more, and the inputs that stay alone. Constant inputs are in neither.
pub fn pack(inputs: &[Binned], rows: usize) -> (Vec<Bundle>, Vec<usize>) {
    let (mut bundles, mut alone) = (Vec::<Bundle>::new(), Vec::new());
    for (input, binned) in inputs.iter().enumerate().filter(|(_, binned)| binned.bins > 1) {
        if binned.bins > MOST_BINS {
            alone.push(input);
        } else if !bundles.last_mut().is_some_and(|bundle| bundle.take(input, binned, rows / ROWS_PER_ENTRY)) {
            let mut bundle = Bundle { codes: vec![0; rows], members: Vec::new(), combinations: vec![Vec::new()] };
            bundle.take(input, binned, usize::MAX);
            bundles.push(bundle);
        }
    }
    alone.extend(bundles.extract_if(.., |bundle| bundle.members.len() == 1).map(|bundle| bundle.members[0].0));
    (bundles, alone)
}

impl Bundle {
    /// Adds an input, if there is room.
    fn take(&mut self, input: usize, binned: &Binned, most_entries: usize) -> bool {
        let mut occurs = vec![[false; 256]; binned.bins];
        self.codes.iter().zip(&binned.codes).for_each(|(&old, &bin)| occurs[usize::from(bin)][usize::from(old)] = true);
        let common = commonest(&binned.codes);
        let (mut combinations, mut renumbered) = (Vec::new(), vec![[0; 256]; binned.bins]);
        for (occurs, bin) in occurs.iter().zip(0..=u8::MAX) {
            for (old, entries) in self.combinations.iter().enumerate().filter(|(old, _)| occurs[*old]) {
                let Ok(code) = u8::try_from(combinations.len()) else { return false };
                renumbered[usize::from(bin)][old] = code;
                let added = (bin != common).then_some((input, bin));
                combinations.push(entries.iter().copied().chain(added).collect::<Vec<_>>());
            }
        }
        if combinations.iter().map(Vec::len).sum::<usize>() > most_entries {
            return false;
        }
        for (code, &bin) in self.codes.iter_mut().zip(&binned.codes) {
            *code = renumbered[usize::from(bin)][usize::from(*code)];
        }
        self.members.push((input, common));
        self.combinations = combinations;
        true
    }
}

/// From a sample, since any bin gives the same sums.
fn commonest(codes: &[u8]) -> u8 {
    let mut counts = [0_usize; 256];
    codes.iter().step_by(codes.len().div_ceil(256)).for_each(|&code| counts[usize::from(code)] += 1);
    (0..=u8::MAX).max_by_key(|&code| counts[usize::from(code)]).unwrap_or_default()
}
