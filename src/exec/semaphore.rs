//! The host's reading of a barrier's word; `shaders/protocol/barrier.wgsl` writes it.

use crate::report::{Error, Result};
use crate::wgsl::layout::{BARRIER_COUNT, BARRIER_GENERATION};

#[derive(Clone, Copy)]
pub(super) struct Semaphore(pub u32);

impl Semaphore {
    /// Whether the barrier has not opened since a member arrived with `ticket`.
    pub(super) fn holds(self, ticket: u32) -> bool {
        self.0 & BARRIER_GENERATION == ticket & BARRIER_GENERATION
    }

    /// Refuses to blame the program for members that wait if the device has lost count of them, or has all.
    pub(super) fn verify(self, waiting: usize, members: usize) -> Result<()> {
        let counted = (self.0 & BARRIER_COUNT) as usize;
        if counted == waiting && waiting < members {
            return Ok(());
        }
        Err(Error::CutShort(format!(
            "the device went quiet although {waiting} of a barrier's {members} members have arrived, and it counts {counted}"
        )))
    }
}
