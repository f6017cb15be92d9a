//! The counters of a walk: their values, who waits for them, and the order that they give.

mod cuts;
mod findings;
mod flag;
mod rivals;
mod survey;
mod waiters;

use self::cuts::Cuts;
pub(crate) use self::findings::overflow;
pub(super) use self::findings::{left_over, unawaited_copy};
use self::flag::Flag;
use self::rivals::Rivals;
pub(super) use self::survey::Survey;
pub(crate) use self::waiters::Waiters;
use super::order::{Edges, ThreadClock, VectorClock};
use crate::ir::{CounterIdx, CounterOp, Model, PerCounter, ThreadIdx, Verb};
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
    flag: Option<Box<Flag>>,
}

pub(super) struct Counters<'a> {
    each: PerCounter<Counter<'a>>,
    edges: Edges,
    /// Some wait may be ordered after more than its clock says.
    pub is_loose: bool,
    /// Some wait has been ordered after a signal that it can do without.
    pub is_too_tight: bool,
    /// The first at which another interleaving may go otherwise, so that one walk cannot speak for all.
    pub contested: Option<CounterIdx>,
}

impl<'a> Counters<'a> {
    pub(super) fn new(model: &Model, survey: &'a Survey, edges: Edges, zero: &VectorClock) -> Self {
        let each = model.declarations.counters.iter().zip(&survey.uses).map(|(declared, usage)| Counter {
            value: declared.initial,
            lowered: 0,
            waiters: Waiters::default(),
            cuts: Cuts::new(declared.initial, usage, edges),
            rivals: (usage.may_be_contested && edges == Edges::All).then(|| Box::new(Rivals::new(zero))),
            flag: (usage.may_be_contested && usage.is_only_set).then(Box::default),
        });
        Self { each: each.collect(), edges, is_loose: false, is_too_tight: false, contested: None }
    }

    /// `clock` is that of the thread whose next operation is `op`. One that blocks is parked.
    pub(super) fn attempt(&mut self, op: CounterOp, clock: &mut ThreadClock) -> Attempt {
        if op.is_void() {
            return Attempt::Passed;
        }
        let Counter { value, lowered, waiters, cuts, rivals, flag } = &mut self.each[op.counter];
        let (before, gives_order) = (*value, self.edges == Edges::All || !op.is_relaxed);
        match op.apply(before) {
            Some(after) if after > limits::COUNTER_VALUE => return Attempt::Overflows,
            Some(after) => *value = after,
            None => {
                waiters.park(op, clock.now.thread);
                return Attempt::Blocked;
            }
        }
        let mut is_contested = false;
        if let Some(flag) = flag.as_ref().filter(|_| op.verb == Verb::AwaitExactly) {
            is_contested |= !flag.misses_earlier_stays(op.amount, clock);
            flag.acquire(clock);
        } else if op.verb.blocks() {
            is_contested |= rivals.as_ref().is_some_and(|rivals| !rivals.follows_last_fall(clock));
            if gives_order {
                self.is_loose |= !cuts.acquire(*lowered + u64::from(op.amount), clock);
            }
        }
        if *value > before {
            self.is_too_tight |= !cuts.signal(*value - before, clock, gives_order);
        }
        *lowered += u64::from(before.saturating_sub(*value));
        if let Some(rivals) = rivals {
            is_contested |= !rivals.admit(op, before..*value, *lowered, clock);
        }
        if let Some(flag) = flag.as_mut().filter(|_| *value != before) {
            flag.leave(before, clock);
        }
        self.contested = self.contested.or(is_contested.then_some(op.counter));
        Attempt::Passed
    }

    /// A parked thread that can pass now. Call it after every attempt.
    pub(super) fn wake(&mut self, counter: CounterIdx) -> Option<ThreadIdx> {
        let counter = &mut self.each[counter];
        counter.waiters.wake(counter.value)
    }

    /// For a wait that is still blocked at the end of the walk.
    pub(super) fn abandon(&mut self, op: CounterOp, clock: &ThreadClock) {
        let Counter { value, rivals, flag, .. } = &self.each[op.counter];
        let could_pass = match flag.as_ref().filter(|_| op.verb == Verb::AwaitExactly) {
            Some(flag) => !flag.misses_earlier_stays(op.amount, clock),
            None => rivals.as_ref().is_some_and(|rivals| !rivals.never_passes(op, *value, clock)),
        };
        self.contested = self.contested.or(could_pass.then_some(op.counter));
    }

    pub(super) fn values(&self) -> PerCounter<u32> {
        self.each.iter().map(|counter| counter.value).collect()
    }

    /// For `Survey::keep_only`.
    pub(super) fn tight_cuts(&self) -> Vec<Vec<bool>> {
        self.each.iter().map(|counter| counter.cuts.tight()).collect()
    }
}
