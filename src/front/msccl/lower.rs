//! Turns a schedule into ordinary threads, buffers, notifies, copies and reduces.

use std::ops::Range;
use std::sync::Arc;

use super::inputs::Inputs;
use super::links::{Fifo, Links, Member, messages};
use super::terms::ScheduleTerms;
use super::{Area, Operand, Placement, Plan, Schedule, Step};
use crate::ir::{
    Action, BufferDecl, BufferIdx, Declarations, Expectation, Model, NotifyId, Profile, Program, Region, Shape,
    ThreadDecl, ThreadEngine, ThreadIdx,
};
use crate::report::{Error, Finding, FindingKind, Report, Result};
use crate::source::Origin;
use crate::wording::counted;

pub(super) struct Lowered {
    pub program: Program,
    /// For each rank.
    pub areas: Vec<Areas>,
}

impl Lowered {
    /// A rank's output, in chunks.
    pub(super) fn output(&self, rank: u32) -> Region {
        let (buffer, chunks) = &self.areas[rank as usize].output;
        Region { buffer: *buffer, start: chunks.start, len: chunks.len() as u32 }
    }
}

/// A buffer, and the chunks of it that an area takes.
pub(super) type Extent = (BufferIdx, Range<u32>);

pub(super) struct Areas {
    pub input: Extent,
    pub output: Extent,
    scratch: Option<Extent>,
}

/// A FIFO's buffer, and the chunks in each of its slots.
#[derive(Clone, Copy)]
struct Slots {
    buffer: BufferIdx,
    chunks: u32,
}

struct Lowering<'a> {
    schedule: &'a Schedule,
    plan: Plan,
    links: &'a Links<'a>,
    model: Model,
    areas: Vec<Areas>,
    slots: Vec<Slots>,
}

/// The chunks of each buffer.
pub(super) fn buffer_chunks(schedule: &Schedule, plan: Plan) -> Result<Vec<u64>> {
    schedule.allow_lowering(plan)?;
    let links = Links::new(schedule, plan.chunks_in_a_message)?;
    let lowering = Lowering::with_buffers(schedule, Plan { chunk_elements: 1, ..plan }, &links)?;
    Ok(lowering.model.declarations.buffers.iter().map(|buffer| buffer.len.into()).collect())
}

/// A launch reports the `caveats` as `Report::with_caveats` says.
pub(super) fn lower(schedule: &Schedule, plan: Plan, caveats: Vec<Finding>) -> Result<Lowered> {
    lower_actions(schedule, plan, caveats, |_| true)
}

/// Only the records and the waits, which alone decide whether it hangs.
pub(super) fn lower_signals(schedule: &Schedule, plan: Plan) -> Result<Program> {
    let is_signal = |action: &Action| action.written().is_none();
    Ok(lower_actions(schedule, Plan { chunk_elements: 1, ..plan }, Vec::new(), is_signal)?.program)
}

fn lower_actions(schedule: &Schedule, plan: Plan, caveats: Vec<Finding>, keep: fn(&Action) -> bool) -> Result<Lowered> {
    schedule.allow_lowering(plan)?;
    let links = &Links::new(schedule, plan.chunks_in_a_message)?;
    let mut lowering = Lowering::with_buffers(schedule, plan, links)?;
    lowering.model.caveats = caveats;
    for (Member { rank, block }, own) in links.members.iter().zip(&links.threads) {
        let (name, notifies) = (format!("rank {rank} tb {}", block.id), own.notify_meanings.len() as u32);
        let thread = ThreadDecl::new(name, notifies, ThreadEngine::default(), block.origin);
        lowering.model.add_thread(thread).map_err(|message| schedule.invalid(message, block.origin))?;
    }
    for thread in links.members.keys() {
        lowering.lower_block(thread, keep)?;
    }
    Ok(Lowered { program: lowering.model.finish()?, areas: lowering.areas })
}

impl<'a> Lowering<'a> {
    fn with_buffers(schedule: &'a Schedule, plan: Plan, links: &'a Links<'a>) -> Result<Self> {
        let mut declarations = Declarations::new(Profile::Generic, Some(schedule.source.clone()));
        let meanings = links.threads.iter().map(|own| own.notify_meanings.clone()).collect();
        declarations.terms = Arc::new(ScheduleTerms::new(schedule, meanings));
        let mut lowering =
            Self { schedule, plan, links, model: Model::new(declarations), areas: Vec::new(), slots: Vec::new() };
        lowering.declare_areas()?;
        links.fifos.iter().try_for_each(|fifo| lowering.declare_slots(fifo))?;
        Ok(lowering)
    }

    fn declare(
        &mut self,
        name: &str,
        label: &'static str,
        title: String,
        chunks: u32,
        origin: Origin,
    ) -> Result<BufferIdx> {
        let Plan { element_type, chunk_elements, .. } = self.plan;
        let len = chunk_elements.saturating_mul(chunks.into());
        if len > u32::MAX.into() {
            let size = element_type.size() as u64;
            let (needed, limit) = (len.saturating_mul(size), u64::from(u32::MAX) * size);
            return Err(Error::TooLarge { what: format!("the chunks of {title}"), needed, limit });
        }
        let shape = Shape::Chunks { elements: chunk_elements as u32, title, label };
        BufferDecl::new(name, element_type, len)
            .and_then(|buffer| self.model.declarations.add_buffer(BufferDecl { shape, ..buffer }))
            .map_err(|message| self.schedule.invalid(message, origin))
    }

