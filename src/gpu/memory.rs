//! A program's buffers on the device.

use std::sync::Arc;

use super::submitter::{Part, SMALL_BYTES};
use super::{Gpu, Submitter};
use crate::ir::{BufferDecl, BufferIdx, ElementType, PerBuffer, Region};
use crate::report::{Error, Result};
use crate::wording::byte_size;

/// The least that a read fetches, so that many small buffers cost one round trip.
const READ_AHEAD_BYTES: u64 = 1 << 20;
/// The most that the host prepares for one write.
const UPLOAD_BYTES: usize = 4 << 20;
/// Buffers that lie apart are packed together if they are smaller than this.
const OWN_BLOCK_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
struct Slot {
    block: usize,
    offset: u64,
    bytes: u64,
    element_type: ElementType,
}

/// Bytes of a block that the host has a current copy of.
struct Window {
    block: usize,
    offset: u64,
    bytes: Vec<u8>,
}

/// Block 0 is *shared* by the buffers that the interpreter binds; its others lie apart. A kernel has a block for each buffer.
pub(crate) struct Memory {
    gpu: Arc<Gpu>,
    /// Carries the launches too, so that they follow the writes and vouch for them.
    pub submitter: Submitter,
    blocks: Vec<wgpu::Buffer>,
    slots: PerBuffer<Slot>,
    /// The bytes in use of the shared block, and of all buffers.
    shared_bytes: u64,
    held_bytes: u64,
    window: Option<Window>,
}

impl Memory {
    pub(crate) fn empty(gpu: &Arc<Gpu>) -> Result<Self> {
        let submitter = gpu.guard(|| Ok(Submitter::new(gpu)))?;
        Ok(Self {
            gpu: gpu.clone(),
            submitter,
            blocks: Vec::new(),
            slots: PerBuffer::new(),
            shared_bytes: 0,
            held_bytes: 0,
            window: None,
        })
    }

    /// An empty shared block, to be [extended](Self::extend).
    pub(crate) fn for_the_interpreter(gpu: &Arc<Gpu>) -> Result<Self> {
        let block = gpu.guard(|| Ok(gpu.storage_buffer("coresync buffers", 16)))?;
        Ok(Self { blocks: vec![block], ..Self::empty(gpu)? })
    }

    pub(crate) fn in_separate_blocks(gpu: &Arc<Gpu>, buffers: &[BufferDecl]) -> Result<Self> {
        let mut memory = Self::empty(gpu)?;
        buffers
            .iter()
            .try_for_each(|buffer| gpu.check_fits(&format!("the elements of `{}`", buffer.name), buffer.bytes()))?;
        gpu.adapter.capacity.allow(buffers, 0)?;
        for (block, buffer) in buffers.iter().enumerate() {
            let bytes = buffer.bytes();
            memory.blocks.push(gpu.guard(|| Ok(gpu.storage_buffer(&buffer.name, bytes.next_multiple_of(4))))?);
            memory.slots.push(Slot { block, offset: 0, bytes, element_type: buffer.element_type });
        }
        Ok(memory)
    }

    /// What a buffer takes of a block: whole quads, for vector access.
    pub(crate) fn room_for(buffer: &BufferDecl) -> u64 {
        buffer.bytes().next_multiple_of(16)
    }

    /// The bytes of the shared block that are in use, and the most that it can have.
    pub(crate) fn shared_usage(&self) -> (u64, u64) {
        (self.shared_bytes, self.gpu.adapter.memory_limit() & !15)
    }

