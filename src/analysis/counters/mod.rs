//! The counters of a walk: their values, who waits for them, and the order that they give.

mod cuts;
mod findings;
mod rivals;
mod survey;
mod waiters;

use self::cuts::Cuts;
pub(crate) use self::findings::overflow;
pub(super) use self::findings::{left_over, unawaited_copy};
use self::rivals::Rivals;
pub(super) use self::survey::Survey;
pub(crate) use self::waiters::Waiters;
use super::order::{Edges, ThreadClock, VectorClock};
use crate::ir::{CounterIdx, CounterOp, Model, PerCounter, ThreadIdx};
use crate::limits;

pub(super) enum Attempt {
    Passed,
    Blocked,
    Overflows,
}

struct Counter<'a> {
    value: u32,
    /// All that takes and sets have removed so far.
    lowered: u64,
    waiters: Waiters,
    cuts: Cuts<'a>,
    rivals: Option<Box<Rivals>>,
}

pub(super) struct Counters<'a> {
    each: PerCounter<Counter<'a>>,
    edges: Edges,
    /// Some wait may be ordered after more than its clock says.
    pub is_loose: bool,
    /// Some wait has been ordered after a signal that it can do without.
    pub is_too_tight: bool,
    /// Another interleaving may end otherwise, so that one walk cannot speak for all.
    pub is_contested: bool,
}

impl<'a> Counters<'a> {
    pub(super) fn new(model: &Model, survey: &'a Survey, edges: Edges, zero: &VectorClock) -> Self {
        let each = model.declarations.counters.iter().zip(&survey.uses).map(|(declared, usage)| Counter {
            value: declared.initial,
            lowered: 0,
            waiters: Waiters::default(),
            cuts: Cuts::new(declared.initial, usage, edges),
            rivals: (usage.may_be_contested && edges == Edges::All).then(|| Box::new(Rivals::new(zero))),
        });
        Self { each: each.collect(), edges, is_loose: false, is_too_tight: false, is_contested: false }
    }

    /// `clock` is that of the thread whose next operation is `op`. One that blocks is parked.
    pub(super) fn attempt(&mut self, op: CounterOp, clock: &mut ThreadClock) -> Attempt {
        if op.is_void() {
            return Attempt::Passed;
        }
        let Counter { value, lowered, waiters, cuts, rivals } = &mut self.each[op.counter];
        let (before, gives_order) = (*value, self.edges == Edges::All || !op.is_relaxed);
        match op.apply(before) {
            Some(after) if after > limits::COUNTER_VALUE => return Attempt::Overflows,
            Some(after) => *value = after,
            None => {
                waiters.park(op, clock.now.thread);
                return Attempt::Blocked;
            }
        }
        if op.verb.blocks() {
            self.is_contested |= rivals.as_ref().is_some_and(|rivals| !rivals.follows_last_fall(clock));
            if gives_order {
                self.is_loose |= !cuts.acquire(*lowered + u64::from(op.amount), clock);
            }
        }
        if *value > before {
            self.is_too_tight |= !cuts.signal(*value - before, clock, gives_order);
        }
        *lowered += u64::from(before.saturating_sub(*value));
        if let Some(rivals) = rivals {
            self.is_contested |= !rivals.admit(op, before..*value, *lowered, clock);
        }
        Attempt::Passed
    }

    /// A parked thread that can pass now. Call it after every attempt.
    pub(super) fn wake(&mut self, counter: CounterIdx) -> Option<ThreadIdx> {
        let counter = &mut self.each[counter];
        counter.waiters.wake(counter.value)
    }

    /// For a wait that is still blocked at the end of the walk.
    pub(super) fn abandon(&mut self, op: CounterOp, clock: &ThreadClock) {
        let counter = &self.each[op.counter];
        self.is_contested |=
            counter.rivals.as_ref().is_some_and(|rivals| !rivals.never_passes(op, counter.value, clock));
    }

    pub(super) fn values(&self) -> PerCounter<u32> {
        self.each.iter().map(|counter| counter.value).collect()
    }

    /// For `Survey::keep_only`.
    pub(super) fn tight_cuts(&self) -> Vec<Vec<bool>> {
        self.each.iter().map(|counter| counter.cuts.tight()).collect()
    }
}
