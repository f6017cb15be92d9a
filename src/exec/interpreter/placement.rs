//! Chooses which buffers share the block that the interpreter binds.
//!
//! Any transfer of a buffer that lies apart is a [bulk](super::bulk) one, and costs a round trip. So a buffer goes there
//! only if large copies gain more than that, or if there is no room.

use std::sync::Arc;

use crate::gpu::{Gpu, Memory};
use crate::ir::{Action, BufferDecl, Model, PerBuffer};
use crate::report::Result;

/// Within one block a bulk copy takes two passes. Saving one gains a round trip in so many of the smallest.
const COPIES_FOR_A_ROUND_TRIP: u64 = 4;

#[derive(Clone, Copy, Default)]
struct Usage {
    bulk_copies: u64,
    other_transfers: u64,
    /// Only the interpreter follows strides.
    is_strided: bool,
}

fn usages(model: &Model, bulk_copy_bytes: u64) -> PerBuffer<Usage> {
    let buffers = &model.declarations.buffers;
    let mut usages: PerBuffer<_> = vec![Usage::default(); buffers.len()].into();
    for action in model.operations.iter().flatten().map(|operation| operation.action()) {
        if let Action::Tensor(op) = action {
            for access in op.accesses() {
                let usage = &mut usages[access.footprint.buffer];
                usage.other_transfers += 1;
                usage.is_strided |= !op.is_contiguous();
            }
        }
        for region in action.accesses().map(|access| access.region) {
            let bytes = u64::from(region.len) * buffers[region.buffer].element_type.size() as u64;
            let (usage, copies) = (&mut usages[region.buffer], bytes / bulk_copy_bytes);
            usage.bulk_copies += if matches!(action, Action::Copy { .. }) { copies } else { 0 };
            usage.other_transfers += u64::from(copies == 0);
        }
    }
    usages
}

pub(crate) fn place_program(gpu: &Arc<Gpu>, model: &Model) -> Result<Memory> {
    let (buffers, usages) = (&model.declarations.buffers, usages(model, gpu.tuning.bulk_copy_bytes));
    let mut memory = Memory::for_the_interpreter(gpu)?;
    let gains_apart = |usage: Usage| usage.bulk_copies > usage.other_transfers * COPIES_FOR_A_ROUND_TRIP;
    let mut candidates: Vec<_> = buffers.keys().filter(|&buffer| !gains_apart(usages[buffer])).collect();
    // Those come first that would cost the most round trips for their room.
    candidates.sort_by_key(|&buffer| {
        let usage = usages[buffer];
        (!usage.is_strided, buffers[buffer].bytes().checked_div(usage.other_transfers).unwrap_or(u64::MAX))
    });
    let (mut are_shared, mut room): (PerBuffer<_>, _) = (vec![false; buffers.len()].into(), memory.shared_usage().1);
    for buffer in candidates {
        let left = room.checked_sub(Memory::room_for(&buffers[buffer]));
        are_shared[buffer] = left.is_some() || usages[buffer].is_strided;
        room = left.unwrap_or(if are_shared[buffer] { 0 } else { room });
    }
    memory.extend(&buffers.raw, &are_shared.raw)?;
    Ok(memory)
}

/// Adds a buffer whose use is not known yet.
pub(crate) fn place_later(memory: &mut Memory, buffer: &BufferDecl) -> Result<()> {
    let (used, most) = memory.shared_usage();
    memory.extend(std::slice::from_ref(buffer), &[used + Memory::room_for(buffer) <= most])
}
