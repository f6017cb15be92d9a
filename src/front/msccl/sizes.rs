//! Which sizes of a call fit an adapter's memory.

use super::lower::buffer_chunks;
use super::{Call, Plan, Schedule};
use crate::api::Device;
use crate::gpu::Capacity;
use crate::report::{Error, Result};
use crate::wording::byte_size;

impl Schedule {
    /// Takes an `error` of lowering `call` or of preparing it. If that is for lack of memory, the result also names the
    /// largest size that fits `device`.
    pub fn with_size_advice(&self, error: Error, device: &Device, call: Call) -> Error {
        let capacity = device.adapter().capacity;
        let error = match error {
            // Lowering knows only the limit on a buffer's elements.
            Error::TooLarge { what, needed, limit } if Some(limit) != capacity.total => {
                Error::TooLarge { what, needed, limit: limit.min(capacity.buffer) }
            }
            Error::TooLarge { .. } | Error::OutOfMemory(_) => error,
            other => return other,
        };
        match self.size_advice(device, call) {
            Ok(Some(advice)) => Error::Unsupported(format!("{error}; {advice}")),
            _ => error,
        }
    }

    fn size_advice(&self, device: &Device, call: Call) -> Result<Option<String>> {
        let plan = self.plan(call)?;
        let largest = self.largest_that_fits(plan, device.adapter().capacity)?;
        let size_of = |elements| self.size_of(elements, plan.element_type);
        // A GPU does not tell how much memory it has, so a size is proposed only once it has been allocated.
        let mut elements = if largest < plan.chunk_elements { largest } else { largest / 2 };
        while elements > 0 {
            match device.prepare(&self.lower(call.size(size_of(elements)))?) {
                Err(Error::OutOfMemory(_)) => elements /= 2,
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        // Where memory ran out, half is left for reading the result back.
        let (which, size) = match elements == largest {
            true => ("the largest size that fits", size_of(elements)),
            false => ("a size that fits", size_of(elements / 2)),
        };
        Ok((size > 0).then(|| format!("{which} is {}, `--size {size}`", byte_size(size))))
    }

    /// The most elements of a chunk, up to those of `plan`. Zero if none fit.
    fn largest_that_fits(&self, mut plan: Plan, capacity: Capacity) -> Result<u64> {
        // Smaller chunks go more to a message, which may enlarge the FIFOs.
        loop {
            let (chunks, size) = (buffer_chunks(self, plan)?, plan.element_type.size() as u64);
            let in_a_buffer = (capacity.buffer / size).min(u32::MAX.into()) / chunks.iter().copied().max().unwrap_or(1);
            let in_all = capacity.total.map_or(u64::MAX, |total| total / size / chunks.iter().sum::<u64>().max(1));
            let elements = plan.chunk_elements.min(in_a_buffer).min(in_all);
            if elements == plan.chunk_elements || elements == 0 {
                return Ok(elements);
            }
            plan = self.resized(plan, elements);
        }
    }

    pub(super) fn resized(&self, plan: Plan, chunk_elements: u64) -> Plan {
        Plan {
            chunk_elements,
            chunks_in_a_message: self.chunks_in_a_message(chunk_elements, plan.element_type, plan.runtime),
            ..plan
        }
    }

    /// Whether advice may propose to run this plan.
    pub(super) fn runs_anywhere(&self, plan: Plan) -> bool {
        self.largest_that_fits(plan, Capacity::PORTABLE).is_ok_and(|elements| elements == plan.chunk_elements)
    }
}
