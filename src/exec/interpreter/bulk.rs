//! Bulk transfers: those that the host encodes, because the copy engine is faster or a buffer lies apart.
//!
//! The device still orders them. A thread that comes to one queues it and parks. The host encodes just what is queued,
//! and wakes the thread in a dispatch that follows the last piece.

use std::collections::VecDeque;
use std::sync::Arc;

use super::variant::{Entry, Variant};
use crate::gpu::{BINDING_ALIGNMENT, Dispatch, Gpu, Group, Launcher, Memory, Part, Workgroups, whole};
use crate::ir::BufferIdx;
use crate::report::Result;
use crate::wgsl::layout::*;

/// What is done between two looks at the status, so that a launch can be stopped and no watchdog strikes.
const BYTES_IN_A_BATCH: u64 = 128 << 20;
/// What a piece is taken to cost at least.
const LEAST_PIECE_BYTES: u64 = 64 << 10;
/// The most that a piece moves through the bounce buffer, which should stay in a cache.
const BOUNCE_BYTES: u64 = 4 << 20;
/// `Piece` in `bulk.wgsl`.
const PIECE_WORDS: usize = 8;

/// A byte of the block that holds a buffer.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub buffer: BufferIdx,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Range(Address),
    /// The word to fill with.
    Word(u32),
}

/// A transfer of contiguous bytes.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    /// The operator and the element type, as in an instruction.
    pub head: u32,
    pub dst: Address,
    pub src: Operand,
    pub bytes: u64,
}

impl Transfer {
    /// The copy engine moves only whole words, so the shader does up to three bytes at each end.
    pub(super) fn suits_the_copy_engine(&self) -> bool {
        let is_in_step = matches!(self.src, Operand::Range(src) if src.offset % 4 == self.dst.offset % 4);
        self.head >> OPERATOR_SHIFT & FIELD_MASK == OPERATOR_COPY && is_in_step
    }

    fn skip(&mut self, bytes: u64) {
        self.dst.offset += bytes;
        self.bytes -= bytes;
        if let Operand::Range(src) = &mut self.src {
            src.offset += bytes;
        }
    }
}

/// The transfers that the device has queued, and the means to do them.
pub(super) struct BulkQueue {
    gpu: Arc<Gpu>,
    /// Each with its pc, and cut down to what is left of it.
    waiting: VecDeque<(u32, Transfer)>,
    /// What describes a piece, and the bounce buffer: no copy or dispatch may have one buffer as both source and destination.
    piece: Option<wgpu::Buffer>,
    bounce: Option<wgpu::Buffer>,
}

/// What a piece is recorded with.
pub(super) struct Recorder<'a> {
    pub memory: &'a mut Memory,
    pub launcher: &'a mut Launcher,
    pub variant: Variant,
}

/// The part of a buffer to bind for these bytes.
fn window(buffer: &wgpu::Buffer, offset: u64, bytes: u64) -> Part<'_> {
    (buffer, offset - offset % BINDING_ALIGNMENT..(offset + bytes).next_multiple_of(16))
}

