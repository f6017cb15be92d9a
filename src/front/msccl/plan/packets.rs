//! The flags of packets: a counter for each stretch of packets that is always written as one. Also where the layout
//! of `memory.rs` falls short.

use std::collections::HashMap;
use std::ops::Range;

use super::Plan;
use super::memory::Span;
use super::{Block, Effect, Operand};
use crate::front::msccl::areas::Area;
use crate::ir::BufferIdx;
use crate::report::{Finding, FindingKind};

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

impl Plan {
    /// Which bytes of a plain chunk are data of packets is not modelled. That matters to a group that cuts the chunk.
    pub(super) fn mixed_scratch_caveat(&self) -> Option<Finding> {
        let plain_chunks = |Operand { rank, index, holds_packets, .. }: Operand, chunks: u32| {
            let [start, end] = [index, index + chunks].map(|chunk| (rank, chunk << u32::from(holds_packets)));
            start..end
        };
        let (mut packets, mut cut) = (Vec::new(), Vec::new());
        for (effect, origin) in self.blocks().flat_map(Block::effects) {
            let Effect::Transfer(transfer, share) = effect else { continue };
            for &operand in transfer.sources.iter().chain(&transfer.destinations).filter(|_| transfer.chunks > 0) {
                if operand.holds_packets {
                    packets.push(plain_chunks(operand, transfer.chunks));
                } else if operand.area == Area::Scratch && share.runs > 1 {
                    cut.push((plain_chunks(operand, transfer.chunks), origin));
                }
            }
        }
        // Each then ends where the last of those up to it does.
        packets.sort_unstable_by_key(|range| range.start);
        (1..packets.len()).for_each(|at| packets[at].end = packets[at].end.max(packets[at - 1].end));
        let (_, origin) = cut.into_iter().find(|(plain, _)| {
            let before = &packets[..packets.partition_point(|range| range.start < plain.end)];
            before.last().is_some_and(|range| range.end > plain.start)
        })?;
        let message = "a group cuts plain chunks that also hold packets, so races between the two may be misjudged";
        Some(self.finding(FindingKind::NotExplored, message, origin))
    }
}
