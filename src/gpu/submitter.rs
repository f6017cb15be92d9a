//! All work goes to the queue through here, and nothing is read back without proof that all of it ran.
//!
//! A driver can drop a submit with no error: wgpu's Metal backend ignores a command buffer that failed. Old
//! bytes in a read-back buffer would then pass for new ones, and old inputs for those just written. So each
//! submit ends by copying a stamp to a slot of the read-back buffer, its receipt, and the stamp is never the
//! one that the slot had before. Writes are copies in the same submits, since `Queue::write_buffer` would leave
//! with whichever submit came next, perhaps another host thread's.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::Gpu;
use crate::report::{Error, Result};

/// The most submits between two waits.
const RECEIPTS: usize = 32;
const RECEIPT_BYTES: u64 = RECEIPTS as u64 * 4;
/// Data up to this size costs less to carry along than a round trip of its own.
pub(super) const SMALL_BYTES: u64 = 64 << 10;
/// What a staging buffer is taken to cost at least, so that many small writes are bounded too.
const LEAST_STAGED_BYTES: u64 = 1 << 10;
/// How often a host thread that waits for the device looks up.
const WAKE_INTERVAL: Duration = Duration::from_millis(100);

/// Bytes of a buffer. The ends are multiples of four.
pub(crate) type Part<'a> = (&'a wgpu::Buffer, Range<u64>);

pub(crate) fn whole(buffer: &wgpu::Buffer) -> Part<'_> {
    (buffer, 0..buffer.size())
}

/// Its methods use wgpu freely, so they are called within [`Gpu::guard`].
pub(crate) struct Submitter {
    gpu: Arc<Gpu>,
    /// What has been recorded and not yet submitted, and the bytes staged for it.
    open: Option<wgpu::CommandEncoder>,
    staged_bytes: u64,
    /// The two stamps, here and on the device.
    stamps: ([u32; 2], wgpu::Buffer),
    /// The receipts, then room for small reads.
    readback: wgpu::Buffer,
    /// Which stamp each slot was sent last.
    turns: [usize; RECEIPTS],
    /// Likewise for the first word of a read, and the stamp that the open submit is to bring there.
    carried_turn: usize,
    carried: Option<u32>,
    /// The submits since the last wait, by slot. `None` for one that wgpu refused.
    unconfirmed: Vec<Option<wgpu::SubmissionIndex>>,
    /// Nothing on the device can be trusted from then on.
    has_dropped: bool,
}

