//! Counters: what each operation does to one, and the asynchronous copies that add to them.

use super::{CounterIdx, OpId, Operation, ThreadIdx};
use crate::source::Origin;

#[derive(Clone)]
pub(crate) struct CounterDecl {
    pub name: String,
    pub initial: u32,
    /// What a wait for it is for, where the user wrote no counter.
    pub meaning: Option<String>,
    /// It outlives the launch, so what is left on it is a fault.
    pub must_end_empty: bool,
    /// It counts this thread's requests to a hidden one. In a hang that one is idle, and what it has left is this one's.
    pub requester: Option<ThreadIdx>,
}

impl CounterDecl {
    pub(crate) fn new(name: impl Into<String>, initial: u32) -> Self {
        Self { name: name.into(), initial, meaning: None, must_end_empty: false, requester: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Verb {
    Add,
    Set,
    AwaitAtLeast,
    AwaitExactly,
    Take,
}

impl Verb {
    pub(crate) fn blocks(self) -> bool {
        !matches!(self, Self::Add | Self::Set)
    }
}

/// One indivisible step on a counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CounterOp {
    pub counter: CounterIdx,
    pub verb: Verb,
    pub amount: u32,
    /// Zero waits forever.
    pub timeout_ms: u32,
    /// It counts and blocks like any other, but makes no write visible.
    pub is_relaxed: bool,
}

impl CounterOp {
    pub(crate) fn new(verb: Verb, counter: CounterIdx, amount: u32) -> Self {
        Self { counter, verb, amount, timeout_ms: 0, is_relaxed: false }
    }

    /// What it makes of the counter's value, or `None` if it blocks. An `add` may pass the limit.
    pub(crate) fn apply(self, value: u32) -> Option<u32> {
        match self.verb {
            Verb::Add => Some(value + self.amount),
            Verb::Set => Some(self.amount),
            Verb::AwaitAtLeast => (value >= self.amount).then_some(value),
            Verb::AwaitExactly => (value == self.amount).then_some(value),
            Verb::Take => value.checked_sub(self.amount),
        }
    }

    /// Whether it neither blocks nor changes anything, as `add 0`.
    pub(crate) fn is_void(self) -> bool {
        self.amount == 0 && !matches!(self.verb, Verb::Set | Verb::AwaitExactly)
    }

    pub(crate) fn changes(self) -> bool {
        !self.is_void() && matches!(self.verb, Verb::Add | Verb::Set | Verb::Take)
    }

    pub(crate) fn may_raise(self) -> bool {
        self.amount > 0 && !self.verb.blocks()
    }

    pub(crate) fn may_block(self) -> bool {
        !self.is_void() && self.verb.blocks()
    }
}

/// A finished program runs each as a thread of its own, after the user's. That thread sleeps until the `start`.
pub(crate) struct AsyncCopy {
    pub start: OpId,
    pub origin: Origin,
    /// The copy, and the `add` that tells of it. They move to the thread.
    pub operations: Vec<Operation>,
}
