//! The calls that enqueue work.

use std::sync::Arc;
use std::time::Duration;

use super::coordinator::Coordinator;
use super::state::State;
use crate::ir::{Action, Barrier, Declarations, Element, ElementType, NotifyId, Operator, Slice, ThreadId, ThreadIdx};
use crate::report::{Error, Result};
use crate::source::Origin;

/// A device thread. Each call checks its arguments, enqueues one operation and returns.
///
/// The operations mean what those of [`Operations`](crate::Operations) do. Clones are the same thread.
#[derive(Clone)]
pub struct Thread {
    pub(crate) coordinator: Arc<Coordinator>,
    pub(crate) id: ThreadId,
}

impl Thread {
    /// Its handle, for the members of a [`Barrier`].
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// Gives it a name for findings, in place of the line that acquired it.
    pub fn set_name(&self, name: &str) -> Result<()> {
        self.coordinator.with_state(|state| {
            state.declarations.rename_thread(self.id.index, name).map_err(Error::invalid)?;
            state.names.forget(self.id.index);
            Ok(())
        })
    }

    pub(crate) fn enqueue(
        &self,
        origin: Origin,
        action: impl FnOnce(&Declarations) -> Result<Action, String>,
    ) -> Result<()> {
        self.coordinator.enqueue(self.id.index, origin, |state| action(&state.declarations))
    }

    /// Sets notify `index` of `dst`, as `HcommThreadNotifyRecordOnThread` does.
    #[track_caller]
    pub fn record(&self, dst: &Self, index: u32) -> Result<()> {
        self.record_from(Origin::caller(), dst, index)
    }

    pub(crate) fn record_from(&self, origin: Origin, dst: &Self, index: u32) -> Result<()> {
        self.coordinator.enqueue(self.id.index, origin, |state| {
            Ok(Action::Record(NotifyId { owner: state.open_thread(dst.id)?, index }))
        })
    }

    /// Waits for its own notify `index`, as `HcommThreadNotifyWaitOnThread` does. A timeout of 0 waits
    /// forever; any other shows at [`synchronize`](Self::synchronize).
    #[track_caller]
    pub fn wait(&self, index: u32, timeout_ms: u32) -> Result<()> {
        self.wait_from(Origin::caller(), index, timeout_ms)
    }

    pub(crate) fn wait_from(&self, origin: Origin, index: u32, timeout_ms: u32) -> Result<()> {
        self.enqueue(origin, |_| Ok(Action::Wait { notify: NotifyId { owner: self.id.index, index }, timeout_ms }))
    }

    /// Sets every element of `dst` to `value`.
    #[track_caller]
    pub fn fill<T: Element>(&self, dst: impl Into<Slice<T>>, value: T) -> Result<()> {
        self.enqueue(Origin::caller(), |declarations| {
            Ok(Action::Fill { dst: declarations.resolve(dst)?, bits: ElementType::bits_of(value) })
        })
    }

    /// Copies `src` to `dst`.
    #[track_caller]
    pub fn copy<T: Element>(&self, dst: impl Into<Slice<T>>, src: impl Into<Slice<T>>) -> Result<()> {
        self.enqueue(Origin::caller(), |declarations| {
            Ok(Action::Copy { dst: declarations.resolve(dst)?, src: declarations.resolve(src)? })
        })
    }

    /// Sets `dst` to `operator(dst, src)`.
    #[track_caller]
    pub fn reduce<T: Element>(
        &self,
        operator: Operator,
        dst: impl Into<Slice<T>>,
        src: impl Into<Slice<T>>,
    ) -> Result<()> {
        self.enqueue(Origin::caller(), |declarations| {
            Ok(Action::Reduce { operator, dst: declarations.resolve(dst)?, src: declarations.resolve(src)? })
        })
    }

    /// Meets the other members. Without a list, those are the communicator's threads at this call.
    #[track_caller]
    pub fn barrier(&self, barrier: impl Into<Barrier>) -> Result<()> {
        self.barrier_from(Origin::caller(), barrier.into())
    }

    pub(crate) fn barrier_from(&self, origin: Origin, barrier: Barrier) -> Result<()> {
        self.coordinator.enqueue(self.id.index, origin, |state| {
            barrier.members.iter().flatten().try_for_each(|&member| state.open_thread(member).map(drop))?;
            let declarations = &mut state.declarations;
            let group = match (barrier.members.is_some(), state.everyone) {
                (true, _) => return declarations.resolve_barrier(&barrier),
                (false, Some(group)) => group,
                (false, None) => declarations.group(Some(state.backlog.open.iter().copied().collect()))?,
            };
            declarations.meet(&barrier, *state.everyone.insert(group))
        })
    }

    /// Sleeps on the device clock.
    #[track_caller]
    pub fn delay(&self, ms: u32) -> Result<()> {
        self.enqueue(Origin::caller(), |_| Ok(Action::Delay { ms }))
    }

    /// Runs the device until what is enqueued on this thread has drained or failed. At a stall it uses no
    /// CPU, and the device clock follows real time.
    ///
    /// A timeout drops the thread's remaining operations, and all that are enqueued until this call has
    /// returned the [`Error::Stream`]. The thread can then be used again.
    pub fn synchronize(&self) -> Result<()> {
        self.coordinator.synchronize(self.id.index, None)
    }

    /// As [`synchronize`](Self::synchronize), but gives up after `limit` with
    /// [`Error::StillRunning`]. Nothing is dropped then.
    pub fn synchronize_within(&self, limit: Duration) -> Result<()> {
        self.coordinator.synchronize(self.id.index, Some(limit))
    }
}

impl State {
    fn open_thread(&self, thread: ThreadId) -> Result<ThreadIdx, String> {
        let index = self.declarations.resolve_thread(thread)?;
        self.check_open(index).map(|()| index)
    }
}

impl std::fmt::Debug for Thread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Thread").field(&self.id.index()).finish()
    }
}