    /// Adds zeroed buffers, each to the shared block, which may move, or apart from it. On failure nothing changes.
    pub(crate) fn extend(&mut self, buffers: &[BufferDecl], are_shared: &[bool]) -> Result<()> {
        let (gpu, most) = (self.gpu.clone(), self.shared_usage().1);
        gpu.adapter.capacity.allow(buffers, self.held_bytes)?;
        // A large buffer starts on a cache line, unless that could crowd another out.
        let shared = buffers.iter().zip(are_shared).filter(|&(_, &is_shared)| is_shared);
        let is_roomy = self.shared_bytes + shared.map(|(buffer, _)| Self::room_for(buffer) + 256).sum::<u64>() <= most;
        // The bytes in use of the shared block, and then of each new one.
        let (mut ends, mut packed) = (vec![self.shared_bytes], None);
        let mut place = |buffer: &BufferDecl, is_shared: bool| {
            let (bytes, is_small) = (buffer.bytes(), buffer.bytes() < OWN_BLOCK_BYTES);
            let at = match packed {
                _ if is_shared => 0,
                Some(at) if is_small && ends[at] + Self::room_for(buffer) <= most => at,
                _ => {
                    ends.push(0);
                    packed = if is_small { Some(ends.len() - 1) } else { packed };
                    ends.len() - 1
                }
            };
            let offset = ends[at].next_multiple_of(if is_shared && is_roomy && bytes >= 4096 { 256 } else { 16 });
            ends[at] = (offset + bytes).next_multiple_of(16);
            let block = if is_shared { 0 } else { self.blocks.len() + at - 1 };
            Slot { block, offset, bytes, element_type: buffer.element_type }
        };
        let slots: Vec<_> =
            buffers.iter().zip(are_shared).map(|(buffer, &is_shared)| place(buffer, is_shared)).collect();
        gpu.check_fits("the tensors that have strided views", ends[0])?;

        let needed = self.held_bytes + slots.iter().map(|slot| slot.bytes).sum::<u64>();
        let mut allocated = self.held_bytes;
        let mut allocate = |size| match gpu.guard(|| Ok(gpu.storage_buffer("coresync buffers", size))) {
            Err(Error::OutOfMemory(_)) => Err(Error::OutOfMemory(format!(
                "the buffers need {}, and only {} could be allocated",
                byte_size(needed),
                byte_size(allocated)
            ))),
            result => result.inspect(|_| allocated += size),
        };
        let capacity = self.shared_block().size();
        let grown = (ends[0] > capacity).then(|| allocate((capacity * 2).min(most).max(ends[0]))).transpose()?;
        let apart = ends[1..].iter().map(|&size| allocate(size)).collect::<Result<Vec<_>>>()?;
        if let Some(grown) = grown {
            if self.shared_bytes > 0 {
                gpu.guard(|| {
                    self.submitter.encoder().copy_buffer_to_buffer(&self.blocks[0], 0, &grown, 0, self.shared_bytes);
                    self.submitter.submit()
                })?;
            }
            self.blocks[0] = grown;
        }
        self.blocks.extend(apart);
        self.slots.extend(slots);
        (self.shared_bytes, self.held_bytes, self.window) = (ends[0], needed, None);
        Ok(())
    }

    pub(crate) fn is_shared(&self, buffer: BufferIdx) -> bool {
        self.slots[buffer].block == 0
    }

    /// The block that holds a buffer.
    pub(crate) fn block_of(&self, buffer: BufferIdx) -> &wgpu::Buffer {
        &self.blocks[self.slots[buffer].block]
    }

    /// The block that the interpreter binds.
    pub(crate) fn shared_block(&self) -> &wgpu::Buffer {
        &self.blocks[0]
    }

    pub(crate) fn element_type(&self, buffer: BufferIdx) -> ElementType {
        self.slots[buffer].element_type
    }

    /// Where a buffer starts in its block, in bytes.
    pub(crate) fn offset_of(&self, buffer: BufferIdx) -> u64 {
        self.slots[buffer].offset
    }

    /// The region's offset in its block and its length, in bytes.
    pub(crate) fn locate(&self, region: Region) -> (u64, u64) {
        let slot = self.slots[region.buffer];
        let size = slot.element_type.size() as u64;
        (slot.offset + u64::from(region.start) * size, u64::from(region.len) * size)
    }

