//! The only door to wgpu's failures: whatever it reports or panics with becomes an [`Error`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::adapter::open_default;
use super::pipelines::Pipelines;
use super::{Adapter, Tuning};
use crate::report::{Error, Result};
use crate::wgsl::Shaders;

/// How often a host thread that waits for the device looks up.
const WAKE_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub adapter: Adapter,
    pub tuning: Tuning,
    pub shaders: Shaders,
    pub(super) pipelines: Pipelines,
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let adapter = Adapter::new(device.adapter_info(), device.features(), &device.limits());
        let tuning = Tuning::for_adapter(adapter.info().device_type);
        Self {
            device,
            queue,
            adapter,
            tuning,
            shaders: Shaders::default(),
            pipelines: Pipelines::default(),
            lost: Arc::default(),
        }
    }

    pub(crate) fn open() -> Result<Self> {
        let (device, queue) = open_default()?;
        let gpu = Self::new(device, queue);
        let lost = gpu.lost.clone();
        gpu.device.set_device_lost_callback(move |reason, message| {
            lost.get_or_init(|| if message.is_empty() { format!("{reason:?}").to_lowercase() } else { message });
        });
        Ok(gpu)
    }

    /// Runs `work`, which may use wgpu freely.
    pub(crate) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.check_alive()?;
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let result = catch_unwind(AssertUnwindSafe(work));
        // A failed allocation makes what follows invalid, so its scope speaks first.
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check_alive()?;
        match (errors.into_iter().next(), result) {
            (None, Ok(result)) => result,
            (Some(wgpu::Error::OutOfMemory { source }), _) => Err(Error::OutOfMemory(source.to_string())),
            (Some(error), _) => Err(self.classify(&error.to_string())),
            (None, Err(panic)) => {
                Err(self.classify(panic.downcast_ref::<String>().map_or("wgpu panicked", |text| text)))
            }
        }
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(Error::DeviceLost(reason.clone())))
    }

    fn classify(&self, message: &str) -> Error {
        log::debug!("{message}");
        // wgpu's own frames and the dump of its flags say nothing of the cause.
        let is_frame =
            |line: &&str| ["Validation Error", "Caused by:", "In "].iter().any(|start| line.starts_with(start));
        let lines = message.lines().map(str::trim).filter(|line| !line.is_empty() && !is_frame(line));
        let without_flags = |line: &str| match line.split_once("ShaderStages {").zip(line.split_once('}')) {
            Some(((before, _), (_, after))) => format!("{before}the compute{after}"),
            None => line.to_owned(),
        };
        let message = lines.map(without_flags).collect::<Vec<_>>().join(": ");
        if self.is_lost() {
            Error::DeviceLost(message)
        } else if message.contains("FXC") {
            Error::Backend(format!("{message}; the old FXC compiler is in use, so build with the `static-dxc` feature"))
        } else {
            Error::Backend(message)
        }
    }

    /// A lost device refuses at once to map a new buffer. The callback of an
    /// application's own device is not ours to take, so this is the only way to tell.
    fn is_lost(&self) -> bool {
        let scopes = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::OutOfMemory];
        let [outer, inner] = scopes.map(|filter| self.device.push_error_scope(filter));
        let probe = self.buffer("coresync probe", 4, wgpu::BufferUsages::MAP_READ);
        let (sender, mapped) = mpsc::sync_channel(1);
        probe.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        let out_of_memory = pollster::block_on(inner.pop()).is_some();
        drop(outer);
        !out_of_memory && matches!(mapped.try_recv(), Ok(Err(_)))
    }

    /// Refuses more bytes than one binding holds.
    pub(crate) fn check_fits(&self, what: &str, needed: u64) -> Result<()> {
        let limit = self.adapter.memory_limit();
        if needed > limit { Err(Error::TooLarge { what: what.to_owned(), needed, limit }) } else { Ok(()) }
    }

    fn buffer(&self, label: &str, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A zeroed buffer for shaders.
    pub(crate) fn storage_buffer(&self, label: &str, size: u64) -> wgpu::Buffer {
        use wgpu::BufferUsages as Usage;
        self.buffer(label, size, Usage::STORAGE | Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub(crate) fn readback_buffer(&self, size: u64) -> wgpu::Buffer {
        self.buffer("coresync read-back", size, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
    }

    pub(crate) fn bind_group(
        &self,
        pipeline: &wgpu::ComputePipeline,
        index: u32,
        entries: &[wgpu::BindGroupEntry],
    ) -> wgpu::BindGroup {
        let layout = &pipeline.get_bind_group_layout(index);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: Some("coresync"), layout, entries })
    }

    pub(crate) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("coresync") })
    }

    /// Submits, waits, and passes the first `size` bytes of `readback` to `take`. While the device
    /// works, `keep_waiting` is asked now and then.
    pub(crate) fn submit_and_read<T>(
        &self,
        encoder: wgpu::CommandEncoder,
        readback: &wgpu::Buffer,
        size: u64,
        mut keep_waiting: impl FnMut() -> Result<()>,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let submission = self.queue.submit([encoder.finish()]).ok_or_else(|| self.classify("a submission failed"))?;
        let (sender, mapped) = mpsc::sync_channel(1);
        readback.map_async(wgpu::MapMode::Read, ..size, move |result| drop(sender.send(result)));
        let outcome = loop {
            let wait =
                wgpu::PollType::Wait { submission_index: Some(submission.clone()), timeout: Some(WAKE_INTERVAL) };
            // Another host thread's poll may be the one that runs the callback, a moment later.
            let patience = match self.device.poll(wait) {
                Ok(_) => Duration::from_millis(1),
                Err(wgpu::PollError::Timeout) => Duration::ZERO,
                Err(error) => return Err(self.classify(&error.to_string())),
            };
            match mapped.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => break outcome,
            }
            if let Err(error) = keep_waiting() {
                readback.unmap();
                return Err(error);
            }
        };
        let view = outcome.ok().and_then(Result::ok).and_then(|()| readback.get_mapped_range(..size).ok());
        let taken = take(&view.ok_or_else(|| self.classify("a result could not be read back"))?);
        readback.unmap();
        Ok(taken)
    }

    /// Reads bytes of a buffer. The range's ends are multiples of four.
    pub(crate) fn read(&self, buffer: &wgpu::Buffer, offset: u64, size: u64) -> Result<Vec<u8>> {
        let readback = self.readback_buffer(size);
        let mut encoder = self.encoder();
        encoder.copy_buffer_to_buffer(buffer, offset, &readback, 0, size);
        self.submit_and_read(encoder, &readback, size, || Ok(()), <[u8]>::to_vec)
    }
}
