//! Threads and buffers that belong together.

use std::sync::Arc;
use std::time::Duration;

use super::coordinator::Coordinator;
use super::engine::Engine;
use super::history::History;
use super::state::State;
use super::strict::{Strict, first_causes};
use super::{Stream, Thread};
use crate::api::{Checked, Device};
use crate::exec::{Options, place_later};
use crate::ir::{
    Action, Buffer, BufferDecl, BufferIdx, Declarations, Element, ElementType, Profile, Region, Slice, ThreadDecl,
    ThreadEngine, ThreadId,
};
use crate::report::{Error, Report, Result};
use crate::source::Origin;
use crate::wording::counted;

/// A set of threads that can signal each other, and their buffers. Host threads may share it.
///
/// Dropping it runs what is enqueued, as [`destroy`](Self::destroy) does, and logs what went wrong.
pub struct Communicator {
    pub(crate) coordinator: Arc<Coordinator>,
}

impl Communicator {
    /// Creates a communicator under a product's rules. With `CORESYNC_STRICT=1` it is [strict](Self::make_strict).
    pub fn new(device: &Device, profile: Profile) -> Result<Self> {
        Self::with_options(device, profile, Options::new())
    }

    /// As [`new`](Self::new), with a chosen hand-off mode or number of workgroups.
    pub fn with_options(device: &Device, profile: Profile, options: Options) -> Result<Self> {
        Self::create(profile, Ok(Engine::new(&device.0, options)?))
    }

    /// Creates a communicator whose work can be enqueued and [checked](Self::check), but not run.
    pub fn without_device(profile: Profile) -> Result<Self> {
        Self::without_adapter(profile, "the communicator was made without a device".to_owned())
    }

    pub(crate) fn without_adapter(profile: Profile, reason: String) -> Result<Self> {
        Self::create(profile, Err(reason))
    }

    fn create(profile: Profile, engine: Result<Engine, String>) -> Result<Self> {
        profile.validate().map_err(Error::invalid)?;
        let state = State::new(Declarations::new(profile, None), Strict::from_environment()?);
        Ok(Self { coordinator: Arc::new(Coordinator::new(state, engine)) })
    }

    /// Tells this communicator's handles from another's.
    #[cfg(feature = "c-api")]
    pub(crate) fn id(&self) -> u64 {
        self.coordinator.with_state(|state| state.declarations.id)
    }

    /// Acquires a thread with notifies numbered `0..notifies`. Findings call it by the line of this call, until it
    /// is [named](Thread::set_name).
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
            state.everyone = None;
            let names = state.names.acquire(origin, count);
            let add = |name| {
                let index = state.declarations.add_described_thread(ThreadDecl::new(name, notifies, engine, origin));
                state.backlog.add_thread();
                Thread { coordinator: self.coordinator.clone(), id: ThreadId { owner: state.declarations.id, index } }
            };
            Ok(names.into_iter().map(add).collect())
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
            let declarations = &mut state.declarations;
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
            if let Ok(engine) = engine {
                place_later(&mut engine.memory, &buffer)?;
            }
            Ok((state.declarations.id, state.declarations.add_buffer(buffer).map_err(Error::invalid)?))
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
            if let Ok(engine) = engine {
                engine.memory.write(region, bytes)?;
            }
            state
                .history
                .iter_mut()
                .for_each(|history| history.accessed(Action::Fill { dst: region, bits: 0 }, origin));
            Ok(())
        })
    }

    /// Reads what a range holds now. Synchronize the threads that write it first.
    #[track_caller]
    pub fn read<T: Element>(&self, range: impl Into<Slice<T>>) -> Result<Vec<T>> {
        let origin = Origin::caller();
        let region = self.resolve(origin, |declarations| declarations.resolve(range))?;
        self.read_packed(region, origin, bytemuck::pod_collect_to_vec)
    }

    pub(crate) fn read_packed<T>(&self, src: Region, origin: Origin, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.coordinator.with_engine(|state, engine| {
            state.history.iter_mut().for_each(|history| history.accessed(Action::Read { src }, origin));
            engine?.memory.read(src).map(take)
        })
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

    /// Keeps all that is enqueued, written or read from now on, for [`check`](Self::check). Call it first.
    pub fn keep_history(&self) -> Result<()> {
        self.coordinator.with_state(|state| {
            if state.history.is_none() && state.backlog.queues.iter().any(|queue| queue.enqueued() > 0) {
                return Err(Error::invalid("the history must be asked for before the first operation is enqueued"));
            }
            state.history.get_or_insert_with(History::default);
            Ok(())
        })
    }

    /// Turns on strict mode, for CI. Call it first.
    ///
    /// The history is kept, and [`destroy`](Self::destroy) checks it and fails on any finding, warnings included.
    /// Each finding is printed once. When a synchronize has waited for `patience` with nothing run and nothing
    /// enqueued, the clock jumps, so a hang ends.
    pub fn make_strict(&self, patience: Duration) -> Result<()> {
        self.keep_history()?;
        self.coordinator
            .with_state(|state| state.strict.get_or_insert_with(|| Strict::new(patience)).patience = patience);
        Ok(())
    }

    /// Tells [`check`](Self::check) of order that a mutex, a barrier or a join gives: all that a host thread did before
    /// its call comes before all that another does after a later one.
    pub fn host_sync(&self) {
        self.coordinator.with_state(|state| state.history.iter_mut().for_each(History::declared));
    }

    /// Checks every interleaving of what has been enqueued, as if nothing more were to come. A synchronize orders
    /// what it waited for before all that its caller does later. It needs no device.
    pub fn check(&self) -> Result<Checked> {
        let programs = self.coordinator.with_state(|state| match &state.history {
            Some(history) => history.programs(&state.declarations, &state.names),
            None => Err(Error::invalid("no history is kept; ask for it before enqueueing")),
        })?;
        let mut checked = programs.check();
        self.coordinator.with_state(|state| {
            if state.strict.is_some() {
                checked.report = state.announce(first_causes(std::mem::take(&mut checked.report)));
            }
        });
        Ok(checked)
    }

    /// Runs what is enqueued and returns what went wrong, unpaired records included. No more work can
    /// come, so a wait that nothing releases ends at once.
    pub fn destroy(self) -> Result<()> {
        self.coordinator.close()
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        match self.coordinator.close() {
            Ok(()) | Err(Error::Stream(Report { was_printed: true, .. })) => {}
            Err(error) => log::warn!("a communicator was dropped with faults:\n{error}"),
        }
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Communicator").finish_non_exhaustive()
    }
}
