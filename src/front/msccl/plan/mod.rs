//! MSCCL++'s execution plans.

mod channels;
mod json;
mod lower;
mod memory;
mod operations;
mod packets;
mod parse;
mod ports;
mod shortfall;
mod sizes;
mod sweep;
mod terms;
mod unroll;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub(super) use self::parse::parse;
use super::areas::Area;
use super::call::Case;
use super::collective::{Collective, Geometry};
use super::inputs::{Inputs, period};
use super::sizes::{Fit, most_chunk_elements};
use super::{Call, Format, Placement};
use crate::api::Checked;
use crate::gpu::Capacity;
use crate::ir::Program;
use crate::report::{Error, Finding, FindingKind, Result, named_enum};
use crate::source::{Origin, Source};
use crate::wording::{byte_size, counted, nearest, quoted};

pub(crate) struct Plan {
    source: Arc<Source>,
    origin: Origin,
    /// As the file spells it.
    collective_name: String,
    /// Its chunks are those of the message size.
    geometry: Geometry,
    placement: Placement,
    alignment: u64,
    sizes: RangeInclusive<u64>,
    /// Of `min_message_size`, and of `buffer_alignment`; or else `origin`.
    least_origin: Origin,
    alignment_origin: Origin,
    /// With `reuse_resources`, the bytes of scratch.
    fixed_scratch: Option<u64>,
    /// Under `LL`, a chunk of scratch has room for a chunk of packets, which is two plain ones.
    scratch_factor: u32,
    gpus: Vec<Gpu>,
}

struct Gpu {
    /// By `Area`.
    chunks: [u32; 3],
    /// The peer of each channel, by `Medium`.
    peers: [Vec<u32>; 2],
    semaphores: Vec<u32>,
    blocks: Vec<Block>,
    origin: Origin,
}

struct Block {
    operations: Vec<Operation>,
    origin: Origin,
}

named_enum! {
    /// What a channel between two ranks goes through.
    Medium as "channel type" {
        /// The block does the work itself.
        Memory = "memory",
        /// The work joins a queue.
        Port = "port",
    }
}

/// One end of a channel, by its number among those of its rank and medium.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct End {
    rank: u32,
    medium: Medium,
    index: u32,
}

/// Chunks of some rank.
#[derive(Clone, Copy)]
struct Operand {
    rank: u32,
    area: Area,
    index: u32,
    holds_packets: bool,
}

/// The sum of the sources goes to every destination.
struct Transfer {
    sources: Vec<Operand>,
    destinations: Vec<Operand>,
    chunks: u32,
    /// The channel whose queue does it.
    port: Option<End>,
    awaits_packets: bool,
}

/// `tbg_info`: which of so many runs of each operand the block works on.
#[derive(Clone, Copy)]
struct Share {
    run: u32,
    runs: u32,
}

impl Share {
    /// The block's run of so many alignment units. The first runs are one longer, if need be.
    fn of(self, units: u64) -> Range<u64> {
        let runs = u64::from(self.runs);
        let start = |run: u32| u64::from(run) * (units / runs) + u64::from(run).min(units % runs);
        start(self.run)..start(self.run + 1)
    }
}

/// What an operation does. One on several channels has an effect for each.
enum Effect {
    Transfer(Transfer, Share),
    Signal { end: End, is_relaxed: bool },
    Wait { end: End, is_relaxed: bool },
    Flush(End),
    Release(u32),
    Acquire(u32),
    Barrier { id: u32, blocks: u32 },
    Pipeline(Pipeline),
}

/// Runs its body once for every `unit` bytes of so many `chunks`.
struct Pipeline {
    unit: u64,
    chunks: u32,
    body: Vec<Operation>,
}

impl Pipeline {
    fn rounds(&self, chunk_bytes: u64) -> u64 {
        chunk_bytes.saturating_mul(self.chunks.into()).div_ceil(self.unit)
    }
}

struct Operation {
    /// Among those of its block, as the runtime counts them: a pipeline and then its body.
    number: u32,
    effects: Vec<Effect>,
    origin: Origin,
}

/// A call with every choice made.
#[derive(Clone, Copy)]
struct Setup {
    case: Case,
    /// The bytes of the plan's buffers that one element of the program stands for.
    element_bytes: u64,
}

impl Setup {
    fn chunk_bytes(self) -> u64 {
        self.case.chunk_elements.saturating_mul(self.element_bytes)
    }
}

impl Format for Plan {
    fn lower(&self, call: Call) -> Result<Program> {
        let setup = self.setup(call)?;
        let size_for = |elements: u64| {
            let size = self.size_of((elements * setup.element_bytes).next_multiple_of(self.alignment));
            self.fit(call.size(size), Capacity::PORTABLE).is_ok_and(|fit| fit.largest == fit.wanted).then_some(size)
        };
        let (needed, place) = (self.revealing_elements(call), self.origin.place(Some(&self.source)));
        let short_chunks = Inputs::new(setup.case).caveat(needed, place, size_for);
        Ok(lower::lower(self, setup, short_chunks.into_iter().chain(self.spelling_caveat()).collect())?.program)
    }

    fn describe(&self, call: Call) -> Result<String> {
        let size = byte_size(self.size_of(self.setup(call)?.chunk_bytes()));
        Ok(format!("{}, {size} of {}, {}", self.title(), call.element_type, self.placement))
    }

    fn check(&self, call: Call) -> Result<Checked> {
        self.sweep(call)
    }

