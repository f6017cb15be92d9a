//! Lays threads out in the state binding, and turns their operations into instructions.

use std::collections::HashMap;
use std::ops::Range;

use super::barriers::Barrier;
use super::bulk::Transfer;
use super::counters::{Counter, Users};
use super::settings::Settings;
use super::transfers::Transfers;
use super::variant::Variant;
use crate::gpu::{Memory, Tuning};
use crate::ir::{Action, Declarations, GroupIdx, Meeting, NotifyId, Operation, PerCounter, PerThread, ThreadIdx};
use crate::wgsl::layout::*;

/// Roughly what an instruction costs, without its transfer.
pub(super) const INSTRUCTION_FUEL: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct ThreadSlot {
    /// The address of its record, by which the shaders know it.
    pub record: u32,
    pub workgroup: u32,
    pub first_pc: u32,
}

impl ThreadSlot {
    pub(super) fn notify(self, index: u32) -> u32 {
        self.record + THREAD_NOTIFIES + index
    }
}

/// The state is: status, workgroups, threads with their notifies, counters, barriers, the journal and the bulk queue.
pub(super) struct Encoding {
    pub threads: PerThread<ThreadSlot>,
    /// Those after them are asynchronous copies.
    pub user_threads: usize,
    pub workgroups: u32,
    pub settings: Settings,
    /// The state at the start, before any thread is made ready.
    pub image: Vec<u32>,
    pub counters: PerCounter<Counter>,
    pub barriers: HashMap<GroupIdx, Barrier>,
    /// By pc, in ascending order.
    pub bulk: Vec<(u32, Transfer)>,
    pub variant: Variant,
    /// Roughly what all instructions would cost one workgroup.
    pub fuel: u64,
    line_words: usize,
}

struct Encoder<'a> {
    declarations: &'a Declarations,
    transfers: Transfers<'a>,
    encoding: Encoding,
}

pub(super) fn encode(
    declarations: &Declarations,
    operations: &PerThread<&[Operation]>,
    memory: &Memory,
    tuning: &Tuning,
    workgroups: u32,
) -> (Encoding, Vec<Instruction>) {
    let peers = workgroups > 1;
    let polling = peers && workgroups as usize == operations.len();
    let user_threads = user_threads(declarations, operations);
    let inbox_slots = (user_threads as u32).div_ceil(workgroups).next_power_of_two();
    let workgroup_words = match peers && !polling {
        true => WORKGROUP_INBOX + inbox_slots.next_multiple_of(tuning.line_words),
        false => WORKGROUP_INBOX_TAIL,
    };
    let mut encoding = Encoding::new(Variant { peers, polling, ..Variant::default() }, workgroups, workgroup_words);
    encoding.settings.inbox_mask = inbox_slots - 1;
    encoding.line_words = if peers { tuning.line_words as usize } else { 1 };
    encoding.user_threads = user_threads;
    let users = Users::of_each(declarations.counters.len(), operations);
    encoding.variant.waiter_lists = !polling && users.iter().any(Users::has_several_waiters);
    let code_length = operations.iter().map(|own| own.len() + 1).sum::<usize>() + operations.len() - user_threads;
    let mut encoder = Encoder { declarations, transfers: Transfers::new(memory, tuning, code_length), encoding };
    encoder.place_threads(operations);
    let counters = declarations.counters.iter().zip(users);
    encoder.encoding.counters =
        counters.map(|(declared, users)| Counter::place(&mut encoder.encoding, declared, users)).collect();

    let mut code = Vec::with_capacity(code_length);
    for (thread, own) in operations.iter_enumerated() {
        let is_a_copy = usize::from(thread) >= user_threads;
        if is_a_copy {
            let add = own.iter().find_map(|operation| operation.action().counter_op()).expect("a copy ends in an add");
            code.push(Instruction { a: encoder.encoding.counters[add.counter].word, ..bare(OPCODE_LAG) });
        }
        code.extend(own.iter().map(|operation| encoder.instruction(thread, operation.action())));
        code.push(Instruction { a: is_a_copy.into(), ..bare(OPCODE_END) });
    }
    if peers {
        mark_publishers(&mut code, polling);
    }

    let Encoder { mut encoding, transfers, .. } = encoder;
    if encoding.variant.delays {
        encoding.place_journal();
    }
    if encoding.variant.bulk_transfers {
        let pcs = (0..).zip(&code).filter(|(_, instruction)| instruction.head == OPCODE_BULK_TRANSFER);
        encoding.bulk = pcs.map(|(pc, instruction)| (pc, transfers.bulk[instruction.a as usize])).collect();
        encoding.settings.bulk_queue = encoding.reserve_lines(encoding.bulk.len().min(operations.len()));
    }
    encoding.fuel += transfers.fuel;
    code.extend(transfers.views);
    (encoding, code)
}

