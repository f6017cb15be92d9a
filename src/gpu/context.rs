//! The only door to wgpu's failures: whatever it reports or panics with becomes an [`Error`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};

use wgpu::util::{BufferInitDescriptor, DeviceExt};

use super::census::Residents;
use super::pipelines::Pipelines;
use super::{Adapter, DeviceOptions, Part, Tuning, adapter};
use crate::report::{Error, Result};
use crate::wgsl::Shaders;

/// `static-dxc` does nothing for any other target.
const HOW_TO_LEAVE_FXC: &str = if cfg!(all(target_env = "msvc", target_arch = "x86_64")) {
    "the old FXC compiler is in use; put Microsoft's `dxcompiler.dll` beside the program, or build with the `static-dxc` feature"
} else {
    "the old FXC compiler is in use; put Microsoft's `dxcompiler.dll` beside the program"
};

/// No adapter asks for more in the offset of a binding.
pub(crate) const BINDING_ALIGNMENT: u64 = 256;

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub adapter: Adapter,
    /// All that the adapter has; unknown for an application's own device.
    pub(super) offered_features: Option<wgpu::Features>,
    pub tuning: Tuning,
    pub shaders: Shaders,
    pub(super) pipelines: Pipelines,
    pub(super) residents: Residents,
    lost: Arc<OnceLock<String>>,
    /// Lets a test be a driver that drops work.
    #[cfg(test)]
    pub runs_the_next_submit: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Gpu {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let adapter = Adapter::new(device.adapter_info(), device.features(), &device.limits());
        let tuning = Tuning::for_adapter(adapter.info().device_type);
        Self {
            device,
            queue,
            adapter,
            offered_features: None,
            tuning,
            shaders: Shaders::default(),
            pipelines: Pipelines::default(),
            residents: Residents::default(),
            lost: Arc::default(),
            #[cfg(test)]
            runs_the_next_submit: Box::new(|| true),
        }
    }

    pub(crate) fn tuned(self, options: &DeviceOptions) -> Result<Self> {
        Ok(Self { tuning: options.tune(self.tuning)?, ..self })
    }

    pub(crate) fn open(options: &DeviceOptions) -> Result<Self> {
        let options = &options.completed()?;
        let (device, queue, offered) = adapter::open(options.adapter.as_ref())?;
        let gpu = Self { offered_features: Some(offered), ..Self::new(device, queue) }.tuned(options)?;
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

    pub(super) fn classify(&self, message: &str) -> Error {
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
            Error::Backend(format!("{message}; {HOW_TO_LEAVE_FXC}"))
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

    pub(super) fn buffer(&self, label: &str, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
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

    /// A buffer in which a shader sizes dispatches.
    pub(crate) fn indirect_buffer(&self, size: u64) -> wgpu::Buffer {
        use wgpu::BufferUsages as Usage;
        self.buffer("coresync dispatch sizes", size, Usage::STORAGE | Usage::INDIRECT | Usage::COPY_DST)
    }

    pub(super) fn readback_buffer(&self, size: u64) -> wgpu::Buffer {
        self.buffer("coresync read-back", size, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
    }

    /// A buffer to copy from. The host fills it, so that takes no submit.
    pub(super) fn staging_buffer(&self, contents: &[u8]) -> wgpu::Buffer {
        let usage = wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC;
        self.device.create_buffer_init(&BufferInitDescriptor { label: Some("coresync staging"), contents, usage })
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

    /// The bind group 0 of one of the project's own pipelines.
    pub(crate) fn bind_buffers<'a>(
        &self,
        pipeline: &wgpu::ComputePipeline,
        buffers: impl IntoIterator<Item = (u32, Part<'a>)>,
    ) -> wgpu::BindGroup {
        let entries = buffers.into_iter().map(|(binding, (buffer, bytes))| {
            let size = wgpu::BufferSize::new(bytes.end - bytes.start);
            let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: bytes.start, size });
            wgpu::BindGroupEntry { binding, resource }
        });
        self.bind_group(pipeline, 0, &entries.collect::<Vec<_>>())
    }

    pub(crate) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: Some("coresync") })
    }

    pub(crate) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        let commands = Some(encoder.finish());
        #[cfg(test)]
        let commands = commands.filter(|_| (self.runs_the_next_submit)());
        self.queue.submit(commands).ok_or_else(|| self.classify("a submission failed"))
    }
}
