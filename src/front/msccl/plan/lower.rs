//! Turns a plan into ordinary threads, counters, copies and reduces.

use std::collections::HashMap;
use std::sync::Arc;

use super::channels::Channels;
use super::memory::{Memory, Span};
use super::packets::Stretches;
use super::ports::{Lane, Ports, Precedence};
use super::terms::{PlanTerms, Purpose};
use super::unroll::{Step, Unrolled};
use super::{Effect, End, Medium, Plan, Setup, Share, Transfer};
use crate::front::msccl::areas::{Areas, Lowered};
use crate::ir::{
    Action, BufferIdx, CounterIdx, CounterOp, Declarations, Model, OpId, Profile, ThreadDecl, ThreadEngine, ThreadIdx,
    Verb,
};
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::Origin;

struct Lowering<'a> {
    plan: &'a Plan,
    setup: Setup,
    model: Model,
    memory: Memory<'a>,
    channels: Channels<'a>,
    stretches: &'a Stretches,
    counters: HashMap<(u32, Purpose), CounterIdx>,
    ports: Ports,
    precedence: &'a Precedence,
    /// The step that is being lowered.
    origin: Origin,
}

/// What the steps of one block share.
struct Block<'a> {
    unrolled: &'a Unrolled<'a>,
    thread: ThreadIdx,
    lanes: HashMap<End, usize>,
    barriers_passed: HashMap<u32, u32>,
    /// Where a sum is formed that would otherwise overwrite its own sources.
    registers: Option<BufferIdx>,
}

/// A launch reports the `caveats`, and so does a check.
pub(super) fn lower(plan: &Plan, setup: Setup, mut caveats: Vec<Finding>) -> Result<Lowered> {
    let (blocks, loops) = plan.unroll(setup.chunk_bytes())?;
    let mut declarations = Declarations::new(Profile::Generic, Some(plan.source.clone()));
    (declarations.terms, declarations.loops) = (Arc::new(PlanTerms::new(plan)), Arc::new(loops));

    let (mut model, mut areas, ports) = lower_once(plan, setup, &blocks, declarations.clone(), &Precedence::new())?;
    if let Some((precedence, is_sure)) = ports.precedence(&model) {
        (model, areas, _) = lower_once(plan, setup, &blocks, declarations, &precedence)?;
        let message = "blocks share a port and also compete for signals, so its queue was followed in one order only";
        caveats.extend((!is_sure).then(|| plan.finding(FindingKind::NotExplored, message, plan.origin)));
    }
    model.caveats = caveats;
    Ok(Lowered { program: model.finish()?, case: setup.case, areas })
}

fn lower_once(
    plan: &Plan,
    setup: Setup,
    blocks: &[Unrolled],
    declarations: Declarations,
    precedence: &Precedence,
) -> Result<(Model, Vec<Areas>, Ports)> {
    let mut model = Model::new(declarations);
    let memory = Memory::declare(plan, setup, &mut model)?;
    let written = |step: &Step| match step.effect {
        Effect::Transfer(transfer, share) if transfer.has_packets() => {
            memory.spans(transfer, *share, step.window).ok().flatten()
        }
        _ => None,
    };
    let written =
        blocks.iter().flat_map(|block| &block.steps).filter_map(written).flat_map(|[_, destinations]| destinations);
    let stretches = &written.filter(|span| span.packet_chunk.is_some()).collect();
    let (channels, counters, ports, origin) =
        (Channels::new(plan, blocks), HashMap::new(), Ports::default(), plan.origin);
    let mut lowering =
        Lowering { plan, setup, model, memory, channels, stretches, counters, ports, precedence, origin };
    for unrolled in blocks {
        lowering.origin = unrolled.origin;
        let thread =
            lowering.add_thread(unrolled.rank, format!("rank {} block {}", unrolled.rank, unrolled.position))?;
        let mut block =
            Block { unrolled, thread, lanes: HashMap::new(), barriers_passed: HashMap::new(), registers: None };
        unrolled.steps.iter().try_for_each(|&step| lowering.step(&mut block, step))?;
    }
    Ok((lowering.model, lowering.memory.areas, lowering.ports))
}

