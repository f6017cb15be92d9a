//! The happens-before order (Lamport, 1978), kept in vector clocks.
//!
//! An operation happens before the later ones of its thread, a record before the wait that takes it, and
//! all that comes before a barrier before all that comes after it. Each thread has a clock that counts, for
//! every other thread, the operations that happen before its current one. A signal carries a copy of the
//! sender's clock, and the receiver joins that into its own.

mod chains;
mod hold_back;
mod vector_clock;

pub(super) use chains::Chains;
pub(super) use hold_back::HoldBack;
pub(super) use vector_clock::VectorClock;

use crate::ir::{OpId, PerThread, ThreadIdx};

/// The signals that give order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edges {
    All,
    /// Only those that make writes visible, which relaxed ones do not.
    Publishing,
}

/// A thread's current operation, and all that happens before it.
#[derive(Clone)]
pub(super) struct ThreadClock {
    /// For an asynchronous copy, its tick: see `chains`.
    pub now: OpId,
    /// The thread's own entry is not kept up to date, so that an operation need not copy a node.
    pub others: VectorClock,
    /// The operation at which `others` last changed.
    last_join: Option<OpId>,
}

impl ThreadClock {
    pub(super) fn new(now: OpId, others: VectorClock) -> Self {
        Self { now, others, last_join: None }
    }

    /// Whether an operation that has run happens before the current one.
    pub(super) fn includes(&self, earlier: OpId) -> bool {
        earlier.thread == self.now.thread || self.others.includes(earlier)
    }

    fn joined_with(&self, theirs: &VectorClock) -> VectorClock {
        // Fast path: their clock includes our last join, so ours is already contained in it.
        if self.last_join.is_none_or(|last| theirs.includes(last)) { theirs.clone() } else { self.others.join(theirs) }
    }

    /// The current operation takes a signal that carries `sender`.
    pub(super) fn acquire(&mut self, sender: Self) {
        if !self.includes(sender.now) {
            self.others = self.joined_with(&sender.others);
            // Nodes that only the sender's copy shared can now be changed in place.
            drop(sender.others);
            self.others.insert(sender.now);
            self.last_join = Some(self.now);
        }
    }

    /// The current operations of `members` are one barrier.
    pub(super) fn meet(clocks: &mut PerThread<Self>, members: &[ThreadIdx]) {
        let mut all = clocks[members[0]].others.clone();
        for &member in &members[1..] {
            all = clocks[member].joined_with(&all);
        }
        for &member in members {
            all.insert(clocks[member].now);
        }
        for &member in members {
            let clock = &mut clocks[member];
            (clock.others, clock.last_join) = (all.clone(), Some(clock.now));
        }
    }
}
