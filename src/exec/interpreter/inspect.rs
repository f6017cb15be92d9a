//! Reads threads, notifies and barriers from a machine's state, as of its last fetch.

use std::collections::HashMap;

use super::Machine;
use crate::analysis::lost_operation;
use crate::exec::ThreadState;
use crate::exec::semaphore::Semaphore;
use crate::ir::{Action, Blocker, Declarations, GroupIdx, NotifyId, OpId, Operation, PerThread, Signal, ThreadIdx};
use crate::report::{Error, Finding, Result};
use crate::source::Origin;
use crate::wgsl::layout::*;

impl Machine {
    /// How many of its operations a thread has completed.
    pub(crate) fn position(&self, thread: ThreadIdx) -> usize {
        let slot = self.encoding.threads[thread];
        (self.word(slot.record + THREAD_PC) - slot.first_pc) as usize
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
                Signal::Notify(_) | Signal::Arrival(_) | Signal::Link(_) => ThreadState::Running,
            },
        }
    }

    /// Refuses to call it a stall if a thread could run: that would blame the program for the device.
    pub(crate) fn verify_at_rest(
        &self,
        declarations: &Declarations,
        operations: &PerThread<Vec<Operation>>,
    ) -> Result<()> {
        let mut waiting: HashMap<GroupIdx, usize> = HashMap::new();
        for (thread, own) in operations.iter_enumerated() {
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

    /// The finding for the first of the thread's `operations` that was a lost record.
    pub(crate) fn lost_record(
        &self,
        declarations: &Declarations,
        thread: ThreadIdx,
        operations: &[Operation],
    ) -> Option<Finding> {
        let position = self.lost_position(thread)?;
        Some(lost_operation(declarations, OpId::new(thread, position), &operations[position], true))
    }

    pub(crate) fn lost_position(&self, thread: ThreadIdx) -> Option<usize> {
        let slot = self.encoding.threads[thread];
        let lost = Some(self.word(slot.record + THREAD_LOST)).filter(|&lost| lost != 0)?;
        Some((!lost - slot.first_pc) as usize)
    }
}