    /// Waits for recorded dispatches, which may change the buffers, and returns the bytes of `parts`. A small
    /// block comes back with them, which saves a round trip.
    pub(super) fn read_after_dispatches(
        &mut self,
        parts: Vec<Part>,
        keep_waiting: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.window = None;
        let small = match &self.blocks[..] {
            [block] if !self.slots.is_empty() && block.size() <= SMALL_BYTES => Some((block, 0..block.size())),
            _ => None,
        };
        let block_bytes = small.as_ref().map_or(0, |(_, bytes)| bytes.end as usize);
        let parts: Vec<_> = parts.into_iter().chain(small).collect();
        self.submitter.read(&parts, keep_waiting, |bytes| {
            let (wanted, block) = bytes.split_at(bytes.len() - block_bytes);
            self.window = (block_bytes > 0).then(|| Window { block: 0, offset: 0, bytes: block.to_vec() });
            wanted.to_vec()
        })
    }

    /// The region's elements, packed.
    pub(crate) fn read(&mut self, region: Region) -> Result<&[u8]> {
        let (offset, len) = self.locate(region);
        let block = self.slots[region.buffer].block;
        let holds = |window: &Window| {
            window.block == block
                && window.offset <= offset
                && offset + len <= window.offset + window.bytes.len() as u64
        };
        let window = match self.window.take().filter(holds) {
            Some(window) => window,
            None => {
                let (buffer, start) = (&self.blocks[block], offset & !3);
                let end = (offset + len.max(READ_AHEAD_BYTES)).next_multiple_of(4).min(buffer.size());
                Window {
                    block,
                    offset: start,
                    bytes: self.gpu.guard(|| self.submitter.read_to_vec((buffer, start..end)))?,
                }
            }
        };
        let window = self.window.insert(window);
        Ok(&window.bytes[(offset - window.offset) as usize..][..len as usize])
    }

    /// Overwrites a region with packed elements.
    pub(crate) fn write(&mut self, region: Region, bytes: &[u8]) -> Result<()> {
        let (offset, len) = self.locate(region);
        let (block, start) = (&self.blocks[self.slots[region.buffer].block], offset & !3);
        let size = (offset + len).next_multiple_of(4) - start;
        self.window = None;
        self.gpu.guard(|| {
            if size == len {
                self.submitter.write(block, offset, bytes)?;
            } else {
                // wgpu writes whole words, and the ends of these hold neighbours.
                let mut words = self.submitter.read_to_vec((block, start..start + size))?;
                words[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
                self.submitter.write(block, start, &words)?;
            }
            self.submitter.release_staging()
        })
    }

    /// Gives buffers their initial values. `chosen` ascends.
    pub(crate) fn restore<'a>(&mut self, chosen: impl Iterator<Item = (BufferIdx, &'a BufferDecl)>) -> Result<()> {
        let mut chosen = chosen.peekable();
        if chosen.peek().is_none() {
            return Ok(());
        }
        self.window = None;
        let Self { gpu, submitter, slots, blocks, .. } = self;
        gpu.guard(|| {
            // Neighbouring buffers go up in one write.
            let mut pending = Vec::new();
            let mut pending_offset = None;
            while let Some((index, buffer)) = chosen.next() {
                let slot = slots[index];
                let mut offset = pending_offset.take().unwrap_or(slot.offset);
                pending.resize((slot.offset - offset) as usize, 0);
                let mut flush = |pending: &mut Vec<u8>, offset: &mut u64| -> Result<()> {
                    pending.resize(pending.len().next_multiple_of(4), 0);
                    submitter.write(&blocks[slot.block], *offset, pending)?;
                    // This also keeps a large upload out of the launch's time.
                    submitter.release_staging()?;
                    *offset += pending.len() as u64;
                    pending.clear();
                    Ok(())
                };
                for start in (0..buffer.len).step_by(UPLOAD_BYTES / 4) {
                    if pending.len() >= UPLOAD_BYTES {
                        flush(&mut pending, &mut offset)?;
                    }
                    let end = buffer.len.min(start.saturating_add(UPLOAD_BYTES as u32 / 4));
                    buffer.append_initial(&mut pending, start..end);
                }
                if chosen.peek().is_some_and(|&(next, _)| {
                    usize::from(next) == usize::from(index) + 1 && slots[next].block == slot.block
                }) {
                    pending_offset = Some(offset);
                } else {
                    flush(&mut pending, &mut offset)?;
                }
            }
            Ok(())
        })
    }
}
