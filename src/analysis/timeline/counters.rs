//! Places the operations on one counter along the axis, so that the picture shows the values that the walk had.

use crate::ir::{CounterOp, OpId, Verb};
use crate::limits;

/// An operation and its step.
type Placed = (usize, OpId);

pub(super) struct CounterSteps {
    initial: u32,
    pub value: u32,
    lowered: u64,
    /// After each rise, all that has been put in, and the latest of the rises so far.
    rises: Vec<(u64, Placed)>,
    last_change: Option<Placed>,
    /// The first steps after all its operations, after those that a wait must follow, and after those that all must.
    after_all: usize,
    after_takes: usize,
    after_sets: usize,
}

impl CounterSteps {
    pub(super) fn new(initial: u32) -> Self {
        let (lowered, rises, last_change, after_all, after_takes, after_sets) = Default::default();
        Self { initial, value: initial, lowered, rises, last_change, after_all, after_takes, after_sets }
    }

    /// Returns the step of an operation that can be no earlier than `earliest`, and the signal that let it pass.
    pub(super) fn place(&mut self, at: OpId, op: CounterOp, earliest: usize) -> (usize, Option<OpId>) {
        if op.is_void() {
            return (earliest, None);
        }
        let needed = self.lowered + u64::from(op.amount);
        let rise = self.rises.get(self.rises.partition_point(|&(total, _)| total < needed));
        let (bound, signal) = match op.verb {
            Verb::Add => (self.after_sets, None),
            Verb::Set => (self.after_all, None),
            Verb::AwaitExactly => (self.after_sets, self.last_change),
            Verb::AwaitAtLeast | Verb::Take => {
                (self.after_takes, rise.filter(|_| needed > self.initial.into()).map(|&(_, latest)| latest))
            }
        };
        let step = earliest.max(bound).max(signal.map_or(0, |(step, _)| step + 1));

        let after = op.apply(self.value).expect("the operation has passed").min(limits::COUNTER_VALUE);
        self.lowered += u64::from(self.value.saturating_sub(after));
        if after > self.value {
            let latest = self.rises.last().map(|&(_, latest)| latest).max(Some((step, at)));
            self.rises.extend(latest.map(|latest| (self.lowered + u64::from(after), latest)));
        }
        self.value = after;
        self.last_change = self.last_change.max(op.changes().then_some((step, at)));
        self.after_all = self.after_all.max(step + 1);
        if op.verb == Verb::Set {
            self.after_sets = step + 1;
        }
        if matches!(op.verb, Verb::Set | Verb::Take) {
            self.after_takes = step + 1;
        }
        (step, signal.map(|(_, signal)| signal))
    }
}
