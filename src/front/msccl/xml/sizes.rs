//! Which sizes of a call fit an adapter's memory.

use super::lower::buffer_chunks;
use super::{Algorithm, Setup};
use crate::front::msccl::sizes::most_chunk_elements;
use crate::gpu::Capacity;
use crate::report::Result;

impl Algorithm {
    /// The most elements of a chunk, up to those of `setup`. Zero if none fit.
    pub(super) fn largest_that_fits(&self, mut setup: Setup, capacity: Capacity) -> Result<u64> {
        // Smaller chunks go more to a message, which may enlarge the FIFOs.
        loop {
            let elements = setup.chunk_elements.min(most_chunk_elements(
                &buffer_chunks(self, setup)?,
                setup.element_type,
                capacity,
            ));
            if elements == setup.chunk_elements || elements == 0 {
                return Ok(elements);
            }
            setup = self.resized(setup, elements);
        }
    }

    pub(super) fn resized(&self, setup: Setup, chunk_elements: u64) -> Setup {
        Setup {
            chunk_elements,
            chunks_in_a_message: self.chunks_in_a_message(chunk_elements, setup.element_type, setup.runtime),
            ..setup
        }
    }

    /// Whether advice may propose to run this setup.
    pub(super) fn runs_anywhere(&self, setup: Setup) -> bool {
        self.largest_that_fits(setup, Capacity::PORTABLE).is_ok_and(|elements| elements == setup.chunk_elements)
    }
}
