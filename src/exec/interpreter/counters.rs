//! Where a counter and its waiters lie in the state. `counters.wgsl` explains them.

use super::encode::{Encoding, ThreadSlot};
use crate::ir::{CounterDecl, CounterOp, Operation, PerCounter, PerThread, ThreadIdx, Verb};
use crate::wgsl::layout::*;

/// Each verb with its number in the shader.
const VERBS: [(Verb, u32); 5] = [
    (Verb::Add, ADD),
    (Verb::Set, SET),
    (Verb::AwaitAtLeast, AWAIT_AT_LEAST),
    (Verb::AwaitExactly, AWAIT_EXACTLY),
    (Verb::Take, TAKE),
];

/// The verb of an instruction, if that is on a counter.
pub(super) fn verb_of(head: u32) -> Option<Verb> {
    VERBS.iter().find(|(_, number)| OPCODE_COUNT + number == head & FIELD_MASK).map(|&(verb, _)| verb)
}

/// Who uses one counter.
#[derive(Clone, Default)]
pub(super) struct Users {
    /// Each value that is waited for, with the thread.
    waits: Vec<(u32, ThreadIdx)>,
    has_exact_waits: bool,
    /// The first and the last thread that use it.
    threads: Option<[ThreadIdx; 2]>,
}

impl Users {
    pub(super) fn of_each(counters: usize, operations: &PerThread<&[Operation]>) -> PerCounter<Self> {
        let mut all: PerCounter<_> = vec![Self::default(); counters].into();
        for (thread, own) in operations.iter_enumerated().filter(|_| counters > 0) {
            for op in own.iter().filter_map(|operation| operation.action().counter_op()) {
                let users = &mut all[op.counter];
                users.threads.get_or_insert([thread; 2])[1] = thread;
                users.has_exact_waits |= op.verb == Verb::AwaitExactly;
                if op.may_block() && users.waits.last() != Some(&(op.amount, thread)) {
                    users.waits.push((op.amount, thread));
                }
            }
        }
        all
    }

    pub(super) fn has_several_waiters(&self) -> bool {
        self.waits.first().map(|wait| wait.1) != self.waits.last().map(|wait| wait.1)
    }
}

pub(super) struct Counter {
    pub word: u32,
    /// The first and the last workgroup with a waiter.
    workgroups: Option<[u32; 2]>,
    /// The fields of an instruction that say whom to wake.
    head: u32,
    waiters: u32,
    has_exact_waits: bool,
}

impl Counter {
    pub(super) fn place(encoding: &mut Encoding, declared: &CounterDecl, mut users: Users) -> Self {
        let workgroup = |thread: ThreadIdx| encoding.threads[thread].workgroup;
        let workgroups = users.waits.first().zip(users.waits.last()).map(|(a, b)| [a.1, b.1].map(workgroup));
        let is_busy = users.threads.is_some_and(|[first, last]| workgroup(first) != workgroup(last));
        let word = if is_busy { encoding.reserve_lines(1) } else { encoding.reserve(1) };
        encoding.image[word as usize] = declared.initial;

        let (head, waiters) = match users.waits.first() {
            Some(_) if encoding.variant.waiter_lists && users.has_several_waiters() => {
                users.waits.sort_unstable();
                users.waits.dedup();
                let list = encoding.reserve(0);
                encoding.image.push(users.waits.len() as u32);
                for &(value, thread) in &users.waits {
                    let ThreadSlot { record, workgroup, .. } = encoding.threads[thread];
                    encoding.image.extend::<[_; WAITER_WORDS as usize]>([value, record, workgroup]);
                }
                encoding.image.push(u32::MAX);
                (HAS_LIST, list)
            }
            Some(&(_, thread)) => (encoding.threads[thread].workgroup << TEAMS_SHIFT, encoding.threads[thread].record),
            None => (0, NO_THREAD),
        };
        Self { word, workgroups, head, waiters, has_exact_waits: users.has_exact_waits }
    }

    /// `workgroup` is that of the operation's thread.
    pub(super) fn instruction(&self, op: CounterOp, workgroup: u32) -> Instruction {
        // A take lets only an exact wait pass.
        let signals = !op.verb.blocks() || op.changes() && self.has_exact_waits;
        let crosses = signals && self.workgroups.is_some_and(|workgroups| workgroups != [workgroup; 2]);
        let (_, verb) = VERBS.iter().find(|(verb, _)| *verb == op.verb).expect("all are listed");
        Instruction {
            head: (OPCODE_COUNT + verb) | self.head | if crosses { CROSSES } else { 0 },
            a: self.word,
            b: op.amount,
            c: if signals { self.waiters } else { NO_THREAD },
        }
    }
}
