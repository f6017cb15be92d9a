//! Where the part of an operand that a step works on lies in the program's buffers.
//!
//! Packet chunk k takes the bytes of plain chunks 2k and 2k + 1, data and flags in turn. Here its data lies in the
//! middle of the two, and the flags are counters. So a plain access to either chunk meets the packets, and plain data
//! never passes for packets, nor packets for plain data.

use std::ops::Range;

use super::unroll::Window;
use super::{Block, Effect, Operand, Plan, Setup, Share, Transfer};
use crate::front::msccl::areas::{Area, Areas, Request};
use crate::front::msccl::collective::Collective;
use crate::ir::{BufferIdx, Model, Region};
use crate::report::{Finding, FindingKind, Result};

/// Elements of a buffer, or of the packets in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    pub buffer: BufferIdx,
    pub start: u32,
    pub len: u32,
    /// For packets, the elements of a chunk.
    pub packet_chunk: Option<u32>,
}

impl Span {
    pub(super) fn range(self) -> Range<u32> {
        self.start..self.start + self.len
    }

    /// The elements that lie side by side from `offset` on.
    fn run_from(self, offset: u32) -> Region {
        let (at, left) = (self.start + offset, self.len - offset);
        let Some(size) = self.packet_chunk else { return Region { buffer: self.buffer, start: at, len: left } };
        let (chunk, within) = (at / size, at % size);
        Region { buffer: self.buffer, start: 2 * chunk * size + size / 2 + within, len: left.min(size - within) }
    }

    /// Cuts two equally long spans into pairs of regions.
    pub(super) fn beside(self, other: Self) -> impl Iterator<Item = [Region; 2]> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let runs = (offset < self.len).then(|| [self, other].map(|span| span.run_from(offset)))?;
            let len = runs[0].len.min(runs[1].len);
            offset += len;
            Some(runs.map(|run| Region { len, ..run }))
        })
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        let hull = |span: Self| {
            let [first, last] = [0, span.len - 1].map(|offset| span.run_from(offset));
            Region { len: last.start + 1 - first.start, ..first }
        };
        hull(self).overlap(hull(other)).is_some()
    }
}

impl Plan {
    pub(super) fn plain_chunks(&self, rank: u32, area: Area) -> u32 {
        self.gpus[rank as usize].chunks[area as usize] * if area == Area::Scratch { self.scratch_factor } else { 1 }
    }

    /// With `reuse_resources`, the bytes of scratch that each of a rank's chunks has.
    pub(super) fn scratch_share(&self, rank: u32) -> Option<u64> {
        let chunks = Some(self.gpus[rank as usize].chunks[Area::Scratch as usize]).filter(|&chunks| chunks > 0)?;
        Some(self.fixed_scratch?.div_ceil(chunks.into()).next_multiple_of(self.alignment))
    }

    /// What an element stands for in a check. That needs no data, so it is the most bytes that nothing cuts. The data
    /// of packets starts half a chunk in.
    pub(super) fn checked_element_bytes(&self) -> u64 {
        let has_packets = self.transfers().any(|(transfer, _)| transfer.has_packets());
        let units = self.pipelines().map(|(pipeline, _)| pipeline.unit);
        units.fold(gcd(self.alignment, self.alignment >> u32::from(has_packets)), gcd)
    }

    /// The largest chunk at which no buffer has too many elements.
    pub(super) fn most_chunk_bytes(&self, element_bytes: u64) -> u64 {
        let areas = |rank| [Area::Input, Area::Output, Area::Scratch].map(|area| self.plain_chunks(rank, area));
        u64::from(u32::MAX / (0..self.geometry.ranks).flat_map(areas).fold(1, u32::max)) * element_bytes
    }

