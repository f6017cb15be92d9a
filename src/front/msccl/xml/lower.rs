//! Turns a schedule into ordinary threads, buffers, notifies, copies and reduces.

use std::ops::Range;
use std::sync::Arc;

use super::links::{Fifo, Links, Member, messages};
use super::terms::ScheduleTerms;
use super::{Algorithm, Area, Operand, Placement, Rank, Setup, Step};
use crate::front::msccl::areas::{Areas, Extent, Lowered, Request};
use crate::front::msccl::call::Case;
use crate::ir::{
    Action, BufferIdx, Declarations, Model, NotifyId, Profile, Program, Region, ThreadDecl, ThreadEngine, ThreadIdx,
};
use crate::report::{Error, Finding, FindingKind, Report, Result};

/// A FIFO's buffer, and the chunks in each of its slots.
#[derive(Clone, Copy)]
struct Slots {
    buffer: BufferIdx,
    chunks: u32,
}

struct Lowering<'a> {
    schedule: &'a Algorithm,
    setup: Setup,
    case: Case,
    links: &'a Links<'a>,
    model: Model,
    areas: Vec<Areas>,
    slots: Vec<Slots>,
}

/// The chunks of each buffer.
pub(super) fn buffer_chunks(schedule: &Algorithm, setup: Setup) -> Result<Vec<u64>> {
    schedule.allow_lowering(setup)?;
    let links = Links::new(schedule, setup.chunks_in_a_message)?;
    let lowering = Lowering::with_buffers(schedule, Setup { chunk_elements: 1, ..setup }, &links)?;
    Ok(lowering.model.declarations.buffers.iter().map(|buffer| buffer.len.into()).collect())
}

/// A launch reports the `caveats` as `Report::with_caveats` says.
pub(super) fn lower(schedule: &Algorithm, setup: Setup, caveats: Vec<Finding>) -> Result<Lowered> {
    lower_actions(schedule, setup, caveats, |_| true)
}

/// Only the records and the waits, which alone decide whether it hangs.
pub(super) fn lower_signals(schedule: &Algorithm, setup: Setup) -> Result<Program> {
    let is_signal = |action: &Action| action.written().is_none();
    Ok(lower_actions(schedule, Setup { chunk_elements: 1, ..setup }, Vec::new(), is_signal)?.program)
}

fn lower_actions(
    schedule: &Algorithm,
    setup: Setup,
    caveats: Vec<Finding>,
    keep: fn(&Action) -> bool,
) -> Result<Lowered> {
    schedule.allow_lowering(setup)?;
    let links = &Links::new(schedule, setup.chunks_in_a_message)?;
    let mut lowering = Lowering::with_buffers(schedule, setup, links)?;
    lowering.model.caveats = caveats;
    for (Member { rank, block }, own) in links.members.iter().zip(&links.threads) {
        let (name, notifies) = (format!("rank {rank} tb {}", block.id), own.notify_meanings.len() as u32);
        let thread = ThreadDecl::new(name, notifies, ThreadEngine::default(), block.origin);
        lowering.model.add_thread(thread).map_err(|message| schedule.invalid(message, block.origin))?;
    }
    for thread in links.members.keys() {
        lowering.lower_block(thread, keep)?;
    }
    Ok(Lowered { program: lowering.model.finish()?, case: lowering.case, areas: lowering.areas })
}

impl<'a> Lowering<'a> {
    fn with_buffers(schedule: &'a Algorithm, setup: Setup, links: &'a Links<'a>) -> Result<Self> {
        let mut declarations = Declarations::new(Profile::Generic, Some(schedule.source.clone()));
        let meanings = links.threads.iter().map(|own| own.notify_meanings.clone()).collect();
        declarations.terms = Arc::new(ScheduleTerms::new(schedule, meanings));
        let mut lowering = Self {
            schedule,
            setup,
            case: schedule.case(setup),
            links,
            model: Model::new(declarations),
            areas: Vec::new(),
            slots: Vec::new(),
        };
        lowering.declare_areas()?;
        links.fifos.iter().try_for_each(|fifo| lowering.declare_slots(fifo))?;
        Ok(lowering)
    }

    fn declare_areas(&mut self) -> Result<()> {
        let (schedule, case) = (self.schedule, self.case);
        let request = |(rank, own): (u32, &Rank)| {
            let [input, output] =
                [Area::Input, Area::Output].map(|area| case.geometry.area(area, rank, case.placement));
            let (origin, suspect) =
                (own.origin.unwrap_or(schedule.origin), schedule.recounted_step(rank, None).unwrap_or(schedule.origin));
            Request { input, output, scratch_chunks: own.scratch_chunks, scratch_elements: None, origin, suspect }
        };
        self.areas = case.declare_areas(&mut self.model, (0..).zip(&schedule.ranks).map(request))?;
        Ok(())
    }

    fn declare_slots(&mut self, Fifo { from, to, channel, sender, receiver }: &Fifo) -> Result<()> {
        let chunks = sender.messages.iter().chain(&receiver.messages).map(|&(chunks, _)| chunks).max().unwrap_or(1);
        let used =
            sender.messages.len().max(receiver.messages.len()).min(self.schedule.protocol.slots() as usize) as u32;
        let title = format!("the FIFO from rank {from} to rank {to} on channel {channel}");
        let buffer = self.case.declare(
            &mut self.model,
            (&format!("fifo{from}-{to}.{channel}"), "fifo", title),
            used * chunks,
            self.schedule.origin,
        )?;
        self.slots.push(Slots { buffer, chunks });
        Ok(())
    }

    fn region(&self, buffer: BufferIdx, chunks: Range<u32>) -> Region {
        self.case.region((buffer, chunks))
    }

