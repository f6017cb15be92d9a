//! Goes through a plan's effects: each once, or in the order in which they run at some size.

use super::{Block, Effect, Medium, Operation, Pipeline, Plan, Share, Transfer};
use crate::limits;
use crate::report::Result;
use crate::source::{LoopStart, Loops, Origin, Trip};

/// A request to a port is queued, taken and counted as served.
const WORK_OF_A_REQUEST: u64 = 3;

/// The bytes of each operand that one round of a pipeline touches.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: u64,
    pub len: u64,
}

/// An effect as it runs. It is no pipeline.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub effect: &'a Effect,
    pub window: Option<Window>,
    pub origin: Origin,
}

/// A transfer that a pipeline cuts into rounds.
#[derive(Clone, Copy)]
pub(super) struct Piped<'a> {
    pub pipeline: &'a Pipeline,
    /// Where the pipeline stands in the file.
    pub origin: Origin,
    pub transfer: &'a Transfer,
    pub share: Share,
}

/// A block's steps.
pub(super) struct Unrolled<'a> {
    pub rank: u32,
    pub position: usize,
    pub origin: Origin,
    pub steps: Vec<Step<'a>>,
}

impl Operation {
    fn pipeline(&self) -> Option<&Pipeline> {
        if let [Effect::Pipeline(pipeline)] = &self.effects[..] { Some(pipeline) } else { None }
    }

    fn body(&self) -> &[Self] {
        self.pipeline().map_or(&[], |pipeline| &pipeline.body)
    }

    /// About the operations that it adds to a program. Packets are moved a chunk at a time.
    fn work(&self, chunk_bytes: u64) -> u64 {
        let work = |effect: &Effect| match effect {
            Effect::Pipeline(pipeline) => pipeline
                .rounds(chunk_bytes)
                .saturating_mul(pipeline.body.iter().map(|inner| inner.work(chunk_bytes)).sum::<u64>().max(1)),
            Effect::Transfer(transfer, Share { runs, .. }) => {
                let operands = (transfer.sources.len() + transfer.destinations.len() - 1) as u64;
                let pieces = if transfer.has_packets() { (transfer.chunks / runs).max(1).into() } else { 1 };
                operands * pieces + if transfer.port.is_some() { WORK_OF_A_REQUEST } else { 0 }
            }
            Effect::Signal { end, .. } if end.medium == Medium::Port => 1 + WORK_OF_A_REQUEST,
            Effect::Barrier { .. } => 2,
            _ => 1,
        };
        self.effects.iter().map(work).fold(0, u64::saturating_add)
    }
}

impl Transfer {
    pub(super) fn has_packets(&self) -> bool {
        self.sources.iter().chain(&self.destinations).any(|operand| operand.holds_packets)
    }
}

impl Block {
    /// A pipeline, and then its body.
    pub(super) fn all_operations(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().flat_map(|operation| std::iter::once(operation).chain(operation.body()))
    }

    pub(super) fn effects(&self) -> impl Iterator<Item = (&Effect, Origin)> {
        self.all_operations().flat_map(|operation| operation.effects.iter().map(|effect| (effect, operation.origin)))
    }

    fn steps(&self, chunk_bytes: u64, loops: &mut Loops) -> Vec<Step<'_>> {
        let mut steps = Vec::new();
        for operation in &self.operations {
            let Some(pipeline) = operation.pipeline() else {
                steps.extend(operation.effects.iter().map(|effect| Step {
                    effect,
                    window: None,
                    origin: operation.origin,
                }));
                continue;
            };
            let (unit, count) = (pipeline.unit, pipeline.rounds(chunk_bytes) as u32);
            let start = LoopStart {
                offset: span(operation.origin).start,
                variable: Some("round"),
                makes_threads: false,
                first: 0,
                count,
            };
            let mut trip = (count > 1).then(|| loops.start(Trip::OUTSIDE, start));
            for window in (0..u64::from(count)).map(|round| Some(Window { start: round * unit, len: unit })) {
                for inner in &pipeline.body {
                    let origin = Origin::text_in(span(inner.origin), trip.unwrap_or(Trip::OUTSIDE));
                    steps.extend(inner.effects.iter().map(|effect| Step { effect, window, origin }));
                }
                trip = trip.map(Trip::next);
            }
        }
        steps
    }
}

pub(super) fn span(origin: Origin) -> std::ops::Range<usize> {
    if let Origin::Text { start, end, .. } = origin { start as usize..end as usize } else { 0..0 }
}

impl Plan {
    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.gpus.iter().flat_map(|gpu| &gpu.blocks)
    }

    pub(super) fn transfers(&self) -> impl Iterator<Item = (&Transfer, Share)> {
        let effects = self.blocks().flat_map(Block::effects);
        effects.filter_map(
            |(effect, _)| if let Effect::Transfer(transfer, share) = effect { Some((transfer, *share)) } else { None },
        )
    }

    pub(super) fn pipelines(&self) -> impl Iterator<Item = (&Pipeline, Origin)> {
        let operations = self.blocks().flat_map(|block| &block.operations);
        operations.filter_map(|operation| Some((operation.pipeline()?, operation.origin)))
    }

    pub(super) fn piped_transfers(&self) -> impl Iterator<Item = Piped<'_>> {
        self.pipelines().flat_map(|(pipeline, origin)| {
            pipeline.body.iter().flat_map(|operation| &operation.effects).filter_map(move |effect| match *effect {
                Effect::Transfer(ref transfer, share) if !transfer.has_packets() => {
                    Some(Piped { pipeline, origin, transfer, share })
                }
                _ => None,
            })
        })
    }

    fn works(&self, chunk_bytes: u64) -> impl Iterator<Item = (u64, Origin)> {
        let operations = self.blocks().flat_map(|block| &block.operations);
        operations.map(move |operation| (operation.work(chunk_bytes), operation.origin))
    }

    pub(super) fn work(&self, chunk_bytes: u64) -> u64 {
        self.works(chunk_bytes).map(|(work, _)| work).fold(0, u64::saturating_add)
    }

    /// Refuses a size at which the plan is too long, before anything is built.
    fn allow_unrolling(&self, chunk_bytes: u64) -> Result<()> {
        if self.work(chunk_bytes) <= limits::OPERATIONS {
            return Ok(());
        }
        let message = format!(
            "with its pipelines and packets written out, the plan passes the limit of {} operations",
            limits::OPERATIONS
        );
        let longest = self.works(chunk_bytes).max_by_key(|&(work, _)| work);
        Err(self.invalid(message, longest.map_or(self.origin, |(_, origin)| origin)))
    }

    pub(super) fn unroll(&self, chunk_bytes: u64) -> Result<(Vec<Unrolled<'_>>, Loops)> {
        self.allow_unrolling(chunk_bytes)?;
        let (mut all, mut loops) = (Vec::new(), Loops::default());
        for (rank, gpu) in (0..).zip(&self.gpus) {
            for (position, block) in gpu.blocks.iter().enumerate() {
                all.push(Unrolled {
                    rank,
                    position,
                    origin: block.origin,
                    steps: block.steps(chunk_bytes, &mut loops),
                });
            }
        }
        Ok((all, loops))
    }
}
