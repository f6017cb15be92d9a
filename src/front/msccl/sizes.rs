//! Which sizes of a call fit an adapter's memory.

use super::{Call, Schedule};
use crate::api::Device;
use crate::gpu::Capacity;
use crate::ir::ElementType;
use crate::report::{Error, Result};
use crate::wording::byte_size;

/// A call's size and the largest below it that fits, both in steps of so many bytes.
pub(super) struct Fit {
    pub step: u64,
    pub wanted: u64,
    pub largest: u64,
}

/// The most elements that a chunk can have, for buffers of so many `chunks`.
pub(super) fn most_chunk_elements(chunks: &[u64], element_type: ElementType, capacity: Capacity) -> u64 {
    let size = element_type.size() as u64;
    let in_a_buffer = (capacity.buffer / size).min(u32::MAX.into()) / chunks.iter().copied().max().unwrap_or(1);
    let in_all = capacity.total.map_or(u64::MAX, |total| total / size / chunks.iter().sum::<u64>().max(1));
    in_a_buffer.min(in_all)
}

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
        let Fit { step, wanted, largest } = self.format().fit(call, device.adapter().capacity)?;
        // A GPU does not tell how much memory it has, so a size is proposed only once it has been allocated.
        let mut steps = if largest < wanted { largest } else { largest / 2 };
        while steps > 0 {
            match device.prepare(&self.lower(call.size(steps * step))?) {
                Err(Error::OutOfMemory(_)) => steps /= 2,
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        // Where memory ran out, half is left for reading the result back.
        let (which, size) = match steps == largest {
            true => ("the largest size that fits", steps * step),
            false => ("a size that fits", steps / 2 * step),
        };
        Ok((size > 0).then(|| format!("{which} is {}, `--size {size}`", byte_size(size))))
    }
}
