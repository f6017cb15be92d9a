//! A set of bytes of one tensor, with a bit for each granule.

use std::ops::Range;

use crate::ir::{Axis, Footprint};

const WORD: u64 = u64::BITS as u64;

/// The largest number of bytes that divides every bound of the footprints. With tiles of 128 columns, a row of a
/// tile is then one bit.
pub(super) fn granule<'a>(footprints: impl Iterator<Item = &'a Footprint>) -> u64 {
    let gcd = |mut a: u64, mut b: u64| {
        while a != 0 {
            (a, b) = (b % a, a);
        }
        b
    };
    let bounds = footprints.flat_map(|footprint| {
        let offsets = footprint.starts.iter().copied().chain(footprint.axes.iter().map(|axis| axis.stride));
        offsets.map(i64::unsigned_abs).chain([footprint.run_bytes])
    });
    bounds.fold(0, gcd).max(1)
}

/// A footprint counted in granules, with positive strides.
pub(super) struct Granules(Footprint);

impl Granules {
    pub(super) fn of(footprint: &Footprint, granule: u64) -> Self {
        let mut scaled = footprint.in_any_order();
        let strides = scaled.axes.iter_mut().map(|axis| &mut axis.stride);
        scaled.starts.iter_mut().chain(strides).for_each(|bytes| *bytes /= granule as i64);
        scaled.run_bytes /= granule;
        Self(scaled)
    }

    /// Visits words of a bitmap, each with some of the bits that lie in it.
    fn for_each_mask(&self, mut visit: impl FnMut(usize, u64)) {
        let Footprint { axes, run_bytes: run, .. } = &self.0;
        match axes.last() {
            // Close runs, such as every other column, go a word at a time like the teeth of a comb.
            Some(&Axis { stride, count }) if (*run..=WORD / 2).contains(&(stride as u64)) => {
                let (stride, teeth) = (stride as u64, WORD / stride as u64);
                let comb = (0..teeth).fold(0, |comb, tooth| comb | ones(*run) << (tooth * stride));
                self.0.for_each_start(axes.len() - 1, |row| {
                    for first in (0..count).step_by(teeth as usize) {
                        let (start, comb) = (row + first * stride, comb & ones(teeth.min(count - first) * stride));
                        let spread = u128::from(comb) << (start % WORD);
                        visit((start / WORD) as usize, spread as u64);
                        visit((start / WORD) as usize + 1, (spread >> WORD) as u64);
                    }
                });
            }
            _ => self.0.for_each_run(|run| {
                for word in run.start / WORD..run.end.div_ceil(WORD) {
                    let [from, to] = [run.start, run.end].map(|bound| bound.saturating_sub(word * WORD).min(WORD));
                    visit(word as usize, ones(to) & !ones(from));
                }
            }),
        }
    }
}

fn ones(count: u64) -> u64 {
    ((1u128 << count) - 1) as u64
}

pub(super) struct Bitmap(Vec<u64>);

impl Bitmap {
    /// The system gives out the zeros only as they are touched.
    pub(super) fn empty(granules: u64) -> Self {
        Self(vec![0; (granules / WORD) as usize + 2])
    }

    pub(super) fn insert(&mut self, set: &Granules) {
        set.for_each_mask(|word, mask| self.0[word] |= mask);
    }

    pub(super) fn remove(&mut self, set: &Granules) {
        set.for_each_mask(|word, mask| self.0[word] &= !mask);
    }

    pub(super) fn meets(&self, set: &Granules) -> bool {
        let mut common = 0;
        set.for_each_mask(|word, mask| common |= self.0[word] & mask);
        common != 0
    }

    pub(super) fn covers(&self, set: &Granules) -> bool {
        let mut missing = 0;
        set.for_each_mask(|word, mask| missing |= !self.0[word] & mask);
        missing == 0
    }

    pub(super) fn contains(&self, granule: u64) -> bool {
        self.0[(granule / WORD) as usize] >> (granule % WORD) & 1 == 1
    }

    /// The parts of `set` that it lacks.
    pub(super) fn gaps(&self, set: &Granules) -> Vec<Range<u64>> {
        let mut gaps = Vec::<Range<u64>>::new();
        set.for_each_mask(|word, mask| {
            let mut missing = !self.0[word] & mask;
            while missing != 0 {
                let from = u64::from(missing.trailing_zeros());
                let to = from + u64::from((missing >> from).trailing_ones());
                missing &= !ones(to);
                let [start, end] = [from, to].map(|bit| word as u64 * WORD + bit);
                match gaps.last_mut().filter(|last| last.end == start) {
                    Some(last) => last.end = end,
                    None => gaps.push(start..end),
                }
            }
        });
        gaps
    }
}
