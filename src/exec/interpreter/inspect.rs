//! Reads threads, notifies, counters and barriers from a machine's state, as of its last fetch.

use std::collections::HashMap;

use super::Machine;
use crate::exec::ThreadState;
use crate::exec::semaphore::Semaphore;
use crate::ir::{
    Action, Blocker, CounterIdx, Declarations, GroupIdx, NotifyId, Operation, PerCounter, PerThread, Signal, ThreadIdx,
};
use crate::report::{Error, Result};
use crate::source::Origin;
use crate::wgsl::layout::*;

impl Machine {
    /// How many of its operations a thread has completed.
    pub(crate) fn position(&self, thread: ThreadIdx) -> usize {
        let slot = self.encoding.threads[thread];
        self.position_at(thread, self.word(slot.record + THREAD_PC))
    }

    fn position_at(&self, thread: ThreadIdx, pc: u32) -> usize {
        // A copy starts with an instruction that is none of its operations.
        let lag = u32::from(usize::from(thread) >= self.encoding.user_threads);
        (pc - self.encoding.threads[thread].first_pc).saturating_sub(lag) as usize
    }

    fn value(&self, counter: CounterIdx) -> u32 {
        self.word(self.encoding.counters[counter].word) & COUNTER_VALUE
    }

    pub(super) fn counter_values(&self) -> PerCounter<u32> {
        self.encoding.counters.keys().map(|counter| self.value(counter)).collect()
    }

    /// What a thread is doing, given the action at its position.
    pub(crate) fn state(&self, thread: ThreadIdx, next: Option<&Action>) -> ThreadState {
        let Some(next) = next else { return ThreadState::Finished };
        match next.blocks_on() {
            None => ThreadState::Running,
            Some(Blocker::Sleep { .. }) => ThreadState::Asleep,
            Some(Blocker::Signal { signal, .. }) => match signal {
                Signal::Notify(notify) if !self.is_set(notify) => ThreadState::Waiting,
                Signal::Arrival(group) if self.is_held(thread, group) => ThreadState::AtBarrier,
                Signal::Counter(counter)
                    if next.counter_op().and_then(|op| op.apply(self.value(counter))).is_none() =>
                {
                    ThreadState::Waiting
                }
                Signal::Notify(_) | Signal::Arrival(_) | Signal::Link(_) | Signal::Counter(_) => ThreadState::Running,
            },
        }
    }

    /// Refuses to call it a stall if a thread could run: that would blame the program for the device.
    pub(crate) fn verify_at_rest(
        &self,
        declarations: &Declarations,
        operations: &PerThread<Vec<Operation>>,
        is_started: impl Fn(ThreadIdx) -> bool,
    ) -> Result<()> {
        let mut waiting: HashMap<GroupIdx, usize> = HashMap::new();
        for (thread, own) in operations.iter_enumerated().filter(|&(thread, _)| is_started(thread)) {
            let next = own.get(self.position(thread)).map(Operation::action);
            if self.state(thread, next) == ThreadState::Running {
                let name = declarations.actor(thread, Origin::Unknown);
                return Err(Error::CutShort(format!("the device went quiet although {name} can run")));
            }
            if let Some(meeting) = next.and_then(Action::meeting) {
                *waiting.entry(meeting.group).or_default() += 1;
            }
        }
        let state = self.launcher.state.words();
        waiting.into_iter().try_for_each(|(group, waiting)| self.encoding.barriers[&group].verify(waiting, state))
    }

    fn is_held(&self, thread: ThreadIdx, group: GroupIdx) -> bool {
        let step = self.word(self.encoding.threads[thread].record + THREAD_STEP);
        step & STEP_ARRIVED != 0 && Semaphore(self.word(self.encoding.barriers[&group].semaphore)).holds(step)
    }

    fn is_set(&self, notify: NotifyId) -> bool {
        self.word(self.encoding.threads[notify.owner].notify(notify.index)) >= NOTIFY_SET
    }

    /// The notifies that are set, sorted.
    pub(crate) fn set_notifies(&self, declarations: &Declarations) -> Vec<NotifyId> {
        let threads = declarations.threads.iter_enumerated();
        let all = threads.flat_map(|(owner, thread)| (0..thread.notifies).map(move |index| NotifyId { owner, index }));
        all.filter(|&notify| self.is_set(notify)).collect()
    }

    /// The first of its operations that was a lost record, or an `add` that overflowed.
    pub(crate) fn lost_position(&self, thread: ThreadIdx) -> Option<usize> {
        let slot = self.encoding.threads[thread];
        let lost = Some(self.word(slot.record + THREAD_LOST)).filter(|&lost| lost != 0)?;
        Some(self.position_at(thread, !lost))
    }
}
