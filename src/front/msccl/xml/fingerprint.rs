//! Runs transfers on hashes, which tell at once whether a chunk holds a given sum. Comparing its terms takes
//! as long as there are terms.
//!
//! Chunk k of a buffer starts as k times a weight of that buffer's own. So along a range that transfers have
//! treated alike, a sum of such chunks grows by the sum of its weights.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::analysis::Exhausted;
use crate::ir::{Action, BufferIdx, Model, PerBuffer, Region};

/// Chunk k of its range has the hash `base + k * weight`.
#[derive(Clone, Copy, Default)]
pub(super) struct Fingerprint {
    base: u64,
    weight: u64,
    pub terms: u64,
}

impl Fingerprint {
    /// Of what a buffer holds at the start.
    pub(super) fn initial(buffer: BufferIdx) -> Self {
        let mut hasher = DefaultHasher::new();
        buffer.hash(&mut hasher);
        Self { base: 0, weight: hasher.finish(), terms: 1 }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            base: self.base.wrapping_add(other.base),
            weight: self.weight.wrapping_add(other.weight),
            terms: self.terms.saturating_add(other.terms),
        }
    }

    pub(super) fn hash(self) -> (u64, u64) {
        (self.base, self.weight)
    }

    /// The same values, where chunk `from` has become chunk `to`.
    fn moved(self, from: u32, to: u32) -> Self {
        let distance = u64::from(from).wrapping_sub(to.into());
        Self { base: self.base.wrapping_add(self.weight.wrapping_mul(distance)), ..self }
    }
}

pub(super) struct Fingerprints {
    /// Each holds from its key to the next.
    pieces: PerBuffer<BTreeMap<u32, Fingerprint>>,
    /// How many more pieces may be followed, beyond one for each transfer.
    allowance: u64,
}

impl Fingerprints {
    pub(super) fn new(model: &Model, allowance: u64) -> Self {
        let whole = |buffer| BTreeMap::from([(0, Fingerprint::initial(buffer))]);
        Self { pieces: model.declarations.buffers.keys().map(whole).collect(), allowance }
    }

    fn at(&self, buffer: BufferIdx, chunk: u32) -> Fingerprint {
        *self.pieces[buffer].range(..=chunk).next_back().expect("a piece starts at 0").1
    }

    /// What a region holds now, in order.
    pub(super) fn pieces(&self, region: Region) -> Vec<(Range<u32>, Fingerprint)> {
        let Range { start, end } = region.range();
        let mut pieces = vec![(start..end, self.at(region.buffer, start))];
        for (&from, &fingerprint) in self.pieces[region.buffer].range(start..end).filter(|(from, _)| **from > start) {
            let last = pieces.len() - 1;
            pieces[last].0.end = from;
            pieces.push((from..end, fingerprint));
        }
        pieces
    }

    pub(super) fn run(&mut self, action: &Action) -> Result<(), Exhausted> {
        let (&Action::Copy { dst, src } | &Action::Reduce { dst, src, .. }) = action else { return Ok(()) };
        let mut values = Vec::new();
        for (chunks, fingerprint) in self.pieces(src) {
            let part = Region { start: chunks.start - src.start + dst.start, len: chunks.len() as u32, ..dst };
            let moved = fingerprint.moved(src.start, dst.start);
            match action {
                Action::Copy { .. } => values.push((part.start, moved)),
                _ => values.extend(self.pieces(part).into_iter().map(|(old, held)| (old.start, held.plus(moved)))),
            }
        }
        self.allowance = self.allowance.checked_sub(values.len() as u64 - 1).ok_or(Exhausted)?;
        values.push((dst.range().end, self.at(dst.buffer, dst.range().end)));
        let pieces = &mut self.pieces[dst.buffer];
        while let Some((&start, _)) = pieces.range(dst.range()).next() {
            pieces.remove(&start);
        }
        pieces.extend(values);
        Ok(())
    }
}
