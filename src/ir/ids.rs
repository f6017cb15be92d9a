//! Indices that cannot be taken for one another.

use typed_index_collections::TiVec;

use crate::report::Mark;

macro_rules! indices {
    ($($(#[$attribute:meta])* $name:ident;)+) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index.try_into().expect("the limits keep indices within 32 bits"))
            }
        }

        impl From<$name> for usize {
            fn from(index: $name) -> Self {
                index.0 as Self
            }
        }
    )+};
}

indices! {
    /// A thread of a program, or a core of a kernel.
    ThreadIdx;
    BufferIdx;
    /// A set of threads that meet at barriers.
    GroupIdx;
    /// One edge of order that comes from outside the device.
    LinkIdx;
    CounterIdx;
    /// An asynchronous copy.
    CopyIdx;
}

pub(crate) type PerThread<T> = TiVec<ThreadIdx, T>;
pub(crate) type PerBuffer<T> = TiVec<BufferIdx, T>;
pub(crate) type PerCounter<T> = TiVec<CounterIdx, T>;
pub(crate) type PerGroup<T> = TiVec<GroupIdx, T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NotifyId {
    pub owner: ThreadIdx,
    pub index: u32,
}

/// An operation, by its thread and its position there. Race detectors call this an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId {
    pub thread: ThreadIdx,
    pub position: u32,
}

impl OpId {
    pub(crate) fn new(thread: ThreadIdx, position: usize) -> Self {
        Self { thread, position: position.try_into().expect("the limits keep positions within 32 bits") }
    }
}

impl From<OpId> for Mark {
    fn from(operation: OpId) -> Self {
        Self { lane: operation.thread.into(), position: operation.position as usize }
    }
}

impl From<Mark> for OpId {
    fn from(mark: Mark) -> Self {
        Self::new(mark.lane.into(), mark.position)
    }
}