    fn describe_check(&self, call: Call) -> Result<String> {
        self.describe_sweep(call)
    }

    fn root(&self, call: Call) -> Result<Option<u32>> {
        self.allow(call).map(|()| None)
    }

    fn fit(&self, call: Call, capacity: Capacity) -> Result<Fit> {
        let wanted = self.setup(call)?.chunk_bytes() / self.alignment;
        let smallest = self.setup(call.size(self.size_of(self.alignment)))?;
        let buffers = &lower::lower(self, smallest, Vec::new())?.program.0.declarations.buffers;
        let chunks: Vec<_> =
            buffers.iter().map(|buffer| u64::from(buffer.len) / smallest.case.chunk_elements).collect();
        let most = most_chunk_elements(&chunks, call.element_type, capacity) / smallest.case.chunk_elements;
        Ok(Fit { step: self.size_of(self.alignment), wanted, largest: wanted.min(most) })
    }
}

impl Plan {
    fn title(&self) -> String {
        format!("{} on {}", self.geometry.collective.name(), counted(self.gpus.len(), "rank"))
    }

    /// MSCCL++ loads a collective of any name, so a typo would silently leave the result unproved.
    fn spelling_caveat(&self) -> Option<Finding> {
        use Collective::{AllGather, AllReduce, AllToAll, Other, ReduceScatter};
        let name = Some(&self.collective_name).filter(|_| self.geometry.collective == Other)?;
        let meant = nearest(name, &[AllReduce, AllGather, ReduceScatter, AllToAll].map(Collective::name))?;
        // As in MPI, that is another collective, with parts of varying size.
        let is_vector = matches!(name.to_lowercase().replace('_', "").strip_prefix(meant), Some("v" | "w"));
        let message = format!("{} has no definition to compare the result with; did you mean `{meant}`?", quoted(name));
        (!is_vector).then(|| self.finding(FindingKind::NotExplored, message, self.origin))
    }

    fn allow(&self, call: Call) -> Result<()> {
        let refuse = |message| self.invalid(message, self.origin);
        if call.runtime.is_some() {
            return Err(refuse("a runtime can be chosen only for XML; MSCCL++ runs this plan".to_owned()));
        }
        if call.root.is_some() {
            return Err(refuse("a root can be chosen only for XML; no collective of a plan has one".to_owned()));
        }
        call.placement_among(&[self.placement]).map(drop).map_err(refuse)
    }

    /// For a run.
    fn setup(&self, call: Call) -> Result<Setup> {
        self.allow(call)?;
        let element_bytes = call.element_type.size() as u64;
        let units = self.pipelines().map(|(pipeline, origin)| ("unit_size", pipeline.unit, origin));
        let mut cuts = [("buffer_alignment", self.alignment, self.alignment_origin)].into_iter().chain(units);
        if let Some((key, bytes, origin)) = cuts.find(|(_, bytes, _)| !bytes.is_multiple_of(element_bytes)) {
            let message = format!("a `{key}` of {bytes} does not hold whole elements of {}", call.element_type);
            return Err(self.invalid(message, origin));
        }
        let default = || {
            let moved = self.transfers().map(|(transfer, _)| u64::from(transfer.chunks)).sum();
            Ok((call.default_chunk_elements(self.revealing_elements(call), self.chunks_held(), moved) * element_bytes)
                .next_multiple_of(self.alignment))
        };
        Ok(self.setup_with(call, call.size.map_or_else(default, |size| self.chunk_bytes_of(size))?, element_bytes))
    }

    /// The elements of a chunk at which every block of a group has some, and enough to show each rank's term.
    fn revealing_elements(&self, call: Call) -> u64 {
        let period = period(self.geometry, call.element_type, call.operator);
        let unit = (self.alignment / call.element_type.size() as u64).max(1);
        let cuts = self.cuts().into_iter().filter(|_| self.geometry.collective != Collective::Other);
        cuts.map(|(chunks, runs)| (period.div_ceil(unit) * runs).div_ceil(chunks) * unit).fold(period, u64::max)
    }

    fn setup_with(&self, Call { element_type, operator, .. }: Call, chunk_bytes: u64, element_bytes: u64) -> Setup {
        let (geometry, placement, chunk_elements) = (self.geometry, self.placement, chunk_bytes / element_bytes);
        Setup { case: Case { geometry, placement, element_type, operator, chunk_elements }, element_bytes }
    }

    fn size_of(&self, chunk_bytes: u64) -> u64 {
        chunk_bytes.saturating_mul(self.geometry.chunks.into())
    }

    fn chunk_bytes_of(&self, size: u64) -> Result<u64> {
        let least = self.size_of(self.alignment);
        if size < least {
            let (chunks, alignment) = (counted(self.geometry.chunks, "chunk"), counted(self.alignment, "byte"));
            let message =
                format!("the size is too small for {chunks} aligned to {alignment}; the least is {}", byte_size(least));
            return Err(self.invalid(message, self.origin));
        }
        Ok(size / least * self.alignment)
    }

    fn chunks_held(&self) -> u64 {
        self.gpus.iter().flat_map(|gpu| gpu.chunks).map(u64::from).sum()
    }

    fn finding(&self, kind: FindingKind, message: impl Into<String>, origin: Origin) -> Finding {
        Finding::new(kind, message).at(origin.place(Some(&self.source)), "")
    }

    fn invalid(&self, message: String, origin: Origin) -> Error {
        self.finding(FindingKind::Invalid, message, origin).into()
    }
}
