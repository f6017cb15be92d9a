//! Bounds the time and the memory of the analysis.

use std::cell::Cell;

use crate::limits;

/// What any piece of work costs beside its numbers, for its allocations.
const OVERHEAD: usize = 16;

/// A pass ends early and proves nothing: the budget is spent, or every tile is live already.
pub(super) struct Stop;

pub(super) type Result<T = ()> = std::result::Result<T, Stop>;

/// A step is the handling of one lane's number, or of one element of a tile.
pub(super) struct Budget(Cell<usize>);

impl Budget {
    pub(super) fn new() -> Self {
        Self(Cell::new(limits::TILE_STEPS))
    }

    pub(super) fn spend(&self, steps: usize) -> Result {
        let left = self.0.get().checked_sub(steps.saturating_add(OVERHEAD));
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(Stop)
    }
}
