//! Threads and buffers that belong together.

use std::sync::Arc;

use super::backlog::Queue;
use super::coordinator::Coordinator;
use super::engine::Engine;
use super::history::History;
use super::state::State;
use super::{Stream, Thread};
use crate::api::{Checked, Device, check};
use crate::exec::Options;
use crate::ir::{
    Buffer, BufferDecl, BufferIdx, Declarations, Element, ElementType, Profile, Region, Slice, ThreadDecl,
    ThreadEngine, ThreadId,
};
use crate::report::{Error, Result};
use crate::source::Origin;
use crate::wording::counted;

/// A set of threads that can signal each other, and their buffers. Host threads may share it.
///
/// Dropping it runs what is enqueued, as [`destroy`](Self::destroy) does, and logs what went wrong.
pub struct Communicator {
    pub(crate) coordinator: Arc<Coordinator>,
}

impl Communicator {
    /// Creates a communicator under a product's rules.
    pub fn new(device: &Device, profile: Profile) -> Result<Self> {
        Self::with_options(device, profile, Options::new())
    }

    /// As [`new`](Self::new), with a chosen hand-off mode or number of workgroups.
    pub fn with_options(device: &Device, profile: Profile, options: Options) -> Result<Self> {
        profile.validate().map_err(Error::invalid)?;
        let coordinator = Coordinator::new(Declarations::new(profile, None), Engine::new(&device.0, options)?);
        Ok(Self { coordinator: Arc::new(coordinator) })
    }

    /// Acquires a thread with notifies numbered `0..notifies`. Findings call the threads `thread0`,
    /// `thread1` and so on.
    #[track_caller]
    pub fn acquire(&self, engine: ThreadEngine, notifies: u32) -> Result<Thread> {
        Ok(self.acquire_several(engine, 1, notifies, Origin::caller())?.swap_remove(0))
    }

    /// Acquires all of them or none.
    pub(crate) fn acquire_several(
        &self,
        engine: ThreadEngine,
        count: usize,
        notifies: u32,
        origin: Origin,
    ) -> Result<Vec<Thread>> {
        let acquire = |state: &mut State| {
            state.check_not_destroyed()?;
            state.declarations.allow_threads(count, notifies)?;
            let declarations = Arc::make_mut(&mut state.declarations);
            let add = |_| {
                let name = format!("thread{}", declarations.threads.len());
                let index = declarations.add_thread(ThreadDecl::new(name, notifies, engine, origin))?;
                state.backlog.queues.push(Queue::default());
                Ok(Thread { coordinator: self.coordinator.clone(), id: ThreadId { owner: declarations.id, index } })
            };
            (0..count).map(add).collect::<Result<_, String>>()
        };
        self.coordinator
            .with_state(|state| acquire(state).map_err(|message| state.declarations.invalid(message, origin)))
    }

    /// Acquires the thread that is bound to `stream`. A stream has one in each communicator: asking
    /// again gives the same thread, with at least so many notifies.
    #[track_caller]
    pub fn acquire_with_stream(&self, engine: ThreadEngine, stream: &Stream, notifies: u32) -> Result<Thread> {
        self.bind(engine, stream, notifies, Origin::caller())
    }

    pub(crate) fn bind(&self, engine: ThreadEngine, stream: &Stream, notifies: u32, origin: Origin) -> Result<Thread> {
        let mut bound = stream.threads();
        let Some(thread) = bound.iter().find(|thread| Arc::ptr_eq(&thread.coordinator, &self.coordinator)) else {
            let thread = self.acquire_several(engine, 1, notifies, origin)?.swap_remove(0);
            bound.push(thread.clone());
            return Ok(thread);
        };
        self.coordinator.with_state(|state| {
            let declarations = Arc::make_mut(&mut state.declarations);
            let grown = match declarations.threads[thread.id.index].engine {
                first if first == engine => declarations.grow_notifies(thread.id.index, notifies),
                first => Err(format!("the stream's thread is `{first}`, so it cannot be acquired as `{engine}`")),
            };
            grown.map(|()| thread.clone()).map_err(|message| declarations.invalid(message, origin))
        })
    }

