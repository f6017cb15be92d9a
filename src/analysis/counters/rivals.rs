//! Tests whether the operations on a counter act alike in every interleaving.
//!
//! Adds, and the waits of one taker, never get in each other's way. A `set`, an `exactly` or a rival taker can, but
//! not if other signals have put the two in order. So this is a race detector whose memory is the counter:
//!
//! - A *fall*, which is a take or a set to less, must be in order with every wait.
//! - A set must be in order with every change, so that it always adds or removes the same amount.
//! - No rise may come between an exact wait's value and that wait.

use std::ops::{ControlFlow, Range};

use crate::analysis::order::{ThreadClock, VectorClock};
use crate::ir::{CounterOp, OpId, Verb};
use crate::limits;

pub(super) struct Rivals {
    zero: VectorClock,
    waits: VectorClock,
    exact_waits: VectorClock,
    changes: VectorClock,
    last_set: Option<OpId>,
    /// Each with all that has been removed once it is done.
    falls: Vec<(OpId, u64)>,
}

fn follows_all(clock: &ThreadClock, earlier: &VectorClock) -> bool {
    let mut follows = true;
    earlier.each_beyond(&clock.others, clock.now.thread, &mut |_| {
        follows = false;
        ControlFlow::Break(())
    });
    follows
}

impl Rivals {
    pub(super) fn new(zero: &VectorClock) -> Self {
        Self {
            zero: zero.clone(),
            waits: zero.clone(),
            exact_waits: zero.clone(),
            changes: zero.clone(),
            last_set: None,
            falls: Vec::new(),
        }
    }

    /// `clock` is a wait's, before it has taken anything. Otherwise it could have passed on an earlier value.
    pub(super) fn follows_last_fall(&self, clock: &ThreadClock) -> bool {
        self.falls.last().is_none_or(|&(fall, _)| clock.includes(fall))
    }

    /// Whether a wait that is blocked at the final `value` is so in every interleaving.
    pub(super) fn never_passes(&self, op: CounterOp, value: u32, clock: &ThreadClock) -> bool {
        self.follows_last_fall(clock) && (value < op.amount || follows_all(clock, &self.changes))
    }

    /// Notes an operation that took the counter from one value to another. Returns false if it has a rival.
    pub(super) fn admit(
        &mut self,
        op: CounterOp,
        Range { start, end }: Range<u32>,
        lowered: u64,
        clock: &ThreadClock,
    ) -> bool {
        let mut is_ordered = true;
        if end < start {
            is_ordered &= follows_all(clock, &self.waits);
            self.falls.push((clock.now, lowered));
        } else if end > start {
            is_ordered &= follows_all(clock, &self.exact_waits) && !self.may_overflow(end, lowered, clock);
        }
        if op.changes() {
            is_ordered &= self.last_set.is_none_or(|set| clock.includes(set));
            if op.verb == Verb::Set {
                is_ordered &= follows_all(clock, &self.changes);
                self.last_set = Some(clock.now);
                self.forget_what_a_set_follows(start..end);
            }
            self.changes.insert(clock.now);
        }
        if op.verb.blocks() {
            self.waits.insert(clock.now);
        }
        if op.verb == Verb::AwaitExactly {
            self.exact_waits.insert(clock.now);
        }
        is_ordered
    }

    /// Every later change must follow the set, which so stands for all that it was tested against.
    fn forget_what_a_set_follows(&mut self, Range { start, end }: Range<u32>) {
        self.changes = self.zero.clone();
        if end != start {
            self.exact_waits = self.zero.clone();
        }
        if end < start {
            self.waits = self.zero.clone();
        }
    }

    /// Whether a rise would pass the limit if it overtook the falls that it does not follow.
    fn may_overflow(&self, value: u32, lowered: u64, clock: &ThreadClock) -> bool {
        let passes = |surely_lowered: u64| u64::from(value) + lowered - surely_lowered > limits::COUNTER_VALUE.into();
        passes(0) && {
            let followed = self.falls.partition_point(|&(fall, _)| clock.includes(fall));
            passes(self.falls[..followed].last().map_or(0, |&(_, lowered)| lowered))
        }
    }
}
