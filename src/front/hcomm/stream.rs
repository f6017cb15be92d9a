//! A host stream, to which threads can be bound.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Thread;
use crate::report::Result;

/// A stream; see [`Communicator::acquire_with_stream`](super::Communicator::acquire_with_stream).
///
/// Dropping it leaves its threads, and their work, to their communicators.
#[derive(Debug, Default)]
pub struct Stream {
    threads: Mutex<Vec<Thread>>,
}

impl Stream {
    /// A stream with no thread yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its threads in the communicators that still exist.
    pub(crate) fn threads(&self) -> MutexGuard<'_, Vec<Thread>> {
        let mut threads = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| thread.coordinator.with_state(|state| !state.closed || !state.backlog.busy.is_empty()));
        threads
    }

    /// Does `each` for all threads, whatever happens, and returns the first failure.
    fn for_all(&self, each: impl Fn(&Thread) -> Result<()>) -> Result<()> {
        let threads = self.threads().clone();
        let results: Vec<_> = threads.iter().map(each).collect();
        results.into_iter().collect()
    }

    /// Synchronizes its threads.
    pub fn synchronize(&self) -> Result<()> {
        self.for_all(Thread::synchronize)
    }

    /// Runs what is enqueued, and returns what went wrong, records that its threads never took
    /// included. They cannot be used afterwards.
    pub fn destroy(self) -> Result<()> {
        self.close()
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.for_all(|thread| thread.coordinator.close_thread(thread.id.index))
    }
}
