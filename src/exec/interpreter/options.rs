//! Choices for preparing a program.

use crate::gpu::Handoff;

/// How a program is mapped onto the device. No option changes the result of a correct program.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) handoff: Handoff,
    pub(crate) workgroups: Option<u32>,
}

impl Options {
    /// The defaults for the adapter.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the hand-off mode.
    pub fn handoff(self, handoff: Handoff) -> Self {
        Self { handoff, ..self }
    }

    /// Spreads the threads over this many workgroups, or one each if they are fewer. A kernel always
    /// has a workgroup for each core.
    pub fn workgroups(self, most: u32) -> Self {
        Self { workgroups: Some(most), ..self }
    }
}