impl BulkQueue {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), waiting: VecDeque::new(), piece: None, bounce: None }
    }

    pub(super) fn push(&mut self, pc: u32, transfer: Transfer) {
        self.waiting.push_back((pc, transfer));
    }

    pub(super) fn clear(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Records a batch of pieces, and returns the pc of each transfer that they complete.
    pub(super) fn serve(&mut self, mut recorder: Recorder) -> Result<Vec<u32>> {
        let (mut spent, mut completed) = (0, Vec::new());
        while spent < BYTES_IN_A_BATCH
            && let Some((pc, mut transfer)) = self.waiting.pop_front()
        {
            let bytes = self.gpu.clone().guard(|| self.record_piece(transfer, &mut recorder))?;
            spent += bytes.max(LEAST_PIECE_BYTES);
            transfer.skip(bytes);
            if transfer.bytes == 0 { completed.push(pc) } else { self.waiting.push_front((pc, transfer)) }
        }
        Ok(completed)
    }

    /// Records the start of a transfer, and returns its bytes.
    fn record_piece(&mut self, transfer: Transfer, recorder: &mut Recorder) -> Result<u64> {
        let Transfer { dst, src, bytes, .. } = transfer;
        let target = recorder.memory.block_of(dst.buffer).clone();
        let mut source = match src {
            Operand::Range(src) => Some((recorder.memory.block_of(src.buffer).clone(), src.offset)),
            Operand::Word(_) => None,
        };
        let bounces = source.as_ref().is_some_and(|(block, _)| *block == target);
        let most = if bounces { self.shader_bytes().min(BOUNCE_BYTES) } else { self.shader_bytes() };
        let (bytes, by_engine) = match dst.offset % 4 {
            _ if !transfer.suits_the_copy_engine() || bytes < LEAST_PIECE_BYTES && (dst.offset | bytes) % 4 != 0 => {
                (bytes.min(most), false)
            }
            0 => (bytes.min(most) & !3, true),
            past_a_word => (4 - past_a_word, false),
        };

        let encoder = recorder.memory.submitter.encoder();
        if let Some((block, offset)) = source.as_mut().filter(|_| bounces) {
            let bounce = self.bounce.get_or_insert_with(|| self.gpu.storage_buffer("coresync bounce", most + 16));
            let lead = *offset % 16;
            encoder.copy_buffer_to_buffer(block, *offset - lead, bounce, 0, (lead + bytes).next_multiple_of(4));
            (*block, *offset) = (bounce.clone(), lead);
        }
        match &source {
            Some((block, offset)) if by_engine => {
                encoder.copy_buffer_to_buffer(block, *offset, &target, dst.offset, bytes)
            }
            _ => self.dispatch(Transfer { bytes, ..transfer }, &target, source, recorder)?,
        }
        Ok(bytes)
    }

    /// The most bytes of one dispatch: as much as a wide one moves, in windows that fit a binding.
    fn shader_bytes(&self) -> u64 {
        let tuning = &self.gpu.tuning;
        let quads = u64::from(tuning.wide_workgroups * tuning.wide_lanes) * u64::from(tuning.wide_trips);
        (quads * 16).min((self.gpu.adapter.memory_limit() / 2) & !15)
    }

    fn dispatch(
        &mut self,
        Transfer { head, dst, src, bytes }: Transfer,
        target: &wgpu::Buffer,
        source: Option<(wgpu::Buffer, u64)>,
        Recorder { memory, launcher, variant }: &mut Recorder,
    ) -> Result<()> {
        let (gpu, tuning) = (&self.gpu, &self.gpu.tuning);
        let piece = &*self.piece.get_or_insert_with(|| gpu.storage_buffer("coresync piece", PIECE_WORDS as u64 * 4));
        // A fill reads nothing, but something must be bound.
        let (block, offset) = source.as_ref().map_or((piece, 0), |(block, offset)| (block, *offset));
        let (operand, read) = match src {
            Operand::Range(_) => ((offset % BINDING_ALIGNMENT) as u32, bytes),
            Operand::Word(word) => (word, 16),
        };
        let rows = bytes.div_ceil(u64::from(16 * tuning.wide_lanes));
        let workgroups = rows.min(tuning.wide_workgroups.into()) as u32;
        let words: [u32; PIECE_WORDS] =
            [head, (dst.offset % BINDING_ALIGNMENT) as u32, operand, bytes as u32, workgroups, CANARY_LENGTH, 0, 0];
        memory.submitter.write(piece, 0, bytemuck::cast_slice(&words))?;

        let (pipeline, state) = (variant.pipeline(gpu, Entry::BulkTransfer)?, launcher.state.buffer());
        let buffers = [whole(state), window(target, dst.offset, bytes), whole(piece), window(block, offset, read)];
        let bound = Entry::BulkTransfer.bindings().iter().copied().zip(buffers);
        let groups = vec![Group::new(0, gpu.bind_buffers(&pipeline, bound))];
        let dispatch = Dispatch::new(pipeline, groups, Workgroups::Direct([workgroups, 1, 1]));
        launcher.insert(&dispatch, memory.submitter.encoder());
        Ok(())
    }
}