    /// Which bytes of a plain chunk are data of packets is not modelled. That matters to a group that cuts the chunk.
    pub(super) fn mixed_scratch_caveat(&self) -> Option<Finding> {
        let extent = |Operand { rank, index, holds_packets, .. }: Operand, chunks: u32| {
            let [start, end] = [index, index + chunks].map(|chunk| (rank, chunk << u32::from(holds_packets)));
            start..end
        };
        let (mut packets, mut cut) = (Vec::new(), Vec::new());
        for (effect, origin) in self.blocks().flat_map(Block::effects) {
            let Effect::Transfer(transfer, share) = effect else { continue };
            for &operand in transfer.sources.iter().chain(&transfer.destinations).filter(|_| transfer.chunks > 0) {
                if operand.holds_packets {
                    packets.push(extent(operand, transfer.chunks));
                } else if operand.area == Area::Scratch && share.runs > 1 {
                    cut.push((extent(operand, transfer.chunks), origin));
                }
            }
        }
        // Each range is stretched to the furthest end so far, so that one look decides an overlap.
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

pub(super) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(super) struct Memory<'a> {
    plan: &'a Plan,
    setup: Setup,
    pub areas: Vec<Areas>,
}

impl<'a> Memory<'a> {
    pub(super) fn declare(plan: &'a Plan, setup: Setup, model: &mut Model) -> Result<Self> {
        let cut_short = plan.cut_short(setup.chunk_bytes());
        let request = |rank: u32| {
            let suspect = plan.suspect(&cut_short, rank, None).map_or(plan.origin, |(pipeline, _)| pipeline);
            let gpu = &plan.gpus[rank as usize];
            let [input, output] = [Area::Input, Area::Output].map(|area| match plan.geometry.collective {
                Collective::Other => 0..gpu.chunks[area as usize],
                _ => plan.geometry.area(area, rank, plan.placement),
            });
            let share = plan.scratch_share(rank).filter(|&share| share < setup.chunk_bytes());
            let (scratch_chunks, scratch_elements) =
                (plan.plain_chunks(rank, Area::Scratch), share.map(|share| share / setup.element_bytes));
            Request { input, output, scratch_chunks, scratch_elements, origin: gpu.origin, suspect }
        };
        Ok(Self { plan, setup, areas: setup.case.declare_areas(model, (0..plan.geometry.ranks).map(request))? })
    }

    /// The spans of a transfer's sources and destinations. `None` if its part is empty.
    pub(super) fn spans(
        &self,
        transfer: &Transfer,
        share: Share,
        window: Option<Window>,
    ) -> Result<Option<[Vec<Span>; 2]>, String> {
        let alignment = self.plan.alignment;
        let run = share.of(u64::from(transfer.chunks) * self.setup.chunk_bytes() / alignment);
        let (start, end) = (run.start * alignment, run.end * alignment);
        let window = window.filter(|_| !transfer.has_packets()).unwrap_or(Window { start: 0, len: u64::MAX });
        let window = Window { len: (end - start).saturating_sub(window.start).min(window.len), ..window };
        if window.len == 0 {
            return Ok(None);
        }
        let spans = |operands: &[Operand]| {
            operands.iter().map(|&operand| self.span(operand, start, window)).collect::<Result<_, _>>()
        };
        Ok(Some([spans(&transfer.sources)?, spans(&transfer.destinations)?]))
    }

    /// `window` is within the block's run, which starts at `run` bytes.
    fn span(
        &self,
        Operand { rank, area, index, holds_packets }: Operand,
        run: u64,
        window: Window,
    ) -> Result<Span, String> {
        let (buffer, chunks) = self.areas[rank as usize].of(area).expect("an operand lies in its area");
        // Scratch of a fixed size is used again and again.
        let share = self.plan.scratch_share(rank).filter(|_| area == Area::Scratch).unwrap_or(u64::MAX);
        let stride = self.setup.chunk_bytes().min(share);
        let start = u64::from(chunks.start + index) * stride + run + window.start % share;
        let fixed = share.saturating_mul(self.plan.gpus[rank as usize].chunks[area as usize].into());
        if (start + window.len) << u32::from(holds_packets) > fixed.min(u64::from(chunks.end) * stride) {
            return Err(format!(
                "at this size an operand passes the end of rank {rank}'s scratch, which `reuse_resources` fixes"
            ));
        }
        let [start, len, stride] = [start, window.len, stride].map(|bytes| (bytes / self.setup.element_bytes) as u32);
        Ok(Span { buffer: *buffer, start, len, packet_chunk: holds_packets.then_some(stride) })
    }
}
