//! What a thread can do.

use std::ops::Range;
use std::sync::Arc;

use super::{CoreEngine, Operator};
use crate::source::Origin;

/// Elements of one buffer. Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub buffer: u32,
    pub start: u32,
    pub len: u32,
}

impl Region {
    pub(crate) fn range(self) -> Range<u32> {
        self.start..self.start + self.len
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.buffer == other.buffer && self.start < other.range().end && other.start < self.range().end
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Fill { dst: Region, bits: u32 },
    Copy { dst: Region, src: Region },
    Reduce { operator: Operator, dst: Region, src: Region },
    Record { thread: u32, index: u32 },
    Wait { index: u32, timeout_ms: u32 },
    Barrier { group: u32, data: u32, engine: CoreEngine, name: Option<Arc<str>> },
    Delay { ms: u32 },
}

impl Action {
    /// The region written and the other region read. A copy onto itself accesses nothing.
    pub(crate) fn transfer(&self) -> Option<(Region, Option<Region>)> {
        match *self {
            Self::Fill { dst, .. } => Some((dst, None)),
            Self::Copy { dst, src } if dst != src => Some((dst, Some(src))),
            Self::Reduce { dst, src, .. } => Some((dst, Some(src))),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub action: Action,
    pub origin: Origin,
}
