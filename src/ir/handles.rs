//! Typed handles. Each remembers the program or communicator that made it.

use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use super::{Action, BufferIdx, CoreEngine, CounterIdx, Declarations, Element, GroupIdx, Meeting, Region, ThreadIdx};

/// A thread of one program or communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId {
    pub(crate) owner: u64,
    pub(crate) index: ThreadIdx,
}

impl ThreadId {
    /// The thread's number, counted from 0 in the order of creation.
    pub fn index(self) -> usize {
        self.index.into()
    }
}

/// A counting semaphore of one program. Any of its threads may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub(crate) owner: u64,
    pub(crate) index: CounterIdx,
}

/// A buffer of `T` in one program or communicator.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<T> {
    pub(crate) owner: u64,
    pub(crate) index: BufferIdx,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn new(owner: u64, index: BufferIdx, len: usize) -> Self {
        Self { owner, index, len, element: PhantomData }
    }

    /// The number of elements.
    pub fn count(self) -> usize {
        self.len
    }

    /// A range of elements. It is checked where it is used.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Slice<T> {
        let Range { start, end } = Slice::<T>::bounds(range, self.len);
        Slice { buffer: self, start, end }
    }

    /// One element.
    pub fn at(self, index: usize) -> Slice<T> {
        self.slice(index..=index)
    }
}

/// A range of a [`Buffer`]. A buffer converts into the slice of all its elements.
#[derive(Clone, Copy, Debug)]
pub struct Slice<T> {
    pub(crate) buffer: Buffer<T>,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl<T> Slice<T> {
    pub(crate) fn bounds(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        start..end
    }
}

impl<T: Element> From<Buffer<T>> for Slice<T> {
    fn from(buffer: Buffer<T>) -> Self {
        buffer.slice(..)
    }
}

/// A barrier with options. A buffer converts into a plain barrier of all threads that hands it over.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub(crate) owner: u64,
    pub(crate) data: BufferIdx,
    pub(crate) members: Option<Vec<ThreadId>>,
    pub(crate) engine: CoreEngine,
    pub(crate) name: Option<String>,
}

impl Barrier {
    /// A barrier of all threads that hands over `data`, a shared buffer.
    pub fn new<T: Element>(data: Buffer<T>) -> Self {
        Self { owner: data.owner, data: data.index, members: None, engine: CoreEngine::Unknown, name: None }
    }

    /// Only these threads meet. The caller must be one of them.
    pub fn cores(self, members: impl IntoIterator<Item = ThreadId>) -> Self {
        Self { members: Some(members.into_iter().collect()), ..self }
    }

    /// The engine to show in reports.
    pub fn engine(self, engine: CoreEngine) -> Self {
        Self { engine, ..self }
    }

    /// A name, which all members must give alike.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

impl<T: Element> From<Buffer<T>> for Barrier {
    fn from(data: Buffer<T>) -> Self {
        Self::new(data)
    }
}

/// From handles to what they stand for.
impl Declarations {
    pub(crate) fn owns(&self, owner: u64, what: &str) -> Result<(), String> {
        if owner == self.id { Ok(()) } else { Err(format!("the {what} belongs to another program or communicator")) }
    }

    pub(crate) fn resolve_thread(&self, thread: ThreadId) -> Result<ThreadIdx, String> {
        self.owns(thread.owner, "thread").map(|()| thread.index)
    }

    pub(crate) fn resolve_counter(&self, counter: Counter) -> Result<CounterIdx, String> {
        self.owns(counter.owner, "counter").map(|()| counter.index)
    }

    pub(crate) fn resolve<T: Element>(&self, slice: impl Into<Slice<T>>) -> Result<Region, String> {
        let slice = slice.into();
        self.owns(slice.buffer.owner, "buffer")?;
        self.region(slice.buffer.index, slice.start as u64..slice.end as u64)
    }

    pub(crate) fn resolve_barrier(&mut self, barrier: &Barrier) -> Result<Action, String> {
        let resolve = |members: &Vec<_>| members.iter().map(|&member| self.resolve_thread(member)).collect();
        let group = self.group(barrier.members.as_ref().map(resolve).transpose()?)?;
        self.meet(barrier, group)
    }

    /// As `resolve_barrier`, for a group that is known.
    pub(crate) fn meet(&self, barrier: &Barrier, group: GroupIdx) -> Result<Action, String> {
        self.owns(barrier.owner, "buffer")?;
        let name = barrier.name.clone().map(Arc::new);
        Ok(Action::Barrier(Meeting { group, data: barrier.data, engine: barrier.engine, name }))
    }
}