impl Submitter {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Self {
        // Stamps of its own, in case its read-back buffer gets the memory of an earlier one.
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let stamps = [(); 2].map(|()| SERIAL.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9));
        Self {
            gpu: gpu.clone(),
            open: None,
            staged_bytes: 0,
            stamps: (stamps, gpu.staging_buffer(bytemuck::cast_slice(&stamps))),
            readback: gpu.readback_buffer(RECEIPT_BYTES + 2 * SMALL_BYTES),
            turns: [0; RECEIPTS],
            carried_turn: 0,
            carried: None,
            unconfirmed: Vec::new(),
            has_dropped: false,
        }
    }

    /// Records into the next submit.
    pub(crate) fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.open.get_or_insert_with(|| self.gpu.encoder())
    }

    /// Returns a stamp that the caller's own copies will bring to the first word of the next read. That saves
    /// the shortest launches a copy, which is 6% of their time.
    pub(super) fn carry_receipt(&mut self) -> u32 {
        self.carried_turn ^= 1;
        *self.carried.insert(self.stamps.0[self.carried_turn])
    }

    /// Writes whole words, before all that is recorded later.
    pub(crate) fn write(&mut self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.release_staging()?;
        let (staging, len) = (self.gpu.staging_buffer(bytes), bytes.len() as u64);
        self.encoder().copy_buffer_to_buffer(&staging, 0, buffer, offset, len);
        self.staged_bytes += len.max(LEAST_STAGED_BYTES);
        Ok(())
    }

    /// Carries out the writes now if their staging buffers are large.
    pub(super) fn release_staging(&mut self) -> Result<()> {
        if self.staged_bytes > SMALL_BYTES { self.read(&[], |_| Ok(()), |_| ()) } else { Ok(()) }
    }

    /// Submits what is recorded. It waits only if no receipt would be left for a read.
    pub(super) fn submit(&mut self) -> Result<()> {
        // It would vouch only for this submit, not for the one that reads.
        self.carried = None;
        if self.unconfirmed.len() + 1 >= RECEIPTS {
            self.read(&[], |_| Ok(()), |_| ())
        } else {
            self.stamp_and_submit(false)
        }
    }

    fn stamp_and_submit(&mut self, is_carried: bool) -> Result<()> {
        let mut encoder = self.open.take().unwrap_or_else(|| self.gpu.encoder());
        let slot = self.unconfirmed.len();
        // Only waits that were given up leave all slots in use.
        self.has_dropped |= slot == RECEIPTS;
        self.check_nothing_dropped()?;
        if !is_carried {
            self.turns[slot] ^= 1;
            encoder.copy_buffer_to_buffer(
                &self.stamps.1,
                self.turns[slot] as u64 * 4,
                &self.readback,
                slot as u64 * 4,
                4,
            );
        }
        self.staged_bytes = 0;
        self.unconfirmed.push(None);
        self.unconfirmed[slot] = Some(self.gpu.submit(encoder)?);
        Ok(())
    }

    fn check_nothing_dropped(&self) -> Result<()> {
        if self.has_dropped {
            let cause = "the driver dropped a submit, so what the device holds cannot be trusted; a watchdog may have killed it";
            return Err(Error::CutShort(cause.to_owned()));
        }
        Ok(())
    }

    /// Submits what is recorded, waits for it, and passes the parts, one after another, to `take`.
    ///
    /// While the device works, `keep_waiting` is asked now and then, with how many submits it has finished.
    pub(crate) fn read<T>(
        &mut self,
        parts: &[Part],
        mut keep_waiting: impl FnMut(usize) -> Result<()>,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let size: u64 = parts.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
        let large = (RECEIPT_BYTES + size > self.readback.size()).then(|| self.gpu.readback_buffer(size));
        let (target, mut offset) = large.clone().map_or((self.readback.clone(), RECEIPT_BYTES), |large| (large, 0));
        for (buffer, Range { start, end }) in parts {
            self.encoder().copy_buffer_to_buffer(buffer, *start, &target, offset, end - start);
            offset += end - start;
        }
        let carried = self.carried.take();
        self.stamp_and_submit(carried.is_some())?;

        let small =
            self.map(&self.readback, RECEIPT_BYTES + if large.is_some() { 0 } else { size }, &mut keep_waiting)?;
        let (receipts, data) = small.split_at(RECEIPT_BYTES as usize);
        let stamped = self.unconfirmed.len() - usize::from(carried.is_some());
        let expected = self.turns[..stamped].iter().flat_map(|&turn| self.stamps.0[turn].to_le_bytes());
        self.has_dropped |= expected.zip(receipts).any(|(expected, &found)| expected != found);
        self.has_dropped |= carried.is_some_and(|stamp| !data.starts_with(&stamp.to_le_bytes()));
        self.unconfirmed.clear();
        let result = self.check_nothing_dropped().and_then(|()| match &large {
            Some(large) => Ok(take(&self.map(large, size, &mut keep_waiting)?)),
            None => Ok(take(data)),
        });
        drop(small);
        self.readback.unmap();
        result
    }

    pub(crate) fn read_to_vec(&mut self, part: Part) -> Result<Vec<u8>> {
        self.read(&[part], |_| Ok(()), <[u8]>::to_vec)
    }

    /// Waits for all submits, and maps the first `size` bytes of a buffer.
    fn map(
        &self,
        buffer: &wgpu::Buffer,
        size: u64,
        keep_waiting: &mut impl FnMut(usize) -> Result<()>,
    ) -> Result<wgpu::BufferView> {
        let (sender, mapped) = mpsc::sync_channel(1);
        buffer.map_async(wgpu::MapMode::Read, ..size, move |result| drop(sender.send(result)));
        let outcome = loop {
            let is_done = match self.unconfirmed.last() {
                Some(Some(last)) => self.has_finished(last, WAKE_INTERVAL)?,
                _ => self.gpu.device.poll(wgpu::PollType::Poll).is_ok(),
            };
            // Another host thread's poll may be the one that runs the callback, a moment later.
            match mapped.recv_timeout(Duration::from_millis(is_done.into())) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => break outcome,
            }
            let finished = self
                .unconfirmed
                .iter()
                .flatten()
                .take_while(|index| matches!(self.has_finished(index, Duration::ZERO), Ok(true)));
            keep_waiting(finished.count()).inspect_err(|_| buffer.unmap())?;
        };
        let view = outcome.ok().and_then(Result::ok).and_then(|()| buffer.get_mapped_range(..size).ok());
        view.ok_or_else(|| self.gpu.classify("a result could not be read back"))
    }

    fn has_finished(&self, submit: &wgpu::SubmissionIndex, within: Duration) -> Result<bool> {
        match self
            .gpu
            .device
            .poll(wgpu::PollType::Wait { submission_index: Some(submit.clone()), timeout: Some(within) })
        {
            Ok(_) => Ok(true),
            Err(wgpu::PollError::Timeout) => Ok(false),
            Err(error) => Err(self.gpu.classify(&error.to_string())),
        }
    }
}

impl Gpu {
    /// Reads a buffer that no program owns.
    pub(crate) fn read_whole(self: &Arc<Self>, buffer: &wgpu::Buffer) -> Result<Vec<u8>> {
        self.guard(|| Submitter::new(self).read_to_vec(whole(buffer)))
    }
}
