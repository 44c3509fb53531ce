//! Puts a node's rows in the order of one input.
//!
//! They become keys with a rank in the upper half. The lower half is a row's place in the node or, with [`POOLED`], a
//! pool of rows of one rank that were tallied together.

use super::BestSplitter;
use crate::trees::exact::criterion::Criterion;
use crate::trees::exact::ranks::{Ranked, with_ranks};
use crate::trees::exact::sorting;

pub const POOLED: u32 = 1 << 31;

fn key(rank: u32, lower: u32) -> u64 {
    u64::from(rank) << 32 | u64::from(lower)
}

pub fn rank(key: u64) -> u32 {
    (key >> 32) as u32
}

impl<C: Criterion> BestSplitter<'_, C> {
    /// Makes a key for each row without the common rank, and counts them.
    #[inline(always)]
    pub(super) fn gather(&mut self, column: &Ranked) -> usize {
        let (rows, keys) = (&self.rows[self.node.clone()], &mut self.keys[..]);
        with_ranks!(column, ranks => {
            let ranks = &ranks[..];
            let of_rows = rows.iter().map(|&row| u32::from(ranks[row as usize])).zip(0..);
            let Some(common) = column.common else {
                keys.iter_mut().zip(of_rows).for_each(|(slot, (rank, place))| *slot = key(rank, place));
                return rows.len();
            };
            let mut count = 0;
            for (rank, place) in of_rows {
                keys[count] = key(rank, place);
                count += usize::from(rank != common);
            }
            count
        })
    }

    /// Replaces the `count` keys with ordered ones that cover all the node's rows, and returns their number.
    #[inline(always)]
    pub(super) fn order(&mut self, column: &Ranked, mut count: usize) -> usize {
        let (width, ranks) = (self.total.as_ref().len(), column.distinct.len() + 1);
        let pools_all = column.is_categorical || ranks <= count + 2;
        let common = column.common.filter(|_| count < self.node.len());
        let pools = if pools_all { ranks } else { usize::from(common.is_some()) };
        self.pools.clear();
        self.pools.resize(pools * width, 0.0);
        self.pool_rows.clear();
        self.pool_rows.resize(pools, 0);

        if let Some(common) = common {
            self.left.as_mut().fill(0.0);
            let uncommon = self.left.as_mut();
            self.keys[..count].iter().for_each(|&key| C::add(uncommon, self.own[key as u32 as usize]));
            let pool = if pools_all { common as usize } else { 0 };
            let rest = self.total.as_ref().iter().zip(&*uncommon).map(|(total, uncommon)| total - uncommon);
            self.pools[pool * width..].iter_mut().zip(rest).for_each(|(sum, rest)| *sum = rest);
            self.pool_rows[pool] = (self.node.len() - count) as u32;
        }
        if !pools_all {
            self.keys[count] = key(common.unwrap_or_default(), POOLED);
            count += pools;
            sorting::by_rank(&mut self.keys[..count], &mut self.spare_keys, column.missing());
            return count;
        }
        for &key in &self.keys[..count] {
            let pool = rank(key) as usize;
            C::add(&mut self.pools[pool * width..][..width], self.own[key as u32 as usize]);
            self.pool_rows[pool] += 1;
        }
        count = 0;
        for (&rows, pool) in self.pool_rows.iter().zip(0..) {
            self.keys[count] = key(pool, POOLED | pool);
            count += usize::from(rows > 0);
        }
        if column.is_categorical {
            let mean = |&key: &u64| C::mean(&self.pools[rank(key) as usize * width..][..width], self.total.as_ref());
            self.keys[..count].sort_by(|one, other| mean(one).total_cmp(&mean(other)));
        }
        count
    }
}