impl Lowering<'_> {
    fn refuse(&self, message: String) -> Error {
        self.plan.invalid(message, self.origin)
    }

    fn add_thread(&mut self, rank: u32, name: String) -> Result<ThreadIdx> {
        let thread = ThreadDecl { rank: Some(rank), ..ThreadDecl::new(name, 0, ThreadEngine::default(), self.origin) };
        self.model.add_thread(thread).map_err(|message| self.refuse(message))
    }

    fn push(&mut self, thread: ThreadIdx, action: Action) -> Result<OpId> {
        self.model.push(thread, action, self.origin).map_err(|message| self.refuse(message))
    }

    fn count(&mut self, thread: ThreadIdx, verb: Verb, counter: CounterIdx, amount: u32) -> Result<OpId> {
        self.push(thread, Action::Count(CounterOp::new(verb, counter, amount)))
    }

    fn counter(&mut self, rank: u32, purpose: Purpose) -> Result<CounterIdx> {
        if let Some(&known) = self.counters.get(&(rank, purpose)) {
            return Ok(known);
        }
        let declared = purpose.declare(self.plan, rank, &self.channels);
        let counter =
            self.model.declarations.add_described_counter(declared).map_err(|message| self.refuse(message))?;
        self.counters.insert((rank, purpose), counter);
        Ok(counter)
    }

    fn step(&mut self, block: &mut Block, Step { effect, window, origin }: Step) -> Result<()> {
        self.origin = origin;
        let (rank, thread) = (block.unrolled.rank, block.thread);
        let by_one = |this: &mut Self, thread, verb, (rank, purpose), is_relaxed| {
            let counter = this.counter(rank, purpose)?;
            this.push(thread, Action::Count(CounterOp { is_relaxed, ..CounterOp::new(verb, counter, 1) })).map(drop)
        };
        match *effect {
            Effect::Transfer(ref transfer, share) => {
                let spans = self.memory.spans(transfer, share, window).map_err(|message| self.refuse(message))?;
                spans.map_or(Ok(()), |spans| self.transfer(block, transfer, spans))
            }
            Effect::Signal { end, is_relaxed } => {
                let partner = self.channels.partner(end);
                let is_relaxed =
                    partner.is_some_and(|partner| self.channels.next_meets_a_relaxed_wait(partner)) || is_relaxed;
                let target =
                    partner.map_or((rank, Purpose::Unpaired(end)), |partner| (partner.rank, Purpose::Channel(partner)));
                let port = Some(end).filter(|end| end.medium == Medium::Port);
                self.through(block, port, |this, _, thread| by_one(this, thread, Verb::Add, target, is_relaxed))
            }
            Effect::Wait { end, is_relaxed } => {
                by_one(self, thread, Verb::Take, (rank, Purpose::Channel(end)), is_relaxed)
            }
            Effect::Release(id) => by_one(self, thread, Verb::Add, (rank, Purpose::Semaphore(id)), false),
            Effect::Acquire(id) => by_one(self, thread, Verb::Take, (rank, Purpose::Semaphore(id)), false),
            Effect::Barrier { id, blocks } => {
                let (counter, passed) =
                    (self.counter(rank, Purpose::Barrier(id))?, block.barriers_passed.entry(id).or_default());
                *passed += 1;
                self.count(thread, Verb::Add, counter, 1)?;
                self.count(thread, Verb::AwaitAtLeast, counter, blocks.saturating_mul(*passed)).map(drop)
            }
            Effect::Flush(end) => {
                let lane = self.lane(block, end)?;
                let Lane { served, ref requests, .. } = self.ports.lanes[lane];
                let flush = self.count(thread, Verb::AwaitAtLeast, served, requests.len() as u32)?;
                self.follow_other_lanes(thread, flush, lane)
            }
            Effect::Pipeline(_) => unreachable!("a step is no pipeline"),
        }
    }

    fn lane(&mut self, block: &mut Block, end: End) -> Result<usize> {
        if let Some(&known) = block.lanes.get(&end) {
            return Ok(known);
        }
        let (lane, &Unrolled { rank, position, .. }) = (self.ports.lanes.len(), block.unrolled);
        let thread = self.add_thread(rank, format!("port {} for rank {rank} block {position}", end.index))?;
        let (queued, served) =
            (self.counter(rank, Purpose::Queued(block.thread, end))?, self.counter(rank, Purpose::Served(lane))?);
        self.ports.lanes.push(Lane { end, thread, queued, served, requests: Vec::new() });
        block.lanes.insert(end, lane);
        Ok(lane)
    }

    /// Makes `thread` wait for what other blocks had queued on the lane's port before the operation `at`.
    fn follow_other_lanes(&mut self, thread: ThreadIdx, at: OpId, lane: usize) -> Result<()> {
        let earlier = self.precedence.get(self.ports.uses.len()).map_or(&[][..], Vec::as_slice);
        self.ports.uses.push((at, lane));
        for &(other, requests) in earlier {
            let served = self.counter(self.ports.lanes[lane].end.rank, Purpose::Served(other))?;
            self.count(thread, Verb::AwaitAtLeast, served, requests)?;
        }
        Ok(())
    }

    /// Has `work` done by a port's queue, or with none by the block itself.
    fn through(
        &mut self,
        block: &mut Block,
        port: Option<End>,
        work: impl FnOnce(&mut Self, &mut Block, ThreadIdx) -> Result<()>,
    ) -> Result<()> {
        let Some(end) = port else { return work(self, block, block.thread) };
        let lane = self.lane(block, end)?;
        let Lane { thread, queued, served, .. } = self.ports.lanes[lane];
        let request = self.count(block.thread, Verb::Add, queued, 1)?;
        self.ports.lanes[lane].requests.push(request);
        self.count(thread, Verb::Take, queued, 1)?;
        self.follow_other_lanes(thread, request, lane)?;
        work(self, block, thread)?;
        self.count(thread, Verb::Add, served, 1).map(drop)
    }

    fn transfer(
        &mut self,
        block: &mut Block,
        transfer: &Transfer,
        [sources, destinations]: [Vec<Span>; 2],
    ) -> Result<()> {
        for (operand, &span) in transfer.sources.iter().zip(&sources).filter(|_| transfer.awaits_packets) {
            self.flags(block.thread, Verb::AwaitAtLeast, operand.rank, span)?;
        }
        self.through(block, transfer.port, |this, block, thread| {
            let value = this.value(block, thread, &sources, &destinations)?;
            for (operand, &span) in transfer.destinations.iter().zip(&destinations) {
                if span != value {
                    this.combine(thread, false, span, value)?;
                    this.flags(thread, Verb::Add, operand.rank, span)?;
                }
            }
            Ok(())
        })
    }

    /// Raises or awaits the flags of a span, if it holds packets.
    fn flags(&mut self, thread: ThreadIdx, verb: Verb, rank: u32, span: Span) -> Result<()> {
        let Some(size) = span.packet_chunk else { return Ok(()) };
        for start in self.stretches.of(span) {
            let counter = self.counter(rank, Purpose::Packets { start, chunk: start / size })?;
            self.count(thread, verb, counter, 1)?;
        }
        Ok(())
    }

    /// Forms the sum of the sources, and returns where it is. No other destination overlaps that.
    fn value(&mut self, block: &mut Block, thread: ThreadIdx, sources: &[Span], destinations: &[Span]) -> Result<Span> {
        let is_apart =
            |place: Span, others: &[Span]| others.iter().all(|&other| other == place || !other.overlaps(place));
        if let &[source] = sources {
            return match is_apart(source, destinations) {
                true => Ok(source),
                false => Err(self.refuse(
                    "the source and the destination overlap in part, so the block's lanes would race".to_owned(),
                )),
            };
        }
        // The first addition commutes, so the sum can start in either of its terms.
        let (first, mut terms) = (destinations[0], sources.to_vec());
        if terms[1] == first {
            terms.swap(0, 1);
        }
        let is_safe = is_apart(first, &terms[..1])
            && is_apart(first, destinations)
            && !terms[1..].iter().any(|term| term.overlaps(first));
        let sum = if is_safe {
            first
        } else {
            Span { buffer: self.registers(block)?, start: 0, len: first.len, packet_chunk: None }
        };
        for (position, &term) in terms.iter().enumerate().filter(|&(_, &term)| term != sum) {
            self.combine(thread, position > 0, sum, term)?;
        }
        Ok(sum)
    }

    fn registers(&mut self, block: &mut Block) -> Result<BufferIdx> {
        if let Some(known) = block.registers {
            return Ok(known);
        }
        let &Unrolled { rank, position, ref steps, .. } = block.unrolled;
        let chunks = |step: &Step| match *step.effect {
            Effect::Transfer(ref transfer, Share { runs, .. }) if transfer.sources.len() > 1 => {
                transfer.chunks.div_ceil(runs)
            }
            _ => 0,
        };
        let names =
            (&*format!("rank{rank}.block{position}.sum"), "sum", format!("the sum of rank {rank} block {position}"));
        let buffer = self.setup.case.declare(
            &mut self.model,
            names,
            steps.iter().map(chunks).max().unwrap_or(1),
            self.origin,
        )?;
        Ok(*block.registers.insert(buffer))
    }

    fn combine(&mut self, thread: ThreadIdx, adds: bool, to: Span, from: Span) -> Result<()> {
        let operator = self.setup.case.operator;
        to.beside(from).try_for_each(|[dst, src]| {
            self.push(thread, if adds { Action::Reduce { operator, dst, src } } else { Action::Copy { dst, src } })
                .map(drop)
        })
    }
}
