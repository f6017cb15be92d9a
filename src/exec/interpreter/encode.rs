//! Lays threads out in the state binding, and turns their operations into instructions.

use std::collections::HashMap;
use std::ops::Range;

use super::transfers::Transfers;
use super::variant::Variant;
use crate::gpu::{Memory, Tuning};
use crate::ir::{Action, Declarations, GroupIdx, Meeting, NotifyId, Operation, PerThread, ThreadIdx};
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

/// The state is: status, workgroups, threads with their notifies, barrier groups, the journal, transfer jobs.
pub(super) struct Encoding {
    pub threads: PerThread<ThreadSlot>,
    pub workgroups: u32,
    pub workgroup_words: u32,
    /// The state at the start, before any thread is made ready. The jobs lie beyond it.
    pub image: Vec<u32>,
    pub state_words: u64,
    pub semaphores: HashMap<GroupIdx, u32>,
    /// Empty in a program without delays, which comes to rest only once.
    pub journal: Range<u32>,
    pub variant: Variant,
    /// Roughly what all instructions would cost one workgroup.
    pub fuel: u64,
}

struct Encoder<'a> {
    declarations: &'a Declarations,
    transfers: Transfers<'a>,
    line_words: usize,
    /// A follower's instruction for each barrier, and the list that a leader has in it.
    groups: HashMap<GroupIdx, Instruction>,
    followers: HashMap<(GroupIdx, ThreadIdx), u32>,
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
    let inbox_slots = (operations.len() as u32).div_ceil(workgroups).next_power_of_two();
    let workgroup_words = match peers && !polling {
        true => WORKGROUP_INBOX + inbox_slots.next_multiple_of(tuning.line_words),
        false => WORKGROUP_INBOX_TAIL,
    };
    let mut image = vec![0; (STATUS_WORDS + workgroups * workgroup_words) as usize];
    image[STATUS_WORKGROUP_WORDS as usize] = workgroup_words;
    image[STATUS_INBOX_MASK as usize] = inbox_slots - 1;
    let variant = Variant { peers, polling, ..Variant::default() };
    let code_length = operations.iter().map(|own| own.len() + 1).sum();
    let mut encoder = Encoder {
        declarations,
        transfers: Transfers::new(memory, tuning, code_length),
        line_words: if peers { tuning.line_words as usize } else { 1 },
        groups: HashMap::new(),
        followers: HashMap::new(),
        encoding: Encoding {
            threads: PerThread::new(),
            workgroups,
            workgroup_words,
            image,
            state_words: 0,
            semaphores: HashMap::new(),
            journal: 0..0,
            fuel: 0,
            variant,
        },
    };
    encoder.place_threads(operations);

    let mut code = Vec::with_capacity(code_length);
    for (thread, own) in operations.iter_enumerated() {
        code.extend(own.iter().map(|operation| encoder.instruction(thread, operation.action())));
        code.push(bare(OPCODE_END));
    }

    if encoder.encoding.variant.delays {
        encoder.place_journal();
    }
    let Encoder { mut encoding, transfers, .. } = encoder;
    encoding.fuel += transfers.fuel;
    code.extend(transfers.views);
    encoding.image[STATUS_JOBS as usize] = encoding.image.len() as u32;
    encoding.state_words = encoding.image.len() as u64 + u64::from(tuning.wide_workgroups * JOB_WORDS);
    (encoding, code)
}

fn bare(head: u32) -> Instruction {
    Instruction { head, a: 0, b: 0, c: 0 }
}

impl Encoding {
    pub(super) fn workgroup_record(&self, workgroup: u32) -> u32 {
        STATUS_WORDS + workgroup * self.workgroup_words
    }
}

impl Encoder<'_> {
    /// Reserves words that share no cache line with others, where workgroups would contend for it.
    fn reserve(&mut self, words: usize) -> u32 {
        let image = &mut self.encoding.image;
        let start = image.len();
        image.resize(start + words.next_multiple_of(self.line_words), 0);
        start as u32
    }

    fn place_threads(&mut self, operations: &PerThread<&[Operation]>) {
        let mut first_pc = 0;
        for (thread, own) in operations.iter_enumerated() {
            let record = self.reserve((THREAD_NOTIFIES + self.declarations.threads[thread].notifies) as usize);
            let encoding = &mut self.encoding;
            // Neighbours talk to each other most, so they share a workgroup.
            let workgroup =
                (usize::from(thread) as u64 * u64::from(encoding.workgroups) / operations.len() as u64) as u32;
            let unfinished = encoding.workgroup_record(workgroup) + WORKGROUP_UNFINISHED;
            encoding.image[unfinished as usize] += 1;
            encoding.image[(record + THREAD_PC) as usize] = first_pc;
            encoding.threads.push(ThreadSlot { record, workgroup, first_pc });
            first_pc += own.len() as u32 + 1;
        }
    }

    /// When it overflows the host reads all threads' records. With this much room, that costs no more than a
    /// few times the switches that filled it.
    fn place_journal(&mut self) {
        let room = (self.encoding.threads.len() / 256).max(64);
        let start = self.reserve(room * 2);
        self.encoding.journal = start..start + room as u32 * 2;
        self.encoding.image[STATUS_JOURNAL as usize] = start;
        self.encoding.image[STATUS_JOURNAL_ROOM as usize] = room as u32;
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
                let of_a_follower = self.barrier(group);
                Instruction {
                    b: self.followers.get(&(group, thread)).copied().unwrap_or(NO_FOLLOWERS),
                    ..of_a_follower
                }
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

    fn barrier(&mut self, group: GroupIdx) -> Instruction {
        if let Some(&known) = self.groups.get(&group) {
            return known;
        }
        self.encoding.variant.barriers = true;
        let mut members = self.declarations.groups[group].to_vec();
        // Threads are given to workgroups in their order.
        members.sort_unstable();
        let threads = &self.encoding.threads;
        let teams: Vec<_> = members.chunk_by(|&a, &b| threads[a].workgroup == threads[b].workgroup).collect();
        let leaders: Vec<_> = teams.iter().map(|team| team[0]).collect();
        let semaphore = self.reserve(2 + leaders.len() * 2);
        self.encoding.semaphores.insert(group, semaphore);
        self.list(semaphore + 1, &leaders);
        // The lists are only read, so they may share cache lines.
        let mut list = self.reserve(members.len() * 2);
        for team in &teams {
            self.followers.insert((group, team[0]), list);
            list = self.list(list, &team[1..]);
        }
        let head = OPCODE_BARRIER | if teams.len() > 1 { CROSSES } else { 0 };
        *self.groups.entry(group).or_insert(Instruction {
            head,
            a: semaphore,
            b: NO_FOLLOWERS,
            c: members.len() as u32,
        })
    }

    /// Writes a list of threads at `at`, and returns its end.
    fn list(&mut self, at: u32, members: &[ThreadIdx]) -> u32 {
        let Encoding { threads, image, .. } = &mut self.encoding;
        let entries = members.iter().flat_map(|&member| [threads[member].record, threads[member].workgroup]);
        let words = entries.chain([NO_THREAD]);
        image[at as usize..].iter_mut().zip(words).for_each(|(slot, word)| *slot = word);
        at + 1 + members.len() as u32 * 2
    }
}
