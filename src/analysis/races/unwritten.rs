//! The elements of one buffer that hold no value yet.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::analysis::order::ThreadClock;
use crate::ir::{BufferDecl, OpId};

pub(super) struct Unwritten {
    initialised: Range<u32>,
    /// The ranges that have no initial value and that nothing has written, by their start.
    gaps: BTreeMap<u32, u32>,
    /// Every write so far. Only a read that races needs them, so a buffer of one thread has none.
    writes: Option<Vec<(OpId, Range<u32>)>>,
}

impl Unwritten {
    pub(super) fn new(buffer: &BufferDecl, is_contended: bool) -> Self {
        let initialised = buffer.initialised();
        let gaps: BTreeMap<_, _> =
            gaps(0..buffer.len, vec![initialised.clone()]).iter().map(|gap| (gap.start, gap.end)).collect();
        Self { initialised, writes: (is_contended && !gaps.is_empty()).then(Vec::new), gaps }
    }

    pub(super) fn write(&mut self, operation: OpId, elements: Range<u32>) {
        while let Some((&start, &end)) =
            self.gaps.range(..elements.end).next_back().filter(|gap| *gap.1 > elements.start)
        {
            self.gaps.remove(&start);
            let rests = [(start, elements.start), (elements.end, end)];
            self.gaps.extend(rests.into_iter().filter(|(start, end)| start < end));
        }
        self.writes.iter_mut().for_each(|writes| writes.push((operation, elements.clone())));
    }

    /// The parts of `elements` that a read finds without a value in some interleaving.
    ///
    /// `patience` is the steps left in the whole program. Without it only the first gap is found.
    pub(super) fn read(
        &self,
        elements: Range<u32>,
        clock: &ThreadClock,
        has_raced: bool,
        patience: &mut u64,
    ) -> Vec<Range<u32>> {
        if let Some(writes) = self.writes.as_ref().filter(|_| has_raced && *patience > 0) {
            // A write that the read races with has run in this walk, but may come later in another.
            *patience = patience.saturating_sub(writes.len() as u64);
            let before = writes.iter().filter(|(write, range)| {
                range.start < elements.end && elements.start < range.end && clock.includes(*write)
            });
            let written = before.map(|(_, range)| range.clone()).chain([self.initialised.clone()]).collect();
            return gaps(elements, written);
        }
        let around_the_start = self.gaps.range(..elements.start).next_back();
        let parts = around_the_start.into_iter().chain(self.gaps.range(elements.clone()));
        let parts = parts.map(|(&start, &end)| start.max(elements.start)..end.min(elements.end));
        let found: Vec<_> = parts.filter(|part| !part.is_empty()).take(1 + *patience as usize).collect();
        *patience = patience.saturating_sub(16 * found.len().saturating_sub(1) as u64);
        found
    }
}

/// The parts of `whole` that no range covers.
pub(crate) fn gaps(whole: Range<u32>, mut covered: Vec<Range<u32>>) -> Vec<Range<u32>> {
    covered.retain(|range| !range.is_empty());
    covered.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut from) = (Vec::new(), whole.start);
    for range in covered {
        gaps.push(from..range.start.min(whole.end));
        from = from.max(range.end);
    }
    gaps.push(from..whole.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