    /// The chunks of an operand, in its buffer.
    fn locate(&self, rank: u32, operand: Operand, count: u32) -> Result<Extent, String> {
        let extent = self.areas[rank as usize].of(operand.area);
        operand.area.allow(rank, extent.map_or(0, |(_, chunks)| chunks.len() as u32), operand.offset, count)?;
        let (buffer, chunks) = extent.expect("an area that holds chunks has a buffer");
        Ok((*buffer, chunks.start + operand.offset..chunks.start + operand.offset + count))
    }

    fn lower_block(&mut self, thread: ThreadIdx, keep: fn(&Action) -> bool) -> Result<()> {
        let (schedule, Member { rank, block }, links) =
            (self.schedule, self.links.members[thread], &self.links.threads[thread]);
        let (mut received, mut sent) = (0, 0);
        let mut actions = Vec::new();
        for (position, step) in block.steps.iter().enumerate() {
            let refuse = |message| refusal(schedule, step, message);
            let locate = |operand: Option<Operand>| {
                operand.filter(|_| step.count > 0).map(|operand| self.locate(rank, operand, step.count)).transpose()
            };
            let (src, dst) = (locate(step.src).map_err(refuse)?, locate(step.dst).map_err(refuse)?);
            if let Some((src, dst)) = src.as_ref().zip(dst.as_ref()) {
                allow_overlap(src, dst, self.setup.placement).map_err(refuse)?;
            }
            let parts = |offset, len| {
                let part = |(buffer, chunks): &Extent| {
                    self.region(*buffer, chunks.start + offset..chunks.start + offset + len)
                };
                (src.as_ref().map(part), dst.as_ref().map(part))
            };

            actions.extend(links.awaited[position].map(|index| wait(NotifyId { owner: thread, index })));
            if step.sends || step.receives {
                for (offset, chunks) in messages(step, self.setup.chunks_in_a_message) {
                    let incoming = links.incoming.filter(|_| step.receives).map(|fifo| (fifo, received));
                    let outgoing = links.outgoing.filter(|_| step.sends).map(|fifo| (fifo, sent));
                    self.message(&mut actions, incoming, outgoing, parts(offset, chunks), chunks);
                    received += u32::from(step.receives);
                    sent += u32::from(step.sends);
                }
            } else if let (Some(src), Some(dst)) = parts(0, step.count) {
                actions.push(if step.accumulates { self.reduce(dst, src) } else { Action::Copy { dst, src } });
            }
            actions.extend(links.released[position].iter().copied().map(Action::Record));
            for action in actions.drain(..).filter(keep) {
                self.model.push(thread, action, step.origin).map_err(refuse)?;
            }
        }
        Ok(())
    }

    fn reduce(&self, dst: Region, src: Region) -> Action {
        Action::Reduce { operator: self.setup.operator, dst, src }
    }

    /// One message of a step. `incoming` and `outgoing` are a FIFO and the message's number in it.
    fn message(
        &self,
        actions: &mut Vec<Action>,
        incoming: Option<(usize, u32)>,
        outgoing: Option<(usize, u32)>,
        (src, dst): (Option<Region>, Option<Region>),
        chunks: u32,
    ) {
        let (fifos, depth) = (&self.links.fifos, self.schedule.protocol.slots());
        let slot = |(fifo, number): (usize, u32)| {
            let first = number % depth * self.slots[fifo].chunks;
            self.region(self.slots[fifo].buffer, first..first + chunks)
        };
        if let Some((fifo, number)) = incoming {
            actions.extend(fifos[fifo].receiver.notify(number % depth).map(wait));
        }
        if let Some((fifo, number)) = outgoing.filter(|&(_, number)| number >= depth) {
            actions.extend(fifos[fifo].sender.notify(number % depth).map(wait));
        }

        let value = match (incoming.map(slot), src) {
            (Some(message), Some(src)) => {
                // The slot is the receiver's until it is freed, so the sum can be formed there.
                let (sum, term) = if dst == Some(src) { (src, message) } else { (message, src) };
                actions.push(self.reduce(sum, term));
                Some(sum)
            }
            (message, src) => message.or(src),
        };
        for target in [dst, outgoing.map(slot)].into_iter().flatten() {
            actions.extend(value.filter(|&value| value != target).map(|src| Action::Copy { dst: target, src }));
        }

        if let Some((fifo, number)) = outgoing {
            actions.extend(fifos[fifo].receiver.notify(number % depth).map(Action::Record));
        }
        if let Some((fifo, number)) = incoming {
            let sender = &fifos[fifo].sender;
            let is_reused = ((number + depth) as usize) < sender.messages.len();
            actions.extend(sender.notify(number % depth).filter(|_| is_reused).map(Action::Record));
        }
    }
}

fn allow_overlap((from, src): &Extent, (to, dst): &Extent, placement: Placement) -> Result<(), String> {
    if from != to || src == dst || src.end <= dst.start || dst.end <= src.start {
        return Ok(());
    }
    Err(format!(
        "{placement}, the source (chunks {src:?}) and the destination (chunks {dst:?}) partly overlap; the runtimes move \
         a step's chunks upwards or all at once, so one may be overwritten before it is read"
    ))
}

/// The error of a step, with any rule of the runtimes that has changed the step.
fn refusal(schedule: &Algorithm, step: &Step, message: String) -> Error {
    let report = Report::from_iter([schedule.finding(FindingKind::Invalid, message, step.origin, "")]);
    report.with_caveats(&schedule.causes()).into_iter().next().expect("a cause removes no finding").into()
}

fn wait(notify: NotifyId) -> Action {
    Action::Wait { notify, timeout_ms: 0 }
}