pub(super) fn user_threads(declarations: &Declarations, operations: &PerThread<&[Operation]>) -> usize {
    declarations.threads.raw[..operations.len()].partition_point(|thread| thread.starter.is_none())
}

fn bare(head: u32) -> Instruction {
    Instruction { head, a: 0, b: 0, c: 0 }
}

/// A fence right after a transfer is cheaper than one that the next instruction asks for.
fn mark_publishers(code: &mut [Instruction], polling: bool) {
    for pc in 1..code.len() {
        let (opcode, next) = (code[pc - 1].head & FIELD_MASK, code[pc].head);
        // Otherwise a barrier's member first arrives within its workgroup.
        let signals = next & CROSSES != 0 && (polling || next & FIELD_MASK != OPCODE_BARRIER);
        if signals && matches!(opcode, OPCODE_SMALL_TRANSFER | OPCODE_WIDE_TRANSFER) {
            code[pc - 1].head |= PUBLISHES;
        }
    }
}

impl Encoding {
    fn new(variant: Variant, workgroups: u32, workgroup_words: u32) -> Self {
        Self {
            threads: PerThread::new(),
            user_threads: 0,
            workgroups,
            settings: Settings { canary_trips: CANARY_LENGTH, workgroup_words, ..Settings::default() },
            image: vec![0; (STATUS_WORDS + workgroups * workgroup_words) as usize],
            counters: PerCounter::new(),
            barriers: HashMap::new(),
            bulk: Vec::new(),
            variant,
            fuel: 0,
            line_words: 1,
        }
    }

    /// Workgroups that only count themselves. They share one record, which has no thread.
    pub(super) fn census(variant: Variant, tuning: &Tuning) -> Self {
        let mut encoding = Self::new(variant, tuning.resident, 0);
        let record = encoding.reserve(WORKGROUP_INBOX as usize + 1);
        encoding.image[(record + WORKGROUP_STARTED_HERE) as usize] = record;
        encoding.settings.census_polls = tuning.census_polls;
        encoding
    }

    pub(super) fn workgroup_record(&self, workgroup: u32) -> u32 {
        STATUS_WORDS + workgroup * self.settings.workgroup_words
    }

    pub(super) fn reserve(&mut self, words: usize) -> u32 {
        let start = self.image.len();
        self.image.resize(start + words, 0);
        start as u32
    }

    /// Reserves words that share no cache line with others, where workgroups would contend for it.
    pub(super) fn reserve_lines(&mut self, words: usize) -> u32 {
        self.image.resize(self.image.len().next_multiple_of(self.line_words), 0);
        self.reserve(words.next_multiple_of(self.line_words))
    }

    /// When it overflows the host reads all threads' records. With this much room, that costs no more than a
    /// few times the switches that filled it.
    fn place_journal(&mut self) {
        let room = (self.threads.len() / 256).max(64);
        (self.settings.journal, self.settings.journal_room) = (self.reserve_lines(room * 2), room as u32);
    }

