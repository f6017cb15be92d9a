//! The weaker order of hardware whose barriers are only sure to order their own data.

use crate::analysis::order::{ThreadClock, VectorClock};
use crate::ir::{BufferIdx, Declarations, PerBuffer, PerThread};

pub(super) struct Scopes {
    /// For each buffer, the clock just after the last barrier that named it.
    handed_over: PerBuffer<Option<ThreadClock>>,
    /// Each thread's clock just after it last acquired a link, which orders every buffer.
    linked: PerThread<VectorClock>,
}

impl Scopes {
    pub(super) fn new(declarations: &Declarations, zero: &VectorClock) -> Self {
        Self {
            handed_over: vec![None; declarations.buffers.len()].into(),
            linked: vec![zero.clone(); declarations.threads.len()].into(),
        }
    }

    pub(super) fn after_barrier(&mut self, data: BufferIdx, clock: &ThreadClock) {
        self.handed_over[data] = Some(clock.clone());
    }

    pub(super) fn after_link(&mut self, clock: &ThreadClock) {
        self.linked[clock.now.thread] = clock.others.clone();
    }

    /// The part of `clock` that the hardware promises for this buffer.
    pub(super) fn promised(&self, buffer: BufferIdx, clock: &ThreadClock) -> ThreadClock {
        let linked = &self.linked[clock.now.thread];
        let barrier = self.handed_over[buffer].as_ref().filter(|barrier| clock.includes(barrier.now));
        ThreadClock::new(clock.now, barrier.map_or_else(|| linked.clone(), |barrier| barrier.others.join(linked)))
    }
}
