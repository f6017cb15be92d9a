//! The flags of packets: a counter for each stretch of packets that is always written as one.

use std::collections::HashMap;
use std::ops::Range;

use super::memory::Span;
use crate::ir::BufferIdx;

pub(super) struct Stretches {
    /// For each buffer, the elements at which some write of packets starts or ends, and the writes that go on from there.
    bounds: HashMap<BufferIdx, Vec<(u32, i32)>>,
}

impl FromIterator<Span> for Stretches {
    fn from_iter<I: IntoIterator<Item = Span>>(writes: I) -> Self {
        let mut bounds: HashMap<_, Vec<_>> = HashMap::new();
        writes
            .into_iter()
            .for_each(|span| bounds.entry(span.buffer).or_default().extend([(span.start, 1), (span.range().end, -1)]));
        for own in bounds.values_mut() {
            own.sort_unstable();
            let mut open = 0;
            let count = |alike: &[(u32, i32)]| {
                open += alike.iter().map(|(_, change)| change).sum::<i32>();
                (alike[0].0, open)
            };
            *own = own.chunk_by(|a, b| a.0 == b.0).map(count).collect();
        }
        Self { bounds }
    }
}

impl Stretches {
    /// The first element of each stretch that a span reaches into. If the span starts where nothing is written, its own
    /// start names that stretch, whose counter then never rises.
    pub(super) fn of(&self, span: Span) -> impl Iterator<Item = u32> {
        let (bounds, Range { start, end }) =
            (self.bounds.get(&span.buffer).map_or(&[][..], Vec::as_slice), span.range());
        let (before, after) = bounds.split_at(bounds.partition_point(|&(bound, _)| bound <= start));
        let first = before.last().filter(|(_, writes)| *writes > 0).map_or(start, |&(bound, _)| bound);
        [first].into_iter().chain(after.iter().map(|&(bound, _)| bound).take_while(move |&bound| bound < end))
    }
}
