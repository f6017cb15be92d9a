//! Brings the state back from a command buffer that somebody else submits, and never waits for it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};

use super::Gpu;
use crate::report::{Error, Result};
use crate::wgsl::layout::{FOLLOWS, LAUNCH, RECEIPT, STATUS_WORDS};

/// The first words of a state, for launches that are recorded and not submitted.
pub(crate) struct Deferred {
    gpu: Arc<Gpu>,
    state: wgpu::Buffer,
    bytes: u64,
    /// Read-back buffers that are free. A frame loop has a few in flight.
    spare: Arc<Mutex<Vec<wgpu::Buffer>>>,
    /// The stamp of the part of a launch that was recorded last.
    launch: u32,
}

/// A read-back buffer is used again, so old words must never pass for new ones.
fn new_stamp() -> u32 {
    static SERIAL: AtomicU32 = AtomicU32::new(1);
    SERIAL.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9)
}

/// Its methods use wgpu freely, so they are called within [`Gpu::guard`].
impl Deferred {
    pub(crate) fn new(gpu: &Arc<Gpu>, state: &wgpu::Buffer, words: u64) -> Self {
        Self { gpu: gpu.clone(), state: state.clone(), bytes: words * 4, spare: Arc::default(), launch: 0 }
    }

    /// Records the start of a launch: these status words, and zero in all the others.
    pub(crate) fn begin(&mut self, encoder: &mut wgpu::CommandEncoder, mut status: [u32; STATUS_WORDS as usize]) {
        self.launch = new_stamp();
        status[LAUNCH as usize] = self.launch;
        encoder.clear_buffer(&self.state, 0, Some(self.bytes));
        self.write(encoder, 0, &status);
    }

    /// Begins another part of the launch. The dispatch of `follow` in `schedule.wgsl` must come next.
    pub(crate) fn go_on(&mut self, encoder: &mut wgpu::CommandEncoder) {
        let before = std::mem::replace(&mut self.launch, new_stamp());
        self.write(encoder, FOLLOWS, &[before, self.launch]);
    }

    fn write(&self, encoder: &mut wgpu::CommandEncoder, at: u32, words: &[u32]) {
        let staging = self.gpu.staging_buffer(bytemuck::cast_slice(words));
        encoder.copy_buffer_to_buffer(&staging, 0, &self.state, u64::from(at) * 4, staging.size());
    }

    /// Records a copy of the words as they then are.
    pub(crate) fn read(&self, encoder: &mut wgpu::CommandEncoder) -> Reading {
        let receipt = new_stamp();
        self.write(encoder, RECEIPT, &[receipt]);
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let buffer = spare.unwrap_or_else(|| self.gpu.readback_buffer(self.bytes));
        encoder.copy_buffer_to_buffer(&self.state, 0, &buffer, 0, self.bytes);
        let (sender, mapped) = mpsc::sync_channel(1);
        encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Read, .., move |result| _ = sender.send(result.is_ok()));
        let (gpu, spare) = (self.gpu.clone(), self.spare.clone());
        Reading { gpu, buffer, spare, mapped: Mutex::new(mapped), receipt, launch: self.launch }
    }
}

/// Words on their way to the host.
pub(crate) struct Reading {
    gpu: Arc<Gpu>,
    buffer: wgpu::Buffer,
    spare: Arc<Mutex<Vec<wgpu::Buffer>>>,
    /// The lock only makes it `Sync`.
    mapped: Mutex<Receiver<bool>>,
    receipt: u32,
    launch: u32,
}

impl Reading {
    /// This also runs the application's callbacks, so an error need not be one of the launch.
    pub(crate) fn poll_the_device(&self) -> Result<()> {
        let gpu = &self.gpu;
        gpu.guard(|| gpu.device.poll(wgpu::PollType::Poll).map(drop).map_err(|error| gpu.classify(&error.to_string())))
    }

    /// `None` while the device works. The words are given only once.
    pub(crate) fn take(&mut self) -> Result<Option<Vec<u32>>> {
        let gpu = &self.gpu;
        let is_mapped = match self.mapped.get_mut().unwrap_or_else(PoisonError::into_inner).try_recv() {
            Ok(is_mapped) => is_mapped,
            Err(TryRecvError::Empty) => return Ok(None),
            Err(TryRecvError::Disconnected) => {
                return Err(Error::invalid("the commands of this launch were dropped without being submitted"));
            }
        };
        let words: Vec<u32> = gpu.guard(|| {
            let view = is_mapped.then(|| self.buffer.get_mapped_range(..).ok()).flatten();
            let view = view.ok_or_else(|| gpu.classify("the status could not be read back"))?;
            let words = bytemuck::pod_collect_to_vec(&view);
            drop(view);
            self.buffer.unmap();
            Ok(words)
        })?;
        self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(self.buffer.clone());
        let problem = if words[RECEIPT as usize] != self.receipt {
            "the driver dropped a submit, or wgpu refused it"
        } else if words[LAUNCH as usize] != self.launch {
            "the encoders of this launch did not run once each and in their order; or the driver dropped a submit"
        } else {
            return Ok(Some(words));
        };
        Err(Error::CutShort(problem.to_owned()))
    }
}