    /// Empty in a program without delays, which comes to rest only once.
    pub(super) fn journal(&self) -> Range<u32> {
        self.settings.journal..self.settings.journal + self.settings.journal_room * 2
    }
}

impl Encoder<'_> {
    fn place_threads(&mut self, operations: &PerThread<&[Operation]>) {
        let mut first_pc = 0;
        for (thread, own) in operations.iter_enumerated() {
            let encoding = &mut self.encoding;
            let declared = &self.declarations.threads[thread];
            let before = if encoding.variant.waiter_lists { THREAD_BACK_TO_REACHED } else { 0 };
            let words = (before + THREAD_NOTIFIES + declared.notifies) as usize;
            let (record, workgroup) = if let Some(starter) = declared.starter {
                (encoding.reserve(words) + before, encoding.threads[starter].workgroup)
            } else {
                // Neighbours talk to each other most, so they share a workgroup.
                let workgroup =
                    (usize::from(thread) as u64 * u64::from(encoding.workgroups) / encoding.user_threads as u64) as u32;
                let unfinished = encoding.workgroup_record(workgroup) + WORKGROUP_UNFINISHED;
                encoding.image[unfinished as usize] += 1;
                (encoding.reserve_lines(words) + before, workgroup)
            };
            encoding.image[(record + THREAD_PC) as usize] = first_pc;
            encoding.threads.push(ThreadSlot { record, workgroup, first_pc });
            first_pc += own.len() as u32 + 1 + u32::from(declared.starter.is_some());
        }
    }

    fn instruction(&mut self, thread: ThreadIdx, action: &Action) -> Instruction {
        let own = self.encoding.threads[thread];
        self.encoding.fuel += INSTRUCTION_FUEL;
        let variant = &mut self.encoding.variant;
        match *action {
            Action::Record(NotifyId { owner, index }) => {
                variant.notifies = true;
                let target = self.encoding.threads[owner];
                let crosses = if target.workgroup == own.workgroup { 0 } else { CROSSES };
                Instruction {
                    head: OPCODE_RECORD | crosses,
                    a: target.notify(index),
                    b: target.record,
                    c: target.workgroup,
                }
            }
            Action::Wait { notify, .. } => {
                variant.notifies = true;
                Instruction { a: own.notify(notify.index), ..bare(OPCODE_WAIT) }
            }
            Action::Barrier(Meeting { group, .. }) => {
                variant.barriers = true;
                if !self.encoding.barriers.contains_key(&group) {
                    let barrier = Barrier::place(&mut self.encoding, &self.declarations.groups[group]);
                    self.encoding.barriers.insert(group, barrier);
                }
                self.encoding.barriers[&group].instruction(thread)
            }
            Action::Count(op) if op.is_void() => bare(OPCODE_SKIP),
            Action::Count(op) => {
                variant.counters = true;
                self.encoding.counters[op.counter].instruction(op, own.workgroup)
            }
            Action::Start { copy, .. } => {
                variant.async_copies = true;
                let copy = ThreadIdx::from(self.encoding.user_threads + usize::from(copy));
                Instruction { a: self.encoding.threads[copy].record, ..bare(OPCODE_START) }
            }
            Action::Delay { .. } => {
                variant.delays = true;
                bare(OPCODE_DELAY)
            }
            Action::Read { .. } | Action::Release(_) | Action::Acquire(_) => {
                unreachable!("a program with a host is only ever checked")
            }
            Action::Copy { dst, src } if dst == src => bare(OPCODE_SKIP),
            Action::Copy { dst, src } => self.transfers.between_ranges(variant, None, dst, src),
            Action::Reduce { operator, dst, src } => self.transfers.between_ranges(variant, Some(operator), dst, src),
            Action::Fill { dst, bits } => self.transfers.fill_range(variant, dst, bits),
            Action::Tensor(ref op) => self.transfers.tensor_op(variant, op),
        }
    }
}