    /// Allocates a shared buffer, which reads as zero and lives as long as the communicator.
    #[track_caller]
    pub fn buffer<T: Element>(&self, name: &str, count: usize) -> Result<Buffer<T>> {
        let (owner, index) = self.allocate(name, T::TYPE, count as u64, Origin::caller())?;
        Ok(Buffer::new(owner, index, count))
    }

    pub(crate) fn allocate(
        &self,
        name: &str,
        element_type: ElementType,
        count: u64,
        origin: Origin,
    ) -> Result<(u64, BufferIdx)> {
        self.coordinator.with_engine(|state, engine| {
            let buffer = state.check_not_destroyed().and_then(|()| state.declarations.allow_buffer(name));
            let buffer = buffer.and_then(|()| BufferDecl::new(name, element_type, count));
            let buffer = buffer.map_err(|message| state.declarations.invalid(message, origin))?;
            engine.memory.extend(std::slice::from_ref(&buffer))?;
            Ok((
                state.declarations.id,
                Arc::make_mut(&mut state.declarations).add_buffer(buffer).map_err(Error::invalid)?,
            ))
        })
    }

    /// Writes from the host, at once. It is not ordered with operations that are still enqueued.
    #[track_caller]
    pub fn write<T: Element>(&self, range: impl Into<Slice<T>>, values: &[T]) -> Result<()> {
        let origin = Origin::caller();
        let region = self.resolve(origin, |declarations| match declarations.resolve(range)? {
            region if region.len as usize == values.len() => Ok(region),
            region => Err(format!("{} given for {}", counted(values.len(), "value"), counted(region.len, "element"))),
        })?;
        self.write_packed(region, bytemuck::cast_slice(values), origin)
    }

    pub(crate) fn write_packed(&self, region: Region, bytes: &[u8], origin: Origin) -> Result<()> {
        self.coordinator.with_engine(|state, engine| {
            engine.memory.write(region, bytes)?;
            state.history.iter_mut().for_each(|history| history.written(region, origin));
            Ok(())
        })
    }

    /// Reads what a range holds now. Synchronize the threads that write it first.
    #[track_caller]
    pub fn read<T: Element>(&self, range: impl Into<Slice<T>>) -> Result<Vec<T>> {
        let region = self.resolve(Origin::caller(), |declarations| declarations.resolve(range))?;
        self.read_packed(region, bytemuck::pod_collect_to_vec)
    }

    pub(crate) fn read_packed<T>(&self, region: Region, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.coordinator.with_engine(|_, engine| engine.memory.read(region).map(take))
    }

    pub(crate) fn resolve(
        &self,
        origin: Origin,
        region: impl FnOnce(&Declarations) -> Result<Region, String>,
    ) -> Result<Region> {
        self.coordinator.with_state(|State { declarations, .. }| {
            region(declarations).map_err(|message| declarations.invalid(message, origin))
        })
    }

    /// Keeps all that is enqueued or written from now on, for [`check`](Self::check). Call it before
    /// either.
    pub fn keep_history(&self) -> Result<()> {
        self.coordinator.with_state(|state| {
            if state.history.is_none() && state.backlog.queues.iter().any(|queue| queue.enqueued() > 0) {
                return Err(Error::invalid("the history must be asked for before the first operation is enqueued"));
            }
            state.history.get_or_insert_with(History::default);
            Ok(())
        })
    }

    /// Checks every interleaving of what has been enqueued, as if nothing more were to come. A
    /// synchronize orders what it waited for before all that was enqueued after it.
    pub fn check(&self) -> Result<Checked> {
        let program = self.coordinator.with_state(|state| match &state.history {
            Some(history) => history.program(&state.declarations),
            None => Err(Error::invalid("no history is kept; ask for it before enqueueing")),
        })?;
        Ok(check(&program))
    }

    /// Runs what is enqueued and returns what went wrong, unpaired records included. No more work can
    /// come, so a wait that nothing releases ends at once.
    pub fn destroy(self) -> Result<()> {
        self.coordinator.close()
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if let Err(error) = self.coordinator.close() {
            log::warn!("a communicator was dropped with faults:\n{error}");
        }
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Communicator").finish_non_exhaustive()
    }
}
