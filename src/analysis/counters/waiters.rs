//! The threads that are parked at one counter.

use std::collections::BTreeSet;

use crate::ir::{CounterOp, ThreadIdx, Verb};

/// Each with whether it waits for an exact value, and the value.
#[derive(Default)]
pub(crate) struct Waiters(BTreeSet<(bool, u32, ThreadIdx)>);

impl Waiters {
    pub(crate) fn park(&mut self, op: CounterOp, thread: ThreadIdx) {
        self.0.insert((op.verb == Verb::AwaitExactly, op.amount, thread));
    }

    /// Removes one that `value` lets pass. It wakes the next in its turn, so that takers do not all wake for one unit.
    pub(crate) fn wake(&mut self, value: u32) -> Option<ThreadIdx> {
        let exact = self.0.range((true, value, 0.into())..).next().filter(|waiter| waiter.1 == value);
        let waiter = *exact.or(self.0.first().filter(|&&(is_exact, amount, _)| !is_exact && amount <= value))?;
        self.0.remove(&waiter);
        Some(waiter.2)
    }
}
