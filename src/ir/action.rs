//! What a thread can do. Each action says here what it accesses, what it signals and what it blocks on.

use std::ops::Range;
use std::sync::Arc;

use super::{BufferIdx, CopyIdx, CoreEngine, CounterIdx, CounterOp, GroupIdx, LinkIdx, NotifyId, Operator, TensorOp};

/// Elements of one buffer. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub buffer: BufferIdx,
    pub start: u32,
    pub len: u32,
}

impl Region {
    pub(crate) fn range(self) -> Range<u32> {
        self.start..self.start + self.len
    }

    /// The elements that lie in both.
    pub(crate) fn overlap(self, other: Self) -> Option<Range<u32>> {
        let common = self.start.max(other.start)..self.range().end.min(other.range().end);
        (self.buffer == other.buffer && !common.is_empty()).then_some(common)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Fill {
        dst: Region,
        bits: u32,
    },
    Copy {
        dst: Region,
        src: Region,
    },
    Reduce {
        operator: Operator,
        dst: Region,
        src: Region,
    },
    /// By a host. A program that has one can be checked but not run.
    Read {
        src: Region,
    },
    /// On a NeuronCore. A program that has these has none of the four above.
    Tensor(Arc<TensorOp>),
    Record(NotifyId),
    /// A timeout of 0 waits forever.
    Wait {
        notify: NotifyId,
        timeout_ms: u32,
    },
    Barrier(Meeting),
    Count(CounterOp),
    /// Starts a copy, which will add 1 to the counter.
    Start {
        copy: CopyIdx,
        counter: CounterIdx,
    },
    Delay {
        ms: u32,
    },
    /// The two ends of a link: order that the device does not give, such as a host's between two streams.
    /// A program that has them can be checked but not run.
    Release(LinkIdx),
    Acquire(LinkIdx),
}

impl From<TensorOp> for Action {
    fn from(op: TensorOp) -> Self {
        Self::Tensor(Arc::new(op))
    }
}

/// One member's view of a barrier.
#[derive(Clone, Debug)]
pub(crate) struct Meeting {
    pub group: GroupIdx,
    pub data: BufferIdx,
    pub engine: CoreEngine,
    /// A thin pointer, which keeps every action small.
    pub name: Option<Arc<String>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub region: Region,
    pub reads: bool,
    pub writes: bool,
}

/// What one thread gives and another waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Signal {
    Notify(NotifyId),
    Arrival(GroupIdx),
    Link(LinkIdx),
    Counter(CounterIdx),
}

/// What can keep a thread from completing an action.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blocker {
    Signal { signal: Signal, timeout_ms: Option<u32> },
    Sleep { ms: u32 },
}

impl Action {
    /// To ranges, in the order in which it makes them. A tensor operation gives its own.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = Access> + use<> {
        let read = |region| Some(Access { region, reads: true, writes: false });
        let write = |region, reads| Some(Access { region, reads, writes: true });
        let accesses = match *self {
            Self::Fill { dst, .. } => [None, write(dst, false)],
            Self::Read { src } => [read(src), None],
            Self::Copy { dst, src } if dst == src => [None, None],
            Self::Copy { dst, src } => [read(src), write(dst, false)],
            Self::Reduce { dst, src, .. } if dst == src => [None, write(dst, true)],
            Self::Reduce { dst, src, .. } => [read(src), write(dst, true)],
            Self::Tensor(_)
            | Self::Record(_)
            | Self::Wait { .. }
            | Self::Barrier(_)
            | Self::Count(_)
            | Self::Start { .. }
            | Self::Delay { .. }
            | Self::Release(_)
            | Self::Acquire(_) => [None, None],
        };
        accesses.into_iter().flatten()
    }

    pub(crate) fn written(&self) -> Option<Region> {
        self.accesses().find(|access| access.writes).map(|access| access.region)
    }

    pub(crate) fn written_buffer(&self) -> Option<BufferIdx> {
        if let Self::Tensor(op) = self {
            return op.destination().map(|dst| dst.footprint.buffer);
        }
        self.written().map(|region| region.buffer)
    }

    pub(crate) fn signals(&self) -> Option<Signal> {
        match *self {
            Self::Record(notify) => Some(Signal::Notify(notify)),
            Self::Barrier(Meeting { group, .. }) => Some(Signal::Arrival(group)),
            Self::Release(link) => Some(Signal::Link(link)),
            Self::Count(op) => op.may_raise().then_some(Signal::Counter(op.counter)),
            Self::Start { counter, .. } => Some(Signal::Counter(counter)),
            Self::Fill { .. }
            | Self::Read { .. }
            | Self::Copy { .. }
            | Self::Reduce { .. }
            | Self::Tensor(_)
            | Self::Wait { .. }
            | Self::Delay { .. }
            | Self::Acquire(_) => None,
        }
    }

    pub(crate) fn blocks_on(&self) -> Option<Blocker> {
        let forever = |signal| Some(Blocker::Signal { signal, timeout_ms: None });
        let within = |signal, ms| Some(Blocker::Signal { signal, timeout_ms: (ms > 0).then_some(ms) });
        match *self {
            Self::Wait { notify, timeout_ms } => within(Signal::Notify(notify), timeout_ms),
            Self::Count(op) => within(Signal::Counter(op.counter), op.timeout_ms).filter(|_| op.may_block()),
            Self::Barrier(Meeting { group, .. }) => forever(Signal::Arrival(group)),
            Self::Acquire(link) => forever(Signal::Link(link)),
            Self::Delay { ms } => Some(Blocker::Sleep { ms }),
            Self::Fill { .. }
            | Self::Read { .. }
            | Self::Copy { .. }
            | Self::Reduce { .. }
            | Self::Tensor(_)
            | Self::Record(_)
            | Self::Start { .. }
            | Self::Release(_) => None,
        }
    }

    pub(crate) fn awaits(&self) -> Option<Signal> {
        match self.blocks_on()? {
            Blocker::Signal { signal, .. } => Some(signal),
            Blocker::Sleep { .. } => None,
        }
    }

    pub(crate) fn counter_op(&self) -> Option<CounterOp> {
        if let Self::Count(op) = *self { Some(op) } else { None }
    }

    pub(crate) fn meeting(&self) -> Option<&Meeting> {
        if let Self::Barrier(meeting) = self { Some(meeting) } else { None }
    }
}