    fn declare_areas(&mut self) -> Result<()> {
        let (schedule, geometry, placement) =
            (self.schedule, self.schedule.geometry(self.plan.root), self.plan.placement);
        let inputs = Inputs::new(geometry, self.plan);
        for (rank, own) in (0..).zip(&schedule.ranks) {
            let origin = own.origin.unwrap_or(schedule.origin);
            let mut declare = |name: &'static str, noun: &str, chunks| {
                self.declare(&format!("rank{rank}.{name}"), name, format!("rank {rank}'s {noun}"), chunks, origin)
            };
            let [input, output] = [Area::Input, Area::Output].map(|area| geometry.area(area, rank, placement));
            let (input, output) = match placement {
                Placement::InPlace => {
                    let data = declare("data", "in-place buffer", geometry.chunks)?;
                    ((data, input), (data, output))
                }
                Placement::OutOfPlace => {
                    ((declare("input", "input", input.end)?, input), (declare("output", "output", output.end)?, output))
                }
            };
            let scratch =
                (own.scratch_chunks > 0).then(|| declare("scratch", "scratch", own.scratch_chunks)).transpose()?;

            let elements = self.region(input.0, input.1.clone()).range();
            self.model.declarations.buffers[input.0].initial = Some((elements, inputs.of_rank(rank)));
            if geometry.definition(rank, 0).is_some() {
                let (region, values) = (self.region(output.0, output.1.clone()), inputs.expected_of_rank(rank));
                let suspect = schedule.recounted_step(rank, None).unwrap_or(schedule.origin);
                self.model.expectations.push(Expectation::exact(region, values, suspect));
            }
            for buffer in [output.0].into_iter().chain(scratch) {
                self.model.declarations.buffers[buffer].filler = inputs.unwritten();
            }
            self.areas.push(Areas { input, output, scratch: scratch.map(|buffer| (buffer, 0..own.scratch_chunks)) });
        }
        Ok(())
    }

    fn declare_slots(&mut self, Fifo { from, to, channel, sender, receiver }: &Fifo) -> Result<()> {
        let chunks = sender.messages.iter().chain(&receiver.messages).map(|&(chunks, _)| chunks).max().unwrap_or(1);
        let used =
            sender.messages.len().max(receiver.messages.len()).min(self.schedule.protocol.slots() as usize) as u32;
        let title = format!("the FIFO from rank {from} to rank {to} on channel {channel}");
        let buffer =
            self.declare(&format!("fifo{from}-{to}.{channel}"), "fifo", title, used * chunks, self.schedule.origin)?;
        self.slots.push(Slots { buffer, chunks });
        Ok(())
    }

    fn region(&self, buffer: BufferIdx, chunks: Range<u32>) -> Region {
        let elements = self.plan.chunk_elements as u32;
        Region { buffer, start: chunks.start * elements, len: chunks.len() as u32 * elements }
    }

    /// The chunks of an operand, in its buffer.
    fn locate(&self, rank: u32, operand: Operand, count: u32) -> Result<Extent, String> {
        let areas = &self.areas[rank as usize];
        let (extent, name) = match operand.area {
            Area::Input => (Some(&areas.input), "input"),
            Area::Output => (Some(&areas.output), "output"),
            Area::Scratch => (areas.scratch.as_ref(), "scratch"),
        };
        let end = u64::from(operand.offset) + u64::from(count);
        match extent {
            Some((buffer, chunks)) if end <= chunks.len() as u64 => {
                Ok((*buffer, chunks.start + operand.offset..chunks.start + end as u32))
            }
            _ => {
                let has = counted(extent.map_or(0, |(_, chunks)| chunks.len()), "chunk");
                Err(format!("chunks {}..{end} are out of range: rank {rank}'s {name} has {has}", operand.offset))
            }
        }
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
                allow_overlap(src, dst, self.plan.placement).map_err(refuse)?;
            }
            let parts = |offset, len| {
                let part = |(buffer, chunks): &Extent| {
                    self.region(*buffer, chunks.start + offset..chunks.start + offset + len)
                };
                (src.as_ref().map(part), dst.as_ref().map(part))
            };

            actions.extend(links.awaited[position].map(|index| wait(NotifyId { owner: thread, index })));
            if step.sends || step.receives {
                for (offset, chunks) in messages(step, self.plan.chunks_in_a_message) {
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
        Action::Reduce { operator: self.plan.operator, dst, src }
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
fn refusal(schedule: &Schedule, step: &Step, message: String) -> Error {
    let report = Report::from_iter([schedule.finding(FindingKind::Invalid, message, step.origin, "")]);
    report.with_caveats(&schedule.causes()).into_iter().next().expect("a cause removes no finding").into()
}

fn wait(notify: NotifyId) -> Action {
    Action::Wait { notify, timeout_ms: 0 }
}
