//! Chooses between one workgroup and many under `next-dispatch`, where each signal between two takes a dispatch.
//!
//! A token that goes round a ring is far faster in one. Threads that work side by side are faster in many, even with
//! a dispatch for each step. So the code is walked once, to find the longest chain of dispatches under both mappings.

use foldhash::HashMap;

use super::counters::verb_of;
use super::encode::{Encoding, INSTRUCTION_FUEL};
use crate::analysis::Waiters;
use crate::gpu::Tuning;
use crate::ir::{CounterOp, Verb};
use crate::wgsl::layout::*;

/// The dispatch in which something happens, counted from 0, under each mapping.
#[derive(Clone, Copy, Default)]
struct When {
    spread: u64,
    together: u64,
}

impl When {
    fn max(self, other: Self) -> Self {
        Self { spread: self.spread.max(other.spread), together: self.together.max(other.together) }
    }

    fn after_signal(self, head: u32) -> Self {
        Self { spread: self.spread + u64::from(head & CROSSES != 0), ..self }
    }
}

/// A notify or a semaphore.
#[derive(Default)]
struct Word {
    is_set: bool,
    when: When,
    waiters: Vec<usize>,
}

#[derive(Default)]
struct Counter {
    value: u32,
    when: When,
    waiters: Waiters,
}

struct Walk<'a> {
    encoding: &'a Encoding,
    code: &'a [Instruction],
    /// Of each semaphore.
    members: HashMap<u32, u32>,
    /// For each thread, its next instruction.
    threads: Vec<(usize, When)>,
    words: HashMap<u32, Word>,
    counters: HashMap<u32, Counter>,
    ready: Vec<usize>,
}

impl Walk<'_> {
    /// A thread that waits has already moved past its wait.
    fn run(&mut self, thread: usize) {
        loop {
            let (pc, now) = self.threads[thread];
            let Instruction { head, a, .. } = self.code[pc];
            let opcode = head & FIELD_MASK;
            if opcode == OPCODE_END {
                return;
            }
            self.threads[thread].0 += 1;
            if let Some(verb) = verb_of(head) {
                self.count(thread, verb, self.code[pc]);
                if verb.blocks() {
                    return;
                }
            }
            match opcode {
                OPCODE_START => {
                    let copy = self.encoding.threads.partition_point(|slot| slot.record < a).into();
                    self.ready.push(copy);
                    self.threads[copy].1 = now;
                }
                OPCODE_WIDE_TRANSFER | OPCODE_BULK_TRANSFER | OPCODE_DELAY | OPCODE_LAG => {
                    self.threads[thread].1 = When { spread: now.spread + 1, together: now.together + 1 };
                }
                OPCODE_RECORD | OPCODE_WAIT | OPCODE_BARRIER => {
                    let word = self.words.entry(a).or_default();
                    if opcode != OPCODE_WAIT {
                        word.when = word.when.max(now.after_signal(head));
                    }
                    word.is_set |= opcode == OPCODE_RECORD;
                    word.waiters.extend((opcode != OPCODE_RECORD).then_some(thread));
                    let is_full = opcode == OPCODE_BARRIER && word.waiters.len() >= self.members[&a] as usize;
                    if is_full || word.is_set && !word.waiters.is_empty() {
                        word.is_set = false;
                        for waiter in word.waiters.drain(..) {
                            self.threads[waiter].1 = self.threads[waiter].1.max(word.when);
                            self.ready.push(waiter);
                        }
                    }
                    if opcode != OPCODE_RECORD {
                        return;
                    }
                }
                _ => {}
            }
        }
    }

    fn count(&mut self, thread: usize, verb: Verb, Instruction { head, a, b, .. }: Instruction) {
        let initial = self.encoding.image[a as usize];
        let counter = self.counters.entry(a).or_insert_with(|| Counter { value: initial, ..Counter::default() });
        let op = CounterOp::new(verb, 0.into(), b);
        if verb.blocks() {
            counter.waiters.park(op, thread.into());
        } else {
            counter.value = op.apply(counter.value).unwrap_or(0).min(COUNTER_VALUE);
            counter.when = counter.when.max(self.threads[thread].1.after_signal(head));
        }
        while let Some(waiter) = counter.waiters.wake(counter.value).map(usize::from) {
            let (pc, when) = &mut self.threads[waiter];
            let wait = self.code[*pc - 1];
            counter.value =
                counter.value.saturating_sub(if verb_of(wait.head) == Some(Verb::Take) { wait.b } else { 0 });
            *when = when.max(counter.when);
            self.ready.push(waiter);
        }
    }
}

fn last_dispatch(encoding: &Encoding, code: &[Instruction]) -> When {
    let threads: Vec<_> = encoding.threads.iter().map(|slot| (slot.first_pc as usize, When::default())).collect();
    let members = encoding.barriers.values().map(|barrier| (barrier.semaphore, barrier.members)).collect();
    let mut walk = Walk {
        encoding,
        code,
        members,
        ready: (0..encoding.user_threads).rev().collect(),
        threads,
        words: HashMap::default(),
        counters: HashMap::default(),
    };
    for thread in 0..walk.threads.len() {
        loop {
            while let Some(ready) = walk.ready.pop() {
                walk.run(ready);
            }
            if code[walk.threads[thread].0].head == OPCODE_END {
                break;
            }
            // A stream may wait for a record of an earlier batch.
            walk.ready.push(thread);
        }
    }
    walk.threads.iter().fold(When::default(), |last, &(_, when)| last.max(when))
}

/// `encoding` has the threads spread over several workgroups.
pub(super) fn is_faster_in_one_workgroup(encoding: &Encoding, code: &[Instruction], tuning: &Tuning) -> bool {
    let mut loads = vec![0; encoding.workgroups as usize];
    for slot in &encoding.threads {
        let own = code[slot.first_pc as usize..].iter().take_while(|instruction| instruction.head != OPCODE_END);
        let fuel = |&Instruction { head, b, c, .. }: &Instruction| match head & FIELD_MASK {
            OPCODE_SMALL_TRANSFER => INSTRUCTION_FUEL + u64::from(c / (4 * tuning.lanes)),
            OPCODE_STRIDED_TRANSFER => INSTRUCTION_FUEL + u64::from(c / tuning.lanes) * u64::from(b + 3),
            _ => INSTRUCTION_FUEL,
        };
        loads[slot.workgroup as usize] += own.map(fuel).sum::<u64>();
    }
    let (last, dispatch) = (last_dispatch(encoding, code), u64::from(tuning.dispatch_fuel));
    let heaviest = loads.iter().copied().max().unwrap_or(0);
    last.together * dispatch + loads.iter().sum::<u64>() < last.spread * dispatch + heaviest
}
